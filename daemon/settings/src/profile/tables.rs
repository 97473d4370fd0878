//! A profile's `.toml` files. They look like TOML and are read line by line: a backslash stands for
//! itself, except before a quote, and a repeated key overwrites. A strict parser would refuse or
//! misread files that work.

use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::SettingsError;
use crate::files::read_file;
use crate::sources::plainly;

/// The keys under one heading. Those before the first heading are in a table with no name.
#[derive(Default)]
pub struct Table {
    pub name: String,
    pub line: usize,
    pub(super) fields: Map<String, Value>,
    /// The first of its lines that cannot be read. It spoils no other table.
    pub(super) fault: Option<String>,
}

impl Table {
    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.fault.is_none()
    }

    pub fn text(&self, key: &str) -> &str {
        self.fields.get(key).and_then(Value::as_str).unwrap_or("")
    }

    pub fn read<T: DeserializeOwned>(self) -> Result<T, String> {
        self.fault.map_or(Ok(()), Err)?;
        serde_path_to_error::deserialize(Value::Object(self.fields)).map_err(|error| {
            match error.path().iter().len() {
                0 => plainly(error.inner()),
                _ => format!("`{}`: {}", error.path(), plainly(error.inner())),
            }
        })
    }
}

pub fn read_tables(path: &Path) -> Result<Vec<Table>, SettingsError> {
    read_file(path).map(|text| parse(&text))
}

fn parse(text: &str) -> Vec<Table> {
    let (mut tables, mut table) = (Vec::new(), Table { line: 1, ..Table::default() });
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut lines = text.lines().map(uncommented).zip(1..).filter(|(line, _)| !line.is_empty()).peekable();
    while let Some((line, number)) = lines.next() {
        if line.starts_with('[') {
            let name = line.trim_matches(['[', ']', ' ']).to_owned();
            tables.push(std::mem::replace(&mut table, Table { name, line: number, ..Table::default() }));
            continue;
        }
        let (key, written) =
            line.split_once('=').map_or((line, ""), |(key, value)| (key.trim(), value.trim()));
        let mut written = written.to_owned();
        while written.starts_with('[') && !written.ends_with(']') {
            let Some((more, _)) = lines.next_if(|(line, _)| !line.starts_with('[')) else { break };
            written += more;
        }
        match value(&written) {
            Some(value) => drop(table.fields.insert(key.to_owned(), value)),
            // Not quoted, since it may hold a key.
            None => {
                _ = table
                    .fault
                    .get_or_insert(format!("line {number} is not like name = \"text\", with straight quotes"))
            }
        }
    }
    tables.push(table);
    tables
}

/// Where `wanted` stands outside quotes.
fn unquoted(text: &str, wanted: char) -> impl Iterator<Item = usize> {
    let mut quote = None;
    text.char_indices().filter_map(move |(at, c)| {
        match quote {
            Some(open) if c == open && (open == '\'' || !text[..at].ends_with('\\')) => quote = None,
            None if "\"'".contains(c) => quote = Some(c),
            _ => {}
        }
        (c == wanted && quote.is_none()).then_some(at)
    })
}

fn uncommented(line: &str) -> &str {
    line[..unquoted(line, '#').next().unwrap_or(line.len())].trim()
}

fn value(text: &str) -> Option<Value> {
    let Some(list) = text.strip_prefix('[') else { return scalar(text) };
    let (list, mut start) = (list.strip_suffix(']')?, 0);
    let items = unquoted(list, ',')
        .chain([list.len()])
        .map(|end| list[std::mem::replace(&mut start, end + 1)..end].trim());
    items.filter(|item| !item.is_empty()).map(scalar).collect()
}

fn scalar(text: &str) -> Option<Value> {
    let between = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    let string = between('"')
        .map(|inside: &str| inside.replace("\\\"", "\""))
        .or_else(|| between('\'').map(str::to_owned));
    let other = || {
        text.parse::<bool>()
            .map(Value::from)
            .or_else(|_| text.replace('_', "").parse::<i64>().map(Value::from))
    };
    string.map(Value::from).or_else(|| other().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_read_as_people_type_them_and_a_bad_one_spoils_only_its_table() {
        let text = "a = 1\r\na = 4_096 # note\r[[job]]\nb = “curly”\n[[ job ]]\nc = \"tr -d '\\n' \\\"#\\\"\"\nd = [\n 'x,y', # one\n \"z\",\n]\n";
        let read: Vec<Result<Value, _>> = parse(text).into_iter().map(Table::read).collect();
        assert_eq!(read[0], Ok(serde_json::json!({"a": 4096})));
        assert!(read[1].as_ref().unwrap_err().starts_with("line 4 "));
        assert_eq!(read[2], Ok(serde_json::json!({"c": "tr -d '\\n' \"#\"", "d": ["x,y", "z"]})));
    }
}
