// Switching tools on and off.

import { get, path, send } from "./api.js";
import { h } from "./dom.js";
import { card, page, row, toggle } from "./widgets.js";

/** @typedef {{name: string, toolset: string, enabled: boolean, locked: boolean}} Tool */

/** @type {Record<string, string>} */
const TITLES = {
  db: "A profile's database",
  file: "Files",
  shell: "Commands",
  web: "The web",
  mcp: "MCP servers",
  memory: "Remembering",
  skills: "Remembering",
  knowledge: "Remembering",
  chat: "Conversation",
};

/** @param {import("./widgets.js").View} view */
export async function show({ root }) {
  const body = page(
    root,
    "Tools",
    "What the model may call, from the next run on and on every surface. The switches write `tools.disabled` in `config.json`.",
  );
  /** @type {Tool[]} */
  const tools = await get("tools");
  /** One switch can move others, as the shell's does those of background jobs. @type {Map<string, HTMLInputElement>} */
  const switches = new Map();
  /** @param {string} name @param {boolean} enabled */
  const set = async (name, enabled) => {
    await send("PUT", path`tools/${name}`, { enabled });
    for (const tool of await get("tools"))
      Object.assign(switches.get(tool.name) ?? {}, { checked: tool.enabled, disabled: tool.locked });
  };
  /** @param {Tool} tool */
  const entry = ({ name, enabled, locked }) => {
    const box = toggle(name, enabled, (isOn) => set(name, isOn), locked);
    switches.set(name, box);
    return row(h("code", "", name), [locked && "Off by another setting or a flag"], box);
  };
  const groups = Map.groupBy(tools, (tool) => TITLES[tool.toolset] ?? "Working on its own");
  body.append(
    h(
      "div",
      "masonry",
      [...groups].map(([title, members]) => card(title, members.map(entry))),
    ),
  );
}
