//! The gate that every effect passes. It decides; it never acts.

mod argument;
mod class;
mod destinations;
mod finding;
mod gate;
mod guard;
mod leave;
mod mandate;
mod names;
mod permits;
mod places;
mod plain;
mod reasons;
mod redact;
mod removal;
mod review;
mod rules;
mod settings;
mod shell;
mod syntax;

pub use class::{Class, Verdict};
pub use destinations::Addresses;
pub use gate::{Decision, Gate, Scene};
pub use guard::{fence, injection_in, unfenced};
pub use mandate::Mandate;
pub use redact::{RedactedStream, Redactor, WEB_TOKEN_PREFIX};
pub use review::Review;
pub use settings::PolicySettings;
