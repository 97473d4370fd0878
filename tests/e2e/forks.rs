//! Forks and branches.

use serde_json::json;

use crate::memory::listed;
use crate::rig::*;

/// Two turns, each of a call and an answer.
fn parent() -> (Rig, String) {
    let rig = Rig::scripted(|request| match request.said_by("user").pop().unwrap() {
        _ if request.ends_with_result() => {
            says(&format!("{} by {}", request.tool_results().pop().unwrap().trim(), request.model()))
        }
        said if said.starts_with("rm") => shell(&said),
        said => shell(&format!("echo {said} | tee -a ran")),
    });
    let id = rig.session("one");
    rig.odek(&["continue", "zebra"]).ok();
    (rig, id)
}

fn fork(rig: &Rig, arguments: &[&str]) -> String {
    rig.odek(&[&["session", "fork"], arguments].concat()).ok().stdout.trim().into()
}

#[test]
fn a_fork_goes_on_with_another_message_or_model_and_repeats_no_call() {
    let (rig, id) = parent();
    let before = rig.read(rig.journal(&id));
    assert_eq!(fork(&rig, &[&id, "--at", "2", "other"]), "other by mock");
    assert_eq!(rig.model.last_request().said_by("user"), ["one", "other"]);
    assert_eq!(fork(&rig, &[&id, "--at", "3", "--model", "large"]), "zebra by large");
    assert_eq!(fork(&rig, &[&id, "--at", "0", "anew"]), "anew by mock");
    assert_eq!(rig.model.last_request().said_by("user"), ["anew"]);
    assert_eq!((rig.read("ran").as_str(), rig.read(rig.journal(&id))), ("one\nzebra\nother\nanew\n", before));
    rig.odek(&["session", "fork", &id, "--at", "5"]).fails_with("the session has 4");

    let branches = listed(&rig, &["branch", "list", &id]);
    assert_eq!(branches.iter().map(|branch| &branch["step"]).collect::<Vec<_>>(), [2, 3, 0]);
    let rerun =
        |number: usize| rig.odek(&["branch", "rerun", branches[number]["id"].as_str().unwrap()]).ok().stdout;
    assert_eq!([rerun(0), rerun(1)], ["other by mock\n", "zebra by large\n"]);
    assert_eq!(
        (rig.model.last_request().said_by("user").len(), listed(&rig, &["branch", "list", &id]).len()),
        (2, 5)
    );
}

#[test]
fn forks_copy_nothing_and_outlive_their_ancestors_whose_other_words_go() {
    let (rig, id) = parent();
    let child = fork(&rig, &[&id, "--at", "1"]);
    assert!(rig.read(rig.journal(&child)).len() < 600);
    assert_eq!(listed(&rig, &["branch", "list"])[0]["status"], "new");
    assert_eq!(rig.odek(&["branch", "resume", &child]).ok().stdout, "one by mock\n");
    rig.odek(&["branch", "resume", &child, "--value", "three"]).ok();
    let grandchild = fork(&rig, &[&child]);
    rig.odek(&["continue", "--id", &child, "yak"]).ok();
    assert_eq!(listed(&rig, &["session", "search", "three"])[0]["source"], json!(child));

    for gone in [&id, &child] {
        rig.odek(&["session", "delete", gone]).ok();
    }
    rig.kill_daemon();
    rig.odek(&["continue", "--id", &grandchild, "four"]).ok();
    assert_eq!(rig.model.last_request().said_by("user"), ["one", "three", "four"]);
    assert_eq!(listed(&rig, &["session", "search", "three"])[0]["source"], json!(grandchild));
    assert!(
        rig.stored_with("zebra")
            .iter()
            .chain(&rig.stored_with("yak"))
            .all(|path| !path.starts_with(rig.odek_home().join("sessions")))
    );
    rig.odek(&["session", "export", &grandchild, "--format", "fixture", "-o", "whole"]).ok();
    rig.odek(&["verify", &grandchild, "whole"]).ok();
    rig.odek(&["session", "delete", &grandchild]).ok();
    assert_eq!(std::fs::read_dir(rig.odek_home().join("sessions/forks")).unwrap().count(), 0);
}

#[test]
fn a_paused_branch_takes_its_answer() {
    let (rig, id) = parent();
    rig.write("src/draft", "unsaved");
    let branch = fork(&rig, &[&id, "--detach", "rm -rf src"]);
    wait_until("it pauses", || listed(&rig, &["branch", "list"])[0]["status"] == "paused");
    rig.odek(&["branch", "resume", &branch, "--value", "maybe"]).fails_with("--value yes");
    rig.kill_daemon();
    rig.odek(&["branch", "resume", &branch, "--value", "yes"]).ok();
    assert!(!rig.work.join("src").exists());
    rig.odek(&["branch", "resume", &id]).fails_with("is no branch");

    rig.odek(&["session", "rename", &branch, "the", "bold", "way"]).ok();
    assert_eq!(listed(&rig, &["session", "list"])[0]["task"], "the bold way");
}

#[test]
fn another_model_is_asked_for_the_last_answer_and_a_rerun_keeps_the_flags() {
    let (rig, id) = parent();
    assert_eq!(fork(&rig, &[&id, "--model", "large", "--system", "Be terse."]), "zebra by large");
    let branch = listed(&rig, &["branch", "list"])[0]["id"].as_str().unwrap().to_owned();
    assert_eq!(rig.odek(&["branch", "rerun", &branch]).ok().stdout, "zebra by large\n");
    assert_has(&rig.model.last_request().system(), "Be terse.");
}
