// The blocks of Markdown that models write. Text that stops in mid-block, as it does while streaming, is fine.

import { h } from "./dom.js";
import { inline } from "./inline.js";
import { iconButton, toast } from "./widgets.js";

const DEEPEST = 8;
const MOST_COLUMNS = 40;
const FENCE = /^( {0,3})(`{3,}|~{3,})([^`]*)$/;
const HEADING = /^(#{1,6}) (.*)/;
const RULE = /^(?:-{3,}|\*{3,}|_{3,}) *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( {0,3})(?:[-*+]|(\d{1,9})[.)]) {1,4}/;

/** @typedef {(lines: string[], at: number, depth: number) => [HTMLElement, number] | null} Reader Gives a block and the line after it. */

/** @param {string} text */
export function markdown(text) {
  return blocks(text.split(/\r?\n/), 0);
}

/** @param {string} text */
export function copyButton(text) {
  return iconButton("copy", "Copy", async () => {
    if (!navigator.clipboard) throw new Error("a browser copies only on localhost or over HTTPS");
    await navigator.clipboard.writeText(text);
    toast("Copied");
  });
}

/** @param {string[]} lines @param {number} depth */
function blocks(lines, depth) {
  const found = [];
  const readers = depth < DEEPEST ? [fenced, heading, quote, list, table] : [];
  for (let at = 0; at < lines.length; at += 1) {
    if (!lines[at].trim()) continue;
    let read = null;
    for (const reader of readers) read ??= reader(lines, at, depth);
    const [block, next] = read ?? paragraph(lines, at);
    found.push(block);
    at = next - 1;
  }
  return found;
}

/** @param {string[]} lines @param {number} from @param {(line: string, at: number) => boolean} holds */
function endOf(lines, from, holds) {
  let at = from;
  while (at < lines.length && holds(lines[at], at)) at += 1;
  return at;
}

/** @param {string[]} lines @param {number} at @returns {[HTMLElement, number]} */
function paragraph(lines, at) {
  const starts = [FENCE, HEADING, RULE, QUOTE, ITEM];
  const end = endOf(
    lines,
    at + 1,
    (line, n) => !!line.trim() && !starts.some((start) => start.test(line)) && !isTable(lines, n),
  );
  return [h("p", "", inline(lines.slice(at, end).join("\n"))), end];
}

/** @type {Reader} */
function fenced(lines, at) {
  const [, indent, marks, language] = FENCE.exec(lines[at]) ?? [];
  if (!marks) return null;
  const end = endOf(lines, at + 1, (line) => !(line.trim().startsWith(marks) && /^[`~]+$/.test(line.trim())));
  const code = lines
    .slice(at + 1, end)
    .map((line) => (line.startsWith(indent) ? line.slice(indent.length) : line))
    .join("\n");
  const head = h("header", "", h("span", "", language.trim().slice(0, 24)), copyButton(code));
  return [h("div", "code", head, h("pre", { tabindex: 0 }, code)), end + 1];
}

/** @type {Reader} */
function heading(lines, at) {
  if (RULE.test(lines[at])) return [h("hr"), at + 1];
  const [, marks, text] = HEADING.exec(lines[at]) ?? [];
  return marks ? [h(marks.length < 3 ? "h3" : "h4", "", inline(text)), at + 1] : null;
}

/** @type {Reader} */
function quote(lines, at, depth) {
  const end = endOf(lines, at, (line) => QUOTE.test(line));
  const inside = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return end > at ? [h("blockquote", "", blocks(inside, depth + 1)), end] : null;
}

/** @type {Reader} */
function list(lines, from, depth) {
  const first = ITEM.exec(lines[from]);
  if (!first) return null;
  const element = first[2] ? h("ol", { start: first[2] }) : h("ul");
  let at = from;
  for (let item = ITEM.exec(lines[at]); item && !item[2] === !first[2]; item = ITEM.exec(lines[at] ?? "")) {
    const [margin, least] = [item[0].length, " ".repeat(item[1].length + 2)];
    const end = endOf(lines, at + 1, (line) => !line.trim() || line.startsWith(least));
    const rest = lines
      .slice(at + 1, end)
      .map((line) => line.slice(Math.min(margin, line.length - line.trimStart().length)));
    const lead = lines[at]
      .slice(margin)
      .replace(/^\[ \] /, "☐ ")
      .replace(/^\[x\] /i, "☑ ");
    element.append(h("li", "", blocks([lead, ...rest], depth + 1)));
    at = end;
  }
  return [element, at];
}

/** @param {string} line */
function cells(line) {
  return line
    .trim()
    .replace(/^\||\|$/g, "")
    .split(/(?<!\\)\|/, MOST_COLUMNS)
    .map((cell) => cell.trim().replaceAll("\\|", "|"));
}

/** @param {string[]} lines @param {number} at */
function isTable(lines, at) {
  return (
    lines[at].includes("|") &&
    !!lines[at + 1]?.includes("|") &&
    cells(lines[at + 1]).every((cell) => /^:?-+:?$/.test(cell))
  );
}

/** @type {Reader} */
function table(lines, at) {
  if (!isTable(lines, at)) return null;
  const sides = cells(lines[at + 1]).map((cell) =>
    cell.endsWith(":") ? (cell.startsWith(":") ? "center" : "right") : "",
  );
  const end = endOf(lines, at + 2, (line) => line.includes("|"));
  /** @param {"th" | "td"} tag @param {string} line */
  const row = (tag, line) =>
    h(
      "tr",
      "",
      cells(line).map((cell, column) => h(tag, sides[column], inline(cell))),
    );
  const body = h(
    "tbody",
    "",
    lines.slice(at + 2, end).map((line) => row("td", line)),
  );
  return [h("div", "scroll", h("table", "", h("thead", "", row("th", lines[at])), body)), end];
}
