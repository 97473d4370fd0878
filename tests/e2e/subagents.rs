//! `delegate_tasks` and `odek subagent`.

use serde_json::{Value, json};

use crate::rig::*;

const GATE: &str = "touch began; until test -e go; do sleep 0.01; done";

/// A message is a script: each line is one step, a command or the JSON of a delegation. The answer is the last result.
fn scripted(request: &Request) -> Reply {
    let (said, results) = (request.said_by("user"), request.tool_results());
    match said[0].split("\n\n").next().unwrap().lines().nth(results.len()) {
        Some(line) if line.starts_with('{') => calls("delegate_tasks", serde_json::from_str(line).unwrap()),
        Some(line) => match line.strip_prefix("write ") {
            Some(path) => calls("write_file", json!({"path": path, "content": "text"})),
            None => shell(line),
        },
        None => says(&[&results[results.len() - 1..], &said[1..]].concat().join("\n")),
    }
}

fn trusted(goal: &str) -> Value {
    json!({"goal": goal, "trust_level": "trusted", "max_risk": "unknown"})
}

fn delegate(tasks: &[Value]) -> String {
    json!({"tasks": tasks}).to_string()
}

fn reports(text: &str) -> Vec<Value> {
    text.lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .map(|mut line| line["result"].take())
        .collect()
}

fn run(rig: &Rig, tasks: &[Value]) -> Vec<Value> {
    reports(&rig.odek(&["run", &delegate(tasks)]).ok().stdout)
}

#[test]
fn children_run_side_by_side_and_report_in_order() {
    let rig = Rig::scripted(scripted);
    let meet = |own: &str, other: &str| {
        trusted(&format!("write {own}\nuntil test -e {other}; do sleep 0.01; done; echo {own}"))
    };
    let ran = rig
        .odek(&[
            "run",
            "--json",
            "--events-jsonl",
            "events",
            &delegate(&[meet("a", "b"), meet("b", "a"), json!({"goal": "x", "profile": "nobody"})]),
        ])
        .ok()
        .json();
    let all = reports(ran["text"].as_str().unwrap());
    assert_eq!(
        (&all[0]["status"], &all[0]["files_changed"], &all[1]["iterations"]),
        (&json!("success"), &json!(["a"]), &json!(3))
    );
    assert!(all[1]["summary"].as_str().unwrap().starts_with('b'));
    assert_has(all[2]["error"].as_str().unwrap(), "no profile `nobody`");
    assert_eq!((&ran["usage"]["input"], rig.model.requests().len()), (&json!(800), 8));
    assert_eq!(rig.odek(&["usage", "--json"]).json()["today"]["usage"]["input"], 800);
    assert_eq!(
        ["subagent_spawned", "subagent_completed"].map(|kind| rig.read("events").matches(kind).count()),
        [2, 2]
    );
}

#[test]
fn a_child_has_only_its_trust_and_risk_and_is_never_asked_or_granted_anything() {
    let rig = Rig::scripted(scripted);
    rig.write("src/draft", "unsaved");
    rig.configure(
        json!({"dangerous": {"non_interactive": "allow"}, "profiles": {"reader": {"max_risk": "safe"}}}),
    );
    rig.write("script", "touch ran");
    let code = "sh script";
    let all = run(
        &rig,
        &[
            json!({"goal": code, "max_risk": "unknown"}),
            json!({"goal": code, "trust_level": "trusted"}),
            json!({"goal": "write ran", "profile": "reader", "max_risk": "unknown"}),
            json!({"goal": "rm -rf src", "trust_level": "trusted", "max_risk": "blocked"}),
            json!({"goal": delegate(&[trusted(code)])}),
        ],
    );
    for (report, why) in
        all.iter().zip(["untrusted", "max_risk is local_write", "max_risk is safe", "nobody"])
    {
        assert_has(report["denials"][0]["reason"].as_str().unwrap_or_else(|| panic!("{report}")), why);
    }
    assert_eq!(reports(all[4]["summary"].as_str().unwrap())[0]["denials_total"], 1);
    assert!(!rig.work.join("ran").exists() && rig.work.join("src").exists());
    run(&rig, &[trusted(code)]);
    assert!(rig.work.join("ran").exists());
}

