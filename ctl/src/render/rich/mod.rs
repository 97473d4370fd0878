//! The REPL's output: Markdown, code and diffs in colour, above a few lines that are redrawn.

mod diff;
mod highlight;
mod inline;
mod markdown;
mod screen;
mod styled;
mod turn;

pub(crate) use screen::Screen;
pub(crate) use turn::{TurnView, status_line};
