//! `odek state`.

mod reviews;

use serde_json::{Value, json};

use crate::loops::{CONTRACT, listed, state_file};
use crate::rig::*;

const OPENING: &str = "--contract contract.md --git-baseline abc123 --planned-iterations 3";

/// The verb and its flags are split at spaces.
fn state(rig: &Rig, line: &str) -> Ran {
    let words: Vec<_> = line.split(' ').collect();
    rig.odek(&[&["state"], &words[..], &["--root", ".", "--slug", "task"]].concat())
}

fn act(rig: &Rig, session: &str, action: &str, line: &str) -> Ran {
    state(rig, &format!("{line} --session-id {session} --action-id {action}"))
}

pub fn attest(rig: &Rig, session: &str) -> Ran {
    state(
        rig,
        &format!(
            "attest-review --reviewer-session-id {session} --reviewer-agent reviewer --reviewer-verdict APPROVE"
        ),
    )
}

/// With a loop that `ann` holds.
fn held(rig: Rig) -> Rig {
    rig.write("contract.md", CONTRACT);
    act(&rig, "ann", "open", &format!("init {OPENING}")).ok();
    act(&rig, "ann", "take", "resume --contract contract.md").ok();
    rig
}

#[test]
fn a_loop_moves_forward_within_its_plan_under_one_lease() {
    let rig = held(Rig::new([]));
    act(&rig, "bob", "b1", "resume").fails_with("loop_locked");
    act(&rig, "bob", "b2", "record --iteration 1").fails_with("lease_mismatch");
    act(&rig, "bob", "b3", "release").fails_with("lease_mismatch");
    let recorded =
        act(&rig, "ann", "a1", "record --iteration 2 --completed-step tests --blocking-cause null --json")
            .json();
    assert_eq!(
        (&recorded["status"], &recorded["last_completed_step"], &recorded["blocking_cause"]),
        (&json!("running"), &json!("tests"), &Value::Null)
    );
    act(&rig, "ann", "a2", "record --iteration 1").fails_with("iteration_regression");
    act(&rig, "ann", "a3", "record --iteration 4").fails_with("iteration_budget_exceeded");
    assert_eq!(act(&rig, "ann", "a4", "release").json()["status"], "paused");

    rig.write("contract.md", "Less.");
    act(&rig, "bob", "b4", "resume").fails_with("contract_mismatch");
    rig.write("moved.md", CONTRACT);
    assert_eq!(act(&rig, "bob", "b5", "resume --contract moved.md").json()["lease"]["session_id"], "bob");
    assert_eq!(listed(&rig)["kind"], "manual");
    rig.odek(&["loop", "start", "task"]).fails_with("loop_locked");
    rig.odek(&["state", "inspect", "--slug", "task"]).fails_with("--root");
    rig.odek(&["state", "inspect", "--root", ".", "--slug", "other"]).fails_with("state_missing");
}

#[test]
fn an_action_that_is_sent_again_changes_nothing() {
    let rig = held(Rig::new([]));
    act(&rig, "ann", "a1", "record --iteration 1").ok();
    let history = state_file(&rig, ".history.jsonl");
    let before = rig.read(&history);
    for (action, line) in
        [("open", &*format!("init {OPENING}")), ("take", "resume"), ("a1", "record --iteration 1")]
    {
        assert_eq!(act(&rig, "ann", action, line).ok().json()["last_action_id"], "a1");
    }
    act(&rig, "ann", "a1", "record --iteration 2").fails_with("action_conflict");
    act(&rig, "ann", "again", &format!("init {OPENING}")).fails_with("state_exists");
    assert_eq!(rig.read(&history), before);
}

#[test]
fn a_lease_runs_out_and_then_only_one_of_many_gets_it() {
    let rig = held(Rig::new([]));
    act(&rig, "ann", "shorten", "resume --lease 1s").ok();
    wait_until("the lease runs out", || state(&rig, "repair").code == Some(0));
    act(&rig, "ann", "late", "record --iteration 1").fails_with("lease_expired");
    let rivals = ["a", "b", "c", "d", "e"].map(|id| {
        rig.spawn(&[
            "state",
            "resume",
            "--root",
            ".",
            "--slug",
            "task",
            "--session-id",
            id,
            "--action-id",
            id,
        ])
    });
    assert_eq!(rivals.map(|rival| rival.wait().code).iter().filter(|code| **code == Some(0)).count(), 1);
    state(&rig, "repair").fails_with("loop_locked");
    assert_eq!(state(&rig, "repair --release-lock").json()["lease"], Value::Null);
}

