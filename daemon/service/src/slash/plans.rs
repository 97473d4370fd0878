//! The commands about plans. A conversation has at most one, which is named after its first step.

use odek_core::{Plan, Record, Session, StepStatus, preview};

use super::{Response, Seat, Then, lines, literal, usage};
use crate::{Service, ServiceError};

/// How many of the newest conversations are looked through.
const MOST_READ: usize = 50;
const SLUG_CHARACTERS: usize = 32;

fn slug(plan: &Plan) -> String {
    let title = plan.steps.first().map(|step| step.title.to_lowercase()).unwrap_or_default();
    let words: Vec<_> = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    words.join("-").chars().take(SLUG_CHARACTERS).collect::<String>().trim_end_matches('-').to_owned()
}

fn shown(plan: &Plan) -> String {
    let each = plan.steps.iter().map(|step| {
        let mark = match step.status {
            StepStatus::Pending => '☐',
            StepStatus::InProgress => '▶',
            StepStatus::Done => '☑',
            StepStatus::Blocked => '✗',
        };
        let note = if step.note.is_empty() { String::new() } else { format!(" ({})", literal(&step.note)) };
        format!("{mark} {}{note}", literal(&step.title))
    });
    lines(each, "This conversation has no plan; /plan TASK makes one.")
}

impl Service {
    pub(super) async fn manage_plans(
        &self,
        seat: &Seat,
        name: &str,
        arguments: &str,
    ) -> Result<Response, ServiceError> {
        let say = |text: String| Ok(Response { text: String::new(), then: Some(Then::Say(text)) });
        match (name, arguments) {
            ("plan" | "plan_view", "") => Ok(shown(&self.session_of(seat).await?.plan).into()),
            ("plan", task) => say(format!(
                "Make a plan for this with the plan tool, show it, and do not start on it yet:\n\n{task}"
            )),
            ("plans", _) => {
                let each = self.planned(seat).await?.into_iter().map(|Session { plan, header, .. }| {
                    format!(
                        "`{}`: {} of {} done, in `{}`",
                        slug(&plan),
                        plan.count(StepStatus::Done),
                        plan.steps.len(),
                        header.id
                    )
                });
                Ok(lines(each, "There are no plans; /plan TASK makes one.").into())
            }
            ("plan_view", name) => Ok(shown(&self.plan_named(seat, name).await?.plan).into()),
            ("plan_resume", name) => match self.plan_named(seat, name).await? {
                Session { header, .. } if header.id == seat.session_id => say("Go on with your plan.".into()),
                Session { header, plan, .. } => {
                    let text = format!(
                        "Back in the conversation of this plan. /plan\\_resume goes on with it.\n\n{}",
                        shown(&plan)
                    );
                    Ok(Response {
                        text,
                        then: Some(Then::GoBack { session_id: header.id, folder: header.workspace }),
                    })
                }
            },
            (_, "") => Err(usage(name)),
            (_, name) => {
                let id = self.plan_named(seat, name).await?.header.id;
                self.runtime.append_to(&id, Record::Plan(Plan::default())).await?;
                Ok(format!("Deleted the plan of `{id}`.").into())
            }
        }
    }

    /// This conversation first, and then the newest.
    async fn planned(&self, seat: &Seat) -> Result<Vec<Session>, ServiceError> {
        let mut all = vec![self.session_of(seat).await?];
        for found in
            self.sessions_of(seat).await?.iter().filter(|found| found.id != seat.session_id).take(MOST_READ)
        {
            all.extend(
                self.store
                    .load(&found.id)
                    .await
                    .ok()
                    .map(|loaded| loaded.session)
                    .filter(|session| !session.plan.steps.is_empty()),
            );
        }
        all.retain(|session| !session.plan.steps.is_empty());
        Ok(all)
    }

    /// With no name, the first that is not done.
    async fn plan_named(&self, seat: &Seat, name: &str) -> Result<Session, ServiceError> {
        let fits = |session: &Session| {
            if name.is_empty() {
                session.plan.is_open()
            } else {
                slug(&session.plan) == name || session.header.id == name
            }
        };
        self.planned(seat)
            .await?
            .into_iter()
            .find(fits)
            .ok_or_else(|| ServiceError::NoPlan(preview(name, 60)))
    }
}
