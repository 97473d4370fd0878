use std::process::ExitCode;

use clap::{Args, Subcommand};
use odek_proto::v1::telegram_client::TelegramClient;
use odek_proto::v1::{Bot, Empty, PairRequest, PairStep, UnpairRequest};
use tonic::{Code, Streaming};

use super::keyboard;
use crate::CtlError;
use crate::connection::{Connection, caller};
use crate::render::{self, Report};

const TOKEN_PROMPT: &str = "In Telegram, send /newbot to @BotFather, and paste the token that it gives you: ";

#[derive(Args)]
pub(super) struct Telegram {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// Let a Telegram user in with a one-time code; asks for a bot's token if there is none
    Pair,
    /// Take a paired user's access away
    Unpair { user_id: i64 },
    /// Show whether each bot receives and sends; the exit code is 1 if one has trouble, or there is none
    Status,
}

pub(super) async fn bots(daemon: &mut Connection) -> Result<Vec<Bot>, CtlError> {
    Ok(daemon.call(async |to| TelegramClient::new(to).status(Empty {}).await).await?.bots)
}

impl Telegram {
    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let (mut daemon, report, caller) = (Connection::open().await?, self.report, caller()?);
        match self.verb {
            None => {
                let mut log =
                    daemon.call(async |to| TelegramClient::new(to).follow(caller.clone()).await).await?;
                render::complain("following the gateway's log; it stays up when you leave");
                while let Some(line) = log.message().await? {
                    report.print(&line, &line.text)?;
                }
                Err(CtlError::Disconnected)
            }
            Some(Verb::Pair) => pair(&mut daemon, &report).await,
            Some(Verb::Unpair { user_id }) => {
                let request = UnpairRequest { caller: Some(caller), user_id };
                daemon.call(async |to| TelegramClient::new(to).unpair(request.clone()).await).await?;
                report.print(
                    &serde_json::json!({"user_id": user_id}),
                    format!("User {user_id} is no longer paired."),
                )
            }
            Some(Verb::Status) => {
                let mut bots = bots(&mut daemon).await?;
                let profile = caller.environment.get(odek_proto::PROFILE_VARIABLE);
                bots.retain(|bot| profile.is_none() || bot.profile.as_ref() == profile);
                let lines: Vec<_> = bots
                    .iter()
                    .flat_map(|bot| [render::bot(bot)].into_iter().chain(bot.troubles.clone()))
                    .collect();
                report.print(
                    &bots,
                    if bots.is_empty() {
                        "No bot is set up; `odek telegram pair` does that.".into()
                    } else {
                        lines.join("\n")
                    },
                )?;
                return Ok(super::exit_code(
                    !bots.is_empty() && bots.iter().all(|bot| bot.troubles.is_empty()),
                ));
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

pub(super) async fn pair(daemon: &mut Connection, report: &Report) -> Result<(), CtlError> {
    let mut steps = invite(daemon).await?;
    while let Some(step) = steps.message().await? {
        let PairStep { username, code, warnings, user_id, name } = &step;
        warnings.iter().for_each(|warning| render::complain(warning));
        let text = match user_id {
            None => format!(
                "Open https://t.me/{username}?start={code} and press Start,\nor send {code} to @{username}. Waiting for ten minutes…"
            ),
            Some(id) => format!(
                "Paired with {name} (user {id}). `odek service install` keeps the bot up across reboots."
            ),
        };
        report.print(&step, text)?;
    }
    Ok(())
}

/// The token is read from standard input, since a command line is there for all to see.
async fn invite(daemon: &mut Connection) -> Result<Streaming<PairStep>, CtlError> {
    bots(daemon).await?;
    let ask = async |token| {
        let request = PairRequest { caller: Some(caller()?), token };
        Ok::<_, CtlError>(
            TelegramClient::new(daemon.transport()).pair(request).await.map(tonic::Response::into_inner),
        )
    };
    match ask(None).await? {
        Err(refusal) if refusal.code() == Code::Unauthenticated => match keyboard::secret(TOKEN_PROMPT) {
            Some(token) => Ok(ask(Some(token)).await??),
            None => Err(refusal.into()),
        },
        steps => Ok(steps?),
    }
}
