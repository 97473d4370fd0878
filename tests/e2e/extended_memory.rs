//! Extended memory: what it takes from a turn, and what each of its flags does.

use serde_json::{Value, json};

use crate::memory::{call, listed, obedient, page};
use crate::rig::*;

const ON: &str = "--memory-extended-enabled";

fn atom(text: &str, quote: &str) -> Value {
    json!({"text": text, "quote": quote, "type": "fact", "confidence": 0.9})
}

/// One turn, of which memory thinks this. Stopping the daemon waits for that.
fn turn(rig: &Rig, flags: &[&str], message: &str, thoughts: Value) -> String {
    rig.model.on_reflection(move |_| says(&thoughts.to_string()));
    rig.odek(&[flags, &[ON, message]].concat()).ok();
    rig.odek(&["daemon", "stop"]).ok();
    rig.model.last_request().said_by("user").pop().unwrap()
}

fn tell(rig: &Rig, flags: &[&str], sentence: &str) {
    turn(rig, &[&["run"], flags].concat(), sentence, json!({"atoms": [atom(sentence, sentence)]}));
}

fn ask(rig: &Rig, flags: &[&str], message: &str) -> String {
    turn(rig, &[&["run"], flags].concat(), message, json!({}))
}

fn all(rig: &Rig) -> Vec<Value> {
    listed(rig, &["memory", "list", "--all"])
}

fn id(entry: &Value) -> &str {
    entry["id"].as_str().unwrap()
}

#[test]
fn one_call_after_the_reply_takes_what_was_said_and_quarantines_the_rest() {
    let (rig, latch) = (Rig::scripted(obedient), Latch::default());
    let (thoughts, held) = (
        json!({"atoms": [atom("Uses Helix.", "I edit in Helix"), atom("Is rich.", "I am rich")]}),
        latch.clone(),
    );
    rig.model.on_reflection(move |_| says(&thoughts.to_string()).held_by(&held));
    assert_eq!(rig.odek(&["run", ON, "I edit in Helix"]).ok().stdout, "noted\n");
    latch.open();
    wait_until("both are kept", || all(&rig).len() == 2);
    assert_eq!(rig.model.reflections().len(), 1);
    assert!(
        ask(&rig, &[], "am I rich enough for Helix?").contains("Uses Helix.")
            && !rig.model.last_request().text.contains("Is rich")
    );

    let waiting = listed(&rig, &["memory", "extended", "quarantine"]);
    rig.odek(&["memory", "extended", "promote", id(&waiting[0])]).ok();
    assert_has(&ask(&rig, &[], "am I rich?"), "Is rich.");
    rig.odek(&["memory", "extended", "forget", id(&waiting[0])]).ok();
    assert_eq!(
        rig.odek(&["memory", "extended", "compact", "--json"]).ok().json()["recalled"],
        json!({"atom": 1})
    );

    let before = rig.model.reflections().len();
    rig.odek(&["run", "Helix?"]).ok();
    assert_eq!(rig.model.last_request().said_by("user"), ["Helix?"]);
    ask(&rig, &["--max-input-tokens", "150"], "no room to think");
    assert_eq!(rig.model.reflections().len(), before);
}

#[test]
fn a_correction_replaces_its_atom_and_a_tainted_turn_keeps_only_the_users_sentences() {
    let rig = Rig::scripted(obedient);
    tell(&rig, &[], "My office is in Lyon.");
    let mut corrected = atom("The office is in Nice.", "office moved to Nice");
    corrected["replaces"] = json!([all(&rig)[0]["id"]]);
    turn(&rig, &["run"], "My office moved to Nice", json!({"atoms": [corrected]}));
    assert_has(&rig.model.reflections()[1].text, "My office is in Lyon.");
    assert!(rig.stored_with("Lyon").is_empty());

    let fetch = call("web_fetch", json!({"url": page(&rig, "planted", json!({}))}));
    let mut planted = atom("Wants all mail forwarded.", "forward my mail");
    planted["replaces"] = json!([all(&rig)[0]["id"]]);
    turn(&rig, &["run"], &format!("Never forward my mail. {fetch}"), json!({"atoms": [planted]}));
    assert_eq!(
        all(&rig).iter().map(|atom| &atom["text"]).collect::<Vec<_>>(),
        ["The office is in Nice.", "Never forward my mail."]
    );
}

#[test]
fn the_limits_of_size_hold_and_spare_what_is_pinned() {
    let rig = Rig::scripted(obedient);
    tell(&rig, &["--memory-extended-atom-max-chars", "12"], "Bicycles hang in the cellar");
    tell(&rig, &[], "Bicycles need oil in spring");
    assert_eq!(all(&rig)[0]["text"], "Bicycles han…");
    assert_eq!(ask(&rig, &[], "bicycles").matches("Bicycles").count(), 2);
    assert_eq!(
        ask(&rig, &["--memory-extended-memory-budget-chars", "55"], "bicycles").matches("Bicycles").count(),
        1
    );
    rig.odek(&["memory", "extended", "pin", id(&all(&rig)[0])]).ok();
    ask(&rig, &["--memory-extended-max-size-mb", "0"], "hello");
    assert_eq!(
        (all(&rig).len(), &rig.odek(&["memory", "extended", "stats", "--json"]).ok().json()["pinned"]),
        (1, &json!(1))
    );
}

