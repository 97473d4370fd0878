//! The terminal, as lines that stay and a few below them that each drawing replaces.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};

use super::markdown::Markdown;
use super::styled::{FAINT, Line, RED};

const DEFAULT_SIZE: (usize, usize) = (80, 24);

pub(crate) struct Screen {
    pub has_colour: bool,
    /// What is below the lines that stay.
    passing: Vec<String>,
    pub(super) told: HashSet<String>,
}

/// The last column stays free, since terminals differ on where writing to it leaves the cursor.
pub(super) fn size() -> (usize, usize) {
    let (columns, rows) = terminal_size::terminal_size()
        .map_or(DEFAULT_SIZE, |(columns, rows)| (columns.0.into(), rows.0.into()));
    (columns.max(10) - 1, rows.max(2) - 1)
}

impl Screen {
    pub fn new(no_color: bool) -> Self {
        let is_wanted = !no_color && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self {
            has_colour: is_wanted && io::stdout().is_terminal(),
            passing: Vec::new(),
            told: HashSet::new(),
        }
    }

    pub(super) fn draw(&mut self, lasting: &[Line], passing: &[Line]) {
        let (columns, height) = size();
        let mut rows: Vec<_> = passing
            .iter()
            .flat_map(|line| line.rows(columns))
            .map(|row| row.paint(self.has_colour))
            .collect();
        rows.drain(..rows.len().saturating_sub(height));
        if lasting.is_empty() && rows == self.passing {
            return;
        }
        let mut out = match self.passing.len() {
            0 => String::new(),
            drawn => format!("\r{}\x1b[J", "\x1b[A".repeat(drawn - 1)),
        };
        for line in lasting {
            let fitted = if line.hanging.is_some() { line.rows(columns) } else { vec![line.clone()] };
            out.extend(fitted.iter().map(|row| row.paint(self.has_colour) + "\n"));
        }
        out += &rows.join("\n");
        self.passing = rows;
        // A terminal that has gone is noticed by whatever reads it next.
        let _ = io::stdout().write_all(out.as_bytes()).and_then(|()| io::stdout().flush());
    }

    pub fn markdown(&mut self, text: &str) {
        let mut markdown = Markdown::default();
        let lines = [markdown.push(text), markdown.finish()].concat();
        self.draw(&lines, &[]);
    }

    pub fn aside(&mut self, text: &str) {
        self.draw(&text.split('\n').map(|line| Line::prose(FAINT, line)).collect::<Vec<_>>(), &[]);
    }

    pub fn error(&mut self, text: &str) {
        self.draw(&text.lines().map(|line| Line::prose(RED, line)).collect::<Vec<_>>(), &[]);
    }
}
