//! Scheduled jobs and their delivery. What depends on the calendar is tested in the scheduler's own crate.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::rig::*;
use crate::sandbox::lab::{processes_with, unique_seconds};

pub fn add(rig: &Rig, arguments: &[&str]) -> String {
    rig.odek(&[&["schedule", "add", "--json"], arguments].concat()).ok().json()["id"].as_str().unwrap().into()
}

pub fn history(rig: &Rig, id: &str) -> Value {
    rig.odek(&["schedule", "history", id, "--json"]).ok().json()
}

/// The job's latest run, once its delivery is as given.
pub fn run_with(rig: &Rig, id: &str, delivery: &str) -> Value {
    wait_until(delivery, || history(rig, id)[0]["delivery"] == delivery);
    history(rig, id)[0].take()
}

pub fn log(rig: &Rig) -> String {
    rig.read(rig.odek_home().join("schedule.log"))
}

/// Answers 502 until the latch opens, and keeps what it has accepted.
fn webhook(is_up: &Latch) -> (String, Arc<Mutex<Vec<Value>>>) {
    let (is_up, accepted) = (is_up.clone(), Arc::new(Mutex::new(Vec::new())));
    let kept = Arc::clone(&accepted);
    let url = serve(move |received| {
        let status = if is_up.is_open() { 200 } else { 502 };
        kept.lock()
            .unwrap()
            .extend((status == 200).then(|| serde_json::from_slice::<Value>(&received.body).unwrap()));
        Response { status, headers: Vec::new(), pieces: Vec::new() }
    });
    (format!("webhook:{url}/hook/private-path"), accepted)
}

#[test]
fn a_job_runs_once_in_fresh_context_on_the_configured_model_and_its_result_is_logged() {
    let rig = Rig::new([shell("pwd"), says("All is well")]);
    rig.odek(&["model", "set", "mock/other"]).ok();
    let id = add(&rig, &["--in", "1s", "--name", "brief", "--tz", "UTC", "Look around"]);
    let run = run_with(&rig, &id, "sent");
    assert!(run["status"] == "ok" && run["started"].as_str() >= run["slot"].as_str(), "{run}");
    let request = rig.model.last_request();
    assert_eq!(request.model(), "mock");
    assert!(
        request.said_by("user")[0].starts_with("[local time: ")
            && !request.tool_names().contains(&"schedule")
    );
    assert_has(&request.tool_results()[0], "home/odek/default");
    assert_has(&log(&rig), "brief ok\n  All is well\n");
    rig.kill_daemon();
    assert_eq!(history(&rig, "brief").as_array().unwrap().len(), 1);
    assert_eq!(rig.odek(&["session", "list", "--json"]).json(), json!([]));
}

#[test]
fn a_failed_send_is_retried_across_a_restart_without_running_the_job_again() {
    let (rig, is_up) = (Rig::new([says("The brief")]), Latch::default());
    let (destination, accepted) = webhook(&is_up);
    let id = add(&rig, &["--cron", "@yearly", "--deliver", &destination, "brief"]);
    rig.odek(&["schedule", "run", &id]).ok();
    wait_until("a send fails", || history(&rig, &id)[0]["delivery_error"] == "it answered 502 Bad Gateway");
    let listed = rig.odek(&["schedule", "list"]).ok().stdout;
    assert!(listed.contains("ok, not delivered") && !listed.contains("private-path"), "{listed}");
    rig.kill_daemon();
    is_up.open();
    run_with(&rig, &id, "sent");
    assert_eq!(accepted.lock().unwrap().iter().map(|body| &body["text"]).collect::<Vec<_>>(), ["The brief"]);
}

#[test]
fn a_failed_run_is_reported_once_and_a_job_with_nothing_to_say_stays_silent() {
    let rig = Rig::scripted(|request| {
        if request.said_by("user")[0].contains("quiet") { says("[SILENT]") } else { fails(503, "overloaded") }
    });
    rig.configure(json!({"schedules": {"timeout_seconds": 1}, "llm": {"max_attempts": 1}}));
    let [failing, quiet] = ["fail", "quiet"].map(|task| add(&rig, &["--cron", "@yearly", task]));
    rig.odek(&["schedule", "run", &failing]).fails_with("overloaded");
    assert_eq!(run_with(&rig, &failing, "sent")["status"], "error");
    rig.odek(&["schedule", "run", &quiet]).ok();
    assert_eq!(run_with(&rig, &quiet, "silent")["status"], "ok");
    assert!(log(&rig).contains("fail failed on") && !log(&rig).contains("quiet"));
    let broken = add(&rig, &["--cron", "@yearly", "--exec", "exit 3"]);
    for delivery in ["sent", "silent"] {
        rig.odek(&["schedule", "run", &broken]).fails_with("exit code 3");
        run_with(&rig, &broken, delivery);
    }
}

