// What the server has said, and the requests to it. Nothing is shown as done before it has answered.

export const store = { status: null, state: null, footage: null, busy: false, onChange: () => {} };

// A running watch has `models`. Each request to one says which it is about, and what it wants to be asked.
export const isLive = () => Boolean(store.status?.models);
export const topic = { model: new URLSearchParams(location.search).get("model") ?? "0" };

const [ATTEMPTS, RETRY_MILLISECONDS] = [3, 400];

class NoReply extends Error {}

export async function get(name, options = {}, query = {}) {
  const run = store.status && name !== "status" ? { run: store.status.run } : {};
  let response, text;
  try {
    response = await fetch(`api/${name}?${new URLSearchParams({ ...run, ...topic, ...query })}`, options);
    text = await response.text();
  } catch {
    throw new NoReply("tcoh is not answering. Is the review still running in its terminal?");
  }
  const body = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : {};
  if (!response.ok) throw new Error(body.error ?? `The request failed: ${response.statusText}.`);
  return body;
}

// A request whose reply is lost is sent again. Its id keeps the server from acting on it twice.
export async function post(name, body, query = {}) {
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": isFile ? "text/csv" : "application/json" };
  const id = crypto.randomUUID();
  for (let attempt = 1; ; attempt += 1) {
    try {
      return await get(name, { method: "POST", headers, body: isFile ? body : JSON.stringify(body) }, { ...query, id });
    } catch (error) {
      if (!(error instanceof NoReply) || attempt === ATTEMPTS) throw error;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
  }
}

let isReloading = false;

// The old page runs on until the new one arrives, and a second reload would cancel the first.
export function reload() {
  if (!isReloading) location.reload();
  isReloading = true;
}

let [lastChange, waiting] = [Promise.resolve(), 0];

// Sends changes one at a time, in order. Resolves to the new state, or to null if it was not taken.
// If the page has to be loaded again, it opens the `next` view.
export function change(name, body, query, next) {
  const setBusy = (by) => document.body.classList.toggle("busy", (store.busy = (waiting += by) > 0));
  setBusy(1);
  lastChange = lastChange.then(async () => {
    try {
      const state = await post(name, body, query);
      if (state.run === store.status.run) accept(state);
      else {
        if (next) history.replaceState(null, "", next);
        reload();
      }
      return state;
    } catch (error) {
      toast(`${error instanceof NoReply ? "Not confirmed" : "Not saved"}. ${error.message}`, true);
      return null;
    } finally {
      setBusy(-1);
    }
  });
  return lastChange;
}

// A slow reply must not replace a newer one.
export function accept(state) {
  if (store.state && state.revision < store.state.revision) return;
  const lost = isLive() && state.last && store.state?.classes.find(({ name }) => !state.classes.some((other) => other.name === name));
  if (lost && state.last.number === store.state.last?.number) {
    toast(`That answer left no example of “${lost.name}”, so the class is gone. “Take back” restores it.`, true);
  }
  store.status = store.state = state;
  store.onChange();
}

// While a change is on its way, the page shows what is about to be out of date. So these two do not queue.
export async function answer(range, kind, label, asked) {
  const state = !store.busy && (await change("answer", { first: range.first, last: range.last, kind, label, asked }));
  if (state) toast(kind === "skip" ? "Skipped" : `Saved as ${describe({ kind, label: label.trim() })}`);
  return state;
}

export async function takeBack() {
  const { last } = store.state;
  if (last && !store.busy && (await change("take-back", { number: last.number }))) toast(`Took back ${describe(last)}`);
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
