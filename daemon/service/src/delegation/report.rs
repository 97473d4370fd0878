//! What a sub-agent hands back. Its JSON is what `odek subagent` prints.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use odek_core::{End, Limit, Outcome, Record, Status, preview};
use odek_policy::Redactor;
use odek_runtime::EventKind;
use serde::Serialize;

use crate::ServiceError;

const SUMMARY_CHARACTERS: usize = 2048;
const MOST_DENIALS: usize = 20;
const REASON_CHARACTERS: usize = 300;

#[derive(Clone, Default, Serialize)]
pub struct Report {
    pub status: &'static str,
    pub summary: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub summary_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary_runes: Option<usize>,
    pub tokens_used: u64,
    pub iterations: u32,
    pub duration_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial_reason: Option<&'static str>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub files_changed: BTreeSet<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denials: Vec<Denial>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denials_total: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_session: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifacts: Vec<Artifact>,
    #[serde(skip)]
    pub exit_code: u8,
    /// Outside content may have steered its words.
    #[serde(skip)]
    pub is_tainted: bool,
}

#[derive(Clone, Serialize)]
pub struct Denial {
    pub tool: String,
    pub class: String,
    pub reason: String,
}

#[derive(Clone, Serialize)]
pub struct Artifact {
    pub path: PathBuf,
    pub size_bytes: usize,
}

impl Report {
    /// For the parent's model.
    pub(super) fn shown(&self, id: Option<usize>) -> String {
        let line = serde_json::json!({"id": id, "result": self}).to_string();
        let source = id.map_or("a sub-agent".into(), |id| format!("sub-agent {id}"));
        if self.is_tainted { odek_policy::fence(&source, &line) } else { line }
    }

    pub(super) fn unstarted(error: &ServiceError) -> Self {
        let error = Redactor::default().redact(&error.to_string()).into_owned();
        Self { status: "error", error: Some(error), exit_code: 3, ..Self::default() }
    }
}

/// A report in the making.
#[derive(Default)]
pub(super) struct Tally {
    pub report: Report,
    /// The limit that has ended the run, or has had it hurry.
    pub limit: Option<Limit>,
    /// It stands for the report of a run that was broken off.
    last_words: String,
    /// The paths of the writes that are under way.
    writes: HashMap<String, String>,
}

impl Tally {
    /// Returns the denial, if the event is one.
    pub fn note(&mut self, event: &EventKind) -> Option<Denial> {
        match event {
            EventKind::ToolStarted(call, intent) => {
                self.report.is_tainted |= intent.taints;
                if ["write_file", "patch"].contains(&call.name.as_str()) {
                    self.writes.insert(call.id.clone(), intent.subject.clone());
                }
            }
            EventKind::ToolFinished(result) if result.outcome == Outcome::Denied => {
                let (class, reason) = result
                    .text
                    .strip_prefix("Denied (")
                    .and_then(|rest| rest.split_once("): "))
                    .unwrap_or(("unknown", &result.text));
                let denial = Denial {
                    tool: result.tool.clone(),
                    class: class.into(),
                    reason: preview(reason, REASON_CHARACTERS),
                };
                *self.report.denials_total.get_or_insert(0) += 1;
                self.report
                    .denials
                    .extend((self.report.denials.len() < MOST_DENIALS).then(|| denial.clone()));
                return Some(denial);
            }
            EventKind::ToolFinished(result) => {
                self.report
                    .files_changed
                    .extend(self.writes.remove(&result.call_id).filter(|_| result.outcome == Outcome::Ok));
            }
            EventKind::Recorded(Record::Spent(spend)) => {
                spend.cost_usd.iter().for_each(|cost| *self.report.cost_usd.get_or_insert(0.0) += cost);
            }
            EventKind::Replied(reply) if !reply.text().trim().is_empty() => self.last_words = reply.text(),
            EventKind::Recorded(Record::Exceeded { gauge, .. }) => self.limit = Some(gauge.limit),
            EventKind::Recorded(Record::Child(news)) => self.report.is_tainted |= news.taints(),
            _ => {}
        }
        None
    }

    pub fn close(self, End { status, text, error, steps, usage, .. }: &End) -> Report {
        let (status, partial_reason, exit_code) = match (status, self.limit) {
            (Status::Error | Status::Cancelled, _) => ("error", None, 1),
            (_, Some(Limit::Runtime)) => ("partial", Some("time_budget"), 2),
            (Status::Ok, _) => ("success", None, 0),
            (_, Some(Limit::Iterations)) => ("partial", Some("iteration_budget"), 4),
            _ => ("budget_exhausted", Some("execution_budget"), 4),
        };
        let text = if text.is_empty() { &self.last_words } else { text };
        let length = text.chars().count();
        Report {
            status,
            summary: text.chars().take(SUMMARY_CHARACTERS).collect(),
            summary_truncated: length > SUMMARY_CHARACTERS,
            summary_runes: (length > SUMMARY_CHARACTERS).then_some(length),
            tokens_used: usage.input + usage.output,
            iterations: *steps,
            // The advice names a flag that a sub-agent does not have.
            error: error.as_ref().map(|error| error.split("; raise it with").next().unwrap_or(error).into()),
            partial_reason,
            exit_code,
            ..self.report
        }
    }
}
