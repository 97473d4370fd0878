//! A command that the owner has written, run with no model: gated, confined, redacted and audited.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use odek_core::{Action, Header, Intent, Outcome, Permit, Record, Session, ToolCall, Wants};
use odek_exec::{Command, Ending, ExecSettings, Executor, Finished, Vault};
use odek_policy::{Decision, Gate, PolicySettings, Redactor, Verdict};
use odek_settings::Sources;
use odek_store::Store;
use serde_json::json;

use crate::confinement::{self, Confined, Place};
use crate::settings::RunSettings;
use crate::{RunError, Runtime, toolbox};

pub struct OwnCommand<'a> {
    /// Names it in the audit log, and its folder for temporary files.
    pub id: &'a str,
    pub workspace: &'a Path,
    pub script: &'a str,
    pub wants: &'a Wants,
    pub sources: Sources,
}

pub struct Executed {
    pub ending: Ending,
    pub output: String,
}

struct Judged {
    confined: Confined,
    gate: Gate,
    decision: Decision,
    vault: Vault,
}

impl Runtime {
    /// Whoever writes a command has approved it, so only what the policy denies is refused.
    async fn judge(&self, command: &mut OwnCommand<'_>) -> Result<Judged, RunError> {
        let OwnCommand { id, workspace, script, wants, sources } = command;
        let (run, mut exec, policy): (RunSettings, ExecSettings, PolicySettings) =
            (sources.read()?, sources.read()?, sources.read()?);

        let is_required =
            confinement::settle(&mut exec, &run, sources, &Session::new(id, chrono::Utc::now()));
        let place = Place {
            workspace,
            odek_home: self.home.path(),
            session_dir: self.store.files_of(id),
            attached: Vec::new(),
            earlier: None,
        };
        let vault = Vault::new(sources.environment().clone(), Redactor::of(sources.secrets()));
        let confined =
            confinement::confine((&exec, &run), is_required, place, sources, vault.clone()).await?;
        let gate = Gate::new(&policy, confined.scene.clone());
        let decision = gate.decide(&Action::Command(script.to_string()), wants, false);
        if decision.verdict == Verdict::Deny {
            confined.executor.close().await;
            return Err(RunError::Denied(decision.reason));
        }
        Ok(Judged { confined, gate, decision, vault })
    }

    /// What allowing the command always would cover, if anything can. It runs nothing.
    pub async fn permit_for(
        &self,
        mut command: OwnCommand<'_>,
    ) -> Result<(Decision, Option<Permit>), RunError> {
        let _files = Scratch(&self.store.files_of(command.id));
        let Judged { confined, gate, decision, .. } = self.judge(&mut command).await?;
        confined.executor.close().await;
        let permit = gate.always(&Action::Command(command.script.into()), &decision);
        Ok((decision, permit))
    }

    /// What keeps a command from running in a sandbox, if anything does.
    pub async fn try_sandbox(&self, sources: Sources, workspace: &Path) -> Option<String> {
        let id = Store::new_id();
        let _files = Scratch(&self.store.files_of(&id));
        let mut command =
            OwnCommand { id: &id, workspace, script: "true", wants: &Wants::default(), sources };
        let tried = async {
            let Confined { executor, warning, .. } = self.judge(&mut command).await?.confined;
            let ran = run(&*executor, "true", Duration::from_secs(30)).await;
            executor.close().await;
            Ok(warning.or(ran?.ending.failure()))
        };
        tried.await.unwrap_or_else(|error: RunError| Some(error.to_string()))
    }

    pub async fn execute(&self, mut command: OwnCommand<'_>, limit: Duration) -> Result<Executed, RunError> {
        let (_claim, _files) = (self.claim(command.id)?, Scratch(&self.store.files_of(command.id)));
        let Judged { confined, decision, vault, .. } = self.judge(&mut command).await?;
        let call = ToolCall::received(
            command.id.into(),
            "shell".into(),
            json!({"command": command.script}).to_string(),
            false,
        );
        let intent =
            toolbox::intent(&call, &Action::Command(command.script.into()), &decision, &vault.redactor);
        let note = |record| {
            self.trail().follow_call(
                &Header { id: command.id.into(), ..Header::default() },
                |_| Some(&call),
                &record,
            )
        };
        note(Record::Intent(Intent { allowed_by: Some("job".into()), ..intent }))?;
        let work = |executor: Arc<dyn Executor>| async move { run(&*executor, command.script, limit).await };
        let ran = self
            .cancel_all
            .run_until_cancelled(confinement::with_leave(&confined.executor, &decision.needs.leave, work))
            .await;
        confined.executor.close().await;
        let Executed { ending, mut output } =
            ran.unwrap_or(Ok(Executed { ending: Ending::Cancelled, output: String::new() }))?;
        toolbox::hide_secrets(&mut output, &vault, &vault.redactor);
        vault.redactor.redact_in_place(&mut output);
        let outcome = if ending == Ending::Exited(0) { Outcome::Ok } else { Outcome::Failed };
        note(Record::Result(call.result(outcome, &output)))?;
        Ok(Executed { ending, output })
    }
}

async fn run(executor: &dyn Executor, script: &str, limit: Duration) -> Result<Executed, RunError> {
    let Finished { ending, mut output, omitted, notes, .. } =
        executor.run(Command { script: script.into(), timeout: Some(limit) }).await?;
    output.extend(omitted.map(|gap| format!("\n[{} bytes omitted]\n{}", gap.bytes, gap.tail)));
    output.extend(notes.iter().map(|note| format!("\n[{note}]")));
    Ok(Executed { ending, output })
}

/// No session will ever name this folder.
struct Scratch<'a>(&'a Path);

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.0);
    }
}
