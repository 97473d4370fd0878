//! One server: connected when it is needed, again when it has failed, and let go when it is idle.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use odek_settings::Environment;
use rmcp::model::JsonObject;
use serde_json::Value;
use tokio::sync::watch;

use crate::connection::Connection;
use crate::error::McpError;
use crate::listing::{self, Listed};
use crate::settings::ServerSettings;

const IDLE: Duration = Duration::from_mins(30);
const FRESH: Duration = Duration::from_mins(1);
/// All that a server gets of a run's environment, besides the proxy variables.
const INHERITED: &[&str] =
    &["PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"];

/// All that it takes to connect.
pub(crate) struct Launch {
    pub settings: ServerSettings,
    pub directory: PathBuf,
    pub environment: Environment,
    token: Option<String>,
}

impl Launch {
    pub fn new(settings: ServerSettings, directory: PathBuf, environment: &Environment) -> Self {
        let is_inherited = |name: &str| INHERITED.contains(&name) || name.to_lowercase().ends_with("_proxy");
        Self {
            token: environment.get(&settings.token_env).map(str::to_owned),
            environment: environment.iter().filter(|(name, _)| is_inherited(name)).collect(),
            settings,
            directory,
        }
    }

    pub fn token(&self) -> Result<Option<String>, McpError> {
        let name = &self.settings.token_env;
        if self.token.is_none() && !name.is_empty() {
            Err(McpError::NoToken(name.clone()))
        } else {
            Ok(self.token.clone())
        }
    }

    /// Runs from different shells share a server, so the rest of the environment does not count.
    pub fn is_like(&self, other: &Self) -> bool {
        self.settings == other.settings && self.token == other.token
    }
}

pub(crate) struct Server {
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
    known: Mutex<Known>,
    alive: watch::Sender<()>,
}

#[derive(Default)]
struct Known {
    /// It outlasts the connection, so that an outage does not change the prompt.
    tools: Option<Arc<[Listed]>>,
    asked: Option<Instant>,
    fault: Option<String>,
    used: Option<Instant>,
}

impl Server {
    pub fn new(alive: watch::Sender<()>) -> Arc<Self> {
        Arc::new(Self { connection: Default::default(), known: Mutex::default(), alive })
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn close(&self) {
        self.connection.lock().await.take();
    }

    /// Its tools for a run's prompt, or why they are not known. A server that has failed holds up no further run.
    pub async fn tools(
        self: &Arc<Self>,
        launch: &Arc<Launch>,
        patience: Duration,
    ) -> Result<Arc<[Listed]>, String> {
        let (tools, fault, is_due, is_first) = {
            let mut known = self.known();
            let (is_first, is_due) =
                (known.asked.is_none(), known.asked.is_none_or(|at| at.elapsed() > FRESH));
            known.asked = if is_due { Some(Instant::now()) } else { known.asked };
            (known.tools.clone(), known.fault.clone(), is_due, is_first)
        };
        if !is_first && (tools.is_some() || fault.is_some()) {
            let is_warm = self.connection.try_lock().is_ok_and(|connection| connection.is_some());
            if is_due && (is_warm || tools.is_none()) {
                self.list_aside(launch);
            }
            return tools.ok_or_else(|| fault.unwrap_or_default());
        }
        if let Ok(Ok(listed)) = tokio::time::timeout(patience, self.list_aside(launch)).await {
            return listed.map_err(|error| error.to_string());
        }
        Err(self.known().fault.insert("it is still starting".into()).clone())
    }

    fn list_aside(
        self: &Arc<Self>,
        launch: &Arc<Launch>,
    ) -> tokio::task::JoinHandle<Result<Arc<[Listed]>, McpError>> {
        let (this, launch) = (Arc::clone(self), Arc::clone(launch));
        tokio::spawn(async move { this.list(&launch).await })
    }

    pub async fn list(self: &Arc<Self>, launch: &Launch) -> Result<Arc<[Listed]>, McpError> {
        let listed = async {
            let connection = self.connect(launch).await?;
            let tools = in_time(launch, connection.list()).await;
            self.settle(&connection, tools).await
        };
        let listed = listed.await.map(listing::describe);
        let mut known = self.known();
        known.fault = listed.as_ref().err().map(McpError::to_string);
        known.tools = listed.as_ref().ok().cloned().or(known.tools.take());
        listed
    }

    /// A call that fails is never repeated, since it may have had its effect.
    pub async fn call(
        self: &Arc<Self>,
        launch: &Launch,
        tool: &str,
        arguments: JsonObject,
    ) -> Result<Value, McpError> {
        let connection = self.connect(launch).await?;
        let answer = connection.call(tool, arguments, launch.settings.timeout()).await;
        self.settle(&connection, answer).await
    }

    async fn connect(self: &Arc<Self>, launch: &Launch) -> Result<Arc<Connection>, McpError> {
        self.known().used = Some(Instant::now());
        let connected = async {
            let mut current = self.connection.lock().await;
            if let Some(open) = current.take_if(|connection| connection.is_open()) {
                return Ok(Arc::clone(current.insert(open)));
            }
            *current = None;
            let opened = Arc::new(Box::pin(Connection::open(launch, self.alive.subscribe())).await?);
            tokio::spawn(close_when_idle(Arc::downgrade(self), Arc::downgrade(&opened)));
            Ok(Arc::clone(current.insert(opened)))
        };
        in_time(launch, connected).await
    }

    /// Gives up a connection that the outcome shows to be of no more use.
    async fn settle<T>(
        &self,
        connection: &Arc<Connection>,
        outcome: Result<T, McpError>,
    ) -> Result<T, McpError> {
        let is_sound = match &outcome {
            Ok(_) | Err(McpError::Refused(_)) => true,
            Err(McpError::TimedOut(_)) => connection.answers_ping().await,
            Err(_) => false,
        };
        if !is_sound {
            self.connection.lock().await.take_if(|current| Arc::ptr_eq(current, connection));
        }
        outcome
    }
}

async fn in_time<T>(launch: &Launch, work: impl Future<Output = Result<T, McpError>>) -> Result<T, McpError> {
    let patience = launch.settings.timeout();
    tokio::time::timeout(patience, work).await.map_err(|_| McpError::TimedOut(patience.as_secs()))?
}

/// A call in flight has its own hold on the connection, and so outlasts this.
async fn close_when_idle(server: Weak<Server>, connection: Weak<Connection>) {
    let mut left = IDLE;
    loop {
        tokio::time::sleep(left).await;
        let Some(server) = server.upgrade().filter(|_| connection.strong_count() > 0) else { return };
        left = IDLE.saturating_sub(server.known().used.map_or(IDLE, |at| at.elapsed()));
        if left.is_zero() {
            return server.close().await;
        }
    }
}
