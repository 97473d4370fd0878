//! Memory files as facts, which are one line each here.

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Entries that a line with `§` separates.
pub(super) fn sections(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().collect();
    let entries = lines.split(|line| line.trim() == "§").map(|entry| one_line(&entry.join(" ")));
    entries.filter(|entry| !entry.is_empty()).collect()
}

/// Each list item and paragraph, after the heading and the items that it stands under.
pub(super) fn statements(text: &str) -> Vec<String> {
    let (mut all, mut heading, mut open, mut in_code) = (Vec::new(), String::new(), String::new(), false);
    let mut parents: Vec<(usize, &str)> = Vec::new();
    for whole in text.lines().chain([""]) {
        let (line, indent) = (whole.trim(), whole.len() - whole.trim_start().len());
        let (is_fence, item) =
            (line.starts_with("```"), line.strip_prefix(['-', '*']).filter(|rest| rest.starts_with(' ')));
        let is_title = line.trim_start_matches('#').starts_with(' ') && !in_code;
        let is_break = !in_code && (line.is_empty() || line == "---" || line.starts_with("<!--") || is_title);
        if (is_break || (item.is_some() && !in_code)) && !open.trim().is_empty() {
            all.push(one_line(&format!("{heading} {}", std::mem::take(&mut open))));
        }
        in_code ^= is_fence;
        if is_title {
            parents.clear();
            heading = if line.starts_with("##") {
                format!("{}:", line.trim_start_matches('#'))
            } else {
                String::new()
            };
        } else if !is_break && !is_fence {
            if let Some(item) = item.filter(|_| !in_code) {
                parents.retain(|(above, _)| *above < indent);
                open.extend(parents.iter().map(|(_, parent)| format!("{}:", parent.trim_end_matches(':'))));
                parents.push((indent, item));
            }
            open = open + " " + item.unwrap_or(line);
        }
    }
    all.extend((!open.trim().is_empty()).then(|| one_line(&open)));
    all
}

#[cfg(test)]
mod tests {
    #[test]
    fn items_and_paragraphs_keep_their_heading() {
        let text =
            "# Memory\nLikes tea,\nnot coffee.\n\n## Boat\n- Is blue\n  and old\n* Leaks\n```\n# pump\n```\n";
        assert_eq!(
            super::statements(text),
            ["Likes tea, not coffee.", "Boat: Is blue and old", "Boat: Leaks # pump"]
        );
    }
}
