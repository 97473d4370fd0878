//! Shows a run's progress on stderr, as the interaction mode says.

use odek_proto::v1::{Progress, Started, ToolFinished, ToolStarted};

use super::count;
use super::terminal::{Stderr, Tone, clip};

const BAR_CELLS: u64 = 20;
const SUMMARY_COLUMNS: usize = 100;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// One line for each call, which on a terminal the next replaces.
    Engaging,
    /// Those lines stay, each with its outcome.
    Enhance,
    /// Whole arguments and output.
    Verbose,
    Off,
}

pub(crate) struct Narrator {
    pub(super) out: Stderr,
    mode: Mode,
    /// The label and tenth of the last progress line, where lines cannot be replaced.
    reported: (String, u64),
}

impl Narrator {
    pub fn new() -> Self {
        Self { out: Stderr::new(), mode: Mode::Engaging, reported: Default::default() }
    }

    pub fn clear(&mut self) {
        self.out.clear();
    }

    pub fn configure(&mut self, started: &Started) {
        self.out.colour &= !started.no_color;
        self.mode = match started.interaction_mode.as_str() {
            "enhance" => Mode::Enhance,
            "verbose" => Mode::Verbose,
            "off" => Mode::Off,
            _ => Mode::Engaging,
        };
    }

    pub fn aside(&mut self, text: &str) {
        if self.mode != Mode::Off && !text.trim().is_empty() {
            self.out.line(Tone::Faint, text.trim());
        }
    }

    pub fn reasoning(&mut self, piece: &str) {
        if self.mode == Mode::Verbose || (self.mode != Mode::Off && self.out.is_terminal) {
            self.out.piece(Tone::Faint, piece);
        }
    }

    pub fn tool_started(&mut self, call: &ToolStarted) {
        let narration = || format!("{} {}", verb(&call.tool), call.subject);
        match self.mode {
            Mode::Engaging if self.out.is_terminal => self.out.status(&narration()),
            Mode::Engaging | Mode::Enhance => self.out.line(Tone::Plain, &narration()),
            Mode::Verbose => self.out.line(Tone::Plain, &format!("→ {} {}", call.tool, call.arguments)),
            Mode::Off => {}
        }
    }

    pub fn tool_finished(&mut self, result: &ToolFinished) {
        let ToolFinished { tool, outcome, text, .. } = result;
        let last_line = || clip(text.trim_end().lines().next_back().unwrap_or(""), SUMMARY_COLUMNS);
        match (self.mode, outcome.as_str()) {
            (Mode::Verbose, _) => self.out.line(Tone::Faint, &format!("← {tool} {outcome}\n{text}")),
            // The user can act on these, so no mode hides them.
            (_, "denied" | "unknown") => self.out.line(Tone::Warning, &format!("odek: {tool}: {text}")),
            (Mode::Enhance, "ok") => {
                self.out.line(Tone::Faint, &format!("   ✓ {}", count(text.lines().count(), "line")))
            }
            (Mode::Enhance, _) => self.out.line(Tone::Warning, &format!("   ✗ {tool}: {}", last_line())),
            (Mode::Engaging | Mode::Off, _) => {}
        }
    }

    pub fn progress(&mut self, Progress { label, done, total }: Progress) {
        let share =
            |parts: u64| (u128::from(done.min(total)) * u128::from(parts) / u128::from(total.max(1))) as u64;
        let has_bar = total > 1;
        if self.mode == Mode::Off {
            return;
        }
        if self.out.is_terminal && !has_bar {
            self.out.status(&label);
        } else if self.out.is_terminal {
            let filled = share(BAR_CELLS);
            let bar = "█".repeat(filled as usize) + &"░".repeat((BAR_CELLS - filled) as usize);
            self.out.status(&format!("{bar} {:3}% {label}", share(100)));
        } else if self.reported.0 != label || self.reported.1 != share(10) {
            self.out.line(
                Tone::Faint,
                &if has_bar { format!("{label}: {}%", share(100)) } else { label.clone() },
            );
            self.reported = (label, share(10));
        }
    }
}

pub(super) fn verb(tool: &str) -> String {
    match tool {
        "shell" => "💻 Running".into(),
        "bg_start" => "💻 Starting".into(),
        "read_file" => "📖 Reading".into(),
        "write_file" => "📝 Writing".into(),
        "patch" => "🔧 Editing".into(),
        "search_files" => "🔍 Searching".into(),
        "glob" => "📂 Listing".into(),
        "schedule" => "⏰ Scheduling".into(),
        "plan" => "📋 Planning:".into(),
        "delegate_tasks" => "👥 Delegating".into(),
        "memory" => "🧠 Memory:".into(),
        "session_search" | "knowledge_search" => "🔍 Looking up".into(),
        "skill_load" => "📘 Reading the skill".into(),
        "skill_save" => "📘 Saving the skill".into(),
        "query" => "🔍 Querying".into(),
        "exec" => "📝 Storing".into(),
        other => format!("🔨 {other}"),
    }
}
