//! The prompt between turns.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use odek_proto::v1::SlashCommand;
use reedline::{
    Color, ColumnarMenu, EditCommand, Emacs, HistoryItem, KeyCode, KeyModifiers, MenuBuilder, Prompt,
    PromptEditMode, PromptHistorySearch, Reedline, ReedlineEvent, ReedlineMenu, Signal,
    SimpleMatchHighlighter, default_emacs_keybindings,
};

use super::completion::Completion;
use crate::CtlError;
use crate::render::{self, visible};

const MENU: &str = "completions";

pub(super) enum Entered {
    Line(String),
    /// A background job has ended.
    Wake,
    End,
}

pub(super) struct Editor {
    /// Absent while a thread reads with it.
    reedline: Option<Reedline>,
    interrupt: Arc<AtomicBool>,
}

/// The status line, and the mark below it. Once a line is entered, only the mark stays.
struct Status(Option<String>);

impl Editor {
    pub fn new(commands: &[SlashCommand], history: Vec<String>, has_colour: bool) -> Self {
        let (mut keys, interrupt) = (default_emacs_keybindings(), Arc::default());
        let complete = vec![ReedlineEvent::Menu(MENU.into()), ReedlineEvent::MenuNext];
        keys.add_binding(KeyModifiers::NONE, KeyCode::Tab, ReedlineEvent::UntilFound(complete));
        for (modifier, key) in
            [(KeyModifiers::ALT, KeyCode::Enter), (KeyModifiers::CONTROL, KeyCode::Char('j'))]
        {
            keys.add_binding(modifier, key, ReedlineEvent::Edit(vec![EditCommand::InsertNewline]));
        }
        let menu = ColumnarMenu::default().with_name(MENU).with_marker("› ");
        let mut reedline = Reedline::create()
            .use_bracketed_paste(true)
            .with_ansi_colors(has_colour)
            .with_highlighter(Box::new(SimpleMatchHighlighter::default()))
            .with_edit_mode(Box::new(Emacs::new(keys)))
            .with_completer(Box::new(Completion(commands.to_vec())))
            .with_menu(ReedlineMenu::EngineCompleter(Box::new(menu)))
            .with_quick_completions(true)
            .with_partial_completions(true)
            .with_transient_prompt(Box::new(Status(None)))
            .with_break_signal(Arc::clone(&interrupt));
        for line in history {
            let _ = reedline.history_mut().save(HistoryItem::from_command_line(visible(&line)));
        }
        Self { reedline: Some(reedline), interrupt }
    }

    /// It starts with `draft`, and leaves there what was typed if `wake` comes first.
    pub async fn read(
        &mut self,
        status: String,
        draft: &mut String,
        wake: impl Future<Output = ()>,
    ) -> Result<Entered, CtlError> {
        let Some(mut reedline) = self.reedline.take() else { return Ok(Entered::End) };
        reedline.run_edit_commands(&[EditCommand::Clear, EditCommand::InsertString(std::mem::take(draft))]);
        self.interrupt.store(false, Ordering::Relaxed);
        let mut reading =
            tokio::task::spawn_blocking(move || (reedline.read_line(&Status(Some(status))), reedline));
        let read = tokio::select! {
            read = &mut reading => read,
            () = wake => {
                self.interrupt.store(true, Ordering::Relaxed);
                reading.await
            }
        };
        let (signal, reedline) = read.map_err(|error| CtlError::System(error.into()))?;
        self.reedline = Some(reedline);
        Ok(match signal.map_err(CtlError::Keyboard)? {
            Signal::Success(line) => Entered::Line(line),
            Signal::CtrlD => Entered::End,
            Signal::ExternalBreak(typed) => {
                *draft = typed;
                render::prompt("\r\x1b[J");
                Entered::Wake
            }
            _ => Entered::Line(String::new()),
        })
    }
}

/// From a pipe, or a terminal that cannot be drawn on.
pub(super) async fn plain_line() -> Result<Entered, CtlError> {
    if crate::commands::keyboard::is_present() {
        render::prompt("> ");
    }
    let line = tokio::select! {
        line = tokio::task::spawn_blocking(|| io::BufRead::split(io::stdin().lock(), b'\n').next()) => line.ok().flatten(),
        _ = tokio::signal::ctrl_c() => None,
    };
    Ok(line.transpose().map_err(CtlError::Keyboard)?.map_or(Entered::End, |line| {
        Entered::Line(String::from_utf8_lossy(&line).trim_end_matches('\r').into())
    }))
}

impl Prompt for Status {
    fn render_prompt_left(&self) -> Cow<'_, str> {
        self.0.as_ref().map_or("\n".into(), |status| format!("\n{status}\n").into())
    }

    fn render_prompt_right(&self) -> Cow<'_, str> {
        "".into()
    }

    fn render_prompt_indicator(&self, _: PromptEditMode) -> Cow<'_, str> {
        "› ".into()
    }

    fn render_prompt_multiline_indicator(&self) -> Cow<'_, str> {
        "  ".into()
    }

    fn render_prompt_history_search_indicator(&self, search: PromptHistorySearch) -> Cow<'_, str> {
        format!("search {}› ", search.term).into()
    }

    fn get_prompt_color(&self) -> Color {
        Color::DarkGray
    }
}