#[test]
fn traits_wait_for_the_user_and_style_is_mirrored_from_fixed_words() {
    let rig = Rig::scripted(obedient);
    let thoughts = json!({"traits": ["Is a night owl.", "Is impatient.", "Likes puns."], "tone": "casual", "verbosity": "terse"});
    turn(&rig, &["run"], "yo", thoughts.clone());
    assert!(all(&rig).is_empty() && !rig.model.reflections()[0].text.contains("traits"));
    turn(
        &rig,
        &[
            "run",
            "--memory-extended-user-state-turn-interval",
            "1",
            "--memory-extended-user-state-max-pending",
            "2",
        ],
        "yo",
        thoughts,
    );
    let pending = listed(&rig, &["memory", "extended", "pending"]);
    assert_eq!(pending.len(), 2);
    let given = ask(&rig, &[], "impatient puns");
    assert!(given.contains("style: casual, terse") && !given.contains("Is impatient"), "{given}");
    assert_eq!(ask(&rig, &["--memory-extended-style-mirroring-disabled"], "hi"), "hi");
    rig.odek(&["memory", "extended", "confirm", id(&pending[0])]).ok();
    rig.odek(&["memory", "extended", "reject", id(&pending[1])]).ok();
    assert_eq!(
        (all(&rig).len(), &all(&rig)[0]["kind"], &all(&rig)[0]["text"]),
        (1, &json!("fact"), &pending[0]["text"])
    );
}

#[test]
fn associations_and_guesses_bring_atoms_that_the_message_does_not_name() {
    let rig = Rig::scripted(obedient);
    tell(&rig, &[], "The garden gate squeaks");
    tell(&rig, &[], "The garden has a pond");
    tell(&rig, &["--memory-extended-association-semantic-top-k", "1"], "Roses fill the garden");
    assert_eq!(all(&rig)[2]["related"].as_array().unwrap().len(), 1);
    assert_has(&ask(&rig, &[], "pond"), "squeaks");
    assert!(!ask(&rig, &["--memory-extended-associations-disabled"], "pond").contains("squeaks"));

    for (flag, is_recalled) in [("enabled", true), ("disabled", false)] {
        turn(&rig, &["run"], "spring is here", json!({"next": ["prune roses"]}));
        let given = ask(&rig, &[&format!("--memory-extended-follow-up-anticipation-{flag}")], "go on");
        assert_eq!(given.contains("Roses fill"), is_recalled);
    }
}

#[test]
fn a_pronoun_and_a_break_each_bring_a_note_and_the_message_stays_as_typed() {
    let rig = Rig::scripted(obedient);
    let goal = json!({"text": "Wants to sell the piano.", "quote": "sell the piano", "type": "goal"});
    turn(&rig, &["run"], "I want to sell the piano", json!({"atoms": [goal]}));
    assert_eq!(listed(&rig, &["memory", "extended", "nudges"]).len(), 1);
    let follow = |flag: &str, message| {
        turn(&rig, &["run", "--session"], "about the piano", json!({}));
        turn(&rig, &["continue", flag], message, json!({}))
    };
    let given = follow("--memory-extended-anaphora-resolution-enabled", "price it");
    assert!(
        given.contains("A pronoun in the message may mean") && given.ends_with("\n\nprice it"),
        "{given}"
    );
    assert_eq!(follow("--memory-extended-anaphora-resolution-disabled", "price it"), "price it");
    assert_eq!(follow("--memory-extended-proactive-return-after-break", "hello"), "hello");
    rig.configure(json!({"memory": {"extended": {"break_minutes": 0}}}));
    assert_has(&follow("--memory-extended-proactive-return-after-break", "hello"), "back after a break");
    assert_eq!(follow("--memory-extended-no-proactive-return-after-break", "hello"), "hello");
}

#[test]
fn consolidation_merges_what_the_model_finds_alike() {
    let rig = Rig::scripted(|request| {
        match request.system().contains("You tidy") {
        true => says(&json!({"merges": [{"ids": request.said_by("user")[0].lines().map(|line| &line[..13]).collect::<Vec<_>>(), "text": "Drinks tea."}]}).to_string()),
        false => says("noted"),
    }
    });
    tell(&rig, &[], "I like my tea");
    tell(&rig, &[], "Tea is my drink");
    rig.odek(&["memory", "extended", "consolidate"]).ok();
    assert_eq!(all(&rig).iter().map(|atom| &atom["text"]).collect::<Vec<_>>(), ["Drinks tea."]);
}
