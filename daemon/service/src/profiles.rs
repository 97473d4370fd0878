//! `odek profile`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use chrono::Utc;
use odek_runtime::{Database, DatabaseError, Zone};
use odek_schedule::{Definition, ScheduleSettings, profile_jobs};
use odek_settings::profile::{self, Profile};
use odek_settings::{SettingsError, stored, travel};
use serde_json::{Value, json};

use crate::{Caller, Service, ServiceError, settings};

macro_rules! examples {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../../config/profile/", $name)))),*] };
}

/// `config.toml` comes last, since it is what makes the folder a profile.
const FILES: &[(&str, &str)] =
    examples!["SOUL.md", "jobs/jobs.toml", "jobs/brief.md", "migrations/001-tasks.sql", "config.toml"];
const FOLDERS: &[&str] = &["context", "jobs", "migrations", "notes", "skills", "state"];
const UNCOMMITTED: &str = "/auth/\n/backups/\n/db.sqlite*\n/notes/\n/state/\n";

#[derive(Default)]
pub struct Inspected {
    pub name: String,
    pub folder: Option<PathBuf>,
    pub timezone: String,
    pub jobs: usize,
    pub faults: Vec<String>,
    pub warnings: Vec<String>,
}

fn writing(path: &Path) -> impl Fn(io::Error) -> ServiceError {
    move |source| ServiceError::Write { path: path.into(), source }
}

impl Service {
    /// A profile that lives under `root` is linked into the home.
    pub async fn init_profile(
        &self,
        caller: Caller,
        name: &str,
        root: Option<&Path>,
        zone: &str,
    ) -> Result<Inspected, ServiceError> {
        let own = self.home.path().join(profile::FOLDER).join(name);
        let folder =
            root.map_or(own.clone(), |root| caller.directory.join(root).join(profile::FOLDER).join(name));
        let is_there = folder.join(profile::CONFIG).exists();
        if !profile::is_name(name) {
            return Err(ServiceError::ProfileName(name.into()));
        } else if profile::names(self.home.path()).contains(name) || (is_there && !zone.is_empty()) {
            return Err(ServiceError::ProfileExists(name.into()));
        } else if !is_there {
            let zone =
                Zone::try_from(zone.to_owned()).map_err(ServiceError::Zone)?.or(self.scheduler.zone(None)?);
            scaffold(&folder, &zone.label()).map_err(writing(&folder))?;
        }
        if !is_there {
            let database = Database(folder.clone());
            tokio::task::spawn_blocking(move || database.migrate()).await??;
        }
        if own.symlink_metadata().is_err() {
            fs::create_dir_all(self.home.path().join(profile::FOLDER)).map_err(writing(&own))?;
            folder
                .canonicalize()
                .and_then(|real| std::os::unix::fs::symlink(real, &own))
                .map_err(writing(&own))?;
        }
        self.scheduler.list().await?;
        self.inspect(name, None).await
    }

    /// Those under `root`, or the daemon's own; only `name` if it is not empty.
    pub async fn profiles(
        &self,
        caller: Caller,
        name: &str,
        root: Option<&Path>,
    ) -> Result<Vec<Inspected>, ServiceError> {
        let mut all: Vec<_> = match root {
            Some(root) => profile::folders(&caller.directory.join(root))
                .map(|(name, folder)| (name, Some(folder)))
                .collect(),
            None => profile::names(self.home.path()).into_iter().map(|name| (name, None)).collect(),
        };
        all.retain(|found| name.is_empty() || found.0 == name);
        all.sort();
        let mut inspected = Vec::new();
        for (name, folder) in all {
            let found = self.inspect(&name, folder.as_deref()).await;
            inspected.push(found.unwrap_or_else(|error| Inspected {
                name,
                folder,
                faults: vec![error.to_string()],
                ..Inspected::default()
            }));
        }
        if inspected.is_empty() && !name.is_empty() {
            Err(SettingsError::NoProfile(name.into()).into())
        } else {
            Ok(inspected)
        }
    }

    async fn inspect(&self, name: &str, elsewhere: Option<&Path>) -> Result<Inspected, ServiceError> {
        let home = self.home.path();
        let mut sources = self.sources(self.own_caller(home, elsewhere.is_none().then_some(name)), home)?;
        if let Some(folder) = elsewhere {
            sources.take_profile(Profile::open(name, folder)?);
        }
        settings::check(&mut sources, self.surfaces)?;
        let zone = sources.read::<ScheduleSettings>()?.zone();
        let profile = sources.profile().ok_or_else(|| SettingsError::NoProfile(name.into()))?;
        let mut found = Inspected {
            name: name.into(),
            folder: profile.folder.clone(),
            timezone: zone.label(),
            ..Inspected::default()
        };
        found.warnings =
            profile.unused_keys.iter().map(|key| format!("`{key}` has no effect in this version")).collect();
        for Definition { place, job, .. } in profile_jobs(profile)? {
            match job.and_then(|job| job.check(&zone, Utc::now()).map_err(|error| error.to_string())) {
                Ok(_) => found.jobs += 1,
                Err(what) => found.faults.push(format!("{place}: {what}")),
            }
        }
        if let Some(folder) = found.folder.clone() {
            let checked = tokio::task::spawn_blocking(move || Database(folder).check()).await?;
            found.faults.extend(checked.err().map(|error| error.to_string()));
        }
        found.warnings.extend(odek_runtime::unknown_toolsets(&mut sources)?);
        Ok(found)
    }

