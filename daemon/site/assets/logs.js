// The ends of the logs, followed as they grow.

import { every, get } from "./api.js";
import { h } from "./dom.js";
import { card, empty, page, painter, searchBox, select, toast } from "./widgets.js";

/** @param {import("./widgets.js").View} view */
export async function show({ root, signal }) {
  const lines = h("div");
  const which = select({ "aria-label": "Log", onchange: () => refresh().catch(toast) }, [
    ["daemon", "Daemon"],
    ["serve", "Web and API"],
    ["schedule", "Job results"],
  ]);
  const search = searchBox("Filter lines", () => refresh());
  const load = async () => {
    /** @type {string[]} */
    const all = await get(`logs/${which.value}`, { limit: 1000 });
    return all.filter((line) => line.toLowerCase().includes(search.value.toLowerCase()));
  };
  // A job's result has several lines, which must stay in their order.
  const refresh = painter(lines, load, (found) => draw(which.value === "schedule" ? found : found.reverse()));
  page(root, "Logs", "The last thousand lines, with secrets taken out. Events are newest first.").append(
    h("div", "filters", search, which),
    lines,
  );
  every(3, signal, refresh);
  await refresh();
}

/** @param {string[]} lines */
function draw(lines) {
  if (!lines.length)
    return card(
      "",
      empty(
        "terminal",
        "No lines",
        "Nothing has been logged here, or nothing matches. Under systemd, `journalctl` has the daemon's log.",
      ),
    );
  return card("", h("div", "lines", lines.map(line)));
}

/** @param {string} text */
function line(text) {
  const [, time, level, rest = text] =
    /^(\d{4}-[\d-]+T[\d:.]+Z) +(?:([A-Z]+) [\w:]+: )?(.*)/.exec(text) ?? [];
  const fields = rest.search(/ \w+=|$/);
  return h(
    "div",
    { ERROR: "bad", WARN: "warn" }[level] ?? "",
    time && h("time", { datetime: time, title: time }, new Date(time).toLocaleTimeString("en-GB")),
    h("span", "", rest.slice(0, fields), h("span", "muted", rest.slice(fields))),
  );
}
