//! The plan, and the model's own questions at a terminal.

use serde_json::{Value, json};

use crate::rig::*;

fn create() -> Reply {
    calls(
        "plan",
        json!({"verb": "create", "steps": [{"id": 1, "title": "Paint the fence"}, {"id": "b", "title": "Wash the brush"}]}),
    )
}

fn slash(rig: &Rig, arguments: &[&str], lines: &str) -> Ran {
    Running::start(rig.command(&[&["repl"], arguments].concat()).stdin(std::process::Stdio::piped()))
        .feed(lines)
        .wait()
}

#[test]
fn a_plan_changes_all_or_nothing_and_outlasts_a_crash() {
    let rig = Rig::new([
        create(),
        calls(
            "plan",
            json!({"verb": "update", "updates": [{"id": "b", "status": "done"}, {"id": "c", "status": "done"}]}),
        ),
        calls("plan", json!({"verb": "complete", "step_id": "1"})),
        says("half"),
        calls("plan", json!({"verb": "get"})),
        says("known"),
    ]);
    rig.odek(&["run", "--session", "--events-jsonl", "events", "go"]).ok();
    rig.kill_daemon();
    rig.odek(&["continue", "and?"]).ok();
    let results = rig.model.last_request().tool_results();
    assert_has(&results[1], "Nothing was changed: there is no step `c`");
    assert_eq!(
        results[3],
        "[Current plan: 1 of 2 done]\n1 [done] Paint the fence\nb [pending] Wash the brush"
    );
    let events = rig.read("events");
    let events = events
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|event| event["type"].as_str().unwrap().starts_with("plan_"));
    assert_eq!(
        events.map(|event| event["data"].clone()).collect::<Vec<_>>(),
        [
            json!({"steps": 2, "version": 1}),
            json!({"steps": 2, "version": 2, "done": 1, "in_progress": 0, "blocked": 0, "pending": 1})
        ]
    );
}

#[test]
fn a_plan_outlasts_compaction() {
    let replies = [create()]
        .into_iter()
        .chain((0..12).map(|number| shell(&format!("seq {number} 2000"))))
        .chain([says("done")]);
    let rig = Rig::new(replies);
    rig.configure(json!({"llm": {"context_window": 16_000}}));
    rig.odek(&["run", "--no-compaction", "go"]).ok();
    let recap = rig.model.last_request().said_by("user").remove(0);
    assert_has(&recap, "Earlier messages were removed");
    assert_has(&recap, "[Current plan: 0 of 2 done]\n1 [pending] Paint the fence");
}

#[test]
fn planning_can_be_switched_off() {
    let rig = Rig::scripted(|_| says("done"));
    for (flags, is_offered) in [(&[][..], true), (&["--no-planning"], false)] {
        rig.odek(&[&["run", "go"], flags].concat()).ok();
        assert_eq!(rig.model.last_request().tool_names().contains(&"plan"), is_offered);
    }
}

#[test]
fn plans_are_made_listed_resumed_and_deleted_by_command() {
    let rig = Rig::new([create(), says("planned"), says("going on")]);
    let shown = slash(&rig, &[], "/plan paint\n/plan\n/new\n/plans\n/plan_resume paint-the-fence\n/plan_resume\n/plan_delete paint-the-fence\n/plans\n").ok().stdout;
    for part in [
        "☐ Wash the brush",
        "paint-the-fence: 0 of 2 done",
        "Back in the conversation",
        "going on",
        "There are no plans",
    ] {
        assert_has(&shown, part);
    }
    let said = rig.model.last_request().said_by("user");
    assert!(
        said[0].ends_with("do not start on it yet:\n\npaint") && said[1] == "Go on with your plan.",
        "{said:?}"
    );
    slash(&rig, &[], "/plan_view other\n").fails_with("no plan `other`");
}

#[test]
fn the_model_can_ask_at_a_terminal_and_nowhere_else() {
    let rig = Rig::new([
        calls("clarify", json!({"question": "Which colour?", "choices": ["Red", "Sky Blue"]})),
        says("so be it"),
        says("alone"),
    ]);
    let mut terminal = rig.terminal(&["run", "paint"]);
    assert_has(&terminal.until("Your answer: "), "2. Sky Blue");
    terminal.type_line("2");
    assert_eq!(terminal.finish().ok().stdout, "so be it\n");
    assert!(rig.model.last_request().said_by("user")[1].ends_with("] Sky Blue"));
    rig.odek(&["run", "paint"]).ok();
    assert!(!rig.model.last_request().tool_names().contains(&"clarify"));
}
