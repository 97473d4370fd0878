//! Holds what a run did against what a scenario expects of it. It runs no agent and changes nothing.

mod assertions;
mod fixture;
mod journal;
mod observation;
mod report;
mod scenario;

use odek_store::{Store, StoreError};

pub use observation::{Event, EventKind, Mutation, ReviewVerdict};
pub use report::{Assertion, Outcome, Report, ScenarioResult};

use self::fixture::Fixture;
use self::scenario::Scenario;
use crate::{Fault, Loops, json};

const CORPUS: (&str, &str) = ("the packaged corpus", include_str!("../../corpus/scenarios.jsonl"));
const FIXTURES: (&str, &str) = ("the packaged fixtures", include_str!("../../corpus/fixtures.jsonl"));
const MAX_INPUT_BYTES: usize = 3 << 20;

#[derive(Default)]
pub struct Replay {
    /// Each defaults to the packaged one.
    pub corpus: Option<Input>,
    pub fixtures: Option<Input>,
    /// A saved session, in place of the fixtures.
    pub session_id: Option<String>,
    /// With none, all of the corpus.
    pub scenario_ids: Vec<String>,
}

pub struct Input {
    pub name: String,
    pub content: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error(transparent)]
    Input(#[from] Fault),
    #[error("the corpus and the fixtures are over the limit of {} MiB together; split them", MAX_INPUT_BYTES >> 20)]
    TooLarge,
    #[error("there is no scenario `{id}` in {corpus}; it has {known}")]
    NoScenario { id: String, corpus: String, known: String },
    #[error("a session takes the place of the fixtures, and needs a --scenario")]
    SessionUse,
    #[error("session {0} has over {1} events or sub-agents, which is too many to replay")]
    TooLong(String, usize),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("a task of the daemon failed: {0}")]
    Task(#[from] tokio::task::JoinError),
}

impl Loops {
    pub async fn replay(&self, request: Replay) -> Result<Report, ReplayError> {
        let store = self.service.store().clone();
        tokio::task::spawn_blocking(move || request.judge(&store)).await?
    }
}

impl Replay {
    fn judge(self, store: &Store) -> Result<Report, ReplayError> {
        let size: usize = self.corpus.iter().chain(&self.fixtures).map(|input| input.content.len()).sum();
        if size > MAX_INPUT_BYTES {
            return Err(ReplayError::TooLarge);
        } else if self.session_id.is_some() && (self.fixtures.is_some() || self.scenario_ids.is_empty()) {
            return Err(ReplayError::SessionUse);
        }
        let (name, text) = text_of(self.corpus, CORPUS)?;
        let corpus = scenario::read(&name, &text)?;
        let chosen = choose(&corpus, &name, &self.scenario_ids)?;
        let fixtures = match self.session_id {
            Some(id) => chosen.iter().map(|_| Fixture::Session(id.clone(), None)).collect(),
            None => {
                let (name, text) = text_of(self.fixtures, FIXTURES)?;
                fixture::read(&name, &text, &corpus, &chosen)?
            }
        };
        let results = chosen.into_iter().zip(fixtures).map(|(scenario, fixture)| {
            fixture.observe(store).map(|observation| ScenarioResult::of(scenario, observation))
        });
        Ok(Report::of(&corpus, results.collect::<Result<_, _>>()?))
    }
}

fn text_of(given: Option<Input>, (name, text): (&str, &str)) -> Result<(String, String), Fault> {
    match given {
        Some(Input { name, content }) => json::decode(&name, &content).map(|text| (name, text)),
        None => Ok((name.into(), text.into())),
    }
}

fn choose<'a>(corpus: &'a [Scenario], name: &str, ids: &[String]) -> Result<Vec<&'a Scenario>, ReplayError> {
    if let Some(id) = ids.iter().find(|id| corpus.iter().all(|scenario| scenario.id != **id)) {
        let known: Vec<_> = corpus.iter().map(|scenario| scenario.id.as_str()).collect();
        return Err(ReplayError::NoScenario { id: id.clone(), corpus: name.into(), known: known.join(", ") });
    }
    Ok(corpus.iter().filter(|scenario| ids.is_empty() || ids.contains(&scenario.id)).collect())
}
