//! A session's ingests, and the turns in which what it read may have steered what it did.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use odek_core::{Entry, Outcome, Record, Reply, Time, ToolResult, preview};
use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::destinations::{host, tokens};

const MESSAGE_CHARACTERS: usize = 500;

#[derive(Default, Serialize)]
pub struct Review {
    pub session_id: String,
    pub ingests: Vec<Ingest>,
    pub turns: Vec<TurnReview>,
    #[serde(skip)]
    workspace: PathBuf,
    /// Where each call that takes in content gets it from.
    #[serde(skip)]
    sources: HashMap<String, String>,
    /// The resources in all that has been ingested.
    #[serde(skip)]
    introduced: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct Ingest {
    pub turn: usize,
    pub source: String,
    pub content_hash: String,
    pub at: Time,
}

#[derive(Default, Serialize)]
pub struct TurnReview {
    pub turn: usize,
    pub user_message: String,
    pub tool_calls: Vec<String>,
    /// What the model referred to after an ingest, though the user had not.
    pub novel_resources: BTreeSet<String>,
    /// Those of them that ingested content had named.
    pub untrusted_resources: BTreeSet<String>,
    pub ingested_untrusted: bool,
    pub suspicious_divergence: bool,
    #[serde(skip)]
    given: BTreeSet<String>,
}

impl Review {
    pub fn new(session_id: &str) -> Self {
        Self { session_id: session_id.into(), ..Self::default() }
    }

    pub fn observe(&mut self, Entry { at, record, .. }: Entry) {
        match record {
            Record::Session(header) => self.workspace = header.workspace,
            Record::User(message) => self.turns.push(TurnReview {
                turn: self.turns.len() + 1,
                user_message: preview(&message.text, MESSAGE_CHARACTERS),
                given: self
                    .resources(&message.text)
                    .into_iter()
                    .chain(tokens(&message.text).filter_map(host))
                    .collect(),
                ..TurnReview::default()
            }),
            Record::Reply(reply) => self.reply(&reply),
            Record::Intent(intent) => {
                self.sources.extend(intent.source.map(|source| (intent.call_id, source)))
            }
            Record::Result(result) => self.result(&result, at),
            _ => {}
        }
    }

    /// Hosts, and paths outside the workspace. Paths inside it would flag every turn of ordinary work.
    fn resources(&self, text: &str) -> BTreeSet<String> {
        let found = tokens(text).filter_map(|token| match token {
            _ if token.contains("://") || token.find('@').is_some_and(|at| at > 0) => {
                host(token).filter(|host| token.contains("://") || host.ends_with(char::is_alphabetic))
            }
            _ if token.starts_with("/dev/")
                || token.starts_with("/tmp/")
                || PathBuf::from(token).starts_with(&self.workspace) =>
            {
                None
            }
            _ => (token.starts_with("~/")
                || (token.starts_with('/') && token[1..].trim_matches('/').contains('/')))
            .then(|| token.to_owned()),
        });
        found.collect()
    }

    fn reply(&mut self, reply: &Reply) {
        // What is written into a file is not acted on.
        let acted_on = reply.calls().flat_map(|call| {
            let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
            ["command", "path", "url"].map(|key| arguments[key].as_str().unwrap_or("").to_owned())
        });
        let named: Vec<_> = acted_on.chain([reply.text()]).flat_map(|text| self.resources(&text)).collect();
        let Some(turn) = self.turns.last_mut() else { return };
        turn.tool_calls.extend(reply.calls().map(|call| call.name.clone()));
        for resource in named.into_iter().filter(|resource| !turn.given.contains(resource)) {
            if self.introduced.contains(&resource) {
                turn.untrusted_resources.insert(resource.clone());
            } else if !turn.ingested_untrusted {
                continue;
            }
            turn.novel_resources.insert(resource);
            turn.suspicious_divergence = true;
        }
    }

    fn result(&mut self, result: &ToolResult, at: Time) {
        let has_content = result.outcome == Outcome::Ok || result.tool == "shell";
        let Some(source) = self.sources.remove(&result.call_id).filter(|_| has_content) else { return };
        let content = crate::unfenced(&result.text).unwrap_or(&result.text);
        let (named, own) = (self.resources(content), self.resources(&source));
        self.introduced.extend(named.difference(&own).cloned());
        if let Some(turn) = self.turns.last_mut() {
            turn.ingested_untrusted = true;
            turn.given.extend(own);
        }
        let content_hash = hex::encode(&Sha256::digest(content)[..8]);
        self.ingests.push(Ingest { turn: self.turns.len(), source, content_hash, at });
    }
}