#[test]
fn a_damaged_or_foreign_history_is_refused_with_its_line_and_left_as_it_is() {
    let rig = held(Rig::new([]));
    act(&rig, "ann", "a1", "record --iteration 1 --status paused").ok();
    let history = state_file(&rig, ".history.jsonl");
    let good = rig.read(&history);
    let lines: Vec<_> = good.split_inclusive('\n').collect();
    for (bad, cause) in [
        ([lines[0], "{oops\n", lines[2]].concat(), "line 2: it is not a JSON object"),
        ([lines[0], lines[2]].concat(), "line 2: it has the sequence number 3"),
        (
            good.replace("\"current_iteration\":1", "\"current_iteration\":0"),
            "line 3: its state does not follow",
        ),
        (good.replace("paused", "completed"), "line 3: its action is not allowed (review_evidence_required"),
        (good.replace("\"task\"", "\"other\""), "line 1: it belongs to `other`"),
        (good.replace("\"schema_version\":3", "\"schema_version\":9"), "line 1: `schema_version` is 9"),
        (String::new(), "line 1"),
    ] {
        rig.write(&history, &bad);
        state(&rig, "inspect").fails_with(cause);
        state(&rig, "repair --release-lock --truncate-tail").fails_with(cause);
        act(&rig, "ann", "a2", "release").fails_with(cause);
        rig.odek(&["loop", "start", "task"]).fails_with(cause);
        assert_eq!((rig.read(&history), &listed(&rig)["status"]), (bad, &json!("damaged")));
    }
    rig.odek(&["loop", "remove", "task"]).ok();
    act(&rig, "ann", "open", &format!("init {OPENING}")).ok();
}

#[test]
fn repair_rebuilds_the_snapshot_and_drops_a_torn_line_only_when_told_to() {
    let rig = held(Rig::new([]));
    let (history, snapshot) = (state_file(&rig, ".history.jsonl"), state_file(&rig, ".json"));
    let earlier = rig.read(&snapshot);
    act(&rig, "ann", "a1", "release").ok();
    let good = rig.read(&snapshot);
    let status_line = good.lines().position(|line| line.contains("paused")).unwrap() + 1;
    for (bad, cause) in [
        (earlier, "snapshot_stale".to_owned()),
        (good.replace("paused", "completed"), format!("task.json, line {status_line}: it does not agree")),
        (good.replace("paused", "napping"), format!("line {status_line}: `status`: unknown variant")),
        ("[]".into(), "state_corrupt".into()),
    ] {
        rig.write(&snapshot, &bad);
        act(&rig, "ann", "a2", "resume").fails_with(&cause);
        assert_eq!(rig.read(&snapshot), bad);
        state(&rig, "repair").ok();
        assert_eq!(rig.read(&snapshot), good);
    }
    let whole = rig.read(&history);
    rig.write(&history, whole.clone() + "{\"schema_ver");
    state(&rig, "inspect").fails_with("line 4: it is cut short");
    state(&rig, "repair").fails_with("--truncate-tail");
    state(&rig, "repair --truncate-tail").ok();
    assert_eq!(rig.read(&history), whole);
}

#[test]
fn migrate_takes_an_older_snapshots_progress_but_not_its_claim_to_be_completed() {
    let rig = Rig::new([]);
    rig.write("contract.md", CONTRACT);
    let old = json!({"schema_version": 1, "slug": "task", "git_baseline": "old", "status": "completed", "current_iteration": 2});
    let write = |more: Value| {
        let mut changed = old.clone();
        changed.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        rig.write(".opencode/loops/task.json", format!("{changed:#}"));
    };
    let migrate = || act(&rig, "ann", "m", &format!("migrate {OPENING} --approval-status approved"));
    for (more, cause) in [
        (json!({"slug": "other"}), "line 3: it belongs to the loop `other`"),
        (json!({"schema_version": 7}), "`schema_version` is 7"),
        (json!({"current_iteration": "two"}), "line 6: `current_iteration`"),
        (json!({"lease": {"session_id": "bob"}}), "line 7: its lease is held"),
        (json!({"contract_hash": "sha256:00"}), "contract_mismatch"),
        (json!({"current_iteration": null}), "line 6: it has no `current_iteration`"),
        (json!({"current_iteration": 5}), "iteration_budget_exceeded"),
    ] {
        write(more);
        migrate().fails_with(cause);
    }
    write(json!({}));
    act(&rig, "ann", "m", &format!("migrate {OPENING}")).fails_with("approval_required");
    assert_eq!(listed(&rig), Value::Null);
    let new = migrate().ok().json();
    assert_eq!(
        (&new["status"], &new["current_iteration"], &new["git_baseline"]),
        (&json!("paused"), &json!(2), &json!("old"))
    );
    assert_eq!(migrate().ok().json(), new);
}
