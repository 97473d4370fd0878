//! Switching tools on and off for every later run, in `tools.disabled` of `config.json`.

use odek_runtime::RunError;
use odek_settings::edit::{self, Draft};
use odek_settings::{CONFIG_FILE, EnvKey, EnvKind, Section};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Caller, Service, ServiceError};

#[derive(Serialize)]
pub struct ToolSwitch {
    pub name: &'static str,
    pub toolset: &'static str,
    pub enabled: bool,
    /// It is off by a flag, a variable, a profile or `tools.enabled`, which no switch overrules.
    pub locked: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Offered {
    tools: Lists,
    toolsets: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lists {
    enabled: Option<Vec<String>>,
    disabled: Vec<String>,
}

impl Section for Offered {
    const ENV: &'static [EnvKey] = &[
        EnvKey("ODEK_TOOLS_ENABLED", "tools.enabled", EnvKind::List),
        EnvKey("ODEK_TOOLS_DISABLED", "tools.disabled", EnvKind::AddList),
    ];
}

fn is_spelt(listed: &str, name: &str) -> bool {
    listed.trim().eq_ignore_ascii_case(name)
}

fn disabled_in(config: &Value) -> Vec<&str> {
    config["tools"]["disabled"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

impl Service {
    pub fn tool_switches(&self, caller: Caller) -> Result<Vec<ToolSwitch>, ServiceError> {
        let Offered { tools, toolsets } = self.sources(caller, self.home.path())?.read()?;
        let config = Draft::open(&self.home.path().join(CONFIG_FILE))?.tree;
        let has = |names: &[String], name| names.iter().any(|listed| is_spelt(listed, name));
        let switches = odek_runtime::tools_by_set().map(|(toolset, name)| {
            let is_allowed = tools.enabled.as_ref().is_none_or(|names| has(names, name))
                && (toolset == "chat" || toolsets.as_ref().is_none_or(|sets| has(sets, toolset)))
                && !(odek_tools::BACKGROUND.contains(&name) && has(&tools.disabled, "shell"));
            let enabled = is_allowed && !has(&tools.disabled, name);
            let is_switched_off = disabled_in(&config).iter().any(|listed| is_spelt(listed, name));
            ToolSwitch { name, toolset, enabled, locked: !is_allowed || !(enabled || is_switched_off) }
        });
        Ok(switches.collect())
    }

    /// Fails if no run could have a tool of that name.
    pub fn require_tool(name: &str) -> Result<(), ServiceError> {
        let known: Vec<_> = odek_runtime::tools_by_set().map(|(_, name)| name).collect();
        if !known.iter().any(|known| is_spelt(name, known)) {
            return Err(RunError::UnknownTool { name: name.into(), known: known.join(", ") }.into());
        }
        Ok(())
    }

    pub fn switch_tool(&self, name: &str, is_on: bool) -> Result<(), ServiceError> {
        Self::require_tool(name)?;
        let (_turn, path) = (edit::turn(), self.home.path().join(CONFIG_FILE));
        let draft = Draft::open(&path)?;
        let others = disabled_in(&draft.tree).into_iter().filter(|listed| !is_spelt(listed, name));
        let disabled = others.chain((!is_on).then_some(name)).collect();
        Ok(draft.with(&["tools", "disabled"], &disabled)?.save()?)
    }
}
