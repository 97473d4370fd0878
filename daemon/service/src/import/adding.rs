//! Taking in what was found. What is here already always wins, and one item's fault stops no other.

use std::error::Error;
use std::path::Path;

use odek_policy::Redactor;
use odek_schedule::{Job, ScheduleError};
use odek_settings::edit::{self, Draft};
use odek_settings::{CONFIG_FILE, filed_secrets, profile, shared_home, text};
use serde_json::Value;

use super::found::{Found, Item, Outcome, name_of};
use super::{Import, ImportError, go_odek, odin};
use crate::{Caller, Service, ServiceError};

const PERSONA: &str = "IDENTITY.md";
const MOST_PERSONA_BYTES: usize = 256 << 10;
/// They mean nothing beside another provider.
const OF_THE_PROVIDER: [&str; 4] = ["model", "base_url", "api_key", "fallback"];
pub(super) const YOURS_STAYS: &str = "you have another one here, which stays";

/// Whether it is new, and a remark; or why it is left out.
pub(super) type Added = Result<(Outcome, String), Box<dyn Error + Send + Sync>>;

pub(super) const PRESENT: Added = Ok((Outcome::Present, String::new()));

pub(super) fn new(remark: &str) -> Added {
    Ok((Outcome::New, remark.into()))
}

pub(super) fn item(kind: &'static str, name: impl Into<String>, added: Added) -> Item {
    let (outcome, note) = added.unwrap_or_else(|why| (Outcome::LeftOut, why.to_string()));
    Item { kind, name: name.into(), outcome, note }
}

pub(super) struct Adding<'a> {
    pub service: &'a Service,
    pub caller: Caller,
    pub import: &'a Import,
}

