// Skills, with those that wait for review first.

import { get, path, send } from "./api.js";
import { h } from "./dom.js";
import { profilePicker } from "./profiles.js";
import {
  badge,
  button,
  card,
  confirm,
  dialog,
  empty,
  formDialog,
  menu,
  page,
  painter,
  row,
  toggle,
} from "./widgets.js";

/** @typedef {{name: string, description: string, state: string, origin: string, path: string, auto_load: boolean, reason: string | null}} Skill */

/** @param {import("./widgets.js").View} view */
export async function show({ root }) {
  const profile = await profilePicker(() => refresh());
  const body = page(root, "Skills", "Procedures that the model reads when it needs them.", profile);
  /** By its path, since two may have one name. @param {Skill} skill @param {string} action */
  const change = (skill, action) =>
    send("POST", path`skills/${skill.path}`, { action, profile: profile.value }).then(refresh);
  /** Its source, in which nothing can hide. @param {Skill} skill */
  const source = async (skill) => {
    const { text, files } = await get(path`skills/${skill.path}`, { profile: profile.value });
    return h(
      "div",
      "stack",
      h("pre", { class: "log", tabindex: 0 }, text),
      h("small", "", [skill.path, ...files].join(", ")),
    );
  };
  /** @param {Skill} skill */
  const entry = (skill) => {
    const { name, state } = skill;
    const review = async () =>
      formDialog(`Review ${name}`, "Let it in", [await source(skill)], () => change(skill, "promote"));
    const canSwitch = ["ready", "disabled"].includes(state);
    return row(
      [name, !canSwitch && badge(state)],
      [skill.description, skill.reason, skill.auto_load && "always loaded"],
      canSwitch &&
        toggle(`${name} is on`, state === "ready", (isOn) => change(skill, isOn ? "enable" : "disable")),
      state === "needs_review" && button("Review", review, "primary"),
      menu(`More for ${name}`, [
        ["View", async () => dialog(name, await source(skill))],
        [
          "Delete",
          () => confirm(`Delete ${name}?`, "Its files go for good.", "Delete", () => change(skill, "delete")),
        ],
      ]),
    );
  };
  /** @param {Skill[]} skills */
  const draw = (skills) => {
    const { waiting, rest } = Object.groupBy(skills, (skill) =>
      skill.state === "needs_review" ? "waiting" : "rest",
    );
    const none = empty(
      "spark",
      "No skills yet",
      "Put a `SKILL.md` in `~/.odek/skills/NAME`, run `odek skill import`, or ask the agent to save what it has just done.",
    );
    return [
      waiting && card("Waiting for your review", waiting.map(entry)),
      card("Skills", rest ? rest.map(entry) : none),
    ];
  };
  /** @type {() => Promise<void>} */
  const refresh = painter(body, () => get("skills", { profile: profile.value }), draw);
  await refresh();
}
