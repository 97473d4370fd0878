//! `odek mcp`: manages the servers that odek uses, or is one.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::{Args, Subcommand};
use futures_util::{StreamExt, stream};
use odek_proto::v1::conversations_client::ConversationsClient;
use odek_proto::v1::mcp_client::McpClient;
use odek_proto::v1::{Empty, McpEntry, McpInput, Options, RunSelector};
use serde_json::{Map, Value, json};
use tokio::io::AsyncReadExt;

use super::options::Sandbox;
use crate::CtlError;
use crate::connection::{Connection, caller};
use crate::render::{self, Report};

const PIECE_BYTES: usize = 64 << 10;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(super) struct Mcp {
    #[command(subcommand)]
    verb: Option<Verb>,
    /// Serve only this tool (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tool: Vec<String>,
    /// Do not serve this tool (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    no_tool: Vec<String>,
    #[command(flatten)]
    sandbox: Sandbox,
}

#[derive(Subcommand)]
enum Verb {
    /// Add a server to config.json: `add NAME -- COMMAND…` or `add NAME URL`
    Add(Add),
    /// Show your servers and this project's
    #[command(visible_alias = "ls")]
    List(Report),
    /// Take a server out of config.json
    #[command(visible_alias = "rm")]
    Remove { name: String },
}

#[derive(Args)]
struct Add {
    name: String,
    /// Its address, or its command with the arguments
    #[arg(required = true)]
    target: Vec<String>,
    /// A variable for the command. NAME alone passes on that of secrets.env (repeatable)
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// The variable, starting with MCP_, that has the address's bearer token
    #[arg(long, value_name = "NAME")]
    token_env: Option<String>,
}

impl Add {
    fn settings(self, folder: &str) -> Value {
        let variable = |given: &String| {
            given.split_once('=').map_or((given.clone(), format!("${{{given}}}").into()), |(name, value)| {
                (name.into(), value.into())
            })
        };
        let (env, first, rest): (Map<_, _>, _, _) =
            (self.env.iter().map(variable).collect(), &self.target[0], &self.target[1..]);
        let target = match first.contains('/') && !first.contains("://") {
            true => json!(absolute(first, folder)),
            false => json!(first),
        };
        let fields = [
            (if first.contains("://") { "url" } else { "command" }, Some(target)),
            ("args", (!rest.is_empty()).then(|| rest.iter().map(|given| argument(given, folder)).collect())),
            ("env", (!env.is_empty()).then(|| env.into())),
            ("token_env", self.token_env.map(Value::from)),
        ];
        fields.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}

/// The server does not run in this folder. A `$` in the folder's name must not be taken for a variable.
fn absolute(path: &str, folder: &str) -> String {
    let whole: PathBuf = Path::new(&folder.replace('$', "$$")).join(path).components().collect();
    whole.display().to_string()
}

/// Only a leading `.` or `..` marks a path for certain: `owner/name` may be a package or an image.
fn argument(given: &str, folder: &str) -> String {
    let value_at = given.find('=').filter(|_| given.starts_with('-')).map_or(0, |at| at + 1);
    match given.split_at(value_at) {
        (flag, path) if matches!(path.split('/').next(), Some("." | "..")) => {
            flag.to_owned() + &absolute(path, folder)
        }
        _ => given.into(),
    }
}

impl Mcp {
    pub async fn execute(self) -> Result<(), CtlError> {
        let (mut daemon, caller) = (Connection::open().await?, caller()?);
        match self.verb {
            Some(Verb::Add(add)) => {
                let (name, settings) = (add.name.clone(), add.settings(&caller.directory).to_string());
                let entry = McpEntry { name, settings, caller: Some(caller) };
                let added = daemon.call(async |to| McpClient::new(to).add(entry.clone()).await).await?;
                added.warnings.iter().for_each(|warning| render::complain(warning));
                render::line(&format!("Added {}; the next run starts it.", entry.name))
            }
            Some(Verb::Remove { name }) => {
                let entry = McpEntry { name, ..McpEntry::default() };
                daemon.call(async |to| McpClient::new(to).remove(entry.clone()).await).await?;
                render::line(&format!("Removed {}.", entry.name))
            }
            Some(Verb::List(report)) => {
                let servers =
                    daemon.call(async |to| McpClient::new(to).list(caller.clone()).await).await?.servers;
                report.print(&servers, render::servers(&servers))
            }
            None => {
                let options = self.sandbox.over(Options {
                    tools_enabled: self.tool,
                    tools_disabled: self.no_tool,
                    ..Options::default()
                });
                serve(
                    daemon,
                    RunSelector { caller: Some(caller), session_id: String::new(), options: Some(options) },
                )
                .await
            }
        }
    }
}

async fn serve(mut daemon: Connection, seat: RunSelector) -> Result<(), CtlError> {
    // The input cannot be sent twice, so a daemon of another version is replaced before it.
    daemon.call(async |to| ConversationsClient::new(to).open(Empty {}).await).await?;
    let has_ended = Arc::new(AtomicBool::new(false));
    let input =
        stream::unfold((tokio::io::stdin(), Arc::clone(&has_ended)), async |(mut stdin, has_ended)| {
            let mut data = Vec::with_capacity(PIECE_BYTES);
            has_ended.store(!matches!(stdin.read_buf(&mut data).await, Ok(1..)), Ordering::Relaxed);
            (!data.is_empty()).then_some((McpInput { seat: None, data }, (stdin, has_ended)))
        });
    let input = stream::iter([McpInput { seat: Some(seat), data: Vec::new() }]).chain(input);
    let mut output = McpClient::new(daemon.transport()).serve(input).await?.into_inner();
    while let Some(piece) = output.message().await? {
        piece.warnings.iter().for_each(|warning| render::complain(warning));
        render::data(&piece.data)?;
    }
    if has_ended.load(Ordering::Relaxed) {
        Ok(())
    } else {
        Err(CtlError::Usage("the session has ended: the daemon stopped, or the input was not MCP"))
    }
}
