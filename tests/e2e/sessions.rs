//! Saved sessions: continuing, listing, showing, trimming and deleting them.

use std::fs;

use serde_json::{Value, json};

use crate::rig::*;

fn echoing() -> Rig {
    Rig::scripted(|request| says(&format!("re {}", request.said_by("user").pop().unwrap())))
}

fn listed(rig: &Rig) -> Vec<String> {
    let sessions = rig.odek(&["session", "list", "--all", "--json"]).ok().json();
    sessions.as_array().unwrap().iter().map(|session| session["id"].as_str().unwrap().to_owned()).collect()
}

fn roles(rig: &Rig, id: &str) -> Vec<Value> {
    let shown = rig.odek(&["session", "show", id, "--json"]).ok().json();
    shown["messages"].as_array().unwrap().iter().map(|message| message["role"].clone()).collect()
}

#[test]
fn a_bare_continue_takes_this_directorys_latest_saved_session() {
    let mut rig = echoing();
    rig.odek(&["continue", "x"]).fails_with("has no saved session");
    rig.session("older");
    rig.session("newer");
    rig.odek(&["run", "unsaved"]).ok();
    let here = std::mem::replace(&mut rig.work, rig.home.clone());
    rig.session("elsewhere");
    rig.work = here;
    rig.odek(&["continue", "more"]).ok();
    assert_eq!(rig.model.last_request().said_by("user"), ["newer", "more"]);
    assert_eq!(rig.model.last_request().said_by("assistant"), ["re newer"]);
}

#[test]
fn a_session_keeps_its_workspace_model_prompt_and_tools() {
    let mut rig = Rig::new([says("one"), shell("pwd"), says("two"), says("three")]);
    let flags = [
        "run",
        "--session",
        "--json",
        "--model",
        "special",
        "--system",
        "Be brief.",
        "--no-tool",
        "patch",
        "go",
    ];
    let id = rig.odek(&flags).ok().session_id();
    rig.configure(json!({"model": "other"}));
    let workspace = std::mem::replace(&mut rig.work, rig.home.clone());
    assert_has(&rig.odek(&["continue", "where?", "--id", &id]).ok().stderr, "this session works in");
    let request = rig.model.last_request();
    assert_eq!((request.body["model"].as_str(), request.system()), (Some("special"), "Be brief.".into()));
    assert!(!request.tool_names().contains(&"patch"));
    assert_eq!(request.tool_results(), [format!("{}\n", workspace.display())]);

    rig.odek(&["continue", "--id", &id, "--model", "third", "--no-tool", "glob", "go"]).ok();
    assert_eq!(rig.model.last_request().body["model"], "third");
    assert_eq!(
        rig.model.last_request().tool_names(),
        [
            "shell",
            "read_file",
            "write_file",
            "search_files",
            "bg_start",
            "bg_list",
            "bg_status",
            "bg_output",
            "bg_stop",
            "schedule",
            "delegate_tasks",
            "plan",
            "web_fetch",
            "http_request",
            "memory",
            "session_search",
            "skill_save"
        ]
    );
}

#[test]
fn the_list_is_newest_first_and_says_when_there_are_more() {
    let rig = echoing();
    let [first, second] = ["first\ntask", "second"].map(|task| rig.session(task));
    rig.odek(&["continue", "--id", &first, "again"]).ok();
    assert_eq!(listed(&rig), [first.as_str(), &second]);
    let ran = rig.odek(&["session", "list", "--limit", "1"]).ok();
    let row: Vec<_> = ran.stdout.lines().nth(2).unwrap().split_whitespace().collect();
    assert_eq!(row, [&first, "2", "mock", "first", "task"]);
    assert_has(&ran.stderr, "--all");
}

