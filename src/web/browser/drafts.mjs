// What was ticked and typed. It is kept for this tab until an action succeeds, so it outlasts a confirmation that is
// cancelled, a refusal, and a visit to another page. Ticks are kept by job, since a row's place in a list changes.

const STORED_AS = "jobq drafts";

const drafts = JSON.parse(sessionStorage.getItem(STORED_AS) ?? "{}");
if (document.querySelector("#outcome:not(.bad)")) {
  for (const view of Object.keys(drafts)) delete drafts[view];
  sessionStorage.removeItem(STORED_AS);
}
// All the pages of one list are one view.
const query = [...new URLSearchParams(location.search)].filter(
  ([name, value]) => value && !/^(page|outcome)$/.test(name),
);
const view = `${location.pathname}?${new URLSearchParams(query.sort())}`;
const ticks = new Set(drafts[view]?.ticks);
const typed = drafts[view]?.typed ?? {};

const boxes = () => [...document.querySelectorAll("[name=ticked]")];

export function showTicks() {
  const all = document.querySelector(".all");
  if (!all) return;
  for (const box of boxes()) box.checked = ticks.has(box.value);
  const here = boxes().filter((box) => box.checked).length;
  all.checked = here === boxes().length;
  all.indeterminate = here > 0 && !all.checked;
  const elsewhere = ticks.size > here ? `, ${ticks.size - here} of them not on this page` : "";
  all.form.querySelector("output").textContent = ticks.size > 0 ? `${ticks.size} selected${elsewhere}` : "";
}

function save() {
  sessionStorage.setItem(STORED_AS, JSON.stringify({ ...drafts, [view]: { ticks: [...ticks], typed } }));
  showTicks();
}

document.addEventListener("input", ({ target }) => {
  if (target.name === "to") typed[target.id] = target.value;
  else if (target.type !== "checkbox") return;
  for (const box of boxes().filter((box) => box === target || target.matches(".all"))) {
    if (target.checked) ticks.add(box.value);
    else ticks.delete(box.value);
  }
  save();
});

document.addEventListener("reset", (event) => {
  event.preventDefault();
  ticks.clear();
  save();
});

document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.matches(".selection")) return;
  formData.delete("ticked");
  for (const tick of ticks) formData.append("ticked", tick);
});

for (const field of document.querySelectorAll("[name=to]")) {
  if (typed[field.id] === undefined) continue;
  field.value = typed[field.id];
  field.closest("details").open = true;
}
showTicks();
