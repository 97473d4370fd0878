//! Which tools a run gets, and what a profile's tools work on.

use std::sync::Arc;

use chrono::Utc;
use odek_exec::Files;
use odek_settings::{SettingsError, Sources, tree};
use odek_tools::{BACKGROUND, CLARIFY, DELEGATE, Database, NAMES, PLAN, SCHEDULE, SEND_MESSAGE, Tables};

use crate::recalling::{KNOWLEDGE_SEARCH, MEMORY, SESSION_SEARCH, SKILL_LOAD, SKILL_SAVE};
use crate::settings::RunSettings;
use crate::{Presence, RunError, Zone};

const SMALL_MODEL_TOOLS: &[&str] = &["shell", "read_file", "write_file"];
const FILE_TOOLS: &[&str] = &["read_file", "write_file", "patch", "search_files", "glob"];
const DATABASE_TOOLS: &[&str] = &["query", "exec"];
/// They are how a chat is spoken to, so no toolset has to name them.
const CHAT_TOOLS: &[&str] = &[CLARIFY, SEND_MESSAGE];
const TOOLSETS: &[(&str, &[&str])] = &[
    ("db", DATABASE_TOOLS),
    ("file", FILE_TOOLS),
    ("shell", &["shell"]),
    ("shell", BACKGROUND),
    ("schedule", &[SCHEDULE]),
    ("plan", &[PLAN]),
    ("delegate", &[DELEGATE]),
    ("web", odek_web::NAMES),
    ("mcp", &[odek_mcp::ALL]),
    ("memory", &[MEMORY, SESSION_SEARCH]),
    ("skills", &[SKILL_LOAD, SKILL_SAVE]),
    ("knowledge", &[KNOWLEDGE_SEARCH]),
];

/// Each tool that a run may be offered, after its toolset.
pub fn tools_by_set() -> impl Iterator<Item = (&'static str, &'static str)> {
    let sets = TOOLSETS.iter().chain(&[("chat", CHAT_TOOLS)]);
    sets.flat_map(|(set, tools)| tools.iter().map(move |tool| (*set, *tool)))
}

pub fn unknown_toolsets(sources: &mut Sources) -> Result<Vec<String>, SettingsError> {
    Ok(unknown(&sources.read()?).collect())
}

fn unknown(settings: &RunSettings) -> impl Iterator<Item = String> {
    let unknown =
        settings.toolsets.iter().flatten().filter(|name| TOOLSETS.iter().all(|(known, _)| known != name));
    unknown.map(|name| {
        format!(
            "there is no toolset `{name}`; there are db, file, shell, schedule, plan, delegate, web, mcp, memory, skills and knowledge"
        )
    })
}

pub(crate) fn allows(settings: &RunSettings, toolset: &str) -> bool {
    settings.toolsets.as_ref().is_none_or(|allowed| allowed.iter().any(|name| name == toolset))
}

/// What a run's model, settings and surface allow.
pub(crate) struct Offer {
    pub is_small: bool,
    pub has_jobs: bool,
    pub has_search: bool,
    pub has_servers: bool,
    pub has_planning: bool,
    /// Those of memory, skills and knowledge that have something to work on.
    pub recalling: Vec<&'static str>,
    /// Its lists of tools are its parent's, which nobody has just typed.
    pub is_child: bool,
    pub presence: Presence,
}

