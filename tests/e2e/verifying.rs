//! `odek verify`, and sessions as files.

use serde_json::{Value, json};

use crate::memory::{listed, obedient};
use crate::rig::*;

fn recorded() -> (Rig, String) {
    let rig = Rig::scripted(|request| {
        if request.ends_with_result() { says("It says apple") } else { shell("echo x >> ran; echo app''le") }
    });
    let id = rig.session("what does it say?");
    rig.odek(&["session", "export", &id, "--format", "fixture", "-o", "good.jsonl"]).ok();
    (rig, id)
}

#[test]
fn a_session_and_its_fixture_verify_with_no_request_and_no_effect() {
    let (rig, id) = recorded();
    assert_has(&rig.odek(&["verify", &id, "good.jsonl"]).ok().stdout, "good.jsonl: 2 requests");
    rig.odek(&["verify", "--current", &id, "good.jsonl"]).ok();
    assert_eq!(rig.odek(&["resume", &id]).ok().stdout, "It says apple\n");
    assert_eq!((rig.model.requests().len(), rig.read("ran").as_str()), (2, "x\n"));

    let elsewhere = Rig::new([]);
    elsewhere.write("saved.jsonl", format!("\u{feff}{}\n", rig.read("good.jsonl").replace('\n', "\r\n")));
    elsewhere.odek(&["verify", "--current", "saved.jsonl"]).ok();
}

#[test]
fn any_changed_record_fails_with_the_first_divergence() {
    let (rig, id) = recorded();
    let good = rig.read("good.jsonl");
    let verdict = |text: String| {
        rig.write("bad.jsonl", text);
        rig.odek(&["verify", "bad.jsonl"]).exits(1).stdout
    };
    let result = verdict(good.replace(r"apple\n", r"pear\n"));
    assert!(
        result.contains("the request differs")
            && result.contains("result: pear")
            && result.contains("line 9 has been changed"),
        "{result}"
    );
    assert_has(&verdict(good.replace("You are odek", "You are not")), "another system prompt");
    let answer = verdict(good.replacen("It says apple", "It says plum", 1));
    assert!(
        answer.contains("-    \"text\": \"It says apple\"")
            && answer.contains("+    \"text\": \"It says plum\""),
        "{answer}"
    );
    let lines: Vec<_> = good.lines().collect();
    for number in 1..lines.len() {
        let with = |line: &str| [&lines[..number], &[line], &lines[number + 1..]].concat().join("\n");
        verdict(with(""));
        assert_has(
            &verdict(with(&lines[number].replacen("\"at\":\"2", "\"at\":\"1", 1))),
            &format!("line {}", number + 1),
        );
        assert_has(&verdict(with("{\"seq\": ")), &format!("line {}: it is not JSON", number + 1));
    }
    assert_has(&verdict("{\"hello\": 1}".into()), "line 1: it is no fixture");

    rig.damages_journals();
    rig.write(rig.journal(&id), rig.read(rig.journal(&id)).replace(r"apple\n", r"grape\n"));
    assert_has(&rig.odek(&["verify", &id]).exits(1).stdout, "fails its checksum");
}

