//! The numbered choices that an answer ends with.

use odek_core::preview;

use super::Text;
use crate::platform::Button;

pub const NONE_OF_THESE: &str = "None of these";
const LABEL_CHARACTERS: usize = 48;
/// A longer item is an explanation.
const CHOICE_CHARACTERS: usize = 200;
const MOST_LINES_AFTER: usize = 2;

/// A tap says the button's label.
pub fn numbered<'a>(choices: impl IntoIterator<Item = &'a str>) -> Vec<Button> {
    let button = |(choice, number)| Button {
        label: format!("{number}. {}", preview(choice, LABEL_CHARACTERS)),
        data: format!("v:{number}"),
    };
    choices.into_iter().zip(1..).map(button).collect()
}

/// Buttons for a list of two to eight short items, if it is the only one and little follows it.
pub fn offered(markdown: &str) -> Vec<Button> {
    let text = Text::from_markdown(markdown);
    let prose: String =
        text.spans().map(|(words, style)| if style.block.is_some() { "…\n…\n…" } else { words }).collect();
    let lines: Vec<_> = prose.lines().filter(|line| !line.trim().is_empty()).collect();
    let items = lines.iter().enumerate().filter_map(|(at, line)| {
        let (number, item) = line.split_once(". ")?;
        Some((at, number.parse::<usize>().ok()?, item))
    });
    let items: Vec<_> = items.collect();
    let [(first, ..), .., (last, ..)] = items[..] else { return Vec::new() };
    let is_in_order =
        items.iter().zip(0..).all(|((at, number, _), index)| (*at, *number) == (first + index, index + 1));
    let is_short =
        items.len() <= 8 && items.iter().all(|(.., item)| item.chars().count() <= CHOICE_CHARACTERS);
    if !is_in_order || !is_short || lines.len() - last - 1 > MOST_LINES_AFTER {
        return Vec::new();
    }
    let none = Button { label: NONE_OF_THESE.into(), data: "v:none".into() };
    numbered(items.iter().map(|(.., item)| *item)).into_iter().chain([none]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_short_closing_list_becomes_buttons() {
        let labels = |markdown| offered(markdown).into_iter().map(|button| button.label).collect::<Vec<_>>();
        assert_eq!(
            labels("Which?\n\n1. **Tea**\n2) `coffee`\n\nSay."),
            ["1. Tea", "2. coffee", NONE_OF_THESE]
        );
        for steps in [
            "1. alone",
            "1. a\n2. b\n\nc\n\nd\n\ne",
            "```\n1. a\n2. b\n```",
            "1. a\n   ```\n   x\n   ```\n2. b",
            "1. a\n2. b\n\nOr\n\n1. c\n2. d",
        ] {
            assert_eq!(labels(steps), [""; 0], "{steps}");
        }
    }
}
