// Scheduled jobs and their history.

import { every, get, path, send } from "./api.js";
import { h, icon } from "./dom.js";
import { exact, sentence } from "./format.js";
import { editJob } from "./job-form.js";
import {
  badge,
  button,
  callout,
  card,
  confirm,
  dialog,
  empty,
  menu,
  page,
  painter,
  row,
  toast,
  toggle,
  when,
} from "./widgets.js";

/** @typedef {{source: string, event?: string, repo?: string, alert_name?: string}} Trigger */
/** @typedef {{slot: string, outcome: string, error: string | null, session: string | null, delivery: string, delivery_error: string | null}} JobRun */
/**
 * @typedef {object} Job
 * @property {string} id
 * @property {string} name
 * @property {string} task
 * @property {string | null} cron
 * @property {string | null} at
 * @property {Trigger | null} trigger
 * @property {boolean} exec
 * @property {boolean} enabled
 * @property {boolean} editable
 * @property {boolean} running
 * @property {boolean | null} catchup
 * @property {string | null} timezone
 * @property {string} zone
 * @property {string} deliver
 * @property {string | null} profile
 * @property {string | null} next_run
 * @property {JobRun | null} last
 */

/** @param {import("./widgets.js").View} view */
export async function show({ root, signal }) {
  const add = () => button([icon("plus"), "New job"], () => editJob(null, refresh), "primary");
  const body = page(
    root,
    "Schedules",
    "Tasks that odek runs by the clock, or when a webhook arrives.",
    add(),
  );
  /** @param {{jobs: Job[], faults: string[]}} listing */
  const draw = ({ jobs, faults }) => [
    faults.map((fault) => callout(fault)),
    card(
      "",
      jobs.length
        ? jobs.map((job) => entry(job, refresh))
        : empty(
            "clock",
            "No jobs yet",
            "A morning brief, a nightly test run, a review of each pull request: add one, or ask for it in a chat.",
          ),
    ),
  ];
  /** @type {() => Promise<void>} */
  const refresh = painter(body, () => get("schedules"), draw);
  every(3, signal, refresh);
  await refresh();
}

/** @param {Job} job */
function timing({ cron, at, trigger }) {
  if (trigger) return `on ${Object.values(trigger).join(" ")}`;
  return cron ? h("code", "", cron) : `once, ${exact(at ?? "")}`;
}

/** @param {Job} job @param {() => Promise<void>} refresh */
function entry(job, refresh) {
  const address = path`schedules/${job.id}`;
  const runNow = async () => {
    toast(`${job.name} has started`);
    const { text, error } = await send("POST", `${address}/run`);
    dialog(
      job.name,
      error && callout(error, "bad"),
      h("pre", { class: "log", tabindex: 0 }, text || "It had nothing to say."),
    );
    await refresh();
  };
  const remove = () =>
    confirm(`Delete ${job.name}?`, "Its history and grants go with it.", "Delete", () =>
      send("DELETE", address).then(refresh),
    );
  /** @type {[string, () => unknown][]} */
  const actions = [
    ["Run now", runNow],
    ["History", () => history(job)],
    ["Delete", remove],
  ];
  const next = job.next_run && h("span", "", "next ", when(job.next_run));
  const status = job.running ? "running" : job.last?.outcome;
  return row(
    [job.name, status && badge(status)],
    [
      timing(job),
      next,
      job.cron && job.zone,
      `to ${job.deliver}`,
      job.profile,
      !job.editable && "set in its profile's jobs.toml",
    ],
    toggle(
      `${job.name} is on`,
      job.enabled,
      (enabled) => send("PATCH", address, { enabled }).then(refresh),
      !job.editable,
    ),
    job.editable && button("Edit", () => editJob(job, refresh)),
    menu(`More for ${job.name}`, job.editable ? actions : actions.slice(0, -1)),
  );
}

/** @param {Job} job */
async function history(job) {
  /** @type {JobRun[]} */
  const runs = await get(path`schedules/${job.id}/history`);
  const rows = runs.map(({ slot, outcome, error, session, delivery, delivery_error }) =>
    row(
      [exact(slot), badge(outcome)],
      [
        delivery === "silent" ? "nothing to deliver" : `delivery ${delivery}`,
        error && sentence(error),
        delivery_error,
      ],
      session && h("a", { class: "button", href: path`#/chat/${session}` }, "Open"),
    ),
  );
  dialog(
    `History of ${job.name}`,
    h("div", "", rows.length ? rows : empty("clock", "It has not run yet", "Its last 20 runs will be here.")),
  );
}
