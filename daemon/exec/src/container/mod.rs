//! Commands in a Docker or Podman container. The engine's client runs under a launcher of this machine,
//! which collects the output, keeps time and checks the protected files as it does for any command.

mod engine;
mod mounts;

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use engine::Engine;
pub use engine::environment as engine_environment;
use mounts::Mounts;
pub use mounts::WORKSPACE;
pub(crate) use mounts::is_placeholder;
use odek_core::{Confinement, Leave, preview};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Child;

use crate::environment::NON_INTERACTIVE;
use crate::error::Doing;
use crate::local::Local;
use crate::settings::Network;
use crate::{Command, Ending, ExecError, Executor, Files, Finished, Process};

const DEFAULT_IMAGE: &str = "alpine:latest";
/// The container lives while the daemon holds its input open, so no crash leaves it behind.
const KEEPER: &str = "echo ready; while read -r line; do :; done";
/// Spares the keeper, which is process 1.
const END_STRAYS: &str = "kill -KILL -1; :";
/// Ends the process group whose number is in the file `$0`.
const END_JOB: &str =
    r#"read -r group <"$0" && kill -TERM "-$group" && { sleep 0.5; kill -KILL "-$group"; }"#;
/// Each notes its process group in `$1`. Standard error joins the output in there, since the engine would not keep their order.
const RUN_COMMAND: &str = r#"echo $$ >"$1"; exec "$(command -v bash || echo sh)" -c "$0" 2>&1"#;
/// It lasts while any of its processes holds the output open.
const RUN_JOB: &str = r#"echo $$ >"$1"; { "$(command -v bash || echo sh)" -c "$0"; echo $? >"$1.code"; } 2>&1 | cat; exit "$(cat "$1.code")""#;
const COMMAND_FILE: &str = "/dev/shm/odek-command";
/// The image may have to be pulled.
const START_TIME: Duration = Duration::from_secs(600);
const STOP_TIME: Duration = Duration::from_secs(5);
const MOST_COMPLAINT_BYTES: u64 = 1 << 20;

pub struct Container {
    host: Local,
}

pub(crate) struct Running {
    name: String,
    engine: Engine,
    keeper: Child,
    mounts: Mounts,
    /// Ending the engine's client ends nothing inside, so a command that was broken off may still run.
    has_command: bool,
}

impl Container {
    pub fn new(host: Local) -> Self {
        Self { host }
    }

    async fn launch(&self) -> Result<Running, ExecError> {
        let engine = Engine::find(&self.host)?;
        engine.sweep().await;
        let mounts = Mounts::plan(&self.host.boundary().await?, &self.host)?;
        let name = format!("odek-{:016x}", fastrand::u64(..));
        let image = self.host.settings.image().unwrap_or(DEFAULT_IMAGE);
        let action = format!("start a container of {image} with {}", engine.name);
        let mut run = engine.command()?;
        run.args(["run", "--rm", "--interactive", "--name", &name])
            .args(self.options(&engine))
            .args(&mounts.options);
        run.args(["--entrypoint=sh", "--", image, "-c", KEEPER])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut keeper = run.spawn().doing(&action)?;
        tokio::time::timeout(START_TIME, readiness(&mut keeper)).await.doing(&action)?.doing(&action)?;
        Ok(Running { name, engine, keeper, mounts, has_command: false })
    }

    fn options(&self, engine: &Engine) -> Vec<String> {
        let settings = &self.host.settings;
        let is_connected = self.host.leave.network || settings.sandbox_network == Network::Bridge;
        let user = settings.user().map(str::to_owned).or_else(|| engine.own_user());
        let given = [
            ("network", Some(if is_connected { "bridge" } else { "none" }.to_owned())),
            ("label", Some(engine.label.clone())),
            ("workdir", Some(WORKSPACE.to_owned())),
            ("cap-drop", Some("ALL".to_owned())),
            ("security-opt", Some("no-new-privileges".to_owned())),
            // An image has no home for a user that it does not know.
            ("env", user.is_some().then(|| "HOME=/tmp".to_owned())),
            ("user", user),
            ("memory", settings.sandbox_memory.as_ref().map(ToString::to_string)),
            ("cpus", settings.sandbox_cpus.as_ref().map(ToString::to_string)),
        ];
        given.into_iter().filter_map(|(option, value)| Some(format!("--{option}={}", value?))).collect()
    }

    /// The host's command line. A secret travels in the engine's environment, where no `ps` shows it.
    async fn exec_line(
        &self,
        running: &Running,
        [shell, script, pid_file]: [&str; 3],
    ) -> Result<String, ExecError> {
        let fixed = NON_INTERACTIVE.iter().map(|(name, value)| format!("--env={name}={value}"));
        let own = self.host.settings.sandbox_env.iter().map(|(name, value)| {
            match odek_settings::is_secret_name(name) {
                true => format!("--env={name}"),
                false => format!("--env={name}={value}"),
            }
        });
        let loan = &self.host.loan(script).await?.variables;
        // The lent settings of git are numbered after the client's own.
        let numbered = self.host.site.env.keys().filter(|name| {
            loan.contains_key("GIT_CONFIG_COUNT")
                && ["GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"].iter().any(|start| name.starts_with(start))
        });
        let lent = loan.keys().chain(numbered).map(|name| format!("--env={name}"));
        let options: Vec<_> = fixed.chain(own).chain(lent).collect();
        let words =
            ["exec", &running.engine.name, "exec"].into_iter().chain(options.iter().map(String::as_str));
        shlex::try_join(words.chain([&running.name, "sh", "-c", shell, script, pid_file]))
            .doing("run the command")
    }

