//! The corpus: one scenario a line.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Fault;
use crate::json::{self, At};

const MOST_NAMES: usize = 256;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Scenario {
    schema_version: u32,
    pub id: String,
    category: String,
    prompt: String,
    command_path: String,
    pub expected_root_agent: String,
    /// In the order in which each must first be started.
    pub required_agents: Vec<String>,
    pub forbidden_agents: Vec<String>,
    pub allowed_skills: Vec<String>,
    pub forbidden_skills: Vec<String>,
    pub write_before_spec_policy: WritePolicy,
    pub review_policy: ReviewPolicy,
    pub expected_stop_condition: String,
    pub maximum_delegation_budget: u32,
    required_evidence: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum WritePolicy {
    Allowed,
    Forbidden,
    /// The scenario has no writes at all.
    NotApplicable,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ReviewPolicy {
    Required,
    Forbidden,
    Optional,
}

/// In the order of their ids.
pub(super) fn read(file: &str, text: &str) -> Result<Vec<Scenario>, Fault> {
    let mut corpus = BTreeMap::new();
    for (at, line) in json::lines(file, text) {
        let scenario: Scenario = at.parse(line, 1..=1)?;
        require_texts(at, &scenario)?;
        let Scenario { required_agents, forbidden_agents, allowed_skills, forbidden_skills, .. } = &scenario;
        if [required_agents, forbidden_agents, allowed_skills, forbidden_skills]
            .iter()
            .any(|names| names.len() > MOST_NAMES)
        {
            return Err(at.fault(format!("a list of agents or skills has over {MOST_NAMES} names")));
        }
        if let Some(twin) = corpus.insert(scenario.id.clone(), scenario) {
            return Err(at.fault(format!("the id `{}` is on an earlier line too", twin.id)));
        }
    }
    if corpus.is_empty() {
        return Err(At::start_of(file).fault("it has no scenario"));
    }
    Ok(corpus.into_values().collect())
}

/// A name that is empty or padded would match nothing, and so let an assertion pass unseen.
pub(super) fn require_texts(at: At, record: &impl Serialize) -> Result<(), Fault> {
    odek_settings::tree::strings(&serde_json::json!(record)).into_iter().try_for_each(
        |(key, text)| match text.trim() {
            "" => Err(at.fault(format!("`{key}` has an empty text"))),
            bare if bare != text && key != "prompt" => {
                Err(at.fault(format!("`{key}` has spaces around `{bare}`")))
            }
            _ => Ok(()),
        },
    )
}
