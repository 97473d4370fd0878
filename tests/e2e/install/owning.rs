//! `install`, `check`, `uninstall` and `rollback` touch only what is odek's own.

use std::fs;

use super::snapshot;
use crate::rig::{Rig, Running, assert_has, says};

#[test]
fn what_is_installed_runs_and_only_unedited_files_are_removed() {
    let rig = Rig::new([says("hello")]);
    let target = rig.work.join("my prefix");
    assert_has(
        &rig.odek(&["install", "--dry-run", "--target", "my prefix"]).ok().stdout,
        "add     bin/odekd",
    );
    assert!(!target.exists());
    rig.odek(&["install", "--target", "my prefix"]).ok();
    let odek =
        |arguments: &[&str]| Running::start(rig.program(target.join("bin/odek")).args(arguments)).wait();
    assert_eq!(odek(&["run", "--session", "go"]).ok().stdout, "hello\n");
    assert_has(&rig.read(target.join("share/man/man1/odek-schedule-add.1")), "cron");
    odek(&["check"]).ok();
    assert_has(&odek(&["install"]).ok().stdout, "already");

    let edited = rig.write(target.join("share/bash-completion/completions/odek"), "mine");
    let others = rig.write(target.join("bin/other"), "mine");
    fs::remove_file(target.join("share/man/man1/odek.1")).unwrap();
    let found = odek(&["check"]).exits(1).stdout;
    assert_has(&found, "completions/odek: edited");
    assert_has(&found, "odek.1: missing");
    odek(&["install"]).fails_with("completions/odek");
    odek(&["rollback"]).fails_with("completions/odek");
    odek(&["uninstall"]).fails_with("--yes");
    assert_has(&odek(&["uninstall", "--yes"]).ok().stdout, "which you have edited");
    let left: Vec<_> =
        ["bin", "share"].iter().flat_map(|top| snapshot(&target.join(top)).into_keys()).collect();
    assert_eq!((left.len(), rig.read(&edited), rig.read(others)), (2, "mine".into(), "mine".into()));
    assert_eq!(rig.daemon_pid(), None);
    assert_eq!(rig.odek(&["session", "list", "--json"]).json().as_array().unwrap().len(), 1);

    rig.odek(&["rollback", "--target", "my prefix"]).ok();
    assert_has(&odek(&["check"]).exits(1).stdout, "completions/odek: edited");
}

#[test]
fn another_programs_file_is_replaced_only_by_force_and_is_kept() {
    let rig = Rig::new([]);
    let theirs = rig.write("prefix/bin/odek", "the Go odek");
    rig.odek(&["install", "--target", "prefix"]).fails_with("prefix/bin/odek\n");
    rig.odek(&["install", "--force", "--target", "prefix"]).ok();
    assert_eq!(rig.read("prefix/bin/odek.odek-saved"), "the Go odek");
    rig.odek(&["rollback", "--target", "prefix"]).ok();
    assert_eq!((rig.read(&theirs), snapshot(&rig.work.join("prefix/bin")).len()), ("the Go odek".into(), 1));
}

#[test]
fn a_target_that_cannot_be_used_is_named() {
    let rig = Rig::new([]);
    rig.write("file", "");
    rig.odek(&["install", "--target", "file/prefix"]).fails_with("cannot write in");
    for command in ["check", "upgrade", "rollback", "uninstall"] {
        rig.odek(&[command, "--target", "nowhere"]).fails_with("has put nothing in");
    }
    assert!(!rig.work.join("nowhere").exists());
    for (manifest, cause) in [
        (r#"{"format": 1, "version": "0.0.1", "files": {"../file": ""}}"#, "outside the target"),
        (r#"{"format": 2}"#, "it has format 2"),
    ] {
        rig.write("prefix/lib/odek/manifest.json", manifest);
        rig.odek(&["uninstall", "--yes", "--target", "prefix"]).fails_with(cause);
    }
}
