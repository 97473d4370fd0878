//! The odek.v1 gRPC services and where their socket is.

mod duration;
mod exact;
mod home;
pub mod release;

pub use duration::seconds;
pub use exact::exact;
pub use home::{Home, SocketPath, is_own};

#[allow(clippy::large_enum_variant, reason = "generated code")]
pub mod v1 {
    tonic::include_proto!("odek.v1");
}

/// The services' descriptors, for reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The header in which a client states its version, and a daemon that refuses it states its own.
pub const VERSION_HEADER: &str = "odek-version";
/// Names the profile in a caller's environment.
pub const PROFILE_VARIABLE: &str = "ODEK_PROFILE";
/// The line that a starting daemon prints once it listens.
pub const READY: &str = "ready";
/// The line that it prints instead when another daemon has the home.
pub const ALREADY_RUNNING: &str = "already running";

/// The most that the attachments of one request may hold, each and together.
pub const MAX_ATTACHMENT_BYTES: usize = 5 << 20;
pub const MAX_ATTACHED_BYTES: usize = 10 << 20;
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
