//! The chain of tool calls and decisions.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::rig::*;

/// Each run leaves five records: two calls allowed, their results, and a denial.
fn audited() -> (Rig, PathBuf) {
    let rig = Rig::scripted(|request| match request.tool_results().len() {
        0 => shell("echo One"),
        1 => shell("git reset --hard"),
        2 => calls("read_file", json!({"path": "missing"})),
        _ => says("done"),
    });
    rig.odek(&["run", "go"]).ok();
    let log = rig.odek_home().join("audit/000000000001.v1.jsonl");
    (rig, log)
}

#[test]
fn every_call_and_decision_can_be_found_and_an_unsaved_runs_by_their_programs() {
    let (rig, _) = audited();
    let mut terminal = rig.terminal(&["run", "--session", "go"]);
    terminal.answer("g");
    terminal.finish().ok();
    let search = |more: &[&str], field: &str| {
        let found = rig.odek(&[&["audit", "search", "--json"], more].concat()).ok().json();
        found
            .as_array()
            .unwrap()
            .iter()
            .map(|record| record[field].as_str().unwrap_or("-"))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        search(&[], "event"),
        "allowed result denied allowed result allowed result asked granted answered allowed result allowed result"
    );
    assert_eq!(search(&["GIT"], "event"), "denied asked granted allowed");
    assert_eq!(search(&["git", "hard"], "event"), "asked granted allowed");
    assert_eq!(search(&["--event", "allowed", "--tool", "shell", "--limit", "2"], "by"), "policy user");
    assert_has(&rig.odek(&["audit", "search", "one"]).ok().stdout, "echo One");
    assert_has(&rig.odek(&["audit", "verify"]).ok().stdout, "whole: 14 records");
}

#[test]
fn an_edited_removed_moved_or_cut_off_record_is_found_and_stays_found() {
    type Damage = fn(&mut Vec<String>);
    let cases: [(Damage, u64, &str); 5] = [
        (|lines| lines[2] = lines[2].replace("denied", "allowed"), 3, "edited"),
        (|lines| drop(lines.remove(1)), 2, "removed"),
        (|lines| lines.swap(0, 1), 1, "moved"),
        (|lines| drop(lines.pop()), 5, "cut off"),
        (Vec::clear, 1, "cut off"),
    ];
    for ((damage, first_bad, word), restarts) in
        cases.into_iter().flat_map(|case| [(case, false), (case, true)])
    {
        let (rig, log) = audited();
        if restarts {
            rig.odek(&["daemon", "stop"]).ok();
        }
        let mut lines: Vec<_> = rig.read(&log).split_inclusive('\n').map(str::to_owned).collect();
        damage(&mut lines);
        std::fs::rename(rig.write("edited", lines.concat()), &log).unwrap();
        assert_has(&rig.odek(&["audit", "verify"]).exits(1).stdout, word);
        rig.odek(&["run", "go"]).ok();
        assert_eq!(rig.odek(&["audit", "verify", "--json"]).exits(1).json()["first_bad"], first_bad);
        assert_eq!(rig.read(&log).lines().count(), lines.len() + 5);
    }
}

#[test]
fn a_crash_in_mid_record_is_no_tampering() {
    let (rig, log) = audited();
    rig.kill_daemon();
    rig.write(&log, rig.read(&log) + "{\"seq\":6,\"at");
    rig.odek(&["audit", "verify"]).ok();
    rig.odek(&["run", "go"]).ok();
    assert_eq!(rig.odek(&["audit", "verify", "--json"]).ok().json()["verified"], 10);
}

#[test]
fn a_lost_anchor_is_found_and_a_log_that_was_replaced_whole_by_a_noted_head() {
    let (rig, log) = audited();
    let head = rig.odek(&["audit", "verify", "--json"]).json()["head"].take();
    let verify = ["audit", "verify", "--head", head.as_str().unwrap()];
    rig.odek(&["run", "go"]).ok();
    rig.odek(&verify).ok();
    rig.odek(&["daemon", "stop"]).ok();
    std::fs::remove_file(rig.odek_home().join("audit-anchor.json")).unwrap();
    assert_has(&rig.odek(&["audit", "verify"]).exits(1).stdout, "anchor");
    std::fs::remove_file(log).unwrap();
    rig.odek(&["run", "go"]).ok();
    assert_has(&rig.odek(&verify).exits(1).stdout, "none has the given head");
}

#[test]
fn old_files_expire_without_passing_for_tampering_and_a_removed_one_is_still_found() {
    let (rig, first) = audited();
    let age = |path: &PathBuf| fs::File::open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let sweep = |flags: &[&str]| {
        rig.odek(&[&["cleanup", "--json"], flags].concat()).ok().json()["audit_files"].clone()
    };
    assert_eq!(sweep(&[]), 0);
    age(&first);
    assert_eq!((sweep(&["--dry-run"]), first.exists()), (1.into(), true));
    assert_eq!((sweep(&[]), first.exists()), (1.into(), false));
    rig.kill_daemon();
    rig.odek(&["audit", "verify"]).ok();
    let second = fs::read_dir(first.parent().unwrap()).unwrap().next().unwrap().unwrap().path();
    fs::write(&second, "").unwrap();
    age(&second);
    assert_eq!(sweep(&[]), 0);
    rig.odek(&["audit", "verify"]).exits(1);
}
