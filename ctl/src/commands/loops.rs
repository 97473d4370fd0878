use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Subcommand};
use odek_proto::v1::loops_client::LoopsClient;
use odek_proto::v1::{self, Empty, LoopBudget, LoopName, StartLoopRequest};

use super::exit_code;
use super::options::{Sandbox, amount};
use crate::CtlError;
use crate::connection::{Connection, caller};
use crate::render::table::{local, table};
use crate::render::{self, Report};

#[derive(Args)]
pub(super) struct Loop {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// Start a loop, or go on with one that is paused or blocked
    Start(Box<Start>),
    /// Show the loops of all projects (the default)
    #[command(visible_alias = "ls")]
    List,
    /// Pause a loop, keeping what it has done
    Stop(Named),
    /// Wait until a loop stops; the exit code is 1 unless it is completed
    Wait(Named),
    /// Forget a loop; its sessions stay
    #[command(visible_alias = "rm")]
    Remove(Named),
}

#[derive(Args)]
struct Named {
    /// The loop's name
    slug: String,
    /// The project's folder
    #[arg(long, value_name = "PATH", default_value = ".")]
    root: PathBuf,
}

#[derive(Args)]
struct Start {
    #[command(flatten)]
    named: Named,
    /// A file that says what must be true at the end
    #[arg(long, value_name = "FILE")]
    contract: Option<PathBuf>,
    /// The contract itself, in place of a file
    #[arg(long, value_name = "TEXT", conflicts_with = "contract", allow_hyphen_values = true)]
    goal: Option<String>,
    /// Do no work: wait for the contract to come true
    #[arg(long)]
    watch: bool,
    /// With --watch, the time between looks [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = odek_proto::seconds)]
    every: Option<u32>,
    /// A command that must succeed before the reviewer is asked
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    check: Option<String>,
    /// Give that command the network
    #[arg(long, requires = "check")]
    network: bool,
    /// The most iterations: up to 6, or 100 with --watch [default: 3]
    #[arg(long, visible_alias = "planned-iterations", value_name = "N")]
    iterations: Option<u32>,
    /// How long the daemon may hold the loop before it pauses [default: 24h]
    #[arg(long, value_name = "TIME", value_parser = odek_proto::seconds)]
    lease: Option<u32>,
    /// Return when it stops; the exit code is 1 unless it is completed
    #[arg(long)]
    wait: bool,
    /// Tell the owner's chat how it ends
    #[arg(long)]
    deliver: bool,
    #[command(flatten)]
    model: Model,
    /// The reviewer's provider [default: the worker's]
    #[arg(long, value_name = "ID", requires = "reviewer_model", value_parser = NonEmptyStringValueParser::new())]
    reviewer_provider: Option<String>,
    /// The reviewer's model [default: the worker's]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    reviewer_model: Option<String>,
    #[command(flatten)]
    budget: Budget,
    #[command(flatten)]
    sandbox: Sandbox,
}

#[derive(Args)]
pub(super) struct Model {
    /// The model provider
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    provider: Option<String>,
    /// The model
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    model: Option<String>,
    /// The most model replies in each run [default: 90]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_iter: Option<u32>,
}

#[derive(Args)]
#[command(next_help_heading = "Budget, over all of the loop's runs (0 is no limit)")]
struct Budget {
    /// The most input tokens
    #[arg(long, value_name = "N")]
    max_input_tokens: Option<u64>,
    /// The most output tokens
    #[arg(long, value_name = "N")]
    max_output_tokens: Option<u64>,
    /// The most dollars, at the prices in config.json
    #[arg(long, value_name = "USD", value_parser = amount)]
    max_cost_usd: Option<f64>,
}

impl Model {
    pub fn options(self) -> v1::Options {
        let Self { provider, model, max_iter: max_iterations } = self;
        v1::Options { provider, model, max_iterations, ..Default::default() }
    }
}

/// The daemon has another working directory.
pub(super) fn absolute(path: &Path) -> Result<String, CtlError> {
    let whole = std::path::absolute(path).map_err(CtlError::io("find", path))?;
    whole.into_os_string().into_string().map_err(|path| CtlError::DirectoryName(path.into()))
}

