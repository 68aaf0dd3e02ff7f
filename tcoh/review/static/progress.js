// How often the model was right on answers that it had not learned from, and what its last tuning changed.

import { el, empty, percent, refill } from "./dom.js";
import { get } from "./store.js";

export function progressView() {
  const element = el("div.stack");

  async function update() {
    const found = await get("progress");
    refill(element, el("section.card", {}, answers(found)), el("section.card", {}, tuning(found.tuning)));
  }

  return { element, update };
}

function figure(name, { right, of, low, high }) {
  const interval = el("i.interval", { style: { left: `${100 * low}%`, width: `${100 * (high - low)}%` } });
  return el(
    "div.figure",
    {},
    el("h3", {}, name),
    el("b", {}, percent(right / of)),
    el("div.scale", {}, interval, el("i.point", { style: { left: `${(100 * right) / of}%` } })),
    el("small", {}, `${right} of ${of} · 95% interval ${percent(low)} to ${percent(high)}`),
  );
}

function answers({ all, recent, guesses }) {
  const link = el("a", { href: "#questions" }, "Answer some questions");
  if (!all) return empty("Nothing to measure yet", link, ". Once there are two classes, the model guesses before each answer.");
  const marks = guesses.map((right) => el(right ? "i.right" : "i.wrong", {}, right ? "✓" : "✕"));
  return [
    el("h2", {}, "Its guesses, before it saw your answers"),
    el("p.hint", {}, "Questions are the clips that it finds hardest, so it should do better on the rest."),
    el("div.pair", {}, figure("All questions", all), recent && figure(`The last ${recent.of}`, recent)),
    el("div.marks", { role: "img", "aria-label": "Each guess in turn, right or wrong" }, marks),
  ];
}

function tuning(last) {
  if (!last) return empty("No tuning to show", "After ", el("code", {}, "tcoh tune"), ", this shows what it changed.");
  const when = last.time && ` · ${new Date(last.time).toLocaleString()}`;
  const heading = [el("h2", {}, "The last tuning"), el("p.hint", {}, el("bdi", {}, last.description), when)];
  if (!last.changes) return [...heading, el("p", {}, "It began from words alone, so there is no earlier model to compare.")];
  const rows = last.changes.map((each) => el("li", {}, el("bdi", {}, each.from), " → ", el("bdi", {}, each.to), el("small", {}, percent(each.share))));
  return [
    ...heading,
    last.after
      ? el("div.pair", {}, figure("Before it, on your answers", last.before), figure("After it, on your answers", last.after))
      : el("p", {}, "New answers will show whether it was more often right before the tuning, or after."),
    el("h3", {}, `It changed the class of ${percent(last.changed)} of this footage`),
    el("ul.changes", {}, rows),
  ];
}
