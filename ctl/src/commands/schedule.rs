use std::fs::File;
use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use odek_proto::v1::schedules_client::SchedulesClient;
use odek_proto::v1::{
    AddJobRequest, Empty, EnableJobRequest, JobName, NextRequest, ReceiveRequest, RunJobRequest,
};
use odek_proto::{MAX_MESSAGE_BYTES, seconds};

use crate::CtlError;
use crate::connection::{Connection, Transport, caller, home};
use crate::render::{self, Report};

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(super) struct Schedule {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// Show the jobs (the default)
    #[command(visible_alias = "ls")]
    List,
    /// Add a job
    Add(Box<Add>),
    /// Remove a job, with its history and grants
    #[command(visible_alias = "remove")]
    Rm { id: String },
    /// Let a job run again
    Enable { id: String },
    /// Keep a job from running
    Disable { id: String },
    /// Run a job now and deliver its result; the exit code is 1 if it fails
    Run {
        id: String,
        /// Only show what it would be given
        #[arg(long)]
        dry_run: bool,
    },
    /// Show the next five times of a job or a cron line
    Next {
        #[arg(value_name = "ID|CRON")]
        subject: String,
        /// The time zone, such as Europe/Berlin
        #[arg(long, value_name = "ZONE")]
        tz: Option<String>,
        /// Count from this time
        #[arg(long, value_name = "TIME")]
        from: Option<String>,
    },
    /// Show a job's latest runs, and whether their results arrived
    History { id: String },
    /// Keep the daemon running, and print the results that are bound for stdout
    Daemon,
}

