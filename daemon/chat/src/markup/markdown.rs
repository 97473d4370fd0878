//! Reads a model's Markdown. Nothing that it wrote is dropped: what has no style of its own stays as text.

use std::collections::HashSet;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

use super::tables::Table;
use super::{Style, Text};

const LONGEST_ADDRESS: usize = 2000;
const LONGEST_LANGUAGE: usize = 32;
const MOST_INDENTS: usize = 6;

#[derive(Default)]
struct Reader<'a> {
    source: &'a str,
    out: Text,
    style: Style,
    /// For each open tag: the style outside it, and the text that follows its end.
    open: Vec<(Style, String)>,
    lists: usize,
    /// The line ends and bullets that the next text is owed.
    breaks: usize,
    marker: String,
    /// With the text before it.
    table: Option<(Text, Table)>,
    cells_end: usize,
    block_start: usize,
    linked: HashSet<String>,
}

pub(super) fn read(source: &str) -> Text {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut events, mut reader) =
        (Parser::new_ext(source, options).into_offset_iter(), Reader { source, ..Reader::default() });
    events.by_ref().for_each(|(event, range)| reader.take(event, range));
    let mut unused: Vec<_> = events
        .reference_definitions()
        .iter()
        .filter(|(_, it)| !reader.linked.contains(&*it.dest))
        .map(|(_, it)| it.span.clone())
        .collect();
    unused.sort_by_key(|span| span.start);
    for span in unused {
        reader.break_lines(1);
        reader.write(&source[span]);
    }
    reader.out
}

/// Platforms drop a link to anything else, and its address with it.
fn is_web_address(address: &str) -> bool {
    let rest = address.strip_prefix("https://").or(address.strip_prefix("http://")).unwrap_or("");
    let host = rest.split(['/', '?', '#']).next().unwrap_or("");
    host.trim_matches('.').contains('.')
        && address.len() <= LONGEST_ADDRESS
        && !address.contains(|c: char| c.is_whitespace() || c.is_control())
}

