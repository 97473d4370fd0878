//! What each version has stored, which every later one must open whole.
//!
//! `samples/VERSION.tar.gz` is never changed. For a release that adds or changes a format, extend `fill`, and run
//! these tests with `ODEK_KEEP_SAMPLE=1` to add its sample.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use odek_proto::VERSION;
use serde_json::json;

use super::{script, snapshot};
use crate::rig::{Reply, Request, Rig, assert_has, calls, says, shell};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/install/samples");
/// Each command, and what it must still find.
const FINDINGS: &[(&str, &str)] = &[
    ("session list", "Note the ferry"),
    ("session search ferry", "Noted the ferry"),
    ("trace $ID", "shell"),
    ("verify $ID", ""),
    ("branch list --json", "$ID"),
    ("memory list --all", "Deploys on Fridays"),
    ("memory search harbour", "The harbour is shallow"),
    ("skill list", "disabled"),
    ("knowledge list", "tides.md"),
    ("schedule list", "yearly"),
    ("schedule history yearly", "ok"),
    ("approvals grants", "curl"),
    ("audit verify", ""),
    ("audit search ferry", "shell"),
    ("usage --days 3660", "mock"),
    ("model", "mock/other"),
    ("auth status", "login"),
    ("profile list", "Asia/Tokyo"),
    ("profile list", "America/Lima"),
    ("profile validate", ""),
    ("loop list", "task"),
    ("telegram unpair 42", "no longer paired"),
];

fn agent(request: &Request) -> Reply {
    match request.tool_results().len() {
        0 => shell("echo ferry > note"),
        1 => calls("memory", json!({"action": "add", "target": "user", "content": "Deploys on Fridays"})),
        _ => says("Noted the ferry."),
    }
}

fn settings(rig: &Rig) {
    let url = &rig.model.url;
    let oauth = json!({"client_id": "odek", "device_url": url, "token_url": url});
    let providers = json!({"mock": {"base_url": url}, "plan": {"base_url": url, "oauth": oauth}});
    rig.configure(
        json!({"providers": providers, "profiles": {"away": {}}, "maintenance": {"enabled": false}}),
    );
}

/// Has odek store one of everything.
fn fill(rig: &Rig) {
    settings(rig);
    let id = rig.session("Note the ferry");
    let commands = r#"odek() { "$program" "$@" >/dev/null; }; program=$1; mkdir -p ~/.odek/{auth/plan,skills} hermes/memories
        odek session fork "$2"
        echo 'High at six.' >tides.md; odek knowledge add tides.md
        echo 'Tidy up.' >~/.odek/skills/tidy.md; odek skill disable tidy
        printf 'The harbour is shallow. %.0s' {1..50} >hermes/memories/MEMORY.md; odek import hermes --from hermes --yes
        odek schedule add --cron '0 0 29 2 *' --name yearly --exec 'echo ran'; odek schedule run yearly
        odek schedule add --cron @yearly --disabled --allow 'curl https://example.org' --network look
        odek profile init desk; odek profile timezone desk set Asia/Tokyo; odek profile timezone away set America/Lima
        odek state init --root . --slug task --session-id me --action-id a --contract tides.md --git-baseline none --planned-iterations 1
        odek model set mock/other
        echo '{"version": 1, "users": {"": [42]}}' >~/.odek/telegram.json
        (umask 077; echo '{"version": 1, "access_token": "a", "refresh_token": "", "expires_at": null, "token_url": "", "client_id": ""}' >~/.odek/auth/plan/default.json)
        odek memory search harbour; odek backup backup.tar; odek daemon stop; echo "$2" >id"#;
    script(rig, commands, &[crate::rig::ODEK, &id]);
    rig.odek(&["install", "--target", "prefix"]).ok();
    script(rig, "rm -r prefix/bin prefix/share", &[]);
}

fn samples() -> Vec<PathBuf> {
    std::fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn unpacked(sample: &Path) -> Rig {
    let rig = Rig::scripted(agent);
    script(&rig, r#"tar xzf "$1" --no-same-owner -C ~/.."#, &[sample.to_str().unwrap()]);
    settings(&rig);
    rig
}

#[track_caller]
fn assert_whole(rig: &Rig) {
    for (command, part) in FINDINGS {
        let [command, part] = [command, part].map(|text| text.replace("$ID", rig.read("id").trim()));
        let ran = rig.odek(&command.split(' ').collect::<Vec<_>>()).ok();
        assert_has(&ran.stdout, &part);
        assert!(
            !ran.stderr.contains("cannot") && !ran.stderr.contains("damaged"),
            "{command}: {}",
            ran.stderr
        );
    }
}

#[test]
fn every_sample_and_its_backup_open_whole() {
    for sample in samples() {
        let rig = unpacked(&sample);
        assert_whole(&rig);
        rig.odek(&["restore", "backup.tar"]).ok();
        assert_whole(&rig);
        assert_has(&rig.odek(&["check", "--target", "prefix"]).exits(1).stdout, "bin/odekd: missing");
        assert_has(&rig.odek(&["rollback", "--target", "prefix"]).ok().stdout, "is removed");
    }
}

/// Each file as its top folder and ending, or by its name if it is in the home itself.
fn kinds(rig: &Rig) -> BTreeSet<String> {
    let kind = |path: PathBuf| match path.iter().count() {
        1 => path.display().to_string(),
        _ => format!(
            "{}/*.{}",
            path.iter().next().unwrap().display(),
            path.extension().unwrap_or_default().display()
        ),
    };
    // sled and SQLite name their own files, and a log or a health note may or may not have been written yet.
    let is_format = |kind: &String| {
        !kind.starts_with("state/")
            && !kind.starts_with("run/")
            && !kind.contains(".sqlite-")
            && !kind.ends_with(".log")
            && kind != "schedule-health.json"
    };
    snapshot(&rig.odek_home()).into_keys().map(kind).filter(is_format).collect()
}

#[test]
fn all_that_this_version_stores_has_a_sample() {
    let rig = Rig::scripted(agent);
    fill(&rig);
    if std::env::var_os("ODEK_KEEP_SAMPLE").is_some() {
        let keep = r#"set -C; mkdir -p "$1"; cd ~/..; tar cz --owner=0 --group=0 --exclude run --exclude '*.log' home/.odek work >"$1/$2.tar.gz""#;
        script(&rig, keep, &[FOLDER, VERSION]);
    }
    let sampled: BTreeSet<_> = samples().iter().flat_map(|sample| kinds(&unpacked(sample))).collect();
    assert_eq!(Vec::from_iter(kinds(&rig).difference(&sampled)), Vec::<&String>::new());
    assert_whole(&rig);
}
