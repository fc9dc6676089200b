import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { act, api, base, button, hasStatus, inspect, link, open, origin, plainOrigin, refreshed, sees, start, token, visit } from "./harness.js";

const ids = (page) => page.locator("#list tbody td:first-child > a").allTextContents();
const download = async (page, target) => readFile(await (await Promise.all([page.waitForEvent("download"), target.click()]))[0].path(), "utf8");

visit("an instance is started, found, approved and seen to complete", async (page) => {
  await page.goto(base);
  await link(page, "Start an instance").click();
  await page.getByLabel("Orchestration", { exact: true }).fill("Checkout");
  await page.getByLabel("Instance ID").fill("order-1042");
  await page.getByLabel("Tags").fill("region=north\nchannel=web");
  await page.getByLabel("Input").fill("{\n  customer: 1}");
  await button(page, "Start").click();
  await sees(page, "dialog .problem", "not JSON, at line 2, column 3");
  assert.equal(await page.getByLabel("Instance ID").inputValue(), "order-1042");
  await inspect(page, "form");
  await page.getByLabel("Input").fill('{"customer": "c-2291", "cents": 12990, "items": {"kettle": 1, "teapot": 2}}');
  await button(page, "Start").click();
  await sees(page, "#waits", "the event Approved");
  await sees(page, "#waits", "a timer · due in 3 d");
  const card = page.locator("li.lane", { hasText: "AuthorizeCard" });
  assert.deepEqual(await card.locator("rect").evaluateAll((bars) => bars.map((b) => b.getAttribute("class"))), ["failed", "paused", "failed", "paused", "done"]);
  await page.reload();
  const awaited = page.locator("li.lane", { hasText: "Approved" });
  await awaited.filter({ hasNotText: (await awaited.textContent()).trim() }).waitFor(); // its time runs on
  await inspect(page, "instance");
  await link(page, "PackOrder").click();
  await hasStatus(page, "Completed");
  await sees(page, "#facts", "Parentorder-1042");

  await link(page, "Instances").first().click();
  await page.getByLabel("Tag").fill("region=north");
  await page.getByRole("combobox").selectOption("Running");
  await button(page, "Filter").click();
  await page.waitForURL(`${base}?status=running&tag=region%3Dnorth`);
  assert.deepEqual(await ids(page), ["order-1042"]);
  await link(page, "order-1042").click();
  await page.locator(".json summary", { hasText: "items" }).click();
  await act(page, "Raise it", { Value: "true" }, "Raise event");
  await hasStatus(page, "Completed");
  await sees(page, "[data-key=Output]", '"approved: true"');
  await sees(page, "li.lane", "left open");
  await card.getByRole("link").click();
  await sees(page, ".event[open]", '"name": "AuthorizeCard"');
  await inspect(page, "history");
});

visit("a failure shows its cause and stack, and is rewound", async (page) => {
  await start("Refund", "refund-77", "the ledger is closed");
  await open(page, "refund-77");
  await hasStatus(page, "Failed");
  await sees(page, "#failure .cause", "the ledger is closed");
  await sees(page, "#failure pre", "browser_test.go");
  await inspect(page, "failure");
  await link(page, "Rewind").click();
  await sees(page, "dialog .plan tr:has-text('Repay')", "runs again");
  await inspect(page, "rewind");
  await page.keyboard.press("Escape");
  await act(page, "Rewind", { Reason: "the ledger is open again" });
  await hasStatus(page, "Completed");
  await sees(page, "li.lane", "the ledger is open again");

  await act(page, "Reset", { "First step to run again": "0" });
  await sees(page, ".plan", "runs again");
  await inspect(page, "reset");
  await page.getByLabel("Reason").fill("the wrong ledger");
  await Promise.all([page.waitForEvent("load"), button(page, "Reset").click()]);
  await sees(page, "li.lane", "the wrong ledger");
  await hasStatus(page, "Failed"); // The activity panics once under each key.
  await act(page, "Rewind");
  await hasStatus(page, "Completed");
});

