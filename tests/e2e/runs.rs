//! The life of a run: steps, limits, tools, cancelling and detaching.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::*;

#[test]
fn a_task_runs_its_tools_and_prints_only_the_answer() {
    let narrated = Reply::Turn {
        text: "Let me look.".into(),
        calls: vec![("shell".into(), json!({"command": "cat a"}))],
    };
    let rig = Rig::new([narrated, says("It says hello.")]);
    rig.write("a", "hello\n");
    let ran = rig.odek(&["run", "what", "does a say?"]).ok();
    assert_eq!(ran.stdout, "It says hello.\n");
    assert_has(&ran.stderr, "Let me look.");
    assert_eq!(rig.model.request(0).said_by("user"), ["what does a say?"]);
    assert_eq!(rig.model.request(1).tool_results(), ["hello\n"]);
}

#[test]
fn the_json_report_sums_the_run() {
    let rig = Rig::new([shell("true"), says("done")]);
    let usage = json!({"input": 200, "output": 20, "cache_read": 80, "cache_write": 0});
    let report = json!({"status": "ok", "text": "done", "session_id": null, "steps": 2, "usage": usage, "error": null, "model": "mock/mock"});
    assert_eq!(rig.odek(&["run", "--json", "go"]).ok().json(), report);
}

#[test]
fn a_refused_request_is_reported_in_json_too() {
    let rig = Rig::new([]);
    for (arguments, cause) in
        [(["--bogus", "go"], "--bogus"), (["--ctx=absent", "go"], "absent"), (["--tool=x", "go"], "`x`")]
    {
        let report = rig.odek(&[&["run", "--json"], &arguments[..]].concat()).fails_with(cause).json();
        assert_eq!((&report["status"], &report["usage"]["input"]), (&json!("error"), &json!(0)));
        assert_has(report["error"].as_str().unwrap(), cause);
    }
}

#[test]
fn an_unknown_flag_never_becomes_part_of_the_task() {
    let rig = Rig::new([says("ok")]);
    rig.odek(&["run", "do it", "--sesion"]).fails_with("--sesion");
    rig.odek(&["run", "--", "--dash-prefixed task"]).ok();
    assert_eq!(rig.model.last_request().said_by("user"), ["--dash-prefixed task"]);
}

#[test]
fn an_unsaved_run_leaves_none_of_its_words_behind() {
    let rig = Rig::new([shell("seq 1 200000; echo private-words"), says("private-words")]);
    rig.odek(&["run", "private-words"]).ok();
    assert_eq!(rig.odek(&["session", "list", "--json"]).ok().json(), json!([]));
    rig.odek(&["daemon", "stop"]).ok();
    assert_eq!(rig.stored_with("private-words"), [""; 0].map(std::path::PathBuf::from));
}

#[test]
fn the_iteration_limit_ends_with_a_summary_and_the_run_can_go_on() {
    let rig = Rig::new([shell("echo 1"), shell("echo 2"), says("halfway"), says("finished")]);
    let ran = rig.odek(&["run", "--max-iter", "2", "go"]).exits(4);
    assert_eq!(ran.stdout, "[Iteration budget reached — partial summary]\nhalfway\n");
    assert_has(&ran.stderr, "--max-iter");
    assert!(rig.model.request(2).tool_names().is_empty());
    assert_eq!(rig.odek(&["resume"]).ok().stdout, "finished\n");
}

#[test]
fn a_call_that_fails_the_same_way_three_times_is_stopped() {
    let rig = Rig::scripted(|_| shell("echo x >> tries; exit 3"));
    rig.odek(&["run", "go"]).fails_with("failed the same way 3 times");
    assert_eq!(rig.read("tries"), "x\nx\nx\n");
}

#[test]
fn a_wrong_call_is_explained_to_the_model() {
    let rig =
        Rig::new([calls_all([("launch.rocket", json!({})), ("shell", json!({"cmd": "ls"}))]), says("ok")]);
    rig.odek(&["run", "go"]).ok();
    let results = rig.model.request(1).tool_results();
    assert_has(&results[0], "no tool `launch_rocket`. Tools: shell");
    assert_has(&results[1], "command");
}

#[test]
fn neighbouring_reads_all_start_before_any_ends_and_keep_their_order() {
    let read = |path| ("read_file", json!({"path": path}));
    let rig = Rig::new([
        calls_all([read("a"), read("b"), ("shell", json!({"command": "echo new > a"})), read("a")]),
        says("ok"),
    ]);
    rig.write("a", "old");
    rig.write("b", "other");
    let ran = rig.odek(&["run", "--interaction-mode", "verbose", "go"]).ok();
    let arrows: String = ran.stderr.chars().filter(|c| "→←".contains(*c)).collect();
    assert_eq!(arrows, "→→←←→←→←");
    let results = rig.model.request(1).tool_results();
    [(0, "old"), (1, "other"), (3, "new")]
        .iter()
        .for_each(|(index, text)| assert_has(&results[*index], text));
}

