//! A journal's records as clients get them, in pages and in streams.

use odek_core::{Entry, Question, Record, Reply, UserMessage};
use serde_json::{Value, json};

/// Whether it becomes an item.
pub(crate) fn is_shown(record: &Record) -> bool {
    use Record::{
        Alert, Answer, Child, Compaction, Delay, End, Notice, Plan, Question, Reply, Result, Run, User,
    };
    matches!(
        record,
        Run(_)
            | User(_)
            | Reply(_)
            | Question(_)
            | Answer { .. }
            | Result(_)
            | Notice(_)
            | Delay(_)
            | Alert(_)
            | Child(_)
            | Plan(_)
            | Compaction(_)
            | End(_)
    )
}

pub(crate) fn item(Entry { seq, at, record }: Entry) -> Option<Value> {
    let (kind, mut item) = match record {
        Record::Run(run) => ("run", json!({"model": run.model, "sandboxed": run.sandboxed})),
        Record::User(message) => ("user", user(&message)),
        Record::Reply(reply) => ("reply", self::reply(&reply)),
        Record::Question(asked) => ("question", question(&asked)),
        Record::Answer { call_id, choice } => ("answer", json!({"call_id": call_id, "choice": choice})),
        Record::Result(result) => {
            let text = odek_policy::unfenced(&result.text).unwrap_or(&result.text);
            (
                "result",
                json!({"call_id": result.call_id, "tool": result.tool, "outcome": result.outcome, "text": text}),
            )
        }
        Record::Notice(text) | Record::Delay(text) | Record::Alert(text) => ("notice", json!({"text": text})),
        Record::Child(news) => ("notice", json!({"text": news.to_string()})),
        Record::Compaction(compaction) => (
            "notice",
            json!({"text": format!("{} earlier messages have left the model's window", compaction.dropped)}),
        ),
        Record::Plan(plan) => ("plan", json!({"steps": plan.steps})),
        Record::End(end) => ("end", json!(end)),
        _ => return None,
    };
    (item["type"], item["seq"], item["at"]) = (kind.into(), seq.into(), json!(at));
    Some(item)
}

fn user(message: &UserMessage) -> Value {
    json!({"text": message.words(), "attachments": message.attached_names().collect::<Vec<_>>(), "receipts": message.receipts})
}

fn reply(reply: &Reply) -> Value {
    let calls = reply.calls().map(|call| {
        json!({"id": call.id, "tool": call.name, "arguments": serde_json::from_str::<Value>(&call.arguments).unwrap_or_default()})
    });
    json!({"text": reply.text(), "reasoning": reply.reasoning(), "calls": calls.collect::<Vec<_>>()})
}

pub(crate) fn question(question: &Question) -> Value {
    json!({
        "id": question.id,
        "call_id": question.call_id,
        "tool": question.tool,
        "call": if question.tool == odek_tools::CLARIFY { question.shown.clone() } else { exactly(&question.shown) },
        "purpose": question.purpose,
        "class": question.class,
        "reason": question.reason,
        "rights": question.needs.leave.rights(),
        "sandboxed": question.needs.sandboxed,
        "trust": question.trust.as_ref().map(ToString::to_string),
        "always": question.always.as_ref().map(ToString::to_string),
        "choices": question.choices,
        "expires_at": question.expires,
    })
}

/// What is approved must be what is seen, so nothing in it may be invisible or turn text around.
fn exactly(call: &str) -> String {
    call.lines().map(|line| odek_proto::exact(line).to_string()).collect::<Vec<_>>().join("\n")
}
