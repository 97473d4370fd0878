//! `$NAME`, `${NAME}` and `${NAME:-default}` in the strings of `config.json`.

use serde_json::Value;

use crate::Environment;

pub fn expand_all(tree: &mut Value, environment: &Environment) {
    match tree {
        Value::String(text) if text.contains('$') => *text = expand(text, environment),
        Value::Array(items) => items.iter_mut().for_each(|item| expand_all(item, environment)),
        Value::Object(entries) => entries.values_mut().for_each(|value| expand_all(value, environment)),
        _ => {}
    }
}

/// An unset variable is empty, `$$` is a dollar sign, and so is a `$` that starts no name.
fn expand(mut text: &str, environment: &Environment) -> String {
    let mut out = String::new();
    while let Some((before, after)) = text.split_once('$') {
        out.push_str(before);
        let (value, rest) = match reference(after) {
            Some((name, default, rest)) => (environment.get(name).unwrap_or(default), rest),
            None => ("$", after.strip_prefix('$').unwrap_or(after)),
        };
        out.push_str(value);
        text = rest;
    }
    out + text
}

/// The name, its default, and the text that follows.
fn reference(text: &str) -> Option<(&str, &str, &str)> {
    let (name, rest) = match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => text.split_at(text.find(|c| !is_name_character(c)).unwrap_or(text.len())),
    };
    let (name, default) = name.split_once(":-").unwrap_or((name, ""));
    is_name(name).then_some((name, default, rest))
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_expand_and_other_dollars_stay() {
        let environment = Environment::from_iter([("A", "1")]);
        assert_eq!(expand("$A ${A}x $B. $$A $5 ${ é$", &environment), "1 1x . $A $5 ${ é$");
        assert_eq!(expand("${A:-x} ${B:-http://h:1/v} ${B:-}", &environment), "1 http://h:1/v ");
    }
}
