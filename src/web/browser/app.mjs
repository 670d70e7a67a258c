// Every page works without this script. It keeps pages current, and helps with selecting rows.
import { morph } from "./morph.mjs";

const MIN_REFRESH_MS = 2000;
/** A page that is slow to make is asked for less often, so that it takes a small share of the server's time. */
const WAIT_FACTOR = 20;
const MAX_REFRESH_MS = 60_000;

const live = document.getElementById("live");
const stale = document.getElementById("stale");
let timer;
/** Whether a fault takes the page's place. On the overview it does, since a fault is what that page is for. */
let showsFaults = document.querySelector("#fault, #verdict") !== null;

async function refresh() {
  clearTimeout(timer);
  if (document.hidden) return;
  const started = performance.now();
  const trouble = await update().catch(() => "jobq web cannot be reached. Trying again…");
  const message = trouble ? `This page is not up to date. ${trouble}` : "";
  if (stale.textContent !== message) stale.textContent = message;
  stale.hidden = !trouble;
  if (trouble) withdrawVerdict(trouble);
  clearTimeout(timer);
  timer = setTimeout(
    refresh,
    Math.min(MAX_REFRESH_MS, Math.max(MIN_REFRESH_MS, (performance.now() - started) * WAIT_FACTOR)),
  );
}

/** The overview must not go on saying that all is well when it cannot know. */
function withdrawVerdict(trouble) {
  const verdict = document.querySelector("#verdict > header");
  if (!verdict) return;
  for (const part of [verdict, verdict.querySelector(".mark")]) part.className = part.className.replace(/\w+$/, "bad");
  verdict.querySelector("h1").textContent = trouble;
  verdict.querySelector("p").textContent = "What follows is how things last stood.";
  document.title = trouble;
}

/** Resolves to why the page stays as it was, if it does. A passing fault must not wipe out what was typed. */
async function update() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(MAX_REFRESH_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.getElementById("live");
  if (!fresh || (!response.ok && !showsFaults)) return `${page.querySelector("h1").textContent}.`;
  showsFaults = !response.ok || fresh.querySelector("#verdict") !== null;
  const focused = document.activeElement;
  const log = document.querySelector(".log");
  const followsLog = !log || log.scrollHeight - log.scrollTop - log.clientHeight < 8;
  morph(live, fresh);
  document.title = page.title;
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  if (followsLog) showEndOfLog();
  showSelection();
}

function showEndOfLog() {
  const log = document.querySelector(".log");
  log?.scrollTo(0, log.scrollHeight);
}

function showSelection() {
  for (const all of document.querySelectorAll(".all")) {
    const boxes = [...all.form.querySelectorAll("tbody [type=checkbox]")];
    const ticked = boxes.filter((box) => box.checked).length;
    all.checked = ticked > 0 && ticked === boxes.length;
    all.indeterminate = ticked > 0 && !all.checked;
    all.form.querySelector("output").value = `${ticked} selected`;
  }
}

document.addEventListener("change", ({ target }) => {
  if (target.matches(".all"))
    for (const box of target.form.querySelectorAll("tbody [type=checkbox]")) box.checked = target.checked;
  showSelection();
});

// What an action did is said once, and not again on a reload or to whoever is sent the address.
const address = new URL(location.href);
if (address.searchParams.has("outcome")) {
  address.searchParams.delete("outcome");
  history.replaceState(null, "", address);
}

// For FIND_BASE_SCRIPT in parts/layout.ts.
const base = new URL(document.querySelector(".brand").href);
localStorage.setItem(`jobq ${new URL("..", base).pathname}`, base.pathname);

document.documentElement.classList.add("scripted");
window.addEventListener("pageshow", showSelection);
showEndOfLog();
if (live) {
  timer = setTimeout(refresh, MIN_REFRESH_MS);
  document.addEventListener("visibilitychange", refresh);
}
