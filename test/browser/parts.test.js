// The pages of workers, streams, relatives, limits and schedules. browser_parts_test.go fills the hub.
import assert from "node:assert/strict";
import { act, api, backEnd, base, button, hasStatus, inspect, link, open, sees, visit } from "./harness.js";

// A page looks the same on every store, so it is inspected on one.
async function look(page, name) {
  assert.equal(await page.locator("main :is(img, b, i)").count(), 0);
  if (backEnd === "sqlite") await inspect(page, name);
}

const raise = (id, name, value) => api("POST", `instances/${id}/raiseEvent/${name}`, value);

visit("the workers' page shows what none or only some can run", async (page) => {
  await page.goto(`${base}workers`);
  await sees(page, "#missing", "the orchestration Main version 7");
  await sees(page, "#missing", "the activity Double queue gpu");
  await sees(page, "#rows tr.stuck", /Typeset.*1 of 2\s*not second/s);
  await sees(page, "#workers", "<b>first</b>");
  await page.locator("#workers summary").first().press("Enter");
  await look(page, "workers");
  await link(page, "1 call").click();
  await sees(page, "#queues tr[data-key=gpu]", "No worker serves it");
  await look(page, "queues");
});

visit("a stream grows, and a suspended instance shows the event that has come", async (page) => {
  await open(page, "book");
  await sees(page, ".stream s", "a draft");
  await sees(page, ".stream li", "<img src=x onerror=alert(1)>");
  await raise("book", "Line", "chapter one");
  await sees(page, ".stream li", "chapter one");
  await act(page, "Suspend");
  await raise("book", "Line", "<b>chapter two</b>");
  await sees(page, "#unread", "<b>chapter two</b>");
  assert.doesNotMatch(await page.locator("#waits").innerText(), /the event/);
  await sees(page, "#children tr", /book-proof.*Running/s);
  await look(page, "book");

  await link(page, "All items of Lines").click();
  await sees(page, "#rows", "A writer began again");
  await look(page, "stream");
  await page.goto(`${base}history?id=book`);
  await page.locator("#e1 > summary").click();
  await api("POST", "instances/book/resume");
  await sees(page, "#rows", "ExecutionResumed");
  assert.equal(await page.locator("#e1[open]").count(), 1);
});

visit("a restart and its origin link to each other", async (page) => {
  await open(page, "yearly-by-hand");
  await hasStatus(page, "Completed");
  await act(page, "Restart");
  await link(page.locator("#facts"), "yearly-by-hand").click();
  await sees(page, "#facts", "Restarted as");
});

visit("a limit shows its holders and its line, and takes a new bound", async (page) => {
  await open(page, "next");
  await link(page.locator("#waits"), "Tenants").click();
  await sees(page, "#holders", "holder");
  await sees(page, "#rows", "next");
  await look(page, "line");
  await act(page, "Set the bound", { "At once": "2" });
  await sees(page, "#facts", "2 at once, as set by an operator");
  await look(page, "limit");
  await link(page, "<i>acme</i>").click();
  await sees(page, "#holders", "next");
  await act(page, "Clear the bound");
  await sees(page, "#limits", "1 at once");
});

visit("a schedule is backfilled, and lists only its own instances", async (page) => {
  await page.goto(`${base}schedule?name=yearly`);
  await link(page, "Backfill").click();
  await page.getByLabel("From").fill("2020-01-01");
  await page.getByLabel("To", { exact: true }).fill("2021-12-31");
  await button(page, "Count").click();
  await sees(page, "#plan", "2 runs of Main");
  await look(page, "backfill");
  await act(page, "Start 2 runs", {}, "Backfill");
  await sees(page, "#runs tr:has(.status.completed)", "2021-07-01");
  await link(page, "All its instances").click();
  await sees(page, "#rows", "2021-07-01");
  assert.deepEqual((await page.locator("#rows a.id").allInnerTexts()).map((id) => id.slice(0, 11)).sort(), ["yearly-2020", "yearly-2021"]);
  await look(page, "runs");

  await page.goto(`${base}schedules`);
  await api("POST", "schedules/yearly/pause");
  await sees(page, "tr[data-key=yearly]", "Paused");
});
