//! Opening and closing the site, by command or because the settings say so.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use odek_core::Origin;
use odek_loops::Loops;
use odek_service::{Caller, Service, ServiceError};
use odek_settings::tree;
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use crate::credentials::Token;
use crate::events::Hubs;
use crate::listener::Listening;
use crate::log::Log;
use crate::metrics::Counters;
use crate::rates::Rates;
use crate::settings::{Network, SiteSettings};

/// How soon an edit of the settings is noticed.
const ROUND: Duration = Duration::from_secs(20);

/// What is wrong with the other surfaces.
pub type Troubles = Box<dyn Fn() -> Vec<String> + Send + Sync>;

pub struct Site {
    service: Arc<Service>,
    loops: Arc<Loops>,
    troubles: Arc<Troubles>,
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: Option<(Listening, Arc<Served>)>,
    /// The command that opened it, which settings cannot close.
    command: Option<Opening>,
    /// A command has closed it, and settings do not open it again.
    is_stopped: bool,
}

#[derive(Clone)]
pub struct Opening {
    /// Its environment, profile and options are those of the site's runs.
    pub caller: Caller,
    pub addr: Option<String>,
    pub trusted_proxies: Vec<String>,
    pub log_file: Option<String>,
    pub new_token: bool,
}

pub struct Opened {
    pub url: String,
    pub addr: SocketAddr,
    pub token: String,
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum SiteError {
    #[error(transparent)]
    Service(#[from] ServiceError),
    #[error("cannot listen on {addr}: {source}; choose another with --addr HOST:PORT or web.addr")]
    Listen { addr: String, source: io::Error },
    #[error("cannot use {}: {source}", path.display())]
    File { path: PathBuf, source: io::Error },
    #[error("cannot use --trusted-proxies: {0}")]
    Proxy(String),
    #[error("cannot use web.token: {0}")]
    Token(String),
}

/// What the requests of an open site share.
pub(crate) struct Served {
    pub service: Arc<Service>,
    pub loops: Arc<Loops>,
    pub troubles: Arc<Troubles>,
    pub started: Instant,
    /// The daemon's own thread.
    pub daemon: Handle,
    pub caller: Caller,
    pub settings: SiteSettings,
    pub proxies: Vec<Network>,
    pub addr: SocketAddr,
    /// As the address was written.
    pub host: String,
    pub token: Token,
    pub log: Log,
    pub rates: Rates,
    pub hubs: Hubs,
    pub counters: Counters,
}

impl Site {
    pub fn start(service: Arc<Service>, loops: Arc<Loops>, troubles: Troubles) -> Arc<Self> {
        let site = Arc::new(Self {
            service,
            loops,
            troubles: troubles.into(),
            started: Instant::now(),
            state: Mutex::default(),
        });
        tokio::spawn(Arc::clone(&site).follow_settings());
        site
    }

    async fn follow_settings(self: Arc<Self>) {
        let mut told = None;
        while !self.service.runtime().stopping().is_cancelled() {
            let fault = Box::pin(self.refresh()).await.err().map(|error| error.to_string());
            fault.iter().filter(|_| fault != told).for_each(|fault| tracing::error!("the web UI: {fault}"));
            told = fault;
            tokio::time::sleep(ROUND).await;
        }
    }

    /// After a bad edit the site stays as it is.
    async fn refresh(&self) -> Result<(), SiteError> {
        let mut state = self.state.lock().await;
        let opening = state.command.clone().unwrap_or_else(|| self.own_opening());
        let Ok(settings) = self.settings(&opening.caller) else { return Ok(()) };
        let is_wanted = state.command.is_some() || (settings.web.enabled && !state.is_stopped);
        let is_current = state.open.as_ref().is_some_and(|(_, served)| {
            served.settings.web == settings.web && served.settings.trusted_proxies == settings.trusted_proxies
        });
        if !is_wanted {
            close(&mut state).await;
        } else if !is_current {
            let opened = self.listen(&mut state, opening, settings).await?;
            opened.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        Ok(())
    }

    fn own_opening(&self) -> Opening {
        let caller = self.service.own_caller(self.service.home().path(), None);
        Opening { caller, addr: None, trusted_proxies: Vec::new(), log_file: None, new_token: false }
    }

    /// They are the daemon's, whichever profile the runs have.
    fn settings(&self, caller: &Caller) -> Result<SiteSettings, ServiceError> {
        let home = self.service.home().path();
        let own = Caller { environment: caller.environment.clone(), ..self.service.own_caller(home, None) };
        Ok(self.service.sources(own, home)?.read()?)
    }

    pub async fn open(&self, opening: Opening) -> Result<Opened, SiteError> {
        let (mut state, settings) = (self.state.lock().await, self.settings(&opening.caller)?);
        self.service.sources(opening.caller.clone(), self.service.home().path())?;
        let tools = &opening.caller.options["tools"];
        let named = tree::strings(tools).into_iter().map(|(_, name)| name);
        named.filter(|name| !name.contains("__")).try_for_each(Service::require_tool)?;
        let opened = self.listen(&mut state, opening.clone(), settings).await?;
        // A port that the system has chosen stays when the settings change.
        let addr = opening.addr.map(|addr| if addr.ends_with(":0") { opened.addr.to_string() } else { addr });
        state.command = Some(Opening { addr, new_token: false, ..opening });
        Ok(opened)
    }

    /// Says whether it was open.
    pub async fn stop(&self) -> bool {
        let mut state = self.state.lock().await;
        (state.command, state.is_stopped) = (None, true);
        close(&mut state).await
    }

    async fn listen(
        &self,
        state: &mut State,
        opening: Opening,
        settings: SiteSettings,
    ) -> Result<Opened, SiteError> {
        let (home, caller) = (self.service.home().path(), &opening.caller);
        let given = opening.trusted_proxies.into_iter().map(Network::try_from).collect::<Result<Vec<_>, _>>();
        let proxies = Some(given.map_err(SiteError::Proxy)?).filter(|given| !given.is_empty());
        let log =
            Log::open(opening.log_file.map_or(home.join("serve.log"), |path| caller.directory.join(path)))?;
        let token = Token::settle(home, &settings.web.token, opening.new_token)?;
        let written = with_host(opening.addr.as_ref().unwrap_or(&settings.web.addr));
        let failed = |source| SiteError::Listen { addr: written.clone(), source };
        let listener = bind(state, &written).await.map_err(failed)?;
        let served = Arc::new(Served {
            service: Arc::clone(&self.service),
            loops: Arc::clone(&self.loops),
            troubles: Arc::clone(&self.troubles),
            started: self.started,
            daemon: Handle::current(),
            caller: for_runs(caller),
            proxies: proxies.unwrap_or_else(|| settings.trusted_proxies.clone()),
            settings,
            addr: listener.local_addr().map_err(failed)?,
            host: written.rsplit_once(':').map_or("", |(host, _)| host).into(),
            token,
            log,
            rates: Rates::default(),
            hubs: Hubs::default(),
            counters: Counters::default(),
        });
        close(state).await;
        state.open =
            Some((Listening::start(listener, Arc::clone(&served)).map_err(failed)?, Arc::clone(&served)));
        tracing::info!(addr = %served.addr, "serving the web UI");
        Ok(served.opened())
    }
}

async fn close(state: &mut State) -> bool {
    let Some((listening, _)) = state.open.take() else { return false };
    listening.stop().await;
    true
}

/// An open site gives way only if it is what holds the port.
async fn bind(state: &mut State, addr: &str) -> io::Result<TcpListener> {
    let mut bound = tokio::net::TcpListener::bind(addr).await;
    let is_ours =
        state.open.as_ref().is_some_and(|(_, served)| addr.ends_with(&format!(":{}", served.addr.port())));
    if is_ours && bound.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse) {
        close(state).await;
        bound = tokio::net::TcpListener::bind(addr).await;
    }
    bound?.into_std()
}

/// A bare port is on this machine only.
fn with_host(addr: &str) -> String {
    let port = addr.trim_start_matches(':').parse::<u16>();
    port.map_or_else(|_| addr.to_owned(), |port| format!("127.0.0.1:{port}"))
}

/// The profile becomes a default, which a request may replace.
fn for_runs(caller: &Caller) -> Caller {
    let (mut options, variable) = (caller.options.clone(), odek_proto::PROFILE_VARIABLE);
    if options["profile"].is_null() {
        tree::set(&mut options, "profile", caller.environment.get(variable).unwrap_or("").into());
    }
    let environment = caller.environment.iter().filter(|(name, _)| *name != variable).collect();
    Caller { origin: Origin("web".into()), directory: caller.directory.clone(), environment, options }
}

impl Served {
    fn opened(&self) -> Opened {
        let (addr, token) = (self.addr, self.token.text().to_owned());
        let reachable =
            if addr.ip().is_unspecified() { format!("localhost:{}", addr.port()) } else { addr.to_string() };
        let exposed = (!addr.ip().to_canonical().is_loopback()).then(|| {
            format!(
                "WARNING: {addr} can be reached from other machines, without encryption. Anyone with the token can \
                 drive the agent and run commands as you. Put a proxy with TLS in front, or use an SSH tunnel."
            )
        });
        let unconfined = (self.caller.options["sandbox"] == false)
            .then(|| "the sandbox is off: commands run with all of your rights".to_owned());
        let warnings = exposed.into_iter().chain(unconfined).collect();
        Opened { url: format!("http://{reachable}/?token={token}"), addr, token, warnings }
    }
}
