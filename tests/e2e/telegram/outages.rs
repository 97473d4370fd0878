//! What Telegram, the network and a crash can do to the gateway.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::*;

impl Phone {
    #[track_caller]
    fn inbound_fails_with(&self, cause: &str) {
        wait_until(cause, || {
            self.status()["inbound"]["error"].as_str().is_some_and(|error| error.contains(cause))
        });
    }
}

#[test]
fn a_second_poller_and_a_webhook_are_reported_and_outlasted() {
    let phone = Phone::with(Rig::scripted(echo), json!({"telegram": {"poll_timeout": 1}}));
    phone.api.meddle(|method, _| (method == "getupdates").then(|| refusal(409, "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running")));

    phone.inbound_fails_with("second poller");
    assert_has(&phone.rig.odek(&["status"]).ok().stdout, "second poller");
    phone.rig.odek(&["telegram", "status"]).exits(1);
    let deleted = Latch::default();
    phone.api.meddle(move |method, _| {
        (method == "deletewebhook").then(|| deleted.open());
        (method == "getupdates" && !deleted.is_open()).then(|| refusal(409, "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first"))
    });
    assert_eq!(phone.asks("hello"), "re hello");
    wait_until("a whole poll has passed", || phone.status()["inbound"]["state"] == "ok");
}

#[test]
fn a_second_poller_that_only_ends_held_polls_is_never_taken_for_gone() {
    let phone = Phone::new(echo);
    phone.api.meddle(|method, given| {
        (method == "getupdates" && given["timeout"] != 0)
            .then(|| refusal(409, "Conflict: terminated by other getUpdates request"))
    });
    phone.say("hello");
    phone.inbound_fails_with("second poller");
    phone.api.meddle(|_, _| None);
    assert_eq!(phone.asks("again").len(), "re again".len());
    assert_eq!(phone.status()["inbound"]["state"], "failing");
}

#[test]
fn a_message_that_comes_with_a_new_address_is_not_held_back() {
    let phone = Phone::new(echo);
    phone.asks("one");
    phone.configure(json!({"telegram": {"api_url": phone.api.url.replace("127.0.0.1", "localhost")}}));
    assert_eq!(phone.asks("two"), "re two");
}

#[test]
fn a_restart_during_a_send_repeats_nothing() {
    let phone = Phone::with(
        Rig::scripted(|_| {
            says(&(0..6).map(|part| format!("P{part} ").repeat(20)).collect::<Vec<_>>().join("\n\n"))
        }),
        json!({"telegram": {"max_msg_length": 100}}),
    );
    phone.api.state().forgives_haste = true;
    phone.rig.odek(&["run", "--deliver", "x"]).ok();
    phone.send(BOB, BOB, json!({"text": "x"}));
    phone.gets("P1");
    phone.rig.odek(&["daemon", "restart"]).ok();
    let parts = |chat| {
        phone
            .sent()
            .iter()
            .filter(|sent| sent.chat == chat)
            .map(|sent| sent.text[..2].to_owned())
            .collect::<String>()
    };
    wait_until("both have all", || parts(ANN).ends_with("P5") && parts(BOB).ends_with("P5"));
    assert_eq!([parts(ANN), parts(BOB)], ["P0P1P2P3P4P5"; 2]);
}

#[test]
fn a_poll_that_is_never_answered_is_given_up_and_good_sends_do_not_hide_it() {
    let phone = Phone::with(Rig::scripted(|_| says("sent")), json!({"telegram": {"poll_timeout": 1}}));
    let never = Latch::default();
    phone.api.meddle(move |method, _| {
        (method == "getupdates").then(|| Response {
            status: 200,
            headers: Vec::new(),
            pieces: vec![Piece::Wait(never.clone())],
        })
    });
    phone.inbound_fails_with("did not answer");
    phone.rig.odek(&["run", "--deliver", "x"]).ok();
    wait_until("it is sent", || phone.status()["outbound"]["state"] == "ok");
    assert_eq!(phone.status()["inbound"]["state"], "failing");
    phone.api.meddle(|_, _| None);
    assert_eq!(phone.asks("hello"), "sent");
}

#[test]
fn no_failure_shows_the_token_and_a_new_one_is_taken_up_without_a_restart() {
    let phone = Phone::with(Rig::scripted(echo), json!({"telegram": {"poll_timeout": 1}}));
    let echoes = [
        (
            reply as fn(_, _) -> _,
            json!(format!("<html>no page /bot{TOKEN}/getUpdates</html>")),
            "not the Bot API's",
        ),
        (
            reply,
            json!({"ok": false, "error_code": 400, "description": format!("no route /bot{TOKEN}")}),
            "no route",
        ),
    ];
    for (answer, body, cause) in echoes {
        phone.api.meddle(move |_, _| Some(answer(404, body.clone())));
        phone.inbound_fails_with(cause);
        assert!(!phone.status().to_string().contains("canary"));
    }
    phone.api.meddle(|_, _| Some(Response { status: 200, headers: Vec::new(), pieces: vec![Piece::Cut] }));
    phone.inbound_fails_with("cannot be reached");
    assert!(!phone.rig.odek(&["doctor"]).stdout.contains("canary"));
    phone.api.meddle(|_, _| None);
    phone.configure(json!({"telegram": {"bot_token": "7000001:revoked"}}));
    phone.inbound_fails_with("refuses the bot's token");
    phone.configure(json!({}));
    phone.status();
    phone.say("$ env; cat ~/.odek/config.json");
    phone.gets("No such file");
}

