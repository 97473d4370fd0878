use futures_util::{StreamExt, stream};
use odek_proto::v1::mcp_server::Mcp;
use odek_proto::v1::{self, Empty, McpAdded, McpEntry, McpInput, McpOutput, McpServers, RunSelector};
use odek_settings::{CONFIG_FILE, PROJECT_FILE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::{Request, Response, Status, Streaming};

use super::{Answer, Handlers, Streamed, convert};

const PIECE_BYTES: usize = 64 << 10;
const MOST_LINE_BYTES: usize = 16 << 20;

#[tonic::async_trait]
impl Mcp for Handlers {
    type ServeStream = Streamed<McpOutput>;

    async fn list(&self, request: Request<v1::Caller>) -> Answer<McpServers> {
        let listed = self
            .service
            .servers(convert::caller(Some(request.into_inner()), None)?)
            .map_err(convert::status)?;
        let servers = listed.into_iter().map(|server| v1::McpServer {
            name: server.name,
            target: server.target,
            enabled: server.is_enabled,
            file: if server.is_projects { PROJECT_FILE } else { CONFIG_FILE }.into(),
        });
        Ok(Response::new(McpServers { servers: servers.collect() }))
    }

    async fn add(&self, request: Request<McpEntry>) -> Answer<McpAdded> {
        let McpEntry { name, settings, caller } = request.into_inner();
        let entry =
            serde_json::from_str(&settings).map_err(|error| Status::invalid_argument(error.to_string()))?;
        let added = self.service.add_server(&name, entry, &convert::caller(caller, None)?);
        Ok(Response::new(McpAdded { warnings: added.map_err(convert::status)? }))
    }

    async fn remove(&self, request: Request<McpEntry>) -> Answer<Empty> {
        self.service
            .remove_server(&request.get_ref().name)
            .map(|()| Response::new(Empty {}))
            .map_err(convert::status)
    }

    async fn serve(&self, request: Request<Streaming<McpInput>>) -> Answer<Self::ServeStream> {
        let mut input = request.into_inner();
        let RunSelector { caller, options, .. } =
            input.message().await?.and_then(|first| first.seat).unwrap_or_default();
        let mut served =
            self.service.serve_tools(convert::caller(caller, options)?).await.map_err(convert::status)?;
        let ((near, far), stop) =
            (tokio::io::duplex(PIECE_BYTES), self.service.runtime().stopping().child_token());
        let ((reader, mut writer), warnings) = (tokio::io::split(near), std::mem::take(&mut served.warnings));
        tokio::spawn(crate::mcp::serve(served, far, stop.clone()));
        tokio::spawn(async move {
            let mut unended = 0;
            while let Ok(Some(McpInput { data, .. })) = input.message().await {
                unended = data.iter().rev().position(|byte| *byte == b'\n').unwrap_or(unended + data.len());
                if unended > MOST_LINE_BYTES || writer.write_all(&data).await.is_err() {
                    break;
                }
            }
            writer.shutdown().await
        });
        let output = stream::unfold((reader, stop.drop_guard()), async |(mut reader, guard)| {
            let mut data = Vec::with_capacity(PIECE_BYTES);
            reader.read_buf(&mut data).await.ok().filter(|length| *length > 0)?;
            Some((Ok(McpOutput { data, warnings: Vec::new() }), (reader, guard)))
        });
        Ok(Response::new(stream::iter([Ok(McpOutput { data: Vec::new(), warnings })]).chain(output).boxed()))
    }
}
