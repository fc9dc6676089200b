// Tests the dashboard's list, filter and forms as an operator uses them. controls_test.go fills the hub.
import assert from "node:assert/strict";
import { act, api, base, button, hasStatus, inspect, link, open, sees, start, visit } from "./harness.js";

const ids = (page) => page.locator("#list tbody tr").evaluateAll((rows) => rows.map((row) => row.dataset.key));
const row = (id) => `tr[data-key="${id}"]`;
const finish = (id) => api("POST", `instances/${id}/raiseEvent/Number`, 1);

// openRunning shows a list once it has so many running instances.
async function openRunning(page, prefix, count) {
  await page.goto(`${base}?prefix=${prefix}&status=running`);
  await page.locator("#list tbody tr").nth(count - 1).waitFor();
}

visit("rows that are held get their true status, also outside the filter", async (page) => {
  await openRunning(page, "row-", 20);
  const before = await ids(page);
  await page.locator("#list tbody tr").last().scrollIntoViewIfNeeded();
  await finish("row-00");
  await api("POST", "instances/row-01/terminate");
  await sees(page, row("row-00"), "Completed");
  await sees(page, row("row-01"), "Terminated");
  await api("DELETE", "instances/row-01");
  await sees(page, row("row-01"), "Purged");
  assert.deepEqual(await ids(page), before);
  await sees(page, "#live", "Held");
  const place = await button(page, "Show changes").boundingBox();
  assert.ok(place.y >= 0, "the page says that it holds rows, where that can be seen");
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/held.png` });
  await button(page, "Show changes").click();
  await page.locator(row("row-00")).waitFor({ state: "detached" });
  await sees(page, "#live", "Live");
}, { viewport: { width: 1280, height: 400 } });

visit("selected text stays, the rest is refreshed, and the page says so", async (page) => {
  await start("Child", "selected", 0);
  await open(page, "selected");
  await hasStatus(page, "Running");
  const select = (selector) => page.locator(selector).evaluate((element) => getSelection().selectAllChildren(element));
  const selection = () => page.evaluate(() => getSelection().toString());
  await select("h1");
  await api("POST", "instances/selected/suspend");
  await hasStatus(page, "Suspended");
  assert.equal(await selection(), "selected");

  await select("#title .status");
  await api("POST", "instances/selected/terminate");
  await link(page, "Purge").waitFor();
  await sees(page, "#live", "Held");
  await sees(page, "#stale", "selected text is out of date");
  assert.equal(await selection(), "Suspended");
  await page.evaluate(() => getSelection().removeAllRanges());
  await hasStatus(page, "Terminated");
  await sees(page, "#live", "Live");
});

visit("the filter's fields match the rows after Back and Forward", async (page) => {
  for (const [address, label] of [["", "ID starts with"], ["entities", "Name"], ["schedules", "Name starts with"]]) {
    await page.goto(base + address);
    const field = page.getByLabel(label, { exact: true });
    for (const text of ["first", "second"]) {
      await field.fill(text);
      await field.press("Enter");
      await page.waitForURL(new RegExp(text));
    }
    await page.goBack();
    assert.equal(await field.inputValue(), "first", address);
    await page.goBack();
    assert.equal(await field.inputValue(), "", address);
    await page.goForward();
    assert.equal(await field.inputValue(), "first", address);
  }
});

visit("a narrow window shows the results of a search, and a whole legend", async (page) => {
  await page.goto(base);
  await page.getByLabel("ID starts with").fill(" row-1");
  await page.keyboard.press("Enter");
  await page.waitForURL(/prefix=row-1/);
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/narrow.png` });
  const first = await page.locator("#list tbody tr").first().boundingBox();
  assert.ok(first.y >= 0, `the first row begins at ${first.y}`);
  assert.ok(first.y + first.height <= page.viewportSize().height, `the first row ends at ${first.y + first.height}`);
  const legends = await page.locator(".scale").all();
  assert.equal(legends.length, 2);
  for (const legend of legends) {
    const left = await legend.getByText("15 min ago").boundingBox();
    const right = await legend.getByText("now", { exact: true }).boundingBox();
    assert.equal(right.y, left.y, "both ends of a legend are on one line");
  }
}, { viewport: { width: 320, height: 568 } });

