// Each video's predicted runs and doubt. A range of it can be selected and labelled.

import { button, colour, dot, el, percent, plural, refill } from "./dom.js";
import { boxStyle, clock, makeScreen, nameOf, spanOf, streamAt } from "./footage.js";
import { makePicker } from "./picker.js";
import { answer, change, get, store, toast } from "./store.js";

const [WIDTH, HEIGHT, RUNS_HEIGHT, MARK_HEIGHT] = [2000, 48, 22, 4];

export function timelineView(startRow) {
  const { streams, times } = store.footage;
  const screen = makeScreen();
  const [caption, title, hint, legend] = [el("div.row.caption"), el("h2"), el("p.hint"), el("div.legend")];
  let [data, row, anchor] = [null, Math.min(Number(startRow) || 0, times.length - 1), null];
  let selection = null;
  const picker = makePicker(async (kind, label) => {
    const state = await answer(selection, kind, label, false);
    if (state) select(null);
    return state;
  });
  const tracks = streams.map(makeTrack);

  // Where a frame begins along its video, from 0 to 1.
  function edge(stream, at) {
    return at > stream.last ? 1 : at === stream.first ? 0 : Math.min(times[at] / stream.length, 1);
  }

  function makeTrack(stream) {
    const width = Math.min(WIDTH, 8 * (stream.last - stream.first + 1));
    const [canvas, range, head] = [el("canvas", { width, height: HEIGHT }), el("i.range"), el("i.head")];
    const limits = { "aria-valuemin": stream.first, "aria-valuemax": stream.last, "aria-valuenow": stream.first };
    const strip = el("div.strip", { tabIndex: 0, role: "slider", "aria-label": nameOf(stream), ...limits }, canvas, range, head);
    const rowUnder = (event) => {
      const { left, width } = strip.getBoundingClientRect();
      let found = stream.first;
      while (found < stream.last && edge(stream, found + 1) <= (event.clientX - left) / width) found += 1;
      return found;
    };
    strip.addEventListener("focus", () => streamAt(row) === stream || moveTo(stream.first));
    strip.addEventListener("pointerdown", (event) => {
      strip.setPointerCapture(event.pointerId);
      moveTo(rowUnder(event), event.shiftKey);
    });
    strip.addEventListener("pointermove", (event) => {
      if (strip.hasPointerCapture(event.pointerId)) moveTo(rowUnder(event), true);
      else if (!selection && streamAt(row) === stream) moveTo(rowUnder(event));
    });
    const length = stream.timed ? clock(stream, stream.length) : plural(stream.length, "image");
    const label = el("div.row", {}, el("bdi.name", {}, nameOf(stream)), el("small", {}, length));
    return { stream, canvas, strip, range, head, element: el("div.track", {}, label, strip) };
  }

  function paint({ stream, canvas }) {
    const context = canvas.getContext("2d");
    context.clearRect(0, 0, canvas.width, HEIGHT);
    for (let at = stream.first; at <= stream.last; at += 1) {
      const left = Math.round(canvas.width * edge(stream, at));
      const width = Math.max(Math.round(canvas.width * edge(stream, at + 1)) - left, 1);
      const doubt = data.doubts[at] * (HEIGHT - RUNS_HEIGHT - MARK_HEIGHT - 2);
      context.fillStyle = colour(data.labels[at]);
      context.fillRect(left, MARK_HEIGHT, width, RUNS_HEIGHT);
      context.fillStyle = "#9aa1ad88";
      context.fillRect(left, HEIGHT - doubt, width, doubt);
      context.fillStyle = getComputedStyle(canvas).color;
      if (data.answered[at]) context.fillRect(left, 0, width, MARK_HEIGHT - 1);
    }
  }

  function moveTo(to, extend = false) {
    anchor = extend && streamAt(to) === streamAt(row) ? (anchor ?? row) : null;
    row = to;
    select(anchor === null ? null : { first: Math.min(anchor, row), last: Math.max(anchor, row) });
  }

  function select(range) {
    selection = range;
    if (!range) anchor = null;
    show();
  }

  function selectRun() {
    const { first: least, last: most } = streamAt(row);
    let [first, last] = [row, row];
    while (first > least && data.labels[first - 1] === data.labels[row]) first -= 1;
    while (last < most && data.labels[last + 1] === data.labels[row]) last += 1;
    anchor = first;
    select({ first, last });
  }

  function show() {
    if (!data) return;
    const [current, label] = [streamAt(row), data.labels[row]];
    screen.show(row);
    for (const { stream, strip, range, head } of tracks) {
      [head.hidden, range.hidden] = [stream !== current, stream !== current || !selection];
      if (stream !== current) continue;
      head.style.left = `${50 * (edge(stream, row) + edge(stream, row + 1))}%`;
      strip.setAttribute("aria-valuenow", row);
      strip.setAttribute("aria-valuetext", `${spanOf(row, row)}, ${store.state.classes[label]?.name ?? "no class"}`);
      if (!selection) continue;
      const [left, right] = [edge(stream, selection.first), edge(stream, selection.last + 1)];
      Object.assign(range.style, boxStyle([left, 0, right - left, 1]));
    }
    const sureness = data.answered[row] ? "your answer" : `doubt ${percent(data.doubts[row])}`;
    const name = el("bdi.name", {}, store.state.classes[label]?.name ?? "No class");
    refill(caption, dot(label), name, el("span", {}, `${sureness} · ${spanOf(row, row)}`), button("Select run", selectRun, "R"));
    title.textContent = selection ? `Label ${spanOf(selection.first, selection.last)}` : "Select a range";
    hint.textContent = selection ? "Escape clears the selection." : "Drag along a video, or hold Shift with the arrow keys.";
    picker.update(Boolean(selection));
  }

  async function update() {
    data = await get("timeline");
    tracks.forEach(paint);
    refill(legend, store.state.classes.map(({ name }, number) => el("span", {}, dot(number), el("bdi", {}, name))));
    show();
  }

  function action(key, event) {
    const stream = streamAt(row);
    const far = Math.ceil((stream.last - stream.first) / 10);
    const to = { arrowleft: row - 1, arrowright: row + 1, pageup: row - far, pagedown: row + far, home: 0, end: Infinity }[key];
    if (to !== undefined) return () => moveTo(Math.min(Math.max(to, stream.first), stream.last), event.shiftKey);
    const neighbour = tracks[streams.indexOf(stream) + { arrowup: -1, arrowdown: 1 }[key]];
    if (neighbour) return () => neighbour.strip.focus();
    return { r: selectRun, escape: () => select(null) }[key] ?? picker.action(key, event);
  }

  const player = el("section.card.player", {}, screen.element, caption, measurer(screen.picture, () => streamAt(row)));
  const key = el("p.hint", {}, "Colour is the class. Grey below it is doubt, and a line above it marks your answers.");
  const videos = el("section.card.videos", {}, el("div.row.wrap", {}, legend, el("div.row", {}, fileButtons())), el("div.tracks", {}, tracks.map((each) => each.element)), key);
  const panel = el("section.card.panel", {}, title, hint, picker.element);
  return { element: el("div.split.timeline", {}, player, videos, panel), update, action };
}

