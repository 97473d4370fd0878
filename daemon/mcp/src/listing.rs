//! A server's tools, in terms that every provider accepts.

use std::collections::BTreeSet;
use std::sync::Arc;

use odek_core::{ToolSpec, preview};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const SEPARATOR: &str = "__";
const LONGEST_NAME: usize = 64;
const DESCRIPTION_CHARACTERS: usize = 2000;

#[derive(Clone)]
pub(crate) struct Listed {
    /// As the server spells it.
    pub name: String,
    pub description: String,
    pub parameters: Arc<Value>,
}

impl Listed {
    pub fn spec(&self, server: &str) -> ToolSpec {
        ToolSpec {
            name: legal_name(server, &self.name),
            description: self.description.clone(),
            parameters: Arc::clone(&self.parameters),
            // A server's hint is no reason to risk repeating a call after a power cut.
            read_only: false,
        }
    }
}

pub(crate) fn describe(tools: Vec<rmcp::model::Tool>) -> Arc<[Listed]> {
    let mut names = BTreeSet::new();
    let distinct = tools.into_iter().filter(|tool| names.insert(tool.name.clone()));
    let listed = distinct.map(|tool| {
        let mut schema = Arc::unwrap_or_clone(tool.input_schema);
        schema.shift_remove("$schema");
        schema.insert("type".into(), "object".into());
        schema.entry("properties").or_insert(json!({}));
        let description = preview(tool.description.as_deref().unwrap_or(&tool.name), DESCRIPTION_CHARACTERS);
        Listed { name: tool.name.into(), description, parameters: Arc::new(schema.into()) }
    });
    listed.collect()
}

pub(crate) fn is_legal(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

pub fn is_tool_name(name: &str) -> bool {
    name.contains(SEPARATOR)
}

/// A name that has to be changed gets a digest of the original, so that it meets no other and never moves.
pub(crate) fn legal_name(server: &str, tool: &str) -> String {
    let name = format!("{server}{SEPARATOR}{tool}");
    if name.len() <= LONGEST_NAME && name.chars().all(is_legal) {
        return name;
    }
    let digest = format!("_{}", hex::encode(&Sha256::digest(tool)[..4]));
    let start = name.chars().map(|c| if is_legal(c) { c } else { '_' }).take(LONGEST_NAME - digest.len());
    start.chain(digest.chars()).collect()
}

/// A run's tool filters.
#[derive(Default)]
pub struct Filter {
    pub enabled: Option<Vec<String>>,
    pub disabled: Vec<String>,
}

impl Filter {
    /// A warning for each name that was meant to switch off one of these tools, and does not.
    pub(crate) fn unmatched(&self, server: &str, tools: &[Listed]) -> Vec<String> {
        let is_idle = |name: &&String| {
            let alone = Self { enabled: None, disabled: vec![(*name).clone()] };
            name.starts_with(&format!("{server}{SEPARATOR}"))
                && tools.iter().all(|tool| alone.passes(server, &tool.name))
        };
        self.disabled
            .iter()
            .filter(is_idle)
            .map(|name| format!("`{name}` switches nothing off: `{server}` has no such tool"))
            .collect()
    }

    pub(crate) fn passes(&self, server: &str, tool: &str) -> bool {
        let spellings = [legal_name(server, tool), format!("{server}{SEPARATOR}{tool}"), crate::ALL.into()];
        let is_in = |names: &[String]| {
            names
                .iter()
                .any(|name| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(name.trim())))
        };
        self.enabled.as_deref().is_none_or(is_in) && !is_in(&self.disabled)
    }
}
