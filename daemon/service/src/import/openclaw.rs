//! OpenClaw's `~/.openclaw`. Newer versions keep jobs and keys in SQLite, and older ones in JSON files.

use std::error::Error;
use std::path::{Path, PathBuf};

use odek_recall::Target;
use odek_schedule::{Destination, Job};
use odek_settings::json;
use serde_json::Value;

use super::found::{
    Found, Server, destination, entries, is_usual, items, name_of, parsed, spelled, vendor, with_ending,
    words,
};
use super::{ImportError, Program, markdown, timing};

pub(super) const PROGRAM: Program =
    Program { name: "openclaw", variable: "OPENCLAW_STATE_DIR", usual: &[".openclaw"], is_in, read };

const CONFIG: &str = "openclaw.json";
const DATABASE: &str = "state/openclaw.sqlite";
const TOKEN: &str = "TELEGRAM_BOT_TOKEN";
const READ_KEYS: &[&str] = &["agents", "models", "channels", "auth", "env", "meta", "wizard", "$schema"];
const READ_DEFAULTS: &[&str] = &["model", "workspace", "userTimezone"];
const NOT_TAKEN: &[(&str, &str)] =
    &[("agents", "its conversations stay where they are"), ("extensions", "they are OpenClaw's code")];
const NOT_TAKEN_OF_WORKSPACE: &[(&str, &str)] = &[
    ("AGENTS.md", "it is about OpenClaw's own tools; copy your rules to IDENTITY.md"),
    ("TOOLS.md", "it is about OpenClaw's own tools"),
    ("HEARTBEAT.md", "make a job of it with `odek schedule add`"),
];
/// How the instructions in a new `USER.md` begin. They say nothing about the user.
const BLANK_FORM: &[&str] = &[
    "Store stable user preferences",
    "Use one directive per entry",
    "<!-- observed: YYYY",
    "Begin each directive",
    "Record the observation date",
    "When a preference changes",
    "Keep stable communication style",
    "Save this file",
    "Directives: Replace the example",
    "Directives: Prefer ...",
    "Related: [",
];

fn is_in(folder: &Path) -> bool {
    folder.join(CONFIG).is_file()
}

/// What the database holds, each as JSON.
#[derive(Default)]
struct State {
    jobs: Vec<Value>,
    logins: Vec<Value>,
    paired: Vec<Value>,
    secrets: Vec<Value>,
}

impl State {
    /// From a copy, since even a reader writes to a database's side files.
    fn of(database: &Path) -> Result<Self, Box<dyn Error>> {
        let scratch = tempfile::tempdir()?;
        for ending in ["sqlite", "sqlite-wal"].into_iter().filter(|it| database.with_extension(it).exists()) {
            std::fs::copy(
                database.with_extension(ending),
                scratch.path().join("copy").with_extension(ending),
            )?;
        }
        let copy = rusqlite::Connection::open(scratch.path().join("copy.sqlite"))?;
        let select = |what: &str, table: &str, which: &str| -> Result<Vec<Value>, Box<dyn Error>> {
            if !copy.table_exists(None, table)? {
                return Ok(Vec::new());
            }
            let mut statement = copy.prepare(&format!("SELECT {what} FROM {table} WHERE {which}"))?;
            let rows = statement.query_map([], |row| row.get::<_, String>(0))?;
            rows.map(|row| Ok(serde_json::from_str(&row?)?)).collect()
        };
        Ok(Self {
            jobs: select("job_json", "cron_jobs", "true")?,
            logins: select("value_json", "config_machine_state", "state_key = 'authProfiles.store'")?,
            paired: select("json_quote(entry)", "channel_pairing_allow_entries", "channel_key = 'telegram'")?,
            secrets: select("json_array(name, value)", "secret_store_entries", "deleted_at_ms IS NULL")?,
        })
    }
}

