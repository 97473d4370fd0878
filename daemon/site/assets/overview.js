// What the daemon is doing now, and what needs its owner.

import { every, get, path, send } from "./api.js";
import { h } from "./dom.js";
import { compact, duration, money, share } from "./format.js";
import { approvalCard } from "./questions.js";
import {
  badge,
  button,
  callout,
  card,
  dialog,
  empty,
  page,
  painter,
  row,
  stat,
  toast,
  when,
} from "./widgets.js";

/** @typedef {{run_id: string, session_id: string, status: string, origin: string, task: string}} Run */
/** @typedef {{id: string, session_id: string, command: string, status: string, running: boolean, seconds: number}} Background */

/** @param {import("./widgets.js").View} view */
export async function show({ root, signal }) {
  const [figures, health, asked, lists] = [
    h("div", "stats"),
    h("div", "stack"),
    h("div", "stack"),
    h("div", "columns"),
  ];
  page(root, "Overview", "What odek is doing now, on every surface.").append(figures, health, asked, lists);
  let [now, findings] = [await get("overview"), /** @type {{what: string, fix: string}[] | null} */ (null)];
  const painters = [
    painter(figures, async () => now, drawFigures),
    painter(health, async () => ({ troubles: now.troubles, findings }), drawHealth),
    painter(asked, async () => now.approvals, drawQuestions),
    painter(lists, async () => ({ runs: now.runs, jobs: now.jobs, upcoming: now.upcoming }), drawLists),
  ];
  const paint = () => Promise.all(painters.map((each) => each()));
  const refresh = async () => {
    now = await get("overview");
    await paint();
  };
  every(2, signal, refresh);
  addEventListener("odek:answered", () => refresh().catch(toast), { signal });
  await paint();
  findings = await get("doctor").catch((error) => [
    { what: error.message, fix: "`odek doctor` may say more" },
  ]);
  await paint();
}

/** @param {{version: string, uptime_seconds: number, today: {usage: import("./api.js").Usage, cost_usd: number | null}}} now */
function drawFigures({ version, uptime_seconds, today: { usage, cost_usd } }) {
  return [
    stat(`Uptime of odek ${version}`, duration(Math.max(1, uptime_seconds))),
    stat("Tokens today", compact(usage.input + usage.output)),
    stat("Cost today", money(cost_usd)),
    stat("Cache hits today", share(usage.cache_read, usage.input)),
  ];
}

/** @param {{troubles: string[], findings: {what: string, fix: string}[] | null}} health */
function drawHealth({ troubles, findings }) {
  const all = [...troubles, ...(findings ?? []).map(({ what, fix }) => `${what}. To fix it: ${fix}`)];
  if (all.length) return all.map((trouble) => callout(trouble));
  return findings
    ? callout("Healthy: the settings, model, sandbox and jobs are in order.", "good")
    : h("div", "callout plain", h("span", "spinner"), "Checking its health…");
}

/** @param {(import("./api.js").Question & {session_id: string, task: string, workspace: string})[]} questions */
function drawQuestions(questions) {
  return questions.map((question) =>
    approvalCard(
      question,
      h(
        "p",
        "muted",
        h("a", { href: path`#/chat/${question.session_id}` }, question.task),
        ` in ${question.workspace}`,
      ),
    ),
  );
}

/** @param {{runs: Run[], jobs: Background[], upcoming: import("./schedules.js").Job[]}} lists */
function drawLists({ runs, jobs, upcoming }) {
  const due = upcoming.map((job) =>
    row(h("a", { href: "#/schedules" }, job.name), [job.next_run && when(job.next_run), job.zone]),
  );
  return [
    card(
      "Live runs",
      runs.length
        ? runs.map(liveRun)
        : empty(
            "pulse",
            "Nothing is running",
            "Runs from here, the terminal, Telegram and jobs all show up here.",
          ),
    ),
    card(
      "Coming up",
      due.length
        ? due
        : empty("clock", "Nothing is due", "Jobs that you add under Schedules are listed here."),
    ),
    card(
      "Background jobs",
      jobs.length
        ? jobs.map(background)
        : empty(
            "terminal",
            "No background jobs",
            "Servers and long commands that the agent starts are listed here.",
          ),
    ),
  ];
}

/** @param {Run} run */
function liveRun({ run_id, session_id, status, origin, task }) {
  const stop = button("Stop", () => send("DELETE", path`runs/${run_id}`));
  return row(
    h("a", { href: path`#/chat/${session_id}` }, task || "Untitled"),
    [origin.split(":")[0]],
    badge(status),
    stop,
  );
}

/** @param {Background} job */
function background({ id, command, status, running, seconds }) {
  const output = async () => {
    let [text, part] = ["", { text: "", next: 0, has_more: true }];
    for (; part.has_more; text += part.text) part = await get(path`jobs/${id}`, { since: part.next });
    dialog(command, h("pre", { class: "log", tabindex: 0 }, text || "It has printed nothing."));
  };
  const age = seconds < 60 ? "under a minute" : `${Math.floor(seconds / 60)} min`;
  return row(
    h("code", "", command),
    [id, age],
    badge(status),
    button("Output", output),
    running && button("Stop", () => send("DELETE", path`jobs/${id}`)),
  );
}
