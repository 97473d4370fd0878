//! `odek memory`, and the flags of extended memory, which runs take.

use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use odek_proto::v1::memory_change::Action;
use odek_proto::v1::memory_client::MemoryClient;
use odek_proto::v1::memory_list_request::Queue;
use odek_proto::v1::{self, MemoryChange, MemoryListRequest, MemorySelector};

use super::options::switch;
use super::search::{self, Search};
use crate::CtlError;
use crate::connection::{Connection, caller};
use crate::render::{self, Report};

#[derive(Args)]
pub(super) struct Memory {
    #[command(subcommand)]
    verb: Verb,
    /// That chat's memory, such as telegram:12
    #[arg(long, global = true, allow_hyphen_values = true)]
    chat: Option<String>,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// List what waits for your review
    #[command(visible_aliases = ["ls", "pending"])]
    List {
        /// List all that is remembered
        #[arg(long)]
        all: bool,
    },
    /// Let an entry be recalled, or all that wait of a session
    Promote { id: String },
    /// Find facts, episodes and atoms
    Search(Search),
    /// Remove a fact or an entry, by its id or a part of its text
    Forget {
        #[arg(required = true)]
        what: Vec<String>,
    },
    /// Manage what extended memory has taken from your messages
    #[command(subcommand)]
    Extended(Extended),
}

#[derive(Subcommand)]
enum Extended {
    /// Remove an atom
    Forget { id: String },
    /// Take one out of quarantine
    Promote { id: String },
    /// Keep one from ever being evicted
    Pin { id: String },
    /// List those in quarantine
    Quarantine,
    /// Drop what is past its limits, and index the rest anew
    Compact,
    /// Count what there is
    Stats,
    /// Have the model merge atoms that are alike
    Consolidate,
    /// Show the two open goals or questions that weigh most
    Nudges,
    /// List what the model has concluded about you
    Pending,
    /// Make one of those a fact
    Confirm { id: String },
    /// Throw one away
    Reject { id: String },
}

struct Session {
    daemon: Connection,
    memory: MemorySelector,
    report: Report,
}

impl Memory {
    pub async fn execute(self) -> Result<(), CtlError> {
        let memory = MemorySelector { caller: Some(caller()?), chat: self.chat };
        let mut session = Session { daemon: Connection::open().await?, memory, report: self.report };
        match self.verb {
            Verb::List { all: true } => session.list(Queue::All, "Nothing is remembered yet.").await,
            Verb::List { all: false } => {
                session
                    .list(Queue::Waiting, "Nothing waits for review; --all lists what is remembered.")
                    .await
            }
            Verb::Search(search) => session.search(&search).await,
            Verb::Forget { what } => session.forget(what.join(" ")).await,
            Verb::Extended(Extended::Forget { id }) => session.change(Action::Forget, id, "Forgot").await,
            Verb::Promote { id } | Verb::Extended(Extended::Promote { id }) => {
                session.change(Action::Promote, id, "Promoted").await
            }
            Verb::Extended(Extended::Pin { id }) => session.change(Action::Pin, id, "Pinned").await,
            Verb::Extended(Extended::Confirm { id }) => {
                session.change(Action::Confirm, id, "Confirmed").await
            }
            Verb::Extended(Extended::Reject { id }) => session.change(Action::Reject, id, "Rejected").await,
            Verb::Extended(Extended::Quarantine) => {
                session.list(Queue::Quarantine, "Nothing is in quarantine.").await
            }
            Verb::Extended(Extended::Pending) => session.list(Queue::Traits, "No trait waits.").await,
            Verb::Extended(Extended::Nudges) => session.list(Queue::Nudges, "Nothing is open.").await,
            Verb::Extended(Extended::Compact) => session.count(true).await,
            Verb::Extended(Extended::Stats) => session.count(false).await,
            Verb::Extended(Extended::Consolidate) => session.consolidate().await,
        }
    }
}

impl Session {
    async fn entries(&mut self, queue: Queue) -> Result<Vec<v1::MemoryEntry>, CtlError> {
        let request = MemoryListRequest { memory: Some(self.memory.clone()), queue: queue.into() };
        Ok(self
            .daemon
            .call(async |to| MemoryClient::new(to).list(request.clone()).await)
            .await?
            .try_collect()
            .await?)
    }

    async fn list(&mut self, queue: Queue, if_none: &str) -> Result<(), CtlError> {
        let found = self.entries(queue).await?;
        self.report.print(&found, render::recall::entries(&found, if_none))
    }

    async fn forget(&mut self, text: String) -> Result<(), CtlError> {
        self.change(Action::Forget, text.clone(), "Forgot").await?;
        let mut left = self.entries(Queue::All).await?;
        left.retain(|entry| entry.text.to_lowercase().contains(&text.to_lowercase()));
        if !left.is_empty() {
            render::complain(&format!(
                "these have that text too, and were kept:\n{}",
                render::recall::entries(&left, "")
            ));
        }
        Ok(())
    }

    async fn change(&mut self, action: Action, id: String, done: &str) -> Result<(), CtlError> {
        let request = MemoryChange { memory: Some(self.memory.clone()), action: action.into(), id };
        let changed: Vec<_> = self
            .daemon
            .call(async |to| MemoryClient::new(to).change(request.clone()).await)
            .await?
            .try_collect()
            .await?;
        let lines: Vec<_> = changed.iter().map(|entry| format!("{done}: {}", entry.text)).collect();
        self.report.print(&changed, lines.join("\n"))
    }