visit("markup stays text", async (page) => {
  const markup = `<img src=x onerror=alert(1)>"'</script>{{.}}  ../a?b#c&d%2F`;
  await page.goto(base);
  await act(page, "Start an instance", { Orchestration: "Refund", "Instance ID": markup, Input: JSON.stringify(markup), Tags: `<b>=${markup}` }, "Start");
  await hasStatus(page, "Failed");
  const plain = async (selector) => {
    await sees(page, selector, markup);
    assert.equal(await page.locator(":is(main, dialog) :is(img, script, b)").count(), 0);
  };
  assert.equal(await page.locator("h1").textContent(), markup);
  await plain("#failure");
  await page.getByRole("link", { name: "History" }).first().click();
  await plain(".event");
  await link(page, "Overview").click();
  await page.locator(".tags a").click();
  await plain("#list");
  assert.deepEqual(await ids(page), [markup]);
  await page.locator("#list a").click();
  await link(page, "Purge").click();
  await plain("dialog h1");
  await button(page, "Purge").click();
  await sees(page, "#notice", "purged");
  await open(page, markup);
  await plain("main");
  await inspect(page, "missing");
});

visit("every action works, and a grave one asks first", async (page) => {
  await start("Child", "steered", 0);
  await open(page, "steered");
  await act(page, "Suspend");
  await hasStatus(page, "Suspended");
  await act(page, "Resume");
  await hasStatus(page, "Running");
  await link(page, "Terminate").click();
  await page.getByRole("dialog").waitFor();
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await act(page, "Cancel");
  await hasStatus(page, "Canceled");
  await act(page, "Restart", { "Reuse this ID": true });
  await hasStatus(page, "Running");
  await act(page, "Terminate", { Reason: "enough" });
  await sees(page, "[data-key=Reason]", "enough");
  await act(page, "Restart");
  await hasStatus(page, "Running");
  assert.match(await page.locator("h1").textContent(), /^steered-restart-[0-9a-f]{8}$/);
  assert.equal((await api("GET", "instances/steered")).body.runtimeStatus, "Terminated");
});

visit("a refresh leaves alone what is being read", async (page) => {
  await start("Child", "calm-1", 0);
  await page.goto(`${base}?name=Child&since=1h`);
  await page.getByLabel("ID starts with").fill("half a wo");
  await link(page, "calm-1").hover();
  const before = await ids(page);
  await start("Child", "calm-2", 0);
  await api("POST", "instances/calm-1/raiseEvent/Number", 1);
  await sees(page, "tr[data-key=calm-1]", "Completed");
  assert.deepEqual(await ids(page), before);
  await page.keyboard.type("rd");
  assert.equal(await page.getByLabel("ID starts with").inputValue(), "half a word");
  await button(page, "Show changes").click();
  await link(page, "calm-2").click();

  await link(page, "Terminate").focus();
  await api("POST", "instances/calm-2/suspend");
  await hasStatus(page, "Suspended");
  assert.equal(await page.evaluate(() => document.activeElement.textContent), "Terminate");

  await start("Checkout", "calm-3", { items: { kettle: 1 } });
  await open(page, "calm-3");
  await page.locator(".json summary", { hasText: "items" }).click();
  await sees(page, "#waits", "Approved");
  assert.equal(await page.getByText("kettle").isVisible(), false);

  await page.context().setOffline(true);
  await sees(page, "#stale", "out of date");
  await page.context().setOffline(false);
  await page.locator("#stale").waitFor({ state: "hidden" });
});

visit("the first page counts, warns and pages", async (page) => {
  await page.goto(base);
  await sees(page, ".alert", "1 stalled instance");
  await sees(page, ".alert", "1 dead letter");
  assert.ok(await page.locator(".chart").first().locator("rect").count());
  await inspect(page, "overview");
  await page.goto(`${base}?prefix=old-`);
  const first = await ids(page);
  await link(page, "Next").click();
  await page.waitForURL(/page=/);
  assert.deepEqual([first.length, new Set([...first, ...(await ids(page))]).size], [50, 60]);
  await page.goto(`${base}?since=yesterday-ish`);
  await sees(page, ".problem", "use a date");
  await page.locator(".alert", { hasText: "stalled" }).click();
  await link(page, "invoice-2041").click();
  await sees(page, "#stalled", "Invoice");
  await inspect(page, "stalled");
});

