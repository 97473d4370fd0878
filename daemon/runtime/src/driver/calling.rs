//! The effect that runs tools, and the pause for a person's answer.

use chrono::Utc;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use odek_core::{Choice, Outcome, Question, Record, ToolCall};
use odek_store::StoreError;

use super::Driver;
use crate::toolbox::{Admission, Admitted};

impl Driver {
    pub(super) async fn run_calls(&mut self, calls: Vec<ToolCall>) -> Result<(), StoreError> {
        let (mut admitted, mut records) = (Vec::new(), Vec::new());
        for call in calls {
            // It is not read-only, so it comes alone.
            if let Some(question) = self.clarification(&call) {
                return self.clarify(&call, question).await;
            }
            if let Some(gauge) = self.purse.lineage.out_of_calls() {
                records.extend(records.is_empty().then_some(Record::Exceeded { gauge, summarise: true }));
                break;
            }
            match self.toolbox.admit(call, &self.journal).await? {
                Admission::Run(call) => {
                    self.purse.lineage.count_call();
                    records.push(Record::Intent(call.intent.clone()));
                    admitted.push(*call);
                }
                Admission::Refused(result) => records.push(Record::Result(result)),
                // Once it has its answer, or the calls before it their results, the machine names it again.
                Admission::Ask(question) if records.is_empty() => return self.put(*question).await,
                Admission::Ask(_) => break,
            }
        }
        let checkpoint = self.purse.lineage.top().checkpoint.get();
        for (call, checkpoint) in
            admitted.iter().filter(|call| call.may_change_files()).zip(checkpoint.into_iter().cycle())
        {
            records.extend(Box::pin(checkpoint.before(&call.action)).await.map(Record::Notice));
        }
        self.journal.append(records)?;
        if admitted.iter().any(|call| call.leave.protected) {
            self.berths.stop_jobs_around(&self.journal.session().header.workspace).await;
        }
        // Once this is on disk, no crash can lead to the effect being repeated.
        if admitted.iter().any(|call| !call.read_only) {
            self.journal.open.sync().await?;
        }
        self.perform_calls(admitted).await?;
        self.note_jobs(false).map(drop)
    }

    /// Before the user hears of the end, and so before they edit anything.
    pub(super) async fn close_checkpoint(&mut self) -> Result<(), StoreError> {
        let Some(checkpoint) = self.purse.lineage.checkpoint.get() else { return Ok(()) };
        checkpoint.close().await.map_or(Ok(()), |fault| self.journal.append([Record::Notice(fault)]))
    }

    async fn perform_calls(&mut self, admitted: Vec<Admitted>) -> Result<(), StoreError> {
        let redactor = self.journal.redactor.clone();
        let mut running: FuturesUnordered<_> =
            admitted.into_iter().map(|call| self.toolbox.call(call, &redactor)).collect();
        loop {
            let next = tokio::select! {
                biased;
                next = running.next() => next,
                () = self.purse.lineage.recorded.notified() => {
                    self.journal.append(self.purse.lineage.take_records())?;
                    continue;
                }
            };
            let Some((action, result, notice)) = next else { return Ok(()) };
            if result.outcome == Outcome::Ok {
                self.toolbox.authority.gate().observe(&action);
            }
            let news = self.purse.lineage.take_records().into_iter();
            self.journal.append(news.chain([Record::Result(result)]).chain(notice.map(Record::Notice)))?;
        }
    }

    /// A question that outlived its daemon keeps its id, which the user may have noted.
    pub(super) fn with_earlier_id(&self, mut question: Question) -> Question {
        let earlier = self.journal.session().open_question(Utc::now());
        if let Some(earlier) =
            earlier.filter(|earlier| earlier.call_id == question.call_id && earlier.needs == question.needs)
        {
            question.id.clone_from(&earlier.id);
        }
        question
    }

    async fn put(&mut self, question: Question) -> Result<(), StoreError> {
        let question = self.with_earlier_id(question);
        let (id, call_id, left) =
            (question.id.clone(), question.call_id.clone(), question.expires - Utc::now());
        let session = self.journal.session().header.id.clone();
        self.store.set_waiting(&session, true)?;
        self.answers.send_replace(Some((id.clone(), None)));
        self.journal.append([Record::Question(Box::new(question))])?;
        self.journal.open.sync().await?;
        tracing::info!(session, question = id, "waiting for approval");

        let mut answers = self.answers.subscribe();
        let answered = answers.wait_for(|asked| asked.as_ref().is_some_and(|(_, choice)| choice.is_some()));
        let waited = tokio::time::timeout(left.to_std().unwrap_or_default(), answered);
        let is_stopping = self.stopping.run_until_cancelled(waited).await.is_none();
        let given = self.answers.send_replace(None).and_then(|(_, choice)| choice);
        let Some(choice) = given.or((!is_stopping).then_some(Choice::Expired)) else { return Ok(()) };
        if choice == Choice::Expired {
            // Whoever was not there for this question will not be there for the next.
            self.toolbox.authority.patience = None;
        }
        self.journal.append([Record::Answer { call_id, choice }])?;
        self.store.set_waiting(&session, false)
    }
}
