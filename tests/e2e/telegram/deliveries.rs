//! What reaches the chat unasked: jobs' results, `--deliver` and the watchdog's alerts.

use super::*;
use crate::schedule::{add, history, run_with};

#[test]
fn a_job_goes_to_the_owners_chat_whose_next_turn_knows_of_it() {
    let phone = Phone::new(|request| {
        if last_said(request).contains("scheduled job") {
            says("Rain today. Want details?")
        } else {
            echo(request)
        }
    });
    phone.asks("hello");
    assert_has(
        &phone.rig.odek(&["schedule", "add", "--in", "1s", "--name", "weather", "look"]).ok().stdout,
        "Delivery: telegram:11",
    );
    assert_eq!(phone.gets("Want details?").chat, ANN);
    run_with(&phone.rig, "weather", "sent");
    phone.crash();
    phone.asks("yes");
    assert_has(
        &phone.rig.model.last_request().said_by("user")[1],
        "job `weather` has sent to this chat ---\nRain today. Want details?",
    );
    phone.asks("thanks");
    assert_eq!(phone.rig.model.last_request().text.matches("Rain today").count(), 1);
}

#[test]
fn a_reminder_comes_to_the_topic_that_asked_for_it() {
    let phone = Phone::new(|request| {
        if request.ends_with_result() {
            says("I will")
        } else {
            calls("schedule", json!({"when": "+1s", "say": "Cake!"}))
        }
    });
    phone.send(
        BOB,
        GROUP,
        json!({"text": "@odek_bot remind me", "message_thread_id": 7, "is_topic_message": true}),
    );
    wait_until("it comes", || phone.texts().contains(&"Cake!".into()));
    assert!(phone.sent().iter().all(|sent| sent.chat == GROUP && sent.given["message_thread_id"] == 7));
}

#[test]
fn only_the_missing_parts_of_a_result_are_sent_again_and_say_how_late_they_are() {
    let phone = Phone::with(Rig::new([]), json!({"telegram": {"max_msg_length": 100}}));
    let is_up = Latch::default();
    let seen = is_up.clone();
    phone.api.meddle(move |_, given| {
        (given["text"].as_str().is_some_and(|text| text.contains("two")) && !seen.is_open())
            .then(|| refusal(502, "Bad Gateway"))
    });
    let task = ["one ", "two ", "end "].map(|word| word.repeat(15)).join("\n\n");
    let job = json!({"id": "a", "at": "2020-01-01T09:00:00Z", "task": task, "verbatim": true, "deliver": {"kind": "telegram", "chat_id": BOB}});
    phone.rig.write_private("schedules.json", json!({"jobs": [job]}).to_string());
    wait_until("a part fails", || history(&phone.rig, "a")[0]["delivery_error"].is_string());
    assert_eq!(
        (&phone.status()["outbound"]["state"], &phone.status()["inbound"]["state"]),
        (&json!("failing"), &json!("ok"))
    );
    phone.crash();
    is_up.open();
    run_with(&phone.rig, "a", "sent");
    let words: Vec<_> =
        phone.texts().iter().map(|text| text.split_once("min late] ").unwrap().1[..3].to_owned()).collect();
    assert_eq!(words, ["one", "two", "end"]);
}

#[test]
fn a_run_delivers_its_answer_or_its_failure_and_is_refused_without_a_chat() {
    let phone = Phone::with(Rig::new([says("The disk is **fine**"), fails(400, "no such thing")]), json!({}));
    assert_eq!(phone.rig.odek(&["run", "--deliver", "check"]).ok().stdout, "The disk is **fine**\n");
    phone.gets("The disk is fine");
    phone.rig.odek(&["run", "--deliver", "check again"]).exits(1);
    phone.gets("check again failed");
    let alone = Rig::new([]);
    alone.odek(&["run", "--deliver", "check"]).fails_with("odek telegram pair");
    alone
        .odek(&["schedule", "add", "--in", "1h", "--deliver", "telegram", "x"])
        .fails_with("odek telegram pair");
    add(&alone, &["--in", "1h", "x"]);
}

#[test]
fn the_watchdog_tells_the_chat_itself_that_the_daemon_is_dead() {
    let phone = Phone::new(echo);
    let watchdog = || {
        Running::start(phone.rig.program(std::path::Path::new(ODEK).with_file_name("odekd")).arg("watchdog"))
            .wait()
    };
    wait_until("it has left its note", || phone.rig.odek_home().join("schedule-health.json").exists());
    assert_eq!(watchdog().ok().stdout, "");
    phone.rig.kill_daemon();
    phone.api.meddle(|_, _| Some(refusal(403, "Forbidden: bot was blocked by the user")));
    watchdog().exits(2);
    phone.api.meddle(|_, _| None);
    watchdog().ok();
    watchdog().ok();
    assert!(
        matches!(&phone.texts()[..], [alert] if alert.contains("odekd is not running")),
        "{:?}",
        phone.texts()
    );
}

