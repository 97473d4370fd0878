// The documents that the model can search.

import { get, send } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { count } from "./format.js";
import { profilePicker } from "./profiles.js";
import {
  button,
  callout,
  card,
  empty,
  field,
  formDialog,
  page,
  painter,
  row,
  searchBox,
  toast,
} from "./widgets.js";

/** @typedef {{source: string, fault: string | null}} Document */
/** @typedef {{hits: {source: string, place: string, text: string}[], warnings: string[]}} Found */

/** @param {import("./widgets.js").View} view */
export async function show({ root }) {
  const [profile, hits, sources] = [
    await profilePicker(() => refresh()),
    h("div", "stack"),
    h("div", "stack"),
  ];
  /** @param {string[]} paths */
  const read = async (paths) => {
    const done = await send("POST", "knowledge", { paths, profile: profile.value });
    toast(`Read ${count(done.read, "document")}; ${done.unchanged} unchanged`);
    await refresh();
  };
  const add = () => {
    const where = h("input", { required: true, placeholder: "/home/you/notes" });
    formDialog(
      "Add documents",
      "Add",
      [
        field(
          "File or folder",
          where,
          "On the machine that odek runs on. It takes text, Markdown, HTML and PDF.",
        ),
      ],
      () => read([where.value]),
    );
  };
  const search = searchBox("Search your documents", async (q) => {
    const found = q && (await get("knowledge/search", { q, profile: profile.value }));
    if (q === search.value.trim()) fill(hits, found && drawHits(found));
  });
  const actions = [
    profile,
    button("Read again", () => read([])),
    button([icon("plus"), "Add"], add, "primary"),
  ];
  page(root, "Knowledge", "Your documents, which the model can search.", actions).append(
    h("div", "filters", search),
    hits,
    sources,
  );
  /** @param {string} path */
  const remove = (path) =>
    send("DELETE", `knowledge?${new URLSearchParams({ path, profile: profile.value })}`).then(refresh);
  /** @type {() => Promise<void>} */
  const refresh = painter(
    sources,
    () => get("knowledge", { profile: profile.value }),
    (all) => drawSources(all, remove),
  );
  await refresh();
}

/** @param {Found} found */
function drawHits({ hits, warnings }) {
  const rows = hits.map(({ source, place, text }) => row(h("span", "plainly", text), [source, place]));
  return [
    warnings.map((warning) => callout(warning)),
    card("Passages", rows.length ? rows : empty("book", "Nothing matches", "Try other words.")),
  ];
}

/** @param {{paths: string[], documents: Document[]}} all @param {(path: string) => Promise<unknown>} remove */
function drawSources({ paths, documents }, remove) {
  const rows = paths.map((path) => {
    const within = documents.filter(({ source }) => source === path || source.startsWith(`${path}/`));
    return row(
      h("code", "", path),
      [count(within.length, "document")],
      button("Remove", () => remove(path)),
    );
  });
  const faults = documents
    .filter(({ fault }) => fault)
    .map(({ source, fault }) => row(h("code", "", source), [fault]));
  const none = empty(
    "book",
    "No documents yet",
    "Add a folder of notes or a manual, and the agent can answer from it.",
  );
  return [card("Sources", rows.length ? rows : none), faults.length > 0 && card("Could not be read", faults)];
}
