//! What the user says while a run goes on, unasked or because the model has asked.

use chrono::Utc;
use odek_core::{Message, Outcome, Question, Record, ToolCall};
use odek_store::StoreError;
use odek_tools::Clarify;

use super::Driver;

const NOT_ASKED: &str =
    "Not asked: the user wrote what follows before seeing the question. Ask again if you still need to.";
const MOST_CHOICES: usize = 8;

impl Driver {
    /// Says whether that added a record. A message that comes before the first step gets a turn of its own.
    pub(super) fn take_steering(&mut self) -> Result<bool, StoreError> {
        let is_between_steps = matches!(self.journal.session().messages().last(), Some(Message::Results(_)));
        if !is_between_steps || self.steering.borrow().is_empty() {
            return Ok(false);
        }
        let mut messages = self.steering.send_replace(Vec::new());
        messages.iter_mut().for_each(|message| self.purse.settings.timezone.stamp(message));
        self.journal.append(messages.into_iter().map(Record::User)).map(|()| true)
    }

    /// The call's question, if it is one that somebody can answer.
    pub(super) fn clarification(&self, call: &ToolCall) -> Option<Question> {
        let patience = self.toolbox.authority.patience.filter(|_| call.name == odek_tools::CLARIFY)?;
        let Clarify { question, choices } = odek_tools::arguments::parse(&call.arguments).ok()?;
        Some(Question {
            id: Question::new_id(fastrand::u32(..)),
            call_id: call.id.clone(),
            tool: call.name.clone(),
            shown: question,
            choices: choices.into_iter().flatten().take(MOST_CHOICES).collect(),
            class: call.name.clone(),
            expires: Utc::now() + patience,
            ..Question::default()
        })
    }

    /// It has no intent, so after a restart it is asked again. The answer is the user's next message.
    pub(super) async fn clarify(&mut self, call: &ToolCall, question: Question) -> Result<(), StoreError> {
        let (mut steering, left) = (self.steering.subscribe(), question.expires - Utc::now());
        let was_asked = self.journal.session().questions().any(|(asked, _)| asked.call_id == call.id);
        if !was_asked && !steering.borrow().is_empty() {
            return self.journal.append([Record::Result(call.result(Outcome::Failed, NOT_ASKED))]);
        } else if steering.borrow().is_empty() {
            self.journal.append([Record::Question(Box::new(self.with_earlier_id(question)))])?;
            self.journal.open.sync().await?;
        }
        let answered = async { steering.wait_for(|messages| !messages.is_empty()).await.is_ok() };
        let waited = tokio::time::timeout(left.to_std().unwrap_or_default(), answered);
        let result = match self.stopping.run_until_cancelled(waited).await {
            None => return Ok(()),
            Some(Ok(_)) => call.result(Outcome::Ok, "The user's message follows."),
            Some(Err(_)) => {
                call.result(Outcome::Failed, "The user has not answered. End your turn with the question.")
            }
        };
        self.journal.append([Record::Result(result)])
    }
}
