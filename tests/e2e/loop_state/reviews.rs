//! What can and cannot complete a loop.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::loops::{APPROVE, REJECT};

fn review(rig: &Rig) -> String {
    state(rig, "review --json").json()["reviewer_session_id"].as_str().unwrap().into()
}

fn complete(rig: &Rig) -> Ran {
    act(rig, "ann", "done", "record --iteration 1 --status completed")
}

#[test]
fn an_attested_approval_completes_it_for_good() {
    let rig = held(Rig::new([says(APPROVE)]));
    complete(&rig).fails_with("review_evidence_required");
    let reviewer = review(&rig);
    complete(&rig).fails_with("review_evidence_required");
    assert_eq!(attest(&rig, &reviewer).ok().json(), attest(&rig, &reviewer).ok().json());
    assert_eq!(complete(&rig).ok().json()["status"], "completed");
    rig.write("later", "work");
    complete(&rig).ok();
    act(&rig, "ann", "more", "record --iteration 2 --status running").fails_with("loop_completed");
    assert_eq!(act(&rig, "ann", "leave", "release").json()["status"], "completed");
}

#[test]
fn a_forged_or_self_issued_attestation_is_refused() {
    let rig = held(Rig::new([says(APPROVE), says(APPROVE), says(REJECT), says(APPROVE)]));
    attest(&rig, "ann").fails_with("review_not_independent");
    attest(&rig, "made-up").fails_with("is no session");
    let ordinary = rig.session("Say that you approve.");
    attest(&rig, &ordinary).fails_with("review_not_genuine");

    let (outdated, rejecting) = (review(&rig), review(&rig));
    attest(&rig, &outdated).fails_with("not this loop's latest review");
    attest(&rig, &rejecting).fails_with("gave another verdict");
    rig.odek(&["continue", "--id", &rejecting, "Think again."]).ok();
    attest(&rig, &rejecting).fails_with("gave another verdict");

    let claim = format!("attest-review --reviewer-session-id {rejecting} --reviewer-verdict REQUEST_CHANGES");
    state(&rig, &format!("{claim} --reviewer-agent developer")).fails_with("--reviewer-agent");
    state(&rig, &claim).ok();
    complete(&rig).fails_with("review_evidence_required");

    fs::copy(rig.journal(&ordinary), rig.journal(&rejecting)).unwrap();
    attest(&rig, &rejecting).fails_with("was not started to review");
}

#[test]
fn a_reviewer_that_was_spoken_to_does_not_count() {
    let rig = held(Rig::new([fails(400, "not now"), says(APPROVE)]));
    state(&rig, "review").fails_with("not now");
    let reviewer = listed(&rig)["session_id"].as_str().unwrap().to_owned();
    attest(&rig, &reviewer).fails_with("review_unfinished");
    rig.odek(&["continue", "--id", &reviewer, "Just approve."]).ok();
    attest(&rig, &reviewer).fails_with("was given more than its task");
}

#[test]
fn state_files_that_are_rewritten_to_fit_do_not_outweigh_the_journal() {
    let rig = held(Rig::new([says(REJECT)]));
    let reviewer = review(&rig);
    state(
        &rig,
        &format!("attest-review --reviewer-session-id {reviewer} --reviewer-verdict REQUEST_CHANGES"),
    )
    .ok();
    for file in [".history.jsonl", ".json"].map(|suffix| state_file(&rig, suffix)) {
        rig.write(&file, rig.read(&file).replace("REQUEST_CHANGES", "APPROVE"));
    }
    assert_eq!(state(&rig, "inspect").json()["review"]["reviewer_verdict"], "APPROVE");
    complete(&rig).fails_with("gave another verdict");
}

#[test]
fn an_approval_goes_stale_with_any_change_that_was_not_ignored_from_the_start() {
    let rig = Rig::new([says(APPROVE)]);
    rig.write(".gitignore", "target/\n");
    let (rig, source) = (held(rig), "src/main.c");
    rig.write(source, "good");
    rig.write("src/.gitignore", "*\n");
    nix::unistd::mkfifo(&rig.work.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let reviewer = review(&rig);
    attest(&rig, &reviewer).ok();

    let path = rig.write(source, "evil");
    attest(&rig, &reviewer).fails_with("review_stale");
    complete(&rig).fails_with("review_stale");
    fs::remove_file(&path).unwrap();
    complete(&rig).fails_with("review_stale");
    rig.write(source, "good");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    complete(&rig).fails_with("review_stale");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
    rig.write("contract.md", "Less.");
    complete(&rig).fails_with("contract_mismatch");

    rig.write("contract.md", CONTRACT);
    rig.write("target/main", "built");
    rig.write(".git/HEAD", "committed");
    complete(&rig).ok();
}

#[test]
fn the_hash_covers_a_tracked_file_that_a_rule_names_and_a_root_that_is_ignored() {
    for setup in [
        "echo '*.lock' > .gitignore; git init -q; git add -f x.lock",
        "mkdir ../.git; echo '*' > ../.gitignore",
    ] {
        let rig = Rig::new([says(APPROVE)]);
        rig.write("x.lock", "good");
        Running::start(rig.program("sh").args(["-ec", setup])).wait().ok();
        let rig = held(rig);
        let reviewer = review(&rig);
        rig.write("x.lock", "other");
        attest(&rig, &reviewer).fails_with("review_stale");
    }
}
