//! One session with a server, over its standard streams or HTTP.

use std::time::Duration;

use reqwest::Url;
use rmcp::model::{
    CallToolRequestParams, CancelledNotificationParam, ClientCapabilities, ClientConfig, ClientRequest,
    Implementation, JsonObject, ProtocolVersion, Request, RequestId,
};
use rmcp::service::{PeerRequestOptions, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{Peer, RoleClient, ServiceExt};
use serde_json::Value;
use tokio::sync::watch;

use crate::error::McpError;
use crate::http::{Http, redirects_within};
use crate::process::Process;
use crate::server::Launch;

const MOST_PAGES: usize = 100;
const PING_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    process: Option<Process>,
}

impl Connection {
    pub async fn open(launch: &Launch, alive: watch::Receiver<()>) -> Result<Self, McpError> {
        let own = Implementation::new("odek", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), own)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let most_bytes = launch.settings.max_response_bytes.get();
        if let Ok(url) = Url::parse(&launch.settings.url) {
            let http = Http {
                client: odek_models::client_with(&url, &launch.environment, |builder| {
                    builder.redirect(redirects_within(&url))
                })?,
                most_bytes,
            };
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
            config.auth_header = launch.token()?;
            let service = client.serve(StreamableHttpClientTransport::with_client(http, config)).await?;
            return Ok(Self { service, process: None });
        }
        let (process, output, input) = Process::start(launch, alive)?;
        match client.serve(AsyncRwTransport::new_client(output, input).with_max_line_length(most_bytes)).await
        {
            Ok(service) => Ok(Self { service, process: Some(process) }),
            Err(error) => Err(explain(error.into(), Some(&process)).await),
        }
    }

    pub fn is_open(&self) -> bool {
        !self.service.is_transport_closed()
    }

    pub async fn list(&self) -> Result<Vec<rmcp::model::Tool>, McpError> {
        Ok(self.service.list_all_tools_with_max_pages(MOST_PAGES).await?.items)
    }

    pub async fn call(
        &self,
        tool: &str,
        arguments: JsonObject,
        patience: Duration,
    ) -> Result<Value, McpError> {
        let call = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        match self.ask(ClientRequest::CallToolRequest(Request::new(call)), patience).await {
            Err(error) => Err(explain(error, self.process.as_ref()).await),
            answer => answer,
        }
    }

    /// Tells a slow call from a hung server.
    pub async fn answers_ping(&self) -> bool {
        let answer = self.ask(ClientRequest::PingRequest(Default::default()), PING_PATIENCE).await;
        matches!(answer, Ok(_) | Err(McpError::Refused(_)))
    }

    /// When its time is up or the future is dropped, the server is told to stop.
    async fn ask(&self, request: ClientRequest, patience: Duration) -> Result<Value, McpError> {
        let asked = async {
            let options = PeerRequestOptions::with_timeout(patience);
            let sent = self.service.send_request_with_option(request, options).await?;
            let mut awaited = Awaited { peer: sent.peer.clone(), id: Some(sent.id.clone()) };
            let answer = sent.await_response().await;
            awaited.id = None;
            answer
        };
        // rmcp's clock starts only once the request is queued, and a server that reads nothing fills the queue.
        let answer = tokio::time::timeout(patience + PING_PATIENCE, asked).await;
        let answer = answer.map_err(|_| McpError::TimedOut(patience.as_secs()))??;
        Ok(serde_json::to_value(answer).unwrap_or_default())
    }
}

/// Cancels a request that nobody waits for any more, which rmcp does only after a timeout.
struct Awaited {
    peer: Peer<RoleClient>,
    id: Option<RequestId>,
}

impl Drop for Awaited {
    fn drop(&mut self) {
        let (Some(id), Ok(runtime)) = (self.id.take(), tokio::runtime::Handle::try_current()) else { return };
        let notice = CancelledNotificationParam::new(Some(id), Some("the call was cancelled".into()));
        let peer = self.peer.clone();
        runtime.spawn(async move { peer.notify_cancelled(notice).await });
    }
}

/// A server that has died usually says why on its standard error.
async fn explain(mut error: McpError, process: Option<&Process>) -> McpError {
    if let (McpError::Handshake(cause) | McpError::Lost(cause), Some(process)) = (&mut error, process) {
        let words = process.last_words().await;
        cause.extend((!words.is_empty()).then(|| format!("; it last wrote: {words}")));
    }
    error
}
