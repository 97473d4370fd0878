//! Markdown as it arrives. A line is final once it has ended, so the work grows only with the text.

use super::highlight::Highlighter;
use super::styled::{FAINT, Line, PLAIN};
use super::{inline, screen};

/// No screen shows more of a line that has not ended.
const PENDING_BYTES: usize = 8 << 10;
const PENDING_ROWS: usize = 8;

#[derive(Default)]
pub(super) struct Markdown {
    unended: String,
    /// The marks that opened the block of code, if this is in one.
    code: Option<(String, Highlighter)>,
    /// Its columns depend on all of its rows.
    table: Vec<String>,
}

/// The run of marks that a fence starts with, and what follows it.
fn fence(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    let mark = line.chars().next().filter(|mark| ['`', '~'].contains(mark))?;
    let (marks, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
    (marks.len() >= 3 && !rest.contains('`')).then_some((marks, rest.trim()))
}

impl Markdown {
    /// Returns the lines that have become final.
    pub fn push(&mut self, piece: &str) -> Vec<Line> {
        let mut lines = Vec::new();
        for part in piece.split_inclusive('\n') {
            self.unended += part;
            if part.ends_with('\n') {
                let source = std::mem::take(&mut self.unended);
                self.take(source.trim_end_matches(['\n', '\r']), &mut lines);
            }
        }
        lines
    }

    pub fn finish(&mut self) -> Vec<Line> {
        let mut lines = if self.unended.is_empty() { Vec::new() } else { self.push("\n") };
        self.end_table(&mut lines);
        self.code = None;
        lines
    }

    /// What is not final yet, as it looks so far.
    pub fn pending(&self) -> Vec<Line> {
        let end = &self.unended
            [self.unended.ceil_char_boundary(self.unended.len().saturating_sub(PENDING_BYTES))..];
        let last = if self.code.is_some() { Line::default().with(PLAIN, end) } else { inline::line(end) };
        let rows = self.table[self.table.len().saturating_sub(PENDING_ROWS)..]
            .iter()
            .map(|row| Line::prose(FAINT, row));
        rows.chain((!end.is_empty()).then_some(last)).collect()
    }

    fn take(&mut self, source: &str, lines: &mut Vec<Line>) {
        match (&mut self.code, fence(source)) {
            (Some((opening, _)), Some((marks, ""))) if marks.starts_with(&**opening) => {
                self.code = None;
                lines.push(Line::prose(FAINT, source));
            }
            (Some((_, highlighter)), _) => lines.push(highlighter.line(source)),
            (None, _) if source.trim_start().starts_with('|') => self.table.push(source.into()),
            (None, opened) => {
                self.end_table(lines);
                self.code = opened.map(|(marks, language)| (marks.into(), Highlighter::new(language)));
                lines.push(if opened.is_some() { Line::prose(FAINT, source) } else { inline::line(source) });
            }
        }
    }

    fn end_table(&mut self, lines: &mut Vec<Line>) {
        if !self.table.is_empty() {
            lines.extend(inline::table(&std::mem::take(&mut self.table), screen::size().0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(pieces: &[&str], has_colour: bool) -> String {
        let mut markdown = Markdown::default();
        let lines: Vec<_> = pieces.iter().flat_map(|piece| markdown.push(piece)).collect();
        [lines, markdown.finish()].concat().iter().map(|line| line.paint(has_colour) + "\n").collect()
    }

    #[test]
    fn it_reads_the_same_wherever_the_stream_is_cut() {
        let text = "# Title\n- **a** __init__ [b](http://c)\n  2. `d`\n|x|y|\n|-|-|\n|long|é|\n````rust\n```\n*e*\n````\n[f]: g\n|h|\n|-|\n|i|j|";
        let expected = "Title\n• a __init__ b (http://c)\n  2. d\nx     y\nlong  é\n````rust\n```\n*e*\n````\n[f]: g\n|h|\n|-|\n|i|j|\n";
        for (cut, _) in text.char_indices() {
            assert_eq!(shown(&[&text[..cut], &text[cut..]], false), expected);
        }
    }

    #[test]
    fn code_is_coloured_and_no_text_steers_the_terminal() {
        assert!(shown(&["```py\nimport os\n"], true).contains("\x1b[35mimport\x1b[0m"));
        assert_eq!(shown(&["a\x1b[2J &#27;b"], true), "a\\u{1b}[2J \\u{1b}b\n");
    }
}
