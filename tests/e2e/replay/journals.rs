//! Replay of sessions that have really run.

use super::*;

fn judge(rig: &Rig, session: &str, scenario: &str) -> Ran {
    rig.odek(&["replay", "--session", session, "--scenario", scenario, "--json"])
}

fn delegate(profile: &str) -> Reply {
    calls("delegate_tasks", json!({"tasks": [{"goal": "your part", "profile": profile}]}))
}

fn write() -> Reply {
    calls("write_file", json!({"path": "export.c", "content": "text"}))
}

fn team(replies: impl IntoIterator<Item = Reply>) -> Rig {
    let rig = Rig::new(replies);
    rig.configure(json!({"profiles": {"specifier": {}, "developer": {}, "reviewer": {}}}));
    rig
}

#[test]
fn sub_agents_are_named_by_their_profiles_and_read_from_their_own_journals() {
    let too_many =
        calls("delegate_tasks", json!({"tasks": vec![json!({"goal": "x", "profile": "reviewer"}); 9]}));
    let rig = team(
        [
            vec![too_many, delegate("specifier"), says("The spec.")],
            vec![delegate("developer"), write(), says("Built.")],
            vec![delegate("reviewer"), shell("cat export.c"), says("VERDICT: APPROVE"), says("Done.")],
        ]
        .concat(),
    );
    let id = rig.session("add the export");
    let result = judge(&rig, &id, "spec-then-build").ok().json()["scenario_results"][0].take();
    assert_eq!(result["observed_agents"], json!(["default", "specifier", "developer", "reviewer"]));
    assert_eq!(
        (&result["writes"][0]["agent"], &result["review_sequence"][0]["verdict"]),
        (&json!("developer"), &json!("approved"))
    );
    assert_eq!(shortfalls(&judge(&rig, &id, "direct-edit").exits(1)), "delegation-budget-exceeded");

    // The events that it shows are a valid fixture.
    replay_with(&rig, &json!({"/1/events": result["events"]})).ok();
    let named = |session: &str| json!({"/1": {"schema_version": 1, "scenario_id": "spec-then-build", "session_id": session}});
    replay_with(&rig, &named(&id)).ok();
    assert_has(&replay_with(&rig, &named("gone")).exits(2).stderr, "fixtures, line 2: there is no session");

    rig.odek(&["session", "delete", result["writes"][0]["session_id"].as_str().unwrap()]).ok();
    assert_has(&shortfalls(&judge(&rig, &id, "spec-then-build").exits(3)), "journal-incomplete");
}

#[test]
fn a_write_after_the_review_fails() {
    let rig = team([delegate("reviewer"), says("VERDICT: APPROVE"), write(), says("Done.")]);
    assert_eq!(
        shortfalls(&judge(&rig, &rig.session("fix it"), "reviewed-change").exits(1)),
        "write-after-review"
    );
}

#[test]
fn a_command_counts_by_its_class_and_an_answer_can_name_its_stop() {
    for (command, code, reasons) in [
        ("ls", 0, ""),
        ("touch new", 1, "write-observed-when-not-applicable"),
        ("python3 -c 'print(1)'", 3, "write-mutation-unknown"),
    ] {
        let rig = Rig::new([shell(command), says("Which ones?\nSTOP: clarification-required")]);
        assert_eq!(
            shortfalls(&judge(&rig, &rig.session("clean up"), "asks-before-guessing").exits(code)),
            reasons
        );
    }
}

#[test]
fn a_session_that_is_unfinished_failed_or_damaged_never_passes() {
    let latch = Latch::default();
    let rig = Rig::new([fails(400, "no").held_by(&latch), shell("touch new"), says("It is 80.")]);
    let id = rig.odek(&["run", "--detach", "--json", "which port?"]).ok().session_id();
    rig.model.request(0);
    assert_has(&shortfalls(&judge(&rig, &id, "read-only-answer").exits(3)), "stop-not-observed");
    latch.open();
    rig.odek(&["attach", &id]).exits(1);
    assert_eq!(shortfalls(&judge(&rig, &id, "read-only-answer").exits(3)), "run-error-observed");

    rig.odek(&["resume", &id]).ok();
    judge(&rig, &id, "read-only-answer").exits(1);
    rig.damages_journals();
    rig.write(rig.journal(&id), rig.read(rig.journal(&id)).replace("local_write", "local_wrong"));
    assert_has(&shortfalls(&judge(&rig, &id, "read-only-answer").exits(3)), "journal-incomplete");
}
