use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::json;

use crate::rig::{KEY, Rig, Running, assert_has, says};

fn config(rig: &Rig) -> String {
    rig.read(rig.odek_home().join("config.json"))
}

#[test]
fn set_changes_only_its_key() {
    let mut rig = Rig::new([]);
    rig.set_env("BOT", "1:private-token");
    let written = "{\r\n\t// mine\r\n\t\"api_key\": \"${BOT}\",\r\n\t\"max_iterations\":   5, /* few */\r\n\t\"unheard_of\": 1.50\r\n}\r\n";
    let real = rig.write("dotfiles/odek.json", written);
    fs::remove_file(rig.odek_home().join("config.json")).unwrap();
    std::os::unix::fs::symlink(&real, rig.odek_home().join("config.json")).unwrap();
    rig.odek(&["config", "set", "max_iterations", "7"]).ok();
    let changed = written.replace("   5,", "   7,");
    assert_eq!(rig.read(&real), changed);
    rig.odek(&["config", "set", "llm.max_tokens", "9"]).ok();
    rig.odek(&["config", "unset", "llm"]).ok();
    assert_eq!(rig.read(&real), changed);
}

#[test]
fn a_value_is_read_as_its_key_wants_it() {
    let rig = Rig::new([]);
    for (key, typed, value) in [
        ("model", "4", json!("4")),
        ("stream", "off", json!(false)),
        ("thinking", "off", json!("off")),
        ("tools.disabled", "shell, patch", json!(["shell", "patch"])),
        ("fallback", r#"["mock/b"]"#, json!(["mock/b"])),
        ("telegram.max_download_size", "-1", json!(-1)),
        (r#"limits.model_prices."gpt-4.1".input_cost_per_million_usd"#, "0.5", json!(0.5)),
        ("system", "${UNSET:-Be brief.}", json!("Be brief.")),
    ] {
        rig.odek(&["config", "set", key, typed]).ok();
        assert_eq!(rig.odek(&["config", "get", "--json", key]).ok().json(), value, "{key}");
    }
    Running::start(rig.command(&["config", "set", "providers.lab.api_key"]).stdin(Stdio::piped()))
        .feed("piped\n")
        .wait()
        .ok();
    assert_has(&config(&rig), "\"piped\"");
}

#[test]
fn a_bad_edit_is_refused_by_its_key() {
    let mut rig = Rig::new([]);
    rig.configure(json!({"api_key": "of-the-mock"}));
    rig.set_env("ODEK_MAX_ITER", "3");
    let before = config(&rig);
    for (key, value, cause) in [
        ("max_iterations", "many", "`max_iterations`"),
        ("modle", "x", "no setting `modle`"),
        ("llm", r#"{"max_attempts": 0}"#, "`llm.max_attempts`"),
        ("timezone", "Mars/Base", "no time zone"),
        ("a..b", "1", "is not a key"),
        ("provider", "openai", "would go to another provider"),
        ("api_key", "[hidden]", "stands for a secret"),
        ("api_key", "ab$cd9xyz", "`$$` for a dollar sign"),
    ] {
        rig.odek(&["config", "set", key, value]).fails_with(cause);
    }
    rig.set_env("EDITOR", "sed -i s/}$/,\"stream\":3}/");
    rig.odek(&["config", "edit"]).fails_with("`stream`").fails_with("your edit is in");
    assert_eq!(config(&rig), before);
    super::script(&rig, "rm ~/.odek/run/config-*.json", &[]);
    rig.set_env("EDITOR", "sed -i s/of-the-mock/edited/");
    rig.odek(&["config", "edit"]).ok();
    assert_eq!(config(&rig), before.replace("of-the-mock", "edited"));
}

#[test]
fn a_file_with_two_faults_is_mended_one_key_at_a_time() {
    let rig = Rig::new([says("ok")]);
    rig.configure(json!({"max_iterations": 0, "interaction_mode": "loud", "modle": 1}));
    rig.odek(&["config", "set", "interaction_mode", "louder"]).exits(1);
    assert_has(&rig.odek(&["config", "set", "interaction_mode", "off"]).ok().stderr, "max_iterations");
    rig.odek(&["config", "unset", "max_iterations"]).ok();
    rig.odek(&["config", "unset", "modle"]).ok();
    assert_eq!(rig.odek(&["run", "go"]).ok().stderr, "");
}

#[test]
fn show_names_each_origin_and_no_secret() {
    let mut rig = Rig::new([]);
    let servers = json!({"a": {"command": "a", "args": [KEY], "env": {"PIN": "4711"}}});
    rig.configure(json!({"profiles": {"quick": {}}, "mcp_servers": servers}));
    rig.write_private("secrets.env", "ODEK_THINKING=low");
    rig.write("odek.json", r#"{"max_iterations": 3}"#);
    rig.set_env("ODEK_STREAM", "0");
    rig.odek(&["config", "set", "--profile", "quick", "system", "Hurry."]).ok();
    assert_has(&rig.odek(&["config", "set", "stream", "true"]).ok().stderr, "ODEK_STREAM overrules");
    let shown = rig.odek(&["config", "show", "--profile", "quick", "--json"]).ok();
    for (key, origin) in [
        ("provider", "/config.json"),
        ("system", "the profile quick"),
        ("max_iterations", "work/odek.json"),
        ("thinking", "ODEK_THINKING in secrets.env"),
        ("stream", "ODEK_STREAM"),
    ] {
        let all = shown.json();
        let setting = all.as_array().unwrap().iter().find(|it| it["key"] == key).unwrap();
        assert!(setting["origin"].as_str().unwrap().ends_with(origin), "{setting}");
    }
    assert!(!shown.stdout.contains("4711"));
    assert_eq!(rig.odek(&["config", "get", "providers.mock.api_key"]).ok().stdout, "[hidden]\n");
    rig.odek(&["config", "get", "timezone"]).fails_with("has its default");
}

#[test]
fn the_schema_has_every_key_that_the_manual_lists() {
    let schema = Rig::new([]).odek(&["config", "schema"]).ok().json();
    let keys = &schema["properties"];
    assert_eq!(keys["llm"]["properties"]["max_attempts"]["type"], "integer");
    assert_eq!(
        keys["providers"]["additionalProperties"]["properties"]["format"]["enum"].as_array().unwrap().len(),
        4
    );
    let rows =
        include_str!("../../../docs/settings.md").lines().skip_while(|line| !line.starts_with("| Key "));
    let cells = rows.take_while(|line| line.starts_with('|')).filter_map(|row| row.split('|').nth(1));
    for key in cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).filter(|key| !key.contains('*')) {
        assert!(keys[key.split('.').next().unwrap()].is_object(), "{key}");
    }
}

#[test]
fn a_command_of_another_agent_gets_a_hint_to_ours() {
    let rig = Rig::new([]);
    for (theirs, ours) in [("ask", "odek run"), ("once", "odek run"), ("validate", "odek profile validate")] {
        rig.odek(&[theirs, "--root", "."]).fails_with(ours);
    }
    rig.odek(&["session", "ask"]).fails_with("unrecognized subcommand");
}

#[test]
fn doctor_mends_open_secrets_only_when_told_to() {
    let rig = Rig::new([]);
    let path = rig.write(rig.odek_home().join("secrets.env"), "A=1");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    assert_has(&rig.odek(&["doctor"]).exits(1).stdout, "other users have access");
    let ran = rig.odek(&["doctor", "--fix"]);
    assert_has(&ran.stderr, "fixed: other users");
    assert!(!ran.stdout.contains("other users"));
}

#[test]
fn show_hides_a_secret_among_arguments_or_in_a_query() {
    let rig = Rig::new([]);
    let servers =
        json!({"a": {"command": "true", "args": ["--token", "private1", "--api-key=private2", "plain"]}});
    rig.configure(json!({"mcp_servers": servers, "base_url": format!("{}?key=private3", rig.model.url)}));
    let shown = rig.odek(&["config", "show"]).ok().stdout;
    assert!(shown.contains("plain") && !shown.contains("private"), "{shown}");
}
