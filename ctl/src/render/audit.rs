use odek_proto::v1::{ChainVerdict, ReviewSummary};
use serde_json::Value;

use super::count;
use super::table::{local, table};

pub(crate) fn reviews(sessions: &[ReviewSummary]) -> String {
    let rows = sessions.iter().map(|session| {
        let [ingests, turns, suspicious] =
            [session.ingests, session.turns, session.suspicious].map(|count| count.to_string());
        [session.session_id.clone(), ingests, turns, suspicious, session.first_source.clone()]
    });
    table(["Session", ">Ingests", ">Turns", ">Suspicious", "First-Ingest-Source"], rows)
}

pub(crate) fn chain_verdict(verdict: &ChainVerdict) -> String {
    let good = count(verdict.verified, "record");
    match &verdict.error {
        Some(error) => format!("The audit log is damaged after {good}: {error}"),
        None if verdict.verified == 0 => "The audit log is empty.".into(),
        None if verdict.expired > 0 => format!(
            "The audit log is whole: {good} after {} that have expired, head {}",
            verdict.expired, verdict.head
        ),
        None => format!("The audit log is whole: {good}, head {}", verdict.head),
    }
}

pub(crate) fn audit_records(records: &[Value]) -> String {
    let rows = records.iter().map(|record| {
        let text = |key: &str| record[key].as_str().unwrap_or("").to_owned();
        let detail = ["class", "by", "choice", "outcome", "grant"]
            .map(text)
            .into_iter()
            .filter(|word| !word.is_empty());
        [
            record["seq"].to_string(),
            local(&text("at")),
            text("event"),
            text("tool"),
            detail.collect::<Vec<_>>().join(", "),
            text("subject"),
        ]
    });
    table([">No.", "Time", "Event", "Tool", "Detail", "Subject"], rows)
}
