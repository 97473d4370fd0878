// Calls to the daemon, and its event streams.

/** @typedef {{input: number, output: number, cache_read: number, cache_write: number}} Usage */
/** @typedef {{id: string, tool: string, arguments: Record<string, unknown>}} ToolCall */
/**
 * @typedef {object} Question
 * @property {string} id
 * @property {string} call_id
 * @property {string} tool
 * @property {string} call
 * @property {string} purpose
 * @property {string} class
 * @property {string} reason
 * @property {string[]} rights
 * @property {boolean} sandboxed
 * @property {string | null} trust
 * @property {string | null} always
 * @property {string[]} choices
 * @property {string} expires_at
 */
/**
 * @typedef {{seq: number, at: string} & (
 *   | {type: "run", model: string}
 *   | {type: "user", text: string, attachments: string[], receipts: number[]}
 *   | {type: "reply", text: string, reasoning: string, calls: ToolCall[]}
 *   | {type: "question"} & Question
 *   | {type: "answer", call_id: string, choice: string}
 *   | {type: "result", call_id: string, tool: string, outcome: string, text: string}
 *   | {type: "notice", text: string}
 *   | {type: "plan", steps: {title: string, status: string}[]}
 *   | {type: "end", status: string, error: string | null, steps: number, usage: Usage, model: string | null}
 * )} Item
 */
/**
 * @typedef {Item
 *   | {type: "delta", text: string, reasoning: string}
 *   | {type: "progress", label: string, done: number, total: number}
 *   | {type: "state", running: boolean}
 * } SessionEvent
 */

const LONGEST_PAUSE = 5000;

/** @param {string} method @param {string} path @param {unknown} [body] @returns {Promise<any>} */
export async function send(method, path, body) {
  const request = { method, headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`/api/${path}`, request).catch(() => {
    throw new Error("the daemon does not answer; run `odek serve` if it has stopped");
  });
  if (response.status === 401) location.reload();
  const answer = await response.json().catch(() => null);
  const message = answer?.error?.message ?? `the daemon answered ${response.status}`;
  if (!response.ok) throw new Error(message, { cause: response.status });
  return answer;
}

/** @param {string} path @param {Record<string, string | number | null | undefined>} [query] */
export function get(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, value]) =>
    value == null ? [] : [[name, String(value)]],
  );
  return send("GET", given.length ? `${path}?${new URLSearchParams(given)}` : path);
}

/** A tag for paths, whose values may hold any character. @param {TemplateStringsArray} parts @param {string[]} values */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * Follows a session until `signal` aborts, going on from the last event after each break.
 * @param {string} id
 * @param {string} after
 * @param {AbortSignal} signal
 * @param {{event: (event: SessionEvent) => void, broken: (isGone: boolean) => void}} on
 */
export function follow(id, after, signal, on) {
  let [place, pause, retry] = [after, 250, 0];
  /** @type {EventSource | undefined} */
  let source;
  const connect = () => {
    source?.close();
    clearTimeout(retry);
    // A browser has six connections for all of its tabs, so a hidden one gives its own up.
    if (signal.aborted || document.hidden) return;
    source = new EventSource(path`/api/sessions/${id}/events?after=${place}`);
    source.onopen = () => {
      pause = 250;
    };
    source.onmessage = (message) => {
      place = message.lastEventId || place;
      on.event(JSON.parse(message.data));
    };
    source.onerror = async () => {
      source?.close();
      // The stream does not say why it broke.
      const fault = await get(path`sessions/${id}`).then(
        () => null,
        (error) => error,
      );
      on.broken(fault?.cause === 404);
      pause = Math.min(pause * 2, LONGEST_PAUSE);
      if (fault?.cause !== 404) retry = setTimeout(connect, pause);
    };
  };
  signal.addEventListener("abort", connect);
  document.addEventListener("visibilitychange", connect, { signal });
  addEventListener("online", connect, { signal });
  connect();
}

/** Repeats a look while the page is shown. @param {number} seconds @param {AbortSignal} signal @param {() => Promise<unknown>} look */
export function every(seconds, signal, look) {
  if (signal.aborted) return;
  const timer = setInterval(() => document.hidden || look().catch(() => {}), seconds * 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
}
