// The webhooks that have arrived, and where senders should send them.

import { every, get, path } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { SOURCES } from "./job-form.js";
import { badge, button, card, dialog, empty, page, painter, row, when } from "./widgets.js";

/** @typedef {{id: string, at: string, source: string, event: string, repo: string, alert_name: string, jobs: string[]}} Delivery */

/** @param {import("./widgets.js").View} view */
export async function show({ root, signal }) {
  const body = page(
    root,
    "Webhooks",
    "Signed events from other systems. A job whose trigger matches runs with the payload.",
  );
  const refresh = painter(body, () => get("webhooks"), draw);
  every(4, signal, refresh);
  await refresh();
}

/** @param {{sources: string[], deliveries: Delivery[]}} listing */
function draw({ sources, deliveries }) {
  const senders = SOURCES.map((source) => {
    const isOn = sources.includes(source);
    return row(
      source,
      [isOn ? `${location.origin}/webhook/${source}` : `Set web.webhooks.${source}.secret in config.json`],
      badge(isOn ? "active" : "off"),
    );
  });
  const none = empty(
    "bolt",
    "Nothing has arrived",
    "Give a sender its secret, then add a job that runs on a webhook under Schedules.",
  );
  return [card("Deliveries", deliveries.length ? deliveries.map(delivery) : none), card("Senders", senders)];
}

/** @param {Delivery} delivery */
function delivery({ id, at, source, event, repo, alert_name, jobs }) {
  const open = async () =>
    dialog(
      `${source} ${event}`,
      h("pre", { class: "log", tabindex: 0 }, (await get(path`webhooks/${id}`)).payload),
    );
  return row(
    `${source} ${event}`,
    [repo, alert_name, when(at), jobs.length ? `started ${count(jobs.length, "job")}` : "matched no job"],
    button("Payload", open),
  );
}
