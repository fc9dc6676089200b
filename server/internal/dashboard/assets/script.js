// The pages work without scripts. The scripts keep them current, and open their forms in place.
// They make no markup from text: what they show comes from the server as a parsed document.
//
// Every page loads this file first, and then the other scripts in order of their names. They all share one scope.
// This file has what the others use.
"use strict";

const find = (selector, within = document) => within.querySelector(selector);
const findAll = (selector, within = document) => [...within.querySelectorAll(selector)];

document.documentElement.classList.add("js");

// request resolves with the finished call, whose status is 0 if there was no answer. A request with a body is a POST.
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

// problemOf says for a person why a call has failed.
function problemOf(call) {
  if (call.status === 0) return "The server does not answer.";
  if (call.status === 401) return "Your session has ended. Sign in again, here or in another tab.";
  return call.response?.querySelector(".problem")?.textContent || `The server answered ${call.status}.`;
}

// onClick calls act in place of what a click on a matching element would do. A click that asks for a new tab or
// window is left to the browser.
function onClick(selector, act) {
  document.addEventListener("click", (event) => {
    const target = event.target.closest(selector);
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    act(target);
  });
}

// withStorage returns what use returns, or undefined if the browser's storage is turned off or full.
function withStorage(use) {
  try {
    return use();
  } catch {
    return undefined;
  }
}
