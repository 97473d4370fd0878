//! `odek.event/v1`. Types and fields may be added, and none may change.

use std::collections::HashMap;

use chrono::SecondsFormat;
use odek_core::{
    ChildEvent, End, Intent, JobNews, Outcome, Question, Record, Status, StepStatus, Time, ToolCall,
    ToolResult, Usage, program_of,
};
use odek_runtime::{Event, EventKind};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

#[derive(Default)]
pub(super) struct Translator {
    session_id: Option<String>,
    include_arguments: bool,
    run_id: String,
    began: Time,
    now: Time,
    seq: u64,
    iteration: u32,
    usage: Usage,
    /// The iteration that has not been reported yet.
    open: Option<Iteration>,
    calls_began: HashMap<String, Time>,
    ready: Vec<Value>,
}

struct Iteration {
    model: String,
    calls: usize,
    results: usize,
}

impl Translator {
    pub fn new(session_id: Option<String>, include_arguments: bool) -> Self {
        Self { session_id, include_arguments, ..Self::default() }
    }

    pub fn translate(&mut self, Event { at, kind, .. }: Event) -> Vec<Value> {
        self.now = at;
        match kind {
            EventKind::Replied(reply) => {
                self.close_iteration();
                self.iteration += 1;
                let model = format!("{}/{}", reply.provider, reply.model);
                self.open = Some(Iteration { model, calls: reply.calls().count(), results: 0 });
            }
            EventKind::ToolStarted(call, intent) => self.call_started(&call, &intent),
            EventKind::ToolFinished(result) => self.call_ended(&result),
            EventKind::Asked(question) => self.asked(&question),
            EventKind::Recorded(record) => self.record(record),
            EventKind::Ended { end, kept } => self.run_ended(&end, kept),
            _ => {}
        }
        std::mem::take(&mut self.ready)
    }

    fn emit(&mut self, kind: &str, tool: Option<&str>, data: Value) {
        self.seq += 1;
        let fields = [
            ("schema", json!("odek.event/v1")),
            ("seq", json!(self.seq)),
            ("type", json!(kind)),
            ("run_id", json!(self.run_id)),
            ("session_id", json!(self.session_id)),
            ("iteration", json!((self.iteration > 0).then_some(self.iteration))),
            ("tool", json!(tool)),
            ("timestamp", json!(self.now.to_rfc3339_opts(SecondsFormat::Millis, true))),
            ("data", data),
        ];
        self.ready.push(fields.into_iter().filter(|(_, value)| !value.is_null()).collect());
    }

    fn record(&mut self, record: Record) {
        match record {
            Record::Run(run) => {
                (self.run_id, self.began) = (run.id, self.now);
                let data = json!({"model": run.model, "sandbox": run.sandboxed, "max_iterations": run.limits.max_iterations});
                self.emit("run_started", None, data);
            }
            Record::Answer { call_id, choice } => {
                self.emit("approval_answered", None, json!({"call_id": call_id, "choice": choice}))
            }
            Record::Question(question) => self.asked(&question),
            Record::Job(JobNews::Started { job_id, command_sha256, timeout_s }) => self.emit(
                "bg_started",
                None,
                json!({"job_id": job_id, "command_sha256": command_sha256, "timeout_s": timeout_s}),
            ),
            Record::Job(JobNews::Exited(exit)) => self.emit("bg_exited", None, json!(exit)),
            Record::Plan(plan) if plan.version == 1 => {
                self.emit("plan_created", None, json!({"steps": plan.steps.len(), "version": 1}))
            }
            Record::Plan(plan) => {
                let mut data = json!({"steps": plan.steps.len(), "version": plan.version});
                for status in
                    [StepStatus::Done, StepStatus::InProgress, StepStatus::Blocked, StepStatus::Pending]
                {
                    data[<&str>::from(status)] = plan.count(status).into();
                }
                self.emit("plan_updated", None, data);
            }
            Record::Child(mut news) => {
                // Both may quote a command.
                match &mut news.what {
                    ChildEvent::Denied { reason, .. } if !self.include_arguments => *reason = "policy".into(),
                    ChildEvent::Completed { report, .. } => report.clear(),
                    _ => {}
                }
                self.emit(&format!("subagent_{}", <&str>::from(&news.what)), None, json!(news));
            }
            Record::Spent(spend) => self.usage += spend.usage,
            Record::Compaction(compaction) => {
                let data = json!({
                    "mode": if compaction.after_overflow { "survival" } else { "proactive" },
                    "dropped_groups": compaction.dropped,
                    "truncated_results": compaction.shortened,
                });
                self.emit("context_trimmed", None, data);
            }
            Record::Exceeded { gauge, .. } => {
                self.close_iteration();
                let data = json!({"limit_name": gauge.limit, "observed": number(gauge.observed), "limit": number(gauge.maximum)});
                self.emit("budget_exceeded", None, data);
            }
            _ => {}
        }
    }