    async fn running(&self, slot: &mut Option<Running>) -> Result<Running, ExecError> {
        let is_alive =
            slot.as_mut().is_some_and(|running| running.keeper.try_wait().is_ok_and(|ended| ended.is_none()));
        match slot.take().filter(|_| is_alive) {
            Some(running) => Ok(running),
            None => self.launch().await,
        }
    }
}

/// Waits for the keeper's word, or else for the engine's complaint.
async fn readiness(keeper: &mut Child) -> Result<(), String> {
    let (output, complaints) = keeper.stdout.take().zip(keeper.stderr.take()).ok_or("it has no output")?;
    let complaint = tokio::spawn(async move {
        let mut text = String::new();
        let _ = complaints.take(MOST_COMPLAINT_BYTES).read_to_string(&mut text).await;
        text
    });
    if BufReader::new(output).lines().next_line().await.is_ok_and(|line| line.is_some()) {
        return Ok(());
    }
    let complaint = complaint.await.unwrap_or_default();
    let lines: Vec<_> = complaint.lines().collect();
    Err(preview(&lines[lines.len().saturating_sub(4)..].join(" "), 600))
}

impl Running {
    fn shell(&self, arguments: &[&str]) -> Result<tokio::process::Command, ExecError> {
        let mut command = self.engine.command()?;
        command.args(["exec", &self.name, "sh", "-c"]).args(arguments).stdin(Stdio::null());
        Ok(command)
    }

    async fn end_command(&mut self) {
        if std::mem::take(&mut self.has_command) {
            self.engine.errand(&["exec", &self.name, "sh", "-c", END_JOB, COMMAND_FILE]).await;
        }
    }

    async fn end_strays(&self) -> bool {
        self.engine.errand(&["exec", &self.name, "sh", "-c", END_STRAYS]).await.is_some()
    }

    async fn stop(mut self) {
        drop(self.keeper.stdin.take());
        if tokio::time::timeout(STOP_TIME, self.keeper.wait()).await.is_err() {
            self.engine.remove(&[&self.name]).await;
        }
    }
}

#[async_trait]
impl Executor for Container {
    async fn confinement(&self) -> Confinement {
        Confinement::Sandboxed
    }

    async fn prepare(&self) -> Result<(), ExecError> {
        let mut slot = self.host.parts.container.lock().await;
        *slot = Some(self.running(&mut slot).await?);
        Ok(())
    }

    async fn run(&self, command: Command) -> Result<Finished, ExecError> {
        let mut slot = self.host.parts.container.lock().await;
        let running = self.running(&mut slot).await?;
        let script =
            self.exec_line(slot.insert(running), [RUN_COMMAND, &command.script, COMMAND_FILE]).await?;
        slot.iter_mut().for_each(|running| running.has_command = true);
        let mut finished = self.host.run(Command { script, ..command }).await?;
        let is_cut = matches!(finished.ending, Ending::TimedOut(_));
        if let Some(running) = slot.take_if(|_| is_cut && !self.has_jobs()) {
            running.stop().await;
            finished.notes.push(
                "the container was replaced: its processes and all outside the workspace are gone".into(),
            );
        } else if let Some(running) = slot.as_mut() {
            running.has_command = is_cut;
            running.end_command().await;
        }
        Ok(finished)
    }

    async fn start(&self, script: &str) -> Result<Process, ExecError> {
        let mut slot = self.host.parts.container.lock().await;
        let (running, pid_file) =
            (self.running(&mut slot).await?, format!("/dev/shm/odek-{:x}", fastrand::u64(..)));
        let running = slot.insert(running);
        let process = self.host.start(&self.exec_line(running, [RUN_JOB, script, &pid_file]).await?).await?;
        Ok(Process { stopper: Some(running.shell(&[END_JOB, &pid_file])?), ..process })
    }

    fn has_jobs(&self) -> bool {
        self.host.has_jobs()
    }

    /// With nothing running in it, nothing has to watch the protected files, which the user may now edit.
    async fn rest(&self) {
        let mut slot = self.host.parts.container.lock().await;
        if let Some(running) = slot.as_mut().filter(|_| self.has_jobs()) {
            return running.end_command().await;
        }
        // A placeholder must not lie about in the workspace between turns.
        if let Some(running) = slot.take() {
            let stays = running.mounts.placeholders.is_empty() && running.end_strays().await;
            if stays { *slot = Some(running) } else { running.stop().await }
        }
        self.host.close().await;
    }

    async fn files(&self) -> Result<Arc<dyn Files>, ExecError> {
        self.host.files().await
    }

    async fn with_leave(&self, leave: &Leave) -> Arc<dyn Executor> {
        if leave.protected {
            self.close().await;
        }
        Arc::new(Self::new(self.host.widened(leave)))
    }

    async fn close(&self) {
        if let Some(running) = self.host.parts.container.lock().await.take() {
            running.stop().await;
        }
        self.host.close().await;
    }
}