#[test]
fn a_crash_in_mid_run_repeats_no_command() {
    let rig = Rig::new([shell("echo model >> ran; sleep 60"), says("I was interrupted")]);
    let asking = add(&rig, &["--in", "1s", "--dir", ".", "work"]);
    let command = add(&rig, &["--in", "1s", "--dir", ".", "--exec", "echo own >> ran; sleep 60"]);
    wait_until("both run", || rig.read("ran").lines().count() == 2);
    rig.odek(&["schedule", "run", &command]).fails_with("running already");
    rig.kill_daemon();
    assert_eq!(run_with(&rig, &asking, "sent")["status"], "ok");
    assert_has(run_with(&rig, &command, "sent")["error"].as_str().unwrap(), "outcome is unknown");
    assert_eq!(rig.read("ran").lines().count(), 2);
}

#[test]
fn a_reminder_that_fell_due_while_the_daemon_was_down_arrives_marked_late() {
    let rig = Rig::new([]);
    let job = json!({"id": "a", "at": "2020-01-01T09:00:00Z", "task": "Call home", "verbatim": true});
    rig.write_private("schedules.json", json!({"version": 1, "jobs": [job]}).to_string());
    run_with(&rig, "a", "sent");
    assert_has(&log(&rig), "min late] Call home");
}

#[test]
fn a_command_job_is_sandboxed_and_gets_what_it_was_given() {
    let rig = Rig::new([]);
    rig.write_private("secrets.env", "TOKEN=lent-0123456789");
    rig.write(rig.home.join("data/in"), "figures");
    let command = "cat ~/data/in; echo \" ${#TOKEN} $TOKEN\"";
    let run = |more: &[&str]| {
        rig.odek(&[
            "schedule",
            "run",
            &add(&rig, &[&["--cron", "@yearly", "--exec", command], more].concat()),
        ])
        .ok()
        .stdout
    };
    assert!(!run(&[]).contains("figures"));
    assert_has(&run(&["--read", "../home/data", "--secret", "TOKEN"]), "figures 15 [REDACTED");
    rig.odek(&["schedule", "add", "--in", "1h", "--exec", "dd of=/dev/sda"]).fails_with("blocked");
}

#[test]
fn a_jobs_grant_is_its_own_and_goes_with_it_and_a_denial_is_reported() {
    let rig = Rig::scripted(|request| {
        request.tool_results().pop().map_or(shell("git stash drop"), |result| says(&result))
    });
    let granted = add(&rig, &["--cron", "@yearly", "--allow", "git stash drop", "tidy"]);
    let plain = add(&rig, &["--cron", "@yearly", "tidy"]);
    assert!(!rig.odek(&["schedule", "run", &granted]).ok().stdout.contains("Denied"));
    assert_has(&rig.odek(&["schedule", "run", &plain]).ok().stdout, "--allow");
    rig.odek(&["schedule", "rm", &granted]).ok();
    assert_eq!(rig.odek(&["approvals", "grants", "--json"]).json(), json!([]));
}

#[test]
fn results_for_stdout_wait_for_the_one_printer() {
    let rig = Rig::new([]);
    let id = add(&rig, &["--in", "1s", "--deliver", "stdout", "--name", "hi", "--exec", "echo hello"]);
    run_with(&rig, &id, "pending");
    let printer = rig.spawn(&["schedule", "daemon"]);
    run_with(&rig, &id, "sent");
    wait_until("it is printed", || printer.stdout() == "[hi] hello\n");
    rig.odek(&["schedule", "daemon"]).fails_with("another");
    printer.signal(nix::sys::signal::Signal::SIGKILL);
    printer.wait();
}

