use std::fs;

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use odek_proto::VERSION;

use super::releases::{Hub, Installed, Release, next_version};
use super::{script, snapshot};
use crate::rig::{Rig, Running, assert_has, says, shell, wait_until};

#[test]
fn an_upgrade_waits_for_the_step_in_flight_and_the_run_goes_on() {
    // The step outlasts the grace of an ordinary stop.
    let step = "echo once >> started; until [ -e go ]; do sleep 0.01; done; sleep 6; echo finished";
    let it = Installed::new(Rig::new([shell(step), says("done")]));
    Hub::offer(&it.rig, &Release::next());
    let id = it.odek(&["run", "--detach", "--json", "go"]).ok().session_id();
    wait_until("the command runs", || it.rig.work.join("started").exists());
    let mut upgrade = Running::start(&mut it.command(&["upgrade"]));
    wait_until("it waits", || upgrade.stderr().contains("waiting for 1 run") || upgrade.has_ended());
    it.rig.write("go", "");
    assert_has(&upgrade.wait().ok().stdout, "before-upgrade.tar");
    wait_until("the run has gone on", || it.rig.model.requests().len() == 2);
    assert_eq!(it.odek(&["attach", &id]).ok().stdout, "done\n");
    assert_eq!(it.rig.model.request(1).tool_results(), ["finished\n"]);
    assert_eq!(it.rig.read("started"), "once\n");
    it.assert_is(&next_version());
    assert_has(&it.run(&["upgrade"]).ok().stdout, "up to date");

    it.run(&["rollback"]).ok();
    it.assert_is(VERSION);
    assert_has(&it.odek(&["session", "show", &id]).ok().stdout, "done");
    fs::remove_dir_all(it.rig.odek_home().join("replaced")).unwrap();
}

#[test]
fn a_version_that_cannot_start_or_dies_at_once_is_rolled_back() {
    let it = Installed::new(Rig::new([]));
    let dies = r#"[ "$1" != --detach ] || (exec >&-; until [ -S "$ODEK_HOME/run/odekd.sock" ]; do sleep 0.01; done; sleep 0.3; kill -9 $$) &"#;
    for quirk in [r#"[ "$1" != --detach ] || exit 1"#, dies] {
        Hub::offer(&it.rig, &Release { quirk, ..Release::next() });
        it.run(&["upgrade", "--no-backup"]).fails_with("the upgrade was rolled back");
        it.assert_is(VERSION);
    }
    it.odek(&["daemon", "stop"]).ok();
    it.run(&["upgrade", "--no-backup"]).fails_with("the upgrade was rolled back");
    assert_eq!(it.run(&["check", "--json"]).ok().json()["version"], VERSION);
    assert_eq!(it.rig.daemon_pid(), None);
}

