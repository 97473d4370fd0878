//! What `odekd` does without serving: the check from outside, and restoring a backup.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use chrono::TimeDelta;
use clap::{Args, Subcommand};
use odek_proto::{Home, seconds};
use odek_schedule::watchdog;
use odek_settings::Environment;

use crate::DaemonError;
use crate::instance::Instance;

const WEBHOOK_VARIABLE: &str = "ODEK_WATCHDOG_WEBHOOK";

#[derive(Subcommand)]
pub(crate) enum Errand {
    /// Raise an alert if jobs are overdue or failing, or the daemon is dead; silent when all is well
    Watchdog(Watchdog),
    /// Put a backup in place of the home; `odek restore` stops the daemon and runs this
    Restore { file: PathBuf },
}

#[derive(Args)]
pub(crate) struct Watchdog {
    /// Only print the findings; exit with 0 if there are none, 1 if there are, 2 on an error
    #[arg(long)]
    check: bool,
    /// How late a job may be
    #[arg(long, value_name = "TIME", default_value = "45m", value_parser = seconds)]
    overdue: u32,
    /// How long the same alert is not repeated
    #[arg(long, value_name = "TIME", default_value = "6h", value_parser = seconds)]
    realert: u32,
}

impl Errand {
    pub fn run(self) -> ExitCode {
        let done = Home::from_environment().map_err(DaemonError::from).and_then(|home| match self {
            Self::Watchdog(watchdog) => Ok(watchdog.run(&home)?),
            Self::Restore { file } => {
                let _alone = Instance::claim(&home)?;
                let previous = odek_service::restore(&home, &file)?;
                println!("Restored {}; what it replaced is in {}", file.display(), previous.display());
                Ok(ExitCode::SUCCESS)
            }
        });
        done.unwrap_or_else(|error| {
            eprintln!("odekd: {error}");
            ExitCode::from(2)
        })
    }
}

impl Watchdog {
    fn run(self, home: &Home) -> Result<ExitCode, DaemonError> {
        let failed =
            |source: io::Error| DaemonError::Io { action: "check on", path: home.path().into(), source };
        let [overdue, quiet] = [self.overdue, self.realert].map(|seconds| TimeDelta::seconds(seconds.into()));
        let found = watchdog::findings(home, overdue);
        if self.check {
            let found = found.map_err(failed)?;
            found.iter().for_each(|finding| println!("{finding}"));
            return Ok(ExitCode::from(u8::from(!found.is_empty())));
        }
        let found = found.unwrap_or_else(|error| vec![error.to_string()]);
        // Only secrets.env is read, since broken settings may be the very trouble.
        let filed = odek_settings::filed_secrets(home.path()).unwrap_or_default();
        let webhook = std::env::var(WEBHOOK_VARIABLE)
            .ok()
            .filter(|url| !url.is_empty())
            .or(filed.get(WEBHOOK_VARIABLE).map(str::to_owned));
        let to_chat =
            async |text: &str| odek_chat::alert_owner(home.path(), Environment::of_process(), text).await;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let alert = runtime
            .block_on(watchdog::alert(home, &found, webhook.as_deref(), to_chat, quiet))
            .map_err(failed)?;
        alert.iter().for_each(|text| println!("{text}"));
        Ok(ExitCode::SUCCESS)
    }
}
