//! The YAML between two `---` lines at the top of a Markdown file.

use serde_json::{Map, Value};

const MOST_BYTES: usize = 64 << 10;

/// The front matter's text, and the body.
pub(crate) fn split(text: &str) -> Result<(&str, &str), String> {
    let text = text.trim_start();
    let Some((_, rest)) = text.split_once('\n').filter(|(first, _)| first.trim_end() == "---") else {
        return Ok(("", text));
    };
    let mut end = 0;
    for line in rest.split_inclusive('\n') {
        if ["---", "..."].contains(&line.trim_end()) {
            return Ok((&rest[..end], &rest[end + line.len()..]));
        }
        end += line.len();
    }
    Err("its front matter has no closing `---` line".into())
}

/// Its fields, and the body.
pub(crate) fn parse(text: &str) -> Result<(Value, &str), String> {
    let (matter, body) = split(text)?;
    if matter.len() > MOST_BYTES {
        return Err(format!("its front matter is over {} KiB", MOST_BYTES >> 10));
    } else if matter.trim().is_empty() {
        return Ok((Value::Null, body));
    }
    let read = |yaml: &str| serde_saphyr::from_str::<Option<Map<String, Value>>>(yaml);
    let fields = read(matter).or_else(|error| read(&tidied(matter)).map_err(|_| error)).map_err(|error| {
        format!(
            "its front matter is not YAML: {}",
            error.without_snippet().to_string().lines().next().unwrap_or("")
        )
    })?;
    Ok((
        fields.unwrap_or_default().into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect(),
        body,
    ))
}

/// People write `description: Deploy: staging first`, leave out the space, and indent with tabs.
fn tidied(matter: &str) -> String {
    let line = |line: &str| {
        let indent = line[..line.len() - line.trim_start().len()].replace('\t', "  ");
        let is_key = |key: &str| {
            !key.is_empty() && key.trim_end().chars().all(|c| c.is_alphanumeric() || "-_".contains(c))
        };
        match line
            .trim()
            .split_once(':')
            .filter(|(key, _)| is_key(key))
            .map(|(key, value)| (key, value.trim()))
        {
            Some((key, value)) if !value.is_empty() && !is_yaml_value(value) => {
                format!("{indent}{key}: {}\n", Value::from(value))
            }
            Some((key, value)) => format!("{indent}{key}: {value}\n"),
            None => format!("{indent}{}\n", line.trim()),
        }
    };
    matter.lines().map(line).collect()
}

/// Whether it is one by itself, or begins one that goes on below.
fn is_yaml_value(value: &str) -> bool {
    ["{", "[", "|", "|-", ">", ">-"].contains(&value)
        || serde_saphyr::from_str::<Value>(&format!("key: {value}")).is_ok()
}

/// JSON is YAML too, so no text can break out of its field.
pub(crate) fn join(fields: &Value, body: &str) -> String {
    let set = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    let lines: String = set.map(|(key, value)| format!("{key}: {value}\n")).collect();
    format!("---\n{lines}---\n{}\n", body.trim())
}
