//! What a daemon that is always on must not do: spend while idle, grow, or stay down.

use std::fs;

use serde_json::json;

use crate::rig::*;
use crate::schedule::{add, history};

/// Its heap and stacks in KiB, and its open descriptors.
fn footprint(rig: &Rig) -> (u64, usize) {
    let pid = rig.daemon_pid().unwrap();
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let memory = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
    (memory.parse().unwrap(), fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count())
}

#[test]
#[ignore = "takes a minute"]
fn memory_descriptors_and_files_are_flat_over_a_thousand_runs_and_connections() {
    let rig = Rig::scripted(|request| if request.ends_with_result() { says("ok") } else { shell("true") });
    let job = add(&rig, &["--cron", "@yearly", "x"]);
    let run = |times| {
        for _ in 0..times {
            rig.odek(&["run", "x"]).ok();
            rig.odek(&["schedule", "run", &job]).ok();
        }
        footprint(&rig)
    };
    let (early, late) = (run(100), run(500));
    println!("KiB and descriptors: {early:?}, and 1,000 runs later {late:?}");
    assert!(late.0 < early.0 + 2048 && late.1 <= early.1 + 2, "{early:?} grew to {late:?}");
    assert_eq!(rig.stored_with("odek-journal 1").len(), 20);
}

#[test]
#[ignore = "needs faketime"]
fn an_idle_day_calls_no_model_and_a_daily_job_runs_once_in_it() {
    let rig = Rig::new([says("hello")]);
    rig.odek(&["run", "--session", "hi"]).ok();
    rig.odek(&["daemon", "stop"]).ok();
    let job = |id, cron| json!({"id": id, "cron": cron, "timezone": "UTC", "task": id, "verbatim": true});
    rig.write_private(
        "schedules.json",
        json!({"jobs": [job("morning", "0 7 * * *"), job("night", "0 0 2 1 *")]}).to_string(),
    );
    let mut fast = rig.program("faketime");
    fast.args(["-f", "@2040-01-01 00:00:00 x4000"])
        .arg(std::path::Path::new(ODEK).with_file_name("odekd"))
        .env("TZ", "UTC");
    let daemon = Running::start(&mut fast);
    wait_until("a day has passed", || crate::schedule::log(&rig).contains("night"));
    assert_eq!((rig.model.requests().len(), history(&rig, "morning").as_array().unwrap().len()), (1, 1));
    rig.odek(&["daemon", "stop"]).ok();
    daemon.wait();
}

#[test]
fn an_agent_that_restarts_its_daemon_comes_back_once_and_cannot_stop_it_for_good() {
    let (stop, restart) =
        (format!("{ODEK} daemon stop"), format!("echo once >> ran; {ODEK} daemon restart; sleep 60"));
    let rig = Rig::new([shell(&stop), shell(&restart), says("I am back")]);
    rig.configure(json!({"dangerous": {"allowlist": [stop, restart]}}));
    let id = rig.odek(&["run", "--detach", "--no-sandbox", "--json", "restart"]).ok().session_id();
    // No client is there to start it.
    let results = rig.model.request(2).tool_results();
    assert!(results[0].contains("odek daemon restart") && results[1].contains("not repeated"), "{results:?}");
    let followed = rig.odek(&["attach", &id]).ok();
    assert_has(&followed.stderr, "the daemon was restarted");
    assert_eq!((followed.stdout.as_str(), rig.read("ran").as_str()), ("I am back\n", "once\n"));
}