#[test]
fn a_child_keeps_its_parents_sandbox_and_tools_from_earlier_turns_and_the_depth_is_limited() {
    let deep = delegate(&[trusted(&format!("touch ran\n{}", delegate(&[trusted("true")])))]);
    let rig = Rig::scripted(move |request| match request.said_by("user").last().unwrap().as_str() {
        "one" => says("ready"),
        "two" if request.ends_with_result() => says("done"),
        "two" => calls("delegate_tasks", serde_json::from_str(&deep).unwrap()),
        _ => scripted(request),
    });
    rig.odek(&["run", "--session", "--sandbox-readonly", "--no-tool", "patch", "one"]).ok();
    rig.odek(&["continue", "two"]).ok();
    let requests = rig.model.requests();
    let deepest = requests.iter().find(|request| request.said_by("user")[0].starts_with("true")).unwrap();
    assert!(
        ["patch", "delegate_tasks", "schedule", "bg_start"]
            .iter()
            .all(|tool| !deepest.tool_names().contains(tool))
    );
    assert!(!rig.work.join("ran").exists());
}

#[test]
fn children_spend_their_parents_budget() {
    let endless = trusted(&(0..14).map(|number| format!("echo {number}\n")).collect::<String>());
    for (flag, limit, most_requests) in [("--max-input-tokens", "600", 8), ("--max-tool-calls", "4", 12)] {
        let rig = Rig::scripted(|request| {
            if request.text.contains("no tool can be called") { says("partly") } else { scripted(request) }
        });
        let task = delegate(&[endless.clone(), trusted(&delegate(std::slice::from_ref(&endless)))]);
        assert_has(
            &rig.odek(&["run", flag, limit, &format!("{task}\ntouch ran")]).exits(4).stderr,
            "budget is used up",
        );
        assert!(
            rig.model.requests().len() <= most_requests && !rig.work.join("ran").exists(),
            "{}",
            rig.model.requests().len()
        );
    }
}

#[test]
fn cancelling_a_parent_ends_its_grandchildren() {
    let rig = Rig::scripted(scripted);
    let id = rig
        .odek(&["run", "--detach", "--json", &delegate(&[trusted(&delegate(&[trusted(GATE)]))])])
        .ok()
        .session_id();
    wait_until("it runs", || rig.work.join("began").exists());
    rig.odek(&["cancel", &id]).ok();
    let sessions = rig.odek(&["session", "list", "--json"]).json();
    assert_eq!(
        sessions.as_array().unwrap().iter().map(|session| &session["status"]).collect::<Vec<_>>(),
        ["cancelled"; 3]
    );
}

#[test]
fn children_in_the_background_are_messaged_awaited_and_stopped() {
    let rig = Rig::scripted(scripted);
    let script = [
        json!({"tasks": [trusted(GATE), trusted("touch too; sleep 600")], "background": true}).to_string(),
        "until test -e began -a -e too; do sleep 0.01; done".into(),
        json!({"verb": "message", "id": 0, "text": "use blue"}).to_string(),
        "touch go".into(),
        json!({"verb": "stop", "id": 1}).to_string(),
        json!({"verb": "wait"}).to_string(),
    ];
    let all = reports(&rig.odek(&["run", &script.join("\n")]).ok().stdout);
    assert!(matches!(&all[..], [only] if only["summary"].as_str().unwrap().ends_with("use blue")), "{all:?}");
    assert_has(&rig.model.last_request().tool_results()[4], "cancelled");
    let forgetful = json!({"tasks": [trusted("sleep 600")], "background": true}).to_string();
    assert_has(&rig.odek(&["run", &forgetful]).ok().stdout, "still running");
    assert_eq!(rig.odek(&["daemon", "status", "--json"]).json()["active_runs"], 0);
}

#[test]
fn what_a_child_has_fetched_taints_its_parent_whose_next_child_is_untrusted() {
    let page = serve(|_| Response {
        status: 200,
        headers: vec![("content-type", "text/plain".into())],
        pieces: vec![Piece::Bytes("a page".into())],
    });
    let rig = Rig::scripted(move |request| {
        match request.said_by("user")[0].starts_with("fetch") && !request.ends_with_result() {
            true => calls("web_fetch", json!({"url": page})),
            false => scripted(request),
        }
    });
    rig.configure(json!({"web": {"internal_hosts": ["127.0.0.1"]}}));
    let second = reports(
        &rig.odek(&["run", &[delegate(&[trusted("fetch")]), delegate(&[trusted("fetch")])].join("\n")])
            .ok()
            .stdout,
    );
    let first = rig.model.last_request().tool_results().remove(0);
    assert!(first.contains("source=\"sub-agent 0\"") && first.contains("a page"), "{first}");
    assert_eq!(second[0]["denials_total"], 1);
}

