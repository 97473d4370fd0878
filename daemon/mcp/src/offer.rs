//! The servers of one run. A small one's tools are in the prompt, and the others' behind the gateway.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use odek_core::{Action, McpCall, ToolSpec, Wants};
use odek_settings::{Environment, Sources};
use odek_tools::{Context, Output, Tool};
use rmcp::model::JsonObject;

use crate::error::McpError;
use crate::listing::{Filter, Listed};
use crate::pool::Owner;
use crate::server::{Launch, Server};
use crate::settings::ServerSettings;
use crate::{McpSettings, Pool, gateway, output};

/// For the tools of all servers together.
const PROMPT_BYTES: usize = 6 << 10;
const START_PATIENCE: Duration = Duration::from_secs(5);
const APPROVAL_VARIABLE: &str = "ODEK_APPROVE_MCP";

#[derive(Default)]
pub struct Offer {
    /// Their descriptions are the servers' own words.
    pub direct: Vec<Arc<dyn Tool>>,
    pub gateway: Vec<Arc<dyn Tool>>,
    pub warnings: Vec<String>,
}

/// A server as one run may use it.
#[derive(Clone)]
pub(crate) struct Handle {
    pub name: String,
    pub filter: Arc<Filter>,
    server: Arc<Server>,
    launch: Arc<Launch>,
    /// What the user must agree to before it is started.
    pub consent: Option<String>,
}

pub async fn offer(
    pool: &Pool,
    settings: McpSettings,
    sources: &Sources,
    workspace: &Path,
    filter: Filter,
) -> Offer {
    let warnings = filter.unknown_servers(settings.own.keys().chain(settings.project.keys()));
    let handles = handles(pool, settings, sources, workspace, filter);
    let lists = join_all(handles.iter().map(Handle::tools)).await;
    let (mut offer, mut hidden, mut room) =
        (Offer { warnings, ..Offer::default() }, Vec::new(), PROMPT_BYTES);
    for (handle, tools) in handles.into_iter().zip(lists) {
        offer
            .warnings
            .extend(tools.iter().flatten().flat_map(|all| handle.filter.unmatched(&handle.name, all)));
        let tools = tools.map(|all| all.map(|all| handle.filtered(&all))).unwrap_or_else(|fault| {
            offer.warnings.push(format!("the MCP server `{}` is not ready: {fault}", handle.name));
            None
        });
        let specs: Vec<_> = tools.iter().flatten().map(|tool| tool.spec(&handle.name)).collect();
        let bytes = serde_json::to_vec(&specs).map_or(usize::MAX, |json| json.len());
        let Some(tools) = tools.filter(|_| bytes <= room) else {
            hidden.push(handle);
            continue;
        };
        room -= bytes;
        let direct = |(tool, spec): (Listed, _)| {
            Arc::new(Direct { handle: handle.clone(), tool: tool.name, spec }) as _
        };
        offer.direct.extend(tools.into_iter().zip(specs).map(direct));
    }
    Offer { gateway: gateway::tools(hidden), ..offer }
}

fn handles(
    pool: &Pool,
    settings: McpSettings,
    sources: &Sources,
    workspace: &Path,
    filter: Filter,
) -> Vec<Handle> {
    let (environment, filter): (&Environment, _) = (sources.environment(), Arc::new(filter));
    let handle = |owner: Owner, directory: &Path, name: String, settings: ServerSettings, consent| {
        let launch = Arc::new(Launch::new(settings, directory.into(), environment));
        let server = pool.server((owner, name.clone()), &launch);
        Handle { name, filter: Arc::clone(&filter), server, launch, consent }
    };
    // The owner's servers serve every workspace, so they run in none.
    let home = environment.get("HOME").map(Path::new).filter(|home| home.is_dir()).unwrap_or(Path::new("/"));
    let own = settings
        .own
        .into_iter()
        .map(|(name, server)| handle(Owner::profile(sources), home, name, server, None));
    let is_approved = matches!(environment.get(APPROVAL_VARIABLE), Some("1" | "true"));
    let project = settings.project.into_iter().map(|(name, server)| {
        let consent = format!("MCP server {name} {}", serde_json::json!(server));
        handle(Owner::Project(workspace.into()), workspace, name, server, (!is_approved).then_some(consent))
    });
    own.chain(project).filter(|handle| filter.passes_any(&handle.name)).collect()
}

impl Handle {
    /// `None` if it may not be started to find out.
    async fn tools(&self) -> Result<Option<Vec<Listed>>, String> {
        if self.consent.is_some() {
            return Ok(None);
        }
        Ok(Some(self.server.tools(&self.launch, START_PATIENCE).await?.to_vec()))
    }

    fn filtered(&self, tools: &[Listed]) -> Vec<Listed> {
        tools.iter().filter(|tool| self.filter.passes(&self.name, &tool.name)).cloned().collect()
    }

    pub async fn list(&self) -> Result<Vec<Listed>, String> {
        Ok(self.filtered(&self.server.list(&self.launch).await.map_err(|error| self.failed(&error))?))
    }

    pub fn action(&self, tool: &str) -> Action {
        Action::Mcp(McpCall {
            server: self.name.clone(),
            tool: tool.into(),
            consent: self.consent.clone(),
            is_trusted: self.launch.settings.auto_approve,
        })
    }

    pub async fn call(&self, tool: &str, arguments: JsonObject, context: &Context) -> Output {
        match self.server.call(&self.launch, tool, arguments).await {
            Ok(result) => output::output(&result, tool, &self.launch.settings, context).await,
            Err(error) => Err(self.failed(&error)).into(),
        }
    }

    fn failed(&self, error: &McpError) -> String {
        format!("The MCP server `{}` failed: {error}", self.name)
    }
}

struct Direct {
    handle: Handle,
    tool: String,
    spec: ToolSpec,
}

#[async_trait]
impl Tool for Direct {
    fn spec(&self) -> ToolSpec {
        self.spec.clone()
    }

    fn action(&self, _: &str) -> Result<(Action, Wants), String> {
        Ok((self.handle.action(&self.tool), Wants::default()))
    }

    async fn call(&self, arguments: &str, context: &Context) -> Output {
        match serde_json::from_str(arguments) {
            Ok(arguments) => self.handle.call(&self.tool, arguments, context).await,
            Err(error) => Err(format!("The arguments are not a JSON object: {error}")).into(),
        }
    }
}
