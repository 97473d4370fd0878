//! What the sections that were read know, and where each of their values comes from.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::layers::Layers;
use crate::{Environment, SECRETS_FILE, Section, schema, tree};

#[derive(Clone, Default)]
pub struct Survey {
    /// By dotted key, each with its origin. They hold secrets.
    pub values: BTreeMap<String, (Value, String)>,
    pub schema: Value,
}

impl Survey {
    pub(crate) fn add<S: Section>(&mut self, layers: &Layers, unclaimed: &[String], client: &Environment) {
        tree::merge(&mut self.schema, &schema::of::<S>(&[]));
        for (key, value) in tree::leaves(&layers.tree) {
            if !unclaimed.iter().any(|other| tree::is_within(&key, other)) {
                let origin = match layers.origin_of(&key) {
                    name if name.starts_with("ODEK_") && client.get(name).is_none() => {
                        format!("{name} in {SECRETS_FILE}")
                    }
                    origin => origin.to_owned(),
                };
                self.values.insert(key, (value.clone(), origin));
            }
        }
    }
}
