// Elements are built from nodes and text only. Nothing here, or anywhere else, parses markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes Functions listen for events, as in `onclick`.
 * @param {Child[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null)
      element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/**
 * Replaces what an element holds.
 * @template {Element} E
 * @param {E} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const all = document.createDocumentFragment();
  for (const leaf of children.flat(3)) {
    if (leaf || leaf === 0) all.append(leaf instanceof Node ? leaf : String(leaf));
  }
  element.replaceChildren(all);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes | string} [attributes] A string is its class.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const given = typeof attributes === "string" ? { class: attributes || null } : attributes;
  return dress(document.createElement(tag), given, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const RING = "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0";
const ICONS = {
  logo: "M20 12a8 8 0 1 1-8-8M18 6h.01",
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  clock: `${RING}M12 7v5l3 2`,
  loop: "M4 11V7h14l-3-3M20 13v4H6l3 3",
  bolt: "M13 3 5 14h6l-1 7 9-11h-6z",
  chart: "M5 20v-8M12 20V4M19 20V9",
  spark: "M12 3l2.4 6.6L21 12l-6.6 2.4L12 21l-2.4-6.6L3 12l6.6-2.4z",
  bookmark: "M6 4h12v17l-6-4-6 4z",
  book: "M12 6 3 4v14l9 2 9-2V4zM12 6v14",
  sliders: "M4 7h16M4 17h16M9 4v6M15 14v6",
  shield: "M12 3 4 6v6c0 5 4 8 8 9 4-1 8-4 8-9V6zM9 12l2 2 4-4",
  list: "M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5",
  terminal: "M4 6l6 6-6 6M13 18h7",
  braces: "M9 4H7v6l-3 2 3 2v6h2M15 4h2v6l3 2-3 2v6h-2",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6 6 18",
  check: "M5 13l4 4L19 7",
  menu: "M4 7h16M4 12h16M4 17h16",
  more: "M5 12h.5M12 12h.5M19 12h.5",
  send: "M12 19V5M6 11l6-6 6 6",
  stop: "M7 7h10v10H7z",
  clip: "M20 11l-8 8a5 5 0 0 1-7-7l8-8a3.4 3.4 0 0 1 5 5l-8 8a1.6 1.6 0 0 1-2.4-2.4L15 7",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  alert: "M12 4 2.5 20h19zM12 10v4M12 17v.1",
  ask: `${RING}M9.5 9.5a2.5 2.5 0 1 1 2.5 3v1M12 17v.1`,
  theme: `${RING}M12 3v18M12 9l5-4M12 15l8-7M13 20l8-7`,
  leave: "M10 4H5v16h5M15 8l4 4-4 4M10 12h9",
  panel: "M4 5h16v14H4zM10 5v14",
  fork: "M7 4v16M17 4v3c0 5-10 3-10 8",
};

/** @typedef {keyof typeof ICONS} Icon */

/** @param {Icon} name */
export function icon(name) {
  return svg(
    "svg",
    { class: `icon ${name}-icon`, viewBox: "0 0 24 24", "aria-hidden": "true" },
    svg("path", { d: ICONS[name] }),
  );
}