#[test]
fn odd_updates_and_a_user_who_has_blocked_the_bot_stop_no_other_chat() {
    let phone = Phone::new(echo);
    phone.api.meddle(|_, given| {
        (given["chat_id"] == BOB).then(|| refusal(403, "Forbidden: bot was blocked by the user"))
    });
    phone.send(BOB, BOB, json!({"text": "goodbye"}));
    wait_until("it is reported", || {
        phone.status()["outbound"]["error"].as_str().is_some_and(|error| error.contains("blocked"))
    });
    phone.api.push("of_next_year", json!({"from": 1}));
    phone.api.push("message", json!({"chat": "nonsense", "from": [1]}));
    phone.api.push("callback_query", json!({"id": "1", "from": {"id": ANN}, "data": "apr:000000"}));
    phone.send(ANN, ANN, json!({"pinned_message": {}}));
    phone.send(ANN, ANN, json!({"hologram": {}}));
    phone.send(ANN, ANN, json!({"location": {"latitude": 52.5, "longitude": 13.4}}));
    phone.gets("re [location: {\"latitude\":52.5");
    assert!(phone.texts().len() == 2 && phone.texts()[0].contains("cannot read that kind"));
    phone.api.meddle(|_, _| None);
    phone.send(BOB, BOB, json!({"text": "back"}));
    phone.gets("re back");
}

#[test]
fn a_group_that_becomes_a_supergroup_keeps_its_conversation_and_its_jobs() {
    let phone = Phone::new(echo);
    phone.send(ANN, -5, json!({"text": "@odek_bot apples"}));
    phone.gets("apples");
    let moved = json!({"ok": false, "error_code": 400, "description": "Bad Request: group chat was upgraded", "parameters": {"migrate_to_chat_id": GROUP}});
    phone.api.meddle(move |_, given| (given["chat_id"] == -5).then(|| reply(400, moved.clone())));
    phone.send(ANN, GROUP, json!({"migrate_from_chat_id": -5}));
    phone.send(ANN, GROUP, json!({"text": "@odek_bot pears"}));
    phone.gets("pears");
    assert_eq!(phone.rig.model.last_request().said_by("user").len(), 2);
    crate::schedule::add(&phone.rig, &["--in", "1s", "--deliver", "telegram:-5", "--exec", "echo brief"]);
    assert_eq!(phone.gets("brief").chat, GROUP);
}

#[test]
fn a_message_that_is_fetched_again_after_a_crash_starts_one_turn_and_its_answer_outlasts_an_outage() {
    let phone = Phone::new(echo);
    // Neither the confirmation nor the answer gets through.
    phone.api.meddle(|method, given| {
        (method == "sendmessage" || given["offset"].is_i64()).then(|| refusal(502, "Bad Gateway"))
    });
    phone.say("$ echo once >> ran; echo done");
    wait_until("its answer fails", || {
        phone.log().contains("ended ok") && phone.status()["outbound"]["state"] == "failing"
    });
    assert!(!phone.api.is_all_confirmed());
    phone.rig.kill_daemon();
    phone.api.meddle(|_, _| None);
    phone.start();
    phone.gets("done");
    assert_eq!(phone.asks("next"), "re next");
    assert_eq!((phone.rig.read(phone.workspace().join("ran")).as_str(), phone.texts().len()), ("once\n", 2));
}

#[test]
#[ignore = "takes a minute"]
fn five_hundred_messages_are_answered_in_order_through_thirty_crashes_and_a_failing_server() {
    let chats: Vec<i64> = (1..=20).collect();
    let phone = Phone::with(Rig::scripted(echo), json!({"telegram": {"allowed_users": chats}}));
    let chance = Mutex::new(fastrand::Rng::with_seed(6));
    phone.api.meddle(move |_, _| match chance.lock().unwrap().u8(..20) {
        0 => Some(too_many(1)),
        1 => Some(reply(502, "Bad Gateway".into())),
        _ => None,
    });
    let mut random = fastrand::Rng::with_seed(7);
    for number in 0..500 {
        phone.send(number % 20 + 1, number % 20 + 1, json!({"text": format!("m{number}")}));
        if number % 16 == 15 && number < 16 * 30 {
            // The crash falls anywhere in the work, which is the point of the pause.
            std::thread::sleep(std::time::Duration::from_millis(random.u64(..1500)));
            phone.crash();
        }
    }
    for number in 480..500 {
        phone.gets(&format!("re m{number}"));
    }
    let mut answers: BTreeMap<i64, Vec<String>> = BTreeMap::new();
    phone.sent().into_iter().for_each(|sent| answers.entry(sent.chat).or_default().push(sent.text));
    let repeated = phone.sent().len() - 500;
    println!("{repeated} sends were repeated, and {} model requests", phone.rig.model.requests().len() - 500);
    for (chat, mut answers) in answers {
        let messages: Vec<_> = (chat - 1..500).step_by(20).map(|number| format!("m{number}")).collect();
        answers.dedup();
        assert_eq!(answers, messages.iter().map(|text| format!("re {text}")).collect::<Vec<_>>());
        let journal = phone.rig.read(phone.rig.journal(&format!("tg-{chat}")));
        assert_eq!(journal.matches("\"record\":{\"user\"").count(), messages.len());
    }
    assert!(repeated <= 30, "{repeated} sends were repeated");
}
