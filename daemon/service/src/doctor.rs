//! `odek doctor`: what is wrong, each with its fix.

use std::path::Path;

use odek_core::program_of;
use odek_schedule::{Delivery, Listed, Outcome};

use crate::{Caller, Service, ServiceError, settings};

const LEAST_FREE_BYTES: u64 = 200 << 20;
const BUILT_IN: &[&str] =
    &["cd", "if", "for", "while", "case", "set", "export", "exit", "exec", "source", "."];

pub struct Finding {
    pub what: String,
    pub fix: String,
}

fn finding(what: impl ToString, fix: impl Into<String>) -> Finding {
    Finding { what: what.to_string(), fix: fix.into() }
}

impl Service {
    pub async fn diagnose(&self, caller: Caller) -> Result<Vec<Finding>, ServiceError> {
        let mut found = Vec::from_iter(self.lack_of_space());
        match self.diagnose_settings(caller.clone()).await {
            Ok(more) => found.extend(more),
            Err(error) => found.push(finding(error, "correct it; runs are refused until then")),
        }
        for profile in self.profiles(caller, "", None).await? {
            found.extend(profile.faults.iter().map(|fault| {
                finding(fault, format!("edit it, then run `odek profile validate {}`", profile.name))
            }));
        }
        found.extend(self.undone().iter().map(|note| {
            finding(note, "if the change was yours, stop the background jobs (`odek jobs`) and move it back")
        }));
        let listing = self.scheduler.list().await?;
        let own = listing.faults.iter().filter(|fault| {
            fault.place.starts_with(odek_schedule::JOBS_FILE)
                && !fault.what.contains(odek_settings::CONFIG_FILE)
        });
        found.extend(own.map(|fault| {
            finding(
                format!("{}: {}", fault.place, fault.what),
                "edit the file, or `odek schedule rm` the job",
            )
        }));
        let mut asked = Vec::new();
        for listed in listing.jobs.iter().filter(|listed| listed.next.is_some()) {
            found.extend(self.diagnose_job(listed));
            if listed.job.asks_a_model() && !asked.contains(&&listed.job.profile) {
                asked.push(&listed.job.profile);
                let lack =
                    self.lack_of_key(self.own_caller(self.home.path(), listed.job.profile.as_deref())).await;
                found.extend(lack.map(|what| {
                    finding(what, "jobs have secrets.env and config.json, not your shell's variables")
                }));
            }
        }
        let damage = self.off_thread(|store| store.audit().verify(None)).await?.fault;
        found.extend(damage.map(|(_, what)| {
            finding(
                format!("the audit log's {what}"),
                "find out who changed it, then move audit/ and audit-anchor.json aside",
            )
        }));
        Ok(found)
    }

    async fn diagnose_settings(&self, caller: Caller) -> Result<Vec<Finding>, ServiceError> {
        let mut sources = self.sources(caller.clone(), &caller.directory)?;
        settings::check(&mut sources, self.surfaces)?;
        let mut found: Vec<_> =
            sources.warnings().into_iter().map(|warning| finding(warning, "correct or remove it")).collect();
        found.extend(
            self.model_chain(caller.clone())
                .await
                .err()
                .map(|error| finding(error, "`odek auth status` shows where keys are looked for")),
        );
        let workspace = tempfile::tempdir()
            .map_err(|source| ServiceError::Write { path: std::env::temp_dir(), source })?;
        let trouble = self.runtime.try_sandbox(sources, workspace.path()).await;
        found.extend(trouble.map(|what| finding(what, "see docs/sandbox.md; --no-sandbox runs without one")));
        Ok(found)
    }

    fn diagnose_job(&self, Listed { job, last, .. }: &Listed) -> Vec<Finding> {
        let look = format!("`odek schedule history {}` says more", job.id);
        let failed =
            last.iter().filter(|run| run.outcome != Outcome::Ok).filter_map(|run| run.error.as_ref());
        let unsent = last
            .iter()
            .filter(|run| run.delivery != Delivery::Sent)
            .filter_map(|run| run.delivery_error.as_ref());
        let mut found: Vec<_> = failed
            .chain(unsent)
            .map(|error| finding(format!("job {}: {error}", job.label()), &look))
            .collect();
        let is_name = |word: &&str| {
            word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) && !BUILT_IN.contains(word)
        };
        let path = self.environment.get("PATH").unwrap_or("");
        let is_missing = |name: &&str| !std::env::split_paths(path).any(|folder| folder.join(name).is_file());
        let missing = job.exec.as_ref().and(program_of(&job.task)).filter(is_name).filter(is_missing);
        found.extend(missing.map(|name| {
            finding(
                format!("job {}: `{name}` is not on the daemon's PATH", job.label()),
                "run `odek service install` from a shell that finds it",
            )
        }));
        found.extend(job.dir.as_deref().filter(|dir| !Path::is_dir(dir)).map(|dir| {
            finding(
                format!("job {}: {} is gone", job.label(), dir.display()),
                "put it back, or add the job anew",
            )
        }));
        found
    }

    fn lack_of_space(&self) -> Option<Finding> {
        let disk = nix::sys::statvfs::statvfs(self.home.path()).ok()?;
        let free = disk.blocks_available().saturating_mul(disk.fragment_size());
        (free < LEAST_FREE_BYTES).then(|| {
            finding(
                format!("only {} MB of the disk is free", free >> 20),
                "free some; `odek session cleanup DAYS` helps",
            )
        })
    }
}
