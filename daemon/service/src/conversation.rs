//! What a surface that stays with one session needs between and during its turns.

use odek_core::{Message, UserMessage};
use odek_settings::tree;

use crate::compose::compose;
use crate::{Caller, DisplaySettings, Draft, Service, ServiceError};

/// How a session stands before its next turn.
#[derive(Default)]
pub struct Standing {
    pub model: String,
    /// Whether a flag has chosen the model, so that no switch moves the session.
    pub is_pinned: bool,
    pub tokens: u64,
    pub window: Option<u64>,
    pub cost_usd: Option<f64>,
    pub workspace: std::path::PathBuf,
    pub answer: String,
    pub display: DisplaySettings,
}

impl Service {
    pub async fn standing(&self, mut caller: Caller, id: Option<&str>) -> Result<Standing, ServiceError> {
        let mut standing = Standing { workspace: caller.directory.clone(), ..Standing::default() };
        if let Some(id) = id {
            let session = self.store.load(id).await?.session;
            if let Some(pinned) =
                odek_runtime::pinned_model(&session).filter(|_| caller.options["model"].is_null())
            {
                tree::merge(&mut caller.options, &pinned);
            }
            if let Some(Message::Assistant(reply)) = session.messages().last() {
                standing.answer = reply.text();
            }
            (standing.tokens, standing.window, standing.cost_usd) =
                (session.tokens(), session.window, session.cost_usd);
            standing.workspace = session.header.workspace;
        }
        let mut sources = self.sources(caller.clone(), &standing.workspace)?;
        (standing.is_pinned, standing.display) = (odek_runtime::names_a_model(&sources), sources.read()?);
        standing.model = self.model_chain(caller).await?.models.into_iter().next().unwrap_or_default();
        Ok(standing)
    }

    /// If the run ends before its next step, no record has the receipt.
    pub fn steer(&self, caller: &Caller, id: &str, task: String, receipt: u64) -> Result<(), ServiceError> {
        let message = compose(Draft { task, ..Draft::default() }, caller)?;
        let run = self.runtime.run_of(id).ok_or_else(|| ServiceError::NotRunning(id.into()))?;
        run.steer(UserMessage { receipts: vec![receipt], ..message });
        Ok(())
    }
}
