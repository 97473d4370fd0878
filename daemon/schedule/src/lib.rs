//! Scheduled jobs, and the outbox for their results. A job is a run like any other; this crate builds no agent.

mod alarm;
mod catalog;
mod commands;
mod destination;
mod error;
mod history;
mod hooks;
mod job;
mod outbox;
mod plan;
mod reading;
mod reload;
mod report;
mod runner;
mod scheduler;
mod settings;
mod surroundings;
mod timing;
mod tool;
mod trigger;
pub mod watchdog;

pub use catalog::{Definition, Fault, JOBS_FILE, profile_jobs};
pub use commands::{Listed, Listing};
pub use destination::{Courier, Destination};
pub use error::ScheduleError;
pub use history::{Delivery, Outcome, Run};
pub use hooks::{Hook, Receipt};
pub use job::{Job, Rights};
pub use outbox::{LOG_FILE, Letter};
pub use reload::RESTORED_MARK;
pub use scheduler::Scheduler;
pub use settings::ScheduleSettings;
pub use surroundings::{Check, Surroundings};
pub use timing::{Timing, instant};
pub use tool::ScheduleTool;
pub use trigger::{Source, Trigger};
