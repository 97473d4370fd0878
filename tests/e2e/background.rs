//! Background jobs: within a run, between a session's turns, and after its end.

use serde_json::{Value, json};

use crate::rig::*;
use crate::sandbox::lab::{Host, Lab, processes_with, unique_seconds};

fn start(command: &str) -> Reply {
    calls("bg_start", json!({"command": command}))
}

fn id_in(text: &str) -> String {
    text[text.rfind("bg-").unwrap()..][..9].to_owned()
}

fn listed(rig: &Rig) -> Value {
    rig.odek(&["jobs", "--json"]).ok().json()
}

/// The model starts what follows `start `, reads a job that has ended, and runs any other message.
pub fn obedient(request: &Request) -> Reply {
    let message = request.said_by("user").pop().unwrap();
    match (request.ends_with_result(), message.strip_prefix("start ")) {
        (true, _) => says(request.tool_results().last().unwrap()),
        (_, Some(command)) => start(command),
        _ if message.starts_with("[Background job") => calls("bg_output", json!({"job_id": id_in(&message)})),
        _ => shell(message.lines().next().unwrap()),
    }
}

#[test]
fn a_job_is_read_told_of_and_stopped_with_all_that_it_started_in_every_tier() {
    for host in Host::tiers() {
        let (mut lab, seconds) = (Lab::new(host), unique_seconds());
        let server = format!("echo up; (setsid sleep {seconds} &); trap '' TERM; sleep {seconds}");
        let id = id_in(&lab.call("bg_start", json!({"command": server})));
        wait_until("both run", || processes_with(&seconds) == 2);
        assert_has(&lab.call("shell", json!({"command": "sleep 60", "timeout_seconds": 1})), "timed out");
        assert_eq!(
            lab.call("bg_output", json!({"job_id": id})),
            format!("[{id}: running; next `since`: 3]\nup\n")
        );
        assert_eq!(processes_with(&seconds), 2);
        assert_eq!(lab.call("bg_stop", json!({"job_id": id})), format!("{id}: killed"));
        assert_eq!(processes_with(&seconds), 0);

        lab.call("bg_start", json!({"command": "cat ~/.ssh/id_ed25519; exit 3"}));
        let mut step = 0;
        wait_until("the model is told", || {
            step += 1;
            lab.sh(&format!("echo {step}"));
            lab.rig.model.last_request().text.contains("exited with code 3")
        });
        assert!(!lab.rig.model.last_request().text.contains("was stopped."));
        let failed = id_in(&lab.call("bg_list", json!({})));
        assert_has(&lab.call("bg_output", json!({"job_id": failed})), "failed with code 3; next `since`");
        assert!(!lab.rig.model.last_request().text.contains(crate::sandbox::lab::SECRET));
    }
}

#[test]
fn an_unsaved_run_ends_its_jobs_and_its_events_hold_no_command() {
    let (rig, seconds) = (Rig::scripted(obedient), unique_seconds());
    let ran = rig.odek(&["run", "--events-jsonl", "events", &format!("start sleep {seconds}")]).ok();
    assert!(
        ran.stdout.contains("stopped when you answer") && ran.stderr.contains("--session keeps them"),
        "{ran:?}"
    );
    assert_eq!((processes_with(&seconds), listed(&rig)), (0, json!([])));
    let events: Vec<Value> =
        rig.read("events").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let data = |kind| &events.iter().find(|event| event["type"] == kind).unwrap()["data"];
    assert_eq!(data("bg_started")["command_sha256"].as_str().unwrap().len(), 64);
    assert_eq!(data("bg_exited")["status"], "killed");
    assert!(!rig.read("events").contains(&seconds));
}

#[test]
#[ignore = "needs python3"]
fn a_server_started_in_one_turn_answers_in_the_next() {
    let rig = Rig::scripted(obedient);
    rig.write("page", "served");
    rig.session("start /usr/bin/python3 -u -m http.server 8123 --bind 127.0.0.1");
    let id = id_in(&listed(&rig).to_string());
    wait_until("it listens", || !rig.odek(&["jobs", "logs", &id]).ok().stdout.is_empty());
    assert_has(&rig.odek(&["jobs", "logs", &id]).stdout, "Serving");
    let fetch = r#"/usr/bin/python3 -c "import urllib.request as u; print(u.urlopen('http://127.0.0.1:8123/page').read())""#;
    assert_has(&rig.odek(&["continue", fetch]).ok().stdout, "served");
}

#[test]
fn a_later_turn_shares_the_sandbox_but_has_its_own_variables_and_secrets() {
    let (mut rig, seconds) = (Rig::scripted(obedient), unique_seconds());
    rig.set_env("COLOUR", "red");
    assert_has(&rig.odek(&["run", "--session", &format!("start sleep {seconds}")]).ok().stderr, "odek jobs");
    rig.set_env("COLOUR", "blue");
    rig.set_env("LATER_TOKEN", "later-0123456789");
    rig.write("long", "later-0123456789\n".repeat(9000));
    assert_eq!(rig.odek(&["continue", "echo $COLOUR"]).ok().stdout, "blue\n");
    rig.odek(&["continue", "cat long"]).ok();
    assert_eq!((processes_with(&seconds), rig.stored_with("later-0123456789").len()), (1, 0));
    rig.configure(json!({"sandbox_readonly": true}));
    let narrowed = rig.odek(&["continue", "touch made"]).ok();
    assert_has(&narrowed.stderr, "stopped the background jobs");
    assert!(processes_with(&seconds) == 0 && !rig.work.join("made").exists());
}

