//! The four wire formats, against mocks that hold each request to its vendor's rules.

use std::path::Path;

use serde_json::{Value, json};

use crate::rig::*;

/// A PNG's frame is enough for a mock.
pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\0IEND\0\0\0\0";
/// Each vendor's own format, with models of both generations.
const OFFICIAL: [(&str, &str); 7] = [
    ("openai", "gpt-4.1"),
    ("openai", "o3"),
    ("responses", "gpt-5"),
    ("anthropic", "claude-sonnet-4-5"),
    ("anthropic", "claude-opus-5-5"),
    ("gemini", "gemini-2.5-flash"),
    ("gemini", "gemini-3-pro"),
];

fn two_calls() -> Reply {
    let calls = [("shell", json!({"command": "echo 的"})), ("read_file", json!({"path": "missing"}))];
    Reply::Turn { text: "Looking.".into(), calls: calls.map(|(tool, given)| (tool.into(), given)).into() }
}

fn sse(events: &[Value]) -> Reply {
    raw(events.iter().map(Piece::event))
}

#[test]
fn every_format_runs_parallel_calls_and_counts_its_usage_streamed_or_not() {
    for format in FORMATS {
        for stream in ["--stream", "--no-stream"] {
            let rig = Rig::new([two_calls(), says("Done: 的")]);
            rig.speak(format, "mock", json!({}));
            let report = rig.odek(&["run", "--json", stream, "go"]).ok().json();
            assert_eq!(
                (&report["text"], &report["model"]),
                (&json!("Done: 的"), &json!("mock/mock")),
                "{format}"
            );
            assert_eq!(
                report["usage"],
                json!({"input": 200, "output": 20, "cache_read": 80, "cache_write": 0})
            );
            let request = rig.model.last_request();
            assert_eq!((request.format(), request.tool_results()[0].as_str()), (format, "的\n"));
            assert_has(&request.tool_results()[1], "missing");
            assert!(
                request.headers.values().any(|value| value.ends_with(KEY)) && !request.path.contains(KEY)
            );
        }
    }
}

/// `tests/sdk/check.py` holds the requests that this leaves behind against the vendors' own types.
#[test]
fn every_kind_of_request_is_accepted() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("requests");
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    for (format, model) in OFFICIAL {
        let rig = Rig::scripted(|request| if request.ends_with_result() { says("ok") } else { two_calls() });
        rig.speak(format, model, json!({}));
        rig.write("shot.png", PNG);
        rig.odek(&["run", "--session", "--thinking", "high", "--ctx", "shot.png", "look"]).ok();
        assert_has(&rig.model.request(0).text, "iVBORw0KGgo");
        rig.odek(&["continue", "--no-stream", "--thinking-budget", "2048", "again"]).ok();
        rig.odek(&[
            "continue",
            "--thinking",
            "off",
            "--temperature",
            "1.5",
            "--max-output-tokens",
            "5000",
            "more",
        ])
        .ok();
        rig.odek(&["continue", "--no-prompt-caching", "--max-iter", "1", "last"]).exits(4);
        rig.odek(&["continue", "--model", &format!("{model}-other"), "--thinking", "low", "as another"]).ok();
        for (number, request) in rig.model.requests().iter().enumerate() {
            std::fs::write(folder.join(format!("{format}.{model}.{number}.json")), &request.text).unwrap();
        }
    }
}

