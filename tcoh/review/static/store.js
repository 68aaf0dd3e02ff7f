// What the server has said, and the requests to it. Nothing is shown as done before it has answered.

export const store = { status: null, state: null, footage: null, busy: false, onChange: () => {} };

export async function get(name, options = {}, query = {}) {
  const run = store.status && name !== "status" ? { run: store.status.run } : {};
  let response;
  try {
    response = await fetch(`/api/${name}?${new URLSearchParams({ ...run, ...query })}`, options);
  } catch {
    throw new Error("tcoh is not answering. Is the review still running in its terminal?");
  }
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.error ?? `The request failed: ${response.statusText}.`);
  return body;
}

// Sends one change at a time. Resolves to the new state, or to null if it was not taken.
export async function change(name, body, query) {
  if (store.busy) return null;
  store.busy = true;
  document.body.classList.add("busy");
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": isFile ? "text/csv" : "application/json" };
  try {
    accept(await get(name, { method: "POST", headers, body: isFile ? body : JSON.stringify(body) }, query));
    return store.state;
  } catch (error) {
    toast(`Not saved. ${error.message}`, true);
    return null;
  } finally {
    store.busy = false;
    document.body.classList.remove("busy");
  }
}

// A slow reply must not replace a newer one.
export function accept(state) {
  if (store.state && state.revision < store.state.revision) return;
  store.status = store.state = state;
  store.onChange();
}

export async function answer(range, kind, label, asked) {
  const state = await change("answer", { first: range.first, last: range.last, kind, label, asked });
  if (state) toast(kind === "skip" ? "Skipped" : `Saved as ${describe(state.last)}`);
  return state;
}

export async function takeBack() {
  const { last } = store.state;
  if (last && (await change("take-back", { number: last.number }))) toast(`Took back ${describe(last)}`);
}

export function describe({ kind, label }) {
  return { skip: "the skip", none: "“none of these”" }[kind] ?? `“${label}”`;
}

let fading;

export function toast(text, failed = false) {
  const element = document.getElementById("toast");
  element.textContent = text;
  element.className = failed ? "shown failed" : "shown";
  clearTimeout(fading);
  fading = setTimeout(() => element.classList.remove("shown"), failed ? 12000 : 2000);
}