// A drag on the picture gives the flag for that region.
function measurer(picture, stream) {
  const [box, note] = [el("div.box.current", { hidden: true }), el("p.hint", { hidden: true })];
  const at = (event) => {
    const { left, top, width, height } = picture.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map((share) => Math.min(Math.max(share, 0), 1));
  };
  let from;
  picture.append(box);
  picture.title = "Drag to measure a region";
  picture.addEventListener("pointerdown", (event) => {
    picture.setPointerCapture(event.pointerId);
    [from, box.hidden, note.hidden] = [at(event), true, true];
  });
  picture.addEventListener("pointermove", (event) => {
    if (!picture.hasPointerCapture(event.pointerId)) return;
    const to = at(event);
    const shares = [...[0, 1].map((k) => Math.min(from[k], to[k])), ...[0, 1].map((k) => Math.abs(from[k] - to[k]))];
    const pixels = shares.map((share, k) => Math.floor(share * stream().shape[k % 2]));
    Object.assign(box.style, boxStyle(shares));
    note.replaceChildren("To look only there, start a review with ", el("code", {}, `--region=NAME:${pixels}`));
    box.hidden = note.hidden = false;
  });
  return note;
}

function fileButtons() {
  const chooser = el("input", { type: "file", accept: ".csv,.tsv,.txt", hidden: true });
  chooser.addEventListener("change", async () => {
    const [file] = chooser.files;
    const state = file && (await change("import", file, { name: file.name }));
    if (state) toast(`Imported ${plural(state.imported, "new range")}`);
    chooser.value = "";
  });
  return [chooser, button("Import CSV", () => chooser.click()), el("a.button", { href: "/labels.csv", download: "labels.csv" }, "Export CSV")];
}
