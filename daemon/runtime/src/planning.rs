//! `plan`: the model's list of steps, which the journal keeps.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use async_trait::async_trait;
use odek_core::{Action, Plan, Record, Step, StepStatus, ToolSpec, Wants, preview};
use odek_settings::{EnvKey, EnvKind, ProjectKey, ProjectRule, Section};
use odek_tools::{Context, Output, PLAN, Tool, arguments};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Lineage;
use crate::recalling::Mind;

const MOST_STEPS: usize = 12;
const ROOM_CHARACTERS: usize = 2000;
const ID_CHARACTERS: usize = 32;
const TEXT_CHARACTERS: usize = 200;

static PARAMETERS: LazyLock<Arc<Value>> = LazyLock::new(|| {
    let (text, status) = (
        json!({"type": "string"}),
        json!({"type": "string", "enum": ["pending", "in_progress", "done", "blocked"]}),
    );
    let list = |fields: Value| json!({"type": "array", "items": {"type": "object", "properties": fields}});
    Arc::new(json!({"type": "object", "properties": {
        "verb": {"type": "string", "enum": ["create", "update", "complete", "get"]},
        "steps": list(json!({"id": text, "title": text})),
        "updates": list(json!({"id": text, "status": status, "note": text})),
        "step_id": text,
    }, "required": ["verb"]}))
});

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct PlanningSettings {
    pub planning: Planning,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default)]
pub(crate) struct Planning {
    pub enabled: bool,
    max_steps: usize,
    max_render_chars: usize,
}

impl Default for Planning {
    fn default() -> Self {
        Self { enabled: true, max_steps: MOST_STEPS, max_render_chars: ROOM_CHARACTERS }
    }
}

impl Section for PlanningSettings {
    const ENV: &'static [EnvKey] = &[EnvKey("ODEK_PLANNING", "planning.enabled", EnvKind::Bool)];
    const PROJECT: &'static [ProjectKey] = &[
        ProjectKey("planning.max_steps", ProjectRule::Lower(MOST_STEPS as f64)),
        ProjectKey("planning.max_render_chars", ProjectRule::Lower(ROOM_CHARACTERS as f64)),
    ];
}

#[derive(Deserialize)]
struct Call {
    verb: Verb,
    #[serde(default)]
    steps: Vec<Given>,
    #[serde(default)]
    updates: Vec<Given>,
    step_id: Option<Value>,
}

#[derive(Clone, Copy, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Verb {
    Create,
    Update,
    Complete,
    Get,
}

#[derive(Default, Deserialize)]
struct Given {
    /// Models write a number as often as a string.
    id: Option<Value>,
    title: Option<String>,
    status: Option<StepStatus>,
    note: Option<String>,
}

impl Given {
    fn id(&self) -> Option<String> {
        self.id
            .as_ref()
            .map(|id| preview(&id.as_str().map_or_else(|| id.to_string(), str::to_owned), ID_CHARACTERS))
    }

    fn apply_to(&self, step: &mut Step) {
        step.status = self.status.unwrap_or(step.status);
        for (given, own) in [(&self.title, &mut step.title), (&self.note, &mut step.note)] {
            given.iter().for_each(|text| *own = preview(text, TEXT_CHARACTERS));
        }
    }
}

pub(crate) struct PlanTool {
    pub plan: Mutex<Plan>,
    pub settings: Planning,
    pub lineage: Arc<Lineage>,
    pub mind: Arc<Mind>,
}

#[async_trait]
impl Tool for PlanTool {
    fn spec(&self) -> ToolSpec {
        let description = "Keep a plan for work of many steps. create replaces it.".into();
        ToolSpec { name: PLAN.into(), description, parameters: Arc::clone(&PARAMETERS), read_only: false }
    }

    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        let verb: &str = arguments::parse::<Call>(arguments)?.verb.into();
        Ok((Action::Own { subject: verb.into(), changes: false }, Wants::default()))
    }

    async fn call(&self, arguments: &str, context: &Context) -> Output {
        let answered = async {
            let call: Call = arguments::parse(&context.redactor.redact(arguments))?;
            let titles: Vec<_> = call
                .steps
                .iter()
                .filter(|step| step.status != Some(StepStatus::Done))
                .filter_map(|step| step.title.clone())
                .collect();
            let mut text = self.perform(call)?;
            let skills = self.mind.skills_for(&titles.join("\n"), &mut Vec::new()).await;
            text.extend(skills.iter().map(|skill| format!("\n\n--- {} ---\n{}", skill.name, skill.text)));
            Ok(text)
        };
        answered.await.into()
    }
}

impl PlanTool {
    /// A call that fails changes nothing.
    fn perform(&self, Call { verb, steps, updates, step_id }: Call) -> Result<String, String> {
        let mut plan = self.plan.lock().unwrap_or_else(PoisonError::into_inner);
        *plan = match verb {
            Verb::Create => self.create(&steps)?,
            _ if plan.steps.is_empty() => return Err("There is no plan; create one.".into()),
            Verb::Get => return Ok(plan.shown(usize::MAX)),
            Verb::Update => updated(plan.clone(), &updates)?,
            Verb::Complete => updated(
                plan.clone(),
                &[Given { id: step_id, status: Some(StepStatus::Done), ..Given::default() }],
            )?,
        };
        self.lineage.record(Record::Plan(plan.clone()));
        Ok(plan.shown(plan.room))
    }

    fn create(&self, given: &[Given]) -> Result<Plan, String> {
        let (most, mut steps) = (self.settings.max_steps.clamp(1, 50), Vec::<Step>::new());
        if !(1..=most).contains(&given.len()) {
            return Err(format!("Give 1 to {most} `steps`."));
        }
        for (given, number) in given.iter().zip(1..) {
            let id = given.id().filter(|id| !id.is_empty()).unwrap_or_else(|| format!("{number}"));
            let mut step =
                Step { id, title: String::new(), status: StepStatus::Pending, note: String::new() };
            given.apply_to(&mut step);
            if step.title.is_empty() || steps.iter().any(|other| other.id == step.id) {
                return Err(format!("Step {number} needs a title, and an id of its own."));
            }
            steps.push(step);
        }
        Ok(Plan { version: 1, steps, room: self.settings.max_render_chars.clamp(200, 8000) })
    }
}

fn updated(mut plan: Plan, updates: &[Given]) -> Result<Plan, String> {
    if updates.is_empty() {
        return Err("Give at least one of `updates`.".into());
    }
    for given in updates {
        let id = given.id().unwrap_or_default();
        let Some(step) = plan.steps.iter_mut().find(|step| step.id == id) else {
            let ids: Vec<_> = plan.steps.iter().map(|step| step.id.as_str()).collect();
            return Err(format!(
                "Nothing was changed: there is no step `{id}`. There are {}.",
                ids.join(", ")
            ));
        };
        given.apply_to(step);
    }
    Ok(Plan { version: plan.version + 1, ..plan })
}
