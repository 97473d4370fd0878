// Tokens, cost and cache hits.

import { get } from "./api.js";
import { barChart } from "./charts.js";
import { h } from "./dom.js";
import { compact, count, money, share } from "./format.js";
import { card, empty, page, painter, row, select, stat, toast } from "./widgets.js";

const DAY = 86_400_000;
const NOTHING = {
  requests: 0,
  usage: { input: 0, output: 0, cache_read: 0, cache_write: 0 },
  cost_usd: null,
};

/** @typedef {{requests: number, usage: import("./api.js").Usage, cost_usd: number | null}} Totals */
/** @typedef {{since: string, total: Totals} & Record<"days" | "models" | "profiles" | "jobs", Record<string, Totals>>} Stats */

/** @param {import("./widgets.js").View} view */
export async function show({ root }) {
  const periods = ["7", "30", "90"].map((days) => [days, `Last ${days} days`]);
  /** @type {HTMLSelectElement} */
  const period = select({ "aria-label": "Period", onchange: () => refresh().catch(toast) }, periods, "30");
  const body = page(root, "Usage", "What every surface has spent on models.", period);
  /** @type {import("./schedules.js").Job[]} */
  const jobs = (await get("schedules")).jobs;
  const refresh = painter(
    body,
    () => get("usage", { days: period.value }),
    (stats) => draw(stats, Number(period.value), jobs),
  );
  await refresh();
}

/** @param {Stats} stats @param {number} length @param {import("./schedules.js").Job[]} jobs */
function draw(stats, length, jobs) {
  const { requests, usage, cost_usd } = stats.total;
  if (!requests)
    return card(
      "",
      empty("chart", "Nothing was spent", "Charts appear with the first reply of a model in this period."),
    );
  const days = Array.from({ length }, (_, at) => new Date(Date.parse(stats.since) + at * DAY));
  /** @param {(totals: Totals) => number[]} parts */
  const daily = (parts) =>
    days.map((day) => ({
      label: day.toLocaleDateString([], { month: "short", day: "numeric", timeZone: "UTC" }),
      parts: parts(stats.days[day.toISOString().slice(0, 10)] ?? NOTHING),
    }));
  const tokens = daily(({ usage }) => [usage.input - usage.cache_read, usage.cache_read, usage.output]);
  const hits = daily(({ usage }) => [usage.cache_read / (usage.input || 1)]);
  const unpriced = empty(
    "chart",
    "No prices are set",
    "Set `limits.model_prices` in `config.json` to see what it costs.",
  );
  return [
    h(
      "div",
      "stats",
      stat("Requests", compact(requests)),
      stat("Tokens", compact(usage.input + usage.output)),
      stat("Cost", money(cost_usd)),
      stat("Cache hits", share(usage.cache_read, usage.input)),
    ),
    h(
      "div",
      "columns",
      card("Tokens", barChart(tokens, ["Input", "Cached", "Output"], compact)),
      card(
        "Cost",
        cost_usd == null
          ? unpriced
          : barChart(
              daily((day) => [day.cost_usd ?? 0]),
              ["Cost"],
              money,
            ),
      ),
      card(
        "Cache hits",
        barChart(hits, ["Input from the cache"], (part) => share(part, 1)),
      ),
    ),
    h(
      "div",
      "masonry",
      breakdown("By model", stats.models, (name) => name),
      breakdown("By profile", stats.profiles, (name) => name || "No profile"),
      breakdown("By job", stats.jobs, (id) => jobs.find((job) => job.id === id)?.name ?? id),
    ),
  ];
}

/** @param {string} title @param {Record<string, Totals>} group @param {(key: string) => string} name */
function breakdown(title, group, name) {
  const largestFirst = Object.entries(group).sort(([, a], [, b]) => b.usage.input - a.usage.input);
  const rows = largestFirst.map(([key, { usage, cost_usd }]) =>
    row(
      name(key),
      [count(usage.input + usage.output, "token"), `${share(usage.cache_read, usage.input)} cached`],
      cost_usd != null && money(cost_usd),
    ),
  );
  return rows.length > 0 && card(title, rows);
}