    async fn search(&mut self, search: &Search) -> Result<(), CtlError> {
        let request = search.request(self.memory.chat.clone())?;
        search::show(
            &self.daemon.call(async |to| MemoryClient::new(to).search(request.clone()).await).await?,
            &self.report,
        )
    }

    async fn count(&mut self, compacts: bool) -> Result<(), CtlError> {
        let memory = &self.memory;
        let ask = async |to| {
            if compacts {
                MemoryClient::new(to).compact(memory.clone()).await
            } else {
                MemoryClient::new(to).count(memory.clone()).await
            }
        };
        let found = self.daemon.call(ask).await?;
        self.report.print(&found, render::recall::statistics(&found))
    }

    async fn consolidate(&mut self) -> Result<(), CtlError> {
        let memory = &self.memory;
        let merged: Vec<_> = self
            .daemon
            .call(async |to| MemoryClient::new(to).consolidate(memory.clone()).await)
            .await?
            .try_collect()
            .await?;
        self.report.print(&merged, render::recall::entries(&merged, "Nothing was merged."))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Extended memory (each -enabled switch has a -disabled form)")]
pub(super) struct MemoryFlags {
    /// Take notes from each of your messages, with one more model call a turn
    #[arg(long, overrides_with = "memory_extended_disabled")]
    memory_extended_enabled: bool,
    #[arg(long, hide = true)]
    memory_extended_disabled: bool,
    /// The most that the notes may take on disk [default: 100]
    #[arg(long, value_name = "N")]
    memory_extended_max_size_mb: Option<u32>,
    /// The longest note [default: 300]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    memory_extended_atom_max_chars: Option<u32>,
    /// The most that is recalled for a message [default: 2000]
    #[arg(long, value_name = "N")]
    memory_extended_memory_budget_chars: Option<u32>,
    /// The turns between guesses at your traits and style; 0 is never [default: 5]
    #[arg(long, value_name = "N")]
    memory_extended_user_state_turn_interval: Option<u32>,
    /// How many traits may wait for review [default: 20]
    #[arg(long, value_name = "N")]
    memory_extended_user_state_max_pending: Option<u32>,
    /// Recall a note together with those like it (the default)
    #[arg(long, overrides_with = "memory_extended_associations_disabled")]
    memory_extended_associations_enabled: bool,
    #[arg(long, hide = true)]
    memory_extended_associations_disabled: bool,
    /// How many of those [default: 3]
    #[arg(long, value_name = "N")]
    memory_extended_association_semantic_top_k: Option<u32>,
    /// Recap where you left off after a break (the default)
    #[arg(long, overrides_with = "memory_extended_no_proactive_return_after_break")]
    memory_extended_proactive_return_after_break: bool,
    /// Do not recap
    #[arg(long)]
    memory_extended_no_proactive_return_after_break: bool,
    /// Match your tone and length (the default)
    #[arg(long, overrides_with = "memory_extended_style_mirroring_disabled")]
    memory_extended_style_mirroring_enabled: bool,
    #[arg(long, hide = true)]
    memory_extended_style_mirroring_disabled: bool,
    /// Offer the note that a pronoun may mean (the default)
    #[arg(long, overrides_with = "memory_extended_anaphora_resolution_disabled")]
    memory_extended_anaphora_resolution_enabled: bool,
    #[arg(long, hide = true)]
    memory_extended_anaphora_resolution_disabled: bool,
    /// Recall for your likely next requests too (the default)
    #[arg(long, overrides_with = "memory_extended_follow_up_anticipation_disabled")]
    memory_extended_follow_up_anticipation_enabled: bool,
    #[arg(long, hide = true)]
    memory_extended_follow_up_anticipation_disabled: bool,
}

impl MemoryFlags {
    pub fn options(&self) -> v1::MemoryOptions {
        let extended = v1::ExtendedMemory {
            enabled: switch(self.memory_extended_enabled, self.memory_extended_disabled),
            max_size_mb: self.memory_extended_max_size_mb,
            atom_max_chars: self.memory_extended_atom_max_chars,
            memory_budget_chars: self.memory_extended_memory_budget_chars,
            user_state_turn_interval: self.memory_extended_user_state_turn_interval,
            user_state_max_pending: self.memory_extended_user_state_max_pending,
            association_semantic_top_k: self.memory_extended_association_semantic_top_k,
            associations_enabled: switch(
                self.memory_extended_associations_enabled,
                self.memory_extended_associations_disabled,
            ),
            style_mirroring_enabled: switch(
                self.memory_extended_style_mirroring_enabled,
                self.memory_extended_style_mirroring_disabled,
            ),
            anaphora_resolution_enabled: switch(
                self.memory_extended_anaphora_resolution_enabled,
                self.memory_extended_anaphora_resolution_disabled,
            ),
            follow_up_anticipation_enabled: switch(
                self.memory_extended_follow_up_anticipation_enabled,
                self.memory_extended_follow_up_anticipation_disabled,
            ),
            proactive_return_after_break: switch(
                self.memory_extended_proactive_return_after_break,
                self.memory_extended_no_proactive_return_after_break,
            ),
        };
        v1::MemoryOptions { extended: Some(extended) }
    }
}
