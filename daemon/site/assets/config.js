// The settings in force.

import { get } from "./api.js";
import { h } from "./dom.js";
import { profilePicker } from "./profiles.js";
import { callout, card, empty, page, painter } from "./widgets.js";

/** @param {import("./widgets.js").View} view */
export async function show({ root }) {
  const profile = await profilePicker(() => refresh());
  const body = page(
    root,
    "Settings",
    "What your files, variables and flags set, with secrets hidden. All else has its default. Edit `config.json` to change them.",
    profile,
  );
  const refresh = painter(body, () => get("config", { profile: profile.value }), draw);
  await refresh();
}

/** @param {unknown} node @returns {[string, string][]} */
function leaves(node, key = "") {
  if (node === null || node === "") return [];
  if (typeof node !== "object" || Array.isArray(node))
    return [[key, typeof node === "string" ? node : JSON.stringify(node)]];
  return Object.entries(node).flatMap(([name, value]) => leaves(value, key ? `${key}.${name}` : name));
}

/** @param {[string, string][]} pairs */
const table = (pairs) =>
  h(
    "dl",
    "settings",
    pairs.map(([key, value]) => h("div", "", h("dt", "", key), h("dd", "", value))),
  );

/** @param {{settings: object, variables: object, warnings: string[]}} config */
function draw({ settings, variables, warnings }) {
  const [set, given] = [leaves(settings), leaves(variables)];
  return [
    warnings.map((warning) => callout(warning)),
    card(
      "Files and flags",
      set.length
        ? table(set)
        : empty("braces", "Everything has its default", "`odek init --global` writes a file to start from."),
    ),
    given.length > 0 && card("Variables, which overrule the files", table(given)),
  ];
}
