// The list of sessions beside the chat, and what can be done with one.

import { every, get, path, send } from "./api.js";
import { h, icon } from "./dom.js";
import {
  confirm,
  field,
  formDialog,
  iconButton,
  menu,
  painter,
  searchBox,
  toast,
  tone,
  when,
} from "./widgets.js";

/** @typedef {{id: string, title: string, status: string, origin: string, updated_at: string, excerpt?: string}} Session */

/** @param {string | undefined} current @param {AbortSignal} signal */
export function sessionList(current, signal) {
  const list = h("div", "list");
  const search = searchBox("Search sessions", () => refresh());
  /** @param {Session[]} sessions */
  const draw = (sessions) =>
    sessions.length
      ? sessions.map((session) => entry(session, current))
      : h(
          "p",
          "muted",
          search.value
            ? "Nothing matches."
            : "Your conversations will be here, from the terminal and Telegram too.",
        );
  const refresh = painter(list, () => get("sessions", { q: search.value.trim() || null, limit: 100 }), draw);
  every(4, signal, async () => search.value || refresh());
  const start = h(
    "a",
    { class: "button square", href: "#/chat", title: "New chat", "aria-label": "New chat" },
    icon("plus"),
  );
  return {
    element: h(
      "aside",
      { class: "sessions", "aria-label": "Sessions" },
      h("header", "", search, start),
      list,
    ),
    refresh,
  };
}

/** @param {Session} session @param {string | undefined} current */
function entry({ id, title, status, origin, updated_at, excerpt }, current) {
  const mark =
    !["ok", "cancelled"].includes(status) && h("span", `mark ${tone(status)}`, status.replaceAll("_", " "));
  const facts = h("small", "facts", mark, h("span", "", origin.split(":")[0]), when(updated_at));
  return h(
    "a",
    { href: path`#/chat/${id}`, "aria-current": id === current && "true" },
    h("span", "title", title || "Untitled"),
    excerpt && h("small", "excerpt", excerpt),
    facts,
  );
}

/** @param {string} id @param {number} [after] */
async function fork(id, after) {
  location.hash = path`#/chat/${(await send("POST", path`sessions/${id}/fork`, { after })).id}`;
  toast("This is the fork. The original stays as it was.");
}

/** @param {string} id @param {() => string} title @param {() => Promise<unknown>} refresh */
export function sessionMenu(id, title, refresh) {
  const address = path`sessions/${id}`;
  const rename = () => {
    const box = h("input", { value: title(), maxlength: 200 });
    formDialog("Rename this session", "Rename", [field("Title", box)], () =>
      send("PATCH", address, { title: box.value }).then(refresh),
    );
    box.select();
  };
  /** @param {string} format */
  const save = (format) => () =>
    h("a", { href: `/api/${address}/export?format=${format}`, download: true }).click();
  const remove = () => send("DELETE", address).then(() => location.assign("#/chat"));
  return menu("Session actions", [
    ["Rename", rename],
    ["Fork", () => fork(id)],
    ["Timeline", () => location.assign(path`#/timeline/${id}`)],
    ["Export as Markdown", save("markdown")],
    ["Export as JSON", save("json")],
    [
      "Delete",
      () => confirm("Delete this session?", "Its messages and files go for good.", "Delete", remove),
    ],
  ]);
}

/** @param {string} id @param {import("./api.js").Item} end */
export function runActions(id, end) {
  return [
    iconButton("fork", "Fork from here", () => fork(id, end.seq)),
    iconButton("clock", "Timeline of this run", () => location.assign(path`#/timeline/${id}/${end.at}`)),
  ];
}
