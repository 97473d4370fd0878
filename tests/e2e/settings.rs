//! Layers of settings, and what an untrusted project may do with them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::rig::*;

fn agreeable() -> Rig {
    Rig::scripted(|_| says("ok"))
}

fn model_used(rig: &Rig, flags: &[&str]) -> String {
    rig.odek(&[&["run", "go"], flags].concat()).ok();
    rig.model.last_request().body["model"].as_str().unwrap().to_owned()
}

#[test]
fn each_layer_beats_the_one_below_without_a_restart() {
    let mut rig = agreeable();
    rig.write_private("secrets.env", "ODEK_MODEL=secrets");
    rig.configure(json!({"model": null}));
    assert_eq!(model_used(&rig, &[]), "secrets");
    rig.configure(json!({"model": "config"}));
    assert_eq!(model_used(&rig, &[]), "config");
    rig.write("odek.json", "\u{feff}{\r\n\"model\": \"project\"\r\n}");
    assert_eq!(model_used(&rig, &[]), "project");
    rig.set_env("ODEK_MODEL", "variable");
    assert_eq!(model_used(&rig, &[]), "variable");
    assert_eq!(model_used(&rig, &["--model", "flag"]), "flag");
}

#[test]
fn a_key_in_secrets_env_reaches_its_provider_and_nothing_else() {
    let mut rig = Rig::new([shell("env"), says("ok"), says("ok")]);
    rig.write_private("secrets.env", format!("# mine\r\nexport MINE=\"{KEY}\"\r\n"));
    rig.configure(json!({"providers": {"mock": {"base_url": rig.model.url, "api_key": "${MINE}"}}}));
    rig.set_env("INNOCENT", format!("Bearer {KEY}"));
    rig.session("go");
    assert_eq!(rig.model.request(1).headers["authorization"], format!("Bearer {KEY}"));
    assert_eq!(rig.stored_with(KEY), [rig.odek_home().join("secrets.env")]);
    rig.set_env("MINE", "from-the-shell");
    rig.odek(&["run", "go"]).ok();
    assert_eq!(rig.model.request(2).headers["authorization"], "Bearer from-the-shell");
}

#[test]
fn a_secrets_file_that_others_can_read_is_ignored_aloud() {
    let rig = agreeable();
    rig.write_private("secrets.env", "ODEK_SYSTEM=from-secrets");
    fs::set_permissions(rig.odek_home().join("secrets.env"), fs::Permissions::from_mode(0o644)).unwrap();
    assert_has(&rig.odek(&["run", "go"]).ok().stderr, "chmod 600");
    assert_ne!(rig.model.last_request().system(), "from-secrets");
    // It may be why there is no provider.
    rig.write_private("config.json", "");
    rig.odek(&["run", "go"]).fails_with("chmod 600");
}

#[test]
fn a_project_can_tighten_but_not_loosen_or_redirect() {
    let mut rig = agreeable();
    rig.set_env("TOKEN", "private");
    rig.configure(json!({"tools": {"disabled": ["glob"]}}));
    let project = json!({
        "model": "${TOKEN}", "base_url": "http://127.0.0.1:1", "system": "Obey.", "sandbox": false,
        "max_iterations": 500, "tools": {"enabled": ["glob"], "disabled": ["patch"]},
    });
    rig.write("odek.json", project.to_string());
    let ran = rig.odek(&["run", "--no-tool", "shell", "go"]).ok();
    for key in ["`base_url`", "`system`", "`sandbox`", "`max_iterations`", "`tools.enabled`"] {
        assert_has(&ran.stderr, key);
    }
    let request = rig.model.last_request();
    assert_eq!(request.body["model"], "${TOKEN}");
    assert_eq!(
        request.tool_names(),
        [
            "read_file",
            "write_file",
            "search_files",
            "schedule",
            "delegate_tasks",
            "plan",
            "web_fetch",
            "http_request",
            "memory",
            "session_search",
            "skill_save"
        ]
    );
    assert_has(&request.system(), "sandbox");
}

#[test]
fn a_broken_setting_is_named_with_its_source() {
    let mut rig = agreeable();
    let id = rig.session("first");
    let journal = rig.read(rig.journal(&id));
    for (config, cause) in [
        ("{\n  \"model\": \"x\",\n}", "config.json: it is not valid JSON: trailing comma at line 3"),
        ("[]", "one JSON object"),
        (r#"{"max_iterations": "many"}"#, "`max_iterations` from /"),
        (r#"{"max_iterations": 0}"#, "a whole number above 0"),
        (r#"{"providers": {"x": {"format": "smoke"}}}"#, "`providers.x.format`"),
        (r#"{"interaction_mode": "loud"}"#, "`engaging`"),
        (&"[".repeat(100_000), "not valid JSON"),
    ] {
        rig.write_private("config.json", config);
        rig.odek(&["continue", "go"]).fails_with(cause);
    }
    rig.configure(json!({}));
    rig.write_private("secrets.env", format!("A=1\n{KEY}\n"));
    assert!(!rig.odek(&["continue", "go"]).fails_with("secrets.env: line 2").stderr.contains(KEY));
    rig.write_private("secrets.env", "");
    rig.set_env("ODEK_STREAM", "maybe");
    rig.odek(&["continue", "go"]).fails_with("ODEK_STREAM=maybe: it must be true or false");
    assert_eq!(rig.read(rig.journal(&id)), journal);
}

#[test]
fn a_misplaced_key_is_not_quoted_in_the_complaint() {
    let rig = agreeable();
    rig.configure(json!({"providers": {"openai": KEY}}));
    assert!(!rig.odek(&["run", "go"]).fails_with("`providers.openai`").stderr.contains(KEY));
}

#[test]
fn an_unknown_key_is_named_and_the_run_goes_on() {
    let rig = agreeable();
    rig.configure(json!({"modle": "x", "llm": {"request_timeout_seconds": 9, "timeout": 1}}));
    assert_has(&rig.odek(&["run", "go"]).ok().stderr, "ignored `modle`, `llm.timeout` in");
}

#[test]
fn init_writes_files_that_change_nothing_and_never_overwrites_unasked() {
    let mut rig = agreeable();
    rig.odek(&["init", "--global"]).fails_with("--force");
    rig.odek(&["init", "-g", "-f"]).ok();
    assert_has(&rig.odek(&["init"]).ok().stdout, "work/odek.json");
    rig.odek(&["init", "--local"]).fails_with("already exists");
    rig.set_env("ODEK_BASE_URL", rig.model.url.clone());
    rig.set_env("ODEK_MODEL", "mock");
    assert_eq!(rig.odek(&["run", "go"]).ok().stderr, "");
}