#[derive(Args)]
#[command(group = ArgGroup::new("when").required(true))]
struct Add {
    /// What to do
    #[arg(required = true)]
    task: Vec<String>,
    /// Minute, hour, day, month and weekday, such as "0 7 * * 1-5"; or @daily and the like
    #[arg(long, group = "when", value_name = "LINE")]
    cron: Option<String>,
    /// Once, at 18:00 or "2030-01-31 18:00"
    #[arg(long, group = "when", value_name = "TIME")]
    at: Option<String>,
    /// Once, after 20m, 1h30m or 2d
    #[arg(long = "in", group = "when", value_name = "TIME", value_parser = seconds)]
    after: Option<u32>,
    /// On each webhook that matches, such as github:push,repo=NAME or grafana,alert=NAME
    #[arg(long, group = "when", value_name = "TRIGGER")]
    on: Option<String>,
    /// What to call it [default: the start of the task]
    #[arg(long)]
    name: Option<String>,
    /// Its own time zone, which stays when you travel
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// telegram, telegram:CHAT, log, stdout or webhook:URL [default: the paired chat, or else log]
    #[arg(long, value_name = "WHERE")]
    deliver: Option<String>,
    /// The folder that it works in [default: ~/odek/PROFILE]
    #[arg(long, value_name = "PATH")]
    dir: Option<String>,
    /// If its time was missed, run it once as soon as possible
    #[arg(long, conflicts_with_all = ["at", "after", "on"])]
    catchup: bool,
    /// Add it switched off
    #[arg(long)]
    disabled: bool,
    /// The task is a shell command, and no model is asked
    #[arg(long)]
    exec: bool,
    /// Let its model run this command unasked (repeatable)
    #[arg(long, value_name = "COMMAND", conflicts_with = "exec")]
    allow: Vec<String>,
    /// Give those commands the network
    #[arg(long)]
    network: bool,
    /// Let them read this path (repeatable)
    #[arg(long, value_name = "PATH")]
    read: Vec<String>,
    /// Let them write this path (repeatable)
    #[arg(long, value_name = "PATH")]
    write: Vec<String>,
    /// Lend them this variable of secrets.env (repeatable)
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// Check it and show it, but do not add it
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn schedules(transport: Transport) -> SchedulesClient<Transport> {
    SchedulesClient::new(transport).max_decoding_message_size(4 * MAX_MESSAGE_BYTES)
}

impl Schedule {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let (mut daemon, report) = (Connection::open().await?, self.report);
        match self.verb.unwrap_or(Verb::List) {
            Verb::List => {
                let list = daemon.call(async |to| schedules(to).list(Empty {}).await).await?;
                list.faults.iter().for_each(|fault| render::complain(fault));
                report.print(&list.jobs, render::jobs(&list.jobs))
            }
            Verb::Add(add) => add.execute(&mut daemon, &report).await,
            Verb::Rm { id } => {
                let gone =
                    daemon.call(async |to| schedules(to).remove(JobName { id: id.clone() }).await).await?;
                report.print(&gone, format!("Removed {}", gone.id))
            }
            Verb::Enable { id } => enable(&mut daemon, EnableJobRequest { id, enabled: true }, &report).await,
            Verb::Disable { id } => {
                enable(&mut daemon, EnableJobRequest { id, enabled: false }, &report).await
            }
            Verb::Run { id, dry_run } => {
                return run(&mut daemon, RunJobRequest { id, dry_run }, &report).await;
            }
            Verb::Next { subject, tz, from } => {
                let request = NextRequest { caller: Some(caller()?), subject, timezone: tz, from };
                let times = daemon.call(async |to| schedules(to).next(request.clone()).await).await?.times;
                report.print(&times, render::slots(&times))
            }
            Verb::History { id } => {
                let runs = daemon
                    .call(async |to| schedules(to).history(JobName { id: id.clone() }).await)
                    .await?
                    .runs;
                report.print(&runs, render::job_runs(&runs))
            }
            Verb::Daemon => print_results(daemon, &report).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

impl Add {
    async fn execute(self, daemon: &mut Connection, report: &Report) -> Result<(), CtlError> {
        let Self {
            cron,
            at,
            deliver,
            dir,
            catchup,
            disabled,
            exec,
            allow,
            network,
            read,
            write,
            dry_run,
            ..
        } = self;
        let (task, name, caller) = (self.task.join(" "), self.name.unwrap_or_default(), Some(caller()?));
        let (in_seconds, timezone, secrets) = (self.after, self.tz, self.secret);
        #[rustfmt::skip]
        let request = AddJobRequest {
            caller, task, name, cron, at, in_seconds, timezone, deliver, dir, catchup, disabled, exec, allow,
            network, read, write, secrets, dry_run, trigger: self.on,
        };
        let added = daemon.call(async |to| schedules(to).add(request.clone()).await).await?;
        added.warnings.iter().for_each(|warning| render::complain(warning));
        let (job, verb) = (added.job.unwrap_or_default(), if dry_run { "Would add" } else { "Added" });
        let grants = added.grants.iter().map(|grant| format!("\n  May run: {grant}"));
        report.print(&job, format!("{verb} {}{}", render::job(&job), grants.collect::<String>()))
    }
}

async fn enable(daemon: &mut Connection, request: EnableJobRequest, report: &Report) -> Result<(), CtlError> {
    let job = daemon.call(async |to| schedules(to).enable(request.clone()).await).await?;
    report.print(&job, format!("{} {}", if job.enabled { "Enabled" } else { "Disabled" }, render::job(&job)))
}

async fn run(daemon: &mut Connection, request: RunJobRequest, report: &Report) -> Result<ExitCode, CtlError> {
    let result = daemon.call(async |to| schedules(to).run(request.clone()).await).await?;
    let about = result
        .job
        .iter()
        .filter(|_| request.dry_run)
        .map(|job| format!("Would run {}\n\n", render::job(job)));
    report.print(&result, about.collect::<String>() + &result.text)?;
    result.error.iter().for_each(|error| render::complain(error));
    Ok(super::exit_code(result.error.is_none()))
}

/// A result is confirmed only once it is printed, so none is lost with this process or the daemon.
async fn print_results(mut daemon: Connection, report: &Report) -> Result<(), CtlError> {
    let path = home()?.run_folder().join("printer.lock");
    let lock = File::create(&path).map_err(CtlError::io("open", &path))?;
    lock.try_lock().map_err(|_| CtlError::OtherPrinter)?;
    let mut confirmed = String::new();
    loop {
        match schedules(daemon.transport()).receive(ReceiveRequest { confirmed: confirmed.clone() }).await {
            Ok(letter) => {
                let letter = letter.into_inner();
                report.print(&letter, format!("[{}] {}", letter.name, letter.text))?;
                confirmed = letter.id;
            }
            Err(status) => {
                render::complain(status.message());
                tokio::time::sleep(RECONNECT_PAUSE).await;
                daemon = Connection::open().await?;
            }
        }
    }
}
