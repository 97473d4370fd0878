//! The executor for this machine: picks the strongest tier that the kernel allows.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use odek_core::{Confinement, Leave};
use odek_policy::Redactor;
use tokio::net::UnixStream;
use tokio::sync::OnceCell;

use crate::boundary::{Boundary, Setup, Tier};
use crate::connection::Connection;
use crate::container::{self, Container};
use crate::error::Doing;
use crate::files::LocalFiles;
use crate::lasting::Parts;
use crate::wire::Request;
use crate::{
    Command, ExecError, ExecSettings, Executor, Files, Finished, Lasting, Process, Site, Vault, sandbox,
};

/// Whether this kernel gives us namespaces, or why not. The first launcher to try finds out: only
/// the real thing shows a kernel that allows `unshare` and then refuses mounts.
static NAMESPACES: OnceLock<Result<(), String>> = OnceLock::new();

/// Does no I/O: the launcher starts with the first command, unless `lasting` has one.
pub fn open(site: Site, settings: &ExecSettings, vault: Vault, lasting: Lasting) -> Arc<dyn Executor> {
    let mut local = Local::new(site, settings.clone(), vault, Leave::default(), lasting);
    if !settings.wants_container() {
        return Arc::new(local);
    }
    local.site.env = container::engine_environment(&local);
    Arc::new(Container::new(local))
}

pub(crate) struct Local {
    pub site: Site,
    pub settings: ExecSettings,
    pub vault: Vault,
    pub leave: Leave,
    pub parts: Arc<Parts>,
    /// Whether the launcher has this run's variables and secrets.
    is_introduced: AtomicBool,
    loan: OnceCell<Loan>,
    files: OnceCell<Arc<dyn Files>>,
}

/// The variables that come with the leave, and a redactor that knows them.
pub(crate) struct Loan {
    pub variables: BTreeMap<String, String>,
    redactor: Redactor,
}

impl Local {
    fn new(site: Site, settings: ExecSettings, vault: Vault, leave: Leave, Lasting(parts): Lasting) -> Self {
        let (loan, files) = (OnceCell::new(), OnceCell::new());
        Self { site, settings, vault, leave, parts, is_introduced: AtomicBool::new(false), loan, files }
    }

    pub fn widened(&self, leave: &Leave) -> Self {
        Self::new(
            self.site.clone(),
            self.settings.clone(),
            self.vault.clone(),
            leave.clone(),
            Lasting::default(),
        )
    }

    /// The best tier that is not known to fail.
    fn tier(&self) -> Tier {
        match NAMESPACES.get() {
            _ if !self.settings.is_on() => Tier::Off,
            _ if self.settings.wants_container() => Tier::Container,
            None | Some(Ok(())) => Tier::Namespaces,
            Some(Err(_)) if sandbox::has_landlock() => Tier::Landlock,
            Some(Err(_)) => Tier::Unavailable,
        }
    }

    fn setup(&self) -> Setup {
        let (site, settings, leave) = (self.site.clone(), self.settings.clone(), self.leave.clone());
        let agent = self.vault.agent().filter(|_| leave.identity);
        Setup { site, settings, leave, agent, lent: BTreeMap::new(), tier: self.tier() }
    }

    /// What is lent depends on the command, so an executor with a leave serves only its first `script`.
    pub async fn loan(&self, script: &str) -> Result<&Loan, ExecError> {
        let lend = async || {
            let (mut vault, is_confined) =
                (self.vault.clone(), self.tier().is_sandbox() || self.tier() == Tier::Container);
            let leave = Leave { identity: self.leave.identity && is_confined, ..self.leave.clone() };
            Ok(Loan { variables: vault.lend(&leave, &self.site, script).await?, redactor: vault.redactor })
        };
        self.loan.get_or_try_init(lend).await
    }

    async fn launch(&self, Loan { variables, redactor }: &Loan) -> Result<Connection, ExecError> {
        let setup = Setup { lent: variables.clone(), ..self.setup() };
        let started = Connection::start(&setup, redactor).await;
        match (&started, setup.tier) {
            (Ok(_), Tier::Namespaces) => drop(NAMESPACES.set(Ok(()))),
            (Err(ExecError::Refused(reason)), Tier::Namespaces) => {
                tracing::info!(%reason, "user namespaces are not available");
                let _ = NAMESPACES.set(Err(reason.clone()));
                // Never a step down to the host: the caller may have been told that there is a sandbox.
                if self.tier() == Tier::Landlock {
                    return Connection::start(&Setup { tier: Tier::Landlock, ..setup }, redactor).await;
                }
            }
            _ => {}
        }
        started
    }