#[test]
fn bad_input_is_refused_with_its_place_and_one_bad_job_stops_no_other() {
    let rig = Rig::new([]);
    for (arguments, cause) in [
        (&["--cron", "0 25 * * *"][..], "the hour is `25`"),
        (&["--cron", "0 0 31 2 *"], "no such day"),
        (&["--cron", "@daily", "--tz", "Mars/Base"], "Europe/Berlin"),
        (&["--at", "tomorrow"], "18:00"),
        (&["--at", "2020-01-01 10:00"], "in the past"),
        (&["--in", "1h", "--deliver", "pigeon"], "webhook:"),
        (&["--in", "1h", "--dir", "gone"], "gone"),
    ] {
        rig.odek(&[&["schedule", "add", "task"], arguments].concat()).fails_with(cause);
    }
    let jobs =
        json!([{"id": "bad", "cron": "often", "task": "x"}, {"id": "good", "cron": "@yearly", "task": "x"}]);
    rig.write_private("schedules.json", json!({"jobs": jobs}).to_string());
    add(&rig, &["--in", "1h", "--dry-run", "x"]);
    rig.odek(&["schedule", "disable", "good"]).ok();
    let listed = rig.odek(&["schedule", "list", "--json"]).ok();
    assert_has(&listed.stderr, "schedules.json, job 1 (bad)");
    assert_eq!((listed.json().as_array().unwrap().len(), &listed.json()[0]["enabled"]), (1, &json!(false)));
    rig.write_private("schedules.json", "{ broken");
    assert_has(&rig.odek(&["schedule", "list"]).ok().stdout, "good");
    rig.odek(&["schedule", "add", "--in", "1h", "x"]).fails_with("line 1");
}

#[test]
fn jobs_keep_the_last_good_settings_after_a_bad_edit() {
    let rig = Rig::new([says("still here")]);
    let id = add(&rig, &["--cron", "@yearly", "report"]);
    rig.configure(json!({"max_iterations": "many"}));
    assert_has(&rig.odek(&["schedule", "list"]).ok().stderr, "max_iterations");
    assert_eq!(rig.odek(&["schedule", "run", &id]).ok().stdout, "still here\n");
}

#[test]
fn adding_a_job_says_at_once_if_only_the_shell_has_the_key() {
    let mut rig = Rig::new([]);
    rig.write_private("config.json", "{}");
    rig.set_env("DEEPSEEK_API_KEY", KEY);
    assert_has(&rig.odek(&["schedule", "add", "--in", "1h", "x"]).ok().stderr, "secrets.env");
}

#[test]
fn a_ruined_store_is_restored_so_that_nothing_runs_twice() {
    let rig = Rig::new([]);
    let id = add(&rig, &["--in", "1s", "--dir", ".", "--exec", "echo once | tee -a ran"]);
    run_with(&rig, &id, "sent");
    rig.odek(&["daemon", "stop"]).ok();
    rig.write(rig.odek_home().join("state/db"), "ruined");
    rig.write(rig.odek_home().join("state/conf"), "ruined");
    assert_eq!(history(&rig, &id).as_array().unwrap().len(), 1);
    assert_has(&rig.read(rig.odek_home().join("odekd.log")), "is ruined");
    assert_eq!(rig.read("ran"), "once\n");
}

#[test]
fn only_a_jobs_latest_runs_and_their_sessions_are_kept() {
    let rig = Rig::scripted(|_| says("ok"));
    let id = add(&rig, &["--cron", "@yearly", "x"]);
    (0..25).for_each(|_| drop(rig.odek(&["schedule", "run", &id]).ok()));
    assert_eq!(history(&rig, &id).as_array().unwrap().len(), 20);
    assert_eq!(rig.stored_with("odek-journal 1").len(), 20);
    rig.odek(&["schedule", "rm", &id]).ok();
    assert_eq!(rig.stored_with("odek-journal 1").len(), 0);
}

#[test]
fn the_model_sets_a_reminder_that_costs_no_tokens_and_cannot_escape_a_narrowed_run_by_a_job() {
    let set = |kind: &str| calls("schedule", json!({"when": "+1s", kind: "Take the cake out"}));
    let rig = Rig::new([set("task"), set("say"), says("I will")]);
    rig.odek(&["run", "--sandbox-readonly", "remind me"]).ok();
    assert_has(&rig.model.last_request().tool_results()[0], "only `say`");
    wait_until("the reminder arrives", || log(&rig).contains("\n  Take the cake out"));
}

