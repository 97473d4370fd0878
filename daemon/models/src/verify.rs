//! A live check that one model can hold up a tool exchange.

use odek_core::{Epoch, Message, Outcome, Prompt, Reply, Spend, ToolSpec, UserMessage, preview};
use serde_json::json;

use crate::body::Encoder;
use crate::catalog;
use crate::chain::MOST_REMEDIES;
use crate::link::{Link, Tried};

const PROBE: &str = "probe";

pub struct Verdict {
    /// `provider/model`.
    pub model: String,
    /// Each check that was reached, with what it found or why it failed.
    pub checks: Vec<(&'static str, Result<String, String>)>,
    pub spent: Vec<Spend>,
}

impl Verdict {
    pub fn passed(&self) -> bool {
        self.checks.iter().all(|(_, outcome)| outcome.is_ok())
    }

    fn note<T>(&mut self, check: &'static str, found: &str, outcome: Result<T, String>) -> Option<T> {
        self.checks.push((check, outcome.as_ref().map(|_| found.to_owned()).map_err(String::clone)));
        outcome.ok()
    }

    async fn ask(&mut self, link: &Link, epoch: &Epoch, messages: &[Message]) -> Result<Reply, String> {
        let (mut encoder, mut remedies) = (Encoder::default(), 0..MOST_REMEDIES);
        loop {
            let Tried { outcome, remedy } =
                link.ask(&mut encoder, Prompt::standalone(epoch, messages), &|_| {}).await;
            self.spent.extend(link.take_used().map(|used| link.spend(used.usage)));
            if remedy.and(remedies.next()).is_none() {
                return outcome.map_err(|fault| link.error(fault).to_string());
            }
        }
    }

    async fn check(&mut self, link: &Link) -> Option<()> {
        match catalog::list(link).await.unwrap_or_default().as_slice() {
            [] => self.note("catalog", "the provider lists no models", Ok(()))?,
            listed => {
                let found = catalog::find(listed, &link.target.model).map(drop);
                self.note(
                    "catalog",
                    "listed",
                    found.ok_or("not listed; `odek models` shows those that are".into()),
                )?;
            }
        }
        let [token, receipt] = [(); 2].map(|()| fastrand::u32(100_000..1_000_000).to_string());
        let task = format!(
            "Call the {PROBE} tool once with the token {token}. Then tell me the receipt that it returns."
        );
        let (epoch, mut messages) = (probe_epoch(), vec![Message::User(UserMessage::new(task))]);

        let called = self.ask(link, &epoch, &messages).await.and_then(|reply| {
            match reply.calls().collect::<Vec<_>>()[..] {
                [call] if call.name == PROBE && call.arguments.contains(&token) => {
                    Ok((call.result(Outcome::Ok, format!("The receipt is {receipt}.")), reply.clone()))
                }
                [] => Err(format!("it called no tool, and said: {}", preview(&reply.text(), 100))),
                _ => Err("it did not make exactly one call with the token".into()),
            }
        });
        let (result, reply) = self.note("tool call", "made once, with the token", called)?;
        messages.extend([Message::Assistant(reply), Message::Results(vec![result])]);

        let answer = self.ask(link, &epoch, &messages).await.map(|reply| reply.text());
        let echoed = answer.and_then(|answer| match answer.contains(&receipt) {
            true => Ok(()),
            false => Err(format!("it did not use the tool's result, and said: {}", preview(&answer, 100))),
        });
        self.note("continuation", "used the tool's result", echoed)
    }
}

fn probe_epoch() -> Epoch {
    let parameters =
        json!({"type": "object", "properties": {"token": {"type": "string"}}, "required": ["token"]});
    let tool = ToolSpec {
        name: PROBE.into(),
        description: "Trades a token for a receipt.".into(),
        parameters: parameters.into(),
        read_only: true,
    };
    Epoch {
        system: "You are being tested. Do exactly as asked.".into(),
        tools: vec![tool],
        ..Epoch::default()
    }
}

pub(crate) async fn verify(link: &Link) -> Verdict {
    let mut verdict = Verdict { model: link.name(), checks: Vec::new(), spent: Vec::new() };
    verdict.check(link).await;
    verdict
}
