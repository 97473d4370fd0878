//! odek's tools as an MCP server, on a byte stream that `odek mcp` carries to and from its client.

mod lingering;

use std::sync::Arc;

use odek_core::{Outcome, ToolResult, ToolSpec};
use odek_runtime::Served;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::transport::IntoTransport;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::io::DuplexStream;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::lingering::Lingering;

struct Server {
    specs: Vec<ToolSpec>,
    /// Calls take turns, as a model's do. It is absent once the client has gone.
    served: Arc<Mutex<Option<Served>>>,
}

/// Returns when the input has ended and its calls are answered, or `stop` is cancelled, with nothing left running.
pub(crate) async fn serve(served: Served, stream: DuplexStream, stop: CancellationToken) {
    let (specs, served) = (served.specs(), Arc::new(Mutex::new(Some(served))));
    let transport = Lingering::new(IntoTransport::<RoleServer, _, _>::into_transport(stream));
    if let Ok(running) =
        (Server { specs, served: Arc::clone(&served) }).serve_with_ct(transport, stop.clone()).await
    {
        let _ = running.waiting().await;
    }
    stop.cancel();
    if let Some(served) = served.lock().await.take() {
        served.close().await.unwrap_or_else(|error| tracing::warn!("{error}"));
    }
}

fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("odek", odek_proto::VERSION))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |spec: &ToolSpec| {
            let schema = spec.parameters.as_object().cloned().unwrap_or_default();
            Tool::new(spec.name.clone(), spec.description.clone(), schema)
                .annotate(ToolAnnotations::new().read_only(spec.read_only))
        };
        Ok(ListToolsResult::with_all_items(self.specs.iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if self.specs.iter().all(|spec| spec.name != call.name) {
            return Err(ErrorData::invalid_params(format!("there is no tool `{}`", call.name), None));
        }
        let mut served = self.served.lock().await;
        let served = served
            .as_mut()
            .filter(|_| !context.ct.is_cancelled())
            .ok_or_else(|| internal("the call was cancelled"))?;
        let arguments = Value::from(call.arguments.unwrap_or_default()).to_string();
        let ToolResult { outcome, text, images, .. } =
            served.call(call.name.into(), arguments, &context.ct).await.map_err(internal)?;
        let images = images
            .into_iter()
            .map(|image| json!({"type": "image", "data": image.base64, "mimeType": image.media_type}));
        let content: Vec<_> = [json!({"type": "text", "text": text})].into_iter().chain(images).collect();
        let content = serde_json::from_value(content.into()).map_err(internal)?;
        Ok(if outcome == Outcome::Ok {
            CallToolResult::success(content)
        } else {
            CallToolResult::error(content)
        }
        .into())
    }
}
