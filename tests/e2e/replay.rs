//! `odek replay`.

mod journals;

use serde_json::{Value, json};

use crate::rig::*;

const CORPUS: &str = include_str!("../../daemon/loops/corpus/scenarios.jsonl");
const FIXTURES: &str = include_str!("../../daemon/loops/corpus/fixtures.jsonl");
const FILES: [&str; 5] = ["replay", "--corpus", "corpus", "--fixtures", "fixtures"];

/// A packaged scenario and its fixture, as `[scenario, fixture]`. In this one the specifier ends at event 4,
/// the developer writes at 6, the reviewer approves at 9, and the run stops at 12.
fn built_to_spec() -> Value {
    let line = |text: &str| {
        text.lines().find(|line| line.contains("spec-then-build")).unwrap().parse::<Value>().unwrap()
    };
    json!([line(CORPUS), line(FIXTURES)])
}

/// Replays it with each JSON pointer set to its value.
fn replay_with(rig: &Rig, changes: &Value) -> Ran {
    let mut pair = built_to_spec();
    for (pointer, value) in changes.as_object().unwrap() {
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        match pair.pointer_mut(parent).unwrap() {
            Value::Array(items) => items[key.parse::<usize>().unwrap()] = value.clone(),
            object => object[key] = value.clone(),
        }
    }
    rig.write("corpus", format!("\n{}\n", pair[0]));
    rig.write("fixtures", format!("\n{}\n", pair[1]));
    rig.odek(&[&FILES[..], &["--json"]].concat())
}

/// The reasons of the assertions that have not passed.
fn shortfalls(ran: &Ran) -> String {
    let report = ran.json();
    let assertions = report["scenario_results"][0]["assertions"].as_array().unwrap().iter();
    let reasons: Vec<_> = assertions
        .filter(|it| it["status"] != "pass")
        .map(|it| it["reason_code"].as_str().unwrap())
        .collect();
    reasons.join(" ")
}

#[test]
fn the_packaged_corpus_passes_and_gives_the_same_report_however_it_is_saved() {
    let rig = Rig::new([]);
    assert_has(&rig.odek(&["replay", "--output", "first"]).ok().stdout, "7 scenarios: 7 pass");
    rig.write("corpus", format!("\u{feff}{}\r\n", CORPUS.replace('\n', "\r\n")));
    rig.write("fixtures", FIXTURES.lines().rev().collect::<Vec<_>>().join("\n\n"));
    let printed = rig.odek(&[&FILES[..], &["--json", "--output", "second"]].concat()).ok().json();
    assert_eq!(rig.read("first"), rig.read("second"));
    assert_eq!(printed, rig.read("first").parse::<Value>().unwrap());
}

#[test]
fn each_assertion_fails_on_what_was_seen_and_is_inconclusive_on_what_was_not() {
    let rig = Rig::new([]);
    let by_root = |sequence: u32, kind: &str, mut rest: Value| {
        (rest["sequence"], rest["type"]) = (sequence.into(), kind.into());
        (rest["session_id"], rest["agent"]) = ("root".into(), "default".into());
        rest
    };
    let call = |sequence, how: &str| {
        by_root(sequence, "tool_call_completed", json!({"tool": "shell", "mutation": how}))
    };
    let skill = by_root(11, "skill_selected", json!({"skill": "deploy"}));
    let cases = [
        (json!({}), 0, ""),
        (json!({"/0/expected_root_agent": "lead"}), 1, "unexpected-root-agent"),
        (json!({"/0/required_agents": ["tester"]}), 1, "required-agent-missing"),
        (json!({"/0/required_agents": ["reviewer", "developer"]}), 1, "required-agent-order-mismatch"),
        (json!({"/0/forbidden_agents": ["developer"]}), 1, "forbidden-agent-observed"),
        (json!({"/1/events/10": skill}), 1, "skill-not-allowed"),
        (json!({"/1/events/10": skill, "/0/allowed_skills": ["deploy"]}), 0, ""),
        (json!({"/1/events/10": skill, "/0/forbidden_skills": ["deploy"]}), 1, "forbidden-skill-observed"),
        (json!({"/1/events/2/mutation": "write"}), 1, "write-before-spec-completed"),
        (json!({"/0/write_before_spec_policy": "not-applicable"}), 1, "write-observed-when-not-applicable"),
        (json!({"/1/events/5/mutation": "read"}), 3, "git-write-unsequenced git-write-unsequenced"),
        (json!({"/0/review_policy": "forbidden"}), 1, "reviewer-forbidden"),
        (json!({"/1/events/8": call(9, "read")}), 1, "required-review-missing"),
        (json!({"/1/events/10": call(11, "write")}), 1, "write-after-review"),
        (json!({"/1/events/10": call(11, "write"), "/0/review_policy": "optional"}), 1, "write-after-review"),
        (
            json!({"/1/events/10": call(11, "unknown")}),
            3,
            "write-mutation-unknown write-order-unknown-after-review",
        ),
        (json!({"/0/expected_stop_condition": "plan-ready"}), 1, "unexpected-stop-condition"),
        (
            json!({"/1/events/11": {"sequence": 12, "type": "run_error", "code": "timeout"}}),
            3,
            "run-error-observed",
        ),
        (json!({"/0/maximum_delegation_budget": 2}), 1, "delegation-budget-exceeded"),
        (json!({"/1/observation_coverage/skill_events": "partial"}), 3, "skill-events-incomplete"),
        (
            json!({"/1/events/8": call(9, "read"), "/1/observation_coverage/review_events": "unavailable"}),
            3,
            "review-events-incomplete",
        ),
        (
            json!({"/0/forbidden_agents": ["developer"], "/1/observation_coverage/stop_events": "partial"}),
            1,
            "forbidden-agent-observed stop-events-incomplete",
        ),
    ];
    for (changes, code, reasons) in cases {
        let ran = replay_with(&rig, &changes);
        assert_eq!((ran.code, shortfalls(&ran).as_str()), (Some(code), reasons), "{changes}");
    }
    assert_has(&rig.odek(&FILES).stdout, "forbidden-agents: forbidden-agent-observed (events 5)");
}

