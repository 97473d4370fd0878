//! The MCP client: servers that the daemon keeps warm, and their tools.

mod connection;
mod envelope;
mod error;
mod gateway;
mod http;
mod listing;
mod offer;
mod output;
mod pool;
mod process;
mod server;
mod settings;

pub use gateway::LOOKUP;
pub use listing::{Filter, is_tool_name};
pub use offer::{Offer, offer};
pub use pool::Pool;
pub use settings::McpSettings;

/// In the tool filters and a profile's toolsets, it stands for all tools of all servers.
pub const ALL: &str = "mcp";
