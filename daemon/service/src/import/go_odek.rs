//! The Go odek's `~/.odek`, which is also where this odek lives by default.

use std::fs;
use std::io;
use std::path::Path;

use odek_recall::Target;
use odek_schedule::{JOBS_FILE, Job};
use odek_settings::{CONFIG_FILE, SECRETS_FILE, json, shared_home};
use serde::Deserialize;
use serde_json::Value;

use super::found::{Found, entries, items, name_of, parsed, spelled, with_ending, words};
use super::{ImportError, Program, markdown};

pub(super) const PROGRAM: Program = Program { name: "odek", variable: "", usual: &[".odek"], is_in, read };

const MOST_SESSION_BYTES: usize = 32 << 20;
/// What the Go odek puts around outside content.
const FENCE: &str = "<untrusted_content_";
/// Files that this odek never makes.
const SIGNS: &[&str] = &["schedule-state.json", "memory/index.json", "memory/extended/atoms.json"];
/// Files that both programs write.
const SHARED: &[&str] =
    &[CONFIG_FILE, SECRETS_FILE, JOBS_FILE, "memory/user.md", "memory/env.md", "repl_history"];
const NOT_TAKEN: &[(&str, &str)] = &[
    ("plans", "a plan belongs to its session here"),
    ("media", "they are temporary"),
    ("artifacts", "they are temporary"),
    ("sessions/audit", "the audit log here is signed, and starts anew"),
    ("schedule-state.json", "the jobs' histories start anew"),
    ("memory/extended/quarantine.json", "these notes were never let in"),
    ("memory/extended/user_model.json", "it is concluded anew"),
    ("mcp_approvals.json", "you are asked again"),
    ("mcp_tool_approvals.json", "you are asked again"),
    ("project_sandbox_approvals.json", "you are asked again"),
];

fn is_in(folder: &Path) -> bool {
    SIGNS.iter().any(|name| folder.join(name).exists())
        || !with_ending(&folder.join("sessions"), "json").is_empty()
}

pub(super) fn may_be_in(folder: &Path) -> bool {
    SHARED.iter().chain(&["skills"]).any(|name| folder.join(name).exists())
}

/// At this odek's first start in the Go odek's home: copies what both write, and holds the jobs.
pub fn protect_shared_home(home: &Path) -> io::Result<()> {
    let copies = home.join(shared_home::FOLDER);
    if home.join("sessions/open").exists() || copies.exists() || !is_in(home) {
        return Ok(());
    }
    let draft = tempfile::tempdir_in(home)?;
    fs::create_dir(draft.path().join("memory"))?;
    let mut present = SHARED.iter().filter(|name| home.join(name).is_file());
    present.try_for_each(|name| fs::copy(home.join(name), draft.path().join(name)).map(drop))?;
    if !parsed(&home.join(JOBS_FILE), json::lenient)
        .is_ok_and(|file| items(&file["jobs"]).all(|job| job["enabled"] == false))
    {
        fs::write(draft.path().join(name_of(&shared_home::hold(home))), "")?;
    }
    tracing::info!("this home is also the Go odek's; `odek import odek` takes its sessions and notes over");
    fs::rename(draft.path(), copies)
}

fn read(folder: &Path, found: &mut Found) -> Result<(), ImportError> {
    if !found.is_shared {
        settings(&parsed(&folder.join(CONFIG_FILE), json::lenient)?, found);
        found.secrets = found.variables(&folder.join(SECRETS_FILE));
        found.persona = Some(found.text(&folder.join("IDENTITY.md")));
        found.skills_under(&folder.join("skills"), 1);
        for (target, name) in [(Target::User, "memory/user.md"), (Target::Env, "memory/env.md")] {
            let facts = markdown::sections(&found.text(&folder.join(name)));
            found.facts.extend(facts.into_iter().map(|fact| (target, fact)));
        }
    }
    items(&found.json(&folder.join(JOBS_FILE))["jobs"]).for_each(|theirs| job(theirs, found));
    episodes(&folder.join("memory"), found);
    atoms(&folder.join("memory/extended"), found);
    found.sessions = with_ending(&folder.join("sessions"), "json");
    found.sessions.retain(|path| name_of(path) != "index.json" && !name_of(path).ends_with("_meta.json"));
    found.leave_files(folder, NOT_TAKEN);
    Ok(())
}

/// Fails if the file is no session.
pub(super) fn has_read_outside(session: &Path) -> Result<bool, Box<dyn std::error::Error + Send + Sync>> {
    let text = odek_settings::text::read(session, MOST_SESSION_BYTES)?.unwrap_or_default();
    let transcript: Value = serde_json::from_str(&text).map_err(|error| format!("it is damaged: {error}"))?;
    items(&transcript["messages"]).next().ok_or("it has no messages")?;
    Ok(items(&transcript["messages"])
        .any(|it| it["role"] != "system" && spelled(&it["content"]).contains(FENCE)))
}

/// The keys have the same names here. Each provider, server and profile is taken whole or not at all.
fn settings(config: &Value, found: &mut Found) {
    for (key, value) in entries(config) {
        match value {
            Value::Object(_) => entries(value)
                .for_each(|(name, inner)| found.set(&format!("{key}.\"{name}\""), inner.clone())),
            Value::String(text) if text.is_empty() => {}
            Value::Bool(false) if key == "sandbox" => {
                found.leave("setting", key, "the sandbox needs no Docker here, so it stays on")
            }
            _ => found.set(key, value.clone()),
        }
    }
}

fn job(theirs: &Value, found: &mut Found) {
    match Job::deserialize(theirs) {
        Ok(job) => found.jobs.push((Job { enabled: false, ..job }, String::new())),
        Err(error) => found.leave("job", spelled(&theirs["id"]), error),
    }
}

fn episodes(folder: &Path, found: &mut Found) {
    for episode in items(&found.json(&folder.join("index.json"))) {
        let id = spelled(&episode["session_id"]);
        let text = found.text(&folder.join(name_of(format!("{id}.md").as_ref())));
        let text =
            if text.trim().is_empty() { words(&episode["summary"]).unwrap_or("").into() } else { text };
        let origin = &episode["provenance"];
        let is_doubted =
            origin["untrusted"] == true && origin["user_approved"] != true && origin["auto_approved"] != true;
        found.note(format!("episode of {id}"), text, is_doubted);
    }
}

fn atoms(folder: &Path, found: &mut Found) {
    for atom in items(&found.json(&folder.join("atoms.json"))) {
        let id = spelled(&atom["id"]);
        let chunk = folder.join("chunks").join(name_of(format!("{id}.md").as_ref()));
        let text = words(&atom["text"]).map_or_else(|| found.text(&chunk), str::to_owned);
        let is_trusted = matches!(words(&atom["source_class"]), Some("user_said" | "user_approved"));
        found.note(format!("atom {id}"), text, !is_trusted);
    }
}
