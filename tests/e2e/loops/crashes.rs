//! A loop whose daemon dies.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;

/// How many requests `team` takes to complete the loop.
const REQUESTS: usize = 8;

/// The model never answers these requests.
fn hanging_at(is_hung: impl Fn(usize) -> bool + Send + Sync + 'static) -> Rig {
    let (count, never) = (AtomicUsize::new(0), Latch::default());
    project(Rig::scripted(move |request| match is_hung(count.fetch_add(1, Ordering::Relaxed)) {
        true => team(request).held_by(&never),
        false => team(request),
    }))
}

#[test]
fn killed_during_each_request_it_repeats_only_that_request() {
    let rig = hanging_at(|number| number % 2 == 0);
    start(&rig, &[]).ok();
    for round in 0..REQUESTS {
        rig.model.request(round * 2);
        rig.kill_daemon();
        rig.odek(&["daemon", "start"]).ok();
    }
    assert_completed(&wait(&rig), 2);
    assert_eq!((rig.read("log").as_str(), rig.model.requests().len()), ("turn-1\nturn-2\n", REQUESTS * 2));
    assert_eq!(rig.odek(&["session", "list", "--json"]).json().as_array().unwrap().len(), 4);
}

#[test]
fn cut_off_after_any_line_of_its_history_it_runs_no_worker_again() {
    let rig = hanging_at(|number| number == 0);
    start(&rig, &[]).ok();
    rig.model.request(0);
    let mark = fs::read_dir(rig.odek_home().join("loops/running")).unwrap().next().unwrap().unwrap().path();
    let marked = rig.read(&mark);
    rig.kill_daemon();
    assert_completed(&wait(&rig), 2);

    let (history, snapshot) = (state_file(&rig, ".history.jsonl"), state_file(&rig, ".json"));
    let whole = rig.read(&history);
    let lines: Vec<_> = whole.split_inclusive('\n').collect();
    let workers = || rig.model.requests().iter().filter(|request| !is_review(request)).count();
    let before = workers();
    for kept in 2..lines.len() {
        rig.kill_daemon();
        // Every other time, the crash also tears the next line and comes before the snapshot.
        let is_rough = kept % 2 == 0;
        rig.write(&history, lines[..kept].concat() + if is_rough { &lines[kept][..40] } else { "" });
        let last: Value = serde_json::from_str(lines[kept - 1 - usize::from(is_rough)]).unwrap();
        rig.write(&snapshot, last["state_after"].to_string());
        rig.write(&mark, &marked);
        let ended = wait(&rig);
        assert_eq!(
            (&ended["status"], &ended["lease_expires_at"]),
            (&json!("completed"), &Value::Null),
            "{kept}"
        );
        assert_eq!(workers(), before, "after line {kept}");
    }
    assert!(!mark.exists());
}

#[test]
fn killed_at_random_moments_it_never_does_an_iteration_twice() {
    let rig = project(Rig::scripted(|request| match is_review(request) {
        true => says(REJECT),
        false => team(request),
    }));
    start(&rig, &["--iterations", "6"]).ok();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..25 {
        // The pause is the input: it chooses the moment.
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..120)));
        rig.kill_daemon();
        rig.odek(&["daemon", "start"]).ok();
    }
    assert_halted(&wait(&rig), "blocked", "iteration_budget_exceeded");
    let log = rig.read("log");
    assert!(log.lines().is_sorted_by(|one, next| one < next), "{log}");
    assert_eq!(rig.odek(&["session", "list", "--json"]).json().as_array().unwrap().len(), 12);
}

#[test]
fn files_that_change_while_it_is_down_get_a_new_review_in_the_same_iteration() {
    let rig = hanging_at(|number| number == 3);
    start(&rig, &[]).ok();
    rig.model.request(3);
    rig.kill_daemon();
    rig.write("log", "turn-2, by hand\n");
    assert_completed(&wait(&rig), 1);
}

#[test]
fn it_outlasts_a_restart_unless_its_clients_variables_have_set_it_up() {
    let mut rig = hanging_at(|number| number < 3);
    start(&rig, &[]).ok();
    rig.model.request(0);
    rig.odek(&["daemon", "restart"]).ok();
    rig.model.request(1);
    rig.odek(&["loop", "stop", "task"]).ok();

    rig.set_env("ODEK_MODEL", "private");
    start(&rig, &[]).ok();
    rig.model.request(2);
    rig.env.remove("ODEK_MODEL");
    rig.kill_daemon();
    assert_halted(&wait(&rig), "paused", "ODEK_* variables");
    assert_eq!(rig.model.requests().len(), 3);
}
