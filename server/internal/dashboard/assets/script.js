// The pages work without this. It keeps them current, and opens their forms in place.
// It makes no markup from text: what it shows comes from the server as a parsed document.
"use strict";

const root = document.documentElement;
const find = (selector, within = document) => within.querySelector(selector);
root.classList.add("js");
try {
  root.dataset.theme = localStorage.getItem("taskhub-theme") ?? "";
} catch {} // storage may be turned off

// request resolves with the finished call, whose status is 0 if there was no answer.
function request(url, { body, headers = {} } = {}) {
  return new Promise((resolve) => {
    const call = new XMLHttpRequest();
    call.open(body ? "POST" : "GET", url);
    call.responseType = "document";
    call.timeout = 45_000;
    for (const [name, value] of Object.entries(headers)) call.setRequestHeader(name, value);
    call.onloadend = () => resolve(call);
    call.send(body);
  });
}

function problemOf(call) {
  if (call.status === 0) return "The server does not answer.";
  if (call.status === 401) return "Your session has ended. Sign in again, here or in another tab.";
  return call.response?.querySelector(".problem")?.textContent || `The server answered ${call.status}.`;
}

// Refreshing

const keyOf = (node) => node.nodeName + (node.nodeType === Node.ELEMENT_NODE ? " " + (node.getAttribute("data-key") ?? node.getAttribute("id") ?? "") : "");

// morph makes a node like another while keeping its parts, and with them focus, folds and scrolling.
function morph(node, next) {
  if (node.isEqualNode(next)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return void (node.nodeValue = next.nodeValue);
  if (node.hasAttribute("data-keep") || (node.hasAttribute("data-hold") && hold(node, next))) return;
  for (const name of new Set([...node.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const spare = new Map();
  for (const child of node.childNodes) spare.get(keyOf(child))?.push(child) ?? spare.set(keyOf(child), [child]);
  const pairs = [...next.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const child of [...spare.values()].flat()) child.remove();
  // Only an element loses something by being moved, so text makes way for it.
  let at = node.firstChild;
  for (const [own, child] of pairs) {
    while (own?.nodeType === Node.ELEMENT_NODE && at && at.nodeType !== Node.ELEMENT_NODE) at = at.nextSibling;
    if (own && own === at) at = at.nextSibling;
    else node.insertBefore(own ?? child, at);
    if (own) morph(own, child);
  }
}

// hold keeps the rows of a list in their places while somebody is at it, and reports whether it has.
function hold(list, next) {
  const rowsOf = (within) => new Map([...within.querySelectorAll("tr[data-key]")].map((row) => [row.dataset.key, row]));
  const rows = rowsOf(list), coming = rowsOf(next), order = (map) => JSON.stringify([...map.keys()]);
  const read = list.matches(":hover, :focus-within") || list.getBoundingClientRect().top < 0 || find("#newer").matches(":hover, :focus");
  const held = read && !live.asked && rows.size > 0 && order(rows) !== order(coming);
  find("#newer").hidden = !held;
  if (held) for (const [key, row] of rows) morph(row, coming.get(key) ?? row);
  return held;
}

// The first refreshes come sooner, since a page often follows an action.
const live = { delay: 300, timer: 0, paused: false, asked: false, busy: false };

const undisturbed = () => live.asked || (!live.paused && !document.hidden && !find("dialog") && getSelection().isCollapsed);

async function refresh() {
  const main = find("main"), every = Number(main.dataset.refresh), began = performance.now();
  if (!every || live.busy) return;
  clearTimeout(live.timer);
  if (undisturbed()) {
    live.busy = true;
    const call = await request(location.href, { headers: { "X-Refresh": main.dataset.tag || "-" } });
    const next = call.status === 200 && call.response?.querySelector("main");
    if (next && undisturbed()) morph(main, next);
    showStale(next || call.status === 204 ? "" : `This page is out of date. ${problemOf(call)}`);
    live.busy = live.asked = false;
  }
  // A page that is slow to make is asked for less often.
  live.delay = Math.min(2 * live.delay, every);
  live.timer = setTimeout(refresh, Math.max(live.delay, Math.min(4 * (performance.now() - began), 20_000)));
}

function showStale(text) {
  const toast = find("#stale"), button = find("#live");
  if (toast.textContent !== text) toast.textContent = text;
  toast.hidden = !text;
  button.dataset.state = button.textContent = live.paused ? "Paused" : text ? "Retrying" : "Live";
}

// Forms

async function openForm(link) {
  const form = (await request(link.href)).response?.querySelector("form.sheet[aria-labelledby]");
  if (!form) return location.assign(link.href);
  if (find("dialog")) return;
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", form.getAttribute("aria-labelledby"));
  dialog.append(form);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  // Enter sends a form from a field, so a grave one opens on its way out.
  const empty = [...form.querySelectorAll(".field :is(input, textarea)")].find((field) => !field.value);
  (find("button.grave", form) ? find("[data-close]", form) : (empty ?? find("button", form))).focus();
}

// send leaves the form as it is after a refusal, so that nothing typed is lost.
async function send(form) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const call = await request(form.getAttribute("action"), { body: new URLSearchParams(new FormData(form)) });
  form.ariaBusy = null;
  if (!call.responseURL || new URL(call.responseURL).searchParams.get("done") === null) {
    find(".problem", form).textContent = problemOf(call) + (call.status === 0 ? " It may have been done all the same." : "");
    return;
  }
  form.closest("dialog")?.close();
  location.assign(call.responseURL);
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches("form.sheet[aria-labelledby]")) return;
  event.preventDefault();
  send(event.target);
});

const clicks = {
  "a[data-form]": openForm,
  "dialog [data-close]": (link) => link.closest("dialog").close(),
  "#newer": () => ((live.asked = true), refresh()),
  "#live": () => ((live.paused = !live.paused), showStale(""), refresh()),
  "#theme": () => {
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const other = (root.dataset.theme || usual) === "dark" ? "light" : "dark";
    root.dataset.theme = other === usual ? "" : other; // back at the system's, it follows that again
    try {
      localStorage.setItem("taskhub-theme", root.dataset.theme);
    } catch {}
  },
};

document.addEventListener("click", (event) => {
  for (const [selector, act] of Object.entries(clicks)) {
    const target = event.target.closest(selector);
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey) continue;
    event.preventDefault();
    act(target);
  }
});

document.addEventListener("keydown", (event) => {
  const search = find("[aria-keyshortcuts='/']"), modified = event.ctrlKey || event.metaKey;
  if (event.key === "/" && search && !modified && !event.target.closest("input, textarea, select, dialog")) {
    event.preventDefault();
    search.focus();
  } else if (event.key === "Enter" && modified && event.target.matches("textarea")) {
    event.target.form.requestSubmit();
  }
});

document.addEventListener("visibilitychange", refresh);

document.addEventListener("DOMContentLoaded", () => {
  // A reload or a shared link must not repeat the notice.
  const address = new URL(location);
  if (address.searchParams.has("done")) {
    address.searchParams.delete("done");
    history.replaceState(null, "", address);
    setTimeout(() => find("#notice")?.remove(), 6000);
  }
  if (/^#e\d+$/.test(location.hash)) find(location.hash)?.setAttribute("open", "");
  live.timer = setTimeout(refresh, live.delay);
});
