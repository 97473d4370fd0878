//! Typed arguments: their schema for the model, and reading what it sends.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use odek_core::ToolSpec;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub fn spec<T: JsonSchema + 'static>(name: &str, description: &str, read_only: bool) -> ToolSpec {
    ToolSpec { name: name.into(), description: description.into(), parameters: schema::<T>(), read_only }
}

/// The derived schema, cut down to the keywords that every provider accepts.
pub fn schema<T: JsonSchema + 'static>() -> Arc<Value> {
    static DERIVED: Mutex<BTreeMap<TypeId, Arc<Value>>> = Mutex::new(BTreeMap::new());
    let mut derived = DERIVED.lock().unwrap_or_else(PoisonError::into_inner);
    Arc::clone(derived.entry(TypeId::of::<T>()).or_insert_with(|| derive::<T>().into()))
}

fn derive<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let derived = settings.into_generator().into_root_schema_for::<T>().to_value();
    let properties = derived["properties"].as_object().into_iter().flatten();
    let properties: Map<_, _> = properties.map(|(name, property)| (name.clone(), trim(property))).collect();
    let mut schema = json!({"type": "object", "properties": properties});
    derived.get("required").into_iter().for_each(|names| schema["required"] = names.clone());
    schema
}

fn trim(property: &Value) -> Value {
    // An `Option` is derived as its type or null; being optional says enough.
    let kind = property["type"].get(0).unwrap_or(&property["type"]);
    let extras =
        ["enum", "items", "description"].into_iter().filter_map(|key| Some((key, property.get(key)?)));
    [("type", kind)].into_iter().chain(extras).map(|(key, value)| (key, value.clone())).collect()
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let mut fields: Map<String, Value> = serde_json::from_str(text)
        .map_err(|error| format!("The arguments are not a JSON object: {error}"))?;
    // Many models write null for an argument that they mean to leave out.
    fields.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| format!("Bad arguments: {error}"))
}

/// A count that the model may leave out. Asking for too many gets the most, and the result says so.
pub fn count(asked: Option<usize>, default: usize, most: usize) -> usize {
    asked.filter(|asked| *asked > 0).unwrap_or(default).min(most)
}
