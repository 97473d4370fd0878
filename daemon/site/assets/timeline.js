// Where the time of one run went.

import { every, get, path } from "./api.js";
import { h } from "./dom.js";
import { compact, count, duration, exact, money } from "./format.js";
import { badge, card, empty, page, painter, select, stat, toast, tone } from "./widgets.js";

const MOST_RUNS = 200;

/**
 * @typedef {object} Span
 * @property {number} id
 * @property {number} depth
 * @property {string} kind
 * @property {string} name
 * @property {string} detail
 * @property {string} at
 * @property {number | null} millis
 * @property {string | null} status
 * @property {import("./api.js").Usage | null} usage
 * @property {number | null} cost_usd
 */

/** Each run, followed by what is under it. @param {string} id */
async function runsOf(id) {
  /** @type {Span[][]} */
  const runs = [];
  for (const span of await get(path`sessions/${id}/trace`)) {
    if (span.kind === "run" && span.depth === 0) runs.push([]);
    runs.at(-1)?.push(span);
  }
  return runs;
}

/** The address has a session, and may have a time within the run that is meant. @param {import("./widgets.js").View} view */
export async function show({ root, args: [id, time], signal }) {
  let runs = await runsOf(id);
  const meant = runs.findLastIndex(([run]) => !time || Date.parse(run.at) <= Date.parse(time));
  const near = runs
    .map(([run], at) => [String(at), `Run ${at + 1}, ${exact(run.at)}`])
    .filter((_, at) => Math.abs(at - meant) < MOST_RUNS);
  /** @type {HTMLSelectElement} */
  const which = select(
    { "aria-label": "Run", hidden: runs.length < 2, onchange: () => refresh().catch(toast) },
    near,
    String(meant),
  );
  const back = h("a", { class: "button", href: path`#/chat/${id}` }, "Back to the chat");
  const body = page(
    root,
    "Timeline",
    "Each request, call and decision of a run, and how long it took.",
    which,
    back,
  );
  const refresh = painter(body, async () => runs[Number(which.value)] ?? [], draw);
  every(2, signal, async () => {
    if (!runs.at(-1)?.[0].status) runs = await runsOf(id);
    await refresh();
  });
  await refresh();
}

/** @param {Span[]} spans */
function draw([run, ...spans]) {
  if (!run) return card("", empty("clock", "No run yet", "This session has no run of its own to show."));
  const start = Date.parse(run.at);
  const length =
    run.millis ??
    spans.reduce((last, span) => Math.max(last, Date.parse(span.at) + (span.millis ?? 0) - start), 0);
  const figures = [
    stat(run.status ? "Took" : "So far", duration(length / 1000)),
    stat("Requests", compact(spans.filter((span) => span.kind === "model").length)),
    stat("Tokens", compact(run.usage ? run.usage.input + run.usage.output : 0)),
    stat("Cost", money(run.cost_usd)),
  ];
  return [
    h("div", "stats", figures),
    card(
      "",
      spans.map((span) => line(span, start, length || 1)),
    ),
  ];
}

/** @param {Span} span @param {number} start @param {number} length */
function line({ depth, kind, name, detail, at, millis, status, usage }, start, length) {
  const took = kind === "end" ? null : millis;
  const bar = h(
    "i",
    status && status !== "ok" ? tone(status) : ({ model: "busy", call: "good" }[kind] ?? "plain"),
  );
  bar.style.left = `${Math.max(0, Math.min(100, (100 * (Date.parse(at) - start)) / length))}%`;
  bar.style.width = `${(100 * (took ?? 0)) / length}%`;
  const label = h(
    "div",
    "label",
    h("strong", "", kind === "end" ? "end" : name),
    status && status !== "ok" && badge(status),
    h("small", { title: detail }, detail),
  );
  label.style.paddingLeft = `${Math.min(depth - 1, 6)}rem`;
  const facts = [
    kind === "model" && usage && count(usage.input + usage.output, "token"),
    took != null && duration(took / 1000),
  ];
  return h(
    "div",
    "span",
    label,
    h("div", "track", bar),
    h("small", "right", facts.filter(Boolean).join(" · ")),
  );
}
