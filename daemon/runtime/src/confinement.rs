//! Which sandbox a run gets.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use odek_core::{Confinement, Leave, Message, Session, UserMessage};
use odek_exec::{CONTAINER_WORKSPACE, ExecSettings, Executor, Lasting, Site, Vault};
use odek_policy::Scene;
use odek_settings::Sources;

use crate::RunError;
use crate::inheritance::SANDBOX_PIN;
use crate::settings::RunSettings;

/// The newest attachments that commands can read.
const MOST_ATTACHED: usize = 64;

pub(crate) struct Confined {
    pub executor: Arc<dyn Executor>,
    pub lasting: Lasting,
    pub scene: Scene,
    pub warning: Option<String>,
}

/// A flag, a setting or `ODEK_SANDBOX` decides. With none, a session keeps what it had, and only a
/// new one heeds `ODEK_NO_SANDBOX`. Says whether a missing sandbox must fail the run.
pub(crate) fn settle(
    exec: &mut ExecSettings,
    run: &RunSettings,
    sources: &Sources,
    session: &Session,
) -> bool {
    let had = session.options()[SANDBOX_PIN].as_bool();
    let is_kept = exec.sandbox.is_none() && session.was_sandboxed;
    exec.sandbox = exec.sandbox.or(had).or(Some(!exec.no_sandbox));
    run.require_sandbox || is_kept || (sources.was_typed("sandbox") && exec.is_on())
}

pub(crate) struct Place<'a> {
    pub workspace: &'a Path,
    pub odek_home: &'a Path,
    pub session_dir: PathBuf,
    pub attached: Vec<PathBuf>,
    /// What the session's last run has left.
    pub earlier: Option<Lasting>,
}

pub(crate) async fn confine(
    (exec, run): (&ExecSettings, &RunSettings),
    is_required: bool,
    place: Place<'_>,
    sources: &Sources,
    vault: Vault,
) -> Result<Confined, RunError> {
    let user_home = sources.environment().get("HOME").map(PathBuf::from).or_else(std::env::home_dir);
    let (workspace, odek_home) = (place.workspace.to_owned(), place.odek_home.to_owned());
    let site = Site {
        workspace: workspace.clone(),
        user_home: user_home.clone(),
        odek_home: odek_home.clone(),
        session_dir: place.session_dir,
        env: sources.command_environment(),
        attached: place.attached,
    };
    let lasting = Lasting::shaped(place.earlier, exec, &site.attached);
    let executor = odek_exec::open(site, exec, vault, lasting.clone());
    let confinement = executor.confinement().await;
    let warning = match &confinement {
        Confinement::Sandboxed => None,
        Confinement::Unavailable(why) if is_required => return Err(RunError::SandboxRequired(why.clone())),
        Confinement::Off if is_required => {
            return Err(RunError::SandboxRequired("it is switched off".into()));
        }
        Confinement::Unavailable(why) => {
            Some(format!("no sandbox, so all but read-only commands need approval: {why}"))
        }
        Confinement::Off if run.suppress_sandbox_warning => None,
        Confinement::Off => Some(
            "the sandbox is off: commands run with all of your rights, whatever else is set for it".into(),
        ),
    };
    let alias = exec.wants_container().then(|| CONTAINER_WORKSPACE.into());
    Ok(Confined {
        executor,
        lasting,
        warning,
        scene: Scene {
            workspace,
            alias,
            user_home,
            odek_home,
            confinement,
            is_connected: exec.is_connected(),
        },
    })
}

/// Does one call's work, on an executor of its own if it has a leave. A job that it starts keeps that.
pub(crate) async fn with_leave<T, Work: Future<Output = T>>(
    executor: &Arc<dyn Executor>,
    leave: &Leave,
    work: impl FnOnce(Arc<dyn Executor>) -> Work,
) -> T {
    if leave.is_empty() {
        return work(Arc::clone(executor)).await;
    }
    let widened = executor.with_leave(leave).await;
    let done = work(Arc::clone(&widened)).await;
    if !widened.has_jobs() {
        widened.close().await;
    }
    done
}

/// The files that the user has attached from outside the workspace, by names that say so.
pub(crate) fn attached(session: &Session, new: Option<&UserMessage>, workspace: &Path) -> Vec<PathBuf> {
    let earlier = session
        .messages()
        .iter()
        .rev()
        // Those of an imported session are not the user's.
        .filter(|_| !session.header.tainted)
        .filter_map(|message| if let Message::User(said) = message { Some(said) } else { None });
    let names = new.into_iter().chain(earlier).flat_map(UserMessage::attached_names);
    let outside = names.filter(|name| {
        name.starts_with("../")
            || (name.starts_with('/') && !["/dev/", "/proc/"].iter().any(|own| name.starts_with(own)))
    });
    let real = outside.filter_map(|name| {
        workspace
            .join(name)
            .canonicalize()
            .ok()
            .filter(|real| !Path::new(name).starts_with(workspace) && real.is_file())
    });
    let distinct: BTreeSet<_> = real.take(MOST_ATTACHED).collect();
    distinct.into_iter().collect()
}
