// Markdown within a line. HTML is text, an image is a link, and only web and mail addresses are links.

import { h } from "./dom.js";

const DEEPEST = 6;
// Each span is bounded, so that no text makes matching slow.
const SPANS = [
  /\\(?<escaped>[!-/:-@[-`{-~])/,
  /(?<ticks>`{1,4})(?<code>[^`].{0,2000}?)\k<ticks>(?!`)/,
  /(?<image>!)?\[(?<label>[^[\]]{0,500})\]\((?<target>(?:[^\s()]|\([^\s()]{0,200}\)){1,2000})(?: "[^"]{0,200}")?\)/,
  /<(?<enclosed>https?:\/\/[^\s<>]{1,2000})>/,
  /(?<bare>https?:\/\/[^\s<>]{0,2000}[^\s<>.,;:!?'")\]*_])/,
  /\*\*(?<strong>\S(?:.{0,1000}?\S)??)\*\*(?!\*)/,
  /(?<!\w)__(?<underscored>\S(?:.{0,1000}?\S)??)__(?!\w)/,
  /~~(?<struck>[^~]{1,1000})~~/,
  /\*(?<starred>[^\s*](?:[^*]{0,1000}[^\s*])?)\*/,
  /(?<!\w)_(?<slanted>[^\s_](?:[^_]{0,1000}[^\s_])?)_(?!\w)/,
];
const SPAN = new RegExp(SPANS.map((span) => span.source).join("|"), "g");

/** @param {string} text @returns {(Node | string)[]} */
export function inline(text, depth = 0) {
  const parts = [];
  let done = 0;
  for (const match of depth < DEEPEST ? text.matchAll(SPAN) : []) {
    parts.push(text.slice(done, match.index), span(match[0], match.groups ?? {}, depth + 1));
    done = match.index + match[0].length;
  }
  return [...parts, text.slice(done)];
}

/** @param {string} whole @param {Record<string, string | undefined>} found @param {number} depth */
function span(whole, found, depth) {
  const { escaped, code, image, label, target, struck } = found;
  const [address, strong, slanted] = [
    found.enclosed ?? found.bare,
    found.strong ?? found.underscored,
    found.starred ?? found.slanted,
  ];
  if (code) return h("code", "", code.replace(/^ (.*) $/, "$1"));
  if (target && image) return link(target, [`Image: ${label || target}`]) ?? whole;
  if (target) return link(target, label && !label.includes("://") ? inline(label, depth) : [target]) ?? whole;
  if (address) return link(address, [address]) ?? whole;
  if (strong) return h("strong", "", inline(strong, depth));
  if (struck) return h("del", "", inline(struck, depth));
  return slanted ? h("em", "", inline(slanted, depth)) : (escaped ?? whole);
}

/** @param {string} target @param {(Node | string)[]} label */
function link(target, label) {
  const url = URL.canParse(target) ? new URL(target) : null;
  if (!url || !["http:", "https:", "mailto:"].includes(url.protocol)) return null;
  return h("a", { href: url.href, title: url.href, target: "_blank", rel: "noopener noreferrer" }, label);
}
