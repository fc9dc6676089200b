// What the dashboard's tests share. serveDashboard in browser_test.go serves the hub, and says where in the environment.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import axe from "axe-core";
import { chromium } from "playwright-core";

export const { ORIGIN: origin, PLAIN_ORIGIN: plainOrigin = origin, TOKEN: token, BACK_END: backEnd } = process.env;
export const base = `${origin}/ops/hub/`;

// No name but hub.test resolves, and that one to this machine.
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP hub.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    `--ignore-certificate-errors-spki-list=${process.env.KEY_HASH ?? ""}`,
  ],
});
after(() => browser.close());

const ownPorts = [origin, plainOrigin].map((address) => new URL(address).port);

// visit is a test with a browser of its own. It also fails on an alert, a script's error,
// a breach of the content policy, or a request to anywhere else.
export function visit(name, body, { signedIn = true, ...options } = {}) {
  test(name, async (t) => {
    const context = await browser.newContext({ viewport: { width: 1280, height: 860 }, ...options });
    const page = await context.newPage(), faults = [];
    page.setDefaultTimeout(40_000);
    page.on("dialog", (dialog) => (faults.push(`alert: ${dialog.message()}`), dialog.dismiss()));
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.type() === "error" && !message.text().startsWith("Failed to load") && faults.push(message.text()));
    page.on("request", (request) => !ownPorts.includes(new URL(request.url()).port) && faults.push(request.url()));
    try {
      if (signedIn) await context.request.post(`${base}sign-in`, { form: { token }, maxRedirects: 0 });
      await body(page);
      assert.deepEqual(faults, []);
    } catch (error) {
      // A wait that runs out does not say what the page showed instead.
      const shown = await page.locator("main, dialog").allInnerTexts().catch(() => []);
      t.diagnostic(`${page.url()} showed ${JSON.stringify(shown.map((text) => text.slice(0, 1000)))}`);
      throw error;
    } finally {
      await context.close();
    }
  });
}

export async function api(method, path, body) {
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const reply = await fetch(`${base}runtime/webhooks/durabletask/${path}`, { method, headers, body: JSON.stringify(body) });
  return { status: reply.status, body: await reply.json().catch(() => null) };
}

export const start = async (name, id, input) => assert.equal((await api("POST", `orchestrators/${name}/${id}`, input)).status, 202);
export const open = (page, id) => page.goto(`${base}instance?id=${encodeURIComponent(id)}`);
export const link = (within, name) => within.getByRole("link", { name, exact: true });
export const button = (within, name) => within.getByRole("button", { name, exact: true });

// sees waits until something that a selector finds holds a text.
export const sees = (page, selector, text) => page.locator(selector).filter({ hasText: text }).first().waitFor();
export const hasStatus = (page, status) => sees(page, "#title .status", status);

// refreshed waits until a refresh has begun and been dealt with: the next one has then begun too.
export async function refreshed(page) {
  for (let i = 0; i < 2; i++) await page.waitForRequest((request) => "x-refresh" in request.headers());
}

// act opens a form by its button, fills it in and sends it.
export async function act(page, label, fields = {}, confirm = label) {
  await link(page, label).first().click();
  const dialog = page.getByRole("dialog");
  for (const [name, value] of Object.entries(fields)) await (value === true ? dialog.getByLabel(name).check() : dialog.getByLabel(name).fill(value));
  await Promise.all([page.waitForEvent("load"), button(dialog, confirm).click()]);
}

// inspect checks a page as it stands: wide and light, then narrow and dark.
export async function inspect(page, name) {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [["light", 1280], ["dark", 360]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 860 });
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${colorScheme}.png`, caret: "initial" });
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} is wider than ${width} px`);
    const { violations } = await page.evaluate(() => axe.run({ runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"], preload: false, resultTypes: ["violations"] }));
    assert.deepEqual(violations.map((v) => `${name}, ${colorScheme}: ${v.id}: ${v.nodes[0].html}`), []);
  }
  await page.emulateMedia({ colorScheme: "light" });
  await page.setViewportSize({ width: 1280, height: 860 });
}
