//! `odek mcp`: its list of servers, and odek as a server.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::rig::*;

fn serve(rig: &Rig, calls: &[(&str, Value)]) -> Vec<Value> {
    let hello = json!({"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let opening = [
        json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
    ];
    let each = calls.iter().zip(1..).map(|((name, arguments), id)| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}}));
    let input: String = opening.into_iter().chain(each).map(|message| format!("{message}\n")).collect();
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