#[test]
fn the_next_times_are_given_in_the_zone() {
    let rig = Rig::new([]);
    let times = rig
        .odek(&["schedule", "next", "0 9 * * 1-5", "--tz", "UTC", "--from", "2026-10-23T10:00:00Z", "--json"])
        .ok()
        .json();
    assert_eq!((times.as_array().unwrap().len(), &times[0]), (5, &json!("2026-10-26T09:00:00+00:00")));
}

#[test]
fn a_job_that_an_edit_breaks_is_reported_and_its_interrupted_run_is_closed_once_it_is_mended() {
    let rig = Rig::new([]);
    let id = add(&rig, &["--in", "1s", "--dir", ".", "--exec", "touch began; sleep 60"]);
    wait_until("it runs", || rig.work.join("began").exists());
    let good = rig.read(rig.odek_home().join("schedules.json"));
    rig.write_private("schedules.json", good.replace("\"at\"", "\"ta\""));
    rig.odek(&["schedule", "list"]).ok();
    wait_until("the owner is told", || log(&rig).contains("it is off until schedules.json, job 1"));
    rig.kill_daemon();
    rig.odek(&["schedule", "list"]).ok();
    rig.write_private("schedules.json", good);
    wait_until("its run is closed", || history(&rig, &id)[0]["status"] == "error");
}

#[test]
fn a_failure_with_other_output_is_news() {
    let rig = Rig::new([]);
    let id = add(&rig, &["--cron", "@yearly", "--dir", ".", "--exec", "cat state; exit 1"]);
    for state in ["low", "on fire"] {
        rig.write("state", state);
        rig.odek(&["schedule", "run", &id]).exits(1);
        wait_until("it is sent", || log(&rig).contains(state));
    }
}

#[test]
fn a_command_job_delivers_no_part_of_a_private_key() {
    let (rig, line) = (Rig::new([]), "Zq7x0Lw9".repeat(8));
    rig.write("key", format!("-----BEGIN {0} KEY-----\n{line}\n-----END {0} KEY-----\n", "PRIVATE"));
    let id = add(&rig, &["--cron", "@yearly", "--dir", ".", "--exec", "tail -n 2 key"]);
    let shown = rig.odek(&["schedule", "run", &id]).ok().stdout;
    assert!(shown.starts_with("[REDACTED:private-key") && !shown.contains(&line), "{shown}");
}

#[test]
fn a_job_that_was_broken_while_the_daemon_was_down_is_reported() {
    let rig = Rig::new([]);
    add(&rig, &["--cron", "@yearly", "--exec", "true"]);
    rig.odek(&["daemon", "stop"]).ok();
    rig.write_private(
        "schedules.json",
        rig.read(rig.odek_home().join("schedules.json")).replace("@yearly", "often"),
    );
    rig.odek(&["daemon", "start"]).ok();
    wait_until("the owner is told", || log(&rig).contains("it is off until schedules.json, job 1"));
}

#[test]
fn removing_a_job_ends_its_command() {
    let (rig, seconds) = (Rig::new([]), unique_seconds());
    let id = add(&rig, &["--in", "1s", "--exec", &format!("sleep {seconds}; true")]);
    wait_until("it runs", || processes_with(&seconds) == 1);
    rig.odek(&["schedule", "rm", &id]).ok();
    wait_until("it is gone", || processes_with(&seconds) == 0);
}

#[test]
fn a_job_with_nothing_to_say_still_tells_of_a_cap_that_is_nearly_used() {
    let rig = Rig::scripted(|_| says("[SILENT]"));
    let usage = rig.odek(&["run", "--json", "x"]).ok().json()["usage"].take();
    let tokens = usage["input"].as_u64().unwrap() + usage["output"].as_u64().unwrap();
    rig.configure(json!({"limits": {"unattended_daily": {"tokens": tokens * 11 / 10}}}));
    let id = add(&rig, &["--cron", "@yearly", "x"]);
    rig.odek(&["schedule", "run", &id]).ok();
    wait_until("the owner is told", || log(&rig).contains("% of a daily cap is used"));
}