#[test]
fn a_transcript_shows_every_part_and_its_references() {
    let rig = Rig::new([shell("printf '的%.0s' $(seq 300)"), says("counted"), says("ok")]);
    rig.odek(&["run", "--session", "--external-ref", "ci=https://ci.test/1", "count"]).ok();
    rig.odek(&[
        "continue",
        "--external-ref",
        "ci=https://ci.test/1",
        "--external-ref",
        "kind=pr,uri=7,created_by=bot",
        "x",
    ])
    .ok();
    let shown = rig.odek(&["session", "show"]).ok().stdout;
    for part in [
        "Turns:   2",
        "[SYSTEM]",
        "[USER Turn 2]",
        "[TOOL CALL: shell]",
        "[TOOL RESULT: shell]",
        "的…",
        "counted",
    ] {
        assert_has(&shown, part);
    }
    let refs = rig.odek(&["session", "show", "--json"]).ok().json()["external_refs"].clone();
    assert_eq!(
        (refs.as_array().unwrap().len(), &refs[0]["created_by"], &refs[1]["uri"]),
        (2, &json!("cli"), &json!("7"))
    );
}

#[test]
fn a_reference_needs_a_session_and_a_valid_form() {
    let rig = echoing();
    assert_has(&rig.odek(&["run", "--external-ref", "ci=x", "go"]).ok().stderr, "not kept without --session");
    rig.odek(&["run", "--external-ref", "nonsense", "go"]).fails_with("KIND=URI");
}

#[test]
fn trimming_to_any_length_leaves_a_conversation_that_a_provider_accepts() {
    let rig = Rig::scripted(|request| match request.messages().last().unwrap()["role"].as_str() {
        Some("user") => calls_all([("glob", json!({"pattern": "a"})), ("glob", json!({"pattern": "b"}))]),
        _ => says("done"),
    });
    for keep in 2..=11 {
        let id = rig.session("one");
        rig.odek(&["continue", "two"]).ok();
        rig.odek(&["session", "trim", &id, &keep.to_string()]).ok();
        let left = roles(&rig, &id);
        assert!(left.len() <= keep + 1 && left[..2] == ["system", "user"], "{keep}: {left:?}");
        assert_eq!(left.len() == 11, keep >= 10);
        rig.odek(&["continue", "three"]).ok();
    }
    rig.odek(&["session", "trim", &listed(&rig)[0], "1"]).fails_with("fewer than 2");
}

#[test]
fn deleting_removes_everything_that_was_said() {
    let rig = echoing();
    let [doomed, kept] = ["private-words", "other"].map(|task| rig.session(task));
    rig.odek(&["session", "delete", &doomed]).ok();
    assert_eq!(listed(&rig), [kept]);
    rig.odek(&["daemon", "stop"]).ok();
    assert!(rig.stored_with("private-words").is_empty());
    for id in [doomed.as_str(), "../config", ""] {
        rig.odek(&["session", "delete", id]).fails_with("there is no session");
    }
}

#[test]
fn cleanup_deletes_by_age_and_spares_what_is_running() {
    let rig = Rig::new([says("a"), says("b"), says("never").held_by(&Latch::default())]);
    rig.session("a");
    rig.session("b");
    let running = rig.odek(&["run", "--detach", "--json", "c"]).ok().session_id();
    for days in ["1", "4000000000"] {
        assert_eq!(rig.odek(&["session", "cleanup", days, "--json"]).ok().json()["deleted"], 0);
    }
    assert_eq!(
        rig.odek(&["session", "cleanup", "0"]).ok().stdout,
        "Deleted 2 sessions; kept 1 still running\n"
    );
    assert_eq!(listed(&rig), [running]);
    rig.odek(&["cancel"]).ok();
}

#[test]
fn a_lost_or_ruined_index_is_rebuilt_from_the_journals() {
    let rig = echoing();
    let ids = ["a", "b"].map(|task| rig.session(task));
    let state = rig.odek_home().join("state");
    let ruins: [&dyn Fn(); 3] = [
        &|| fs::remove_dir_all(&state).unwrap(),
        &|| fs::write(state.join("db"), vec![0xAB; 1 << 16]).unwrap(),
        &|| fs::write(state.join("conf"), "nonsense, and long enough to be parsed").unwrap(),
    ];
    for ruin in ruins {
        rig.odek(&["daemon", "stop"]).ok();
        ruin();
        assert_eq!(listed(&rig), [ids[1].as_str(), &ids[0]]);
    }
}
