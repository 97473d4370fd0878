//! A session whose calls come from another program and from no model. They pass the same gate, sandbox and audit log.

use chrono::Utc;
use odek_core::{
    Block, Content, Finish, Outcome, Record, Reply, Session, ToolCall, ToolResult, ToolSpec, Usage,
    UserMessage,
};
use odek_store::StoreError;
use tokio_util::sync::CancellationToken;

use crate::berth::Berths;
use crate::recorder::Recorder;
use crate::toolbox::{Admission, Toolbox};
use crate::{Claim, RunError, RunRequest, Runtime, setup};

pub struct Served {
    pub warnings: Vec<String>,
    journal: Recorder,
    toolbox: Toolbox,
    berths: Berths,
    _claim: Claim,
}

impl Runtime {
    pub async fn serve_tools(&self, request: RunRequest) -> Result<Served, RunError> {
        let (header, claim) = (request.header.clone(), self.claim(&request.header.id)?);
        let session = Session::new(&header.id, Utc::now());
        let (equipment, redactor, warnings) = setup::prepare_tools(request, &session, self.shared()).await?;
        let warnings = warnings.iter().map(|warning| redactor.redact(warning).into_owned()).collect();
        let mut journal = Recorder::new(self.store.extend(session, 0)?, redactor, self.trail().clone());
        self.berths.enter(&header.id, equipment.berth).await;
        journal.append([Record::Session(header)])?;
        Ok(Served {
            warnings,
            journal,
            toolbox: equipment.toolbox,
            berths: self.berths.clone(),
            _claim: claim,
        })
    }
}

impl Served {
    pub fn specs(&self) -> Vec<ToolSpec> {
        self.toolbox.specs()
    }

    pub async fn call(
        &mut self,
        name: String,
        arguments: String,
        cancel: &CancellationToken,
    ) -> Result<ToolResult, StoreError> {
        let session = self.journal.session();
        let (dropped, call) =
            (session.messages().len(), ToolCall::received(session.seq.to_string(), name, arguments, false));
        let blocks = vec![Block { content: Content::Call(call.clone()), echo: None }];
        let reply = Reply {
            provider: String::new(),
            model: String::new(),
            blocks,
            finish: Finish::Complete,
            usage: Usage::default(),
            asked: None,
        };
        // The program stands for the user, so the addresses that it names are the user's.
        let asked = Record::User(UserMessage::new(call.arguments.replace("\\n", " ").replace('"', " ")));
        self.journal.append([Record::Trim { dropped }, asked, Record::Reply(reply)])?;
        let recorded = self.journal.session().open_calls().next().cloned().unwrap_or(call);
        let mut result = match self.toolbox.admit(recorded.clone(), &self.journal).await? {
            Admission::Run(admitted) => {
                self.journal.append([Record::Intent(admitted.intent.clone())])?;
                match cancel.run_until_cancelled(self.toolbox.call(*admitted, &self.journal.redactor)).await {
                    Some((action, result, _)) => {
                        (result.outcome == Outcome::Ok)
                            .then(|| self.toolbox.authority.gate().observe(&action));
                        result
                    }
                    None => recorded.result(Outcome::Failed, "Cancelled."),
                }
            }
            Admission::Refused(result) => result,
            Admission::Ask(question) => recorded.result(Outcome::Denied, question.reason),
        };
        self.journal.redactor.redact_in_place(&mut result.text);
        self.journal.append([Record::Result(result.clone())]).map(|()| result)
    }

    /// Ends its jobs. Only the audit log stays.
    pub async fn close(self) -> Result<(), StoreError> {
        self.berths.close(&self.journal.session().header.id).await;
        self.journal.open.discard().await
    }
}
