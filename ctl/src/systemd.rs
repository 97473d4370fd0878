//! The user's systemd units for the daemon.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use odek_proto::Home;

use crate::connection::home;
use crate::{CtlError, launch};

macro_rules! units {
    ($folder:literal: $($name:literal),*) => { [$(($name, include_str!(concat!("../../systemd/", $folder, "/", $name)))),*] };
}

const UNITS: [(&str, &str); 4] =
    units!["user": "odekd.socket", "odekd.service", "odek-watchdog.timer", "odek-watchdog.service"];
const SYSTEM_UNITS: [(&str, &str); 4] =
    units!["system": "odekd@.socket", "odekd@.service", "odek-watchdog@.timer", "odek-watchdog@.service"];
const ENABLED: [&str; 3] = ["odekd.socket", "odekd.service", "odek-watchdog.timer"];
/// The kernel's limit for a socket's address.
const LONGEST_SOCKET: usize = 107;

/// As a release has them, by their paths.
pub(crate) fn all_units() -> impl Iterator<Item = (String, &'static str)> {
    let within = |folder| move |(name, unit)| (format!("{folder}/{name}"), unit);
    UNITS.map(within("user")).into_iter().chain(SYSTEM_UNITS.map(within("system")))
}

fn folder() -> PathBuf {
    let stated = std::env::var_os("XDG_CONFIG_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    stated.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".config")).join("systemd/user")
}

fn run(program: &str, arguments: &[&str]) -> Result<String, CtlError> {
    let output =
        Command::new(program).args(arguments).output().map_err(CtlError::io("run", program.as_ref()))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(CtlError::Systemd(format!("{program} {}", arguments.join(" ")), text(&output.stderr)))
    }
}

fn systemctl(verb: &[&str], units: &[&str]) -> Result<String, CtlError> {
    run("systemctl", &[&["--user"], verb, units].concat())
}

/// In a unit, `%` starts a specifier.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
}

fn listen_line(home: &Home) -> String {
    format!(
        "ListenStream={}\n",
        home.run_folder().join("odekd.sock").display().to_string().replace('%', "%%")
    )
}

pub(crate) fn is_installed(home: &Home) -> bool {
    fs::read_to_string(folder().join(UNITS[0].0)).is_ok_and(|unit| unit.contains(&listen_line(home)))
}

/// The units carry this shell's `PATH`, since systemd's own lacks most of the user's programs.
pub(crate) fn write_units(home: &Home) -> Result<(), CtlError> {
    let socket = home.run_folder().join("odekd.sock").display().to_string();
    if socket.len() > LONGEST_SOCKET || socket.contains('\n') {
        return Err(CtlError::Usage("systemd cannot listen in this ODEK_HOME; choose a shorter path"));
    }
    if folder().join(UNITS[0].0).exists() && !is_installed(home) {
        return Err(CtlError::Usage(
            "the service is installed for another ODEK_HOME; uninstall it there first",
        ));
    }
    // Before anything changes, since it shows whether this user has a systemd at all.
    systemctl(&["daemon-reload"], &[])?;
    let (folder, program) =
        (folder(), quoted(&launch::daemon_program()?.to_string_lossy()).replace('$', "$$"));
    let variables = [
        format!("{}={}", Home::VARIABLE, home.path().display()),
        format!("PATH={}", std::env::var("PATH").unwrap_or_default()),
    ];
    let service =
        format!("[Service]\nEnvironment={}\n", variables.map(|variable| quoted(&variable)).join(" "));
    fs::create_dir_all(&folder).map_err(CtlError::io("create", &folder))?;
    UNITS.into_iter().try_for_each(|(name, unit)| {
        let unit = unit.replace("/usr/local/bin/odekd", &program).replace("[Service]\n", &service);
        let unit = unit.replace("ListenStream=%h/.odek/run/odekd.sock\n", &listen_line(home));
        fs::write(folder.join(name), unit).map_err(CtlError::io("write", &folder.join(name)))
    })
}

pub(crate) fn enable() -> Result<(), CtlError> {
    systemctl(&["daemon-reload"], &[])?;
    systemctl(&["enable"], &ENABLED)?;
    systemctl(&["start"], &ENABLED).map(drop)
}

pub(crate) fn remove() -> Result<(), CtlError> {
    systemctl(&["disable", "--now"], &ENABLED)?;
    let remove = |path: &Path| fs::remove_file(path).map_err(CtlError::io("delete", path));
    UNITS
        .iter()
        .map(|(name, _)| folder().join(name))
        .filter(|path| path.exists())
        .try_for_each(|path| remove(&path))?;
    systemctl(&["daemon-reload"], &[]).map(drop)
}

/// Says whether systemd has started the daemon.
pub(crate) fn start_if_installed(home: &Home) -> bool {
    is_installed(home) && systemctl(&["start"], &ENABLED[..2]).is_ok()
}

/// A daemon that merely exits would be started again.
pub(crate) fn stop_if_installed() -> Result<(), CtlError> {
    stop_for(&home()?)
}

pub(crate) fn stop_for(home: &Home) -> Result<(), CtlError> {
    if is_installed(home) { systemctl(&["stop"], &ENABLED[..2]).map(drop) } else { Ok(()) }
}

/// A version that could not start may have used up the unit's restarts.
pub(crate) fn forgive_failures(home: &Home) {
    let _ = is_installed(home).then(|| systemctl(&["reset-failed"], &ENABLED[..2]));
}

/// The `odekd` that the units start, unless its path needed escapes.
pub(crate) fn program() -> Option<PathBuf> {
    let unit = fs::read_to_string(folder().join(ENABLED[1])).ok()?;
    let path = unit.lines().find_map(|line| line.strip_prefix("ExecStart=\"")?.strip_suffix('"'))?;
    (!path.contains('\\')).then(|| path.replace("%%", "%").replace("$$", "$").into())
}

pub(crate) fn is_active() -> bool {
    systemctl(&["is-active"], &[ENABLED[1]]).is_ok()
}

/// Whether the user's units run from boot, and go on after logout.
pub(crate) fn lingers() -> bool {
    if systemctl(&["is-enabled"], &[ENABLED[1]]).is_err() {
        return false;
    }
    let user = home()
        .and_then(|home| home.path().metadata().map_err(CtlError::System))
        .map(|home| std::os::unix::fs::MetadataExt::uid(&home));
    user.and_then(|user| run("loginctl", &["show-user", "--property=Linger", "--value", &user.to_string()]))
        .is_ok_and(|value| value == "yes")
}

pub(crate) fn linger() -> Result<(), CtlError> {
    run("loginctl", &["enable-linger"]).map(drop)
}

pub(crate) fn has_system_unit() -> bool {
    std::env::var("USER")
        .is_ok_and(|user| run("systemctl", &["is-enabled", &format!("odekd@{user}.service")]).is_ok())
}
