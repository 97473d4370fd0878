// The signed log of tool calls and decisions.

import { get, path } from "./api.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import {
  badge,
  button,
  callout,
  card,
  empty,
  page,
  painter,
  row,
  searchBox,
  select,
  toast,
  when,
} from "./widgets.js";

const EVENTS = ["allowed", "denied", "asked", "answered", "result", "granted", "revoked"];

/** @param {import("./widgets.js").View} view */
export async function show({ root }) {
  const [verdict, records] = [h("div", { role: "status" }), h("div")];
  const verify = async () => {
    const { records: total, fault } = await get("audit/verify");
    fill(
      verdict,
      fault
        ? callout(`the log's ${fault}`, "bad")
        : callout(`${count(total, "record")}, and none has been changed.`, "good"),
    );
  };
  const search = searchBox("Search the log", () => refresh());
  const event = select({ "aria-label": "Event", onchange: () => refresh().catch(toast) }, [
    ["", "All events"],
    ...EVENTS,
  ]);
  const refresh = painter(records, () => get("audit", { q: search.value, event: event.value }), draw);
  page(
    root,
    "Audit",
    "The newest tool calls and decisions, in a chain of signatures.",
    button("Verify the chain", verify),
  ).append(h("div", "filters", search, event), verdict, records);
  await refresh();
}

/** @param {Record<string, string>[]} records */
function draw(records) {
  return card(
    "",
    records.length
      ? records.map(entry)
      : empty("list", "No records", "Each tool call leaves one. If you are searching, try fewer words."),
  );
}

/** @param {Record<string, string>} record */
function entry({ event, at, tool, subject, session, outcome, choice, reason, class: kind }) {
  const link = session && h("a", { href: path`#/chat/${session}` }, "session");
  return row(
    h("code", "", subject || tool || event),
    [when(at), subject && tool, kind, outcome, choice, reason, link],
    badge(event),
  );
}
