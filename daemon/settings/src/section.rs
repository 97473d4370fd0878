//! How a crate declares the settings that it owns.

use serde::de::DeserializeOwned;

/// A typed view of the settings tree. It is deserialised from the tree's root, so its fields are
/// top-level keys of `config.json`; keys that it does not name belong to other sections.
pub trait Section: DeserializeOwned {
    /// The `ODEK_*` variables that set this section's keys.
    const ENV: &'static [EnvKey] = &[];
    /// The keys that an untrusted `./odek.json` may set. It can set no others.
    const PROJECT: &'static [ProjectKey] = &[];
    /// Top-level keys, each with those that mean nothing without it. A layer that changes the
    /// first discards the others from the layers below.
    const TIED: &'static [(&'static str, &'static [&'static str])] = &[];
}

/// A variable, the dotted key that it sets, and how its text is read.
pub struct EnvKey(pub &'static str, pub &'static str, pub EnvKind);

#[derive(Clone, Copy)]
pub enum EnvKind {
    Text,
    Bool,
    Number,
    /// Comma-separated; replaces the lower layers' list.
    List,
    /// Comma-separated; adds to the lower layers' list.
    AddList,
}

/// A dotted key and what a project may do to it.
pub struct ProjectKey(pub &'static str, pub ProjectRule);

#[derive(Clone, Copy)]
pub enum ProjectRule {
    Any,
    /// A number that may only go down. Carries the default, where 0 means no limit.
    Lower(f64),
    /// A switch that may only be turned on.
    OnlyTrue,
    /// A list that may only grow.
    Add,
    /// Any value, once the user has approved it.
    Approved,
    /// It is not laid over the owner's settings, but read by itself.
    Apart,
}