/// The names of the tools to offer. A wrong name is an error in a flag, where it was just typed, and a
/// warning in a file, which may be shared with another version.
pub(crate) fn choose(
    settings: &RunSettings,
    sources: &Sources,
    Offer { is_small, has_jobs, has_search, has_servers, has_planning, recalling, is_child, presence }: Offer,
    warnings: &mut Vec<String>,
) -> Result<Vec<&'static str>, RunError> {
    let filter = &settings.tools;
    let was_typed = |key, name: &String| {
        let typed = tree::get(sources.options(), key).and_then(|names| names.as_array());
        !is_child && typed.is_some_and(|names| names.iter().any(|typed| typed == name))
    };
    // No flag widens a profile's toolsets.
    let is_available = |name: &&str| match &settings.toolsets {
        _ if DATABASE_TOOLS.contains(name)
            && sources.profile().is_none_or(|profile| profile.folder.is_none()) =>
        {
            false
        }
        Some(allowed) => {
            TOOLSETS.iter().any(|(set, tools)| tools.contains(name) && allowed.iter().any(|it| it == set))
        }
        None => true,
    };
    let available: Vec<_> = NAMES
        .iter()
        .chain(BACKGROUND.iter().filter(|_| has_jobs))
        .chain(DATABASE_TOOLS)
        .chain(&[SCHEDULE, DELEGATE])
        .chain([&PLAN].into_iter().filter(|_| has_planning))
        .chain(odek_web::NAMES.iter().filter(|name| has_search || **name != odek_web::SEARCH))
        .chain([&odek_mcp::ALL].into_iter().filter(|_| has_servers))
        .chain(&recalling)
        .copied()
        .filter(is_available)
        .chain(CHAT_TOOLS.iter().copied().filter(|name| {
            presence == Presence::Chat || (presence == Presence::Interactive && *name == CLARIFY)
        }))
        .collect();
    // Only its server knows whether such a tool exists.
    let is_servers = |name: &String| has_servers && odek_mcp::is_tool_name(name);
    for name in filter.enabled.iter().flatten().chain(&filter.disabled).filter(|name| !is_servers(name)) {
        let is_known = |names: &[&str]| names.iter().any(|known| is_spelt(known, name));
        let exists = is_known(CHAT_TOOLS) || TOOLSETS.iter().any(|(_, tools)| is_known(tools));
        if (!is_known(&available) && was_typed("tools.enabled", name))
            || (!exists && was_typed("tools.disabled", name))
        {
            return Err(RunError::UnknownTool { name: name.clone(), known: available.join(", ") });
        } else if !exists {
            warnings.push(format!("ignored `{name}` in the `tools` setting: there is no such tool"));
        }
    }
    let overruled = filter.disabled.iter().filter(|name| was_typed("tools.enabled", name));
    warnings.extend(overruled.map(|name| format!("`{name}` stays off: it is also among the disabled tools")));

    let is_in = |names: &[String], name: &str| names.iter().any(|listed| is_spelt(name, listed));
    let by_default = |name| !is_small || settings.toolsets.is_some() || SMALL_MODEL_TOOLS.contains(&name);
    // Whoever switches the shell off means every way to run a command.
    let is_off = |name| {
        is_in(&filter.disabled, name) || (BACKGROUND.contains(&name) && is_in(&filter.disabled, "shell"))
    };
    let is_enabled = |name| match &filter.enabled {
        Some(names) => is_in(names, name) || (name == odek_mcp::ALL && names.iter().any(is_servers)),
        None => by_default(name),
    };
    Ok(available.into_iter().filter(|name| is_enabled(name) && !is_off(name)).collect())
}

fn is_spelt(name: &str, typed: &str) -> bool {
    typed.trim().eq_ignore_ascii_case(name)
}

/// What a profile's folder gives to the tools that were chosen.
#[derive(Default)]
pub(crate) struct Belongings {
    pub notes: Option<Arc<dyn Files>>,
    pub tables: Option<Arc<Tables>>,
    /// For the system prompt.
    pub description: String,
}

impl Belongings {
    /// New migrations are applied here, so that none needs a restart.
    pub async fn open(
        names: &[&str],
        settings: &RunSettings,
        sources: &Sources,
        zone: Zone,
    ) -> Result<Self, RunError> {
        let mut own = Self::default();
        let Some(folder) = sources.profile().and_then(|profile| profile.folder.clone()) else {
            return Ok(own);
        };
        if names.iter().any(|name| FILE_TOOLS.contains(name)) {
            own.notes = Some(odek_exec::files_within(&folder.join("notes"))?);
            own.description +=
                "\n\nThe file tools work in your own folder of notes, which lasts between conversations.";
        }
        if names.iter().any(|name| DATABASE_TOOLS.contains(name)) {
            let (database, copy) = (Database(folder.clone()), Database(folder));
            let schema = tokio::task::spawn_blocking(move || copy.migrate())
                .await
                .map_err(|_| RunError::Stopping)??;
            own.description += &format!(
                "\n\n# Your database\n\n{}",
                if schema.is_empty() { "It has no tables yet." } else { &schema }
            );
            let clock = Box::new(move || zone.local(Utc::now()).strftime("%Y-%m-%d %H:%M").to_string());
            own.tables = Some(Arc::new(Tables {
                database,
                most_affected: settings.database.max_affected_rows,
                clock,
            }));
        }
        Ok(own)
    }
}