impl Adding<'_> {
    fn home(&self) -> &Path {
        self.service.home.path()
    }

    pub async fn all(&self, mut found: Found) -> Result<Vec<Item>, ImportError> {
        let sources = self.service.sound_sources(self.caller.clone())?;
        let theirs = found.secrets.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let redactor = Redactor::of(sources.secrets().into_iter().chain(theirs).collect::<Vec<_>>());
        let mut items: Vec<_> = found
            .secrets
            .iter()
            .map(|(name, value)| item("secret", name, self.secret(name, value)))
            .collect();
        items.extend(self.settings(&mut found.settings)?);
        let persona =
            found.persona.iter().map(|text| redactor.redact(text.trim())).filter(|text| !text.is_empty());
        items.extend(persona.map(|text| item("persona", PERSONA, self.persona(&text))));
        items.extend(self.memory(&found, &redactor).await?);
        items.extend(self.skills(found.skills).await?);
        for (job, remark) in found.jobs {
            let name = job.label().to_owned();
            let added = if found.is_shared {
                self.take_job(&job).await
            } else {
                self.job(job, &remark, &redactor).await
            };
            items.push(item("job", name, added));
        }
        if self.import.takes_jobs
            && !self.import.is_trial
            && !items.iter().any(|it| it.kind == "job" && it.outcome == Outcome::LeftOut)
        {
            self.end_hold()?;
        }
        for path in &found.sessions {
            items.push(item("session", name_of(path), self.session(path).await));
        }
        for (name, folder) in found.profiles {
            items.push(item("profile", &name, self.profile(&name, &folder).await));
        }
        items.extend(found.left_out);
        let clean = |text: &str| redactor.redact(text).into_owned();
        Ok(items.into_iter().map(|it| Item { name: clean(&it.name), note: clean(&it.note), ..it }).collect())
    }

    fn secret(&self, name: &str, value: &str) -> Added {
        let path = self.home().join(odek_settings::SECRETS_FILE);
        if path.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o077 != 0) {
            return Err("others can read secrets.env; run `odek doctor --fix`".into());
        }
        match filed_secrets(self.home())?.get(name) {
            Some(here) if here == value => return PRESENT,
            Some(_) => return Err(YOURS_STAYS.into()),
            None if self.import.is_trial => {}
            None => self.service.set_secret(name, value)?,
        }
        new(if name.ends_with("BOT_TOKEN") {
            "stop the other program's bot: a token serves one at a time"
        } else {
            ""
        })
    }

    fn settings(&self, settings: &mut [(String, Value)]) -> Result<Vec<Item>, ServiceError> {
        let here = Draft::open(&self.home().join(CONFIG_FILE))?.tree;
        let is_set = |key: &str| here[key].as_str().is_some_and(|text| !text.is_empty());
        let theirs = settings.iter().find(|(key, _)| key == "provider").map(|(_, provider)| provider.clone());
        let has_other_provider = match is_set("provider") {
            true => theirs.as_ref() != Some(&here["provider"]),
            false => OF_THE_PROVIDER
                .iter()
                .any(|key| is_set(key) && !settings.contains(&((*key).into(), here[key].clone()))),
        };
        settings.sort_by_key(|(key, _)| key != "provider");
        let added = settings.iter().map(|(key, value)| {
            let is_tied = key == "provider" || OF_THE_PROVIDER.contains(&key.as_str());
            let added = if is_tied && has_other_provider {
                Err("you have chosen another provider here".into())
            } else {
                self.setting(key, value, &here)
            };
            item("setting", key.replace('"', ""), added)
        });
        Ok(added.collect())
    }

    fn setting(&self, key: &str, value: &Value, config: &Value) -> Added {
        match edit::at(config, &edit::names(key)?) {
            here if here == value => return PRESENT,
            here if !here.is_null() && here != "" => return Err(YOURS_STAYS.into()),
            _ => {}
        }
        self.service.set_first_usable(&self.caller, key, vec![value.clone()], self.import.is_trial)?;
        new("")
    }

    fn persona(&self, persona: &str) -> Added {
        let path = self.home().join(PERSONA);
        match text::read(&path, MOST_PERSONA_BYTES)?.unwrap_or_default().trim() {
            here if here == persona => return PRESENT,
            "" if persona.len() >= MOST_PERSONA_BYTES => return Err("it is over the limit of 256 KiB".into()),
            "" if self.import.is_trial => {}
            "" => edit::replace(&path, &format!("{persona}\n"))?,
            _ => return Err(YOURS_STAYS.into()),
        }
        new("")
    }

    async fn job(&self, mut job: Job, remark: &str, redactor: &Redactor) -> Added {
        let scheduler = &self.service.scheduler;
        match scheduler.get(&job.id).await {
            Err(ScheduleError::NoJob(_)) => {}
            known => return known.map_err(Into::into).and(PRESENT),
        }
        [&mut job.task, &mut job.name]
            .into_iter()
            .for_each(|text| *text = redactor.redact(text).into_owned());
        if self.import.is_trial { scheduler.preview(job) } else { scheduler.add(job).await }?;
        new(["it is off until `odek schedule enable`", remark].join("; ").trim_end_matches("; "))
    }

    /// In a shared home the job is here already, and switching it off changes the Go odek's file.
    async fn take_job(&self, job: &Job) -> Added {
        if !shared_home::hold(self.home()).exists() {
            return PRESENT;
        } else if !self.import.takes_jobs {
            return Err(
                "it is held; --take-jobs switches it off in the schedules.json that both programs read"
                    .into(),
            );
        } else if !self.import.is_trial {
            match self.service.scheduler.enable(&job.id, false).await {
                Err(ScheduleError::NoJob(_)) => return PRESENT,
                switched => drop(switched?),
            }
        }
        new("it is off, for both programs, until `odek schedule enable`")
    }

    fn end_hold(&self) -> Result<(), ServiceError> {
        let (hold, jobs) = (shared_home::hold(self.home()), self.home().join(odek_schedule::JOBS_FILE));
        if hold.exists() {
            // The scheduler reads the settings again only when one of its files has changed.
            let touch = |()| std::fs::File::open(&jobs)?.set_modified(std::time::SystemTime::now());
            std::fs::remove_file(&hold)
                .and_then(touch)
                .map_err(|source| ServiceError::Write { path: hold, source })?;
        }
        Ok(())
    }

    /// It keeps its id. The Go odek notes no workspace, so it gets that of jobs and chats.
    async fn session(&self, path: &Path) -> Added {
        let (id, file) = (name_of(&path.with_extension("")), path.to_owned());
        if self.service.store.reader(&id, 0).is_ok() {
            return PRESENT;
        }
        let is_tainted = tokio::task::spawn_blocking(move || go_odek::has_read_outside(&file)).await??;
        if !self.import.is_trial {
            let directory = self.service.scheduler.surroundings().workspace(None, None)?;
            self.service
                .import_session(Caller { directory, ..self.caller.clone() }, path, Some(id), !is_tainted)
                .await?;
        }
        new(if is_tainted { "it has read outside content, so it is tainted" } else { "" })
    }

    async fn profile(&self, name: &str, folder: &Path) -> Added {
        if !profile::is_name(name) {
            return Err(ServiceError::ProfileName(name.into()).into());
        }
        let (from, to) = (folder.to_owned(), self.home().join(profile::FOLDER).join(name));
        if profile::names(self.home()).contains(name) {
            let config = |folder: &Path| std::fs::read(folder.join(profile::CONFIG)).ok();
            return if config(&from) == config(&to) { PRESENT } else { Err(YOURS_STAYS.into()) };
        }
        profile::Profile::open(name, folder)?;
        if !self.import.is_trial {
            tokio::task::spawn_blocking(move || odin::copy(&from, &to)).await??;
        }
        new("with its persona, skills, notes and database; its jobs are off in jobs/jobs.toml")
    }
}
