//! Detached runs belong to the daemon, which takes them up again after a restart.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use odek_core::Header;
use odek_runtime::RunHandle;
use odek_settings::{Environment, tree};

use crate::{Service, ServiceError, Start};

pub(crate) const FOLDER: &str = "sessions/detached";

const WAITS: &str = "waits";

impl Service {
    /// It has a file for each session whose run is to go on: empty if the daemon is to see to that.
    fn owned(&self) -> PathBuf {
        self.home.path().join(FOLDER)
    }

    /// Whether the client's variables hold settings that the daemon's own lack.
    pub fn is_set_up_by(&self, client: &Environment) -> bool {
        let is_setting = |name: &str| name.starts_with("ODEK_") || name.ends_with("_BASE_URL");
        let own = |name| self.environment.get(name);
        let is_harmless =
            |name: &str| [odek_proto::Home::VARIABLE, odek_proto::PROFILE_VARIABLE].contains(&name);
        client.iter().any(|(name, value)| is_setting(name) && !is_harmless(name) && own(name) != Some(value))
    }

    /// A run that its client's variables have set up would go on under other settings, so it waits for `odek resume`.
    pub(crate) fn adopt(&self, id: &str, mut run: RunHandle, client: &Environment) {
        let (mark, stopping) = (self.owned().join(id), self.runtime.stopping().clone());
        let must_wait = self.is_set_up_by(client);
        if must_wait {
            tracing::info!("after a restart, this run will wait for `odek resume {id}`");
        }
        fs::create_dir_all(self.owned())
            .and_then(|()| fs::write(&mark, if must_wait { WAITS } else { "" }))
            .unwrap_or_else(|error| tracing::warn!("{error}"));
        tokio::spawn(async move {
            run.ended().await;
            let _ = (!stopping.is_cancelled()).then(|| fs::remove_file(mark));
        });
    }

    /// Each session's id, and whether its run waits for the user.
    fn marks(&self) -> impl Iterator<Item = (String, bool)> + use<> {
        let entries = fs::read_dir(self.owned()).into_iter().flatten().flatten();
        entries.map(|entry| {
            (
                entry.file_name().to_string_lossy().into_owned(),
                entry.metadata().is_ok_and(|mark| mark.len() > 0),
            )
        })
    }

    /// The sessions whose detached runs wait for `odek resume`.
    pub fn stranded(&self) -> Vec<String> {
        self.marks()
            .filter(|(id, waits)| *waits && self.runtime.run_of(id).is_none())
            .map(|(id, _)| id)
            .collect()
    }

    pub(crate) fn disown(&self, id: &str) {
        let _ = fs::remove_file(self.owned().join(id));
    }

    pub async fn resume_owned(self: Arc<Self>) {
        for (id, _) in self.marks().filter(|(_, waits)| !waits).collect::<Vec<_>>() {
            self.disown(&id);
            if let Err(error) = self.resume_one(&id).await {
                tracing::warn!("the run waits for `odek resume {id}`: {error}");
                let _ = self.store.header(&id).map(|_| fs::write(self.owned().join(&id), WAITS));
            }
        }
    }

    async fn resume_one(self: &Arc<Self>, id: &str) -> Result<(), ServiceError> {
        let session = self.store.load(id).await?.session;
        let has_ended = session.status().is_some_and(|status| status != odek_core::Status::Cancelled);
        if has_ended && self.owes_delivery(id) {
            let header = Header { tainted: session.is_tainted, ..session.header };
            return self.deliver(self.runtime.watch(id).await?, self.owners_chat(&header)?, header).await;
        }
        // The answer to its question takes it up.
        if has_ended || session.open_question(chrono::Utc::now()).is_some() {
            return Ok(());
        }
        let options = session.options();
        if ["limits", "max_iterations"].iter().any(|key| !tree::leaves(&options[key]).is_empty()) {
            return Err(ServiceError::HasBudget);
        }
        let start =
            Start { notice: Some("going on: the daemon was restarted".into()), ..Start::detached_resume(id) };
        self.start_and_wake(self.own_caller(&session.header.workspace, None), start).await.map(drop)
    }
}