visit("a stalled entity is terminated and deleted", async (page) => {
  await open(page, "@unregistered@k");
  await link(page, "Delete").click();
  await button(page, "Delete").click();
  await sees(page, "dialog .problem", "terminate it");
  await inspect(page, "delete-entity");
  await page.keyboard.press("Escape");
  const stalledRun = new URL(await link(page, "Delete").getAttribute("href"), base).searchParams.get("run");
  await act(page, "Terminate");
  // The signal that waited fails, and the entity begins a new run to make it a dead letter.
  await page.locator(`a[href*="do=delete-entity"]:not([href*="${stalledRun}"])`).waitFor();
  assert.equal(await page.locator("#stalled").count(), 0);
  await act(page, "Delete");
  await sees(page, "#notice", "deleted");
  assert.equal(page.url(), `${base}entities`);
  await open(page, "@unregistered@k");
  await sees(page, "h1", "Not found");
});

visit("an idle entity is deleted with its state", async (page) => {
  await open(page, "@counter@spare");
  await sees(page, "[data-key=State] .json", "3");
  await act(page, "Delete");
  await open(page, "@counter@spare");
  await sees(page, "h1", "Not found");
});

visit("a form keeps what was typed until it is sent", async (page) => {
  await page.goto(base);
  const id = page.getByLabel("Instance ID");
  await link(page, "Start an instance").click();
  await id.fill("drafted");
  for (const leave of [() => page.keyboard.press("Escape"), () => link(page, "Go back").click(), () => page.reload()]) {
    await leave();
    await id.waitFor({ state: "detached" });
    await link(page, "Start an instance").click();
    assert.equal(await id.inputValue(), "drafted");
  }
  await page.getByLabel("Orchestration", { exact: true }).fill("Child");
  await button(page, "Start").click();
  await sees(page, "#notice", "Started");
  await page.reload();
  assert.equal(await page.locator("#notice").count(), 0);
  await page.goto(base);
  await link(page, "Start an instance").click();
  assert.equal(await id.inputValue(), "");
});

visit("a confirmation names what it deletes", async (page) => {
  await page.goto(`${base}dead-letters`);
  const letter = page.locator("tbody tr", { hasText: "@counter@visits" });
  const reason = await letter.locator(".prose").textContent();
  await link(letter, "Drop").click();
  await sees(page, "dialog h1", "Drop Add");
  await sees(page, "dialog .facts", "@counter@visits");
  await sees(page, "dialog .facts", reason);
  await inspect(page, "drop");
  await page.goto(`${base}hub`);
  await page.locator("tr[data-key=retention]").getByText("Run now").click();
  await sees(page, "dialog .facts", "finished over 30d ago");
  if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/retention.png` });
});

visit("a restart from two tabs happens once", async (page) => {
  await start("Child", "twice", 0);
  await finish("twice");
  const tabs = [page, await page.context().newPage()];
  for (const tab of tabs) {
    await open(tab, "twice");
    await link(tab, "Restart").click();
    await button(tab, "Restart").waitFor();
  }
  await button(tabs[0], "Restart").click();
  await sees(tabs[0], "#notice", "Restarted.");
  await button(tabs[1], "Restart").click();
  await sees(tabs[1], "#notice", "already restarted");
  assert.equal(tabs[1].url(), tabs[0].url());
});

visit("a cookie opens nothing after its sign-out", async (page) => {
  await page.goto(base);
  const cookies = await page.context().cookies();
  assert.deepEqual(cookies.map((cookie) => cookie.secure), [true]);
  await button(page, "Sign out").click();
  await page.getByLabel("Token").waitFor();
  await page.context().addCookies(cookies);
  assert.equal((await page.goto(base)).status(), 401);
});
