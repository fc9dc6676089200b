// This file ticks the rows of a list, and sends a confirmed change of many instances one batch at a time.
"use strict";

const rowBoxes = () => findAll("#list input[name=run]");

// showTicked says what the buttons above the list would act on.
function showTicked() {
  const scope = find("#scope");
  if (!scope) return;
  const boxes = rowBoxes();
  const ticked = boxes.filter((box) => box.checked).length;
  const text = ticked > 0 ? `With the ${ticked} ticked:` : scope.dataset.all;
  // A screen reader repeats a text that is set again.
  if (scope.textContent !== text) scope.textContent = text;
  const allBox = find("#tick-all");
  if (!allBox) return;
  allBox.checked = ticked > 0 && ticked === boxes.length;
  allBox.indeterminate = ticked > 0 && ticked < boxes.length;
}

document.addEventListener("change", (event) => {
  if (event.target.matches("#tick-all")) {
    for (const box of rowBoxes()) box.checked = event.target.checked;
  }
  showTicked();
});
document.addEventListener("refreshed", showTicked);
addEventListener("pageshow", showTicked);

const bulkChange = {
  running: false,
  stopAsked: false,
  // choices holds the reason and the box as they were confirmed. They stay the same after a stop.
  choices: null,
};

const nextBatch = () => find("#batches input");

async function runChange(form) {
  bulkChange.choices ??= findAll("#choices input", form)
    .filter((field) => field.type !== "checkbox" || field.checked)
    .map((field) => [field.name, field.value]);
  bulkChange.running = true;
  bulkChange.stopAsked = false;
  showChangeRunning();
  let problem = "";
  while (nextBatch() && !bulkChange.stopAsked && !problem) {
    problem = await sendBatch(form, nextBatch());
  }
  bulkChange.running = false;
  showChangeEnded(problem);
}

// sendBatch returns why the change cannot go on, or "". What is not done of the batch stays to be sent again.
async function sendBatch(form, batch) {
  const counts = findAll("#progress input").map((field) => [field.name, field.value]);
  const body = new URLSearchParams([...bulkChange.choices, ...counts, ["run", batch.value]]);
  const call = await request(form.getAttribute("action"), { body });
  const answer = call.response;
  if (!answer || !find("#progress", answer)) {
    return `${problemOf(call)} The last few may have been changed. Go on is safe: it changes no instance twice.`;
  }
  batch.replaceWith(...findAll("#batches input", answer));
  find("#progress").replaceWith(find("#progress", answer));
  find("#refusals tbody").append(...findAll("#refusals tbody tr", answer));
  find("#refusals").hidden = !find("#refusals tbody tr");
  find("#restart").append(...findAll("#restart input", answer));
  return find("#change .problem", answer).textContent;
}

function showChangeRunning() {
  find("#choices").disabled = true;
  find("#progress").hidden = false;
  find("#change .problem").textContent = "";
  find("#state").textContent = "Working. Keep this page open, since leaving it stops the change.";
  find("#restart").hidden = true;
  find("#back").hidden = true;
  find("#go").hidden = true;
  find("#stop").hidden = false;
  // A key that is held down on the other button would press Stop, so the focus goes to the text before it.
  find("#state").tabIndex = -1;
  find("#state").focus();
}

function showChangeEnded(problem) {
  const isFinished = !nextBatch();
  find("#change .problem").textContent = problem;
  find("#state").textContent = isFinished ? "Finished." : "Stopped. The others are as they were.";
  find("#restart").hidden = !find("#restart input");
  find("#back").textContent = "Back to the list";
  find("#back").hidden = false;
  find("#go").textContent = "Go on";
  find("#go").hidden = isFinished;
  find("#stop").hidden = true;
  find("#state").focus();
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches("#change")) return;
  event.preventDefault();
  if (!bulkChange.running) runChange(event.target);
});

onClick("#stop", () => {
  bulkChange.stopAsked = true;
  find("#state").textContent = "Stopping after those that are under way.";
});

addEventListener("beforeunload", (event) => {
  if (bulkChange.running) event.preventDefault();
});
