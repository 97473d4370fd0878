// A tool call, folded to one line.

import { fill, h, icon } from "./dom.js";
import { badge } from "./widgets.js";

/** Comparing line by line takes the product of the two lengths. */
const MOST_COMPARISONS = 250_000;
const MOST_LINES = 2000;

/** Each line after its sign: a space, `-` or `+`. @param {string[]} before @param {string[]} after @returns {[string, string][]} */
function differences(before, after) {
  const isSmall = before.length * after.length <= MOST_COMPARISONS;
  const shared = isSmall ? [...before, ""].map(() => new Uint32Array(after.length + 1)) : [];
  for (let b = before.length - 1; isSmall && b >= 0; b -= 1) {
    for (let a = after.length - 1; a >= 0; a -= 1) {
      shared[b][a] =
        before[b] === after[a] ? shared[b + 1][a + 1] + 1 : Math.max(shared[b + 1][a], shared[b][a + 1]);
    }
  }
  /** @type {[string, string][]} */
  const lines = [];
  for (let [b, a] = [0, 0]; b < before.length || a < after.length; ) {
    const isGone =
      b < before.length && (a === after.length || !isSmall || shared[b + 1][a] >= shared[b][a + 1]);
    if (before[b] === after[a]) {
      lines.push([" ", before[b++]]);
      a += 1;
    } else lines.push(isGone ? ["-", before[b++]] : ["+", after[a++]]);
  }
  return lines;
}

/** @param {import("./api.js").ToolCall} call */
function changes({ tool, arguments: given }) {
  /** @param {unknown} text */
  const lines = (text) => (typeof text === "string" && text ? text.replace(/\n$/, "").split("\n") : []);
  if (tool === "patch") return differences(lines(given.old_string), lines(given.new_string));
  return tool === "write_file" ? differences([], lines(given.content)) : null;
}

/** @param {[string, string][]} lines */
function diff(lines) {
  const shown = lines
    .slice(0, MOST_LINES)
    .map(([sign, line]) => h(sign === "+" ? "ins" : sign === "-" ? "del" : "span", "", `${sign} ${line}`));
  return h(
    "pre",
    { class: "diff", tabindex: 0 },
    shown,
    lines.length > MOST_LINES && `… and ${lines.length - MOST_LINES} more lines`,
  );
}

export class CallView {
  #state = h("span", "state");
  #output = h("div");

  /** @param {import("./api.js").ToolCall} call */
  constructor(call) {
    this.start();
    const given = call.arguments;
    const subject =
      given.command ??
      given.pattern ??
      given.path ??
      given.url ??
      Object.values(given).find((value) => typeof value === "string");
    const lines = changes(call);
    /** @param {string} sign */
    const tally = (sign) => `${sign}${lines?.filter((line) => line[0] === sign).length}`;
    const sum = lines && h("span", "tally", h("ins", "", tally("+")), h("del", "", tally("-")));
    const summary = h(
      "summary",
      "",
      h("strong", "", call.tool),
      h("code", "subject", String(subject ?? "").slice(0, 300)),
      sum,
      this.#state,
    );
    const isCommand = Object.keys(given).join() === "command";
    const input = lines
      ? diff(lines)
      : h("pre", "", isCommand ? `$ ${given.command}` : JSON.stringify(given, null, 2));
    this.element = h(
      "details",
      { class: "call", open: call.tool === "patch" },
      summary,
      Object.keys(given).length > 0 && input,
      this.#output,
    );
  }

  start() {
    fill(this.#state, h("span", "spinner"));
  }

  /** @param {string} outcome @param {string} text */
  finish(outcome, text) {
    fill(this.#state, outcome === "ok" ? icon("check") : badge(outcome));
    fill(this.#output, text && h("pre", { class: "output", tabindex: 0 }, text));
  }
}
