//! How an answer reaches the chat: its markup, its parts, its draft and its buttons.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::*;

fn long_answer() -> String {
    let lines: String =
        (0..130).map(|line| format!("    let crab{line} = \"🦀👨‍👩‍👧\"; // a < b && c\n")).collect();
    format!("Here it is:\n\n```rust\n{lines}```\n\nThe **end**.")
}

fn letters(text: &str) -> String {
    text.split_whitespace().collect()
}

#[test]
fn a_long_answer_comes_in_whole_parts_once_even_if_one_must_wait() {
    let phone = Phone::new(|_| says(&long_answer()));
    let refused = std::sync::Arc::new(Mutex::new(None));
    let noted = refused.clone();
    phone.api.meddle(move |method, given| {
        let is_later_part = method == "sendmessage" && !given["text"].as_str().unwrap().starts_with("Here");
        let mut noted = noted.lock().unwrap();
        assert!(
            !is_later_part || noted.is_none_or(|at: Instant| at.elapsed() >= Duration::from_secs(3)),
            "it did not wait"
        );
        (is_later_part && noted.is_none()).then(|| {
            *noted = Some(Instant::now());
            too_many(3)
        })
    });
    phone.say("code");
    phone.gets("The end.");
    assert!(refused.lock().unwrap().is_some() && phone.sent().len() > 1);
    assert_eq!(
        letters(&phone.texts().concat()),
        letters(&long_answer().replace("```rust", "").replace("```", "").replace("**", ""))
    );
    assert!(
        phone
            .sent()
            .iter()
            .all(|part| part.given["text"].as_str().unwrap().contains("<pre><code class=\"language-rust\">"))
    );
}

#[test]
fn addresses_arrive_intact_and_refused_markup_is_sent_once_more_as_plain_text() {
    let text = "Ann <ann@example.com>: https://e.example/a_b_c and https://e.example/_d_";
    let phone = Phone::new(move |_| says(&format!("{text} **[page](https://e.example/p)**")));
    assert_eq!(phone.asks("who"), format!("{text} page"));
    assert_eq!(phone.sent()[0].given["link_preview_options"]["is_disabled"], true);
    phone.api.meddle(|_, given| {
        (given["parse_mode"] == "HTML").then(|| refusal(400, "Bad Request: can't parse entities: no"))
    });
    assert_eq!(phone.asks("again"), format!("{text} page\nhttps://e.example/p"));
}

#[test]
fn steps_and_words_stream_into_one_message_that_a_crash_and_a_wait_do_not_double() {
    let (typed, rest) = (Latch::default(), Latch::default());
    let (first, second) = (typed.clone(), rest.clone());
    let phone = Phone::new(move |request| match request.ends_with_result() {
        false => shell("echo looked"),
        true => {
            let words = |text: &str, finish| Piece::delta(json!({"content": text}), finish);
            raw([
                Piece::Wait(first.clone()),
                words("It is **half", None),
                Piece::Wait(second.clone()),
                words(" done**.", Some("stop")),
                Piece::Bytes(b"data: [DONE]\n\n".into()),
            ])
        }
    });
    phone.say("go");
    phone.gets("shell echo looked");
    let has_waited = AtomicBool::new(false);
    phone.api.meddle(move |method, _| {
        (method == "editmessagetext" && !has_waited.swap(true, Ordering::Relaxed)).then(|| too_many(2))
    });
    typed.open();
    phone.gets("half");
    assert!(!phone.api.calls("sendchataction").is_empty());
    phone.crash();
    rest.open();
    phone.gets("It is half done.");
    wait_until("the steps are gone", || phone.texts()[0].starts_with("odek was restarted"));
    assert_eq!(phone.api.state().sent.len(), 1);
}

#[test]
fn numbered_choices_are_buttons_that_still_work_after_a_restart() {
    let phone = Phone::new(|request| {
        if last_said(request) == "drink" { says("Which?\n1. Tea\n2. Coffee") } else { echo(request) }
    });
    phone.say("drink");
    let offer = phone.gets("Which?");
    wait_until("it is noted", || phone.log().contains("ended ok"));
    phone.rig.odek(&["daemon", "restart"]).ok();
    phone.api.state().forgives_haste = true;
    phone.tap(ANN, &offer, "2. Coffee");
    phone.gets("re 2. Coffee");
    wait_until("the buttons are gone", || phone.buttons(&offer).is_empty());
}

