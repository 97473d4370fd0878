//! Approvals and the model's own questions, as messages with buttons.

use odek_core::{Choice, Question};
use odek_proto::exact;
use odek_service::slash::{fenced, literal};

use super::state::Outgoing;
use super::{Chat, Going, complaint};
use crate::markup;
use crate::platform::Button;

/// Each button's label, the start of its data, its meaning, and what stays in its place.
const BUTTONS: [(&str, &str, Choice, &str); 4] = [
    ("Approve", "apr:", Choice::Once, "✓ Approved"),
    ("Deny", "den:", Choice::Deny, "✗ Denied"),
    ("Trust session", "trs:", Choice::Trust, "✓ Trusted for this session"),
    ("Always", "alw:", Choice::Always, "✓ Always allowed"),
];

impl Chat {
    /// The question and the choice that a button's data stands for.
    pub fn answer_in(data: &str) -> Option<(String, Choice)> {
        BUTTONS.iter().find_map(|(_, start, choice, _)| Some((data.strip_prefix(start)?.to_owned(), *choice)))
    }

    pub(super) fn is_shown(&self, question: &str) -> bool {
        self.state.asked.as_ref().is_some_and(|(shown, _)| shown == question)
    }

    pub(super) async fn ask(&mut self, lead: &str, question: &Question) -> Going {
        let outgoing = if question.tool == odek_tools::CLARIFY {
            clarification(lead, question)
        } else {
            approval(question)
        };
        self.state.outgoing.push_back(Outgoing { question: Some(question.id.clone()), ..outgoing });
        self.commit([]).await?;
        self.flush().await
    }

    /// Replaces the buttons with how the question was settled, wherever that was done.
    pub(super) async fn settle_question(&mut self, choice: Option<Choice>) {
        let Some((_, message)) = self.state.asked.take() else { return };
        let outcome = choice.map(|choice| {
            BUTTONS.iter().find(|button| button.2 == choice).map_or("Not answered in time", |button| button.3)
        });
        let (desk, place) = (self.desk.clone(), self.place);
        let buttons = Vec::from_iter(outcome.map(|label| Button { label: label.into(), data: "-".into() }));
        self.desk.tasks.spawn(async move {
            crate::desk::persist(|| desk.platform.set_buttons(place, message, &buttons)).await
        });
    }

    /// Returns what to tell the user. Only the question that this chat was shown can be answered here.
    pub(super) async fn pass_on_answer(&mut self, question: &str, choice: Choice) -> Going<Option<String>> {
        if !self.is_shown(question) {
            return Ok(Some("That question is no longer open.".into()));
        }
        let answered = async { self.desk.service.answer(self.caller()?, question, choice, None).await }.await;
        match answered {
            Err(_) if self.desk.service.runtime().stopping().is_cancelled() => Err(super::Stopping),
            Err(error) => Ok(Some(complaint(error))),
            Ok(answered) => Ok(answered
                .grant
                .map(|grant| format!("`odek approvals revoke {}` ends that grant.", grant.id))),
        }
    }
}

fn clarification(lead: &str, Question { shown, choices, .. }: &Question) -> Outgoing {
    let list: String =
        choices.iter().zip(1..).map(|(choice, number)| format!("\n{number}. {}", literal(choice))).collect();
    let text = if shown.trim().is_empty() { "How shall I go on?" } else { shown };
    Outgoing {
        buttons: markup::numbered(choices.iter().map(String::as_str)),
        ..Outgoing::new(format!("{lead}\n\n{text}\n{list}"))
    }
}

/// It shows all that will run, with nothing in it hidden.
fn approval(question: &Question) -> Outgoing {
    let call = question.shown.split('\n').map(exact).collect::<Vec<_>>().join("\n");
    let rights = question
        .needs
        .leave
        .rights()
        .into_iter()
        .filter(|right| !question.reason.contains(right))
        .map(|right| format!("It may {right}."));
    let facts = [
        (!question.needs.sandboxed).then(|| "It runs without a sandbox.".to_owned()),
        (!question.purpose.is_empty()).then(|| format!("The model says: {}", question.purpose)),
        question.trust.as_ref().map(|permit| format!("Trust session covers {permit}.")),
        question.always.as_ref().map(|permit| format!("Always covers {permit}.")),
    ];
    let facts: Vec<_> =
        rights.chain(facts.into_iter().flatten()).map(|fact| literal(&exact(&fact))).collect();
    let text = format!(
        "**Approval needed** ({}): {}\n{}\n{}",
        literal(&question.class),
        literal(&exact(&question.reason)),
        fenced(&call),
        facts.join("\n")
    );
    let is_offered = |choice| match choice {
        Choice::Trust => question.trust.is_some(),
        Choice::Always => question.always.is_some(),
        _ => true,
    };
    let offered = BUTTONS.iter().filter(|button| is_offered(button.2));
    let buttons = offered
        .map(|(label, start, ..)| Button { label: (*label).into(), data: format!("{start}{}", question.id) });
    Outgoing { buttons: buttons.collect(), ..Outgoing::new(text) }
}
