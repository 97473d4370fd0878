use odek_proto::exact;
use odek_proto::v1::McpServer;

use super::table::table;

pub(crate) fn servers(servers: &[McpServer]) -> String {
    if servers.is_empty() {
        return "There are no MCP servers; `odek mcp add` adds one.".into();
    }
    let row = |server: &McpServer| {
        [
            exact(&server.name),
            server.file.clone(),
            if server.enabled { "yes" } else { "no" }.into(),
            exact(&server.target),
        ]
    };
    table(["Name", "In", "On", "Command or address"], servers.iter().map(row))
}
