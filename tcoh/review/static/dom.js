// Builds elements. Text is only ever added as text, so a class or a file may have any name.

export function el(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key === "style") Object.assign(element.style, value);
    else if (key.includes("-") || key === "list" || key === "role") element.setAttribute(key, value);
    else element[key] = value;
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export function button(text, onclick, key, kind = "") {
  const hint = key ? { "aria-keyshortcuts": key } : {};
  return el(`button${kind}`, { type: "button", onclick, ...hint }, el("span", {}, text), key && keycap(key));
}

export const keycap = (key) => el("kbd", { "aria-hidden": "true" }, key);
export const empty = (title, ...text) => el("div.empty", {}, el("h2", {}, title), el("p", {}, ...text));
export const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
export const plural = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

const COLOURS = ["#3b6fe0", "#e8833a", "#1fa187", "#c94f9b", "#8a63d2", "#b39b1b", "#2aa5cf", "#d6453d"];

export function colour(number) {
  return number < 0 ? "#9aa1ad" : (COLOURS[number] ?? `hsl(${(number * 137.5) % 360} 55% 50%)`);
}

export const dot = (number) => el("i.dot", { style: { background: colour(number) } });

// Swaps an element's content, and keeps the keyboard's focus at the same place in it.
export function refill(parent, ...children) {
  const controls = () => [...parent.querySelectorAll("button, input, select, a")];
  const focused = controls().indexOf(document.activeElement);
  parent.replaceChildren(...children.flat().filter(Boolean));
  controls()[focused]?.focus({ preventScroll: true });
}

// Resolves to the text that was entered, to true if there was no field, or to null on Cancel.
export function ask(title, text, action, field) {
  return new Promise((resolve) => {
    let answer = null;
    const accept = () => {
      if (field && !field.reportValidity()) return;
      answer = field ? field.value : true;
      dialog.close();
    };
    const dialog = el(
      "dialog",
      { "aria-label": title },
      el("h2", {}, title),
      el("p", {}, text),
      field,
      el("div.row.end", {}, button("Cancel", () => dialog.close()), button(action, accept, null, ".primary")),
    );
    field?.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      accept();
    });
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(answer);
    });
    document.body.append(dialog);
    dialog.showModal();
    field?.select?.();
  });
}
