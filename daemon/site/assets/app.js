// The frame around every page, and which page an address means.

import { every, get } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { sentence } from "./format.js";
import { button, empty, iconButton } from "./widgets.js";

/** @typedef {{show: (view: import("./widgets.js").View) => Promise<void>}} Page */
/** @typedef {[name: string, title: string, icon: import("./dom.js").Icon, load: () => Promise<Page>]} Entry */

/** @type {Record<string, Entry[]>} */
const GROUPS = {
  "": [
    ["chat", "Chat", "chat", () => import("./chat.js")],
    ["overview", "Overview", "pulse", () => import("./overview.js")],
    ["usage", "Usage", "chart", () => import("./usage.js")],
  ],
  Automation: [
    ["schedules", "Schedules", "clock", () => import("./schedules.js")],
    ["loops", "Loops", "loop", () => import("./loops.js")],
    ["webhooks", "Webhooks", "bolt", () => import("./webhooks.js")],
  ],
  Abilities: [
    ["skills", "Skills", "spark", () => import("./skills.js")],
    ["memory", "Memory", "bookmark", () => import("./memory.js")],
    ["knowledge", "Knowledge", "book", () => import("./knowledge.js")],
    ["tools", "Tools", "sliders", () => import("./tools.js")],
  ],
  System: [
    ["grants", "Grants", "shield", () => import("./grants.js")],
    ["audit", "Audit", "list", () => import("./audit.js")],
    ["logs", "Logs", "terminal", () => import("./logs.js")],
    ["config", "Settings", "braces", () => import("./config.js")],
  ],
};
/** @type {Entry[]} */
const PAGES = [
  ...Object.values(GROUPS).flat(),
  ["timeline", "Timeline", "clock", () => import("./timeline.js")],
];

const waiting = h("span", { class: "count", title: "Calls that wait for you" });
const main = h("main", { tabindex: -1 });
const where = h("strong");
const nav = h("nav", { "aria-label": "Pages", onclick: closeOnLink });
const opener = iconButton("menu", "Pages", () => showNav(!document.body.classList.contains("nav-open")));
let leaving = new AbortController();

/** @param {boolean} isOpen */
function showNav(isOpen) {
  document.body.classList.toggle("nav-open", isOpen);
  opener.ariaExpanded = String(isOpen);
}

/** @param {Event & {target: Element}} event */
function closeOnLink(event) {
  if (event.target.closest("a")) showNav(false);
}

function switchTheme() {
  const isDark =
    (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  localStorage.theme = isDark ? "light" : "dark";
  document.documentElement.style.colorScheme = localStorage.theme;
}

async function signOut() {
  await fetch("/api/sign-out", { method: "POST", redirect: "manual" });
  location.reload();
}

/** @param {Entry} entry */
function link([name, title, picture]) {
  return h("a", { href: `#/${name}` }, icon(picture), title, name === "overview" && waiting);
}

async function countWaiting() {
  waiting.textContent = String((await get("approvals")).length || "");
  opener.classList.toggle("flagged", waiting.textContent !== "");
}

async function route() {
  leaving.abort();
  leaving = new AbortController();
  const [{ signal }, root] = [leaving, h("div", "view")];
  const [asked, ...args] = location.hash.slice(2).split("/");
  const [name, title, , load] = PAGES.find((entry) => entry[0] === asked) ?? PAGES[0];
  [document.title, where.textContent] = [`${title} · odek`, title];
  for (const anchor of nav.querySelectorAll("a"))
    anchor.ariaCurrent = anchor.hash === `#/${name}` ? "page" : null;
  main.replaceChildren(root);
  root.ariaBusy = "true";
  try {
    await (await load()).show({ root, args: args.map(decodeURIComponent), signal });
  } catch (error) {
    fill(root, empty("alert", "This page could not be loaded", sentence(error), button("Try again", route)));
  }
  root.ariaBusy = null;
}

document.documentElement.style.colorScheme = localStorage.theme ?? "";
fill(
  nav,
  h("div", "brand", icon("logo"), "odek"),
  Object.entries(GROUPS).map(([title, entries]) => [title && h("h2", "", title), ...entries.map(link)]),
  h(
    "footer",
    "",
    iconButton("theme", "Switch between light and dark", switchTheme),
    iconButton("leave", "Sign out", signOut),
  ),
);
fill(
  document.body,
  button("Skip to the page", () => main.focus(), "skip"),
  h("header", "bar", opener, where),
  nav,
  h("div", { class: "scrim", onclick: () => showNav(false) }),
  main,
  h("div", { class: "toasts", role: "status" }),
);
addEventListener("hashchange", route);
addEventListener("keydown", (event) => event.key === "Escape" && showNav(false));
addEventListener("odek:answered", () => countWaiting().catch(() => {}));
every(4, new AbortController().signal, countWaiting);
await route();
await countWaiting();
