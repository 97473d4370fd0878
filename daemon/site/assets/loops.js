// Loops: work that goes on until a separate reviewer approves it.

import { every, get, path, send } from "./api.js";
import { h, icon } from "./dom.js";
import { count, money, sentence } from "./format.js";
import {
  badge,
  button,
  card,
  confirm,
  dialog,
  empty,
  field,
  formDialog,
  menu,
  page,
  painter,
  row,
} from "./widgets.js";

/**
 * @typedef {object} Loop
 * @property {string} slug
 * @property {string} root
 * @property {string} kind
 * @property {string} status
 * @property {number} iteration
 * @property {number} planned_iterations
 * @property {string | null} cause
 * @property {string | null} feedback
 * @property {string | null} session_id
 * @property {{input_tokens: number, output_tokens: number, cost_usd: number}} spent
 */

/** @param {import("./widgets.js").View} view */
export async function show({ root, signal }) {
  const add = button([icon("plus"), "New loop"], () => start(refresh), "primary");
  const body = page(root, "Loops", "Work that goes on until a separate reviewer approves it.", add);
  /** @param {Loop[]} loops */
  const draw = (loops) =>
    card(
      "",
      loops.length
        ? loops.map((loop) => entry(loop, refresh))
        : empty("loop", "No loops yet", "Give one a goal and a check, here or with `odek loop start`."),
    );
  /** @type {() => Promise<void>} */
  const refresh = painter(body, () => get("loops"), draw);
  every(3, signal, refresh);
  await refresh();
}

/** @param {Loop} loop @param {() => Promise<void>} refresh */
function entry(
  { slug, root, kind, status, iteration, planned_iterations, cause, feedback, session_id, spent },
  refresh,
) {
  const address = path`loops/${slug}`;
  /** @param {string} verb */
  const act = (verb) => () => send("POST", `${address}/${verb}`, { root }).then(refresh);
  const remove = () => send("DELETE", address + path`?root=${root}`).then(refresh);
  const used = [
    count(spent.input_tokens + spent.output_tokens, "token"),
    spent.cost_usd > 0 && money(spent.cost_usd),
  ];
  return row(
    [slug, badge(status)],
    [
      `iteration ${iteration} of ${planned_iterations}`,
      ...used,
      root,
      cause && sentence(cause),
      session_id && h("a", { href: path`#/chat/${session_id}` }, "latest session"),
    ],
    kind !== "manual" && status === "running" && button("Pause", act("stop")),
    kind !== "manual" && ["paused", "blocked"].includes(status) && button("Go on", act("start")),
    menu(`More for ${slug}`, [
      [
        "Last feedback",
        () =>
          dialog(
            slug,
            h(
              "pre",
              { class: "log", tabindex: 0 },
              feedback ?? "No check or reviewer has said anything yet.",
            ),
          ),
      ],
      ["Remove", () => confirm(`Remove ${slug}?`, "Its sessions and files stay.", "Remove", remove)],
    ]),
  );
}

/** @param {() => Promise<void>} refresh */
function start(refresh) {
  const [name, goal] = [
    h("input", { required: true, placeholder: "parser" }),
    h("textarea", { required: true, rows: 4 }),
  ];
  const [check, root] = [
    h("input", { placeholder: "cargo test" }),
    h("input", { placeholder: "The profile's own" }),
  ];
  const [iterations, watch] = [
    h("input", { type: "number", min: 1, value: 3, required: true }),
    h("input", { type: "checkbox" }),
  ];
  const fields = [
    h("div", "pairs", field("Name", name), field("Folder", root)),
    field("Goal", goal, "The reviewer holds the files against it."),
    h(
      "div",
      "pairs",
      field("Check", check, "Must succeed before a review."),
      field("Iterations", iterations),
    ),
    h("label", "check", watch, "Do no work; wait for the goal to come true"),
  ];
  formDialog("New loop", "Start", fields, () => {
    const loop = {
      root: root.value,
      goal: goal.value,
      check: check.value || undefined,
      watch: watch.checked,
      iterations: iterations.valueAsNumber,
    };
    return send("POST", path`loops/${name.value}/start`, loop).then(refresh);
  });
}