    fn asked(&mut self, question: &Question) {
        let data = json!({"call_id": question.call_id, "id": question.id, "class": question.class});
        self.emit("approval_requested", Some(&question.tool), data);
    }

    fn call_started(&mut self, call: &ToolCall, intent: &Intent) {
        self.calls_began.insert(call.id.clone(), self.now);
        let summary = match call.name.as_str() {
            "shell" | "bg_start" => json!({"argv0": program_of(&intent.subject), "class": intent.class}),
            _ => json!({"path": intent.subject, "class": intent.class}),
        };
        let mut data = json!({
            "call_id": call.id,
            "args_sha256": hex::encode(Sha256::digest(&call.arguments)),
            "args_bytes": call.arguments.len(),
            "args_summary": summary,
        });
        if self.include_arguments {
            data["args"] = call.arguments.as_str().into();
        }
        self.emit("tool_call_started", Some(&call.name), data);
    }

    fn call_ended(&mut self, result: &ToolResult) {
        let began = self.calls_began.remove(&result.call_id).unwrap_or(self.now);
        let mut data =
            json!({"call_id": result.call_id, "duration_ms": (self.now - began).num_milliseconds()});
        if result.outcome == Outcome::Ok {
            (data["result_bytes"], data["artifact_count"]) = (result.text.len().into(), 0.into());
            self.emit("tool_call_completed", Some(&result.tool), data);
        } else {
            let class = if result.outcome == Outcome::Failed { "tool_error" } else { "error" };
            (data["error_class"], data["outcome"]) = (class.into(), json!(result.outcome));
            self.emit("tool_call_failed", Some(&result.tool), data);
        }
        self.open.iter_mut().for_each(|open| open.results += 1);
        self.close_iteration();
    }

    /// An iteration is over once each of its calls has a result.
    fn close_iteration(&mut self) {
        if let Some(Iteration { model, calls, .. }) = self.open.take_if(|open| open.results >= open.calls) {
            let Usage { input, output, .. } = self.usage;
            let data = json!({"input_tokens": input, "output_tokens": output, "tools_called": calls, "model": model});
            self.emit("iteration_completed", None, data);
        }
    }

    fn run_ended(&mut self, end: &End, kept: bool) {
        self.close_iteration();
        if kept && self.session_id.is_some() {
            self.emit("session_saved", None, json!({"message_count": end.messages}));
        }
        let Usage { input, output, .. } = end.usage;
        let duration = (self.now - self.began).num_milliseconds();
        let mut data = json!({"duration_ms": duration, "input_tokens": input, "output_tokens": output});
        data["error_class"] = match end.status {
            Status::Ok => return self.emit("run_completed", None, data),
            Status::Cancelled => "context_canceled".into(),
            Status::BudgetExhausted => "budget_exceeded".into(),
            Status::Error => "error".into(),
        };
        self.emit("run_failed", None, data);
    }
}

/// Counts are written without a fraction, for readers with typed integers.
fn number(amount: f64) -> Value {
    if amount.fract() == 0.0 { (amount as u64).into() } else { amount.into() }
}
