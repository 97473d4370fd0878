//! Kills, torn journals and full disks.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::rig::*;

const STEPS: usize = 8;
const KILLS_A_DAEMON_HOME: usize = 50;

/// The daemon to kill, and how long after which of the model's requests.
type Trap = Arc<Mutex<Option<(Pid, usize, Duration)>>>;

/// Each step appends its own number to a file named by the task, so a repeat would show.
fn counting(trap: Trap) -> Rig {
    Rig::scripted(move |request| {
        let (task, step) = (request.said_by("user").remove(0), request.tool_results().len());
        if let Some((pid, _, delay)) = trap.lock().unwrap().take_if(|(_, at, _)| *at <= step) {
            std::thread::spawn(move || {
                std::thread::sleep(delay);
                kill(pid, Signal::SIGKILL).unwrap();
            });
        }
        if step < STEPS { shell(&format!("echo {step} >> {task}; echo did {step}")) } else { says("done") }
    })
}

/// Kills the daemon at seeded points of sessions, some of them again while they resume.
fn survive_kills(seed: u64) {
    let (trap, mut random) = (Trap::default(), fastrand::Rng::with_seed(seed));
    let rig = counting(Arc::clone(&trap));
    let mut kills = 0;
    while kills < KILLS_A_DAEMON_HOME {
        let task = format!("log{kills}");
        let mut arguments = vec!["run", "--session", "--interaction-mode", "verbose", &task];
        let mut shown = String::new();
        while arguments[0] == "run" || (kills < KILLS_A_DAEMON_HOME && random.bool()) {
            let started = rig.odek(&["daemon", "start", "--json"]).ok().json();
            let pid = Pid::from_raw(started["pid"].as_i64().unwrap() as i32);
            *trap.lock().unwrap() =
                Some((pid, random.usize(..=STEPS), Duration::from_micros(random.u64(..8000))));
            shown += &rig.odek(&arguments).stderr;
            if trap.lock().unwrap().take().is_some() {
                break;
            }
            wait_until("the daemon is dead", || !is_alive(pid));
            kills += 1;
            arguments = vec!["resume", "--interaction-mode", "verbose"];
        }
        let id = rig.odek(&["session", "list", "--json"]).ok().json()[0]["id"].as_str().unwrap().to_owned();
        assert_eq!(rig.odek(&["resume", &id]).ok().stdout, "done\n");
        assert_nothing_lost_or_repeated(&rig, &task, &shown);
    }
}

fn assert_nothing_lost_or_repeated(rig: &Rig, task: &str, shown: &str) {
    let mut requests = rig.model.requests();
    requests.retain(|request| request.said_by("user")[0] == task);
    let results = requests.last().unwrap().tool_results();
    assert_eq!(results.len(), STEPS);
    assert!(
        requests.iter().all(|request| results.starts_with(&request.tool_results())),
        "{task} lost a step"
    );
    let log = rig.read(task);
    for (step, result) in results.iter().enumerate() {
        let (runs, finished) =
            (log.lines().filter(|line| *line == step.to_string()).count(), format!("did {step}\n"));
        if *result == finished {
            assert_eq!(runs, 1, "{task}, step {step}");
        } else {
            assert_has(result, "outcome is unknown");
            assert!(runs <= 1 && !shown.contains(&format!("ok\n{finished}")), "{task}, step {step}");
        }
    }
}

#[test]
fn two_hundred_kills_lose_no_step_and_repeat_no_command() {
    std::thread::scope(|threads| {
        for seed in 0..(200 / KILLS_A_DAEMON_HOME) as u64 {
            threads.spawn(move || survive_kills(seed));
        }
    });
}

#[test]
fn a_client_whose_daemon_dies_is_told_how_to_go_on() {
    let rig = Rig::new([shell("echo kept"), says("never").held_by(&Latch::default()), says("done")]);
    let running = rig.spawn(&["run", "go"]);
    rig.model.request(1);
    wait_until("the client has begun", || running.stderr().contains("echo kept"));
    rig.kill_daemon();
    let ran = running.wait().fails_with("lost the connection");
    let id = ran.stderr.split("odek resume ").nth(1).unwrap().trim();
    rig.odek(&["attach", id]).fails_with("interrupted");
    assert_eq!(rig.odek(&["resume"]).ok().stdout, "done\n");
    assert_eq!(rig.model.request(2).tool_results(), ["kept\n"]);
    assert!(!rig.journal(id).exists());
}