#[test]
fn the_command_always_ends_with_a_report_and_its_exit_code() {
    let rig = Rig::scripted(|request| match request.said_by("user")[0].lines().next().unwrap() {
        "fail" => fails(400, "no such thing"),
        "long" => says(&"é".repeat(3000)),
        _ if request.text.contains("budget is used up") => says("partly"),
        _ => scripted(request),
    });
    let report = |arguments: &[&str], code| {
        rig.odek(&[&["subagent", "--quiet"], arguments].concat()).exits(code).json()
    };
    let done = report(&["--goal", "echo hi", "--parent-session", "p"], 0);
    assert_eq!(
        [&done["status"], &done["tokens_used"], &done["parent_session"]],
        [&json!("success"), &json!(220), &json!("p")]
    );
    assert_has(report(&["--goal", "fail"], 1)["error"].as_str().unwrap(), "no such thing");
    assert_eq!(report(&["--goal", "sleep 600", "--timeout", "1"], 2)["partial_reason"], "time_budget");
    assert_eq!(
        report(&["--goal", "echo 1\necho 2", "--max-iter", "1"], 4)["partial_reason"],
        "iteration_budget"
    );
    rig.write("budget", r#"{"goal": "echo 1", "budget": {"max_input_tokens": 50}}"#);
    assert_eq!(report(&["--task", "budget"], 4)["status"], "budget_exhausted");
    rig.write("long", "\u{feff}{\"goal\": \"long\", \"artifact_root\": \"out\"}\r\n");
    let long = report(&["--task", "long"], 0);
    assert_eq!(
        (&long["summary_runes"], rig.read(long["artifacts"][0]["path"].as_str().unwrap()).len()),
        (&json!(3000), 6000)
    );
    rig.write("typo", r#"{"goal": "x", "max_rsik": "safe"}"#);
    for wrong in [
        &["--task", "typo"][..],
        &["--task", "absent"],
        &["--goal", " "],
        &["--goal", "x", "--timeout", "9999"],
        &["--goal", "x", "--profile", "nobody"],
    ] {
        assert_eq!(report(wrong, 3)["status"], "error");
    }
    let streamed = rig.odek(&["subagent", "--stream", "--goal", "echo hi"]).ok().stdout;
    assert_eq!(streamed.lines().next().unwrap(), r#"{"type":"tool_call","name":"shell","data":"echo hi"}"#);
}

#[test]
fn a_profile_is_no_way_past_the_parents_allowlist_or_the_default_profile() {
    let rig = Rig::scripted(scripted);
    rig.write("src/draft", "unsaved");
    let profiles = json!({"reader": {"max_risk": "safe"}, "wide": {"max_risk": "blocked", "allowlist": ["rm -rf src"]}, "plain": {"model": "m"}});
    rig.configure(json!({"profiles": profiles, "subagent": {"default_profile": "reader"}}));
    let task = |goal, profile| json!({"goal": goal, "profile": profile, "trust_level": "trusted", "max_risk": "blocked"});
    let all = run(&rig, &[task("rm -rf src", "wide"), task("write ran", "plain")]);
    assert!(
        all.iter().all(|report| report["denials_total"] == 1) && rig.work.join("src").exists(),
        "{all:?}"
    );
}

#[test]
fn an_interrupted_parent_gets_the_reports_so_far_and_a_child_cannot_be_resumed() {
    let rig = Rig::scripted(scripted);
    rig.configure(json!({"max_concurrency": 1}));
    let id = rig
        .odek(&["run", "--detach", "--json", &delegate(&[trusted("expr 600 + 54"), trusted(GATE)])])
        .ok()
        .session_id();
    wait_until("it runs", || rig.work.join("began").exists());
    rig.odek(&["cancel", &id]).ok();
    assert_has(&rig.odek(&["resume", &id]).ok().stdout, r#""summary":"654"#);
    let sessions = rig.odek(&["session", "list", "--json"]).json();
    let child = sessions.as_array().unwrap().iter().find(|session| session["status"] == "cancelled").unwrap();
    rig.odek(&["resume", child["id"].as_str().unwrap()]).fails_with("parent's session");
}

#[test]
fn a_childs_progress_shows_while_its_parent_waits() {
    let latch = Latch::default();
    let delegation = calls("delegate_tasks", json!({"tasks": [{"goal": "look"}]}));
    let rig = Rig::new([delegation, says("seen").held_by(&latch), says("done")]);
    let running = rig.spawn(&["run", "go"]);
    wait_until("it says so", || running.stderr().contains("Sub-agent 0 has started"));
    latch.open();
    assert_has(&running.wait().ok().stderr, "Sub-agent 0 has ended: success");
}
