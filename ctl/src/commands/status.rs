//! `status` and `doctor`.

use std::process::ExitCode;

use clap::Args;
use odek_proto::v1::daemon_client::DaemonClient;
use odek_proto::v1::upkeep_client::UpkeepClient;
use odek_proto::v1::{Ailment, Empty};
use serde_json::json;

use super::approvals::approvals;
use super::repair;
use super::schedule::schedules;
use super::service::LINGER_FIX;
use super::telegram::bots;
use crate::connection::{Connection, caller, home};
use crate::render::{self, Report};
use crate::{CtlError, systemd};

/// It does not start the daemon: that it is down is the news.
pub(super) async fn status(report: Report) -> Result<ExitCode, CtlError> {
    let Some(mut daemon) = Connection::existing(&home()?).await? else {
        report.print(
            &json!({"running": false}),
            "odekd is not running, so no job is; `odek daemon start` starts it",
        )?;
        return Ok(ExitCode::FAILURE);
    };
    let list = daemon.call(async |to| schedules(to).list(Empty {}).await).await?;
    let waiting = daemon.call(async |to| approvals(to).list(Empty {}).await).await?.questions.len();
    let state = daemon.call(async |to| DaemonClient::new(to).status(Empty {}).await).await?;
    let bots = bots(&mut daemon).await?;
    let fields =
        json!({"running": true, "telegram": bots, "daemon": state, "questions": waiting, "schedule": list});
    report.print(&fields, render::overview(&state, &list, &bots, waiting)).map(|()| ExitCode::SUCCESS)
}

#[derive(Args)]
pub(super) struct Doctor {
    /// First mend what can be mended with nothing lost
    #[arg(long)]
    fix: bool,
    #[command(flatten)]
    report: Report,
}

async fn mend() -> Result<(), CtlError> {
    for repair in repair::needed()? {
        render::complain(&match repair.apply().await {
            Ok(()) => format!("fixed: {}", repair.what()),
            Err(error) => format!("not fixed: {}: {error}", repair.what()),
        });
    }
    Ok(())
}

pub(super) async fn doctor(Doctor { fix, report }: Doctor) -> Result<ExitCode, CtlError> {
    if fix {
        mend().await?;
    }
    let ailment = |what: String, fix: &str| Ailment { what, fix: fix.into() };
    let was_down = matches!(Connection::existing(&home()?).await, Ok(None));
    let mut findings = match examine().await {
        Ok((mut findings, has_jobs)) => {
            findings.extend((has_jobs && was_down).then(|| {
                ailment(
                    "the daemon was not running, nor were its jobs".into(),
                    "it has been started; `odek daemon logs` may say why it stopped",
                )
            }));
            if has_jobs && !systemd::is_installed(&home()?) && !systemd::has_system_unit() {
                findings.push(ailment(
                    "nothing starts the daemon after a reboot, so jobs and chats would stop".into(),
                    "run `odek service install`",
                ));
            } else if has_jobs && systemd::is_installed(&home()?) && !systemd::lingers() {
                findings.push(ailment("jobs stop when you log out".into(), LINGER_FIX));
            }
            findings
        }
        Err(error) => vec![ailment(error.to_string(), "run `odekd` in the foreground to see what it says")],
    };
    findings.extend(repair::needed()?.iter().filter_map(repair::Repair::ailment));
    let lines: Vec<_> =
        findings.iter().map(|Ailment { what, fix }| format!("{what}\n  Fix: {fix}")).collect();
    report.print(&findings, if lines.is_empty() { "All is well.".into() } else { lines.join("\n") })?;
    Ok(super::exit_code(findings.is_empty()))
}

/// The daemon's findings, and whether it has jobs or a bot to run.
async fn examine() -> Result<(Vec<Ailment>, bool), CtlError> {
    let (mut daemon, caller) = (Connection::open().await?, caller()?);
    let mut findings =
        daemon.call(async |to| UpkeepClient::new(to).diagnose(caller.clone()).await).await?.findings;
    let jobs = daemon.call(async |to| schedules(to).list(Empty {}).await).await?.jobs;
    let bots = bots(&mut daemon).await?;
    let troubles = bots.iter().flat_map(|bot| bot.troubles.clone());
    findings.extend(
        troubles
            .map(|what| Ailment { what, fix: "as it says; `odek telegram` follows the bot's log".into() }),
    );
    Ok((findings, !bots.is_empty() || jobs.iter().any(|job| job.next_run.is_some())))
}
