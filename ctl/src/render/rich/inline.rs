//! One line of Markdown outside a block of code, or one table.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::styled::{BOLD, CYAN, FAINT, ITALIC, Line, PLAIN, STRUCK, UNDERLINED};

const OPTIONS: Options =
    Options::ENABLE_STRIKETHROUGH.union(Options::ENABLE_TASKLISTS).union(Options::ENABLE_TABLES);
const GAP: usize = 2;

#[derive(Default)]
struct Writer {
    line: Line,
    /// For each tag that is open, its style and what is to follow it.
    open: Vec<(&'static str, String)>,
    number: Option<u64>,
}

impl Writer {
    fn take(&mut self, event: Event<'_>, source: &str) {
        match event {
            Event::Start(tag) => {
                let opened = self.start(tag, source);
                self.open.push(opened);
            }
            Event::End(_) => {
                let (_, after) = self.open.pop().unwrap_or_default();
                self.write(PLAIN, &after);
            }
            Event::Code(code) => self.write(CYAN, &code),
            Event::Text(text) => self.write(PLAIN, &text),
            Event::TaskListMarker(is_done) => self.write(PLAIN, if is_done { "☑ " } else { "☐ " }),
            Event::Rule => self.write(FAINT, &"─".repeat(20)),
            _ => self.write(PLAIN, source),
        }
    }

    fn start(&mut self, tag: Tag<'_>, source: &str) -> (&'static str, String) {
        let style = match tag {
            // Far more often a name, such as `__init__`, than emphasis.
            Tag::Strong if source.starts_with('_') && !source.contains(' ') => {
                self.write(PLAIN, "__");
                return (PLAIN, "__".into());
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let is_shown = source.starts_with('<') || source.starts_with(&format!("[{dest_url}]"));
                return (UNDERLINED, if is_shown { String::new() } else { format!(" ({dest_url})") });
            }
            Tag::Heading { .. } | Tag::Strong | Tag::TableHead => BOLD,
            Tag::Emphasis => ITALIC,
            Tag::Strikethrough => STRUCK,
            Tag::List(number) => {
                self.number = number;
                PLAIN
            }
            Tag::Item => self.mark(&self.number.map_or("• ".into(), |number| format!("{number}. "))),
            Tag::BlockQuote(_) => self.mark("│ "),
            _ => PLAIN,
        };
        (style, String::new())
    }

    fn mark(&mut self, marker: &str) -> &'static str {
        self.line.push(PLAIN, marker);
        self.line.hanging = Some(self.line.width());
        PLAIN
    }

    fn write(&mut self, style: &str, text: &str) {
        let styles =
            self.open.iter().map(|(style, _)| *style).chain([style]).filter(|style| !style.is_empty());
        if !text.is_empty() {
            self.line.push(&styles.collect::<Vec<_>>().join(";"), text);
        }
    }
}

pub(super) fn line(source: &str) -> Line {
    let text = source.trim();
    let mut writer = Writer::default();
    writer.mark(&source[..source.len() - source.trim_start().len()]);
    let indent = writer.line.width();
    Parser::new_ext(text, OPTIONS)
        .into_offset_iter()
        .for_each(|(event, range)| writer.take(event, &text[range]));
    // Such as a link's definition, which the parser keeps to itself.
    if writer.line.width() == indent { Line::prose(PLAIN, source.trim_end()) } else { writer.line }
}

/// In columns if they fit, and otherwise a paragraph for each row.
pub(super) fn table(lines: &[String], columns: usize) -> Vec<Line> {
    let rows = cells(lines).unwrap_or_default();
    let Some((headings, body)) = rows.split_first().filter(|(_, body)| !body.is_empty()) else {
        return lines.iter().map(|source| line(source)).collect();
    };
    let widest = |column| rows.iter().filter_map(|row| row.get(column)).map(Line::width).max().unwrap_or(0);
    let widths: Vec<_> = (0..headings.len()).map(widest).collect();
    if widths.iter().map(|width| width + GAP).sum::<usize>() > columns + GAP {
        let paragraph = |row: &Vec<Line>| {
            let named = headings.iter().zip(row).map(|(heading, cell)| {
                let mut line = heading.clone().with(PLAIN, ": ");
                line.append(cell);
                line.hanging = Some(GAP);
                line
            });
            named.chain([Line::default()]).collect::<Vec<_>>()
        };
        return body.iter().flat_map(paragraph).collect();
    }
    let aligned = |row: &Vec<Line>| {
        let (mut line, mut start) = (Line::default(), 0_usize);
        for (cell, width) in row.iter().zip(&widths) {
            line.push(PLAIN, &" ".repeat(start.saturating_sub(line.width())));
            line.append(cell);
            start += width + GAP;
        }
        line
    };
    rows.iter().map(aligned).collect()
}

/// `None` if they are no table, or one that would lose a cell.
fn cells(lines: &[String]) -> Option<Vec<Vec<Line>>> {
    let source = lines.iter().map(|line| line.trim()).collect::<Vec<_>>().join("\n");
    let (mut rows, mut row, mut writer, mut read) = (Vec::new(), Vec::new(), Writer::default(), 0);
    for (event, range) in Parser::new_ext(&source, OPTIONS).into_offset_iter() {
        match event {
            Event::Start(Tag::Paragraph) => return None,
            Event::End(TagEnd::TableCell) => {
                read = range.end;
                row.push(std::mem::take(&mut writer.line));
            }
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => {
                source
                    .get(read..range.end)
                    .unwrap_or("")
                    .trim_matches(['|', ' ', '\n'])
                    .is_empty()
                    .then_some(())?;
                rows.push(std::mem::take(&mut row));
            }
            _ => {}
        }
        writer.take(event, &source[range]);
    }
    Some(rows)
}