#[test]
fn nothing_is_left_once_the_job_the_session_or_the_daemon_has_ended() {
    let (rig, seconds) = (Rig::scripted(obedient), unique_seconds());
    for end in ["job", "session", "stop", "crash"] {
        let session = rig.session(&format!("start setsid -f sleep {seconds}"));
        wait_until("it runs", || processes_with(&seconds) == 1);
        match end {
            "job" => assert_has(
                &rig.odek(&["jobs", "stop", &id_in(&listed(&rig).to_string())]).ok().stdout,
                "killed",
            ),
            "session" => drop(rig.odek(&["session", "delete", &session]).ok()),
            "stop" => drop(rig.odek(&["daemon", "stop"]).ok()),
            _ => {
                rig.kill_daemon();
                wait_until("it is gone", || processes_with(&seconds) == 0);
            }
        }
        assert_eq!(processes_with(&seconds), 0, "{end}");
    }
    rig.odek(&["continue", "true"]).ok();
    assert_has(&rig.model.last_request().text, "is gone, with its outcome unknown");
    rig.odek(&["jobs", "logs", "bg-000000"]).fails_with("no background job");
}

#[test]
fn the_end_of_a_job_wakes_its_session_within_the_hourly_limit() {
    let rig = Rig::scripted(obedient);
    rig.configure(json!({"background": {"wake_coalesce_ms": 1, "max_wakes_per_hour": 1}}));
    let waiting = |name: &str| format!("start until test -e {name}; do sleep 0.01; done; echo built {name}");
    let session = rig.session(&waiting("first"));
    let later = rig.session("true");
    rig.write("first", "");
    rig.model.request(5);
    assert_has(&rig.odek(&["attach", &session]).ok().stdout, "built first");

    assert_eq!(rig.odek(&["continue", "--json", "true"]).ok().session_id(), later);
    rig.odek(&["continue", "--id", &session, &waiting("second")]).ok();
    rig.write("second", "");
    wait_until("the limit holds", || {
        rig.read(rig.odek_home().join("odekd.log")).contains("max_wakes_per_hour")
    });
    assert_eq!(rig.model.requests().len(), 10);
    rig.odek(&["continue", "true"]).ok();
    assert_has(rig.model.last_request().said_by("user").last().unwrap(), "exited with code 0");
}

#[test]
fn jobs_keep_to_their_limits_and_to_the_gate() {
    let rig = Rig::scripted(obedient);
    let limits =
        json!({"max_jobs": 1, "max_output_bytes": 100, "max_timeout_seconds": 3, "wake_on_complete": false});
    rig.configure(json!({"background": limits}));
    rig.write("key", KEY);
    rig.session("start seq 100000; cat key; echo; sleep 60");
    assert_has(&rig.odek(&["continue", "start sleep 60"]).ok().stdout, "which is the limit");
    let shown = rig.odek(&["jobs", "logs", "--follow", &id_in(&listed(&rig).to_string())]).ok();
    assert!(
        shown.stdout.contains("\n100000\n[REDACTED") && shown.stderr.contains("no longer kept"),
        "{shown:?}"
    );
    assert_eq!(listed(&rig)[0]["status"], "timeout");
    assert_has(&rig.odek(&["run", "start git stash drop"]).ok().stdout, "Denied");

    rig.odek(&["run", "--no-tool", "shell", "start true"]).ok();
    assert!(!rig.model.last_request().tool_names().contains(&"bg_start"));
    rig.configure(json!({"background": {"enabled": false}}));
    assert_has(&rig.odek(&["run", "start true"]).ok().stdout, "there is no tool");
}

#[test]
#[ignore = "needs git"]
fn the_users_own_git_settings_stand_while_a_job_runs_and_the_job_still_cannot_change_them() {
    for host in Host::tiers().into_iter().filter(Host::has_namespaces) {
        let mut lab = Lab::new(host);
        lab.outside("git init -q");
        let meddler =
            "until test -e go; do sleep 0.01; done; echo '[core] pager = x' >> .git/config; touch tried";
        lab.call("bg_start", json!({"command": meddler}));
        for remote in ["one", "two"] {
            lab.outside(&format!("git remote add {remote} ../{remote}"));
            assert_eq!(lab.sh("echo checked"), "checked\n");
        }
        lab.outside("touch go");
        wait_until("it has tried", || lab.rig.work.join("tried").exists());
        assert_eq!(lab.outside("git remote; grep -c pager .git/config || true"), "one\ntwo\n0\n");
    }
}

#[test]
fn a_change_that_is_set_aside_beside_a_job_is_reported_and_an_approved_one_stands() {
    let rig = Rig::scripted(|request| match request.said_by("user")[0].as_str() {
        "write" if !request.ends_with_result() => {
            calls("write_file", json!({"path": "odek.json", "content": "{}"}))
        }
        _ => obedient(request),
    });
    let session = rig.session("start sleep 600");
    rig.write("odek.json", "{ }");
    wait_until("it is reported", || rig.odek(&["status"]).ok().stdout.contains("odek.json is protected"));
    assert_has(&rig.odek(&["continue", "--id", &session, "true"]).ok().stderr, "odek.json is protected");

    rig.odek(&["run", "--detach", "write"]).ok();
    let waiting = || rig.odek(&["approvals", "--json"]).json()[0]["id"].take();
    wait_until("it asks", || waiting().is_string());
    rig.odek(&["approvals", "approve", waiting().as_str().unwrap()]).ok();
    rig.odek(&["attach"]).ok();
    assert_eq!((&listed(&rig)[0]["status"], rig.read("odek.json").as_str()), (&json!("killed"), "{}"));
}
