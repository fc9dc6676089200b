// This file keeps a page current, and says so wherever it is not. After each change it sends the event "refreshed" to
// the document.
//
// While a person is using the list that has data-hold, its rows stay in their places, and only their content changes.
"use strict";

const slowAnswerMilliseconds = 10_000;
const longestPauseMilliseconds = 20_000;
// Proxies refuse long addresses, so the keys of held rows are sent in parts of about this many characters.
const longestRowsQuery = 3000;

const live = {
  // The first refreshes come sooner, since a page often follows an action.
  delay: 300,
  timer: 0,
  busy: false,
  paused: false,
  // asked says that a person has asked for all changes, so that the next refresh holds no row.
  asked: false,
  // problem says why the last refresh has failed, and held what it has left as it was.
  problem: "",
  held: {},
};

const refreshInterval = () => Number(find("main").dataset.refresh);
const isRefreshWanted = () => live.asked || (!live.paused && !document.hidden);

async function refresh() {
  if (!refreshInterval() || live.busy) return;
  clearTimeout(live.timer);
  const began = performance.now();
  if (isRefreshWanted()) {
    live.busy = true;
    const slowTimer = setTimeout(showProblem, slowAnswerMilliseconds, "The server is slow to answer.");
    const problem = await updatePage();
    clearTimeout(slowTimer);
    live.busy = false;
    live.asked = false;
    showProblem(problem);
  }
  // A page that is slow to make is asked for less often.
  const pauseForCost = Math.min(4 * (performance.now() - began), longestPauseMilliseconds);
  live.delay = Math.min(2 * live.delay, refreshInterval());
  live.timer = setTimeout(refresh, Math.max(live.delay, pauseForCost));
}

// updatePage returns why the page could not be brought up to date, or "".
async function updatePage() {
  const main = find("main");
  // The tag stands for the whole page, so a page with a part that is held has none.
  const isWhole = !live.held.selection && !live.held.list;
  const tag = (isWhole && main.dataset.tag) || "-";
  const call = await request(location.href, { headers: { "X-Refresh": tag } });
  if (call.status === 204) return "";
  const next = call.status === 200 && call.response?.querySelector("main");
  if (!next) return problemOf(call);

  const list = listToHold(next);
  const { rows, problem } = await readRows(list ? keysMissingFrom(next, list) : []);
  if (!isRefreshWanted()) return problem;
  live.held = { list: live.asked ? null : list, otherRows: rows, selection: false };
  morph(main, next, live.held);
  document.dispatchEvent(new Event("refreshed"));
  return problem;
}

// listToHold returns the page's list if a person is using it and the next page has other rows, and otherwise null.
function listToHold(next) {
  const list = find("[data-hold]");
  const nextList = find("[data-hold]", next);
  if (!list || !nextList || live.asked || !isInUse(list)) return null;
  const keys = [...rowsOf(list).keys()];
  const nextKeys = [...rowsOf(nextList).keys()];
  return keys.length > 0 && !isSameOrder(keys, nextKeys) ? list : null;
}

function isInUse(list) {
  const isScrolledInto = list.getBoundingClientRect().top < 0;
  const isPointedAt = list.matches(":hover, :focus-within") || find("#newer:is(:hover, :focus)");
  return isScrolledInto || isPointedAt || isSelected(list) || find("input:checked", list);
}

function keysMissingFrom(next, list) {
  const nextRows = rowsOf(find("[data-hold]", next));
  return [...rowsOf(list).keys()].filter((key) => !nextRows.has(key));
}

// readRows asks the server for rows by their keys, wherever those rows now belong.
async function readRows(keys) {
  const rows = new Map();
  const waiting = [...keys];
  while (waiting.length > 0) {
    const query = new URLSearchParams();
    while (waiting.length > 0 && query.toString().length < longestRowsQuery) query.append("row", waiting.shift());
    const call = await request(`?${query}`, { headers: { "X-Refresh": "-" } });
    if (call.status !== 200 || !call.response) return { rows, problem: problemOf(call) };
    for (const [key, row] of rowsOf(call.response)) rows.set(key, row);
  }
  return { rows, problem: "" };
}

function showProblem(problem) {
  live.problem = problem;
  showLiveState();
}

// liveState returns the word for the button, and the warning that goes with it, if any.
function liveState() {
  if (live.paused) return ["Paused", ""];
  if (!refreshInterval()) return ["Stopped", "This page is no longer refreshed by itself. Reload it to see changes."];
  if (live.problem) return ["Retrying", `This page is out of date. ${live.problem}`];
  if (live.held.selection) return ["Held", "The selected text is out of date. It is kept while it is selected."];
  if (live.held.list) return ["Held", ""];
  return ["Live", ""];
}

function showLiveState() {
  const [word, warning] = liveState();
  const button = find("#live");
  button.dataset.state = word;
  button.textContent = word;
  const toast = find("#stale");
  toast.hidden = !warning;
  // A screen reader repeats a text that is set again.
  if (toast.textContent !== warning) toast.textContent = warning;
  find("#newer")?.toggleAttribute("hidden", !live.held.list);
}

onClick("#newer", () => {
  live.asked = true;
  refresh();
});

onClick("#live", () => {
  live.paused = !live.paused;
  showLiveState();
  refresh();
});

document.addEventListener("DOMContentLoaded", () => {
  live.timer = setTimeout(refresh, live.delay);
  document.addEventListener("visibilitychange", refresh);
});
