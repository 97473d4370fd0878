use std::process::{Command, Stdio};

use clap::Args;
use odek_proto::v1::site_client::SiteClient;
use odek_proto::v1::{self, Empty, OpenSiteRequest};

use super::options::switch;
use crate::CtlError;
use crate::connection::{Connection, caller, home};
use crate::render::{self, Report};

#[derive(Args)]
pub(super) struct Serve {
    /// Where to listen [default: 127.0.0.1:8080]
    #[arg(long, value_name = "HOST:PORT")]
    addr: Option<String>,
    /// Open it in your browser
    #[arg(long)]
    open: bool,
    /// Believe X-Forwarded-For and X-Real-Ip from these addresses or networks
    #[arg(long, value_name = "IPS", value_delimiter = ',')]
    trusted_proxies: Vec<String>,
    /// The log of its runs, sign-ins and webhooks [default: ~/.odek/serve.log]
    #[arg(long, value_name = "PATH")]
    log_file: Option<String>,
    /// Replace the token, which signs everybody out
    #[arg(long)]
    new_token: bool,
    /// Stop listening; runs go on
    #[arg(long, conflicts_with_all = ["addr", "open", "trusted_proxies", "log_file", "new_token", "RunFlags"])]
    stop: bool,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    runs: RunFlags,
}

#[derive(Args)]
#[command(next_help_heading = "For the runs that it starts")]
struct RunFlags {
    /// Run commands on the host, with all of your rights
    #[arg(long)]
    no_sandbox: bool,
    /// Offer only this tool (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tool: Vec<String>,
    /// Do not offer this tool (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    no_tool: Vec<String>,
    /// Mark requests for the provider's cache (the default)
    #[arg(long, overrides_with = "no_prompt_caching")]
    prompt_caching: bool,
    /// Send no cache marks
    #[arg(long)]
    no_prompt_caching: bool,
    /// Summarise the messages that leave the context window (the default)
    #[arg(long, overrides_with = "no_compaction")]
    compaction: bool,
    /// Let them leave without a summary
    #[arg(long)]
    no_compaction: bool,
    /// Tell the model how much of a budget is used (the default)
    #[arg(long, overrides_with = "no_announce_budget")]
    announce_budget: bool,
    /// Do not tell it
    #[arg(long)]
    no_announce_budget: bool,
    /// Offer the `plan` tool (the default)
    #[arg(long, overrides_with = "no_planning")]
    planning: bool,
    /// Do not offer it
    #[arg(long)]
    no_planning: bool,
    /// Show text as it arrives (the default)
    #[arg(long, overrides_with = "no_stream")]
    stream: bool,
    /// Ask for whole replies
    #[arg(long)]
    no_stream: bool,
}

impl RunFlags {
    fn options(self) -> v1::Options {
        v1::Options {
            sandbox: self.no_sandbox.then_some(false),
            tools_enabled: self.tool,
            tools_disabled: self.no_tool,
            prompt_caching: switch(self.prompt_caching, self.no_prompt_caching),
            compaction: switch(self.compaction, self.no_compaction),
            announce_budget: switch(self.announce_budget, self.no_announce_budget),
            planning: switch(self.planning, self.no_planning).map(|enabled| v1::Planning { enabled }),
            stream: switch(self.stream, self.no_stream),
            ..Default::default()
        }
    }
}

impl Serve {
    pub async fn execute(self) -> Result<(), CtlError> {
        let Self { addr, trusted_proxies, log_file, new_token, report, .. } = self;
        if self.stop {
            return stop(&report).await;
        }
        let (caller, options) = (Some(caller()?), Some(self.runs.options()));
        let request = OpenSiteRequest { caller, options, addr, trusted_proxies, log_file, new_token };
        let mut daemon = Connection::open().await?;
        let site = daemon.call(async |to| SiteClient::new(to).open(request.clone()).await).await?;
        site.warnings.iter().for_each(|warning| render::complain(warning));
        if !report.json {
            render::complain("the daemon serves this until `odek serve --stop`, or until it stops itself");
        }
        report.print(&site, &site.url)?;
        if self.open
            && let Err(error) = browse(&site.url)
        {
            render::complain(&format!("cannot start a browser: {error}; open the address yourself"));
        }
        Ok(())
    }
}

async fn stop(report: &Report) -> Result<(), CtlError> {
    let closed = match Connection::existing(&home()?).await? {
        Some(mut daemon) => daemon.call(async |to| SiteClient::new(to).close(Empty {}).await).await?,
        None => v1::ClosedSite::default(),
    };
    report.print(&closed, if closed.was_open { "No longer serving." } else { "It was not serving." })
}

fn browse(url: &str) -> std::io::Result<()> {
    let browser = std::env::var_os("BROWSER").filter(|name| !name.is_empty()).unwrap_or("xdg-open".into());
    Command::new(browser)
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map(drop)
}