#[test]
fn a_detached_run_still_delivers_after_a_crash() {
    let phone = Phone::new(|request| {
        if request.ends_with_result() { says("All done") } else { shell("touch began; sleep 600") }
    });
    phone.rig.odek(&["run", "--detach", "--deliver", "work"]).ok();
    wait_until("it runs", || phone.rig.work.join("began").exists());
    phone.crash();
    phone.gets("All done");
}

#[test]
fn the_job_of_a_user_who_is_no_longer_let_in_is_switched_off_and_the_owner_told() {
    let phone = Phone::new(|request| {
        if request.ends_with_result() {
            says("I will")
        } else {
            calls("schedule", json!({"when": "0 7 * * *", "task": "look"}))
        }
    });
    phone.send(BOB, BOB, json!({"text": "each morning"}));
    phone.gets("I will");
    phone.configure(json!({"telegram": {"allowed_users": [ANN]}}));
    phone.rig.odek(&["schedule", "run", "look"]).fails_with("no longer let in");
    assert_eq!(
        (
            phone.rig.odek(&["schedule", "list", "--json"]).ok().stdout.contains(r#""enabled":true"#),
            phone.rig.model.requests().len()
        ),
        (false, 2)
    );
    assert_eq!(phone.gets("no longer let in").chat, ANN);
}

#[test]
fn the_output_of_a_command_arrives_as_it_is() {
    let phone = Phone::new(echo);
    add(&phone.rig, &["--in", "1s", "--exec", "printf '# a *b* __c__\\n---\\n1. d\\n2. e'"]);
    let sent = phone.gets("# a");
    assert_eq!((sent.text.as_str(), phone.buttons(&sent).len()), ("# a *b* __c__\n---\n1. d\n2. e", 0));
}

#[test]
fn a_brief_that_searches_fetches_and_writes_its_database_reaches_the_chat_unasked() {
    let site = serve(|got| {
        let found =
            json!({"results": [{"title": "Tides", "url": format!("http://{}/tides", got.headers["host"])}]});
        let body = if got.path == "/tides" { "High water at noon".into() } else { found.to_string() };
        Response { status: 200, headers: Vec::new(), pieces: vec![Piece::Bytes(body.into())] }
    });
    let rig = Rig::new([
        calls("web_search", json!({"query": "tides"})),
        calls("web_fetch", json!({"url": format!("{site}/tides")})),
        calls("exec", json!({"sql": "INSERT INTO tasks (title) VALUES ('sail at noon')"})),
        calls("query", json!({"sql": "SELECT title FROM tasks"})),
        says("Sail at noon."),
    ]);
    let phone = Phone::with(rig, json!({"web": {"internal_hosts": [site.trim_start_matches("http://")]}}));
    phone.rig.odek(&["profile", "init", "ann", "--timezone", "UTC"]).ok();
    let job = "[[job]]\nname = \"brief\"\nschedule = \"0 7 1 1 *\"";
    phone.rig.write_private("profiles/ann/jobs/jobs.toml", job);
    let config = format!("toolsets = [\"db\", \"web\"]\n[web]\nsearch_url = \"{site}/search\"");
    phone.rig.write_private("profiles/ann/config.toml", config);
    phone.rig.odek(&["schedule", "run", "ann/brief"]).ok();

    assert_eq!((phone.gets("Sail at noon").chat, phone.texts()), (ANN, vec!["Sail at noon.".into()]));
    let results = phone.rig.model.last_request().tool_results();
    assert_has(&results[1], "High water at noon");
    assert_has(&results[3], "sail at noon");
}

#[test]
fn a_chat_can_still_delegate_after_a_bad_edit_of_the_settings() {
    let delegation = calls("delegate_tasks", json!({"tasks": [{"goal": "look"}]}));
    let phone = Phone::with(Rig::new([says("hello"), delegation, says("seen it"), says("done")]), json!({}));
    phone.asks("hi");
    phone.rig.write_private("config.json", "{");
    phone.say("go");
    phone.gets("done");
    assert_has(&phone.rig.model.last_request().tool_results()[0], "seen it");
}

#[test]
fn a_loop_tells_the_chat_how_it_has_ended() {
    let phone = Phone::with(Rig::new([says(crate::loops::APPROVE)]), json!({}));
    phone.rig.odek(&["loop", "start", "site", "--watch", "--goal", "It is up.", "--deliver"]).ok();
    phone.gets("Loop site is completed: It is all there.");
}