#[test]
fn thinking_is_asked_for_in_each_vendors_words() {
    for (provider, model, pointer, expected) in [
        ("openai", "o3", "/reasoning_effort", json!("high")),
        ("codex", "gpt-5", "/reasoning", json!({"effort": "high", "summary": "auto"})),
        ("anthropic", "claude-sonnet-4-5", "/thinking", json!({"type": "enabled", "budget_tokens": 5000})),
        ("anthropic", "claude-opus-5-5", "/output_config/effort", json!("high")),
        ("gemini", "gemini-2.5-pro", "/generationConfig/thinkingConfig/thinkingBudget", json!(24_576)),
        ("gemini", "gemini-3-pro", "/generationConfig/thinkingConfig/thinkingLevel", json!("HIGH")),
        ("deepseek", "deepseek-v4-pro", "/thinking/type", json!("enabled")),
        ("zai", "glm-5", "/thinking", json!({"type": "enabled", "clear_thinking": false})),
        ("openrouter", "x/y", "/reasoning/effort", json!("high")),
        ("qwen-plan", "qwen3", "/enable_thinking", json!(true)),
    ] {
        let rig = Rig::scripted(|_| says("ok"));
        rig.configure(
            json!({"provider": provider, "model": model, "base_url": rig.model.url, "providers": {}}),
        );
        rig.odek(&["run", "go"]).ok();
        rig.odek(&["run", "--thinking", "max", "go"]).ok();
        assert_eq!(rig.model.request(0).body.pointer(pointer), None, "{provider}");
        assert_eq!(rig.model.request(1).body.pointer(pointer), Some(&expected), "{provider}");
    }
}

#[test]
fn a_providers_effort_beats_the_setting_and_the_flag_beats_both() {
    let rig = Rig::scripted(|_| says("ok"));
    rig.configure(
        json!({"thinking": "high", "providers": {"mock": {"base_url": rig.model.url, "effort": "low"}}}),
    );
    rig.odek(&["run", "go"]).ok();
    rig.odek(&["run", "--thinking", "on", "--temperature", "0.5", "go"]).ok();
    assert_eq!(
        [0, 1].map(|number| rig.model.request(number).body["reasoning_effort"].clone()),
        ["low", "medium"]
    );
    assert_eq!(rig.model.request(1).body["temperature"], 0.5);
    let unheeded =
        rig.odek(&["run", "--model", "o3", "--temperature", "1", "--thinking-budget", "9", "go"]).ok();
    assert_eq!(unheeded.stderr.matches("odek: ignored --t").count(), 2);
    rig.odek(&["run", "--thinking", "hard", "go"]).fails_with("disabled, low, medium or high");
    rig.odek(&["run", "--temperature", "3", "go"]).fails_with("from 0 to 2");
    rig.odek(&["run", "--temperature", "nan", "go"]).fails_with("must be a number");
}

#[test]
fn cache_marks_follow_the_conversation_and_can_be_switched_off() {
    let rig = Rig::new([shell("true"), shell("true"), says("ok"), says("ok")]);
    rig.speak("anthropic", "claude-sonnet-4-5", json!({}));
    rig.odek(&["run", "go"]).ok();
    let request = rig.model.request(2);
    for marked in ["/system/0", "/tools/18", "/messages/0/content/0", "/messages/4/content/0"] {
        assert_eq!(request.body.pointer(marked).unwrap()["cache_control"], json!({"type": "ephemeral"}));
    }
    rig.odek(&["run", "--no-prompt-caching", "go"]).ok();
    assert!(!rig.model.last_request().text.contains("cache_control"));
}

