//! Hermes's `~/.hermes`.

use std::path::Path;

use odek_recall::Target;
use odek_schedule::{Destination, Job};
use serde_json::Value;

use super::found::{
    Found, Server, destination, entries, is_usual, items, name_of, parsed, spelled, variable_of, vendor,
    words,
};
use super::{ImportError, Program, markdown, timing};

pub(super) const PROGRAM: Program =
    Program { name: "hermes", variable: "HERMES_HOME", usual: &[".hermes"], is_in, read };

const TOKEN: &str = "TELEGRAM_BOT_TOKEN";
const USERS: &str = "TELEGRAM_ALLOWED_USERS";
const READ_KEYS: &[&str] = &[
    "model",
    "providers",
    "custom_providers",
    "fallback_model",
    "fallback_providers",
    "timezone",
    "_config_version",
    USERS,
];
const NOT_TAKEN: &[(&str, &str)] = &[
    ("state.db", "its conversations stay where they are"),
    ("sessions", "its conversations stay where they are"),
    ("auth.json", "log in again with `odek auth login`"),
    ("plugins", "they are Hermes's code"),
    ("hooks", "they are Hermes's code"),
    ("profiles", "import one with --from FOLDER, into another ODEK_HOME"),
];

fn is_in(folder: &Path) -> bool {
    folder.join("config.yaml").is_file() || folder.join("memories").is_dir()
}

fn yaml(text: &str) -> Result<Value, String> {
    serde_saphyr::from_str(text).map_err(|error| error.without_snippet().to_string())
}

fn read(folder: &Path, found: &mut Found) -> Result<(), ImportError> {
    let (config, variables) =
        (parsed(&folder.join("config.yaml"), yaml)?, found.variables(&folder.join(".env")));
    let settings = Settings { config: &config, variables: &variables };
    settings.providers(found);
    found.set("timezone", words(&config["timezone"]));
    let users =
        settings.variable(USERS).map(str::to_owned).or(config.get(USERS).map(spelled)).unwrap_or_default();
    let paired = ["pairing", "platforms/pairing"]
        .map(|within| found.json(&folder.join(within).join("telegram-approved.json")));
    let paired = paired.iter().flat_map(entries).map(|(id, _)| id.clone());
    found.telegram(
        settings.variable(TOKEN),
        users.trim_matches(['[', ']']).split(',').map(str::to_owned).chain(paired),
    );
    found.take_keys(&variables, &[TOKEN, USERS]);
    found.leave_keys(&config, READ_KEYS);
    persona(folder, found);
    for (target, name) in [(Target::User, "memories/USER.md"), (Target::Env, "memories/MEMORY.md")] {
        let facts = markdown::sections(&found.text(&folder.join(name)));
        found.facts.extend(facts.into_iter().map(|fact| (target, fact)));
    }
    skills(&folder.join("skills"), found);
    for theirs in items(&found.json(&folder.join("cron/jobs.json"))["jobs"]) {
        match job(theirs, found) {
            Ok(job) => found.jobs.push(job),
            Err(why) => found.leave("job", spelled(&theirs["name"]), why),
        }
    }
    found.leave_files(folder, NOT_TAKEN);
    Ok(())
}

fn persona(folder: &Path, found: &mut Found) {
    let soul = found.text(&folder.join("SOUL.md"));
    if soul.starts_with("You are Hermes Agent,") && soul.trim().lines().count() == 1 {
        found.leave("persona", "SOUL.md", "it is the one that Hermes comes with");
    } else {
        found.persona = Some(soul);
    }
}

/// Those that Hermes comes with are written for its own tools.
fn skills(folder: &Path, found: &mut Found) {
    let manifest = found.text(&folder.join(".bundled_manifest"));
    let is_bundled =
        |path: &Path| manifest.lines().any(|line| line.split(':').next() == Some(&name_of(path)));
    found.skills_under(folder, 1);
    let (bundled, own): (Vec<_>, _) =
        std::mem::take(&mut found.skills).into_iter().partition(|path| is_bundled(path));
    found.skills = own;
    for path in bundled {
        found.leave(
            "skill",
            name_of(&path),
            "it comes with Hermes; `odek skill import` takes it if you want it",
        );
    }
}

struct Settings<'a> {
    config: &'a Value,
    variables: &'a [(String, String)],
}

