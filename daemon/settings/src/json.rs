//! JSON as people write it: with comments, and with slips that a parser's own message does not explain.

use std::path::Path;

use jsonc_parser::ParseOptions;
use serde_json::Value;

use crate::SettingsError;

const ONLY_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// An empty file is null.
pub(crate) fn object(text: &str, path: &Path) -> Result<Value, SettingsError> {
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    let read = serde_json::from_str(text).or_else(|error| match culprit(text, &error) {
        Some('/') => {
            jsonc_parser::parse_to_serde_value(text, &ONLY_COMMENTS).map_err(|error| error.to_string())
        }
        culprit => Err(format!("{error}{}", advice(culprit, &error))),
    });
    match read.map_err(|fault| SettingsError::Syntax { path: path.into(), fault })? {
        object @ Value::Object(_) => Ok(object),
        _ => Err(SettingsError::NotAnObject { path: path.into() }),
    }
}

/// JSON5, as other programs' settings are written.
pub fn lenient(text: &str) -> Result<Value, String> {
    jsonc_parser::parse_to_serde_value(text, &ParseOptions::default()).map_err(|error| error.to_string())
}

fn culprit(text: &str, error: &serde_json::Error) -> Option<char> {
    let line = text.split('\n').nth(error.line().checked_sub(1)?)?;
    line[line.floor_char_boundary(error.column().checked_sub(1)?)..].chars().next()
}

fn advice(culprit: Option<char>, error: &serde_json::Error) -> &'static str {
    let message = error.to_string();
    match culprit {
        _ if error.is_eof() => "; a quote, bracket or brace is not closed",
        _ if message.starts_with("invalid escape") => "; write a backslash as \\\\",
        _ if message.starts_with("control character") => "; close the quote, or write a line break as \\n",
        Some('“' | '”' | '„' | '‘' | '’') => "; replace the curly quotes with straight ones",
        Some('\'') => "; use double quotes",
        Some('#') => "; a comment starts with //",
        Some('"') if message.starts_with("expected `,`") => "; a comma is missing before it",
        Some(c) if !c.is_ascii() && !c.is_alphanumeric() => "; retype the special space or sign there",
        Some(c) if c.is_alphabetic() => {
            "; put names and text in double quotes, and write true and false in lower case"
        }
        _ => "",
    }
}