#[test]
fn the_new_version_checks_the_settings_and_the_store_first() {
    let it = Installed::new(Rig::new([]));
    let (tarball, pid) = (Release::next().pack(&it.rig), it.rig.daemon_pid());
    let upgrade = || it.run(&["upgrade", "--from", tarball.to_str().unwrap()]);
    it.rig.configure(serde_json::json!({"max_iterations": "many"}));
    upgrade().fails_with("nothing was changed").fails_with("`max_iterations`");
    it.rig.configure(serde_json::json!({}));
    let future = it.rig.write(it.rig.journal("future"), "odek-journal 99\n");
    upgrade().fails_with("in format 99");
    fs::remove_file(future).unwrap();
    it.rig.write_private("grants.json", r#"{"version": 99}"#);
    upgrade().fails_with("has format 99");
    it.assert_is(VERSION);
    assert_eq!(it.rig.daemon_pid(), pid);
    assert_eq!(fs::read_dir(it.rig.odek_home().join("replaced")).unwrap().count(), 0);
    fs::remove_dir_all(it.rig.odek_home().join("replaced")).unwrap();
}

#[test]
fn a_kill_at_each_step_is_recovered_from() {
    let it = Installed::new(Rig::new([]));
    let tarball = Release::next().pack(&it.rig);
    script(
        &it.rig,
        r#"cc -shared -fPIC -o kill_at.so "$1""#,
        &[concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/install/kill_at.c")],
    );
    let upgrade = |step: u32| {
        let mut command =
            it.rig.command(&["upgrade", "--no-backup", "--from", tarball.to_str().unwrap(), "--target"]);
        command
            .arg(&it.target)
            .env("LD_PRELOAD", it.rig.work.join("kill_at.so"))
            .env("KILL_AT", step.to_string());
        Running::start(&mut command).wait()
    };
    let mut step = 1;
    while upgrade(step).code.is_none() {
        // Before the record is in place, nothing has been touched.
        if step > 1 {
            it.run(&["check"]).fails_with("was interrupted");
            assert_has(&it.run(&["rollback"]).ok().stdout, "taken back");
        }
        it.assert_is(VERSION);
        step += 1;
    }
    assert!(step > 9, "only {step} steps were reached");
    it.assert_is(&next_version());
}

#[test]
fn the_lookup_falls_back_to_the_release_page_and_only_the_api_gets_the_token() {
    let mut rig = Rig::new([]);
    rig.odek(&["upgrade", "--check"]).fails_with("no release source is set");
    rig.set_env("HUB_TOKEN", "letmein");
    let hub = Hub::offer(&rig, &Release::next());
    for status in [200, 401, 403, 429] {
        hub.lock().unwrap().api_status = Some(status);
        assert_eq!(rig.odek(&["upgrade", "--check", "--json"]).ok().json()["latest"], next_version());
    }
    assert_eq!(hub.lock().unwrap().authorised, ["Bearer letmein /api/v3/repos/acme/odek/releases/latest"; 4]);
    hub.lock().unwrap().api_status = Some(500);
    rig.odek(&["upgrade", "--check"]).fails_with("500");
}

#[test]
fn a_bad_release_leaves_the_old_installation_working() {
    let it = Installed::new(Rig::new([]));
    let (before, pid) = (snapshot(&it.target), it.rig.daemon_pid());
    let hub = Hub::offer(&it.rig, &Release::next());
    assert_has(&it.run(&["upgrade", "--dry-run"]).ok().stdout, "replace bin/odekd");
    hub.lock().unwrap().is_cut = true;
    it.run(&["upgrade"]).fails_with("the download was cut");
    hub.lock().unwrap().is_cut = false;
    let tarball = hub.lock().unwrap().tarball.clone();
    fs::write(&tarball, "changed").unwrap();
    it.run(&["upgrade"]).fails_with("does not have the checksum");
    fs::remove_file(tarball.with_file_name("checksums.txt")).unwrap();
    it.run(&["upgrade", "--from", tarball.to_str().unwrap()]).fails_with("is not in the checksums.txt");
    hub.lock().unwrap().is_anothers = true;
    it.run(&["upgrade"]).fails_with("another project's");
    Hub::offer(&it.rig, &Release { product: "odek", ..Release::next() });
    it.run(&["upgrade"]).fails_with("another project's");
    for (release, cause) in [
        (Release { version: "0.0.1".into(), ..Release::next() }, "older than the installed"),
        (Release { quirk: "# rebuilt", ..Release::present() }, "with other files"),
    ] {
        it.run(&["upgrade", "--from", release.pack(&it.rig).to_str().unwrap()]).fails_with(cause);
    }
    assert_eq!((snapshot(&it.target), it.rig.daemon_pid()), (before, pid));
}

#[test]
#[ignore = "needs root, to mount a small disk"]
fn a_full_or_read_only_disk_leaves_the_old_installation_working() {
    let rig = Rig::new([]);
    let target = rig.home.join("prefix");
    fs::create_dir(&target).unwrap();
    mount(Some("tmpfs"), &target, Some("tmpfs"), MsFlags::empty(), Some("size=256k")).unwrap();
    let it = Installed::new(rig);
    Hub::offer(&it.rig, &Release::next());
    let filler = target.join("filler");
    fs::write(&filler, vec![1; 256 << 10]).unwrap_err();
    // The disk fills at each write in turn.
    let mut refusals = 0;
    while let ran = it.run(&["upgrade", "--no-backup"])
        && ran.code != Some(0)
    {
        ran.fails_with("No space left");
        it.assert_is(VERSION);
        let file = fs::File::options().write(true).open(&filler).unwrap();
        file.set_len(file.metadata().unwrap().len() - 4096).unwrap();
        refusals += 1;
    }
    assert!(refusals > 8, "{refusals}");
    mount(None::<&str>, &target, None::<&str>, MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY, None::<&str>)
        .unwrap();
    it.run(&["rollback"]).fails_with("cannot write in");
    it.assert_is(&next_version());
    umount2(&target, MntFlags::MNT_DETACH).unwrap();
}
