//! Staying up: systemd, the watchdog, status, doctor, cleanup and backups.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::rig::*;
use crate::schedule::{add, history, run_with};

const ODEKD: &str = env!("CARGO_BIN_EXE_odekd");

fn watchdog(rig: &Rig, flags: &[&str]) -> Ran {
    Running::start(rig.program(ODEKD).arg("watchdog").args(flags)).wait()
}

#[test]
fn the_watchdog_is_silent_when_all_is_well_and_alerts_once_it_has_reached_the_owner() {
    let (rig, is_up, received) = (Rig::new([]), Latch::default(), Arc::new(Mutex::new(0)));
    let (open, count) = (is_up.clone(), Arc::clone(&received));
    let url = serve(move |_| {
        *count.lock().unwrap() += usize::from(open.is_open());
        Response { status: if open.is_open() { 200 } else { 502 }, headers: Vec::new(), pieces: Vec::new() }
    });
    rig.write_private("secrets.env", format!("ODEK_WATCHDOG_WEBHOOK={url}"));
    add(&rig, &["--cron", "@yearly", "--exec", "true"]);
    wait_until("its health is noted", || rig.odek_home().join("schedule-health.json").exists());
    assert_eq!(watchdog(&rig, &[]).ok().stdout + &watchdog(&rig, &["--check"]).ok().stdout, "");
    rig.kill_daemon();
    assert_has(&watchdog(&rig, &["--check"]).exits(1).stdout, "odekd is not running");
    watchdog(&rig, &[]).exits(2);
    is_up.open();
    assert_eq!([(); 2].map(|()| watchdog(&rig, &[]).ok().stdout.is_empty()), [false, true]);
    assert_eq!(*received.lock().unwrap(), 1);
}

#[test]
fn status_and_doctor_name_what_fails_and_its_fix() {
    let rig = Rig::new([]);
    rig.odek(&["status"]).exits(1);
    assert_eq!(rig.odek(&["doctor"]).ok().stdout, "All is well.\n");
    let id = add(&rig, &["--cron", "@yearly", "--name", "sync", "--exec", "no-such-program"]);
    rig.odek(&["schedule", "run", &id]).exits(1);
    let status = rig.odek(&["status"]).ok().stdout;
    assert!(status.contains("Next\n") && status.contains("Failing\n  sync: exit code 127"), "{status}");
    wait_until("the watchdog sees it", || {
        watchdog(&rig, &["--check"]).stdout.contains("sync: exit code 127")
    });
    rig.configure(json!({"modle": "x"}));
    let findings = rig.odek(&["doctor"]).exits(1).stdout;
    ["`modle`", "not on the daemon's PATH", "Fix: run `odek service install`"]
        .into_iter()
        .for_each(|part| assert_has(&findings, part));
}

#[test]
fn cleanup_rotates_logs_and_keeps_conversations_unless_told_otherwise() {
    let rig = Rig::new([says("ok")]);
    let id = rig.session("hello");
    rig.configure(json!({"maintenance": {"log_max_mb": 1}}));
    let log = rig.write(rig.odek_home().join("schedule.log"), "x".repeat(2 << 20));
    assert_eq!(rig.odek(&["cleanup", "--dry-run", "--json"]).ok().json()["logs"], 1);
    assert!(log.exists());
    rig.odek(&["cleanup"]).ok();
    assert!(!log.exists() && log.with_added_extension("1").exists() && rig.journal(&id).exists());
}

#[test]
fn cleanup_gives_back_the_indexs_space_and_loses_nothing() {
    let rig = Rig::new([says("ok")]);
    let (session, job) = (rig.session("hello"), add(&rig, &["--in", "1s", "--exec", "echo hi"]));
    run_with(&rig, &job, "sent");
    rig.write(rig.odek_home().join("state/blobs/1"), vec![0; 40 << 20]);
    assert!(rig.odek(&["cleanup", "--json"]).ok().json()["index_bytes"].as_u64() > Some(30 << 20));
    assert_eq!(rig.odek(&["session", "list", "--json"]).ok().json()[0]["id"], session);
    assert_eq!(history(&rig, &job)[0]["delivery"], "sent");
}

