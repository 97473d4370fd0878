//! Slash commands.

use super::*;

#[test]
fn every_command_is_in_the_menu_and_answers() {
    let phone = Phone::new(echo);
    wait_until("the menu is set", || !phone.api.calls("setmycommands").is_empty());
    let menu = phone.api.calls("setmycommands")[0]["commands"].clone();
    let names: Vec<_> =
        menu.as_array().unwrap().iter().map(|entry| entry["command"].as_str().unwrap()).collect();
    for name in "start help new stop status stats context model timezone cd mode jobs sessions resume prune schedule schedules restart".split(' ') {
        assert!(names.contains(&name), "{name}");
    }
    phone.asks("/usr/bin is a path");
    for (command, part) in [
        ("/help", "/cd [FOLDER]: Start"),
        ("/start", "I am odek"),
        ("/stats", "Today: 1 request,"),
        ("/context", "user messages"),
        ("/mode off", "only the answer"),
        ("/mode loud", "write /mode"),
        ("/Nothing", "no command /nothing"),
    ] {
        assert_has(&phone.asks(command), part);
    }
    assert_eq!(phone.rig.model.requests().len(), 1);
}

#[test]
fn conversations_are_begun_listed_resumed_and_pruned_within_their_chat() {
    let phone = Phone::new(echo);
    phone.asks("apples");
    phone.send(BOB, BOB, json!({"text": "secret plans"}));
    phone.gets("re secret plans");
    assert_has(&phone.asks(&format!("/cd {}", phone.rig.work.display())), "A new conversation in");
    phone.say("$ pwd");
    phone.gets("/work\n".trim());
    wait_until("it has answered", || phone.texts().last().unwrap().ends_with("/work"));
    assert_eq!(phone.rig.model.last_request().said_by("user").len(), 1);
    let listed = phone.asks("/sessions");
    assert!(
        listed.contains("tg-11\n") && listed.contains("apples") && !listed.contains("secret"),
        "{listed}"
    );
    assert_has(&phone.asks("/resume tg-12"), "there is no `tg-12` here");
    assert_has(&phone.asks("/resume tg-11"), "apples");
    assert_has(&phone.asks("/cd"), "odek/default");
    assert_has(&phone.asks("/cd ~/.odek"), "cannot work in");
    assert_has(&phone.asks("/prune 0"), "Deleted 1 conversation ");
    phone.asks("more");
    assert_eq!(phone.rig.model.last_request().said_by("assistant"), ["re apples"]);
    assert!(phone.rig.journal("tg-12").exists());
}

#[test]
fn the_model_is_shown_listed_verified_switched_and_reset() {
    let phone = Phone::new(|request| match request.tool_names()[..] {
        ["probe"] if request.ends_with_result() => says(&request.tool_results()[0]),
        ["probe"] => calls("probe", json!({"token": request.said_by("user")[0]})),
        _ => says(request.model()),
    });
    phone.rig.model.on_get(|_| Some(Reply::json(200, &json!({"data": [{"id": "mock"}, {"id": "big_one"}]}))));
    for (command, part) in [
        ("/model", "mock/mock (from the settings"),
        ("/model ls", "big_one"),
        ("/model big_one", "mock/big_one (switched;"),
        ("who?", "big_one"),
        ("/model default", "mock/mock (from"),
        ("/model once verify mock/big_one", "works, and I use it now"),
        ("/model", "until odek restarts"),
    ] {
        assert_has(&phone.asks(command), part);
    }
}

#[test]
fn jobs_and_the_time_zone_are_managed_by_the_owner_alone() {
    let phone = Phone::new(|_| says("The brief"));
    assert_has(&phone.asks("/timezone Asia/Tokyo"), "+09:00");
    let added = phone.asks("/schedule add 0 7 * * 1-5 run a | b | name=brief");
    assert!(added.contains("0 7 * * 1-5, next") && added.contains("07:00 +09:00"), "{added}");
    assert_has(&phone.asks("/schedule view brief"), "To: telegram:11\n\nrun a | b");
    phone.say("/schedule run brief");
    phone.gets("The brief");
    phone.gets("Started brief");
    for command in ["/schedule add @daily x", "/timezone UTC", "/model reset", "/cd /", "/restart"] {
        phone.send(BOB, BOB, json!({"text": command}));
    }
    wait_until("all are refused", || {
        phone.texts().iter().filter(|text| text.contains("only the owner")).count() == 5
    });
    assert_has(&phone.asks("/schedule disable brief"), "off");
    assert_has(&phone.asks("/schedule add 0 25 * * * x"), "the hour is");
    assert_has(&phone.asks("/schedule rm brief"), "Removed");
    phone.configure(json!({"timezone": "Europe/Berlin"}));
    assert_has(&phone.asks("/timezone"), "Europe/Berlin");
}

#[test]
fn restart_happens_once_and_says_so() {
    let phone = Phone::new(echo);
    phone.api.state().forgives_haste = true;
    phone.say("/restart");
    phone.gets("I am back.");
    assert_has(&phone.asks("/restart"), "try again in a minute");
    assert_eq!((phone.log().matches("listening").count(), phone.texts().len()), (2, 3));
}
