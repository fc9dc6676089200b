// Kills the chat example in mid-answer. browser_test.go builds that program, and names it in the environment.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { origin, sees, visit } from "./harness.js";

async function startProgram() {
  const program = spawn(process.env.CHAT, ["-http", new URL(origin).host], { stdio: ["ignore", "pipe", "inherit"] });
  await once(program.stdout, "data");
  return program;
}

async function kill(program) {
  if (program.kill("SIGKILL")) await once(program, "exit");
}

visit("an answer survives a kill, and shows no text twice", async (page) => {
  let program = await startProgram();
  try {
    await page.goto(origin);
    await page.getByLabel("Question").fill("Is <b>this</b> text?");
    await page.keyboard.press("Enter");
    await sees(page, "#answer", "You asked: Is");
    await page.evaluate(() => {
      window.shown = [answer.textContent]; // This may be the last text before the kill.
      new MutationObserver(() => shown.push(answer.textContent)).observe(answer, { childList: true });
    });
    await sees(page, "#answer", "This answer");
    await kill(program);
    await sees(page, "#state", "Reconnecting");
    program = await startProgram();
    await sees(page, "#state", "Done");

    const shown = await page.evaluate(() => window.shown), whole = shown.at(-1);
    assert.match(whole, /^You asked: Is <b>this<\/b> text\? This answer .* no word shows twice\.$/);
    assert.equal(whole.lastIndexOf("You asked"), 0);
    assert.deepEqual(shown.filter((text) => !whole.startsWith(text)), []);
    assert.ok(shown.some((text, i) => i > 0 && text.length < shown[i - 1].length), "the answer has begun again");
  } finally {
    await kill(program);
  }
}, { signedIn: false });
