// Adding and editing a job.

import { get, path, send } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { field, formDialog, prose, select, toast } from "./widgets.js";

export const SOURCES = ["github", "gitea", "gitlab", "grafana", "generic"];

/** @typedef {import("./schedules.js").Job} Job */

/** @param {string | null | undefined} value @param {string} placeholder */
const input = (value, placeholder) =>
  h("input", { value, placeholder, autocapitalize: "off", spellcheck: "false" });

/** @param {string} label @param {HTMLInputElement} box */
const ticked = (label, box) => h("label", "check", box, label);

/** The fields that say when it runs. @param {Job | null} job */
function timing(job) {
  const kind = select(
    {},
    [
      ["cron", "Repeating"],
      ["at", "Once"],
      ["trigger", "On a webhook"],
    ],
    job?.trigger ? "trigger" : job?.at ? "at" : "cron",
  );
  const [cron, at] = [
    input(job?.cron ?? "0 9 * * 1-5", "minute hour day month weekday"),
    h("input", { type: "datetime-local", value: job?.at?.slice(0, 16) }),
  ];
  const [zone, next] = [input(job?.timezone, job?.zone ?? "Such as Europe/Berlin"), h("span")];
  const source = select({}, SOURCES, job?.trigger?.source);
  const [event, repo, alert] = [
    input(job?.trigger?.event, "Any"),
    input(job?.trigger?.repo, "Any"),
    input(job?.trigger?.alert_name, "Any"),
  ];
  const parts = h("div", "pairs");
  const preview = async () => {
    const line = cron.value;
    const asked = get("cron", { cron: line, timezone: zone.value || null, profile: job?.profile });
    const text = await asked.then((times) => `Next: ${times[0] ?? "never"}`, sentence);
    if (line === cron.value) fill(next, prose(text));
  };
  /** @type {Record<string, HTMLElement[]>} */
  const fields = {
    cron: [field("Cron line", cron, next)],
    at: [field("Time", at)],
    trigger: [
      field("Sender", source),
      field("Event", event, "Such as push or issues.opened"),
      field("Repository", repo),
      field("Alert name", alert),
    ],
  };
  const draw = () => fill(parts, fields[kind.value], kind.value !== "trigger" && field("Time zone", zone));
  kind.addEventListener("change", draw);
  for (const box of [cron, zone]) box.addEventListener("input", preview);
  draw();
  preview();
  const trigger = () => ({
    source: source.value,
    event: event.value,
    repo: repo.value,
    alert_name: alert.value,
  });
  const value = () => ({
    timezone: zone.value,
    [kind.value]: { cron: cron.value, at: at.value, trigger: trigger() }[kind.value],
  });
  return { elements: [field("When", kind), parts], value };
}

/** @param {Job | null} job @param {() => Promise<unknown>} refresh */
export async function editJob(job, refresh) {
  const [name, when] = [input(job?.name, "The start of the task"), timing(job)];
  const task = h("textarea", { rows: 4, required: true }, job?.task);
  const deliver = input("", job ? `Unchanged: ${job.deliver}` : "Your paired chat, or else the log");
  const [catchup, exec] = [
    h("input", { type: "checkbox", checked: job?.catchup }),
    h("input", { type: "checkbox" }),
  ];
  const profiles = await get("profiles");
  const [profile, dir] = [
    select({}, [["", "None"], ...profiles.names], profiles.default),
    input("", "The profile's own"),
  ];
  const fields = [
    field("Name", name),
    field(job?.exec ? "Command" : "Task", task),
    when.elements,
    field("Deliver to", deliver, prose("`telegram`, `log`, `stdout` or `webhook:URL`")),
    !job && h("div", "pairs", field("Profile", profile), field("Folder", dir)),
    ticked("Make up for a time that was missed", catchup),
    !job && ticked("The task is a shell command", exec),
  ];
  formDialog(job ? "Edit job" : "New job", "Save", fields, async () => {
    const isCatchupChanged = catchup.checked !== catchup.defaultChecked;
    const common = {
      name: name.value,
      task: task.value,
      ...when.value(),
      deliver: deliver.value || undefined,
      catchup: isCatchupChanged ? catchup.checked : undefined,
    };
    const saving = job
      ? send("PATCH", path`schedules/${job.id}`, common)
      : send("POST", "schedules", { ...common, exec: exec.checked, profile: profile.value, dir: dir.value });
    for (const warning of (await saving).warnings) toast(new Error(warning));
    await refresh();
  });
}