#[test]
fn an_approval_shows_the_whole_call_survives_a_crash_and_is_only_for_the_allowed() {
    let phone = Phone::new(echo);
    let command = "git stash drop 2>/dev/null; echo '```<b>\u{202e}' >> ran; echo did it";
    phone.send(ANN, GROUP, json!({"text": format!("@odek_bot $ {command}")}));
    let asked = phone.gets("Approval needed");
    assert_has(&asked.text, &command.replace('\u{202e}', "‹U+202E›"));
    phone.tap(STRANGER, &asked, "Approve");
    wait_until("the stranger is refused", || {
        phone.api.calls("answercallbackquery").iter().any(|call| call["text"].is_string())
    });
    phone.send(ANN, GROUP, json!({"text": "@odek_bot $ echo later"}));
    phone.gets("waits for your Approve or Deny");
    assert!(!phone.workspace().join("ran").exists());
    phone.rig.odek(&["daemon", "stop"]).ok();
    phone.tap(BOB, &asked, "Approve");
    phone.api.state().forgives_haste = true;
    phone.start();
    phone.gets("later");
    wait_until("the answer is shown", || phone.buttons(&asked)[0]["text"] == "✓ Approved");
    assert_has(&phone.rig.model.last_request().tool_results()[0], "did it");
    phone.tap(BOB, &asked, "Approve");
    phone.gets("no longer open");
    assert_eq!(phone.texts().iter().filter(|text| text.contains("Approval needed")).count(), 1);
    assert_eq!(phone.rig.read(phone.workspace().join("ran")).lines().count(), 1);
}

#[test]
fn a_denial_and_an_answer_from_the_terminal_settle_the_buttons() {
    let phone = Phone::new(echo);
    phone.say("$ git stash drop");
    phone.tap(ANN, &phone.gets("Approval needed"), "Deny");
    phone.gets("the user said no");
    phone.say("$ git stash clear; echo cleared");
    let asked = phone.gets("git stash clear; echo cleared\n");
    let id = phone.rig.odek(&["approvals", "--json"]).json()[0]["id"].take();
    phone.rig.odek(&["approvals", "approve", id.as_str().unwrap()]).ok();
    wait_until("the answer is shown", || phone.buttons(&asked)[0]["text"] == "✓ Approved");
}

#[test]
fn the_model_asks_and_goes_on_with_a_tap_after_a_crash_or_with_typed_words() {
    let phone = Phone::new(|request| match last_said(request).as_str() {
        "book" => calls("clarify", json!({"question": "Which day?", "choices": ["Monday", "Friday"]})),
        "name" => calls("clarify", json!({"question": "What name?"})),
        _ => echo(request),
    });
    phone.say("book");
    let asked = phone.gets("Which day?");
    wait_until("it is noted", || !phone.rig.stored_with("asked\\\":[").is_empty());
    phone.crash();
    phone.tap(ANN, &asked, "2. Friday");
    phone.gets("re 2. Friday");
    assert_eq!((phone.rig.model.requests().len(), phone.texts().len()), (2, 2));
    phone.say("name");
    phone.gets("What name?");
    phone.say("Ann");
    phone.gets("re Ann");
}

#[test]
fn what_the_model_writes_beside_a_call_is_kept_unless_it_only_announces_it() {
    let beside = |text: &str, reply| match reply {
        Reply::Turn { calls, .. } => Reply::Turn { text: text.into(), calls },
        other => other,
    };
    let script = [
        beside("Let me look.", shell("true")),
        beside(
            "A is cheap but slow.",
            calls(
                "clarify",
                json!({"question": "Which?", "choices": ["A", "Remove the old log files in the archive folder, except those from December"]}),
            ),
        ),
        beside("The answer is 42, since six sevens make that.", shell("true")),
        says("It is saved."),
    ];
    let phone = Phone::with(Rig::new(script), json!({"tool_progress": "off"}));
    phone.say("go");
    let question = phone.gets("Which?");
    assert!(question.text.starts_with("A is cheap but slow."));
    phone.tap(ANN, &question, phone.buttons(&question)[1]["text"].as_str().unwrap());
    assert_eq!(
        phone.gets("It is saved.").text,
        "The answer is 42, since six sevens make that.\n\nIt is saved."
    );
    assert_has(&last_said(&phone.rig.model.last_request()), "except those from December");
}
