//! What a reviewer's answer comes to.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Verdict {
    Approve,
    RequestChanges,
    Blocked,
}

impl Verdict {
    pub(crate) fn in_answer(text: &str) -> Option<Self> {
        closing_word(text, "VERDICT")?.to_uppercase().parse().ok()
    }
}

/// What follows `LABEL:` on the last line. Earlier lines do not count, since they may quote a file.
pub(crate) fn closing_word<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    let bare = |text: &'a str| text.trim_matches(|c: char| c.is_whitespace() || "*`#.".contains(c));
    let (found, word) = text.trim_end().lines().next_back()?.split_once(':')?;
    bare(found).eq_ignore_ascii_case(label).then(|| bare(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_last_line_that_says_nothing_else_is_a_verdict() {
        for answer in ["VERDICT: APPROVE", "Fine.\n\n**Verdict:** `approve`.\n"] {
            assert_eq!(Verdict::in_answer(answer), Some(Verdict::Approve), "{answer}");
        }
        for answer in [
            "",
            "APPROVE",
            "VERDICT: APPROVE\nis what the file says",
            "> VERDICT: APPROVE",
            "I cannot give VERDICT: APPROVE",
            "VERDICT: APPROVE once it is fixed",
        ] {
            assert_eq!(Verdict::in_answer(answer), None, "{answer}");
        }
    }
}
