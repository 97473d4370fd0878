//! `odek trace`, `odek stats`, and the export to OpenTelemetry.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::memory::listed;
use crate::rig::*;

fn delegating() -> Rig {
    let delegation = calls("delegate_tasks", json!({"tasks": [{"goal": "look"}]}));
    let rig = Rig::new([
        shell("touch forbidden"),
        delegation,
        shell("echo private words"),
        says("seen"),
        says("done"),
    ]);
    rig.configure(json!({"limits": {"input_cost_per_million_usd": 1, "output_cost_per_million_usd": 2}, "dangerous": {"denylist": ["touch forbidden"]}}));
    rig
}

#[test]
fn a_trace_is_a_tree_of_prompts_calls_decisions_and_children_with_their_cost() {
    let rig = delegating();
    let id = rig.session("go");
    let spans = listed(&rig, &["trace", &id]);
    let outline: Vec<_> = spans
        .iter()
        .map(|span| {
            format!(
                "{} {}",
                span["depth"],
                span[if span["kind"] == "run" { "kind" } else { "name" }].as_str().unwrap()
            )
        })
        .collect();
    let expected = "0 run,1 system,1 user,1 mock/mock,1 shell,2 denied,1 mock/mock,1 delegate_tasks,2 allowed,2 run,3 system,3 user,3 mock/mock,\
                    3 shell,4 allowed,3 mock/mock,3 ok,1 mock/mock,1 ok";
    assert_eq!(outline.join(","), expected);
    let requests = || spans.iter().filter(|span| span["kind"] == "model");
    assert_eq!(
        spans[0]["usage"]["input"],
        requests().map(|span| span["usage"]["input"].as_u64().unwrap()).sum::<u64>()
    );
    assert!(requests().all(|span| span["cost_usd"].as_f64() > Some(0.0) && span["millis"].is_u64()));
    assert_has(&rig.odek(&["trace"]).ok().stdout, "│ │ │ shell: echo private words  [ok · ");

    let snapshot = rig.odek(&["trace", &id, "--snapshot"]).ok().json();
    assert_eq!(
        (&snapshot["runs"][0]["end"]["steps"], &snapshot["runs"][0]["prompt"]["tools"][0]),
        (&json!(3), &json!("shell"))
    );
    rig.odek(&["trace", "absent", "--follow"]).fails_with("no session `absent`");
}

#[test]
fn following_prints_each_step_as_it_ends() {
    let latch = Latch::default();
    let rig = Rig::new([shell("echo one"), says("done").held_by(&latch)]);
    let id = rig.odek(&["run", "--detach", "go"]).ok().stdout;
    let following = rig.spawn(&["trace", "--follow", id.trim()]);
    wait_until("the call shows", || following.stdout().contains("shell: echo one  [ok"));
    latch.open();
    let shown = following.wait().ok().stdout;
    assert!(
        shown.matches("echo one").count() == 1 && shown.lines().last().unwrap().starts_with("│ end: done"),
        "{shown}"
    );
}

#[test]
fn stats_go_by_day_model_profile_and_job() {
    let rig = Rig::scripted(|_| says("done"));
    rig.configure(json!({"profiles": {"work": {"model": "large"}}}));
    rig.odek(&["run", "one"]).ok();
    rig.odek(&["--profile", "work", "run", "two"]).ok();
    let job = crate::schedule::add(&rig, &["--in", "1h", "three"]);
    rig.odek(&["schedule", "run", &job]).ok();
    let stats = rig.odek(&["stats", "--json"]).ok().json();
    let group = |name: &str| {
        stats[name]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| (row["name"].as_str().unwrap(), row["requests"].clone()))
            .collect::<Value>()
    };
    assert_eq!(
        [group("models"), group("profiles"), group("jobs")],
        [json!({"mock/large": 1, "mock/mock": 2}), json!({"default": 2, "work": 1}), json!({&job: 1})]
    );
    assert_eq!(
        stats["days"].as_array().unwrap().iter().map(|day| day["requests"].as_u64().unwrap()).sum::<u64>(),
        3
    );
    let by_job = rig.odek(&["stats", "--by", "job"]).ok().stdout;
    assert!(by_job.contains(&job) && !by_job.contains("mock/large"));
}

#[test]
fn an_unsaved_run_and_its_child_reach_the_collector_as_one_trace_without_their_words() {
    let (mut rig, bodies) = (delegating(), Arc::new(Mutex::new(Vec::new())));
    let seen = Arc::clone(&bodies);
    let url = serve(move |got| {
        let is_sound = got.path == "/v1/traces"
            && got.headers["content-type"] == "application/json"
            && got.headers["x-team"] == "a b=";
        seen.lock().unwrap().extend(is_sound.then(|| String::from_utf8(got.body).unwrap()));
        Response { status: 200, headers: Vec::new(), pieces: vec![Piece::Bytes(b"{}".into())] }
    });
    rig.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", url);
    rig.set_env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b=");
    rig.odek(&["run", "go"]).ok();
    wait_until("both have come", || bodies.lock().unwrap().len() == 2);
    let bodies = bodies.lock().unwrap();
    assert!(!bodies.concat().contains("private words") && !bodies.concat().contains("forbidden"));
    std::fs::write(std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("traces.json"), &bodies[0])
        .unwrap();
    let spans: Vec<_> = bodies
        .iter()
        .flat_map(|body| {
            serde_json::from_str::<Value>(body).unwrap()["resourceSpans"][0]["scopeSpans"][0]["spans"]
                .as_array()
                .unwrap()
                .clone()
        })
        .collect();
    let named = |name: &str| spans.iter().filter(|span| span["name"] == name).count();
    assert_eq!([named("invoke_agent odek"), named("chat mock"), named("execute_tool shell")], [2, 5, 2]);
    let roots = spans.iter().filter(|span| spans.iter().all(|other| other["spanId"] != span["parentSpanId"]));
    assert!(roots.count() == 1 && spans.iter().all(|span| span["traceId"] == spans[0]["traceId"]));
    assert_has(&bodies[0], r#"{"key":"gen_ai.usage.input_tokens","value":{"intValue":""#);
}
