//! A line of text with styles, and how it is fitted to the terminal.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::render::visible;

// Only the terminal's own colours, which suit a light and a dark one.
pub(super) const PLAIN: &str = "";
pub(super) const BOLD: &str = "1";
pub(super) const FAINT: &str = "2";
pub(super) const ITALIC: &str = "3";
pub(super) const UNDERLINED: &str = "4";
pub(super) const STRUCK: &str = "9";
pub(super) const RED: &str = "31";
pub(super) const GREEN: &str = "32";
pub(super) const YELLOW: &str = "33";
pub(super) const BLUE: &str = "34";
pub(super) const MAGENTA: &str = "35";
pub(super) const CYAN: &str = "36";

#[derive(Clone, Default)]
pub(super) struct Line {
    /// Each text, and its SGR codes.
    spans: Vec<(String, String)>,
    /// The indent of the rows after the first. Without one the terminal breaks the line, so that it copies whole.
    pub hanging: Option<usize>,
}

impl Line {
    pub fn prose(style: &str, text: &str) -> Self {
        Self { hanging: Some(0), ..Self::default() }.with(style, text)
    }

    pub fn with(mut self, style: &str, text: &str) -> Self {
        self.push(style, text);
        self
    }

    /// All text comes through here, so none of it can steer the terminal.
    pub fn push(&mut self, style: &str, text: &str) {
        self.spans.push((visible(text).replace('\n', "↵"), style.into()));
    }

    pub fn append(&mut self, other: &Self) {
        self.spans.extend_from_slice(&other.spans);
    }

    pub fn width(&self) -> usize {
        self.spans.iter().map(|(text, _)| text.width()).sum()
    }

    /// Broken between words, and inside one that is longer than a row.
    pub fn rows(&self, columns: usize) -> Vec<Self> {
        let indent = self.hanging.unwrap_or(0).min(columns / 2);
        let (mut rows, mut row, mut used) = (Vec::new(), Self::default(), 0);
        let mut next_row = |row: &mut Self| {
            rows.push(std::mem::replace(row, Self::default().with(PLAIN, &" ".repeat(indent))));
            indent
        };
        let mut is_between_words = true;
        for (text, style) in &self.spans {
            for word in text.replace('\t', "    ").split_inclusive(' ') {
                let width = word.trim_end().width();
                if is_between_words && used + width > columns && indent + width <= columns {
                    used = next_row(&mut row);
                }
                for character in word.chars() {
                    let width = character.width().unwrap_or(0);
                    if used + width > columns && character == ' ' {
                        continue;
                    } else if used + width > columns {
                        used = next_row(&mut row);
                    }
                    match row.spans.last_mut().filter(|(_, last)| last == style) {
                        Some((text, _)) => text.push(character),
                        None => row.spans.push((character.into(), style.clone())),
                    }
                    used += width;
                }
                is_between_words = word.ends_with(' ');
            }
        }
        rows.push(row);
        rows
    }

    pub fn paint(&self, has_colour: bool) -> String {
        let each = self.spans.iter().map(|(text, style)| {
            if has_colour && !style.is_empty() { format!("\x1b[{style}m{text}\x1b[0m") } else { text.clone() }
        });
        each.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_break_between_words_and_never_pass_the_edge() {
        let line = Line { hanging: Some(2), ..Line::prose(PLAIN, "• one two 的的的的的的的 end") };
        let rows: Vec<_> = line.rows(9).iter().map(|row| row.paint(false).trim_end().to_owned()).collect();
        assert_eq!(rows, ["• one two", "  的的的", "  的的的", "  的 end"]);
    }
}
