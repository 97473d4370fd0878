//! What the user sees. The answer and data go to stdout; progress and complaints go to stderr.

mod approvals;
mod audit;
mod background;
pub(crate) mod journal;
mod models;
mod narration;
pub(crate) mod recall;
pub(crate) mod rich;
mod run;
mod schedule;
mod servers;
mod session;
pub(crate) mod table;
mod telegram;
mod terminal;

use std::io::{self, Write};

use clap::Args;
use serde::Serialize;

pub(crate) use approvals::{
    choices, clarification, granted, grants, project_settings, question, question_in_full, questions,
};
pub(crate) use audit::{audit_records, chain_verdict, reviews};
pub(crate) use background::background_jobs;
pub(crate) use models::{accounts, catalogs, chain, spending, stats, verification};
pub(crate) use narration::Narrator;
pub(crate) use run::{Answer, RunView};
pub(crate) use schedule::{job, job_runs, jobs, overview, profile_checks, profiles, slots};
pub(crate) use servers::servers;
pub(crate) use session::{context, session_table, transcript};
pub(crate) use telegram::bot;
use terminal::steers;
pub(crate) use terminal::visible;

use crate::CtlError;

#[derive(Args)]
pub(crate) struct Report {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Report {
    pub fn print(&self, fields: &impl Serialize, text: impl AsRef<str>) -> Result<(), CtlError> {
        if self.json { json(fields) } else { line(text.as_ref()) }
    }
}

pub(crate) fn data(bytes: &[u8]) -> Result<(), CtlError> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush()).map_err(CtlError::Output)
}

pub(crate) fn line(text: &str) -> Result<(), CtlError> {
    data(format!("{}\n", visible(text)).as_bytes())
}

pub(crate) fn json(value: &impl Serialize) -> Result<(), CtlError> {
    let text = serde_json::to_string(value).map_err(|error| CtlError::Output(error.into()))?;
    // JSON itself lets some of the characters that steer a terminal stand as they are.
    let mut safe = String::with_capacity(text.len() + 1);
    text.chars().for_each(|c| if steers(c) { safe += &format!("\\u{:04x}", c as u32) } else { safe.push(c) });
    data((safe + "\n").as_bytes())
}

/// Text for the person at the terminal, as it is: the caller has made it safe.
pub(crate) fn prompt(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

pub(crate) fn complain(message: &str) {
    let _ = io::stderr().write_all(format!("odek: {}\n", visible(message)).as_bytes());
}

pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}