impl Reader<'_> {
    fn take(&mut self, event: Event<'_>, range: Range<usize>) {
        match event {
            Event::Start(tag) => self.start(tag, range),
            Event::End(tag) => self.end(tag, range),
            Event::Text(text) if self.style.block.is_some() => {
                let line = text.strip_suffix('\n');
                self.write(line.unwrap_or(&text));
                self.breaks += usize::from(line.is_some());
            }
            Event::Code(code) => {
                self.style.code = true;
                self.write(&code);
                self.style.code = false;
            }
            Event::InlineHtml(tag) if ["<br>", "<br/>", "<br />"].contains(&&*tag) => self.break_lines(1),
            Event::SoftBreak | Event::HardBreak => self.break_lines(1),
            Event::Rule => {
                self.break_lines(2);
                self.write("———");
                self.break_lines(2);
            }
            Event::TaskListMarker(is_done) => self.write(if is_done { "☑ " } else { "☐ " }),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text),
            _ => self.write(&self.source[range]),
        }
    }

    fn break_lines(&mut self, count: usize) {
        // An item's first block stays on the line of its bullet.
        if self.marker.is_empty() {
            self.breaks = self.breaks.max(count);
        }
    }

    fn write(&mut self, text: &str) {
        let (breaks, marker) = (std::mem::take(&mut self.breaks), std::mem::take(&mut self.marker));
        if let Some((_, last)) = self.out.styles.last() {
            let is_same_block = last
                .block
                .as_ref()
                .zip(self.style.block.as_ref())
                .is_some_and(|(a, b)| std::sync::Arc::ptr_eq(a, b));
            let between = if is_same_block {
                self.style.clone()
            } else {
                Style { quoted: last.quoted && self.style.quoted, ..Style::default() }
            };
            self.out.push(&"\n".repeat(breaks), &between);
        }
        self.out.push(&marker, &Style { quoted: self.style.quoted, ..Style::default() });
        self.out.push(&text.replace('\0', "\u{fffd}"), &self.style);
    }

    fn start(&mut self, tag: Tag<'_>, range: Range<usize>) {
        let (outside, mut after) = (self.style.clone(), String::new());
        match tag {
            Tag::Emphasis | Tag::Strong | Tag::Strikethrough => after = self.emphasise(&tag, range),
            Tag::Link { link_type, dest_url, title, .. } | Tag::Image { link_type, dest_url, title, .. } => {
                after = self.link(link_type, &dest_url, &self.source[range]);
                after.extend((!title.is_empty()).then(|| format!(" ({title})")));
            }
            Tag::List(_) => {
                self.break_lines(if self.lists == 0 { 2 } else { 1 });
                self.lists += 1;
            }
            Tag::Item => self.start_item(&self.source[range]),
            Tag::TableHead | Tag::TableRow => self.cells_end = range.start,
            Tag::TableCell => {}
            block => self.start_block(block),
        }
        self.open.push((outside, after));
    }

    fn start_block(&mut self, tag: Tag<'_>) {
        self.break_lines(if self.lists == 0 { 2 } else { 1 });
        match tag {
            Tag::Heading { .. } => self.style.bold = true,
            Tag::BlockQuote(_) => self.style.quoted = true,
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                let is_name = info.len() <= LONGEST_LANGUAGE
                    && info.chars().all(|c| c.is_ascii_alphanumeric() || "+#-_.".contains(c));
                if !is_name {
                    self.write(&info);
                    self.break_lines(1);
                }
                self.write("");
                self.block_start = self.out.plain.len();
                self.style.block = Some(if is_name { &*info } else { "" }.into());
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.style.block = Some("".into()),
            Tag::Table(alignments) => {
                self.write("");
                self.table = Some((std::mem::take(&mut self.out), Table::new(alignments)));
            }
            _ => {}
        }
    }

    /// An item keeps the number that was written.
    fn start_item(&mut self, source: &str) {
        self.break_lines(1);
        let digits: String = source
            .trim_start_matches([' ', '\t', '\n', '\r', '>'])
            .chars()
            .take_while(char::is_ascii_digit)
            .collect();
        if self.marker.is_empty() {
            self.marker = "   ".repeat((self.lists - 1).min(MOST_INDENTS));
        }
        self.marker += &if digits.is_empty() { "• ".into() } else { digits + ". " };
    }

    /// Returns what follows its end. Marks inside an address, a path or a product are no emphasis.
    fn emphasise(&mut self, tag: &Tag<'_>, range: Range<usize>) -> String {
        let (before, inner, rest) =
            (&self.source[..range.start], &self.source[range.clone()], &self.source[range.end..]);
        let word = before[before.floor_char_boundary(before.len().saturating_sub(LONGEST_ADDRESS))..]
            .rsplit(char::is_whitespace)
            .next()
            .unwrap_or("");
        let starts_word = |text: &str| text.starts_with(|c: char| c.is_ascii_alphanumeric());
        let is_in_path =
            word.ends_with(['/', '\\']) || rest.strip_prefix(['.', '/']).is_some_and(starts_word);
        let is_product = word.ends_with(|c: char| c.is_ascii_alphanumeric()) && starts_word(rest);
        let is_literal = (word.contains("://") && !word.contains("]("))
            || is_product
            || (is_in_path && !inner.starts_with("**"));
        match tag {
            _ if is_literal => {
                let is_double = matches!(tag, Tag::Strong) || inner.starts_with("~~");
                let mark = inner.get(..1 + usize::from(is_double)).unwrap_or("");
                self.write(mark);
                return mark.into();
            }
            Tag::Emphasis => self.style.italic = true,
            Tag::Strong => self.style.bold = true,
            _ => self.style.struck = true,
        }
        String::new()
    }

    /// Returns what follows its end.
    fn link(&mut self, kind: LinkType, address: &str, source: &str) -> String {
        self.linked.insert(address.into());
        let label = source.trim_start_matches(['!', '[']);
        match kind {
            LinkType::Autolink | LinkType::Email => {
                self.write("<");
                ">".into()
            }
            _ if is_web_address(address)
                && self.style.link.is_none()
                && label.starts_with(|c: char| c != ']' && c != '!' && !c.is_whitespace()) =>
            {
                self.style.link = Some(address.into());
                String::new()
            }
            _ if address.is_empty() => String::new(),
            _ => format!(" ({address})"),
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        let (outside, after) = self.open.pop().unwrap_or_default();
        let inside = std::mem::replace(&mut self.style, outside);
        // The word after an empty block's fence is all that it says.
        if let Some(word) = inside
            .block
            .filter(|word| !word.is_empty() && self.out.plain[self.block_start..].trim().is_empty())
        {
            self.write(&word);
        }
        if !after.is_empty() || (tag == TagEnd::Item && !self.marker.is_empty()) {
            self.write(&after);
        }
        match (tag, &mut self.table) {
            (TagEnd::List(_), _) => self.lists -= 1,
            (TagEnd::TableCell, Some((_, table))) => {
                (self.breaks, self.cells_end) = (0, range.end.max(self.cells_end));
                table.add_cell(std::mem::take(&mut self.out));
            }
            // The parser leaves out the cells that have no heading.
            (TagEnd::TableHead | TagEnd::TableRow, Some((_, table))) => {
                table.end_row(self.source.get(self.cells_end..range.end).unwrap_or(""))
            }
            (TagEnd::Table, _) => {
                let (before, table) = self.table.take().unwrap_or_default();
                self.out = before;
                self.out.append(&table.laid_out(self.style.quoted));
            }
            _ => {}
        }
    }
}
