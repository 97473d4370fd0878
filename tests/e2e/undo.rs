//! `odek undo`.

use serde_json::json;

use crate::memory::{call, obedient};
use crate::rig::*;

fn turn(rig: &Rig, command: &str) {
    rig.odek(&["run", &call("shell", json!({"command": command}))]).ok();
    assert!(
        !rig.model.last_request().tool_results()[0].contains("Denied"),
        "{:?}",
        rig.model.last_request().tool_results()
    );
}

fn sh(rig: &Rig, script: &str) -> String {
    Running::start(rig.program("sh").args(["-ec", script])).wait().ok().stdout
}

/// Every path with its kind, mode, target and content, `.git` included.
fn tree(rig: &Rig) -> String {
    sh(rig, "find . -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort")
}

#[test]
fn it_takes_back_what_a_script_did_in_a_plain_run_and_leaves_git_alone() {
    let rig = Rig::scripted(obedient);
    sh(
        &rig,
        "mkdir -p .git old/deep; echo index > .git/index; echo a > edited; echo b > old/deep/gone; echo c > moved; echo d > mode; ln -s edited link; echo e > kind",
    );
    rig.write("work.sh", "echo A > edited; rm -r old; mv moved there; chmod +x mode; ln -sf mode link; rm kind; mkdir -p kind/new; echo n > 'kind/new/é \n'");
    let before = tree(&rig);
    turn(&rig, "sh work.sh");
    let after = tree(&rig);

    let refused = rig.odek(&["undo"]).fails_with("--yes");
    for part in [
        "-A\n+a",
        "recreate  old/deep/gone",
        "delete    there",
        "Not covered: what commands did to ignored files",
    ] {
        assert_has(&refused.stderr, part);
    }
    assert_eq!(tree(&rig), after);
    let mut terminal = rig.terminal(&["undo"]);
    terminal.until("[y/N] ");
    terminal.type_line("y");
    terminal.finish().ok();
    assert_eq!(tree(&rig), before);
    rig.odek(&["undo", "--yes"]).fails_with("nothing to undo");
    rig.odek(&["undo", "--redo", "--yes"]).ok();
    assert_eq!(tree(&rig), after);
}

#[test]
fn it_goes_back_turn_by_turn_and_never_over_a_later_edit() {
    let rig = Rig::scripted(obedient);
    turn(&rig, "echo 1 > a");
    rig.write("mine", "between");
    turn(&rig, "echo 2 > a; echo 2 > b");
    turn(&rig, "cat a");
    rig.write("b", "my edit");
    rig.odek(&["undo", "--yes"]).fails_with("edited afterwards: b");
    assert_eq!(rig.read("a"), "2\n");
    rig.odek(&["undo", "--yes", "--skip-edited"]).ok();
    assert_eq!(rig.read("a"), "1\n");
    rig.odek(&["undo", "--yes"]).ok();
    assert_eq!(sh(&rig, "ls; cat b mine"), "b\nmine\nmy editbetween");
}

#[test]
fn it_says_what_it_cannot_cover_and_deletes_nothing_that_was_only_ignored() {
    let rig = Rig::scripted(obedient);
    sh(
        &rig,
        "echo '*.local' > .gitignore; echo kept > data.local; echo old > env.local; truncate -s 17M large; echo plain > soon.txt",
    );
    rig.write("token", KEY);
    // What is older than the kernel's tick cannot be taken for new.
    wait_until("a tick has passed", || {
        rig.work.join("data.local").metadata().unwrap().modified().unwrap().elapsed().unwrap().as_millis()
            > 50
    });
    rig.odek(&["run", &call("write_file", json!({"path": "env.local", "content": "new"}))]).ok();
    turn(&rig, "echo soon.txt > .gitignore; echo x >> large; echo x >> token");
    let shown = rig.odek(&["undo", "--yes"]).ok().stdout;
    for part in ["large: it is over 16 MiB", "token: it holds a secret", "data.local: git ignores it"] {
        assert_has(&shown, part);
    }
    rig.odek(&["undo", "--yes"]).ok();
    assert_eq!(sh(&rig, "cat .gitignore data.local env.local soon.txt"), "*.local\nkept\nold\nplain\n");
}