#[test]
fn reasoning_and_signatures_go_back_unchanged_also_after_a_restart() {
    for (format, model, kept) in [
        ("openai", "deepseek-v4", r#""reasoning_content":"Let me see.""#),
        ("openai", "gemini-3-pro", r#"{"google":{"thought_signature":""#),
        ("anthropic", "claude-opus-5-5", r#"{"type":"thinking","thinking":"Let me see.","signature":""#),
        ("responses", "gpt-5", r#""encrypted_content":""#),
        ("gemini", "gemini-3-pro", r#""thoughtSignature":""#),
    ] {
        let rig = Rig::new([two_calls(), says("ok"), says("ok")]);
        rig.speak(format, model, json!({"thinking": "high"}));
        rig.session("go");
        rig.kill_daemon();
        rig.odek(&["continue", "more"]).ok();
        for request in [rig.model.request(1), rig.model.request(2)] {
            assert_has(&request.text, kept);
            assert!(!request.text.contains("skip_thought"), "{format}");
        }
    }
}

#[test]
fn a_session_moves_between_any_two_vendors_in_mid_loop() {
    let vendors = [
        ("anthropic", "claude-sonnet-4-5"),
        ("codex", "gpt-5"),
        ("gemini", "gemini-3-pro"),
        ("kimi", "kimi-k2.5"),
        ("mistral", "mistral-large"),
        ("deepseek", "deepseek-v4"),
        ("llamacpp", "gemini-3-pro"),
    ];
    let rig = Rig::scripted(|_| two_calls());
    rig.configure(json!({"thinking": "high"}));
    for (from, to) in vendors.iter().flat_map(|from| vendors.iter().map(move |to| (from, to))) {
        let flags = |(provider, model): &(&'static str, &'static str)| {
            [
                "--provider",
                provider,
                "--model",
                model,
                "--base-url",
                &rig.model.url,
                "--max-input-tokens",
                "200",
            ]
        };
        // The budget stops each run in a loop, with two calls unanswered.
        rig.odek(&[&["run", "--session", "go"][..], &flags(from)].concat()).exits(4);
        rig.odek(&[&["continue", "go on"][..], &flags(to)].concat()).exits(4);
        assert_eq!(rig.model.last_request().tool_results().len(), 6);
    }
}

#[test]
fn thinking_that_was_cut_before_its_signature_is_not_sent_back() {
    let start =
        |index: u8, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let cut = sse(&[
        start(0, json!({"type": "text", "text": "So"})),
        start(1, json!({"type": "thinking", "thinking": "unsigned", "signature": ""})),
        json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}}),
    ]);
    let rig = Rig::new([cut, says("ok")]);
    rig.speak("anthropic", "claude-opus-5-5", json!({"thinking": "high"}));
    rig.odek(&["run", "go"]).fails_with("output limit");
    rig.odek(&["resume"]).ok();
    assert!(!rig.model.last_request().text.contains("unsigned"));
}

#[test]
fn refused_signatures_are_stripped_and_the_request_is_tried_once_more() {
    let invalid = || fails(400, "messages.1.content.0: Invalid `signature` in `thinking` block");
    let rig =
        Rig::new([shell("true"), invalid(), shell("echo"), says("ok"), shell("true"), invalid(), invalid()]);
    rig.speak("anthropic", "claude-opus-5-5", json!({"thinking": "high"}));
    assert_has(&rig.odek(&["run", "go"]).ok().stderr, "leaving out its earlier reasoning");
    let thoughts = |number| rig.model.request(number).text.matches(THOUGHT).count();
    assert_eq!([1, 2, 3].map(thoughts), [1, 0, 1]);
    rig.odek(&["run", "go"]).fails_with("Invalid `signature`");
    assert_eq!(rig.model.requests().len(), 7);
}

#[test]
fn thinking_bound_to_an_earlier_prompt_is_not_sent() {
    let rig = Rig::new([shell("true"), says("ok"), says("ok")]);
    rig.speak("anthropic", "claude-opus-5-5", json!({"thinking": "high"}));
    rig.session("go");
    rig.odek(&["continue", "--system", "Be someone else.", "more"]).ok();
    assert!(!rig.model.last_request().text.contains(THOUGHT));
}

#[test]
fn a_refused_parameter_is_dropped_once_and_remembered() {
    let rig = Rig::scripted(|request| {
        match ["max_tokens", "temperature", "reasoning_effort"].map(|key| request.body.get(key)) {
            [Some(_), ..] => {
                fails(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
            }
            [_, Some(_), _] => {
                fails(400, "Unsupported value: 'temperature' does not support 0.7 with this model.")
            }
            [_, _, Some(_)] => fails(422, "reasoning_effort: Extra inputs are not permitted"),
            _ => says("ok"),
        }
    });
    rig.configure(json!({"llm": {"max_tokens": 900}, "temperature": 0.7, "thinking": "low"}));
    assert_has(&rig.odek(&["run", "go"]).ok().stderr, "leaving out the temperature");
    assert_eq!(rig.odek(&["run", "go"]).ok().stderr, "");
    assert_eq!(
        (rig.model.requests().len(), &rig.model.last_request().body["max_completion_tokens"]),
        (5, &json!(900))
    );
}

#[test]
fn a_server_that_knows_only_max_tokens_gets_it_whatever_the_model_is_called() {
    let rig = Rig::scripted(|request| match request.body.get("max_completion_tokens") {
        Some(_) => fails(400, "Unrecognized request argument supplied: max_completion_tokens"),
        None => says("ok"),
    });
    for model in ["mock", "gpt-5"] {
        rig.speak("openai", model, json!({"llm": {"max_tokens": 900}}));
        rig.odek(&["run", "go"]).ok();
        assert_eq!(rig.model.last_request().body["max_tokens"], 900);
    }
}

#[test]
fn a_model_that_takes_no_images_does_not_block_the_session() {
    let rig = Rig::scripted(|request| match request.text.contains("image_url") {
        true => fails(400, "unknown variant `image_url`, expected `text`"),
        false => says("ok"),
    });
    rig.write("shot.png", PNG);
    assert_has(
        &rig.odek(&["run", "--session", "what is in @shot.png?"]).ok().stderr,
        "leaving out the images",
    );
    assert_has(&rig.model.last_request().said_by("user")[0], "cannot see the image shot.png");
    rig.odek(&["continue", "more"]).ok();
}

#[test]
fn each_formats_own_failures_are_told_and_the_session_goes_on() {
    let gemini = |reason: &str| json!({"candidates": [{"finishReason": reason}]});
    let failed = json!({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "It broke"}}});
    for (format, event, cause) in [
        (
            "anthropic",
            json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
            "Overloaded",
        ),
        (
            "anthropic",
            json!({"type": "message_delta", "delta": {"stop_reason": "refusal"}}),
            "content filter",
        ),
        ("anthropic", json!({"type": "message_start", "message": {}}), "broke off"),
        ("responses", failed, "It broke"),
        ("responses", json!({"type": "response.created"}), "broke off"),
        ("gemini", gemini("MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL"),
        ("gemini", gemini("SAFETY"), "content filter"),
        ("gemini", json!({"promptFeedback": {"blockReason": "OTHER"}}), "content filter"),
    ] {
        let rig = Rig::new([sse(&[event]), says("back")]);
        rig.speak(format, "mock", json!({"llm": {"max_attempts": 1}}));
        rig.odek(&["run", "--session", "go"]).fails_with(cause);
        assert_eq!(rig.odek(&["continue", "again"]).ok().stdout, "back\n");
    }
}

#[test]
fn an_endless_reply_is_stopped_at_its_limit() {
    let megabyte = Piece::delta(json!({"content": "x".repeat(1 << 20)}), None);
    let rig = Rig::new([raw(vec![megabyte; 20]), says("back")]);
    rig.odek(&["run", "--session", "go"]).fails_with("larger than the limit of 8 MiB");
    assert_eq!(rig.odek(&["continue", "again"]).ok().stdout, "back\n");
}

#[test]
fn a_proxy_is_used_for_other_hosts_only() {
    let mut rig = Rig::new([says("direct")]);
    let proxy = Model::replying([says("proxied")]);
    rig.set_env("http_proxy", proxy.url.trim_end_matches("/v1"));
    assert_eq!(rig.odek(&["run", "--base-url", "http://models.invalid/v1", "go"]).ok().stdout, "proxied\n");
    assert_eq!(proxy.last_request().path, "http://models.invalid/v1/chat/completions");
    assert_eq!(rig.odek(&["run", "go"]).ok().stdout, "direct\n");
}

#[test]
fn a_refused_value_does_not_cost_the_parameter() {
    let rig = Rig::scripted(|request| {
        if request.body["temperature"] == 1.5 {
            fails(400, "temperature must be at most 1")
        } else {
            says("ok")
        }
    });
    for temperature in ["1.5", "0.5"] {
        rig.odek(&["run", "--temperature", temperature, "go"]).ok();
    }
    assert_eq!(rig.model.last_request().body["temperature"], 0.5);
}

#[test]
fn a_gateway_that_sends_a_model_to_responses_is_followed() {
    let rig = Rig::scripted(|request| match request.format() {
        "openai" => fails(
            400,
            "Function tools with reasoning_effort are not supported. Please use /v1/responses instead.",
        ),
        _ if request.ends_with_result() => says("ok"),
        _ => two_calls(),
    });
    rig.odek(&["run", "--provider", "openai", "--base-url", &rig.model.url, "go"]).ok();
    assert_eq!(rig.model.requests().len(), 3);
}
