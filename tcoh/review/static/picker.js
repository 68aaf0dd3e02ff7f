// The choice of a class for some frames, by key or by click.

import { button, dot, el, keycap, refill } from "./dom.js";
import { describe, store, takeBack } from "./store.js";

const DIGITS = [..."1234567890"];

export function makePicker(onAnswer, onSkip) {
  const [list, names, others] = [el("div.choices"), el("datalist", { id: "names" }), el("div.others")];
  const field = el("input", { type: "text", maxLength: 200, list: "names", autocomplete: "off", "aria-label": "A new class" });
  const add = button("Add", submit);
  let [enabled, guess] = [false, null];

  async function submit() {
    if (!field.value.trim()) return field.focus();
    if (!(await onAnswer("class", field.value))) return;
    field.value = "";
    field.blur();
  }

  field.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing) submit();
    if (event.key === "Escape") field.blur();
  });

  function choice({ name }, number) {
    const key = DIGITS[number];
    return el(
      name === guess ? "button.choice.guess" : "button.choice",
      { type: "button", disabled: !enabled, onclick: () => onAnswer("class", name), "aria-keyshortcuts": key ?? "" },
      dot(number),
      el("bdi.name", {}, name),
      name === guess && el("em", {}, "its guess"),
      key && keycap(key),
    );
  }

  function update(isEnabled, newGuess = null) {
    [enabled, guess] = [isEnabled, newGuess];
    const { classes, last } = store.state;
    refill(list, classes.map(choice));
    names.replaceChildren(...classes.map(({ name }) => el("option", { value: name })));
    field.placeholder = classes.length > DIGITS.length ? "Find or add a class" : "Name a new class";
    field.disabled = add.disabled = !enabled;
    const offered = (control, on) => Object.assign(control, { disabled: !on });
    refill(
      others,
      offered(button("None of these", () => onAnswer("none", ""), "X"), enabled),
      onSkip && offered(button("Skip", onSkip, "S"), enabled),
      offered(button(last ? `Take back ${describe(last)}` : "Take back", takeBack, "U", ".wide"), last),
    );
  }

  // The action for a key, if it has one.
  function action(key, event) {
    if (key === "u") return takeBack;
    if (!enabled) return null;
    const chosen = store.state.classes[DIGITS.indexOf(key)]?.name;
    if (chosen) return () => onAnswer("class", chosen);
    if (key === "enter" && guess && !event.target.closest("button, a")) return () => onAnswer("class", guess);
    return { n: () => field.focus(), x: () => onAnswer("none", ""), s: onSkip }[key];
  }

  const adding = el("div.row.adding", {}, field, keycap("N"), add, names);
  return { element: el("div.picker", {}, list, adding, others), update, action };
}
