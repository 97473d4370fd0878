//! What `odekd` does without serving: the check from outside, backups, and its part in an upgrade.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use chrono::TimeDelta;
use clap::{Args, Subcommand};
use odek_proto::{Home, seconds};
use odek_schedule::watchdog;
use odek_service::Service;
use odek_service::release::{self, ReleaseSource};
use odek_settings::Environment;

use crate::DaemonError;
use crate::instance::Instance;
use crate::serve::check_settings;

const WEBHOOK_VARIABLE: &str = "ODEK_WATCHDOG_WEBHOOK";

#[derive(Subcommand)]
pub(crate) enum Errand {
    /// Raise an alert if jobs are overdue or failing, or the daemon is dead; silent when all is well
    Watchdog(Watchdog),
    /// Put a backup in place of the home; `odek restore` stops the daemon and runs this
    Restore { file: PathBuf },
    /// Back the home up while no daemon runs
    #[command(hide = true)]
    Backup { file: PathBuf },
    /// Check that this version can use the settings, and the data in a backup
    #[command(hide = true)]
    Rehearse { backup: Option<PathBuf> },
    /// Print the tag of the latest release
    #[command(hide = true)]
    LatestRelease,
    /// Verify a release and unpack it; prints where in the folder it is
    #[command(hide = true)]
    FetchRelease(Fetch),
}

#[derive(Args)]
pub(crate) struct Fetch {
    #[arg(long, required_unless_present = "file", conflicts_with = "file")]
    tag: Option<String>,
    #[arg(long, allow_hyphen_values = true)]
    file: Option<PathBuf>,
    folder: PathBuf,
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
            Self::Backup { file } => finish(back_up(home, file)),
            Self::Rehearse { backup } => finish(async {
                Ok(release::rehearse(&home, backup.as_deref(), check_settings).await?.join("\n"))
            }),
            Self::LatestRelease => finish(async { Ok(releases(&home)?.latest().await?) }),
            Self::FetchRelease(fetch) => finish(fetch.run(&home)),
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

/// Prints what the errand has to say.
fn finish(errand: impl Future<Output = Result<String, DaemonError>>) -> Result<ExitCode, DaemonError> {
    let said = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(errand)?;
    io::stdout().write_all(said.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

async fn back_up(home: Home, file: PathBuf) -> Result<String, DaemonError> {
    let _alone = Instance::claim(&home)?;
    odek_service::protect_shared_home(home.path())?;
    Service::open(home, check_settings)?.back_up(file).await?;
    Ok(String::new())
}

fn releases(home: &Home) -> Result<ReleaseSource, DaemonError> {
    Ok(ReleaseSource::configured(home.path(), Environment::of_process())?)
}

impl Fetch {
    async fn run(self, home: &Home) -> Result<String, DaemonError> {
        let archive = match self.tag {
            Some(tag) => releases(home)?.download(&tag, &self.folder).await?,
            None => self.file.unwrap_or_default(),
        };
        Ok(release::unpack(&archive, &self.folder)?.display().to_string())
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
