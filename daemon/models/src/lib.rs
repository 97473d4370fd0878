//! Model providers and their wire formats. No vendor's type leaves this crate.

mod assembly;
mod body;
mod catalog;
mod chain;
mod concessions;
mod credentials;
mod error;
mod exchange;
mod families;
mod http;
mod link;
mod local;
mod models;
mod quota;
mod refusal;
mod settings;
mod speech;
mod sse;
mod survey;
mod target;
mod tuning;
mod vendors;
mod verify;
mod wire;

pub use assembly::{Live, Progress, Sink};
pub use catalog::Listed;
pub use chain::{Answer, Chain, Setback};
pub use credentials::{Login, LoginError, Standing};
pub use error::{ModelError, SetupError};
pub use http::client_with;
pub use models::{Models, Opened, Setting};
pub use quota::Allowance;
pub use settings::ModelSettings;
pub use speech::{SpeechError, SpeechSettings};
pub use survey::{AccountQuota, Catalog};
pub use verify::Verdict;