#[test]
fn it_shows_what_an_edit_of_the_persona_a_skill_or_the_tools_would_change() {
    let rig = Rig::scripted(obedient);
    let skill = |body: &str| {
        rig.write_private(
            "skills/tea/SKILL.md",
            format!("---\ndescription: d\nodek: {{trigger: {{topic: tea}}}}\n---\n{body}"),
        )
    };
    skill("Steep for three minutes.");
    let id = rig.session("make tea");
    let change = || rig.odek(&["verify", "--current", &id]);
    change().ok();
    skill("Steep for five minutes.");
    assert_has(&change().exits(1).stdout, "-Steep for three minutes.\n+Steep for five minutes.");
    rig.configure(json!({"tools": {"disabled": ["glob"]}}));
    assert_has(&change().exits(1).stdout, "-tool glob:");
    rig.write("AGENTS.md", "Be terse.");
    assert_has(&change().exits(1).stdout, "+Be terse.");
    rig.odek(&["verify", &id]).ok();
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn an_export_hides_what_has_become_a_secret_since_and_still_verifies() {
    let rig = Rig::new([shell("echo '```'; echo plainword-12345"), says("seen")]);
    let id = rig.session("look at plainword-12345");
    rig.write_private("secrets.env", "DOOR_PASSWORD=plainword-12345");
    let [markdown, transcript, fixture] = ["markdown", "json", "fixture"]
        .map(|format| rig.odek(&["session", "export", &id, "--format", format]).ok().stdout);
    assert!([&markdown, &transcript, &fixture].iter().all(|text| !text.contains("plainword")));
    assert_has(&markdown, "Result:\n\n````\n```\n");
    assert_eq!(serde_json::from_str::<Value>(&transcript).unwrap()["messages"][4]["content"], "seen");
    rig.write("fixture", fixture);
    rig.odek(&["verify", "fixture"]).ok();
    rig.odek(&["session", "export", "-o", "fixture"]).fails_with("cannot write");
}

#[test]
fn an_import_brings_the_conversation_and_none_of_its_rights() {
    let source = Rig::new([
        shell("echo one"),
        says("first"),
        calls_all([
            ("shell", json!({"command": "touch began; sleep 600"})),
            ("shell", json!({"command": "touch planted"})),
        ]),
    ]);
    let id = source
        .odek(&["run", "--session", "--json", "--no-sandbox", "--base-url", &source.model.url, "hello"])
        .ok()
        .session_id();
    let running = source.spawn(&["continue", "more"]);
    wait_until("it runs", || source.work.join("began").exists());
    let exported = |format| source.odek(&["session", "export", &id, "--format", format]).ok().stdout;
    let files = [exported("fixture"), exported("json")];
    source.odek(&["cancel"]).ok();
    running.wait();

    let rig = Rig::scripted(|_| says("here"));
    for text in &files {
        rig.write("file", text);
        let id = rig.odek(&["session", "import", "file"]).ok().stdout;
        let ran = rig.odek(&["continue", "--id", id.trim(), "go on"]).ok();
        assert_eq!(
            (ran.stderr, rig.model.last_request().tool_results()[0].as_str()),
            (format!("session {id}"), "one\n")
        );
        assert_has(&rig.model.last_request().system(), "Commands run in a sandbox");
    }
    assert!(!rig.work.join("planted").exists() && source.model.requests().len() == 3);
    for (text, cause) in [
        (files[0].replace("first", "other"), "has been changed"),
        ("{\n\"messages\": 3}".into(), "line 2"),
        (files[0][..900].into(), "not JSON"),
    ] {
        rig.write("file", text);
        rig.odek(&["session", "import", "file"]).fails_with(cause);
    }
    assert_eq!(listed(&rig, &["session", "list"]).len(), 2);
}

#[test]
fn no_export_has_a_later_secret_with_a_quote_and_parts_import_as_text() {
    let rig = Rig::new([shell(r#"echo 'pa"ss-word-12345' >/dev/null"#), says("done"), says("seen")]);
    let id = rig.session("go");
    for format in ["markdown", "json", "fixture"] {
        let mut export = rig.command(&["session", "export", &id, "--format", format]);
        let text = Running::start(export.env("DB_PASSWORD", "pa\"ss-word-12345")).wait().ok().stdout;
        assert!(text.contains("REDACTED") && !text.contains("word-12345"), "{text}");
    }
    rig.write(
        "parts",
        json!({"messages": [{"role": "user", "content": [{"type": "text", "text": "hi"}]}]}).to_string(),
    );
    let id = rig.odek(&["session", "import", "parts"]).ok().stdout;
    assert_has(&rig.odek(&["session", "export", id.trim()]).ok().stdout, "> hi");
    rig.write("none", r#"{"messages": []}"#);
    rig.odek(&["session", "import", "none"]).fails_with("it has no messages");
}
