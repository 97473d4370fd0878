//! Tables, for a platform that has none: in columns if they fit a phone, and otherwise a paragraph a row.

use pulldown_cmark::Alignment;
use unicode_width::UnicodeWidthStr;

use super::{Style, Text};

const PHONE_COLUMNS: usize = 40;
/// Of a very long heading, after the first row.
const REPEATED_CHARACTERS: usize = 40;
const GAP: &str = "  ";

#[derive(Default)]
pub(super) struct Table {
    alignments: Vec<Alignment>,
    /// The first has the headings.
    rows: Vec<Vec<Text>>,
    row: Vec<Text>,
}

impl Table {
    pub fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, ..Self::default() }
    }

    pub fn add_cell(&mut self, cell: Text) {
        self.row.push(cell);
    }

    /// `surplus` is the source of what follows the last cell.
    pub fn end_row(&mut self, surplus: &str) {
        let surplus = surplus.trim_matches(|c: char| c.is_whitespace() || c == '|');
        if let Some(last) = self.row.last_mut().filter(|_| !surplus.is_empty()) {
            last.push(&format!(" | {surplus}"), &Style::default());
        }
        self.rows.push(std::mem::take(&mut self.row));
    }

    pub fn laid_out(self, quoted: bool) -> Text {
        let width = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.plain.width()).max()
        };
        let widths: Vec<_> = (0..self.alignments.len()).filter_map(width).collect();
        let is_plain =
            |cell: &Text| !cell.plain.contains('\n') && cell.spans().all(|(_, style)| style.link.is_none());
        let is_narrow =
            widths.iter().map(|width| width + GAP.len()).sum::<usize>() <= PHONE_COLUMNS + GAP.len();
        let style = Style { quoted, ..Style::default() };
        if is_narrow && self.rows.iter().flatten().all(is_plain) {
            self.in_columns(&widths, style)
        } else {
            self.in_paragraphs(&style)
        }
    }

    fn in_columns(&self, widths: &[usize], style: Style) -> Text {
        let line = |row: &Vec<Text>| {
            let cells = row.iter().zip(widths).zip(&self.alignments).map(|((cell, width), alignment)| {
                let padding = " ".repeat(width - cell.plain.width());
                if *alignment == Alignment::Right {
                    padding + &cell.plain
                } else {
                    cell.plain.clone() + &padding
                }
            });
            cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
        };
        let mut lines: Vec<_> = self.rows.iter().map(line).collect();
        lines.insert(
            lines.len().min(1),
            widths.iter().map(|width| "-".repeat(*width)).collect::<Vec<_>>().join(GAP),
        );
        let mut text = Text::default();
        text.push(&lines.join("\n"), &Style { block: Some("".into()), ..style });
        text
    }

    fn in_paragraphs(&self, style: &Style) -> Text {
        let (mut text, Some((headings, rows))) = (Text::default(), self.rows.split_first()) else {
            return Text::default();
        };
        let blank = [vec![Text::default(); headings.len()]];
        for (number, row) in if rows.is_empty() { &blank } else { rows }.iter().enumerate() {
            // The first row names every heading, so that none is lost.
            let cells = headings
                .iter()
                .zip(row)
                .enumerate()
                .filter(|(_, (_, cell))| number == 0 || !cell.plain.is_empty());
            text.push(if number > 0 { "\n" } else { "" }, style);
            for (column, (heading, cell)) in cells {
                text.push(if text.plain.is_empty() { "" } else { "\n" }, style);
                if number > 0 && heading.plain.len() > 4 * REPEATED_CHARACTERS {
                    text.push(&odek_core::preview(&heading.plain, REPEATED_CHARACTERS), style);
                } else {
                    text.append(heading);
                }
                text.push(if heading.plain.is_empty() { "" } else { ": " }, style);
                cell.spans().for_each(|(words, own)| {
                    text.push(words, &Style { bold: own.bold || column == 0, ..own.clone() })
                });
            }
        }
        text
    }
}
