//! One turn on the screen: what has happened stays, and below it are the reply in the making and the user's keys.

use std::collections::HashMap;
use std::time::Instant;

use odek_proto::v1::event::Kind;
use odek_proto::v1::{Ended, Question, Standing, Started, ToolFinished, ToolStarted};

use super::diff;
use super::markdown::Markdown;
use super::screen::{Screen, size};
use super::styled::{BOLD, CYAN, FAINT, Line, PLAIN, RED, YELLOW};
use crate::render::narration::verb;
use crate::render::terminal::clip;

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const SHOWN_BYTES: usize = 240;

pub(crate) struct TurnView<'a> {
    screen: &'a mut Screen,
    mode: String,
    began: Instant,
    markdown: Markdown,
    lasting: Vec<Line>,
    reasoning: String,
    activity: String,
    /// The arguments of the calls that are running.
    calls: HashMap<String, String>,
    /// Whether the reply that could be the answer has been shown.
    has_answer: bool,
    has_begun: bool,
}

fn thousands(tokens: u64) -> String {
    if tokens < 1000 {
        tokens.to_string()
    } else {
        format!("{:.1}k", tokens as f64 / 1000.0).replace(".0k", "k")
    }
}

pub(crate) fn status_line(Standing { model, tokens, window, cost_usd, .. }: &Standing) -> String {
    let context = match window.filter(|window| *window > 0) {
        Some(window) => {
            format!("{} of {} tokens ({}%)", thousands(*tokens), thousands(window), tokens * 100 / window)
        }
        None => format!("{} tokens", thousands(*tokens)),
    };
    let cost =
        cost_usd.map(|cost| format!(" · ${cost:.*}", if cost < 1.0 { 4 } else { 2 })).unwrap_or_default();
    format!("{model} · {context}{cost}")
}

fn end_of(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(SHOWN_BYTES))..]
}

impl<'a> TurnView<'a> {
    pub fn new(screen: &'a mut Screen, started: &Started) -> Self {
        Self {
            screen,
            mode: started.interaction_mode.clone(),
            began: Instant::now(),
            markdown: Markdown::default(),
            lasting: Vec::new(),
            reasoning: String::new(),
            activity: String::new(),
            calls: HashMap::new(),
            has_answer: false,
            has_begun: false,
        }
    }

    pub fn show(&mut self, event: Kind) {
        self.has_begun |= !matches!(event, Kind::Notice(_));
        match event {
            Kind::Text(piece) => {
                self.end_reasoning();
                self.lasting.extend(self.markdown.push(&piece));
                self.has_answer = true;
            }
            Kind::Reasoning(piece) if self.mode != "off" => self.reasoning += &piece,
            Kind::Replied(reply) => {
                self.end_reply();
                self.has_answer &= reply.tool_calls == 0;
            }
            Kind::ToolStarted(call) => self.tool_started(call),
            Kind::ToolFinished(result) => self.tool_finished(&result),
            Kind::Notice(notice) => {
                self.end_reply();
                // One about the settings comes with every turn.
                if self.has_begun || self.screen.told.insert(notice.clone()) {
                    self.say(YELLOW, &notice);
                }
            }
            Kind::Progress(progress) if progress.total > 1 => {
                self.activity = format!(
                    "{} {:.0}%",
                    progress.label,
                    100.0 * progress.done as f64 / progress.total as f64
                );
            }
            Kind::Progress(progress) => self.activity = progress.label,
            Kind::Remark(remark) if self.mode != "off" => self.say(FAINT, &remark),
            Kind::Compacted(_) => self.say(FAINT, "Compacted the conversation to fit the model's window."),
            _ => {}
        }
    }

    fn tool_started(&mut self, ToolStarted { call_id, tool, arguments, subject }: ToolStarted) {
        self.activity = verb(&tool);
        match &*self.mode {
            "off" => return,
            "verbose" => self.say(FAINT, &format!("→ {tool} {arguments}")),
            _ => {
                self.lasting.push(Line::prose(FAINT, &clip(&format!("{} {subject}", verb(&tool)), size().0)))
            }
        }
        self.calls.insert(call_id, arguments);
    }

