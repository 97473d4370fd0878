//! A server's tools, in terms that every provider accepts.

use std::collections::BTreeSet;
use std::sync::Arc;

use odek_core::{ToolSpec, preview};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const SEPARATOR: &str = "__";
/// As a tool's name in a filter, it stands for all of that server.
const EVERY_TOOL: &str = "*";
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

    /// A warning for each `SERVER__*` that names none of these servers.
    pub(crate) fn unknown_servers<'a>(&self, servers: impl Iterator<Item = &'a String>) -> Vec<String> {
        let known: Vec<_> = servers.map(|server| wildcard(server)).collect();
        let names = self.enabled.iter().flatten().chain(&self.disabled).map(|name| name.trim());
        names
            .filter(|name| name.ends_with(&wildcard("")) && !has(&known, name))
            .map(|name| format!("`{name}` matches nothing: there is no such MCP server"))
            .collect()
    }

    /// Whether any tool of the server could pass, so that it is worth starting.
    pub(crate) fn passes_any(&self, server: &str) -> bool {
        let is_its = |name: &String| {
            name.trim().split_once(SEPARATOR).is_some_and(|(named, _)| named.eq_ignore_ascii_case(server))
        };
        self.enabled.as_deref().is_none_or(|names| has(names, crate::ALL) || names.iter().any(is_its))
            && !has(&self.disabled, &wildcard(server))
    }

    pub(crate) fn passes(&self, server: &str, tool: &str) -> bool {
        let spellings = [
            legal_name(server, tool),
            format!("{server}{SEPARATOR}{tool}"),
            wildcard(server),
            crate::ALL.into(),
        ];
        let is_in = |names: &[String]| spellings.iter().any(|spelling| has(names, spelling));
        self.enabled.as_deref().is_none_or(is_in) && !is_in(&self.disabled)
    }
}

fn wildcard(server: &str) -> String {
    format!("{server}{SEPARATOR}{EVERY_TOOL}")
}

fn has(names: &[String], wanted: &str) -> bool {
    names.iter().any(|name| name.trim().eq_ignore_ascii_case(wanted))
}
