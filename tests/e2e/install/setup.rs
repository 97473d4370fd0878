use serde_json::json;

use crate::rig::{KEY, Reply, Request, Rig, assert_has, calls, fails, says};

/// It passes the live check if it is given the key.
fn provider(request: &Request) -> Reply {
    if request.key() != KEY {
        return fails(401, "who?");
    }
    match (request.tool_names(), request.tool_results().pop()) {
        (_, Some(result)) => says(&result),
        (tools, _) if tools.len() == 1 => {
            let token = request.said_by("user")[0].replace(|c: char| !c.is_numeric(), "");
            calls(tools[0], json!({"token": token}))
        }
        _ => says("hello"),
    }
}

fn fresh() -> Rig {
    let rig = Rig::scripted(provider);
    std::fs::remove_dir_all(rig.odek_home()).unwrap();
    rig
}

#[test]
fn a_script_sets_up_with_flags_and_a_refused_key_is_not_saved() {
    let mut rig = fresh();
    rig.odek(&["setup"]).fails_with("pass flags");
    let url = rig.model.url.clone();
    let flags = [
        "setup",
        "--base-url",
        &url,
        "--model",
        "mock",
        "--key-env",
        "MINE",
        "--timezone",
        "Asia/Tokyo",
        "--search",
        "brave",
    ];
    rig.set_env("BRAVE_API_KEY", "brave-and-private");
    rig.set_env("MINE", "a-wrong-key");
    rig.odek(&flags).exits(1);
    assert!(!rig.odek_home().join("config.json").exists() && !rig.odek_home().join("secrets.env").exists());
    rig.set_env("MINE", KEY);
    assert_has(&rig.odek(&flags).ok().stdout, "provider, timezone, search");
    rig.env.retain(|name, _| name == "HOME" || name == "PATH");
    assert_eq!(rig.odek(&["run", "go"]).ok().stdout, "hello\n");
    assert!(rig.model.last_request().tool_names().contains(&"web_search"));
    assert_eq!(rig.stored_with(KEY), [rig.odek_home().join("secrets.env")]);
}

#[test]
fn a_person_is_asked_and_asked_again_after_a_slip() {
    let rig = fresh();
    let mut terminal = rig.terminal(&["setup"]);
    let mut shown = String::new();
    for (question, answer) in [
        ("address) [skip]: ", &*rig.model.url),
        ("(not shown) [skip]: ", KEY),
        ("usual one]: ", "mock"),
        ("[as it is]: ", "Tokio"),
        ("[as it is]: ", "Asia/Tokyo"),
        ("brave [skip]: ", ""),
        ("Telegram? [y/N] ", "n"),
        ("chats? [y/N] ", ""),
    ] {
        shown += &terminal.until(question);
        terminal.type_line(answer);
    }
    assert_has(&terminal.finish().ok().stdout, "Set up: provider, timezone.");
    assert!(shown.contains("no time zone `Tokio`") && !shown.contains(KEY), "{shown}");
    assert_eq!(rig.odek(&["run", "go"]).ok().stdout, "hello\n");
}

#[test]
fn a_second_server_is_not_sent_the_first_ones_key() {
    let (mut rig, other) = (fresh(), Rig::new([says("hi")]));
    rig.set_env("MINE", "the-first-servers-key");
    let setup = |url: &str, more: &[&str]| {
        rig.odek(&[&["setup", "--no-check", "--model", "mock", "--base-url", url], more].concat()).ok()
    };
    setup(&rig.model.url, &["--key-env", "MINE"]);
    setup(&other.model.url, &[]);
    assert_eq!(rig.odek(&["run", "go"]).ok().stdout, "hi\n");
    assert_eq!(other.model.last_request().key(), "");
}
