//! Whose memory a chat has.

use super::*;
use crate::memory::{call, obedient};

fn says_in(phone: &Phone, user: i64, chat: i64, text: &str) -> std::sync::Arc<Request> {
    let answers = || {
        phone
            .rig
            .model
            .requests()
            .iter()
            .filter(|request| request.ends_with_result() == text.contains("! "))
            .count()
    };
    let before = answers();
    phone.send(user, chat, json!({"text": format!("@odek_bot {text}")}));
    wait_until(text, || {
        answers() > before && !phone.rig.odek(&["session", "list", "--json"]).stdout.contains("\"running\"")
    });
    phone.rig.model.last_request()
}

fn add(content: &str) -> String {
    call("memory", json!({"action": "add", "content": content}))
}

#[test]
fn the_owner_shares_one_memory_with_the_terminal_and_nobody_else_sees_it() {
    let phone = Phone::new(obedient);
    says_in(&phone, ANN, ANN, &add("Earns ninety"));
    says_in(&phone, BOB, BOB, &add("Owes eighty"));
    phone.rig.write("notes/a.md", "private papers");
    phone.rig.odek(&["knowledge", "add", "notes"]).ok();
    phone.rig.odek(&["run", &call("session_search", json!({"query": "earns owes"}))]).ok();
    let own = phone.rig.model.last_request();
    assert!(
        own.said_by("user")[0].contains("ninety")
            && own.tool_results()[0].contains("ninety")
            && !own.text.contains("eighty")
    );

    for (user, chat) in [(ANN, GROUP), (BOB, BOB)] {
        let request = says_in(&phone, user, chat, &call("session_search", json!({"query": "earns owes"})));
        assert!(!request.text.contains("ninety") && request.text.contains("eighty") == (chat == BOB));
        assert!(!request.tool_names().contains(&"knowledge_search"));
    }
    phone.say("/memory");
    phone.gets(": Earns ninety");
    phone.say("/memory forget ninety");
    phone.gets("Forgot");
    assert_has(
        &phone.rig.odek(&["memory", "search", "--chat", "telegram:12", "owes"]).ok().stdout,
        "Owes eighty",
    );

    phone.rig.write_private("memory/user.md", "Earns ninety");
    for (to, is_private) in [(format!("telegram:{GROUP}"), false), (format!("telegram:{ANN}"), true)] {
        let id = crate::schedule::add(&phone.rig, &["--in", "1h", "--name", &to, "--deliver", &to, "brief"]);
        phone.rig.odek(&["schedule", "run", &id]).ok();
        assert_eq!(phone.rig.model.last_request().text.contains("ninety"), is_private);
    }
}

#[test]
fn in_a_group_a_fact_is_its_speakers_and_only_they_change_it() {
    let phone = Phone::new(obedient);
    says_in(&phone, BOB, GROUP, &add("Answer in French"));
    let remove = call("memory", json!({"action": "remove", "old_text": "French"}));
    let request = says_in(&phone, ANN, GROUP, &remove);
    assert_has(&request.said_by("user")[1], "U12 #12 said: Answer in French");
    assert_has(request.tool_results().last().unwrap(), "nothing remembered matches");
    assert!(!says_in(&phone, ANN, ANN, "hello").text.contains("French"));
    assert_has(says_in(&phone, BOB, GROUP, &remove).tool_results().last().unwrap(), "Forgot");

    let save = call("skill_save", json!({"name": "greet", "description": "d", "body": "b"}));
    assert_has(says_in(&phone, BOB, GROUP, &save).tool_results().last().unwrap(), "odek skill promote greet");
}
