//! The `docker` or `podman` program, reached as the client's environment says.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Stdio;
use std::time::Duration;

use nix::unistd::{getgid, getuid};
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::error::Doing;
use crate::lending::AGENT;
use crate::local::Local;
use crate::{ExecError, Site, host};

const ENGINES: [&str; 2] = ["docker", "podman"];
const ERRAND_TIME: Duration = Duration::from_secs(30);

pub(super) struct Engine {
    pub name: String,
    /// Marks the containers of this `ODEK_HOME`.
    pub label: String,
    site: Site,
}

/// What the engine's client runs with: no variable that a command could have a hand in, and those that
/// it needs to reach its engine and to pass secrets on.
pub fn environment(host: &Local) -> BTreeMap<String, String> {
    let mut env = host.site.env.clone();
    env.remove("BASH_ENV");
    let path = std::env::join_paths(host::trusted_path(&host.site)).unwrap_or_default();
    env.insert("PATH".into(), path.to_string_lossy().into_owned());
    for name in [AGENT, "DBUS_SESSION_BUS_ADDRESS", "REGISTRY_AUTH_FILE"] {
        env.extend(host.vault.environment.get(name).map(|value| (name.to_owned(), value.to_owned())));
    }
    if let Some(address) = env.get("DOCKER_HOST").cloned() {
        env.entry("CONTAINER_HOST".into()).or_insert(address);
    }
    env.extend(
        host.settings.sandbox_env.clone().into_iter().filter(|(name, _)| odek_settings::is_secret_name(name)),
    );
    env
}

impl Engine {
    pub fn find(host: &Local) -> Result<Self, ExecError> {
        let wanted = host.settings.sandbox_engine.map(<&str>::from);
        let found = ENGINES
            .into_iter()
            .filter(|name| wanted.is_none_or(|wanted| wanted == *name))
            .find(|name| host::find(name, &host.site).is_some());
        let missing = format!(
            "{} is not on the PATH; install it, or drop the container settings",
            wanted.unwrap_or("docker or podman")
        );
        let mut home = DefaultHasher::new();
        host.site.odek_home.hash(&mut home);
        let name = found.ok_or(missing).doing("start a container")?.into();
        Ok(Self { name, label: format!("odek.home={:016x}", home.finish()), site: host.site.clone() })
    }

    pub fn command(&self) -> Result<Command, ExecError> {
        let environment = self.site.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        host::command(&self.name, &self.site, environment)
            .ok_or("it is gone from the PATH")
            .doing(&format!("run {}", self.name))
    }

    /// The user whose files are ours on the host. To an engine without root, that is the container's root.
    pub fn own_user(&self) -> Option<String> {
        let is_rootless = self.name == "podman"
            || self.site.env.get("DOCKER_HOST").is_some_and(|host| host.contains("/run/user/"));
        (!is_rootless && !getuid().is_root()).then(|| format!("{}:{}", getuid(), getgid()))
    }

    /// Removes what an earlier daemon could not, before this one starts its first.
    pub async fn sweep(&self) {
        static SWEPT: OnceCell<()> = OnceCell::const_new();
        let sweep = async || {
            let left =
                self.errand(&["ps", "--all", "--quiet", &format!("--filter=label={}", self.label)]).await;
            self.remove(&left.unwrap_or_default().split_whitespace().collect::<Vec<_>>()).await;
        };
        SWEPT.get_or_init(sweep).await;
    }

    pub async fn remove(&self, containers: &[&str]) {
        if !containers.is_empty() && self.errand(&[&["rm", "--force"], containers].concat()).await.is_none() {
            tracing::warn!(?containers, "cannot remove containers");
        }
    }

    pub async fn errand(&self, arguments: &[&str]) -> Option<String> {
        let output = self.command().ok()?.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
        let output = tokio::time::timeout(ERRAND_TIME, output).await.ok()?.ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
