//! Lays each source of settings over those below it, for one section.

use serde_json::Value;

use crate::{EnvKey, EnvKind, Environment, ProjectKey, ProjectRule, Section, SettingsError, tree};

/// The merged tree, and which source last set each key.
pub struct Layers {
    pub tree: Value,
    origins: Vec<(String, String)>,
    /// Lists that each layer adds to.
    additive: Vec<&'static str>,
    tied: &'static [(&'static str, &'static [&'static str])],
}

impl Layers {
    pub fn new<S: Section>() -> Self {
        let additive =
            S::ENV.iter().filter(|key| matches!(key.2, EnvKind::AddList)).map(|key| key.1).collect();
        Self { tree: Value::Object(serde_json::Map::new()), origins: Vec::new(), additive, tied: S::TIED }
    }

    pub fn origin_of(&self, key: &str) -> &str {
        let related = |(set, _): &&(String, String)| tree::is_within(key, set) || tree::is_within(set, key);
        self.origins.iter().rfind(related).map_or("the settings", |(_, origin)| origin)
    }

    pub fn add_trusted(&mut self, upper: &Value, origin: &str) {
        for (key, dependents) in self.tied {
            let [old, new] =
                [&self.tree, upper].map(|layer| tree::get(layer, key).filter(|value| *value != ""));
            if old.zip(new).is_some_and(|(old, new)| old != new) {
                dependents
                    .iter()
                    .for_each(|name| drop(self.tree.as_object_mut().and_then(|root| root.remove(*name))));
            }
        }
        let lists: Vec<_> = self
            .additive
            .iter()
            .filter_map(|key| Some((*key, self.joined(key, tree::get(upper, key)?))))
            .collect();
        tree::merge(&mut self.tree, upper);
        for (key, list) in lists {
            tree::set(&mut self.tree, key, list);
        }
        self.origins.extend(tree::leaves(upper).into_iter().map(|(key, _)| (key, origin.to_owned())));
    }

    pub fn add_variables(&mut self, keys: &[EnvKey], environment: &Environment) -> Result<(), SettingsError> {
        for &EnvKey(name, key, kind) in keys {
            let Some(text) = environment.get(name) else { continue };
            let refuse = |expected| SettingsError::Variable { name, value: text.to_owned(), expected };
            self.add_one(key, variable_value(text, kind).map_err(refuse)?, name);
        }
        Ok(())
    }

    /// Returns the keys with which the project tried to loosen something.
    pub fn add_project<'a>(
        &mut self,
        keys: impl Iterator<Item = &'a ProjectKey>,
        project: &Value,
        origin: &str,
    ) -> Vec<&'static str> {
        let mut refused = Vec::new();
        for &ProjectKey(key, rule) in keys {
            let Some(value) = tree::get(project, key) else { continue };
            if loosens(rule, tree::get(&self.tree, key), value) {
                refused.push(key);
            } else if matches!(rule, ProjectRule::Add) {
                self.add_one(key, self.joined(key, value), origin);
            } else {
                self.add_one(key, value.clone(), origin);
            }
        }
        refused
    }

    fn add_one(&mut self, key: &str, value: Value, origin: &str) {
        let mut upper = Value::Null;
        tree::set(&mut upper, key, value);
        self.add_trusted(&upper, origin);
    }

    /// The list at `key` with `upper`'s items added. Anything but a list is left for the section to refuse.
    fn joined(&self, key: &str, upper: &Value) -> Value {
        match (tree::get(&self.tree, key), upper) {
            (Some(Value::Array(lower)), Value::Array(added)) => {
                lower.iter().chain(added.iter().filter(|item| !lower.contains(item))).cloned().collect()
            }
            (Some(faulty), Value::Array(_)) => faulty.clone(),
            _ => upper.clone(),
        }
    }
}

fn loosens(rule: ProjectRule, current: Option<&Value>, wanted: &Value) -> bool {
    match rule {
        ProjectRule::Any | ProjectRule::Add | ProjectRule::Approved | ProjectRule::Apart => false,
        ProjectRule::OnlyTrue => *wanted == Value::Bool(false),
        ProjectRule::Lower(default) => {
            let limit = |number: f64| if number == 0.0 { f64::INFINITY } else { number };
            let current = current.and_then(Value::as_f64).unwrap_or(default);
            wanted.as_f64().is_some_and(|wanted| limit(wanted) > limit(current))
        }
    }
}

fn variable_value(text: &str, kind: EnvKind) -> Result<Value, &'static str> {
    let switch = || match text.trim().to_ascii_lowercase().as_str() {
        "1" | "t" | "true" | "yes" | "on" => Ok(true),
        "0" | "f" | "false" | "no" | "off" => Ok(false),
        _ => Err("true or false"),
    };
    Ok(match kind {
        EnvKind::Text => text.into(),
        EnvKind::Bool => switch()?.into(),
        EnvKind::Number => Value::Number(text.trim().parse().map_err(|_| "a number")?),
        EnvKind::List | EnvKind::AddList => {
            text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
        }
    })
}