    fn tool_finished(&mut self, ToolFinished { call_id, tool, outcome, text }: &ToolFinished) {
        let arguments = self.calls.remove(call_id).unwrap_or_default();
        self.activity.clear();
        match (&*self.mode, &**outcome) {
            ("verbose", _) => self.say(FAINT, &format!("← {tool} {outcome}\n{text}")),
            (_, "denied" | "unknown") => self.say(YELLOW, &format!("{tool}: {text}")),
            ("off", _) => {}
            (_, "ok") if tool == "plan" => {
                self.say(PLAIN, text.split_once('\n').map_or("", |(_, steps)| steps))
            }
            (_, "ok") => self.lasting.extend(diff::of_call(tool, &arguments)),
            _ => self.say(
                YELLOW,
                &clip(&format!("   ✗ {}", text.trim_end().lines().next_back().unwrap_or("")), size().0),
            ),
        }
    }

    pub fn question(&mut self, Question { call, choices, .. }: &Question) {
        self.say(BOLD, call);
        choices
            .iter()
            .zip(1..)
            .for_each(|(choice, number)| self.say(PLAIN, &format!("  {number}. {choice}")));
    }

    /// A message that the user has sent during the turn.
    pub fn sent(&mut self, text: &str) {
        self.say(CYAN, &format!("› {text}"));
    }

    fn say(&mut self, style: &str, text: &str) {
        self.lasting.extend(text.lines().map(|line| Line::prose(style, line)));
    }

    fn end_reasoning(&mut self) {
        let reasoning = std::mem::take(&mut self.reasoning);
        if self.mode == "verbose" {
            self.say(FAINT, &reasoning);
        }
    }

    fn end_reply(&mut self) {
        self.end_reasoning();
        self.activity.clear();
        self.lasting.extend(self.markdown.finish());
    }

    /// `waiting` are the messages that the model has yet to get. With no `hint`, it is the user's turn.
    pub fn draw(&mut self, hint: Option<&str>, waiting: &[&str], typed: &str) {
        let (mut passing, elapsed, columns) = (self.markdown.pending(), self.began.elapsed(), size().0);
        passing.extend(
            (!self.reasoning.is_empty())
                .then(|| Line::prose(FAINT, &end_of(&self.reasoning).replace('\n', " "))),
        );
        passing.extend(
            waiting.iter().map(|text| Line::prose(FAINT, &clip(&format!("› (waiting) {text}"), columns))),
        );
        passing.extend(hint.map(|hint| {
            let spinner = SPINNER[elapsed.subsec_millis() as usize / 100];
            let activity = if self.activity.is_empty() { "Working" } else { &self.activity };
            Line::prose(
                FAINT,
                &clip(&format!("{spinner} {activity} · {} s · {hint}", elapsed.as_secs()), columns),
            )
        }));
        passing.push(Line::prose(CYAN, "› ").with(PLAIN, end_of(typed)));
        self.screen.draw(&std::mem::take(&mut self.lasting), &passing);
    }

    /// With nothing passing left on it, for other text.
    pub fn screen(&mut self) -> &mut Screen {
        self.screen.draw(&std::mem::take(&mut self.lasting), &[]);
        self.screen
    }

    pub fn end(mut self, ended: Option<&Ended>, was_stopped_here: bool) {
        if let Some(ended) = ended.filter(|_| !self.has_answer) {
            self.lasting.extend(self.markdown.push(&ended.text));
        }
        self.end_reply();
        match ended {
            Some(ended) if ended.status == "cancelled" && was_stopped_here => self.say(YELLOW, "Stopped."),
            _ => ended.iter().flat_map(|ended| &ended.error).for_each(|error| self.say(RED, error)),
        }
        self.screen();
    }
}