#[test]
fn a_backup_made_in_mid_run_restores_sessions_jobs_and_databases() {
    let mut rig = Rig::new([says("ok"), shell("touch began; sleep 60")]);
    let (session, job) = (rig.session("hello"), add(&rig, &["--in", "1s", "--exec", "echo hi"]));
    run_with(&rig, &job, "sent");
    rig.odek(&["profile", "init", "ann"]).ok();
    rig.odek(&["profile", "backup", "ann"]).ok();
    let running = rig.spawn(&["run", "--session", "work"]);
    wait_until("it works", || rig.work.join("began").exists());
    rig.odek(&["backup", "all.tar"]).ok();
    rig.odek(&["backup", "all.tar"]).fails_with("exists");
    running.signal(Signal::SIGINT);
    running.wait();
    rig.odek(&["daemon", "stop"]).ok();
    rig.set_env("ODEK_HOME", rig.home.join("new"));
    rig.odek(&["restore", rig.write("junk", "no archive").to_str().unwrap()]).exits(1);
    let whole = std::fs::read(rig.work.join("all.tar")).unwrap();
    rig.odek(&["restore", rig.write("cut.tar", &whole[..1024]).to_str().unwrap()]).fails_with("cut short");
    rig.odek(&["restore", "all.tar"]).ok();
    assert_eq!(rig.odek(&["session", "list", "--json"]).ok().json()[1]["id"], session);
    assert_eq!(history(&rig, &job).as_array().unwrap().len(), 1);
    rig.odek(&["audit", "verify"]).ok();
    rig.odek(&["profile", "validate", "ann"]).ok();
}

#[test]
fn a_detached_run_goes_on_after_a_restart_without_repeating_its_command() {
    let rig = Rig::new([shell("echo once >> ran; sleep 60"), says("I was interrupted")]);
    rig.odek(&["run", "--detach", "work"]).ok();
    wait_until("it works", || !rig.read("ran").is_empty());
    rig.kill_daemon();
    wait_until("it has ended", || rig.odek(&["session", "list", "--json"]).json()[0]["status"] == "ok");
    assert_eq!(rig.read("ran"), "once\n");
}

#[test]
fn the_example_settings_load_without_a_warning() {
    let rig = Rig::new([]);
    rig.write_private("config.json", include_str!("../../config/config.json"));
    rig.write_private(
        "secrets.env",
        include_str!("../../config/secrets.env").replace("=\n", &format!("={KEY}\n")),
    );
    rig.odek(&["profile", "init"]).ok();
    assert_eq!(rig.odek(&["doctor"]).ok().stdout, "All is well.\n");
}

#[test]
#[ignore = "needs systemd"]
fn the_daemon_takes_its_socket_from_systemd_and_tells_it_how_it_is() {
    let rig = Rig::new([shell("echo \"<$NOTIFY_SOCKET>\""), says("ok")]);
    let (socket, notices) = (rig.odek_home().join("run/odekd.sock"), rig.home.join("notify"));
    std::fs::create_dir(socket.with_file_name("")).unwrap();
    let systemd = UnixDatagram::bind(&notices).unwrap();
    systemd.set_read_timeout(Some(std::time::Duration::from_secs(30))).unwrap();
    let hears = |word: &str| {
        let mut heard = [0; 64];
        while !heard.starts_with(word.as_bytes()) {
            systemd.recv(&mut heard).unwrap();
        }
    };
    let line = format!(
        "exec systemd-socket-activate -l {} -E HOME -E NOTIFY_SOCKET={} -E WATCHDOG_USEC=900000 -E WATCHDOG_PID=$$ {ODEKD}",
        socket.display(),
        notices.display()
    );
    let daemon = Running::start(rig.program("sh").args(["-c", &line]));
    wait_until("systemd listens", || socket.exists());
    assert_eq!(rig.odek(&["schedule", "run", &add(&rig, &["--cron", "@yearly", "x"])]).ok().stdout, "ok\n");
    assert_eq!(rig.model.last_request().tool_results(), ["<>\n"]);
    ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(hears);
    daemon.signal(Signal::SIGHUP);
    daemon.signal(Signal::SIGTERM);
    hears("STOPPING=1");
    assert!(daemon.wait().ok().stderr.contains("listening") && socket.exists());
}

