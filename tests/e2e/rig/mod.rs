//! A scratch home and workspace in which the real `odek` talks to a scripted model.

mod anthropic;
mod chat;
mod dialect;
mod gemini;
mod journals;
mod model;
mod process;
mod reply;
mod responses;
mod server;
mod terminal;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use dialect::{FORMATS, THOUGHT};
pub use model::{Model, Request};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
pub use process::{Ran, Running};
pub use reply::{Latch, Piece, Reply, calls, calls_all, fails, raw, says, shell};
use serde_json::{Value, json};
pub use server::{Response, serve};

pub const ODEK: &str = env!("CARGO_BIN_EXE_odek");
/// The scripted provider's key, which must never be seen anywhere else. Every test checks that of its
/// stored files, of each program's output and of each request's body.
pub const KEY: &str = "sk-canary-0123456789abcdef";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Rig {
    pub model: Model,
    pub home: PathBuf,
    /// Where `odek` is run.
    pub work: PathBuf,
    /// The whole environment of `odek`.
    pub env: BTreeMap<String, String>,
    pub root: tempfile::TempDir,
}

impl Rig {
    /// The model gives these replies in order; a request beyond them fails the test.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self::with_model(Model::replying(replies))
    }

    pub fn scripted(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::with_model(Model::scripted(script))
    }

    fn with_model(model: Model) -> Self {
        let root = tempfile::Builder::new().prefix("odek-").tempdir().unwrap();
        let [home, work] = ["home", "work"].map(|name| root.path().canonicalize().unwrap().join(name));
        fs::create_dir(&work).unwrap();
        let env = [("HOME", home.display().to_string()), ("PATH", std::env::var("PATH").unwrap())];
        let rig =
            Self { model, home, work, env: env.map(|(name, value)| (name.to_owned(), value)).into(), root };
        rig.configure(json!({}));
        rig.model.set_witness(Some(journals::Witness {
            watched: rig.odek_home(),
            home: rig.root.path().join("witness"),
        }));
        rig
    }

    /// Its journals are not to be verified when it ends.
    pub fn damages_journals(&self) {
        self.model.set_witness(None);
    }

    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.into(), value.as_ref().to_str().unwrap().into());
    }

    pub fn odek_home(&self) -> PathBuf {
        self.env.get("ODEK_HOME").map_or_else(|| self.home.join(".odek"), PathBuf::from)
    }

    /// Writes `config.json`: the scripted provider, with these top-level keys over it.
    pub fn configure(&self, extra: Value) {
        let provider = json!({"base_url": self.model.url, "api_key": KEY});
        let mut config = json!({"provider": "mock", "model": "mock", "providers": {"mock": provider}});
        config.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        self.write_private("config.json", config.to_string());
    }

    /// The same, with the scripted provider speaking this format as this model.
    pub fn speak(&self, format: &str, model: &str, mut extra: Value) {
        extra["model"] = model.into();
        extra["providers"] = json!({"mock": {"base_url": self.model.url, "api_key": KEY, "format": format}});
        self.configure(extra);
    }

    pub fn write_private(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.write(self.odek_home().join(name), content);
        fs::set_permissions(path, fs::Permissions::from_mode(0o600)).unwrap();
    }

    /// Writes a file and its folders; a relative path is in the workspace.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A file's text, which is empty if there is no such file.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.work.join(path)).unwrap_or_default()).into_owned()
    }

    /// Any program, set up as `odek` is.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.work).env_clear().envs(&self.env);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(ODEK);
        command.args(arguments);
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }

    pub fn odek(&self, arguments: &[&str]) -> Ran {
        self.spawn(arguments).wait()
    }

    /// Runs a task as a saved session and returns its id.
    pub fn session(&self, task: &str) -> String {
        self.odek(&["run", "--session", "--json", task]).ok().session_id()
    }

    pub fn journal(&self, id: &str) -> PathBuf {
        self.odek_home().join(format!("sessions/{id}.journal"))
    }

    pub fn daemon_pid(&self) -> Option<Pid> {
        self.odek(&["daemon", "status", "--json"]).json()["pid"].as_i64().map(|pid| Pid::from_raw(pid as i32))
    }

    pub fn kill_daemon(&self) {
        let pid = self.daemon_pid().unwrap();
        kill(pid, Signal::SIGKILL).unwrap();
        // Its files are closed only when its last thread has ended.
        let threads = || fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
        wait_until("the daemon is dead", || !is_alive(pid) && threads() <= 1);
    }

    /// The files under `ODEK_HOME` that hold `text`.
    pub fn stored_with(&self, text: &str) -> Vec<PathBuf> {
        let mut files = files_under(&self.odek_home());
        files.retain(|path| self.read(path).contains(text));
        files
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let _ = self.command(&["daemon", "stop"]).current_dir("/").output();
        let mut leaks = self.stored_with(KEY);
        leaks.retain(|path| !path.ends_with("config.json") && !path.ends_with("secrets.env"));
        assert!(leaks.is_empty() || std::thread::panicking(), "the key is in {leaks:?}");
        if let Some(witness) = self.model.set_witness(None).filter(|_| !std::thread::panicking()) {
            journals::Witness { watched: self.odek_home(), ..witness }.verify();
        }
    }
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries.flat_map(|entry| match entry.file_type() {
        Ok(kind) if kind.is_dir() => files_under(&entry.path()),
        Ok(kind) if kind.is_file() => vec![entry.path()],
        _ => Vec::new(),
    });
    files.collect()
}

/// A zombie counts as dead: whether it is reaped is up to this machine's init.
pub fn is_alive(pid: Pid) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}