    fn profile_folder(&self, name: &str) -> Result<PathBuf, ServiceError> {
        let found = profile::folders(self.home.path()).find(|found| found.0 == name);
        Ok(found.ok_or_else(|| SettingsError::NoProfile(name.into()))?.1)
    }

    pub async fn set_timezone(&self, name: &str, zone: &str) -> Result<Inspected, ServiceError> {
        if !profile::names(self.home.path()).contains(name) {
            return Err(SettingsError::NoProfile(name.into()).into());
        }
        self.move_to_zone(Some(name), zone).await?;
        self.inspect(name, None).await
    }

    /// An empty zone goes back to the configured one. The jobs move at once.
    pub(crate) async fn move_to_zone(&self, profile: Option<&str>, zone: &str) -> Result<(), ServiceError> {
        let zone = Zone::try_from(zone.to_owned()).map_err(ServiceError::Zone)?;
        let (home, zone) = (self.home.path(), zone.name().unwrap_or(""));
        match profile
            .and_then(|name| self.profile_folder(name).ok())
            .map(|folder| folder.join(profile::OVERRIDES))
        {
            Some(path) => override_zone(&path, zone).map_err(writing(&path))?,
            None => travel::set(home, profile, zone).map_err(writing(&home.join(travel::FILE)))?,
        }
        Ok(self.scheduler.list().await.map(drop)?)
    }

    /// Keeps the newest `keep` backups in the folder, or all if that is 0.
    pub async fn back_up_profile(
        &self,
        name: &str,
        into: Option<PathBuf>,
        keep: usize,
    ) -> Result<PathBuf, ServiceError> {
        let folder = self.profile_folder(name)?;
        // Another folder may be shared with other profiles.
        let kind = if into.is_some() { format!("{name}.db") } else { "db".into() };
        let into = into.unwrap_or_else(|| folder.join("backups"));
        tokio::task::spawn_blocking(move || {
            let path = copy(&Database(folder), &into, &kind)?;
            let mut old = backups(&into, &kind).into_iter().rev().skip(keep).filter(|_| keep > 0);
            old.try_for_each(|old| fs::remove_file(&old).map_err(writing(&old))).map(|()| path)
        })
        .await?
    }

    /// Returns the backup that was used, and the copy of what it replaced.
    pub async fn restore_profile(
        &self,
        name: &str,
        from: Option<PathBuf>,
    ) -> Result<(PathBuf, Option<PathBuf>), ServiceError> {
        let database = Database(self.profile_folder(name)?);
        let own = database.0.join("backups");
        let from =
            from.or_else(|| backups(&own, "db").pop()).ok_or_else(|| ServiceError::NoBackup(own.clone()))?;
        tokio::task::spawn_blocking(move || {
            database.check_copy_of(&from)?;
            let keep = || copy(&database, &own, "replaced").or_else(|_| set_aside(&database, &own));
            let previous = database.file().exists().then(keep).transpose()?;
            database.restore(&from)?;
            Ok((from, previous))
        })
        .await?
    }
}

fn override_zone(path: &Path, zone: &str) -> io::Result<()> {
    let mut overrides: Value = stored::read(path, 1)?.unwrap_or(json!({}));
    overrides["timezone"] = zone.into();
    fs::create_dir_all(path.with_file_name("")).and_then(|()| stored::write(path, 1, &overrides))
}

fn scaffold(folder: &Path, zone: &str) -> io::Result<()> {
    FOLDERS.iter().try_for_each(|name| fs::create_dir_all(folder.join(name)))?;
    let mut missing =
        [(".gitignore", UNCOMMITTED)].iter().chain(FILES).filter(|(name, _)| !folder.join(name).exists());
    missing.try_for_each(|(name, text)| {
        fs::write(folder.join(name), text.replace("\"UTC\"", &format!("\"{zone}\"")))
    })
}

fn dated(folder: &Path, kind: &str) -> PathBuf {
    folder.join(format!("{kind}-{}.sqlite", Utc::now().format("%Y-%m-%dT%H%M%S%.3fZ")))
}

/// Half a copy never has a backup's name.
fn copy(database: &Database, into: &Path, kind: &str) -> Result<PathBuf, ServiceError> {
    if !database.file().exists() {
        return Err(DatabaseError::Damaged(database.file()).into());
    }
    let draft = fs::create_dir_all(into)
        .and_then(|()| tempfile::NamedTempFile::new_in(into))
        .map_err(writing(into))?;
    database.back_up(draft.path())?;
    let path = dated(into, kind);
    draft.as_file().sync_all().and_then(|()| Ok(draft.persist_noclobber(&path)?)).map_err(writing(&path))?;
    Ok(path)
}

/// A database that is too damaged to be copied is what a restore is for.
fn set_aside(database: &Database, into: &Path) -> Result<PathBuf, ServiceError> {
    let path = dated(into, "damaged");
    fs::rename(database.file(), &path).map_err(writing(&path))?;
    Ok(path)
}

/// Oldest first.
fn backups(folder: &Path, kind: &str) -> Vec<PathBuf> {
    let names = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    let mut paths: Vec<_> = names
        .filter(|name| name.starts_with(&format!("{kind}-2")) && name.ends_with("Z.sqlite"))
        .map(|name| folder.join(name))
        .collect();
    paths.sort();
    paths
}
