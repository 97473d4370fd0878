use chrono::{DateTime, Local};
use unicode_width::UnicodeWidthStr;

/// Rows in columns as wide as their widest cell. A heading that starts with `>` aligns its column right.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let titles = headings.map(|heading| heading.trim_start_matches('>').to_owned());
    let rows: Vec<_> = [titles].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].width()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).zip(headings).map(|((cell, width), heading)| {
            let padding = " ".repeat(width - cell.width());
            if heading.starts_with('>') { padding + cell } else { cell.clone() + &padding }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub(crate) fn local(time: &str) -> String {
    let format = |time: DateTime<_>| time.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S %:z").to_string();
    DateTime::parse_from_rfc3339(time).map_or_else(|_| time.to_owned(), format)
}

/// An empty cell where there is no value.
pub(crate) fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
