//! `odek mcp`: its list of servers, and odek as a server.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::rig::*;

fn serve(rig: &Rig, calls: &[(&str, Value)]) -> Vec<Value> {
    serve_and_cancel(rig, calls, &[])
}

/// The calls are numbered from 1, and the input ends right after the last message.
fn serve_and_cancel(rig: &Rig, calls: &[(&str, Value)], cancelled: &[u64]) -> Vec<Value> {
    let hello = json!({"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let opening = [
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
    ];
    let each = calls.iter().zip(1..).map(|((name, arguments), id)| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}}));
    let notices = cancelled.iter().map(
        |id| json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}),
    );
    let input: String =
        opening.into_iter().chain(each).chain(notices).map(|message| format!("{message}\n")).collect();
    let output = Running::start(rig.command(&["mcp"]).stdin(Stdio::piped())).feed(input).wait().ok().stdout;
    let mut answers: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    answers.sort_by_key(|answer| answer["id"].as_u64());
    answers.split_off(1)
}

#[test]
fn served_tools_keep_the_gate_the_sandbox_redaction_and_the_audit_log() {
    let rig = Rig::new([]);
    rig.write("src/draft", format!("key {KEY}"));
    let outside = rig.write(rig.home.join("diary"), "dear diary");
    let answers = serve(
        &rig,
        &[
            ("shell", json!({"command": "cat src/draft"})),
            ("shell", json!({"command": "rm -rf src"})),
            ("shell", json!({"command": format!("cat {}", outside.display())})),
            ("plan", json!({})),
        ],
    );
    let text = |at: usize| answers[at]["result"]["content"][0]["text"].as_str().unwrap();
    assert!(
        text(0).starts_with("key [REDACTED")
            && text(1).starts_with("Denied")
            && !text(2).contains("dear diary"),
        "{answers:?}"
    );
    assert_eq!(
        (&answers[1]["result"]["isError"], &answers[3]["error"]["code"]),
        (&json!(true), &json!(-32602))
    );
    wait_until("its session has ended", || {
        rig.odek(&["daemon", "status", "--json"]).json()["active_runs"] == 0
    });
    assert_has(&rig.odek(&["audit", "search", "cat"]).ok().stdout, "allowed");
    std::fs::remove_file(rig.work.join("src/draft")).unwrap();
}

#[test]
fn servers_are_added_listed_and_removed_with_the_rest_of_the_file_as_it_was() {
    let rig = Rig::new([]);
    rig.write_private("config.json", "\u{feff}{\"system\": \"${HOME}\"}\r\n");
    rig.odek(&["mcp", "add", "notes", "-e", "A=1", "-e", "TOKEN", "--", "./notes", "--root", "a b"]).ok();
    rig.odek(&["mcp", "add", "far", "https://me:pw@mcp.example/secret-path", "--token-env", "MCP_FAR"]).ok();
    rig.odek(&["mcp", "add", "far", "other"]).fails_with("exists");
    rig.odek(&["mcp", "add", "a__b", "other"]).fails_with("needs a name");
    rig.odek(&["mcp", "remove", "absent"]).fails_with("odek mcp list");
    rig.write("odek.json", r#"{"mcp_servers": {"theirs": {"command": "x"}}}"#);
    let listed = rig.odek(&["mcp", "list", "--json"]).ok().json();
    assert_eq!(
        (&listed[1]["target"], &listed[2]["file"]),
        (&json!("https://mcp.example"), &json!("odek.json"))
    );
    rig.odek(&["mcp", "remove", "far"]).ok();
    let notes = json!({"command": rig.work.join("notes"), "args": ["--root", "a b"], "env": {"A": "1", "TOKEN": "${TOKEN}"}});
    let config: Value = serde_json::from_str(&rig.read(rig.odek_home().join("config.json"))).unwrap();
    assert_eq!(config, json!({"system": "${HOME}", "mcp_servers": {"notes": notes}}));
}

#[test]
fn a_slow_call_is_answered_after_the_input_has_ended_and_a_cancelled_one_is_not_awaited() {
    let shell = |command| ("shell", json!({"command": command}));
    // Longer than the MCP library waits by itself.
    let answers = serve_and_cancel(&Rig::new([]), &[shell("sleep 6; echo late"), shell("sleep 600")], &[2]);
    assert_eq!(answers.len(), 1, "{answers:?}");
    assert_has(answers[0]["result"]["content"][0]["text"].as_str().unwrap(), "late");
}

#[test]
fn the_warnings_of_a_served_session_are_redacted() {
    let rig = Rig::new([]);
    let leaky = json!({"command": "bash", "args": ["-c", format!("echo bad key {KEY} >&2")]});
    rig.configure(json!({"mcp_servers": {"leaky": leaky}}));
    assert_has(&rig.odek(&["mcp"]).stderr, "bad key [REDACTED");
}

#[test]
fn adding_makes_paths_absolute_and_warns_of_unset_variables() {
    let mut rig = Rig::new([]);
    rig.write_private("secrets.env", "FILED=some-value");
    rig.set_env("EXPORTED", "1");
    let words =
        "mcp add a -e FILED -e EXPORTED -e ABSENT -e B=1 -- node ./a.js --root=../b . org/name .hidden";
    let warnings = rig.odek(&words.split(' ').collect::<Vec<_>>()).ok().stderr;
    assert_has(&warnings, "ABSENT is not set; put it in secrets.env");
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
    let here = rig.work.display();
    assert_eq!(
        rig.odek(&["mcp", "list", "--json"]).ok().json()[0]["target"],
        format!("node {here}/a.js --root={here}/../b {here} org/name .hidden")
    );
    let far = rig.odek(&["mcp", "add", "b", "http://127.0.0.1/", "--token-env", "MCP_B"]).ok();
    assert_has(&far.stderr, "MCP_B is not set");
}
