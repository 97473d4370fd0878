// What is remembered, with what waits for review first.

import { get, path, send } from "./api.js";
import { h } from "./dom.js";
import { profilePicker } from "./profiles.js";
import { button, card, confirm, empty, page, painter, row, searchBox, toast, when } from "./widgets.js";

const MOST_SHOWN = 200;
const KINDS = { fact: "Facts", episode: "Episodes", atom: "Notes", trait: "Traits" };

/** @typedef {{id: string, kind: string, text: string, source: string, waits: boolean, session: string | null, created: string | null, pin: boolean, chat: string | null, fault: string | null}} Entry */

/** @param {import("./widgets.js").View} view */
export async function show({ root }) {
  const [profile, search, lists] = [
    await profilePicker(() => refresh()),
    searchBox("Filter memories", () => refresh()),
    h("div", "stack"),
  ];
  page(
    root,
    "Memory",
    "What odek keeps between conversations. What comes from outside content waits for you.",
    profile,
  ).append(h("div", "filters", search), lists);
  /** @param {Entry} entry @param {string} action */
  const change = ({ id }, action) =>
    send("POST", path`memory/${id}`, { action, profile: profile.value }).then(refresh);
  /** @param {Entry} entry */
  const line = (entry) =>
    row(
      h("span", "plainly", entry.text),
      [
        entry.source === "outside" && "after outside content",
        entry.pin && "pinned",
        entry.chat,
        entry.fault,
        entry.created && when(entry.created),
        entry.session && h("a", { href: path`#/chat/${entry.session}` }, "session"),
      ],
      entry.waits && button("Let it in", () => change(entry, "promote"), "primary"),
      !entry.waits &&
        entry.kind === "atom" &&
        !entry.pin &&
        button("Pin", () => change(entry, "pin").then(() => toast("Pinned"))),
      button("Forget", () => confirm("Forget this?", entry.text, "Forget", () => change(entry, "forget"))),
    );
  /** @param {string} title @param {Entry[]} entries */
  const group = (title, entries) =>
    entries.length > 0 &&
    card(
      entries.length > MOST_SHOWN ? `${title}: ${MOST_SHOWN} of ${entries.length}` : title,
      entries.slice(0, MOST_SHOWN).map(line),
    );
  /** @param {Entry[]} entries */
  const draw = (entries) => [
    group(
      "Waiting for your review",
      entries.filter((entry) => entry.waits),
    ),
    Object.entries(KINDS).map(([kind, title]) =>
      group(
        title,
        entries.filter((entry) => !entry.waits && entry.kind === kind),
      ),
    ),
    !entries.length &&
      card(
        "",
        empty(
          "bookmark",
          search.value ? "Nothing matches" : "Nothing is remembered yet",
          "Say something like “remember that I deploy on Fridays” in a chat.",
        ),
      ),
  ];
  const load = async () => {
    /** @type {Entry[]} */
    const all = await get("memory", { profile: profile.value });
    return all.filter((entry) => entry.text.toLowerCase().includes(search.value.toLowerCase()));
  };
  /** @type {() => Promise<void>} */
  const refresh = painter(lists, load, draw);
  await refresh();
}
