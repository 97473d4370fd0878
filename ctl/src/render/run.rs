//! Shows one run: its answer on stdout, and the rest through the narrator.

use std::io::{self, IsTerminal};

use odek_proto::v1::event::Kind;
use odek_proto::v1::{Ended, Started};

use super::narration::Narrator;
use super::terminal::{Tone, inert, visible};
use super::{data, json, line};
use crate::CtlError;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Answer {
    /// All of the model's text, as it arrives.
    Live,
    /// The final answer alone. Text cannot be known to be final until its reply is complete.
    Final,
    Json,
}

impl Answer {
    pub fn for_stdout(stream: Option<bool>) -> Self {
        if stream.unwrap_or_else(|| io::stdout().is_terminal()) { Self::Live } else { Self::Final }
    }
}

pub(crate) struct RunView {
    answer: Answer,
    narrator: Narrator,
    started: Option<Started>,
    /// The reply in the making, where it is not printed live.
    held: String,
    printed_live: bool,
    mid_line: bool,
}

impl RunView {
    pub fn new(answer: Answer) -> Self {
        let narrator = Narrator::new();
        Self { answer, narrator, started: None, held: String::new(), printed_live: false, mid_line: false }
    }

    pub fn session_id(&self) -> Option<&str> {
        self.started.as_ref().map(|started| started.session_id.as_str())
    }

    pub fn start(&mut self, started: &Started) {
        self.narrator.configure(started);
        self.started = Some(started.clone());
    }

    pub fn detached(&self, session_id: &str) -> Result<(), CtlError> {
        if self.answer == Answer::Json {
            let (status, session_id) = ("ok".to_owned(), Some(session_id.to_owned()));
            return json(&Ended {
                status,
                session_id,
                usage: Some(Default::default()),
                ..Default::default()
            });
        }
        line(session_id)
    }

    pub fn show(&mut self, event: Kind) -> Result<(), CtlError> {
        if !matches!(event, Kind::Text(_)) {
            self.end_line()?;
        }
        match event {
            Kind::Text(piece) if self.answer == Answer::Live => {
                self.printed_live = true;
                self.print(&piece)?;
            }
            Kind::Text(piece) => self.held.push_str(&piece),
            Kind::Reasoning(piece) => self.narrator.reasoning(&piece),
            Kind::Replied(reply) => {
                let text = std::mem::take(&mut self.held);
                if reply.tool_calls > 0 {
                    self.narrator.aside(&text);
                    self.printed_live = false;
                }
            }
            Kind::ToolStarted(call) => self.narrator.tool_started(&call),
            Kind::ToolFinished(result) => self.narrator.tool_finished(&result),
            Kind::Notice(notice) => {
                self.held.clear();
                self.narrator.out.line(Tone::Warning, &format!("odek: {notice}"));
            }
            Kind::Progress(progress) => self.narrator.progress(progress),
            Kind::Remark(remark) => self.narrator.aside(&remark),
            Kind::Compacted(_) => {
                self.narrator.aside("Compacted the conversation to fit the model's window.")
            }
            Kind::Started(_)
            | Kind::Ended(_)
            | Kind::Asked(_)
            | Kind::ProjectSettings(_)
            | Kind::Taken(_) => {}
        }
        Ok(())
    }

    pub fn end(&mut self, ended: &Ended) -> Result<(), CtlError> {
        self.narrator.out.clear();
        if self.answer == Answer::Json {
            json(ended)?;
        } else if !self.printed_live {
            self.print(&ended.text)?;
        }
        self.end_line()?;
        match (&ended.error, &ended.session_id) {
            (Some(error), Some(id)) => {
                self.narrator.out.line(Tone::Error, &format!("odek: {error}"));
                self.narrator
                    .out
                    .line(Tone::Plain, &format!("Finished steps are kept. To go on: odek resume {id}"));
            }
            (Some(error), None) => self.narrator.out.line(Tone::Error, &format!("odek: {error}")),
            (None, Some(id)) if self.answer != Answer::Json => self.narrator.aside(&format!("session {id}")),
            (None, _) => {}
        }
        Ok(())
    }

    /// Leaves the terminal on a line of its own, for a question or when the client goes early.
    pub fn leave(&mut self) {
        self.narrator.out.clear();
        let _ = self.end_line();
    }

    fn print(&mut self, text: &str) -> Result<(), CtlError> {
        if text.is_empty() {
            return Ok(());
        }
        self.narrator.out.clear();
        self.mid_line = !text.ends_with('\n');
        data(if io::stdout().is_terminal() { visible(text) } else { inert(text).into() }.as_bytes())
    }

    fn end_line(&mut self) -> Result<(), CtlError> {
        if std::mem::take(&mut self.mid_line) { data(b"\n") } else { Ok(()) }
    }
}
