//! Where jobs are defined: `schedules.json`, and each profile's `jobs/jobs.toml`. One bad job stops no other.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use odek_settings::profile::{Profile, Table, read_tables};
use odek_settings::{stored, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Destination, Job, ScheduleError};

pub const JOBS_FILE: &str = "schedules.json";
const VERSION: u32 = 1;
const MOST_FILE_BYTES: usize = 64 << 20;
const MOST_PROMPT_BYTES: usize = 200 << 10;

/// A job or a file that cannot be used.
#[derive(Clone, PartialEq)]
pub struct Fault {
    pub place: String,
    pub what: String,
    pub(crate) job: Option<String>,
}

/// Each job as it is written, so that rewriting the file keeps those that cannot be used.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct JobsFile {
    #[serde(default)]
    version: u32,
    pub jobs: Vec<Value>,
}

/// A job as it is written, and what is wrong with it if it cannot be used.
pub struct Definition {
    pub place: String,
    pub(crate) id: String,
    pub job: Result<Job, String>,
}

pub type Defined = Vec<Definition>;

impl JobsFile {
    pub fn read(home: &Path) -> Result<Self, ScheduleError> {
        let path = home.join(JOBS_FILE);
        let read = || match text::read(&path, MOST_FILE_BYTES).map_err(io::Error::other)? {
            Some(text) if !text.trim().is_empty() => match serde_json::from_str::<Self>(&text)? {
                file if file.version > VERSION => {
                    Err(io::Error::other("a newer odek wrote it; upgrade odek"))
                }
                file => Ok(file),
            },
            _ => Ok(Self::default()),
        };
        read().map_err(|source| ScheduleError::File { action: "read", path: path.clone(), source })
    }

    pub fn write(&self, home: &Path) -> Result<(), ScheduleError> {
        let path = home.join(JOBS_FILE);
        stored::write(&path, VERSION, self).map_err(|source| ScheduleError::File {
            action: "write",
            path,
            source,
        })
    }

    pub fn defined(self) -> Defined {
        let each = self.jobs.into_iter().zip(1..).map(|(written, number)| {
            let id = written["id"].as_str().unwrap_or("").to_owned();
            let job = serde_path_to_error::deserialize(written).map_err(|error| error.to_string());
            let named = if id.is_empty() { String::new() } else { format!(" ({id})") };
            Definition { place: format!("{JOBS_FILE}, job {number}{named}"), id, job }
        });
        unique(each)
    }
}

fn unique(defined: impl Iterator<Item = Definition>) -> Defined {
    let mut seen = BTreeSet::new();
    let mut first = |job: Job| {
        if seen.insert(job.id.clone()) { Ok(job) } else { Err(format!("an earlier job is `{}` too", job.id)) }
    };
    defined.map(|written| Definition { job: written.job.and_then(&mut first), ..written }).collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: String,
    schedule: String,
    prompt: Option<String>,
    #[serde(default)]
    skills: Vec<String>,
    enabled: Option<bool>,
    catchup: Option<bool>,
    timezone: Option<String>,
    deliver: Option<String>,
}

pub(crate) fn profile_file(folder: &Path) -> PathBuf {
    folder.join("jobs/jobs.toml")
}

pub fn profile_jobs(profile: &Profile) -> Result<Defined, ScheduleError> {
    let Some(folder) = &profile.folder else { return Ok(Vec::new()) };
    let path = profile_file(folder);
    let tables = read_tables(&path)?.into_iter().filter(|table| !table.name.is_empty() || !table.is_empty());
    Ok(unique(tables.map(|table| Definition {
        place: format!("{}, line {} ({})", path.display(), table.line, table.text("name")),
        id: format!("{}/{}", profile.name, table.text("name")),
        job: job(table, &profile.name, folder),
    })))
}

fn job(table: Table, profile: &str, folder: &Path) -> Result<Job, String> {
    if table.name != "job" {
        return Err("only [[job]] tables belong here".into());
    }
    let written: Written = table.read()?;
    let skills = written.skills.iter().map(|skill| format!("skills/{skill}.md"));
    let prompt = format!("jobs/{}", written.prompt.unwrap_or_else(|| default_prompt(&written.name)));
    let parts = skills.chain([prompt]).map(|name| {
        let text = odek_settings::profile::text_inside(folder, &name, MOST_PROMPT_BYTES);
        text.map_err(|error| error.to_string())
    });
    Ok(Job {
        id: format!("{profile}/{}", written.name),
        task: parts.collect::<Result<Vec<_>, _>>()?.join("\n\n"),
        cron: Some(without_bare_steps(&written.schedule)),
        deliver: written
            .deliver
            .map_or(Ok(Destination::Owner), |to| to.parse())
            .map_err(|error: ScheduleError| error.to_string())?,
        enabled: written.enabled.unwrap_or(true),
        catchup: written.catchup,
        timezone: written.timezone,
        profile: Some(profile.into()),
        name: written.name,
        ..Job::default()
    })
}

fn default_prompt(name: &str) -> String {
    let name = name.to_lowercase().replace([' ', '_'], "-");
    name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').chain(".md".chars()).collect()
}

/// In this file `5/15` has always meant 5 alone. Reading it as a step would multiply a job's runs.
fn without_bare_steps(line: &str) -> String {
    let item = |item: &str| {
        item.split_once('/')
            .filter(|(from, _)| from.parse::<u8>().is_ok())
            .map_or(item, |(from, _)| from)
            .to_owned()
    };
    line.split_whitespace()
        .map(|field| field.split(',').map(item).collect::<Vec<_>>().join(","))
        .collect::<Vec<_>>()
        .join(" ")
}