    async fn with_launcher<T>(
        &self,
        script: &str,
        act: impl FnOnce(&Connection) -> T,
    ) -> Result<T, ExecError> {
        let (mut slot, loan) = (self.parts.launcher.lock().await, self.loan(script).await?);
        let was_introduced = self.is_introduced.swap(true, Ordering::Relaxed);
        let connection = match slot.take().filter(Connection::is_open) {
            Some(connection) if was_introduced => connection,
            Some(inherited) => {
                drop(inherited.submit(Request::Renew(self.site.env.clone(), loan.redactor.clone()), None));
                inherited
            }
            None => self.launch(loan).await?,
        };
        Ok(act(slot.insert(connection)))
    }

    async fn ask(
        &self,
        script: &str,
        request: Request,
        keeper: Option<OwnedFd>,
    ) -> Result<Finished, ExecError> {
        let reply = self.with_launcher(script, |launcher| launcher.submit(request, keeper)).await?;
        let finished = reply.await.unwrap_or(Err(ExecError::Lost))?;
        self.parts.is_busy.store(finished.busy, Ordering::Relaxed);
        Ok(finished)
    }

    /// Makes `tier` certain.
    async fn probe(&self) -> Result<(), ExecError> {
        if self.tier() != Tier::Namespaces || NAMESPACES.get().is_some() {
            return Ok(());
        }
        self.with_launcher("", |_| ()).await.or_else(|error| NAMESPACES.get().map(|_| ()).ok_or(error))
    }

    pub async fn boundary(&self) -> Result<Boundary, ExecError> {
        self.probe().await?;
        let setup = self.setup();
        tokio::task::spawn_blocking(move || Boundary::plan(&setup)).await.doing("plan the sandbox")?
    }
}

#[async_trait]
impl Executor for Local {
    async fn confinement(&self) -> Confinement {
        if !self.settings.is_on() {
            return Confinement::Off;
        }
        if sandbox::has_landlock() {
            return Confinement::Sandboxed;
        }
        match (self.probe().await, NAMESPACES.get()) {
            (_, Some(Ok(()))) => Confinement::Sandboxed,
            (Err(error), _) => Confinement::Unavailable(error.to_string()),
            (Ok(()), refused) => {
                let reason = refused.and_then(|it| it.as_ref().err()).map_or("", String::as_str);
                Confinement::Unavailable(format!(
                    "this kernel offers neither Landlock nor user namespaces ({reason}); add landlock to the \
                     lsm= boot option (Linux 5.19 or later) or allow unprivileged user namespaces, then \
                     run `odek daemon restart`"
                ))
            }
        }
    }

    async fn run(&self, command: Command) -> Result<Finished, ExecError> {
        self.ask(&command.script.clone(), Request::Run(command), None).await
    }

    async fn start(&self, script: &str) -> Result<Process, ExecError> {
        let pair = UnixStream::pair().and_then(|(ours, theirs)| {
            let theirs = theirs.into_std()?;
            theirs.set_nonblocking(false).map(|()| (ours, theirs))
        });
        let ((keeper, theirs), _token) = (pair.doing("create a socket")?, Arc::clone(&self.parts.job_token));
        self.ask(script, Request::Start(script.into()), Some(theirs.into())).await?;
        Ok(Process { keeper, redactor: self.loan(script).await?.redactor.clone(), stopper: None, _token })
    }

    fn has_jobs(&self) -> bool {
        Arc::strong_count(&self.parts.job_token) > 1
    }

    async fn rest(&self) {
        if !self.has_jobs() {
            self.close().await;
        }
    }

    async fn files(&self) -> Result<Arc<dyn Files>, ExecError> {
        let plan = async || Ok(Arc::new(LocalFiles(self.boundary().await?)) as Arc<dyn Files>);
        self.files.get_or_try_init(plan).await.cloned()
    }

    async fn with_leave(&self, leave: &Leave) -> Arc<dyn Executor> {
        // The session's launcher would undo a change to a protected file, and miss one to a package cache.
        if leave.protected || !self.parts.is_busy.load(Ordering::Relaxed) {
            self.close().await;
        }
        Arc::new(self.widened(leave))
    }

    async fn close(&self) {
        let mut slot = self.parts.launcher.lock().await;
        if let Some(connection) = slot.take() {
            connection.close().await;
        }
    }
}
