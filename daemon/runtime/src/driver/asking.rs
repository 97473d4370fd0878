//! The effects that need a model. Each makes one attempt, so that budgets are minded between attempts.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use odek_core::{Prompt, Record, Usage};
use odek_models::{Answer, Live, ModelError, Setback};
use odek_store::StoreError;

use super::{Driver, Failure};
use crate::recorder::Recorder;

/// Past this, an answer would be too late to be wanted.
const LONGEST_PARKED: Duration = Duration::from_secs(24 * 3600);

impl Driver {
    pub(super) async fn ask(&mut self, allow_calls: bool) -> Result<(), Failure> {
        let tokens = self.journal.session().tokens();
        let window = self.chain.window(tokens).await;
        if window != self.journal.session().window {
            return Ok(self.journal.append([Record::Window { tokens: window, overflowed: false }])?);
        }
        if !self.may_spend()? {
            return Ok(());
        }
        let Recorder { feed, redactor, .. } = &self.journal;
        let streams = Mutex::new([redactor.stream(), redactor.stream()]);
        let show = |live: Live<'_>| {
            let mut streams = streams.lock().unwrap_or_else(PoisonError::into_inner);
            feed.send_modify(|feed| feed.show(live, &mut streams));
        };
        let began = Instant::now();
        match self.chain.ask(self.journal.session().prompt(allow_calls), tokens, &show).await {
            Ok(Answer { mut reply, notice }) => {
                reply.asked = Some(
                    self.fingerprinter
                        .of(self.journal.session().prompt(allow_calls), began.elapsed().as_millis() as u64),
                );
                self.parked_since = None;
                Ok(self.settle([Record::Reply(reply)].into_iter().chain(notice.map(Record::Notice)))?)
            }
            Err(setback) => {
                self.settle([])?;
                self.recover(setback).await
            }
        }
    }

    pub(super) async fn digest(&mut self) -> Result<(), StoreError> {
        if !self.may_spend()? {
            return Ok(());
        }
        let (epoch, messages) = self.journal.session().digest_request();
        let outcome = self.chain.aside(Prompt::standalone(&epoch, &messages)).await;
        let fault = match outcome.map(|reply| reply.text()) {
            Ok(digest) if !digest.trim().is_empty() => {
                self.settle([Record::Digest(Some(digest.clone()))])?;
                self.toolbox.mind.keep_digest(&digest, self.journal.session()).await;
                return Ok(());
            }
            Ok(_) => "the model's reply was empty".to_owned(),
            Err(error) => error.to_string(),
        };
        let notice = format!(
            "cannot summarise the earlier messages, so a sketch stands for them until the next try: {fault}"
        );
        self.settle([Record::Digest(None), Record::Notice(notice)])
    }

    /// Records the cap or shared budget that stops the run, if there is one.
    fn may_spend(&mut self) -> Result<bool, StoreError> {
        let Some(gauge) = self.purse.exhausted()? else { return Ok(true) };
        self.journal.append([Record::Exceeded { gauge, summarise: false }]).map(|()| false)
    }

    /// Records what the last request brought, and then what it cost.
    pub(super) fn settle(&mut self, brought: impl IntoIterator<Item = Record>) -> Result<(), StoreError> {
        let Some(spend) = self.chain.take_spend(self.purse.counts_tokens()) else { return Ok(()) };
        let mut records: Vec<_> = brought.into_iter().collect();
        let paid = (spend.usage != Usage::default()).then(|| self.purse.pay(spend)).transpose();
        records.extend(paid.iter().flatten().cloned().map(Record::Spent));
        for news in self.purse.news().unwrap_or_default() {
            tracing::warn!("{news}");
            records.push(Record::Alert(news));
        }
        self.journal.append(records)?;
        paid.map(drop)
    }

    async fn recover(&mut self, setback: Setback) -> Result<(), Failure> {
        match setback {
            Setback::Retry { notice, wait, is_repeat } => {
                self.journal.append(notice.map(if is_repeat { Record::Delay } else { Record::Notice }))?;
                self.pause(wait).await;
            }
            Setback::Overflow(error) => {
                let tokens = self.chain.window(0).await;
                self.journal.append([Record::Window { tokens, overflowed: true }])?;
                if self.journal.session().compaction(true).is_none() {
                    return Err(Failure::TooLong(error));
                }
            }
            Setback::Down { error, wait } if self.purse.presence.outwaits_outages() => {
                self.park(error, wait).await?
            }
            Setback::Down { error, .. } | Setback::Failed(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// Nobody is there to resume the run, so it waits for a provider to come back.
    async fn park(&mut self, error: ModelError, wait: Duration) -> Result<(), Failure> {
        match self.parked_since {
            Some(since) if since.elapsed() > LONGEST_PARKED => return Err(error.into()),
            Some(_) => {}
            None => {
                let notice =
                    format!("parked until a provider answers, trying every {} s: {error}", wait.as_secs());
                tracing::warn!(session = self.journal.session().header.id, "{notice}");
                self.journal.append([Record::Delay(notice)])?;
                self.parked_since = Some(Instant::now());
            }
        }
        self.journal.feed.send_modify(|feed| feed.parked = true);
        self.pause(wait).await;
        Ok(())
    }

    async fn pause(&self, wait: Duration) {
        if !wait.is_zero() {
            self.stopping.run_until_cancelled(tokio::time::sleep(wait)).await;
        }
    }
}
