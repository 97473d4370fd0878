//! A message for a session that may or may not have a run, from a surface that does not stay with it.

use std::sync::Arc;

use odek_core::{Status, UserMessage};
use odek_runtime::{Presence, RunError, RunHandle};
use odek_store::Store;

use crate::compose::compose;
use crate::{Caller, Draft, Service, ServiceError, Start, Turn};

/// Above the numbers that a chat's inbox gives out, and within what JSON readers hold exactly.
const RECEIPTS: std::ops::Range<u64> = 1 << 48..1 << 53;

pub struct Said {
    /// Without one, a session is opened.
    pub session_id: Option<String>,
    pub draft: Draft,
    pub presence: Presence,
}

pub struct Accepted {
    pub session_id: String,
    pub run: RunHandle,
    /// It joins a run that was going on.
    pub is_steering: bool,
    /// The record of the message will have it.
    pub receipt: u64,
}

impl Service {
    /// Starts a turn, or steers the run that is going on. If that ends first, the message gets a turn of its own.
    pub async fn say(self: &Arc<Self>, mut caller: Caller, said: Said) -> Result<Accepted, ServiceError> {
        if let Some(id) = &said.session_id {
            caller.directory = self.store.header(id)?.workspace;
        }
        let (session_id, receipt) = (said.session_id.unwrap_or_else(Store::new_id), fastrand::u64(RECEIPTS));
        let mut message = UserMessage { receipts: vec![receipt], ..compose(said.draft, &caller)? };
        self.attach_sessions(&mut message).await?;
        let offer = Offer {
            service: Arc::clone(self),
            caller,
            session_id: session_id.clone(),
            message,
            presence: said.presence,
        };
        let (run, is_steering) = offer.make().await?;
        if is_steering {
            tokio::spawn(offer.see_through(run.clone(), receipt));
        }
        Ok(Accepted { session_id, run, is_steering, receipt })
    }
}

struct Offer {
    service: Arc<Service>,
    caller: Caller,
    session_id: String,
    message: UserMessage,
    presence: Presence,
}

impl Offer {
    /// Says whether the run was going on already.
    async fn make(&self) -> Result<(RunHandle, bool), ServiceError> {
        let turn = Turn::Say { id: self.session_id.clone(), message: self.message.clone() };
        match self.service.start_and_wake(self.caller.clone(), Start::new(turn, self.presence)).await {
            Err(ServiceError::Run(RunError::Busy(id))) => {
                let run = self.service.runtime.run_of(&id).ok_or(RunError::Busy(id))?;
                run.steer(self.message.clone());
                Ok((run, true))
            }
            started => started.map(|(run, _)| (run, false)),
        }
    }

    async fn see_through(self, mut run: RunHandle, receipt: u64) {
        loop {
            run.ended().await;
            let Ok(loaded) = self.service.store.load(&self.session_id).await else { return };
            // Whoever stops a run wants no other to start.
            if loaded.session.receipts.contains(&receipt)
                || loaded.session.status() == Some(Status::Cancelled)
            {
                return;
            }
            match self.make().await {
                Ok((_, false)) => return,
                Ok((next, true)) => run = next,
                // Another message that was left over is just starting its turn.
                Err(ServiceError::Run(RunError::Busy(_))) => {
                    tokio::time::sleep(std::time::Duration::from_millis(20)).await
                }
                Err(error) => {
                    return tracing::warn!(session = self.session_id, "cannot pass a message on: {error}");
                }
            }
        }
    }
}
