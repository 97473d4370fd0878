//! Text with styles, between a model's Markdown and a platform's markup. It can be cut anywhere, since a
//! style belongs to each character and nothing has to be closed.

mod choices;
mod markdown;
mod tables;

use std::ops::Range;
use std::sync::Arc;

pub use choices::{NONE_OF_THESE, numbered, offered};
use unicode_segmentation::UnicodeSegmentation;

/// Where a message may end, from best to worst.
const BREAKS: [&str; 4] = ["\n\n", "\n", ". ", " "];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Text {
    plain: String,
    /// Each style holds up to this byte.
    styles: Vec<(usize, Style)>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Style {
    pub quoted: bool,
    pub link: Option<Arc<str>>,
    pub bold: bool,
    pub italic: bool,
    pub struck: bool,
    pub code: bool,
    /// A block of code, with its language if it has one.
    pub block: Option<Arc<str>>,
}

impl Text {
    pub fn literal(text: &str) -> Self {
        let mut literal = Self::default();
        literal.push(text, &Style::default());
        literal
    }

    pub fn from_markdown(source: &str) -> Self {
        Some(markdown::read(source))
            .filter(|text| !text.plain.trim().is_empty())
            .unwrap_or_else(|| Self::literal(source))
    }

    pub fn plain(&self) -> &str {
        &self.plain
    }

    pub fn spans(&self) -> impl Iterator<Item = (&str, &Style)> {
        let starts = [0].into_iter().chain(self.styles.iter().map(|(end, _)| *end));
        starts.zip(&self.styles).map(|(start, (end, style))| (&self.plain[start..*end], style))
    }

    fn push(&mut self, text: &str, style: &Style) {
        self.plain.push_str(text);
        match self.styles.last_mut() {
            _ if text.is_empty() => {}
            Some((end, last)) if last == style => *end = self.plain.len(),
            _ => self.styles.push((self.plain.len(), style.clone())),
        }
    }

    pub fn append(&mut self, other: &Self) {
        other.spans().for_each(|(text, style)| self.push(text, style));
    }

    fn slice(&self, range: Range<usize>) -> Self {
        let (mut part, mut from) = (Self::default(), range.start);
        let first = self.styles.partition_point(|(end, _)| *end <= range.start);
        for (end, style) in &self.styles[first..] {
            part.push(&self.plain[from..range.end.min(*end)], style);
            from = *end;
            if from >= range.end {
                break;
            }
        }
        part
    }

    /// Messages of at most `longest` UTF-16 units that all `fit`. None is blank.
    pub fn parts(&self, longest: usize, fits: impl Fn(&Self) -> bool) -> impl Iterator<Item = Self> {
        let mut from = 0;
        let each = std::iter::from_fn(move || {
            from = self.plain.len() - self.plain[from..].trim_start_matches('\n').len();
            let (rest, mut room) = (Some(&self.plain[from..]).filter(|rest| !rest.is_empty())?, longest);
            loop {
                let taken = &rest[..cut(rest, room)];
                let part = self.slice(from..from + taken.trim_end().len());
                if room <= 2 || fits(&part) {
                    from += taken.len();
                    return Some(part);
                }
                room /= 2;
            }
        });
        each.filter(|part| !part.plain.is_empty())
    }
}

/// How many bytes of `text` go into `room` UTF-16 units. It is at least one character.
fn cut(text: &str, room: usize) -> usize {
    let mut units = 0;
    let over = text.char_indices().find(|(at, character)| {
        units += character.len_utf16();
        units > room && *at > 0
    });
    let Some((most, next)) = over else { return text.len() };
    let late_break = |mark: &&str| Some(text[..most].rfind(mark)? + mark.len()).filter(|end| *end > most / 2);
    let whole_character =
        || text[..most + next.len_utf8()].grapheme_indices(true).next_back().map(|(at, _)| at);
    BREAKS.iter().find_map(late_break).or_else(whole_character).filter(|end| *end > 0).unwrap_or(most)
}
