// An operator repairs a hub after a bad deploy, by keyboard alone. browser_incident_test.go has made the incident.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { api, base, button, inspect, link, origin, sees, visit } from "./harness.js";

const declined = Number(process.env.DECLINED);
const withCommas = (n) => n.toLocaleString("en");
const ids = (page) => page.locator("#list tbody td:first-child > a").allTextContents();
const causeRow = (page, text) => page.locator(".causes tbody tr", { hasText: text });

// tabTo moves the focus forward until it is on the target, and fails if the keyboard cannot reach that.
async function tabTo(page, target) {
  const element = await target.elementHandle();
  for (let presses = 0; presses < 100; presses++) {
    if (await element.evaluate((e) => e === document.activeElement)) return;
    await page.keyboard.press("Tab");
  }
  assert.fail(`the keyboard does not reach ${target}`);
}

async function press(page, target, key = "Enter") {
  await tabTo(page, target);
  await page.keyboard.press(key);
}

// follow presses a link or a button that leads to another page.
async function follow(page, target) {
  await tabTo(page, target);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}

visit("failed instances are grouped, and rewound with a stop and a lost answer", async (page) => {
  await page.goto(base);
  await follow(page, link(page, "Problems"));
  const bankDown = causeRow(page, "charge … cents: the bank answered 503");
  await sees(page, ".causes tr", `${withCommas(declined)} failed`);
  await sees(page, ".causes tr", "the card <img src=x onerror=alert()> has expired");
  await sees(page, ".causes tr.stuck", "4 stalled");
  await inspect(page, "causes");

  await follow(page, link(bankDown, "Rewind…"));
  await sees(page, "h1", `Rewind ${withCommas(declined)} instances`);
  await sees(page, "#conditions", "the bank answered 503");
  await sees(page, "#plans", /Runs againCharge in \d+ instances\s*Is keptReserve in \d+ instances/);
  await inspect(page, "bulk-confirm");
  assert.equal((await api("DELETE", "instances/order-7")).status, 200);

  // The first batch is held up until Stop has been pressed.
  let letGo;
  const stopPressed = new Promise((resolve) => (letGo = resolve));
  await page.route("**/bulk-apply?*", (route) => stopPressed.then(() => route.continue()), { times: 1 });
  await tabTo(page, page.getByLabel("Reason"));
  await page.keyboard.type("the bank is back\n");
  await press(page, button(page, "Stop"));
  letGo();
  await sees(page, "#state", "Stopped");
  assert.equal(await page.locator("progress").getAttribute("value"), "50");
  await inspect(page, "bulk-stopped");

  await page.route("**/bulk-apply?*", (route) => route.abort(), { times: 1 });
  await press(page, button(page, "Go on"));
  await sees(page, "#change .problem", "The server does not answer");
  await press(page, button(page, "Go on"));
  await sees(page, "#state", "Finished");
  await sees(page, "#progress", `${withCommas(declined - 1)} of ${withCommas(declined)} rewound, and 1 could not be`);
  await sees(page, "#refusals tr", "order-7It has been purged");
  await inspect(page, "bulk-done");
  const { body } = await api("GET", "instances/order-9?showHistory=true&showHistoryOutput=true");
  assert.match(JSON.stringify(body), /the bank is back/);
});

visit("ticked rows are purged, and no others", async (page) => {
  await page.goto(`${base}causes?name=PayOrder`);
  await press(page, link(page, "Skip to the content"));
  await page.keyboard.press("Tab");
  assert.equal(await page.locator("main :focus").count(), 1);
  await follow(page, link(causeRow(page, "has expired"), "3 failed"));
  assert.deepEqual((await ids(page)).sort(), ["order-0", "order-1", "order-2"]);
  assert.deepEqual(await page.locator("#bulk button").allTextContents(), ["Rewind", "Restart", "Purge"]);
  await press(page, page.locator("#tick-all"), "Space");
  await sees(page, "#scope", "With the 3 ticked");
  await press(page, page.getByLabel("Tick order-1"), "Space");
  await sees(page, "#scope", "With the 2 ticked");
  await inspect(page, "bulk-list");

  await button(page, "Filter").focus();
  await follow(page, button(page, "Purge"));
  await press(page, button(page, "Purge 2 instances"));
  await sees(page, "#progress", "2 of 2 purged.");
  await follow(page, link(page, "Back to the list"));
  assert.deepEqual(await ids(page), ["order-1"]);
});

visit("stalled instances are terminated and restarted without the script", async (page) => {
  await page.goto(`${base}causes`);
  await follow(page, link(causeRow(page, "is not registered"), "Terminate…"));
  await follow(page, button(page, "Terminate 4 instances"));
  await sees(page, "#progress", "4 of 4 terminated.");
  // On Azure a terminate takes effect a moment after its request.
  const countTerminated = async () => (await api("GET", "instances?runtimeStatus=Terminated")).body.length;
  while ((await countTerminated()) < 4) await setTimeout(100);
  await follow(page, button(page, "Restart those that were terminated…"));
  await follow(page, button(page, "Restart 4 instances"));
  await sees(page, "#progress", "4 of 4 restarted.");
  const { body } = await api("GET", "instances?name=Invoice");
  assert.equal(body.filter((instance) => /^invoice-\d-restart-/.test(instance.instanceId)).length, 4);
}, { javaScriptEnabled: false });

visit("a read-only server shows the causes, and offers no change", async (page) => {
  await page.goto(`${origin}/viewer/causes`);
  await follow(page, link(causeRow(page, "has expired"), "1 failed"));
  assert.equal(await page.locator("#bulk, #list input").count(), 0);
  const refusal = await page.goto(`${origin}/viewer/bulk?do=purge`);
  assert.equal(refusal.status(), 403);
});
