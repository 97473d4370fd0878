use std::process::ExitCode;

use clap::{Args, Subcommand};
use serde_json::json;

use crate::connection::home;
use crate::render::{self, Report};
use crate::{CtlError, systemd};

pub(super) const LINGER_FIX: &str = "run `sudo loginctl enable-linger $USER`";

#[derive(Args)]
pub(super) struct Service {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// Have systemd run the daemon and its watchdog, from boot and after logout
    Install,
    /// Stop them and remove their units; your data stays
    Uninstall,
    /// Say whether they are installed; the exit code is 1 unless jobs would survive a reboot
    Status,
}

impl Service {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let home = home()?;
        match self.verb {
            Verb::Install => install().await?,
            Verb::Uninstall if systemd::is_installed(&home) => systemd::remove()?,
            Verb::Uninstall | Verb::Status => {}
        }
        let installed = systemd::is_installed(&home);
        let (active, lingers) = (installed && systemd::is_active(), installed && systemd::lingers());
        let text = match (installed, active, lingers) {
            (false, ..) if systemd::has_system_unit() => {
                "A system unit runs the daemon; see `systemctl status odekd@$USER`.".into()
            }
            (false, ..) => "The service is not installed.".into(),
            (_, false, _) => {
                "The service is installed but not running; see `journalctl --user -u odekd`.".into()
            }
            (.., false) => format!("The service runs only while you are logged in; {LINGER_FIX}."),
            _ => "The service is running, and starts at boot.".into(),
        };
        self.report.print(&json!({"installed": installed, "active": active, "lingers": lingers}), text)?;
        Ok(super::exit_code(
            (active && lingers)
                || (!installed && systemd::has_system_unit())
                || matches!(self.verb, Verb::Uninstall),
        ))
    }
}

pub(super) async fn install() -> Result<(), CtlError> {
    let home = home()?;
    systemd::stop_if_installed()?;
    home.create_run_folder().map_err(CtlError::io("create", &home.run_folder()))?;
    systemd::write_units(&home)?;
    super::daemon::stop().await?;
    systemd::enable()?;
    systemd::linger().unwrap_or_else(|error| render::complain(&error.to_string()));
    Ok(())
}
