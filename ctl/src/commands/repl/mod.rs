//! `odek repl`: one saved session, turn after turn.

mod completion;
mod editor;
mod keys;
mod seat;
mod slash;
mod turn;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser};
use odek_proto::VERSION;
use odek_proto::v1::{SlashCommand, StartRequest, event, start_request};

use self::editor::{Editor, Entered};
use self::seat::Seat;
pub(super) use self::seat::{answer_to, steer};
use self::slash::{command_in, help};
use super::following::show;
use super::input::Input;
use super::keyboard;
use super::options::Sandbox;
use super::run::Launch;
use crate::CtlError;
use crate::render::rich::{Screen, status_line};
use crate::render::{self, visible};

#[derive(Args)]
pub(super) struct Repl {
    #[command(flatten)]
    input: Input,
    /// Go on in this session
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// Save the conversation, as the REPL always does
    #[arg(long, hide = true)]
    session: bool,
    #[command(flatten)]
    launch: Launch,
    #[command(flatten)]
    sandbox: Sandbox,
}

struct Conversation {
    launch: Launch,
    seat: Seat,
    screen: Screen,
    commands: Vec<SlashCommand>,
    /// The files and references of the command line, until a turn has taken them.
    first: StartRequest,
    /// What the next prompt starts with.
    draft: String,
    /// Whether the terminal can be drawn on. If not, each turn is shown as `odek run` shows it.
    is_rich: bool,
    has_failed: bool,
}

impl Repl {
    /// As bare `odek` starts it, if there is a terminal.
    pub fn bare() -> Option<Self> {
        #[derive(Parser)]
        struct Bare {
            #[command(flatten)]
            repl: Repl,
        }
        (keyboard::is_present() && io::stdout().is_terminal()).then(|| Bare::parse_from(["odek"]).repl)
    }

    pub async fn execute(self) -> Result<ExitCode, CtlError> {
        let options = self.sandbox.over(self.launch.settings.options());
        let seat = Seat { session_id: self.id.unwrap_or_default(), options };
        let (opened, standing, mut first) =
            (seat::open().await?, seat.standing().await?, self.input.arguments()?);
        let is_rich = keyboard::is_present()
            && io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
            && !self.launch.settings.view.json
            && !self.launch.detach;
        let (task, commands) = (std::mem::take(&mut first.task), slash::with_own(opened.commands));
        let screen = Screen::new(standing.no_color);
        let mut conversation = Conversation {
            launch: self.launch,
            seat,
            screen,
            commands,
            first,
            draft: String::new(),
            is_rich,
            has_failed: false,
        };
        enter(&standing.workspace)?;
        if is_rich {
            keys::exit_on_hangup();
            conversation.screen.aside(&format!(
                "odek {VERSION} in {}\n/help lists the commands; Ctrl-D leaves.",
                standing.workspace
            ));
            conversation.screen.markdown(&standing.answer);
        }
        let editor = is_rich
            .then(|| Editor::new(&conversation.commands, opened.history, conversation.screen.has_colour));
        let outcome = conversation.go_on(task, editor).await;
        conversation.leave().await;
        outcome.map(|()| super::exit_code(is_rich || !conversation.has_failed))
    }
}

fn enter(folder: &str) -> Result<(), CtlError> {
    std::env::set_current_dir(folder).map_err(CtlError::io("work in", folder.as_ref()))
}

impl Conversation {
    async fn go_on(&mut self, task: String, mut editor: Option<Editor>) -> Result<(), CtlError> {
        let mut entered = Entered::Line(task);
        loop {
            let outcome = match entered {
                Entered::End => return Ok(()),
                Entered::Wake => self.take_turns(None).await,
                Entered::Line(line) if line.trim().is_empty() => Ok(()),
                Entered::Line(line) => match command_in(&line) {
                    Some((name, _)) if ["exit", "quit"].contains(&&*name) => return Ok(()),
                    Some((name, arguments)) => self.obey(&name, arguments).await,
                    None => self.take_turns(Some(line)).await,
                },
            };
            match outcome {
                Err(error @ CtlError::Output(_)) => return Err(error),
                Err(error) if self.is_rich => self.screen.error(&error.to_string()),
                Err(error) => {
                    self.has_failed = true;
                    render::complain(&error.to_string());
                }
                Ok(()) if self.launch.detach && !self.seat.session_id.is_empty() => return Ok(()),
                Ok(()) => {}
            }
            entered = match &mut editor {
                Some(editor) => self.prompt(editor).await?,
                None => editor::plain_line().await?,
            };
        }
    }

    async fn prompt(&mut self, editor: &mut Editor) -> Result<Entered, CtlError> {
        // What is wrong with the settings, the next turn says.
        let status = self.seat.standing().await.map(|standing| status_line(&standing)).unwrap_or_default();
        let entered = editor.read(visible(&status).into_owned(), &mut self.draft, self.seat.wake()).await?;
        if let Entered::Line(line) = &entered {
            seat::remember(line).await;
        }
        Ok(entered)
    }

    async fn obey(&mut self, name: &str, arguments: &str) -> Result<(), CtlError> {
        let text = match name {
            "help" => help(&self.commands),
            "stop" => "Nothing is running.".into(),
            _ => {
                let response = self.seat.slash(name, arguments).await?;
                if response.message.is_some() {
                    return self.take_turns(response.message).await;
                }
                response.folder.as_deref().map(enter).transpose()?;
                if let Some(id) = response.session_id.filter(|id| *id != self.seat.session_id) {
                    self.seat.leave().await;
                    self.seat.session_id = id;
                }
                response.text
            }
        };
        if self.launch.settings.view.json {
            return render::json(&serde_json::json!({"text": text}));
        }
        self.screen.markdown(&text);
        Ok(())
    }

    /// With no text, it resumes the session. What came too late to steer a turn starts the next.
    async fn take_turns(&mut self, mut text: Option<String>) -> Result<(), CtlError> {
        loop {
            // A message that cannot be sent comes back to the prompt.

            let following = match self.launch.open(self.request(text.clone())).await {
                Err(error) if self.is_rich => {
                    self.draft.insert_str(0, &text.unwrap_or_default());
                    return Err(error);
                }
                following => following,
            };
            if let Ok(Some(event::Kind::Started(started))) =
                following.as_ref().map(|following| &following.first)
            {
                self.seat.session_id.clone_from(&started.session_id);
                self.first = StartRequest::default();
            }
            if !self.is_rich {
                self.has_failed |= show(following, &self.launch.settings.view).await? != ExitCode::SUCCESS;
                return Ok(());
            }
            text = self.follow(following?).await?;
            if text.is_none() {
                return Ok(());
            }
        }
    }

    fn request(&self, text: Option<String>) -> StartRequest {
        let kind = match text {
            None => start_request::Kind::Resume,
            Some(_) if self.seat.session_id.is_empty() => start_request::Kind::New,
            Some(_) => start_request::Kind::Continue,
        };
        StartRequest {
            kind: kind.into(),
            session_id: self.seat.session_id.clone(),
            task: text.unwrap_or_default(),
            save: true,
            stays: self.is_rich,
            options: Some(self.seat.options.clone()),
            ..self.first.clone()
        }
    }

    async fn leave(&mut self) {
        if !self.seat.session_id.is_empty() && !self.launch.detach {
            self.seat.leave().await;
            if self.is_rich {
                self.screen.aside(&format!("To go on: odek repl --id {}", self.seat.session_id));
            }
        }
    }
}
