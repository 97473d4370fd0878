use unicode_width::UnicodeWidthChar;

/// One line as every surface shows it for approval: each character that takes no room, or only looks
/// like a space, is spelled out.
pub fn exact(text: &str) -> String {
    let is_plain = |c: char| {
        c == ' ' || (!c.is_whitespace() && !c.is_control() && c.width().is_some_and(|width| width > 0))
    };
    text.chars().map(|c| if is_plain(c) { c.to_string() } else { format!("‹U+{:04X}›", c as u32) }).collect()
}
