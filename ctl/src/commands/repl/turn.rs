//! One turn at a terminal: the run's events, and what the user types meanwhile.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, pending};
use odek_proto::v1::{AnswerRequest, Ended, Question, SlashCommand, event};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::MissedTickBehavior;

use super::keys::{Key, Keys};
use super::seat::{self, Seat};
use super::{Conversation, command_in, help};
use crate::CtlError;
use crate::commands::following::{CLARIFY, Following, next, put};
use crate::render::rich::TurnView;

const FRAME: Duration = Duration::from_millis(25);
const TYPING_PAUSE: Duration = Duration::from_secs(3);
const STOP_FIRST: &str = "That has to wait for the end of this turn; Ctrl-C stops it.";

struct Turn<'a> {
    following: Following,
    view: TurnView<'a>,
    seat: &'a mut Seat,
    commands: &'a [SlashCommand],
    typed: &'a mut String,
    /// Absent while an approval has the keyboard.
    keys: Option<Keys>,
    /// The messages that the run has not taken, with their receipts.
    waiting: Vec<(u64, String)>,
    /// The model's own question, until it is answered.
    question: Option<Question>,
    is_stopping: bool,
    last_key: Instant,
}

impl Conversation {
    /// Returns what was sent too late to steer the turn.
    pub(super) async fn follow(&mut self, mut following: Following) -> Result<Option<String>, CtlError> {
        let Some(event::Kind::Started(started)) = following.first.take() else {
            return Err(CtlError::Disconnected);
        };
        let mut turn = Turn {
            following,
            view: TurnView::new(&mut self.screen, &started),
            seat: &mut self.seat,
            commands: &self.commands,
            typed: &mut self.draft,
            keys: Some(Keys::take().map_err(CtlError::Keyboard)?),
            waiting: Vec::new(),
            question: None,
            is_stopping: false,
            last_key: Instant::now(),
        };
        let ended = turn.go_on().await;
        let Turn { view, waiting, typed, is_stopping, .. } = turn;
        view.end(ended.as_ref().ok(), is_stopping);
        let late = waiting.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join("\n");
        if late.is_empty() {
            return ended.map(|_| None);
        } else if ended.as_ref().is_ok_and(|ended| ended.status == "ok") {
            self.screen.aside(&format!("\n› {late}"));
            return Ok(Some(late));
        }
        *typed = format!("{late}\n{typed}").trim_end().to_owned();
        ended.map(|_| None)
    }
}

impl Turn<'_> {
    async fn go_on(&mut self) -> Result<Ended, CtlError> {
        let mut interrupt = signal(SignalKind::interrupt()).map_err(CtlError::System)?;
        let mut frames = tokio::time::interval(FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut approval: LocalBoxFuture<'_, Option<AnswerRequest>> = pending().boxed_local();
        let mut held = None;
        loop {
            // The rest of a line that is being typed must not answer it.
            if let Some(question) =
                held.take_if(|_| self.typed.is_empty() || self.last_key.elapsed() > TYPING_PAUSE)
            {
                self.view.screen();
                (approval, self.keys) = (put(question).boxed_local(), None);
            }
            tokio::select! {
                event = next(&mut self.following.events) => {
                    // Any event means that a question is settled, if only from elsewhere.
                    (approval, held, self.question) = (pending().boxed_local(), None, None);
                    match event? {
                        event::Kind::Ended(ended) => return Ok(ended),
                        event::Kind::Asked(question) if question.tool != CLARIFY => held = Some(question),
                        event => self.show(event)?,
                    }
                }
                Some(answer) = &mut approval => {
                    approval = pending().boxed_local();
                    self.following.send(answer).await?;
                }
                _ = interrupt.recv() => self.stop()?,
                _ = frames.tick(), if self.keys.is_some() => self.frame().await?,
            }
        }
    }

    fn show(&mut self, event: event::Kind) -> Result<(), CtlError> {
        if self.keys.is_none() {
            self.keys = Some(Keys::take().map_err(CtlError::Keyboard)?);
        }
        match event {
            event::Kind::Asked(question) => self.view.question(self.question.insert(question)),
            event::Kind::Taken(receipt) => {
                self.waiting
                    .extract_if(.., |(own, _)| *own == receipt)
                    .for_each(|(_, text)| self.view.sent(&text));
            }
            event => self.view.show(event),
        }
        Ok(())
    }

    async fn frame(&mut self) -> Result<(), CtlError> {
        let before = self.typed.len();
        let key =
            self.keys.as_ref().map(|keys| keys.read(self.typed)).transpose().map_err(CtlError::Keyboard)?;
        if self.typed.len() != before {
            self.last_key = Instant::now();
        }
        match key.flatten() {
            Some(Key::Interrupt) => self.stop()?,
            Some(Key::Enter) if !self.typed.trim().is_empty() => {
                let line = std::mem::take(self.typed);
                if let Err(error) = self.enter(line).await {
                    self.view.screen().error(&error.to_string());
                }
            }
            _ => {}
        }
        let hint = if self.is_stopping { "stopping" } else { "Ctrl-C stops; type to steer" };
        let waiting: Vec<_> = self.waiting.iter().map(|(_, text)| text.as_str()).collect();
        self.view.draw(Some(hint).filter(|_| self.question.is_none()), &waiting, self.typed);
        Ok(())
    }

    async fn enter(&mut self, line: String) -> Result<(), CtlError> {
        seat::remember(&line).await;
        let Some((name, arguments)) = command_in(&line) else {
            let text =
                self.question.take().iter().fold(line, |line, question| seat::answer_to(question, line));
            // What the run does not take starts the next turn, which says what is wrong with it.
            let (receipt, _) = seat::steer(&self.seat.session_id, &text).await;
            self.waiting.push((receipt, text));
            return Ok(());
        };
        self.view.sent(&line);
        let text = match &*name {
            "stop" => return self.stop(),
            "help" => help(self.commands),
            "exit" | "quit" | "plan_delete" => STOP_FIRST.into(),
            _ => {
                let response = self.seat.slash(&name, arguments).await?;
                if response.session_id.or(response.message).is_some() {
                    STOP_FIRST.into()
                } else {
                    response.text
                }
            }
        };
        self.view.screen().markdown(&text);
        Ok(())
    }

    fn stop(&mut self) -> Result<(), CtlError> {
        self.is_stopping = true;
        self.following.cancel(&self.seat.session_id)
    }
}