impl Named {
    fn name(&self) -> Result<LoopName, CtlError> {
        Ok(LoopName { root: absolute(&self.root)?, slug: self.slug.clone() })
    }
}

impl Start {
    fn request(self) -> Result<StartLoopRequest, CtlError> {
        let Budget { max_input_tokens, max_output_tokens, max_cost_usd } = self.budget;
        Ok(StartLoopRequest {
            caller: Some(caller()?),
            options: Some(self.sandbox.over(self.model.options())),
            name: Some(self.named.name()?),
            contract: self.contract.as_deref().map(absolute).transpose()?,
            goal: self.goal,
            watch: self.watch,
            check: self.check,
            network: self.network,
            every_seconds: self.every,
            iterations: self.iterations,
            lease_seconds: self.lease,
            budget: Some(LoopBudget { max_input_tokens, max_output_tokens, max_cost_usd }),
            reviewer_provider: self.reviewer_provider,
            reviewer_model: self.reviewer_model,
            deliver: self.deliver,
        })
    }
}

impl Loop {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let (mut daemon, report) = (Connection::open().await?, self.report);
        match self.verb.unwrap_or(Verb::List) {
            Verb::Start(start) => {
                let (waits, name) = (start.wait, start.named.name()?);
                let request = start.request()?;
                let started =
                    daemon.call(async |to| LoopsClient::new(to).start(request.clone()).await).await?;
                if waits {
                    render::complain(&format!(
                        "waiting; the loop goes on without this until `odek loop stop {}`",
                        name.slug
                    ));
                    return wait(&mut daemon, name, &report).await;
                }
                report.print(&started, standing(&started))
            }
            Verb::Wait(named) => return wait(&mut daemon, named.name()?, &report).await,
            Verb::List => {
                let loops = daemon.call(async |to| LoopsClient::new(to).list(Empty {}).await).await?.loops;
                report.print(&loops, listing(&loops))
            }
            Verb::Stop(named) => {
                let name = named.name()?;
                let stopped = daemon.call(async |to| LoopsClient::new(to).stop(name.clone()).await).await?;
                report.print(&stopped, standing(&stopped))
            }
            Verb::Remove(named) => {
                let name = named.name()?;
                daemon.call(async |to| LoopsClient::new(to).remove(name.clone()).await).await?;
                report.print(&name, format!("Removed the loop {}.", name.slug))
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

async fn wait(daemon: &mut Connection, name: LoopName, report: &Report) -> Result<ExitCode, CtlError> {
    let ended = daemon.call(async |to| LoopsClient::new(to).wait(name.clone()).await).await?;
    let said = ended.feedback.as_ref().map(|text| format!("\n\n{text}")).unwrap_or_default();
    report.print(&ended, standing(&ended) + &said)?;
    Ok(exit_code(ended.status == "completed"))
}

fn standing(it: &v1::Loop) -> String {
    let v1::Loop { slug, status, iteration, planned_iterations, .. } = it;
    let until = it.lease_expires_at.as_deref().map(|time| format!(", with a lease until {}", local(time)));
    let rest = it.cause.as_ref().map(|cause| format!(": {cause}")).or(until).unwrap_or_default();
    format!("{slug} is {status} at iteration {iteration} of {planned_iterations}{rest}")
}

fn listing(loops: &[v1::Loop]) -> String {
    if loops.is_empty() {
        return "There are no loops; `odek loop start` starts one.".into();
    }
    let row = |it: &v1::Loop| {
        let spent = it.spent.unwrap_or_default();
        [
            it.slug.clone(),
            it.kind.clone(),
            it.status.clone(),
            format!("{}/{}", it.iteration, it.planned_iterations),
            spent.input_tokens.saturating_add(spent.output_tokens).to_string(),
            it.session_id.clone().unwrap_or_default(),
            it.root.clone(),
        ]
    };
    let causes = loops.iter().filter_map(|it| Some(format!("\n{}: {}", it.slug, it.cause.as_ref()?)));
    let headings = ["NAME", "KIND", "STATUS", ">ITERATION", ">TOKENS", "SESSION", "ROOT"];
    table(headings, loops.iter().map(row)) + &causes.collect::<String>()
}