#[test]
fn a_turn_that_only_reads_makes_no_checkpoint() {
    let rig = Rig::scripted(obedient);
    rig.write("a", "1");
    turn(&rig, "cat a | wc -l");
    rig.odek(&["run", &call("read_file", json!({"path": "a"}))]).ok();
    rig.configure(json!({"undo": {"enabled": false}}));
    turn(&rig, "echo 2 > a");
    assert!(!rig.odek_home().join("undo").exists());
}

#[test]
fn a_sub_agents_changes_are_its_parents_and_the_model_is_told_of_the_undo() {
    let delegation = calls("delegate_tasks", json!({"tasks": [{"goal": "write"}]}));
    let rig = Rig::new([delegation, shell("echo x > made"), says("made"), says("done"), says("I see")]);
    let id = rig.session("go");
    let repl = Running::start(rig.command(&["repl", "--id", &id]).stdin(std::process::Stdio::piped()));
    assert_has(&repl.feed("/undo\n/undo yes\nand now?\n").wait().ok().stdout, "/undo yes does that");
    assert!(!rig.work.join("made").exists());
    assert_has(&rig.model.last_request().text, "The user has undone your changes to: made");
}

#[test]
fn it_waits_for_a_run_and_covers_one_that_a_crash_cut_off() {
    let rig = Rig::new([shell("echo x > made; sleep 600")]);
    let running = rig.spawn(&["run", "go"]);
    wait_until("it has written", || rig.read("made") == "x\n");
    rig.odek(&["undo", "--yes"]).fails_with("a run is changing");
    rig.kill_daemon();
    running.wait();
    assert_has(&rig.odek(&["undo", "--yes"]).ok().stdout, "cut off by a crash");
    assert!(!rig.work.join("made").exists());
}

#[test]
fn it_deletes_nothing_that_may_be_the_last_of_what_it_cannot_bring_back() {
    for (script, kept) in [
        ("cp a.log a.old; rm a.log", "a.old"),
        ("head -c 9 large > part; rm large", "part"),
        ("mv lib lib2", "lib2/source"),
        (": > .gitignore; sed -i s/a/b/ a.log out/b", "a.log out/b"),
    ] {
        let rig = Rig::scripted(obedient);
        sh(
            &rig,
            "printf '*.log\\nout' > .gitignore; mkdir -p out lib/.git; echo a | tee a.log out/b lib/source; truncate -s 17M large",
        );
        rig.write("work.sh", script);
        turn(&rig, "sh work.sh");
        assert_has(&rig.odek(&["undo", "--yes"]).ok().stdout, "  leave  ");
        sh(&rig, &format!("cat {kept}"));
    }
}

#[test]
fn a_turn_that_it_cannot_cover_is_not_passed_over_for_the_one_before() {
    let rig = Rig::scripted(obedient);
    sh(&rig, "echo '*.lock' > .gitignore; echo 1 > x.lock");
    turn(&rig, "echo 1 > first");
    turn(&rig, "echo 2 >> x.lock");
    assert_has(&rig.odek(&["undo", "--yes"]).ok().stdout, "x.lock: git ignores it");
    assert_eq!(rig.read("first"), "1\n");
}

#[test]
fn a_folder_that_has_a_file_of_yours_is_not_turned_back_into_a_file() {
    let rig = Rig::scripted(obedient);
    rig.write("a", "old");
    rig.write("work.sh", "mv a a.old; mkdir a; echo x > a/x");
    turn(&rig, "sh work.sh");
    rig.write("a/mine", "mine");
    let before = tree(&rig);
    rig.odek(&["undo", "--yes"]).fails_with("edited afterwards: a");
    assert_eq!(tree(&rig), before);
}