fn read(folder: &Path, found: &mut Found) -> Result<(), ImportError> {
    let config = parsed(&folder.join(CONFIG), json::lenient)?;
    let mut state = State::of(&folder.join(DATABASE))
        .inspect_err(|error| found.leave("other", DATABASE, error))
        .unwrap_or_default();
    state.jobs.extend(items(&found.json(&folder.join("cron/jobs.json"))["jobs"]).cloned());
    state.logins.push(found.json(&folder.join("agents/main/agent/auth-profiles.json")));
    state.paired.extend(
        items(&found.json(&folder.join("credentials/telegram-allowFrom.json"))["allowFrom"]).cloned(),
    );
    let mut variables = found.variables(&folder.join(".env"));
    let inline = entries(&config["env"])
        .chain(entries(&config["env"]["vars"]))
        .map(|(name, value)| (Some(name.as_str()), value));
    let stored = state.secrets.iter().map(|pair| (pair[0].as_str(), &pair[1]));
    variables
        .extend(inline.chain(stored).filter_map(|(name, value)| Some((name?.into(), words(value)?.into()))));
    let settings = Settings { config: &config, variables: &variables, state: &state };
    settings.providers(found);
    settings.channels(found);
    found.take_keys(&variables, &[TOKEN]);
    found.set("timezone", words(&config["agents"]["defaults"]["userTimezone"]));
    found.leave_keys(&config, READ_KEYS);
    for (key, _) in
        entries(&config["agents"]["defaults"]).filter(|(key, _)| !READ_DEFAULTS.contains(&key.as_str()))
    {
        found.leave("setting", format!("agents.defaults.{key}"), "it is not carried over");
    }
    let listed = items(&config["agents"]["list"]).filter_map(|agent| words(&agent["id"]));
    for id in entries(&config["agents"]["entries"])
        .map(|(id, _)| id.as_str())
        .chain(listed)
        .filter(|id| *id != "main")
    {
        found.leave(
            "other",
            format!("the agent {id}"),
            "only the default workspace is read; `odek profile init` makes another agent",
        );
    }
    workspace(&workspace_of(folder, &config), found);
    found.skills_under(&folder.join("skills"), 1);
    for theirs in &state.jobs {
        match job(theirs, found) {
            Ok(job) => found.jobs.push(job),
            Err(why) => found.leave("job", spelled(&theirs["name"]), why),
        }
    }
    found.leave_files(folder, NOT_TAKEN);
    Ok(())
}

/// In a folder that was copied from another machine, the stated path leads nowhere.
fn workspace_of(folder: &Path, config: &Value) -> PathBuf {
    let stated = words(&config["agents"]["defaults"]["workspace"]);
    let stated = stated
        .map(|path| path.strip_prefix("~/").map_or(folder.join(path), |rest| folder.with_file_name(rest)));
    stated.filter(|path| path.is_dir()).unwrap_or_else(|| folder.join("workspace"))
}

fn workspace(folder: &Path, found: &mut Found) {
    let identity = markdown::statements(&found.text(&folder.join("IDENTITY.md")));
    let is_filled = |line: &&String| {
        line.split_once(':').is_some_and(|(label, value)| {
            label.split(' ').count() <= 2
                && value.trim_start_matches(['*', ' ']).starts_with(|first| !"_([".contains(first))
        })
    };
    let identity: String = identity.iter().filter(is_filled).map(|line| format!("- {line}\n")).collect();
    found.persona = Some(format!("{}\n\n{identity}", found.text(&folder.join("SOUL.md")).trim()));
    for (target, name) in [(Target::User, "USER.md"), (Target::Env, "MEMORY.md")] {
        let text = without_superseded(&found.text(&folder.join(name)));
        let said = markdown::statements(&text)
            .into_iter()
            .filter(|it| !BLANK_FORM.iter().any(|start| it.starts_with(start)));
        found.facts.extend(said.filter(|it| !it.ends_with(":**")).map(|fact| (target, fact)));
    }
    for path in with_ending(&folder.join("memory"), "md").into_iter().rev() {
        let text = found.text(&path);
        found.note(name_of(&path), text, false);
    }
    found.skills_under(&folder.join("skills"), 1);
    found.leave_files(folder, NOT_TAKEN_OF_WORKSPACE);
}

/// A comment marks the directive after it as one that no longer holds.
fn without_superseded(text: &str) -> String {
    let (mut is_marked, mut is_void) = (false, false);
    let holds = |line: &&str| {
        if line.starts_with(['#']) || line.starts_with("<!--") {
            (is_marked, is_void) = (line.contains("status: superseded"), false);
        } else if line.trim().is_empty() {
            is_void = false;
        } else if is_marked || line.starts_with(['-', '*']) {
            is_void = std::mem::take(&mut is_marked);
        }
        !is_void
    };
    text.lines().filter(holds).flat_map(|line| [line, "\n"]).collect()
}

struct Settings<'a> {
    config: &'a Value,
    variables: &'a [(String, String)],
    state: &'a State,
}

