//! `odek skill`.

use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use odek_proto::v1::skill_change::Action;
use odek_proto::v1::skills_client::SkillsClient;
use odek_proto::v1::{Caller, SkillChange, SkillExport, SkillImport, SkillSelector, SkillText};
use serde_json::json;

use super::keyboard;
use crate::CtlError;
use crate::connection::{Connection, caller};
use crate::render::{self, Report};

#[derive(Args)]
pub(super) struct Skill {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// List the skills, and why any cannot be used
    #[command(visible_alias = "ls")]
    List,
    /// Print one
    View { name: String },
    /// Open one in your editor, and check it afterwards
    Edit { name: String },
    /// Switch one on again
    Enable { name: String },
    /// Switch one off
    Disable { name: String },
    /// Copy one, with its scripts and references, into a folder
    Export {
        name: String,
        #[arg(default_value = ".")]
        folder: String,
    },
    /// Delete one, with its folder
    #[command(visible_alias = "rm")]
    Delete { name: String },
    /// Let one be used that waits for review; read it first
    Promote { name: String },
    /// Review a file, a folder or an address, and add it to wait for `promote`
    Import {
        source: String,
        /// Have no model rate its risk
        #[arg(long)]
        basic: bool,
        /// Do not ask
        #[arg(long, short)]
        yes: bool,
    },
}

struct Library {
    daemon: Connection,
    caller: Caller,
    report: Report,
}

impl Skill {
    pub async fn execute(self) -> Result<(), CtlError> {
        let mut library =
            Library { daemon: Connection::open().await?, caller: caller()?, report: self.report };
        match self.verb {
            Verb::List => library.list().await,
            Verb::View { name } => library.view(name).await,
            Verb::Edit { name } => library.edit(name).await,
            Verb::Enable { name } => library.change(name, Action::Enable, "Enabled").await,
            Verb::Disable { name } => library.change(name, Action::Disable, "Disabled").await,
            Verb::Delete { name } => library.change(name, Action::Delete, "Deleted").await,
            Verb::Promote { name } => library.change(name, Action::Promote, "Promoted").await,
            Verb::Export { name, folder } => library.export(name, folder).await,
            Verb::Import { source, basic, yes } => library.import(source, basic, yes).await,
        }
    }
}

impl Library {
    fn selector(&self, name: String) -> SkillSelector {
        SkillSelector { caller: Some(self.caller.clone()), name }
    }

    async fn list(&mut self) -> Result<(), CtlError> {
        let caller = &self.caller;
        let all: Vec<_> = self
            .daemon
            .call(async |to| SkillsClient::new(to).list(caller.clone()).await)
            .await?
            .try_collect()
            .await?;
        self.report.print(&all, render::recall::skills(&all))
    }

    async fn read(&mut self, name: String) -> Result<SkillText, CtlError> {
        let selector = self.selector(name);
        self.daemon.call(async |to| SkillsClient::new(to).view(selector.clone()).await).await
    }

    async fn view(&mut self, name: String) -> Result<(), CtlError> {
        let found = self.read(name).await?;
        self.report.print(&found, found.text.trim_end())?;
        if let Some(skill) = found.skill.as_ref().filter(|_| !found.files.is_empty() && !self.report.json) {
            render::complain(&format!("beside {}: {}", skill.path, found.files.join(", ")));
        }
        Ok(())
    }

    async fn edit(&mut self, name: String) -> Result<(), CtlError> {
        let path = self.read(name).await?.skill.unwrap_or_default().path;
        super::config::open_editor(path.as_ref())?;
        match self.read(path.clone()).await?.skill.unwrap_or_default() {
            skill if skill.state == "unreadable" => {
                Err(CtlError::Refused(format!("{path} is saved, but cannot be used: {}", skill.reason())))
            }
            skill => self.report.print(&skill, format!("{}: {}", skill.name, skill.state.replace('_', " "))),
        }
    }

    async fn change(&mut self, name: String, action: Action, done: &str) -> Result<(), CtlError> {
        let request = SkillChange { skill: Some(self.selector(name)), action: action.into() };
        let changed =
            self.daemon.call(async |to| SkillsClient::new(to).change(request.clone()).await).await?;
        self.report.print(&changed, format!("{done} {}", changed.path))
    }

    async fn export(&mut self, name: String, folder: String) -> Result<(), CtlError> {
        let request = SkillExport { skill: Some(self.selector(name)), folder };
        let made = self.daemon.call(async |to| SkillsClient::new(to).export(request.clone()).await).await?;
        self.report.print(&made, format!("Wrote {}", made.path))
    }

    async fn import(&mut self, source: String, basic: bool, yes: bool) -> Result<(), CtlError> {
        if !yes && !keyboard::is_present() {
            return Err(CtlError::Usage("nobody is here to confirm the import; pass --yes"));
        }
        let mut request =
            SkillImport { caller: Some(self.caller.clone()), source, basic, digest: String::new() };
        let review = self.daemon.call(async |to| SkillsClient::new(to).review(request.clone()).await).await?;
        render::prompt(&render::visible(&render::recall::review(&review)));
        if !yes && !keyboard::agrees("Import it?").await {
            return Err(CtlError::Usage("nothing was imported"));
        }
        request.digest.clone_from(&review.digest);
        let name =
            self.daemon.call(async |to| SkillsClient::new(to).import(request.clone()).await).await?.name;
        let next = format!(
            "Imported {name}. Read it with `odek skill view {name}`; `odek skill promote {name}` lets it be used."
        );
        self.report.print(&json!({"name": name, "risk": review.risk, "findings": review.findings}), next)
    }
}