#[test]
#[ignore = "needs systemd"]
fn the_installed_units_carry_the_path_and_all_units_pass_systemds_check() {
    let mut rig = Rig::new([]);
    // Stand-ins, since a test must not change the machine's own services.
    for program in ["systemctl", "loginctl"] {
        let path = rig.write(
            format!("my 100% bin/{program}"),
            format!("#!/bin/sh\necho {program} \"$@\" >> ~/calls; echo yes"),
        );
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    rig.set_env("PATH", format!("{}/my 100% bin:{}", rig.work.display(), rig.env["PATH"]));
    rig.odek(&["service", "install"]).ok();
    let units = rig.home.join(".config/systemd/user");
    assert_has(&rig.read(units.join("odekd.service")), "/my 100%% bin:");
    assert_has(&rig.read(rig.home.join("calls")), "loginctl enable-linger");
    let verify = format!(
        "XDG_RUNTIME_DIR=$PWD systemd-analyze --user verify {}/* && cp {}/systemd/system/* . && \
         sed -i s,/usr/local/bin/odekd,{ODEKD}, *@* && systemd-analyze verify ./*@*",
        units.display(),
        env!("CARGO_MANIFEST_DIR")
    );
    assert_eq!(Running::start(rig.program("sh").args(["-c", &verify])).wait().ok().stderr, "");
    rig.odek(&["service", "uninstall"]).ok();
    assert_eq!(std::fs::read_dir(units).unwrap().count(), 0);
}

#[test]
fn a_restore_starts_nothing_again() {
    let rig = Rig::new([shell("echo run >> ran; sleep 60")]);
    let job = add(&rig, &["--in", "1s", "--dir", ".", "--exec", "echo job >> ran; sleep 60"]);
    let session = rig.odek(&["run", "--detach", "work"]).ok().stdout;
    wait_until("both work", || rig.read("ran").lines().count() == 2);
    rig.odek(&["backup", "all.tar"]).ok();
    rig.kill_daemon();
    rig.odek(&["restore", "all.tar"]).ok();
    assert_eq!(run_with(&rig, &job, "sent")["status"], "skipped");
    rig.odek(&["cancel", session.trim()]).fails_with("not running");
}

#[test]
#[ignore = "needs root and systemd"]
fn under_a_real_user_systemd_the_daemon_is_sandboxed_restarted_and_woken_by_its_socket() {
    let script = r#"
        mount -t tmpfs none /run/systemd; mkdir -m 700 /run/systemd/system /run/systemd/own
        export XDG_RUNTIME_DIR=/run/systemd/own
        for tree in /sys/fs/cgroup /sys/fs/cgroup/systemd /sys/fs/cgroup/unified; do
            if test -e $tree/cgroup.procs; then mkdir $tree/odek-$$; groups="$groups $tree/odek-$$"; fi
        done
        sh -c 'for group; do echo $$ > $group/cgroup.procs; done; exec /lib/systemd/systemd --user' - $groups &
        trap "kill $!; wait; find $groups -depth -type d -delete" EXIT
        unit() { systemctl --user "$@" odekd.service; }
        until systemctl --user show-environment >/dev/null 2>&1; do sleep 0.05; done
        "$0" service install || true
        first=$(unit show --value -p MainPID); test "$first" -gt 1; kill -9 "$first"
        until test "$(unit show --value -p NRestarts)" = 1 && unit -q is-active; do sleep 0.05; done
        unit reload; unit stop
        "$0" schedule add --cron @yearly --name first --exec 'cat /proc/1/comm' >/dev/null
        "$0" schedule run first; unit is-active
        "$0" service uninstall"#;
    let rig = Rig::new([]);
    let ran = Running::start(
        rig.program("timeout").args(["60", "unshare", "--mount", "bash", "-ec", script, ODEK]),
    )
    .wait()
    .ok();
    assert_has(&ran.stdout, "odek-launcher\nactive\n");
}
