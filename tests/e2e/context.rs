//! Conversations that outgrow the model's window.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use crate::rig::*;

const TASK: &str = "Count the sheep, and never wake them";

fn is_digest(request: &Request) -> bool {
    request.system().contains("keep the notes")
}

/// A model that reads `page.txt` this many times, and that `digest` answers for when asked for notes.
fn reader(steps: usize, digest: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Rig {
    let taken = AtomicUsize::new(0);
    let rig = Rig::scripted(move |request| match is_digest(request) {
        true => digest(request),
        false => match taken.fetch_add(1, Ordering::SeqCst) {
            step if step < steps => {
                calls("read_file", json!({"path": "page.txt", "limit": 1 + step * 7 % 40}))
            }
            _ => says("counted"),
        },
    });
    rig.write("page.txt", "one more \"sheep\" 的 jumps over the fence\n".repeat(40));
    rig
}

/// A harsh tokenizer: three bytes of the request's JSON make a token.
fn tokens(request: &Request) -> usize {
    request.text.len() / 3
}

#[test]
fn two_thousand_steps_stay_valid_and_inside_a_small_window() {
    for (format, model, steps) in [
        ("openai", "mock", 2000),
        ("anthropic", "claude-opus-5-5", 200),
        ("anthropic", "claude-sonnet-4-5", 200),
        ("responses", "gpt-5", 200),
        ("gemini", "gemini-3-pro", 200),
    ] {
        let rig = reader(steps, |_| says("Notes: many sheep so far."));
        rig.speak(format, model, json!({"llm": {"context_window": 16_000}, "thinking": "low"}));
        let report = rig.odek(&["run", "--session", "--json", "--max-iter", "3000", TASK]).ok().json();
        assert_eq!((&report["text"], &report["steps"]), (&json!("counted"), &json!(steps + 1)));
        let requests = rig.model.requests();
        assert!(requests.iter().all(|request| tokens(request) <= 16_000), "{format}");
        assert!(
            requests.iter().all(|request| is_digest(request) || request.said_by("user")[0].contains(TASK))
        );
        assert_has(&rig.model.last_request().said_by("user")[0], "Notes: many sheep so far.");
        let digests = requests.iter().filter(|request| is_digest(request)).count();
        assert!((1..steps / 10).contains(&digests), "{digests} digests");
    }
}

#[test]
fn a_stated_overflow_shrinks_the_window_and_the_run_goes_on() {
    let steps = AtomicUsize::new(0);
    let rig = Rig::scripted(move |request| match tokens(request) {
        8193.. => Reply::json(
            400,
            &json!({"error": {"type": "exceed_context_size_error", "message": "too long", "n_ctx": 8192}}),
        ),
        _ if is_digest(request) || steps.fetch_add(1, Ordering::SeqCst) >= 30 => says("done"),
        _ => shell("seq 400"),
    });
    rig.configure(json!({"llm": {"context_window": 128_000}}));
    rig.session(TASK);
    assert_eq!(rig.model.requests().iter().filter(|request| tokens(request) > 8192).count(), 1);
    assert_eq!(rig.odek(&["session", "context", "--json"]).json()["window"], 8192);
}

#[test]
fn an_overflow_that_nothing_cures_ends_after_a_few_tries() {
    let rig = Rig::scripted(|request| match request.tool_results().len() {
        0..3 if request.said_by("user") == [TASK] => shell("seq 2000"),
        _ => fails(400, "This exceeds the context window"),
    });
    rig.odek(&["run", TASK]).fails_with("exceeds the context window");
    assert!(rig.model.requests().len() < 15);
}

#[test]
fn a_failed_summary_is_reported_loses_nothing_and_is_tried_again() {
    for failure in [says(""), fails(500, "oops")] {
        let tries = AtomicUsize::new(0);
        let rig = reader(60, move |_| {
            if tries.fetch_add(1, Ordering::SeqCst) == 0 { failure.clone() } else { says("Notes.") }
        });
        rig.configure(json!({"llm": {"context_window": 8000}}));
        let ran = rig.odek(&["run", "--session", "--json", TASK]).ok();
        assert_has(&ran.stderr, "cannot summarise the earlier messages");
        assert_eq!(rig.read(rig.journal(&ran.session_id())).matches(r#""record":{"result""#).count(), 60);
        let digests: Vec<_> = rig.model.requests().into_iter().filter(|request| is_digest(request)).collect();
        assert_has(&digests[1].text, r#"\"limit\":1}"#);
    }
}

#[test]
fn without_compaction_old_messages_leave_but_no_summary_is_bought() {
    let rig = reader(60, |_| fails(400, "no digest was wanted"));
    rig.configure(json!({"llm": {"context_window": 8000}}));
    rig.odek(&["run", "--no-compaction", TASK]).ok();
    assert!(
        rig.model.requests().iter().all(|request| tokens(request) <= 8000 && request.text.contains(TASK))
    );
}

#[test]
fn a_result_larger_than_the_window_is_shortened_and_a_task_that_large_is_refused() {
    let rig = Rig::scripted(
        |request| if request.said_by("user") == [TASK] { shell("seq 6000") } else { says("ok") },
    );
    rig.configure(json!({"llm": {"context_window": 6000}}));
    rig.odek(&["run", TASK]).ok();
    assert!(rig.model.requests().iter().all(|request| tokens(request) <= 6000));
    assert_has(&rig.model.last_request().tool_results()[0], "6000");
    rig.odek(&["run", &"word ".repeat(9000)]).fails_with("the model's window is 6000");
}

#[test]
fn the_window_comes_from_the_catalog_else_from_the_models_name() {
    for (provider, model, window) in [
        ("mock", "listed", json!(9000)),
        ("ollama", "qwen3", json!(7000)),
        ("mock", "gpt-4o", json!(128_000)),
        ("mock", "other", json!(null)),
    ] {
        let rig = reader(15, |_| says("Notes."));
        rig.model.on_get(|path| match path {
            "/v1/models" => {
                Some(Reply::json(200, &json!({"data": [{"id": "listed", "max_model_len": 9000}]})))
            }
            "/api/ps" => {
                Some(Reply::json(200, &json!({"models": [{"name": "qwen3:latest", "context_length": 7000}]})))
            }
            _ => None,
        });
        rig.odek(&[
            "run",
            "--session",
            "--provider",
            provider,
            "--model",
            model,
            "--base-url",
            &rig.model.url,
            TASK,
        ])
        .ok();
        assert_eq!(rig.odek(&["session", "context", "--json"]).json()["window"], window, "{model}");
    }
}

#[test]
fn session_context_shows_what_fills_the_window() {
    let rig = Rig::new([shell("seq 3000"), says("ok")]);
    rig.configure(json!({"llm": {"context_window": 100_000}}));
    let id = rig.session("go");
    let report = rig.odek(&["session", "context", &id, "--json"]).ok().json();
    let largest =
        report["parts"].as_array().unwrap().iter().max_by_key(|part| part["tokens"].as_u64()).unwrap();
    assert_eq!(
        (&largest["name"], &largest["count"], &report["compacts_at"]),
        (&json!("tool results"), &json!(1), &json!(80_000))
    );
    assert_has(&rig.odek(&["session", "context"]).ok().stdout, "100000 tokens, compacted at 80000");
}

#[test]
fn calls_and_results_pair_up_whichever_record_of_the_journal_is_damaged() {
    for format in FORMATS {
        let three =
            calls_all(["a", "b", "c"].map(|word| ("shell", json!({"command": format!("echo {word}")}))));
        let rig = Rig::scripted(move |request| {
            if request.messages().len() <= 2 && request.said_by("user") == ["go"] {
                three.clone()
            } else {
                says("ok")
            }
        });
        rig.speak(format, "mock", json!({}));
        let id = rig.session("go");
        rig.odek(&["continue", "more"]).ok();
        let whole = rig.read(rig.journal(&id));
        rig.damages_journals();
        for lost in whole.lines().skip(2) {
            rig.write(rig.journal(&id), whole.replace(lost, "00000000 {}"));
            rig.odek(&["continue", "--id", &id, "again"]).ok();
        }
    }
}

#[test]
fn a_system_prompt_that_nearly_fills_the_window_costs_neither_the_task_nor_the_newest_result() {
    let rig = reader(12, |_| says("Notes."));
    rig.configure(json!({"llm": {"context_window": 16_000}}));
    rig.write("AGENTS.md", "Mind the sheep. ".repeat(3000));
    rig.odek(&["run", TASK]).fails_with("leaves no room to work");
    rig.write("AGENTS.md", "Mind the sheep. ".repeat(2300));
    rig.odek(&["run", TASK]).ok();
    let last = rig.model.last_request();
    assert!(last.said_by("user")[0].contains(TASK) && last.tool_results().last().unwrap().contains("jumps"));
}

#[test]
fn a_passing_outage_does_not_shrink_a_session_to_its_fallbacks_window() {
    let (rig, small) = (Rig::new([shell("seq 5000"), fails(503, "later"), says("ok")]), Model::replying([]));
    let providers = json!({"mock": {"base_url": rig.model.url}, "small": {"base_url": small.url, "context_window": 6000}});
    rig.configure(json!({"providers": providers, "fallback": ["small/m"]}));
    rig.odek(&["run", TASK]).ok();
    assert_eq!(rig.model.request(2).text, rig.model.request(1).text);
}

#[test]
fn the_transcript_keeps_what_the_window_has_lost() {
    let rig = reader(60, |_| says("Notes."));
    rig.configure(json!({"llm": {"context_window": 8000}}));
    rig.session(TASK);
    let shown = rig.odek(&["session", "show", "--json"]).json();
    assert_eq!(
        (&shown["messages"][1]["content"], shown["messages"].as_array().unwrap().len()),
        (&json!(TASK), 123)
    );
}
