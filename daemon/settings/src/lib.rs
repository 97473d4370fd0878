//! Layered settings and secrets.
//!
//! This crate knows no setting by name: each crate declares its own as a [`Section`].

mod environment;
mod error;
mod expand;
pub mod ignoring;
mod layers;
pub mod profile;
mod secrets_file;
mod section;
mod sources;
pub mod stored;
pub mod text;
pub mod travel;
pub mod tree;

pub use environment::{Environment, is_secret_name};
pub use error::SettingsError;
pub use section::{EnvKey, EnvKind, ProjectKey, ProjectRule, Section};
pub use sources::{CONFIG_FILE, PROJECT_FILE, SECRETS_FILE, Sources, filed_secrets};
