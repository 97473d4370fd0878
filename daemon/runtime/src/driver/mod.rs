//! Performs the turn machine's effects and records what comes of them.

mod asking;
mod background;
mod calling;
mod delegating;
mod steering;

use std::time::Instant;

use chrono::Utc;
use odek_core::{Effect, End, Fingerprinter, Record, Status};
use odek_models::{Chain, ModelError};
use odek_store::{Store, StoreError};
use tokio_util::sync::CancellationToken;

use crate::Claim;
use crate::berth::Berths;
use crate::budget::Purse;
use crate::feed::{Closing, Feed};
use crate::recalling::Reflections;
use crate::recorder::Recorder;
use crate::registry::{Answers, Steering};
use crate::toolbox::Toolbox;

pub(crate) struct Driver {
    pub journal: Recorder,
    pub chain: Chain,
    pub purse: Purse,
    pub fingerprinter: Fingerprinter,
    pub parked_since: Option<Instant>,
    pub toolbox: Toolbox,
    pub berths: Berths,
    pub reflections: Reflections,
    pub store: Store,
    pub answers: Answers,
    pub steering: Steering,
    /// Stops the run at once.
    pub cancel: CancellationToken,
    /// Stops it before its next effect.
    pub stopping: CancellationToken,
    pub claim: Claim,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("the conversation is too long for the model, and nothing more can be removed from it: {0}")]
    TooLong(ModelError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Driver {
    pub async fn run(mut self) {
        let cancel = self.cancel.clone();
        let driven = cancel.run_until_cancelled(self.drive()).await;
        // A request that was broken off has been paid for all the same.
        self.settle([]).unwrap_or_else(|error| tracing::warn!("{error}"));
        self.end_children().await.unwrap_or_else(|error| tracing::warn!("{error}"));
        let end = match driven {
            Some(Ok(end)) => End { usage: self.journal.session().end(end.status, "").usage, ..end },
            Some(Err(failure)) => self.journal.session().end(Status::Error, &failure.to_string()),
            None => self.cancelled(),
        };
        Box::pin(self.leave_berth(end.status == Status::Ok))
            .await
            .unwrap_or_else(|error| tracing::warn!("{error}"));
        Box::pin(self.close_checkpoint()).await.unwrap_or_else(|error| tracing::warn!("{error}"));
        Box::pin(self.conclude(end)).await;
    }

    fn cancelled(&self) -> End {
        let why =
            if self.stopping.is_cancelled() { "the daemon was stopped" } else { "the run was cancelled" };
        self.journal.session().end(Status::Cancelled, why)
    }

    async fn drive(&mut self) -> Result<End, Failure> {
        let has_open_calls = self.journal.session().open_calls().next().is_some();
        self.note_jobs(!has_open_calls)?;
        loop {
            self.note_children()?;
            let (session, now) = (self.journal.session(), Utc::now());
            let time_left = session.deadline().map(|deadline| (deadline - now).to_std().unwrap_or_default());
            match (session.next_effect(now), time_left) {
                (Effect::End(end), _) => {
                    if end.status != Status::Ok || !self.remind_of_children()? {
                        return Ok(end);
                    }
                }
                (Effect::Append(records), _) => self.journal.append(records)?,
                _ if self.stopping.is_cancelled() => return Ok(self.cancelled()),
                // The machine sees for itself that the time is up.
                (effect, Some(left)) => {
                    match Box::pin(tokio::time::timeout(left, self.perform(effect))).await {
                        Ok(performed) => performed?,
                        Err(_) => self.settle([])?,
                    }
                }
                (effect, None) => self.perform(effect).await?,
            }
        }
    }

    async fn perform(&mut self, effect: Effect) -> Result<(), Failure> {
        match effect {
            Effect::Ask { allow_calls }
                if self.note_jobs(allow_calls)? || (allow_calls && self.take_steering()?) =>
            {
                Ok(())
            }
            Effect::Ask { allow_calls } => self.ask(allow_calls).await,
            Effect::Digest => Ok(Box::pin(self.digest()).await?),
            Effect::Run(calls) => Ok(Box::pin(self.run_calls(calls)).await?),
            Effect::Append(_) | Effect::End(_) => Ok(()),
        }
    }

    /// Watchers hear of the end last, when it is durable and the session is free for its next run.
    async fn conclude(self, mut end: End) {
        let Recorder { mut open, feed, redactor, .. } = self.journal;
        [&mut end.text]
            .into_iter()
            .chain(&mut end.error)
            .for_each(|text| drop(redactor.redact_in_place(text)));
        let header = &open.session().header;
        // A question outlives a daemon that is stopped, but not a run that ends for its own reasons.
        if self.answers.send_replace(None).is_some() && !self.stopping.is_cancelled() {
            self.store.set_waiting(&header.id, false).unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        let status: &str = end.status.into();
        tracing::info!(session = header.id, status, steps = end.steps, error = end.error, "run ended");
        // Nobody has seen a detached run's answer yet.
        let kept = !header.temporary || end.status != Status::Ok || self.purse.is_unattended();
        let mut recorded = open.append([Record::End(end.clone())]);
        let published = open.journal_len();
        self.reflections.after_turn(self.toolbox.mind, open.session(), self.store, self.chain, self.purse);
        if kept {
            recorded = recorded.and(open.sync().await);
            open.close();
        } else if let Err(error) = open.discard().await {
            tracing::warn!("{error}");
        }
        let failure = recorded.err().map(|error| match end.status {
            Status::Error => end,
            _ => End { status: Status::Error, error: Some(error.to_string()), ..end },
        });
        drop(self.claim);
        feed.send_replace(Feed { closed: Some(Closing { failure, kept }), ..Feed::at(published) });
    }
}
