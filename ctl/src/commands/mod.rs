//! One file for each command.

mod approvals;
mod audit;
mod auth;
mod branch;
mod config;
mod daemon;
mod following;
mod guard;
mod hints;
mod import;
mod init;
mod input;
mod jobs;
mod journal;
mod keyboard;
mod knowledge;
mod lifecycle;
mod loops;
mod mcp;
mod memory;
mod model;
mod options;
mod policy;
mod profile;
mod repair;
mod repl;
mod replay;
mod run;
mod schedule;
mod search;
mod serve;
mod service;
mod session;
mod setup;
mod skill;
mod state;
mod status;
mod subagent;
mod telegram;
mod undo;
mod upkeep;
mod usage;

use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use odek_proto::VERSION;

use crate::CtlError;
use crate::render::{self, Report};

/// An AI agent for your shell. Its commands run in a sandbox, and every step is journaled.
#[derive(Parser)]
#[command(name = "odek", version, disable_version_flag = true)]
pub(crate) struct Cli {
    /// Print the version
    #[arg(short = 'v', short_alias = 'V', long, action = ArgAction::Version)]
    version: (),
    /// Act as this profile (also ODEK_PROFILE)
    #[arg(long, global = true, value_name = "NAME", display_order = 900)]
    profile: Option<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Do a task
    Run(run::Run),
    /// Talk with the agent, turn after turn (also plain `odek`)
    Repl(repl::Repl),
    /// Add a turn to a saved session (default: this directory's latest)
    Continue(run::Continue),
    /// Carry on a run that was interrupted, failed or reached a limit
    Resume(run::Resume),
    /// Follow a detached run, or show how it ended
    Attach(run::Attach),
    /// Stop a run, keeping its finished steps
    Cancel(run::Cancel),
    /// Do one task without asking, within a mandate, and print a JSON report
    Subagent(subagent::Subagent),
    /// List, show, search, fork, export and delete saved sessions
    Session(session::Session),
    /// Take back the last turn's changes to files
    Undo(undo::Undo),
    /// Show a session's prompts, calls and decisions as a tree, with time and cost
    Trace(journal::Trace),
    /// Replay a session or a fixture with no model; the exit code is 1 if it comes out otherwise
    Verify(journal::Verify),
    /// List, resume and rerun the forks of sessions
    Branch(branch::Branch),
    /// Show tokens, cache hits and cost by day, model, profile and job
    Stats(usage::Stats),
    /// List, review, import and switch the procedures that the agent can follow
    Skill(skill::Skill),
    /// See, review and correct what the agent remembers
    Memory(memory::Memory),
    /// Give the agent documents to search
    Knowledge(knowledge::Knowledge),
    /// List, read and stop the commands that sessions run in the background
    Jobs(jobs::Jobs),
    /// Run tasks at set times
    Schedule(schedule::Schedule),
    /// Work toward a written contract, or watch a condition, until a reviewer approves
    Loop(loops::Loop),
    /// Read and change a loop's durable state
    State(state::State),
    /// Check recorded runs against scenarios
    Replay(replay::Replay),
    /// Start the Telegram bot and follow its log, or pair a user with it
    Telegram(telegram::Telegram),
    /// Have the daemon serve the web UI and the HTTP API, and print the address
    Serve(serve::Serve),
    /// Make, check and back up agents with their own persona, jobs and data
    Profile(profile::Profile),
    /// Add, list and remove MCP servers; alone, serve odek's tools on standard input and output
    Mcp(mcp::Mcp),
    /// Show, switch or check the model
    Model(model::Model),
    /// List the models that the configured providers offer
    Models(model::Models),
    /// Log in to providers, and see where their keys come from
    Auth(auth::Auth),
    /// Show the tokens and money spent, and what is left of caps and plans
    Usage(usage::Usage),
    /// Answer the calls that wait for you, and manage what is always allowed
    Approvals(approvals::Approvals),
    /// See what sessions have read, and check or search the log of tool calls
    Audit(audit::Audit),
    /// Check text for injected instructions
    Guard(guard::Guard),
    /// See what the policy makes of a command
    Policy(policy::Policy),
    /// Start, stop and inspect the daemon
    Daemon(daemon::Daemon),
    /// Keep the daemon running with systemd
    Service(service::Service),
    /// Show what is running, next, late or failing
    Status(Report),
    /// Look for faults, and name their fixes; the exit code is 1 if there are any
    Doctor(status::Doctor),
    /// Remove what has expired, and rotate the logs
    Cleanup(upkeep::Cleanup),
    /// Write settings, sessions, jobs and profiles to one file
    Backup(upkeep::Backup),
    /// Put a backup in place of them, keeping what it replaces
    Restore(upkeep::Restore),
    /// Choose a provider, a time zone, web search, Telegram and the service
    Setup(setup::Setup),
    /// Read and change the settings
    Config(config::Config),
    /// Take over what the Go odek, the Go Odin, OpenClaw or Hermes has kept
    Import(import::Import),
    /// Put this odek, its manual pages and completions under a prefix
    Install(lifecycle::Install),
    /// Install the latest release, and go back if it does not start
    Upgrade(lifecycle::Upgrade),
    /// Compare the installed files with their manifest; the exit code is 1 if one differs
    Check(lifecycle::Check),
    /// Reverse the last install, upgrade, uninstall or rollback, or one that was interrupted
    Rollback(lifecycle::Operation),
    /// Remove the installed files that you have not edited; your data stays
    Uninstall(lifecycle::Uninstall),
    /// Lay out a release's files
    #[command(hide = true)]
    Bundle { folder: std::path::PathBuf },
    /// Write a starting config file
    Init(init::Init),
    /// Print the version
    Version(Report),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Cli {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        self.profile.into_iter().for_each(crate::connection::choose_profile);
        let Some(command) = self.command.or_else(|| repl::Repl::bare().map(Command::Repl)) else {
            render::prompt(&Self::command().render_help().to_string());
            return Ok(ExitCode::FAILURE);
        };
        match command {
            Command::Repl(command) => return command.execute().await,
            Command::Subagent(command) => return command.execute().await,
            Command::Run(command) => return command.execute().await,
            Command::Continue(command) => return command.execute().await,
            Command::Resume(command) => return command.execute().await,
            Command::Attach(command) => return command.execute().await,
            Command::Schedule(command) => return command.execute().await,
            Command::Loop(command) => return command.execute().await,
            Command::State(command) => return command.execute().await,
            Command::Replay(command) => return command.execute().await,
            Command::Telegram(command) => return command.execute().await,
            Command::Profile(command) => return command.execute().await,
            Command::Service(command) => return command.execute().await,
            Command::Restore(command) => return command.execute().await,
            Command::Status(report) => return status::status(report).await,
            Command::Doctor(command) => return status::doctor(command).await,
            Command::Setup(command) => return command.execute().await,
            Command::Check(command) => return command.execute(),
            Command::Config(command) => command.execute().await,
            Command::Import(command) => command.execute().await,
            Command::Install(command) => command.execute().await,
            Command::Upgrade(command) => command.execute().await,
            Command::Rollback(command) => command.roll_back().await,
            Command::Uninstall(command) => command.execute().await,
            Command::Bundle { folder } => lifecycle::bundle(&folder),
            Command::Knowledge(command) => return command.execute().await,
            Command::Skill(command) => command.execute().await,
            Command::Memory(command) => command.execute().await,
            Command::Cleanup(command) => command.execute().await,
            Command::Backup(command) => command.execute().await,
            Command::Daemon(command) => return command.execute().await,
            Command::Model(command) => return command.execute().await,
            Command::Models(command) => return command.execute().await,
            Command::Auth(command) => return command.execute().await,
            Command::Audit(command) => return command.execute().await,
            Command::Guard(command) => return command.execute().await,
            Command::Approvals(command) => command.execute().await,
            Command::Serve(command) => command.execute().await,
            Command::Mcp(command) => command.execute().await,
            Command::Jobs(command) => command.execute().await,
            Command::Usage(command) => command.execute().await,
            Command::Cancel(command) => command.execute().await,
            Command::Session(command) => return command.execute().await,
            Command::Verify(command) => return command.execute().await,
            Command::Branch(command) => return command.execute().await,
            Command::Undo(command) => command.execute().await,
            Command::Trace(command) => command.execute().await,
            Command::Stats(command) => command.execute().await,
            Command::Policy(command) => command.execute().await,
            Command::Init(command) => command.execute().await,
            Command::Version(report) => {
                report.print(&serde_json::json!({"version": VERSION}), format!("odek {VERSION}"))
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "odek", &mut script);
                render::data(&script)
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

fn exit_code(is_success: bool) -> ExitCode {
    if is_success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// A usage error is an ordinary failure, with exit code 1 and, for a run, its JSON report.
pub(crate) fn refuse(error: &clap::Error) -> Result<ExitCode, CtlError> {
    let unknown = error.get(clap::error::ContextKind::InvalidSubcommand).map(ToString::to_string);
    let is_ours = |word: std::ffi::OsString| Cli::command().find_subcommand(word).is_some();
    let before = std::env::args_os().skip(1).take_while(|word| word.to_str() != unknown.as_deref());
    match unknown.as_deref().and_then(hints::instead_of).filter(|_| !before.into_iter().any(is_ours)) {
        Some(hint) => render::complain(&hint),
        None => drop(error.print()),
    }
    let arguments: Vec<_> = std::env::args_os().skip(1).take_while(|argument| argument != "--").collect();
    let is_run = arguments
        .first()
        .is_some_and(|name| ["run", "continue", "resume", "attach"].iter().any(|run| name == run));
    let message = error.to_string();
    let lines: Vec<_> = message.lines().map(str::trim).take_while(|line| !line.is_empty()).collect();
    let cause = lines.join(" ").trim_start_matches("error: ").to_owned();
    if arguments.first().is_some_and(|name| name == "subagent") {
        return subagent::failed(cause, false);
    } else if arguments.first().is_some_and(|name| name == "replay") {
        return Ok(ExitCode::from(replay::NOT_JUDGED));
    } else if is_run && arguments.iter().any(|argument| argument == "--json") {
        render::json(&following::failure(cause, None))?;
    }
    Ok(ExitCode::FAILURE)
}
