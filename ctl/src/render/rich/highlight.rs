//! Colours the lines of a block of code.

use std::sync::LazyLock;

use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, ScopeStack, SyntaxSet};

use super::styled::{BLUE, CYAN, FAINT, GREEN, Line, MAGENTA, PLAIN, RED, YELLOW};

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);

/// A longer line is data, and would take long.
const MOST_BYTES: usize = 500;
const COLOURS: &[(&str, &str)] = &[
    ("comment", FAINT),
    ("string", GREEN),
    ("markup.inserted", GREEN),
    ("markup.deleted", RED),
    ("constant", YELLOW),
    ("keyword.operator", PLAIN),
    ("keyword", MAGENTA),
    ("storage", MAGENTA),
    ("entity", BLUE),
    ("support", CYAN),
    ("variable.function", CYAN),
];

/// It has no state for a language that it does not know.
pub(super) struct Highlighter(Option<(ParseState, ScopeStack)>);

impl Highlighter {
    pub fn new(language: &str) -> Self {
        let token = match language {
            "" => return Self(None),
            "ts" | "typescript" | "tsx" | "jsx" => "js",
            "shell" | "console" | "zsh" => "sh",
            other => other,
        };
        Self(SYNTAXES.find_syntax_by_token(token).map(|syntax| (ParseState::new(syntax), ScopeStack::new())))
    }

    pub fn line(&mut self, code: &str) -> Line {
        self.coloured(code).unwrap_or_else(|| Line::default().with(PLAIN, code))
    }

    fn coloured(&mut self, code: &str) -> Option<Line> {
        let (state, scopes) = self.0.as_mut().filter(|_| code.len() <= MOST_BYTES)?;
        let (changes, mut line) = (state.parse_line(code, &SYNTAXES).ok()?, Line::default());
        for (text, change) in ScopeRegionIterator::new(&changes, code) {
            scopes.apply(change).ok()?;
            let colour = scopes.as_slice().iter().rev().find_map(|scope| {
                let name = scope.build_string();
                COLOURS.iter().find(|(start, _)| name.starts_with(start)).map(|(_, colour)| *colour)
            });
            if !text.is_empty() {
                line.push(colour.unwrap_or(PLAIN), text);
            }
        }
        Some(line)
    }
}
