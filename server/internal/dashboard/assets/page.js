// This file has the small jobs of every page: the theme, the filter's fields, its results and the notice.
"use strict";

const themeKey = "taskhub-theme";
const noticeMilliseconds = 6000;

// The theme is set before the page is drawn, so that the other one never flashes.
document.documentElement.dataset.theme = withStorage(() => localStorage.getItem(themeKey)) ?? "";

onClick("#theme", () => {
  const settings = document.documentElement.dataset;
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const currentTheme = settings.theme || systemTheme;
  const otherTheme = currentTheme === "dark" ? "light" : "dark";
  // A page that is back at the system's theme follows the system again.
  settings.theme = otherTheme === systemTheme ? "" : otherTheme;
  withStorage(() => localStorage.setItem(themeKey, settings.theme));
});

// After Back or Forward, a browser would show what was last typed in a filter, which is the filter of another page.
// It does so by filling in the fields again, or by showing the page just as it was left.
addEventListener("pageshow", (event) => {
  for (const form of findAll("form.filters")) {
    form.autocomplete = "off";
    if (event.persisted) form.reset();
  }
});

// In a small window the filter's fields can push its results off the screen, so the page then scrolls to them.
// After Back or a reload, the browser returns to where the person was.
addEventListener("load", () => {
  const firstResult = find(".searched #list :is(tbody tr, .empty, .problem)");
  const isNewVisit = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  if (!firstResult || !isNewVisit) return;
  const isBelowScreen = firstResult.getBoundingClientRect().bottom > innerHeight;
  if (isBelowScreen) firstResult.scrollIntoView({ block: "center" });
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey) return;
  const search = find("[aria-keyshortcuts='/']");
  const isTyping = event.target.closest("input:not([type=checkbox]), textarea, select, dialog");
  if (!search || isTyping) return;
  event.preventDefault();
  search.focus();
});

document.addEventListener("DOMContentLoaded", () => {
  setTimeout(() => find("#notice")?.remove(), noticeMilliseconds);
  const linksToEvent = /^#e\d+$/.test(location.hash);
  if (linksToEvent) find(location.hash)?.setAttribute("open", "");
});