impl Settings<'_> {
    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    fn key<'a>(&'a self, entry: &'a Value) -> Option<&'a str> {
        let written = words(&entry["api_key"]);
        let named = written.and_then(|text| text.strip_prefix("${")?.strip_suffix('}'));
        named
            .or(words(&entry["key_env"]))
            .or(words(&entry["api_key_env"]))
            .map_or(written, |name| self.variable(name))
    }

    fn server(&self, name: &str, entry: &Value, found: &mut Found) -> Option<String> {
        let base_url = ["base_url", "url", "api"].iter().find_map(|key| words(&entry[key]))?;
        let format = match words(&entry["api_mode"]).or(words(&entry["transport"])) {
            Some("anthropic_messages") => "anthropic",
            Some("codex_responses") => "responses",
            _ => "openai",
        };
        Some(found.server(name, Server { base_url, format, key: self.key(entry) }))
    }

    fn providers(&self, found: &mut Found) {
        let listed =
            items(&self.config["custom_providers"]).filter_map(|entry| Some((words(&entry["name"])?, entry)));
        let named =
            entries(&self.config["providers"]).map(|(name, entry)| (name.as_str(), entry)).chain(listed);
        let servers: Vec<_> =
            named.filter_map(|(name, entry)| Some((name, self.server(name, entry, found)?))).collect();
        let mut link = |entry: &Value, own_name: &str| {
            let model = words(entry).or(words(&entry["default"])).or(words(&entry["model"]))?;
            let stated = words(&entry["provider"]).unwrap_or("auto").trim_start_matches("custom:");
            let is_routed =
                stated == "auto" && words(&entry["base_url"]).is_none_or(|url| url.contains("openrouter.ai"));
            let own =
                servers.iter().find(|(name, _)| name.eq_ignore_ascii_case(stated)).map(|(_, id)| id.clone());
            let built_in = vendor(if is_routed { "openrouter" } else { stated }).filter(|_| own.is_none());
            if let Some((id, base_url)) =
                built_in.zip(words(&entry["base_url"])).filter(|(id, url)| !is_usual(id, Some(url)))
            {
                let format = if id == "anthropic" { id } else { "openai" };
                let key = self.key(entry).or(self.variable(&variable_of(id)));
                return Some((
                    Some(found.server(&format!("{own_name}-{id}"), Server { base_url, format, key })),
                    model.to_owned(),
                ));
            }
            built_in.zip(self.key(entry)).into_iter().for_each(|(id, key)| found.vendor_key(id, key));
            let provider = own.or(built_in.map(str::to_owned));
            let is_server = ["custom", "auto"].contains(&stated);
            Some((
                provider.or_else(|| is_server.then(|| self.server(own_name, entry, found))?),
                model.to_owned(),
            ))
        };
        let mut links = Vec::from_iter(link(&self.config["model"], "custom"));
        let spares = items(&self.config["fallback_providers"]).chain(items(&self.config["fallback_model"]));
        for (entry, number) in spares.chain([&self.config["fallback_model"]]).zip(1..) {
            links.extend(link(entry, &format!("fallback-{number}")));
        }
        found.chain(links);
    }
}

fn job(theirs: &Value, found: &Found) -> Result<(Job, String), String> {
    if words(&theirs["script"]).is_some() {
        return Err("it runs a script; add it with `odek schedule add --exec`".into());
    }
    let skills = items(&theirs["skills"]).filter_map(words).map(|name| format!("Use the skill {name}.\n"));
    let mut job =
        found.job(theirs, &skills.chain(words(&theirs["prompt"]).map(str::to_owned)).collect::<String>());
    let (schedule, mut notes) = (&theirs["schedule"], Vec::new());
    match words(&schedule["kind"]).unwrap_or("") {
        "cron" => job.cron = Some(spelled(&schedule["expr"])),
        "once" => job.at = Some(timing::instant(&schedule["run_at"])?),
        "interval" => {
            job.cron = Some(timing::every(schedule["minutes"].as_u64().unwrap_or(0).saturating_mul(60))?);
            notes.push(timing::BY_THE_CLOCK.into());
        }
        other => return Err(format!("a schedule of the kind `{other}` is not known")),
    }
    let (deliver, moved) = match words(&theirs["deliver"]).unwrap_or("local") {
        "local" => (Destination::Log, None),
        "origin" if theirs["origin"].is_null() => (Destination::Owner, None),
        "origin" => destination(&format!(
            "{}:{}",
            spelled(&theirs["origin"]["platform"]),
            spelled(&theirs["origin"]["chat_id"])
        )),
        address => destination(address),
    };
    notes.extend(moved);
    notes.extend(
        (job.cron.is_some() && !theirs["repeat"]["times"].is_null()).then(|| "it repeats without end".into()),
    );
    notes.extend(words(&theirs["model"]).map(|_| "it uses the configured model".into()));
    Ok((Job { deliver, dir: words(&theirs["workdir"]).map(Into::into), ..job }, notes.join("; ")))
}