visit("a long history and a large payload stay light", async (page) => {
  const light = async () => assert.ok((await page.content()).length < 300_000);
  const calls = Number(process.env.WIDE_CALLS);
  const count = (n) => n.toLocaleString("en-US");
  await open(page, "wide");
  await light();
  await link(page, "Last").click();
  await sees(page, ".pager", `${count(calls + 1)} to ${count(calls + 2)} of ${count(calls + 2)}`);
  const historyTab = page.getByRole("link", { name: /^History \d/ });
  const events = Number((await historyTab.textContent()).replaceAll(/\D/g, ""));
  assert.ok(events > 2 * calls, `the tab counts ${events} events`);
  await historyTab.click();
  await page.waitForURL(/history/);
  await light();
  assert.ok((await download(page, link(page, "Download all"))).split("\n").length > 2 * calls);

  await open(page, "bulky");
  await link(page, "View the output").click();
  await link(page, "299,900 more").click();
  await sees(page, ".json", "item 199");
  await light();
  assert.equal(JSON.parse(await download(page, link(page, "Download all 30.0 MiB"))).length, 300_000);
});

visit("the hub's pages show and steer it", async (page) => {
  await page.goto(`${base}hub`);
  await sees(page, "#scale", "The hub has 1 worker,");
  assert.equal(await page.locator("#partitions bdi").count(), 4);
  await link(page, "Run now: repair").click();
  await button(page.locator("dialog"), "Run now").click();
  await sees(page, "tr[data-key=repair]", /checked/i);
  await inspect(page, "hub");
  await link(page, "Dead letters").click();
  await inspect(page, "dead-letters");
  await link(page, "Add").click();
  await sees(page, ".json", "-100");
  await link(page, "Entities").click();
  await page.waitForURL(/entities/);
  // Azure may answer with an empty page, which then leads on to the next.
  while (await page.getByText("None so far").isVisible()) {
    await page.goto(base + (await link(page, "Next").getAttribute("href")));
  }
  await inspect(page, "entities");
  await link(page, "@counter@visits").click();
  await act(page, "Signal", { Operation: "Add", Input: "135" });
  await sees(page, "[data-key=State] .json", "142");
  await link(page, "Dead letters").click();
  await act(page, "Retry");
  await sees(page, ".empty", "No dead letters");
  await open(page, "@counter@visits");
  await sees(page, "[data-key=State] .json", /^42$/);
});

