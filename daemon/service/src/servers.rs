//! `odek mcp`: the servers in `config.json`, and odek's own tools for another program.

use std::io::{self, Write};
use std::path::Path;

use odek_core::Header;
use odek_policy::Redactor;
use odek_runtime::{McpSettings, Presence, RunRequest, Served};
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
        self.edit_servers(|servers| match servers.insert(name.into(), entry) {
            Some(_) => Err(format!("`{name}` exists; remove it first")),
            None => Ok(()),
        })?;
        Ok(warnings)
    }

    pub fn remove_server(&self, name: &str) -> Result<(), ServiceError> {
        self.edit_servers(|servers| {
            servers
                .shift_remove(name)
                .map(drop)
                .ok_or(format!("`{name}` is not in {CONFIG_FILE}; `odek mcp list` shows those that are"))
        })?;
        self.runtime.stop_server(name);
        Ok(())
    }

    /// The file is read as it was written, so that no `${VARIABLE}` is replaced by its value.
    fn edit_servers(
        &self,
        edit: impl FnOnce(&mut Map<String, Value>) -> Result<(), String>,
    ) -> Result<(), ServiceError> {
        let path = self.home.path().join(CONFIG_FILE);
        // It is often a link into a folder of dotfiles.
        let path = path.canonicalize().unwrap_or(path);
        let failed = |source| ServiceError::Write { path: path.clone(), source };
        let mut config = read(&path).map_err(failed)?;
        let servers = config.entry(KEY).or_insert_with(|| json!({})).as_object_mut();
        servers
            .ok_or(format!("list in {CONFIG_FILE} is not an object"))
            .and_then(edit)
            .map_err(ServiceError::Server)?;
        write(&path, &config.into()).map_err(failed)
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

pub(crate) fn read(path: &Path) -> io::Result<Map<String, Value>> {
    let text = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        bytes => odek_settings::text::decode(&bytes?).map_err(io::Error::other)?,
    };
    if text.trim().is_empty() { Ok(Map::new()) } else { Ok(serde_json::from_str(&text)?) }
}

pub(crate) fn write(path: &Path, config: &Value) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
    writeln!(file, "{config:#}")?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}
