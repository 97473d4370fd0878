//! Slash commands. Most are the service's; those here are about the chat itself.

use chrono::{TimeDelta, Utc};
use odek_service::ServiceError;
use odek_service::slash::{COMMANDS, Response, Seat, Then, literal};

use super::state::{Outgoing, Progress};
use super::{Chat, Going, Stage, Stopping, complaint};
use crate::inbox::{Command, Kind, Said};

const OWN: &[(&str, &str, &str)] = &[
    ("start", "", "What I can do"),
    ("help", "", "These commands"),
    ("stop", "", "Stop what I am doing"),
    ("mode", "[all | new | verbose | off]", "Which of my steps you see"),
];
const GREETING: &str = "I am odek. Write or speak to me, or send photos and files. What you write while I work steers me. \
    /help lists the commands.";
const RESTART_PAUSE: TimeDelta = TimeDelta::minutes(1);

impl Chat {
    /// Each name, its arguments and what it does.
    pub fn commands() -> impl Iterator<Item = &'static (&'static str, &'static str, &'static str)> {
        OWN.iter().chain(COMMANDS)
    }

    pub(super) async fn obey(&mut self, at: usize, command: Command) -> Going {
        let response = match command.name.as_str() {
            "stop" => return self.stop(at, false).await,
            "start" => Ok(GREETING.to_owned().into()),
            "help" => Ok(help().into()),
            "mode" => self.choose_mode(&command.arguments).map(Response::from),
            _ => self.ask_service(&self.queue[at], &command).await,
        };
        let Response { mut text, then } = response.unwrap_or_else(|error| complaint(error).into());
        self.desk.rules().redactor.redact_in_place(&mut text);
        match then {
            Some(Then::Restart) => return self.restart(at, text).await,
            Some(Then::Begin(folder)) => {
                let session_id = format!(
                    "{}-{}",
                    self.first_session_id(self.place),
                    Utc::now().format("%Y%m%d-%H%M%S%3f")
                );
                self.state.folder = folder.or(self.state.folder.take());
                self.state.sent_by_jobs.clear();
                self.move_to(session_id).await;
            }
            Some(Then::GoBack { session_id, folder }) => {
                self.state.folder = Some(folder);
                self.move_to(session_id).await;
            }
            Some(Then::Say(text)) => {
                self.queue[at].incoming.kind = Kind::Message(Said { text, ..Said::default() });
                return Ok(());
            }
            Some(Then::Use(_)) => {
                if let Some(run) =
                    self.desk.service.runtime().run_of(&self.session_id()).filter(|run| run.is_parked())
                {
                    self.is_changing_model = true;
                    run.cancel();
                }
            }
            None => {}
        }
        self.close(at, Some(text)).await
    }

    async fn ask_service(&self, entry: &super::Entry, command: &Command) -> Result<Response, ServiceError> {
        let (receipt, is_shared) = (entry.receipts[0], entry.incoming.in_group.is_some());
        let Command { name, arguments, is_owner, may_schedule } = command;
        let seat = Seat {
            caller: self.caller()?,
            session_id: self.session_id(),
            is_owner: *is_owner,
            may_schedule: *may_schedule,
            is_shared,
            receipt,
        };
        self.desk.service.slash(&seat, name, arguments).await
    }

    async fn move_to(&mut self, session_id: String) {
        if session_id != self.session_id() {
            self.desk.service.runtime().retire(&self.session_id()).await;
        }
        (self.state.session, self.state.moved) = (Some(session_id), Some(Utc::now()));
    }

    /// The messages that wait before it would only start the work again, so they go too.
    pub(super) async fn stop(&mut self, at: usize, has_run: bool) -> Going {
        let later = self.queue.split_off(at + 1);
        let is_dropped = |entry: &super::Entry| {
            entry.incoming.is_stop()
                || (entry.stage != Stage::Taken && matches!(entry.incoming.kind, Kind::Message(_)))
        };
        let (dropped, kept): (Vec<_>, Vec<_>) = self.queue.drain(..).partition(is_dropped);
        self.queue = kept.into_iter().chain(later).collect();
        let unread = dropped.iter().filter(|entry| !entry.incoming.is_stop()).count();
        let text = match (unread, has_run) {
            (1.., _) => Some(format!("Waiting messages that I will not act on: {unread}.")),
            (_, false) => Some("Nothing is running.".into()),
            (_, true) => None,
        };
        self.state.outgoing.extend(text.map(Outgoing::new));
        self.commit(dropped).await
    }

    /// The command has left the inbox before the daemon stops, so the next one does not meet it again.
    async fn restart(&mut self, at: usize, text: String) -> Going {
        if self.state.restarted.is_some_and(|last| Utc::now() - last < RESTART_PAUSE) {
            return self.close(at, Some("I have just restarted; try again in a minute.".into())).await;
        }
        self.state.restarted = Some(Utc::now());
        self.close(at, Some(text)).await?;
        self.flush().await?;
        self.state.outgoing.push_back(Outgoing::new("I am back.".into()));
        self.commit([]).await?;
        self.desk.service.restart();
        Err(Stopping)
    }

    fn choose_mode(&mut self, name: &str) -> Result<String, ServiceError> {
        if !name.is_empty() {
            self.state.progress =
                Some(name.parse().map_err(|_| ServiceError::Usage(format!("/mode {}", OWN[3].1)))?);
        }
        let meaning = match self.progress() {
            Progress::All => "each step",
            Progress::New => "each change of tool",
            Progress::Verbose => "each step at length",
            Progress::Off => "only the answer",
        };
        Ok(format!(
            "Mode **{}**: I show {meaning}. There are all, new, verbose and off.",
            <&str>::from(self.progress())
        ))
    }

    pub(super) fn progress(&self) -> Progress {
        self.state.progress.unwrap_or(self.desk.rules().progress)
    }
}

fn help() -> String {
    let lines = Chat::commands().map(|(name, arguments, meaning)| {
        literal(&format!("{}: {meaning}", format!("/{name} {arguments}").trim()))
    });
    lines.collect::<Vec<_>>().join("\n")
}