visit("the keyboard is enough", async (page) => {
  await start("Child", "typed", 0);
  await page.goto(base);
  const tabTo = async (text) => {
    for (let tabs = 0; (await page.evaluate(() => document.activeElement.textContent)) !== text; tabs++) {
      assert.ok(tabs < 40, `${text} is out of reach`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  await page.keyboard.type("/typed\n");
  await page.waitForURL(/prefix=typed/);
  await tabTo("typed");
  await sees(page, "#waits", "Number");
  await tabTo("Raise it");
  await page.getByRole("dialog").waitFor();
  await page.keyboard.type("12");
  await page.keyboard.press("Control+Enter");
  await sees(page, "[data-key=Output]", "12");

  const colour = () => page.evaluate(() => getComputedStyle(document.body).color), light = await colour();
  await page.locator("#theme").press("Enter");
  await page.reload();
  assert.notEqual(await colour(), light);
});

// Over plain HTTP under another name, a browser says least about where a form comes from.
visit("a token signs in, also without scripts", async (page) => {
  const home = `${plainOrigin.replace("127.0.0.1", "hub.test")}/ops/hub/`;
  await start("Child", "plain", 0);
  await page.goto(`${home}instance?id=plain`);
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await sees(page, ".problem", "not this server's token");
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await link(page, "Raise event").click();
  await page.getByLabel("Event", { exact: true }).fill("Number");
  await page.getByLabel("Value").fill("five");
  await button(page, "Raise event").click();
  await sees(page, ".problem", "not JSON");
  await page.getByLabel("Value").fill("5");
  await button(page, "Raise event").click();
  await sees(page, "#notice", "on its way");
  assert.deepEqual((await page.context().cookies()).map((c) => [c.path, c.httpOnly, c.value.includes(token)]), [["/ops/hub", true, false]]);
  await button(page, "Sign out").click();
  await page.getByLabel("Token").waitFor();
}, { signedIn: false, javaScriptEnabled: false });

visit("a read-only server offers nothing", async (page) => {
  await start("Child", "watched", 0);
  await page.goto(`${origin}/viewer/instance?id=watched`);
  await sees(page, "#waits", "Number");
  await refreshed(page);
  await sees(page, ".tools", "Read-only");
  assert.equal(await page.locator("[href^=action]").count(), 0);
}, { signedIn: false });

visit("an instance shows its requests, streams, progress and time limit", async (page) => {
  assert.equal((await api("POST", "orchestrators/Report/report?timeLimit=2d")).status, 202);
  await open(page, "report");
  await sees(page, "#waits", "the request Title");
  assert.deepEqual(await api("POST", "instances/report/ask/Title", "<i>Sales</i>"), { status: 200, body: "ok" });
  await sees(page, "#waits", 'Progress: "<i>Sales</i>"');
  await sees(page, "#waits", "Last error: the printer is out of paper");
  await sees(page, ".stream", "1 item");
  await sees(page, "#facts", "Time limit");
  await sees(page, "#rows", "reply");
  await inspect(page, "talk");

  // The browser reconnects after the last event, and is then told to stop.
  const heard = page.evaluate((url) => new Promise((resolve) => {
    const events = new EventSource(url), heard = [];
    events.onmessage = (event) => heard.push(JSON.parse(event.data).value);
    events.addEventListener("end", (event) => heard.push(JSON.parse(event.data).runtimeStatus));
    events.onerror = () => events.readyState === EventSource.CLOSED && resolve(heard);
  }), `${base}runtime/webhooks/durabletask/instances/report/streams/Lines?code=${token}`);
  await api("POST", "instances/report/terminate");
  assert.deepEqual(await heard, ["<i>Sales</i>", "Terminated"]);
});

visit("a schedule shows its times, and is triggered, paused, resumed and deleted", async (page) => {
  const name = "<img src=x onerror=alert(1)> & books";
  const path = `schedules/${encodeURIComponent(name)}`;
  const definition = { orchestration: "Main", input: 0, cron: "30 2 29 2 *", zone: "Europe/Berlin", tags: { "<b>": name } };
  assert.equal((await api("PUT", path, definition)).status, 200);
  assert.equal((await api("POST", `${path}/backfill?from=2016-01-01&to=2020-12-31`)).body.toStart, 2);
  await page.goto(base);
  await link(page, "Schedules").click();
  await sees(page, "tbody", "30 2 29 2 * in Europe/Berlin");
  await inspect(page, "schedules");
  await link(page, name).click();
  assert.equal(await page.locator("#next li").count(), 5);
  await sees(page, "#runs tr:has(.status.completed)", "Sat 2020-02-29 02:30:00+01:00");
  await act(page, "Trigger");
  await sees(page, "#runs tr:has(.status.completed)", "trigger");
  await inspect(page, "schedule");
  assert.equal(await page.locator("main :is(img, b)").count(), 0);
  await page.locator("#runs tbody a").first().click();
  await page.locator("#facts").getByRole("link", { name, exact: true }).click();
  await act(page, "Pause");
  await hasStatus(page, "Paused");
  await act(page, "Resume");
  await hasStatus(page, "Active");
  await act(page, "Delete");
  await sees(page, "main", "No schedules yet");
});
