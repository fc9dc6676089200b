// This file opens the form of an action in a dialog, sends it, and keeps what was typed until the action is done.
"use strict";

const actionForm = "form.sheet[aria-labelledby]";
const draftPrefix = "taskhub-draft ";

// openForm shows the form at an address. If the address has none, the browser goes there, and so shows why.
async function openForm(address) {
  const call = await request(address);
  const form = call.response?.querySelector(actionForm);
  if (form) showInDialog(form);
  else location.assign(address);
}

function showInDialog(form) {
  if (find("dialog")) return;
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", form.getAttribute("aria-labelledby"));
  dialog.append(form);
  // Escape must not hide the answer to a form that is on its way.
  dialog.addEventListener("cancel", (event) => {
    if (form.ariaBusy) event.preventDefault();
  });
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  restoreDraft(form);
  dialog.showModal();
  firstFocusOf(form)?.focus();
}

function firstFocusOf(form) {
  // Enter sends a form from a field, so a form that cannot be taken back opens on its way out.
  if (find("button.grave", form)) return find("[data-close]", form);
  const emptyField = findAll(".field :is(input, textarea)", form).find((field) => !field.value);
  return emptyField ?? find("button", form);
}

// send leaves the form as it is after a refusal, so that nothing typed is lost.
async function send(form) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  saveDraft(form);
  const body = new URLSearchParams(new FormData(form));
  // The server redirects once the action is done. With this header, the address that it names then answers 204.
  const call = await request(form.getAttribute("action"), { body, headers: { "X-Form": "sent" } });
  form.ariaBusy = null;
  if (call.status !== 204) {
    const doubt = call.status === 0 ? " It may have been done all the same." : "";
    const problem = find(".problem", form);
    problem.textContent = problemOf(call) + doubt;
    problem.scrollIntoView({ block: "nearest" });
    return;
  }
  withStorage(() => sessionStorage.removeItem(draftKeyOf(form)));
  form.closest("dialog")?.close();
  location.assign(call.responseURL);
}

// A draft is what a form holds. It lasts as long as the tab, and belongs to one action on one run. It includes the
// nonce, so that a form whose answer was lost still counts once if it is opened and sent again.

const draftKeyOf = (form) => draftPrefix + form.getAttribute("action");
const draftFieldsOf = (form) => findAll(":is(.field, .check) :is(input, textarea), [name=nonce]", form);
const contentPropertyOf = (field) => (field.type === "checkbox" ? "checked" : "value");

function saveDraft(form) {
  const draft = {};
  for (const field of draftFieldsOf(form)) draft[field.name] = field[contentPropertyOf(field)];
  withStorage(() => sessionStorage.setItem(draftKeyOf(form), JSON.stringify(draft)));
}

function restoreDraft(form) {
  const draft = withStorage(() => JSON.parse(sessionStorage.getItem(draftKeyOf(form)))) ?? {};
  for (const field of draftFieldsOf(form)) {
    if (field.name in draft) field[contentPropertyOf(field)] = draft[field.name];
  }
}

function deleteAllDrafts() {
  for (const key of Object.keys(sessionStorage)) {
    if (key.startsWith(draftPrefix)) sessionStorage.removeItem(key);
  }
}

onClick("a[data-form]", (link) => openForm(link.href));
onClick("dialog [data-close]", (link) => link.closest("dialog").close());

document.addEventListener("input", (event) => {
  const form = event.target.closest(actionForm);
  if (form) saveDraft(form);
});

document.addEventListener("submit", (event) => {
  if (event.target.matches("#sign-out")) withStorage(deleteAllDrafts);
  if (!event.target.matches(actionForm) || event.defaultPrevented) return;
  event.preventDefault();
  send(event.target);
});

document.addEventListener("keydown", (event) => {
  const isSendKey = event.key === "Enter" && (event.ctrlKey || event.metaKey);
  if (isSendKey && event.target.matches("textarea")) event.target.form.requestSubmit();
});

// A form may also be a page of its own.
document.addEventListener("DOMContentLoaded", () => findAll(actionForm).forEach(restoreDraft));
