//! How the daemon is to run a loop: what was asked for, and what is stored of it.

use std::path::PathBuf;

use odek_core::Wants;
use odek_settings::{stored, tree};
use odek_store::Store;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Budget;
use crate::LoopError;
use crate::state::{MOST_ITERATIONS, Place};

const VERSION: u32 = 1;
const EVERY_SECONDS: u32 = 300;
const LEASE_SECONDS: u32 = 86_400;
/// A look changes nothing and costs one run, so a watch may have more of them.
const MOST_LOOKS: u32 = 100;

/// For a loop that exists, what is left out stays as it was.
#[derive(Default)]
pub struct NewLoop {
    /// A file, or else `goal` is the contract's text.
    pub contract: Option<PathBuf>,
    pub goal: Option<String>,
    /// No worker runs: the loop waits for the contract to come true.
    pub watch: bool,
    /// A command that must succeed before a reviewer is asked, and whether it gets the network.
    pub check: Option<String>,
    pub network: bool,
    pub every_seconds: Option<u32>,
    pub iterations: Option<u32>,
    pub lease_seconds: Option<u32>,
    pub budget: Budget,
    pub reviewer_provider: Option<String>,
    pub reviewer_model: Option<String>,
    /// Tells the owner's chat how it has ended.
    pub deliver: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    /// It holds the lease, and the workers' sessions are named after it.
    pub id: String,
    pub watch: bool,
    pub check: Option<String>,
    pub network: bool,
    pub every_seconds: u32,
    pub lease_seconds: u32,
    pub budget: Budget,
    /// The highest layer of its runs' settings, and what the reviewer has over that. Never a key.
    pub options: Value,
    pub reviewer_options: Value,
    pub deliver: bool,
    /// Its client's variables have set it up, and those are gone after a restart.
    pub needs_client: bool,
}

impl Plan {
    pub fn blank() -> Self {
        Self {
            id: Store::new_id(),
            watch: false,
            check: None,
            network: false,
            every_seconds: EVERY_SECONDS,
            lease_seconds: LEASE_SECONDS,
            budget: Budget::default(),
            options: serde_json::json!({}),
            reviewer_options: serde_json::json!({}),
            deliver: false,
            needs_client: false,
        }
    }

    pub fn read(place: &Place) -> Result<Option<Self>, LoopError> {
        stored::read(&place.plan(), VERSION).map_err(LoopError::io("use", &place.plan()))
    }

    pub fn write(&self, place: &Place) -> Result<(), LoopError> {
        stored::write(&place.plan(), VERSION, self).map_err(LoopError::io("write", &place.plan()))
    }

    pub fn amend(&mut self, new: &NewLoop, options: &Value) -> Result<(), LoopError> {
        if new.check.is_some() {
            (self.check, self.network) = (new.check.clone(), new.network);
        }
        self.watch |= new.watch;
        self.deliver |= new.deliver;
        self.every_seconds = new.every_seconds.unwrap_or(self.every_seconds).max(1);
        self.lease_seconds = new.lease_seconds.unwrap_or(self.lease_seconds);
        self.budget = new.budget.or(self.budget);
        tree::merge(&mut self.options, options);
        let reviewer = serde_json::json!({"provider": new.reviewer_provider, "model": new.reviewer_model});
        tree::merge(&mut self.reviewer_options, &reviewer);
        match new.every_seconds {
            Some(_) if !self.watch => Err(LoopError::invalid("--every is for a loop with --watch")),
            _ => Ok(()),
        }
    }

    pub fn most_iterations(&self) -> u32 {
        if self.watch { MOST_LOOKS } else { MOST_ITERATIONS }
    }

    /// Known before the run starts, so that a restart finds the run and does not repeat it.
    pub fn worker_session(&self, iteration: u32) -> String {
        format!("{}-{iteration}", self.id)
    }

    pub fn wants(&self) -> Wants {
        Wants { network: self.network.then_some(true), ..Wants::default() }
    }
}
