//! `odek mcp`: the servers in `config.json`, and odek's own tools for another program.

use odek_core::Header;
use odek_policy::Redactor;
use odek_runtime::{McpSettings, Presence, RunRequest, Served};
use odek_settings::edit::{self, Draft};
use odek_settings::{
    CONFIG_FILE, Environment, ProjectKey, ProjectRule, SECRETS_FILE, Section, filed_secrets,
};
use odek_store::Store;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{Caller, Service, ServiceError};

const KEY: &str = "mcp_servers";

pub struct ListedServer {
    pub name: String,
    /// Its command line, or its address without the path, which may be a password.
    pub target: String,
    pub is_enabled: bool,
    pub is_projects: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entries {
    mcp_servers: Map<String, Value>,
}

impl Section for Entries {
    const PROJECT: &'static [ProjectKey] = &[ProjectKey(KEY, ProjectRule::Apart)];
}

fn target(entry: &Value) -> String {
    if let Some(url) = entry["url"].as_str() {
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        let host = rest.split(['/', '?']).next().and_then(|authority| authority.rsplit('@').next());
        return format!("{scheme}://{}", host.unwrap_or(""));
    }
    let words = [&entry["command"]].into_iter().chain(entry["args"].as_array().into_iter().flatten());
    words.filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
}

/// A warning for each variable that the entry passes on and that has no value.
fn unset_variables(entry: &Value, environment: &Environment) -> Vec<String> {
    let values = entry["env"].as_object().into_iter().flat_map(Map::values);
    let passed = values.filter_map(|value| value.as_str()?.strip_prefix("${")?.split_once('}'));
    let names = passed.map(|(name, _)| name).chain(entry["token_env"].as_str());
    let unset = names.filter(|name| environment.get(name).is_none());
    unset.map(|name| format!("{name} is not set; put it in {SECRETS_FILE}")).collect()
}

impl Service {
    pub fn servers(&self, caller: Caller) -> Result<Vec<ListedServer>, ServiceError> {
        let directory = caller.directory.clone();
        let mut sources = self.sources(caller, &directory)?;
        let (both, redactor) = (
            [(sources.read::<Entries>()?, false), (sources.read_project()?, true)],
            Redactor::of(sources.secrets()),
        );
        let each = both.into_iter().flat_map(|(entries, is_projects)| {
            entries.mcp_servers.into_iter().map(move |entry| (entry, is_projects))
        });
        let listed = each.map(|((name, entry), is_projects)| ListedServer {
            name,
            target: redactor.redact(&target(&entry)).into_owned(),
            is_enabled: entry["enabled"] != false,
            is_projects,
        });
        Ok(listed.collect())
    }

    /// Returns what to warn of.
    pub fn add_server(&self, name: &str, entry: Value, caller: &Caller) -> Result<Vec<String>, ServiceError> {
        McpSettings::deserialize(json!({KEY: {name: entry}}))
            .map_err(|error| ServiceError::Server(error.to_string()))?;
        let warnings = unset_variables(&entry, &caller.environment.over(&filed_secrets(self.home.path())?));
        self.put_server(name, &entry, "exists; remove it first").map(|()| warnings)
    }

    pub fn remove_server(&self, name: &str) -> Result<(), ServiceError> {
        let refusal = format!("is not in {CONFIG_FILE}; `odek mcp list` shows those that are");
        self.put_server(name, &Value::Null, &refusal)?;
        self.runtime.stop_server(name);
        Ok(())
    }

    /// Adds one that is not there, or with a null removes one that is.
    fn put_server(&self, name: &str, entry: &Value, refusal: &str) -> Result<(), ServiceError> {
        let (_turn, path) = (edit::turn(), self.home.path().join(CONFIG_FILE));
        let draft = Draft::open(&path)?;
        match &draft.tree[KEY] {
            servers if !servers.is_null() && !servers.is_object() => {
                Err(ServiceError::Server(format!("list in {CONFIG_FILE} is not an object")))
            }
            servers if servers[name].is_null() == entry.is_null() => {
                Err(ServiceError::Server(format!("`{name}` {refusal}")))
            }
            _ => Ok(draft.with(&[KEY, name], entry)?.save()?),
        }
    }

    pub async fn serve_tools(&self, caller: Caller) -> Result<Served, ServiceError> {
        let (origin, workspace) = (odek_core::Origin("mcp".into()), caller.directory.clone());
        let sources = self.sources(caller, &workspace)?;
        let profile = sources.profile().map(|profile| profile.name.clone());
        let request = RunRequest {
            header: Header {
                id: Store::new_id(),
                origin,
                workspace,
                profile,
                temporary: true,
                ..Header::default()
            },
            is_new: true,
            message: None,
            refs: Vec::new(),
            sources,
            presence: Presence::Waiting,
            promoted: None,
            warnings: Vec::new(),
            more_tools: Vec::new(),
            lineage: Default::default(),
        };
        Ok(self.runtime.serve_tools(request).await?)
    }
}