#[test]
fn only_the_chosen_tools_are_offered_or_run() {
    let rig = Rig::new([says("a"), shell("touch ran"), says("b")]);
    rig.odek(&["run", "--tool", "glob", "--tool", "read_file", "go"]).ok();
    assert_eq!(rig.model.request(0).tool_names(), ["read_file", "glob"]);
    rig.odek(&["run", "--no-tool", "shell", "go"]).ok();
    assert_eq!(
        rig.model.request(1).tool_names(),
        [
            "read_file",
            "write_file",
            "patch",
            "search_files",
            "glob",
            "schedule",
            "delegate_tasks",
            "plan",
            "web_fetch",
            "http_request",
            "memory",
            "session_search",
            "skill_save"
        ]
    );
    assert!(!rig.work.join("ran").exists());
    rig.odek(&["run", "--no-tool", "shel", "go"]).fails_with("there is no tool `shel`");
}

#[test]
fn the_prompt_is_small_and_the_next_turn_repeats_it_byte_for_byte() {
    let mut rig = Rig::new([says("one"), says("two"), says("three")]);
    rig.session("hi");
    rig.odek(&["daemon", "stop"]).ok();
    // A clock in the prompt would now be hours out, with no need to wait.
    rig.set_env("TZ", "Pacific/Kiritimati");
    rig.odek(&["continue", "again"]).ok();
    let (first, second) = (rig.model.request(0), rig.model.request(1));
    assert!(first.text.len() <= 8000, "the first request has {} bytes", first.text.len());
    assert!(second.text.starts_with(first.text.strip_suffix("]}").unwrap()));
    rig.odek(&["run", "--tool", "shell,read_file,write_file,patch", "hi"]).ok();
    assert!(
        rig.model.request(2).text.len() <= 2800,
        "four tools take {} bytes",
        rig.model.request(2).text.len()
    );
}

#[test]
fn ctrl_c_keeps_the_finished_steps_and_never_repeats_the_running_one() {
    let rig = Rig::new([shell("echo first"), shell("echo x >> started; sleep 600"), says("done")]);
    let running = rig.spawn(&["run", "--json", "go"]);
    wait_until("the command runs", || rig.read("started") == "x\n");
    running.signal(Signal::SIGINT);
    assert_eq!(running.wait().exits(130).json()["status"], "cancelled");

    assert_eq!(rig.odek(&["resume"]).ok().stdout, "done\n");
    let results = rig.model.request(2).tool_results();
    assert_eq!(results[0], "first\n");
    assert_has(&results[1], "outcome is unknown");
    assert_eq!(rig.read("started"), "x\n");
}

#[test]
fn a_run_whose_client_is_killed_is_cancelled() {
    let rig = Rig::new([says("never").held_by(&Latch::default())]);
    let running = rig.spawn(&["run", "--session", "go"]);
    rig.model.request(0);
    running.signal(Signal::SIGKILL);
    wait_until("it is cancelled", || {
        rig.odek(&["session", "list", "--json"]).json()[0]["status"] == "cancelled"
    });
    running.wait();
}

#[test]
fn a_detached_run_goes_on_and_can_be_watched_from_its_start() {
    let latch = Latch::default();
    let rig = Rig::new([shell("echo early"), says("late").held_by(&latch)]);
    let id = rig.odek(&["run", "--detach", "go"]).ok().stdout.trim().to_owned();
    rig.model.request(1);
    rig.odek(&["continue", "more"]).fails_with("is running");
    rig.odek(&["session", "delete", &id]).fails_with("is running");

    let [leaver, stayer] = [rig.spawn(&["attach"]), rig.spawn(&["attach", &id])];
    wait_until("both catch up", || {
        [&leaver, &stayer].iter().all(|viewer| viewer.stderr().contains("echo early"))
    });
    leaver.signal(Signal::SIGINT);
    assert_has(&leaver.wait().exits(130).stderr, "the run goes on");
    latch.open();
    assert_eq!(stayer.wait().ok().stdout, "late\n");
    assert_eq!(rig.odek(&["attach", "--json", &id]).ok().json()["text"], "late");
}

#[test]
fn a_detached_run_can_be_cancelled() {
    let rig = Rig::new([says("never").held_by(&Latch::default())]);
    let id = rig.odek(&["run", "--detach", "--json", "go"]).ok().session_id();
    assert_has(&rig.odek(&["cancel"]).ok().stdout, &id);
    assert_eq!(rig.odek(&["attach", "--json"]).exits(1).json()["status"], "cancelled");
    rig.odek(&["cancel", &id]).fails_with("is not running");
}

#[test]
fn a_stalled_viewer_does_not_stall_the_run() {
    let latch = Latch::default();
    let steps = (0..200).map(|step| shell(&format!("seq {step} 3000")));
    let rig = Rig::new([shell("true").held_by(&latch)].into_iter().chain(steps).chain([says("done")]));
    let running = rig.spawn(&["run", "--max-iter", "300", "--interaction-mode", "verbose", "go"]);
    rig.model.request(0);
    running.signal(Signal::SIGSTOP);
    latch.open();
    rig.model.request(201);
    running.signal(Signal::SIGCONT);
    assert_eq!(running.wait().ok().stderr.matches("← shell ok").count(), 201);
}