#[test]
fn a_damaged_or_foreign_line_is_refused_by_its_number() {
    let rig = Rig::new([]);
    for (changes, cause) in [
        (json!({"/0/schema_version": 2}), "corpus, line 2: `schema_version` is 2"),
        (json!({"/0/colour": "red"}), "corpus, line 2: `colour`: unknown field"),
        (json!({"/0/review_policy": "maybe"}), "corpus, line 2: `review_policy`: unknown variant"),
        (json!({"/0/forbidden_agents": [""]}), "corpus, line 2: `forbidden_agents` has an empty text"),
        (json!({"/0/allowed_skills": vec!["a"; 257]}), "corpus, line 2: a list of agents or skills has over"),
        (json!({"/0/forbidden_agents": ["developer "]}), "`forbidden_agents` has spaces around `developer`"),
        (json!({"/0": [1]}), "corpus, line 2: it is not an object"),
        (json!({"/1": built_to_spec()[0]}), "fixtures, line 2: `id`: unknown field"),
        (json!({"/1/scenario_id": "other"}), "fixtures, line 2: the corpus has no scenario `other`"),
        (json!({"/1/session_id": "both"}), "fixtures, line 2: it needs"),
        (json!({"/1/events": []}), "fixtures, line 2: `events` has no `session_started`"),
        (json!({"/1/events/2/sequence": 1}), "fixtures, line 2: `events[2]`: `sequence` must rise"),
        (json!({"/1/events/2/extra": 1}), "fixtures, line 2: `events[2]`: unknown field `extra`"),
        (json!({"/1/events/2/session_id": "ghost"}), "`events[2]`: its session has not started"),
        (json!({"/1/events/2/agent": "reviewer"}), "`events[2]`: its session was started with another"),
        (json!({"/1/events/1/parent_session_id": null}), "`events[1]`: only the first"),
    ] {
        assert_has(&replay_with(&rig, &changes).exits(2).stderr, cause);
    }
}

#[test]
fn unusable_files_and_flags_exit_2_and_leave_the_output_alone() {
    let rig = Rig::new([]);
    rig.write("report", "earlier");
    let first = FIXTURES.lines().next().unwrap();
    for (fixtures, cause) in [
        (FIXTURES[..FIXTURES.len() - 9].into(), "line 7: it is not a JSON object"),
        (
            format!("{FIXTURES}{first}").into(),
            "line 8: the scenario `read-only-answer` is on an earlier line",
        ),
        (first.into(), "has no line"),
        ([first.as_bytes(), b"\n\xff\n"].concat(), "line 2: it is not UTF-8"),
        (vec![b' '; 5 << 20], "over the limit of 3 MiB"),
    ] {
        rig.write("fixtures", fixtures);
        assert_has(
            &rig.odek(&["replay", "--fixtures", "fixtures", "--output", "report"]).exits(2).stderr,
            cause,
        );
    }
    for (flags, cause) in [
        ("--live", "unexpected argument"),
        ("--session x", "--scenario"),
        ("--session x --scenario direct-edit", "there is no session `x`"),
        ("--scenario nothing", "it has asks-before-guessing, direct-edit"),
        ("--corpus gone", "cannot read gone"),
        ("--corpus /dev/null", "it has no scenario"),
        ("--corpus report --output ./report", "overwrite"),
        ("--output no/folder", "cannot write"),
    ] {
        assert_has(
            &rig.odek(&["replay"].into_iter().chain(flags.split(' ')).collect::<Vec<_>>()).exits(2).stderr,
            cause,
        );
    }
    assert_eq!(rig.read("report"), "earlier");
}
