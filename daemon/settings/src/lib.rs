//! Layered settings and secrets.
//!
//! This crate knows no setting by name: each crate declares its own as a [`Section`].

pub mod edit;
mod environment;
mod error;
mod expand;
mod files;
pub mod ignoring;
pub mod json;
mod layers;
pub mod profile;
pub mod schema;
pub mod secrets_file;
mod section;
pub mod shared_home;
mod sources;
pub mod stored;
mod survey;
pub mod text;
pub mod travel;
pub mod tree;

pub use environment::{Environment, is_secret_name};
pub use error::SettingsError;
pub use files::{MAX_FILE_BYTES, filed_secrets};
pub use section::{EnvKey, EnvKind, ProjectKey, ProjectRule, Section};
pub use sources::{CONFIG_FILE, PROJECT_FILE, SECRETS_FILE, Sources};
pub use survey::Survey;
