//! A section's JSON Schema, learned from how it deserialises, so that the two cannot differ.
//!
//! Each probe leads the section's `Deserialize` down one path, and stops it there with what it asked for.

use std::iter::once;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, IntoDeserializer, Visitor};
use serde_json::{Map, Value, json};

use crate::Section;

const DEEPEST: usize = 8;
/// Stands for any name in a map, or any item of a list.
const ANY: &str = "*";

#[derive(Debug, thiserror::Error)]
#[error("the probe has arrived")]
enum Asked {
    Plain(Value),
    Fields(&'static [&'static str]),
    Map,
    List,
}

impl de::Error for Asked {
    fn custom<T>(_: T) -> Self {
        Self::Plain(json!({}))
    }
}

pub(crate) fn of<S: Section>(path: &[&'static str]) -> Value {
    let below = |name| of::<S>(&[path, &[name]].concat());
    match S::deserialize(Probe(path)).err().filter(|_| path.len() < DEEPEST) {
        Some(Asked::Plain(schema)) => schema,
        Some(Asked::Fields(names)) => {
            let properties: Map<_, _> = names.iter().map(|name| ((*name).to_owned(), below(name))).collect();
            json!({"type": "object", "properties": properties})
        }
        Some(Asked::Map) => json!({"type": "object", "additionalProperties": below(ANY)}),
        Some(Asked::List) => json!({"type": "array", "items": below(ANY)}),
        None => json!({}),
    }
}

/// The part of a schema for a key, or `None` if there is no such key.
pub fn at<'a>(schema: &'a Value, names: &[&str]) -> Option<&'a Value> {
    names.iter().try_fold(schema, |node, name| match node.get("type") {
        None if node.get("enum").is_none() => Some(node),
        _ => node["properties"].get(name).or(node.get("additionalProperties")),
    })
}

#[derive(Clone, Copy)]
struct Probe<'a>(&'a [&'static str]);

impl Probe<'_> {
    fn enter<'de, V: Visitor<'de>>(self, visitor: V, here: Asked) -> Result<V::Value, Asked> {
        match (self.0.split_first(), here) {
            (None, here) => Err(here),
            (Some((_, rest)), Asked::List) => visitor.visit_seq(SeqDeserializer::new(once(Probe(rest)))),
            (Some((name, rest)), _) => visitor.visit_map(MapDeserializer::new(once((*name, Probe(rest))))),
        }
    }
}

impl IntoDeserializer<'_, Asked> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! plain {
    ($schema:tt: $($method:ident)*) => {
        $(fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Asked> {
            Err(Asked::Plain(json!($schema)))
        })*
    };
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Asked;

    plain!({}: deserialize_any);
    plain!({"type": "boolean"}: deserialize_bool);
    plain!({"type": "string"}: deserialize_str deserialize_string deserialize_char);
    plain!({"type": "number"}: deserialize_f32 deserialize_f64);
    plain!({"type": "integer"}: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    plain!({"type": "integer", "minimum": 0}: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    serde::forward_to_deserialize_any!(bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Asked> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
        self.enter(visitor, Asked::List)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Asked> {
        self.enter(visitor, Asked::Map)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Asked> {
        self.enter(visitor, Asked::Fields(fields))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, names: &[&str], _: V) -> Result<V::Value, Asked> {
        Err(Asked::Plain(json!({"enum": names})))
    }
}
