//! Two tools that stand for any number: one looks schemas up, and the other calls.

use std::cmp::Reverse;
use std::sync::Arc;

use async_trait::async_trait;
use odek_core::{Action, ToolSpec, Wants, preview};
use odek_tools::{Context, Output, Tool, arguments};
use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::listing::Listed;
use crate::offer::Handle;

pub const LOOKUP: &str = "mcp_tools";
const CALL: &str = "mcp_call";
const MOST_SCHEMAS: usize = 8;
const SCHEMA_CHARACTERS: usize = 16_000;
const NAMES_CHARACTERS: usize = 12_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    server: String,
    /// Keywords or a tool's name
    query: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Invocation {
    server: String,
    tool: String,
    #[serde(default)]
    arguments: JsonObject,
}

#[derive(Clone)]
struct Servers(Arc<[Handle]>);
struct Lookup(Servers);
struct Call(Servers);

pub(crate) fn tools(handles: Vec<Handle>) -> Vec<Arc<dyn Tool>> {
    if handles.is_empty() {
        return Vec::new();
    }
    let servers = Servers(handles.into());
    vec![Arc::new(Lookup(servers.clone())), Arc::new(Call(servers))]
}

impl Servers {
    fn names(&self) -> String {
        self.0.iter().map(|handle| &*handle.name).collect::<Vec<_>>().join(", ")
    }

    fn find(&self, name: &str) -> Result<&Handle, String> {
        let found = self.0.iter().find(|handle| handle.name == name);
        found.ok_or_else(|| format!("There is no such server here. There are: {}.", self.names()))
    }
}

#[async_trait]
impl Tool for Lookup {
    fn spec(&self) -> ToolSpec {
        let description = format!("Find the tools and schemas of an MCP server: {}.", self.0.names());
        arguments::spec::<Search>(LOOKUP, &description, true)
    }

    /// The query stays here, so there is nothing to judge but the start of a project's server.
    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        let handle = self.0.find(&arguments::parse::<Search>(arguments)?.server)?;
        let action = match handle.consent {
            Some(_) => handle.action(""),
            None => Action::Own { subject: handle.name.clone(), changes: false },
        };
        Ok((action, Wants::default()))
    }

    async fn call(&self, arguments: &str, _: &Context) -> Output {
        let found = async {
            let Search { server, query } = arguments::parse(arguments)?;
            Ok(matches(self.0.find(&server)?.list().await?, &query.unwrap_or_default().to_lowercase()))
        };
        found.await.into()
    }
}

/// The best matches with their schemas, and the names of the rest.
fn matches(mut tools: Vec<Listed>, query: &str) -> String {
    let score = |tool: &Listed| {
        let (name, description) = (tool.name.to_lowercase(), tool.description.to_lowercase());
        let worth = |word| {
            4 * usize::from(name == word)
                + 2 * usize::from(name.contains(word))
                + usize::from(description.contains(word))
        };
        query.split_whitespace().map(worth).sum::<usize>()
    };
    tools.sort_by_cached_key(|tool| Reverse(score(tool)));
    let is_few = tools.len() <= MOST_SCHEMAS;
    let shown = tools.iter().take(MOST_SCHEMAS).take_while(|tool| is_few || score(tool) > 0).count();
    let describe = |tool: &Listed| {
        format!(
            "{}: {}\n{}",
            tool.name,
            tool.description,
            preview(&tool.parameters.to_string(), SCHEMA_CHARACTERS)
        )
    };
    let names: Vec<_> = tools[shown..].iter().map(|tool| &*tool.name).collect();
    let rest = (!names.is_empty())
        .then(|| format!("Query for the schemas of: {}", preview(&names.join(", "), NAMES_CHARACTERS)));
    let parts: Vec<_> = tools[..shown].iter().map(describe).chain(rest).collect();
    if parts.is_empty() { "It has no tools.".into() } else { parts.join("\n\n") }
}

#[async_trait]
impl Tool for Call {
    fn spec(&self) -> ToolSpec {
        arguments::spec::<Invocation>(CALL, "Call a tool that mcp_tools has shown.", false)
    }

    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        let Invocation { server, tool, .. } = arguments::parse(arguments)?;
        let handle = self.0.find(&server)?;
        if tool.is_empty() || !handle.filter.passes(&server, &tool) {
            return Err("There is no such tool, or it is switched off.".into());
        }
        Ok((handle.action(&tool), Wants::default()))
    }

    async fn call(&self, arguments: &str, context: &Context) -> Output {
        let called = async {
            let Invocation { server, tool, arguments } = arguments::parse(arguments)?;
            Ok(self.0.find(&server)?.call(&tool, arguments, context).await)
        };
        called.await.unwrap_or_else(|fault| Err(fault).into())
    }
}