#[test]
fn a_session_cut_anywhere_continues_and_its_next_message_survives_a_kill() {
    let rig = Rig::scripted(|request| match request.said_by("user").pop().unwrap().as_str() {
        "first" if request.tool_results().is_empty() => shell("echo 的"),
        _ => says("ok"),
    });
    let id = rig.session("first");
    let whole = fs::read(rig.journal(&id)).unwrap();
    let line_ends = (0..whole.len()).filter(|at| whole[*at] == b'\n');
    for cut in line_ends.flat_map(|end| [end - 7, end, end + 1]).chain([0]) {
        fs::write(rig.journal(&id), &whole[..cut]).unwrap();
        rig.odek(&["session", "show", &id]).ok();
        rig.odek(&["continue", "--id", &id, "second"]).ok();
        rig.kill_daemon();
        rig.odek(&["continue", "third"]).ok();
        let had_first = String::from_utf8_lossy(&whole[..cut]).contains("{\"text\":\"first\"}}}\n");
        assert_eq!(
            rig.model.last_request().said_by("user"),
            ["first", "second", "third"][usize::from(!had_first)..]
        );
    }
}

#[test]
fn a_damaged_record_is_reported_and_the_rest_is_kept() {
    let rig = Rig::new([shell("echo middle"), says("end"), says("ok")]);
    let id = rig.session("start");
    rig.damages_journals();
    rig.write(rig.journal(&id), rig.read(rig.journal(&id)).replace("middle\\n", "muddle\\n"));
    assert_has(&rig.odek(&["continue", "more"]).ok().stderr, "damaged");
    assert_eq!(rig.model.last_request().said_by("assistant"), ["", "end"]);
}

#[test]
fn a_journal_of_a_newer_format_is_refused_and_left_alone() {
    let rig = Rig::new([says("ok")]);
    let id = rig.session("start");
    let newer = rig.read(rig.journal(&id)).replace("odek-journal 1", "odek-journal 7");
    rig.damages_journals();
    rig.write(rig.journal(&id), &newer);
    rig.odek(&["continue", "more"]).fails_with("format 7; upgrade odek");
    assert_eq!(rig.read(rig.journal(&id)), newer);
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_disk_fails_the_run_by_name_and_leaves_the_session_whole() {
    use nix::mount::{MntFlags, MsFlags, mount, umount2};

    let latch = Latch::default();
    let long = Reply::Turn {
        text: "x".repeat(20_000),
        calls: vec![("shell".into(), serde_json::json!({"command": "touch ran"}))],
    };
    let rig = Rig::new([says("one"), long.held_by(&latch), says("two"), says("three")]);
    mount(Some("tmpfs"), &rig.odek_home(), Some("tmpfs"), MsFlags::empty(), Some("size=8m,mode=700"))
        .unwrap();
    rig.configure(serde_json::json!({}));
    let id = rig.session("first");
    let running = rig.spawn(&["continue", "second"]);
    rig.model.request(1);
    let filler = rig.odek_home().join("filler");
    assert!(fs::write(&filler, vec![1; 8 << 20]).is_err());
    latch.open();
    running.wait().fails_with("free some disk space");
    assert!(!rig.work.join("ran").exists());
    rig.odek(&["run", "--session", "another"]).fails_with("No space left");
    rig.odek(&["daemon", "restart"]).ok();
    rig.odek(&["session", "show", &id]).ok();

    fs::remove_file(filler).unwrap();
    assert_eq!(rig.odek(&["resume"]).ok().stdout, "two\n");
    rig.kill_daemon();
    rig.odek(&["continue", "third"]).ok();
    assert_eq!(rig.model.last_request().said_by("user"), ["first", "second", "third"]);
    assert_eq!(rig.odek(&["session", "list", "--json"]).ok().json().as_array().unwrap().len(), 1);
    rig.odek(&["daemon", "stop"]).ok();
    umount2(&rig.odek_home(), MntFlags::MNT_DETACH).unwrap();
}
