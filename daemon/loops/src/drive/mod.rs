//! `odek loop`: loops that the daemon itself takes through their steps.

mod budget;
mod control;
mod driver;
mod listing;
mod opening;
mod plan;
mod steps;
mod task;

pub use budget::{Budget, Spent};
pub(crate) use control::Driven;
pub use listing::Listed;
pub use plan::NewLoop;
pub(crate) use task::{Role, Task};