impl Settings<'_> {
    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    /// It is written out, or names a variable.
    fn secret<'a>(&'a self, value: &'a Value, found: &mut Found) -> Option<&'a str> {
        let named =
            words(value).and_then(|text| text.strip_prefix("${")?.strip_suffix('}')).or(words(&value["id"]));
        let Some(name) = named else { return words(value) };
        self.variable(name).or_else(|| {
            found.leave("secret", name, "OpenClaw has it from outside its folder; `odek setup` takes it");
            None
        })
    }

    fn providers(&self, found: &mut Found) {
        let logins = || self.state.logins.iter().flat_map(|store| entries(&store["profiles"]));
        let mut servers = Vec::new();
        for (name, entry) in entries(&self.config["models"]["providers"]) {
            let saved = logins()
                .find(|(_, login)| login["provider"] == **name)
                .and_then(|(_, login)| words(&login["key"]));
            let key = self.secret(&entry["apiKey"], found).or(saved);
            match (words(&entry["baseUrl"]), format(words(&entry["api"])), vendor(name)) {
                (Some(base_url), Some(format), _) => {
                    servers.push((name, found.server(name, Server { base_url, format, key })))
                }
                (Some(address), None, _) if entry["api"] == "ollama" => {
                    let base_url = &format!("{}/v1", address.trim_end_matches('/').trim_end_matches("/v1"));
                    servers.push((name, found.server(name, Server { base_url, format: "openai", key })))
                }
                (address, _, Some(id)) if is_usual(id, address) => {
                    key.into_iter().for_each(|key| found.vendor_key(id, key))
                }
                _ => found.leave("setting", format!("the provider {name}"), "odek does not speak its API"),
            }
        }
        let own = |name: &str| servers.iter().find(|(it, _)| *it == name).map(|(_, id)| id.clone());
        for (name, login) in logins().filter(|(_, login)| own(&spelled(&login["provider"])).is_none()) {
            match vendor(&spelled(&login["provider"])).zip(words(&login["key"])) {
                Some((id, key)) => found.vendor_key(id, key),
                None => {
                    found.leave("secret", name, "it is no key of a built-in provider; see `odek auth login`")
                }
            }
        }
        let address = |name: &str| words(&self.config["models"]["providers"][name]["baseUrl"]);
        let built_in = |name: &str| vendor(name).filter(|id| is_usual(id, address(name)));
        let model = &self.config["agents"]["defaults"]["model"];
        let named =
            [model, &model["primary"]].into_iter().chain(items(&model["fallbacks"])).filter_map(words);
        let links = named.map(|link| link.split_once('/').unwrap_or(("", link)));
        found.chain(
            links
                .map(|(name, model)| (own(name).or(built_in(name).map(str::to_owned)), model.to_owned()))
                .collect(),
        );
    }

    fn channels(&self, found: &mut Found) {
        let telegram = &self.config["channels"]["telegram"];
        let account = telegram["accounts"].get("default").unwrap_or(telegram);
        let token = self.secret(&account["botToken"], found).or(self.variable(TOKEN));
        let users =
            items(&telegram["allowFrom"]).chain(items(&account["allowFrom"])).chain(&self.state.paired);
        found.telegram(token, users.map(spelled));
        for name in ["groups", "tokenFile"].into_iter().filter(|name| telegram.get(name).is_some()) {
            found.leave("setting", format!("channels.telegram.{name}"), "it is not carried over");
        }
        for (name, _) in entries(&self.config["channels"]).filter(|(name, _)| *name != "telegram") {
            found.leave("setting", format!("channels.{name}"), "only Telegram is carried over");
        }
    }
}

fn format(api: Option<&str>) -> Option<&'static str> {
    match api.unwrap_or("openai-completions") {
        "openai-completions" => Some("openai"),
        "openai-responses" => Some("responses"),
        "anthropic-messages" => Some("anthropic"),
        "google-generative-ai" => Some("gemini"),
        _ => None,
    }
}

fn job(theirs: &Value, found: &Found) -> Result<(Job, String), String> {
    if !theirs["declarationKey"].is_null() {
        return Err("it is OpenClaw's own upkeep".into());
    }
    let (payload, schedule, delivery) = (&theirs["payload"], &theirs["schedule"], &theirs["delivery"]);
    let task = words(&payload["message"]).or(words(&payload["text"])).filter(|_| theirs["trigger"].is_null());
    let (mut job, mut notes) = (
        found.job(theirs, task.ok_or("it runs a script or a command; see `odek schedule add --exec`")?),
        Vec::new(),
    );
    match words(&schedule["kind"]).unwrap_or("") {
        "cron" => job.cron = Some(spelled(&schedule["expr"])),
        "at" => job.at = Some(timing::instant(schedule.get("at").unwrap_or(&schedule["atMs"]))?),
        "every" => {
            job.cron = Some(timing::every(schedule["everyMs"].as_u64().unwrap_or(0) / 1000)?);
            notes.push(timing::BY_THE_CLOCK.into());
        }
        other => return Err(format!("a schedule of the kind `{other}` is not known")),
    }
    let (deliver, moved) =
        match (words(&delivery["mode"]), words(&delivery["channel"]), words(&delivery["to"])) {
            (Some("none"), ..) => (Destination::Log, None),
            (Some("webhook"), _, Some(url)) => destination(&format!("webhook:{url}")),
            (_, Some(channel), Some(to)) => destination(&format!("{channel}:{}", to.replace(":topic", ""))),
            _ => (Destination::Owner, None),
        };
    notes.extend(moved);
    notes.extend(words(&payload["model"]).map(|_| "it uses the configured model".into()));
    Ok((Job { deliver, timezone: words(&schedule["tz"]).map(str::to_owned), ..job }, notes.join("; ")))
}
