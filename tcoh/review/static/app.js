// Follows the server's status, shows the view that the address names, and hands it the keys.

import { classesView } from "./classes.js";
import { el, empty } from "./dom.js";
import { eventsView } from "./events.js";
import { liveView } from "./live.js";
import { progressView } from "./progress.js";
import { questionsView } from "./questions.js";
import { regionsView } from "./regions.js";
import { accept, get, isLive, reload, store, toast, topic } from "./store.js";
import { timelineView } from "./timeline.js";

const [questions, classes, regions] = [["Questions", questionsView], ["Classes", classesView], ["Regions", regionsView]];
const OF_FILES = { questions, timeline: ["Timeline", timelineView], classes, regions, progress: ["Did it help?", progressView] };
const OF_A_WATCH = { live: ["Live", liveView], questions, events: ["Events", eventsView], classes, regions };
const POLL_MILLISECONDS = 600;
const [main, badge, problem, models] = ["view", "status", "problem", "models"].map((id) => document.getElementById(id));
let [view, openings, isOpening] = [null, 0, false];

async function openView() {
  if (!store.status) return;
  const views = new Map(Object.entries(isLive() ? OF_A_WATCH : OF_FILES));
  const [asked, ...details] = location.hash.slice(1).split("/");
  const [name, opening] = [views.has(asked) ? asked : [...views.keys()][0], (openings += 1)];
  const nav = document.querySelector("nav");
  if (!nav.children.length) nav.append(...[...views].map(([key, [title]]) => el("a", { href: `#${key}` }, title)));
  for (const link of nav.children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  if (!store.state) return;
  view?.close?.();
  view = null;
  if (isLive() && !(await refreshed(name, details[0], opening))) return;
  view = views.get(name)[1](...details);
  const notices = store.footage.notices.map((text) => el("p", {}, text));
  main.replaceChildren(view.element, ...(notices.length ? [el("aside.notices", {}, notices)] : []));
  main.focus({ preventScroll: true });
  updateView();
}

// A watch chooses a question only when one is wanted, and its pictures change.
async function refreshed(name, moment, opening) {
  delete topic.ask;
  if (name === "questions") topic.ask = moment ?? "0";
  if (topic.ask === "0") main.replaceChildren(el("section.card", {}, empty("Choosing a question", el("progress"))));
  isOpening = true;
  try {
    const [footage, state] = await Promise.all([get("footage"), get("state")]);
    if (opening === openings) Object.assign(store, { footage, state });
  } catch (error) {
    toast(error.message, true);
  }
  if (opening === openings) isOpening = false;
  return opening === openings;
}

function showModels() {
  if (models.children.length || !(store.status.models?.length > 1)) return;
  models.append(...store.status.models.map((name, number) => el("option", { value: number }, name)));
  [models.value, models.hidden, document.getElementById("model").hidden] = [topic.model, false, true];
  models.onchange = () => location.assign(`?model=${models.value}${location.hash.split("/")[0]}`);
}

async function updateView() {
  try {
    await view?.update();
  } catch (error) {
    toast(error.message, true);
  }
}

function showStatus(offline) {
  const { model, work, failure, saved, pending } = store.status;
  const idle = saved ? ["saved", "Model saved"] : ["", store.state?.answers ? "Answers saved" : "No model yet"];
  const working = ["working", work.total && store.state ? `${work.what} ${work.done}/${work.total}` : work.what || "Learning"];
  const [kind, text] = offline || failure ? ["failed", offline ? "Not connected" : "Failed"] : work.what || pending ? working : idle;
  if (badge.textContent !== text) [badge.className, badge.textContent] = [kind, text];
  document.getElementById("model").textContent = model;
  showModels();
  document.title = `${model} · tcoh review`;
  const trouble = failure || (offline ? `${offline} Every answer that was shown as saved is on the disk.` : "");
  if (problem.textContent !== trouble) problem.textContent = trouble;
  problem.hidden = !trouble;
  if (store.state) return;
  const bar = el("progress", work.total ? { max: work.total, value: work.done } : {});
  const count = work.total ? `${work.done.toLocaleString()} of ${work.total.toLocaleString()} frames` : "";
  main.replaceChildren(trouble ? "" : el("section.card", {}, empty(work.what, bar, count)));
}

async function poll() {
  try {
    const status = await get("status");
    const isOutdated = store.status && status.run !== store.status.run;
    if (isOutdated && !store.busy) return reload();
    if (!isOutdated) store.status = status;
    if (!store.state) openView();
    showStatus();
    if (status.revision > (store.state?.revision ?? -1) && !store.busy && !isOpening) {
      store.footage ??= await get("footage");
      const [opening, state] = [openings, await get("state")];
      if (opening === openings || !store.state) accept(state);
    }
  } catch (error) {
    if (store.status) showStatus(error.message);
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

store.onChange = () => {
  showStatus();
  if (view) updateView();
  else if (!isOpening) openView();
};

addEventListener("hashchange", openView);
// A button that kept the focus after a click would take the Enter that is meant for the guess.
addEventListener("click", (event) => {
  if (event.detail && document.activeElement.matches("main button, nav a")) main.focus({ preventScroll: true });
});
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
  if (view?.takesText?.(event)) return;
  const action = view?.action?.(event.key.toLowerCase(), event);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || /^(Arrow|Page)/.test(event.key)) action(); // A key held down must not answer unseen clips.
});
poll();
