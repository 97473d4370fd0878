//! Whether a call may run: the gate's verdict, then earlier answers, and at last a question.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use chrono::{TimeDelta, Utc};
use odek_core::{
    Action, Choice, McpCall, Message, Outcome, Permit, Question, Session, ToolCall, Wants, preview,
};
use odek_policy::{Addresses, Class, Decision, Gate, Mandate, Verdict, unfenced};
use odek_store::{Granted, Store, StoreError};
use serde_json::Value;

/// A longer command may take long enough to judge to hold up the other runs.
const QUICK_BYTES: usize = 4096;
const PURPOSE_CHARACTERS: usize = 200;
const NEW_DESTINATION: &str = "This session has read outside content, and the call may send data to a place \
                               that the user has not named.";
const OTHER_HOST: &str = "The user can permit it by naming the host in a message, or by adding the exact command to \
                          dangerous.allowlist.";
const OTHER_ADDRESS: &str = "Instead, fetch an address exactly as the user, a page or a search gave it. The user can \
                             permit another by writing it in a message, or by adding its method and address to dangerous.allowlist.";
const OTHER_SERVER: &str = "The user can permit it by setting `auto_approve` for this server in config.json.";

pub(crate) struct Authority {
    gate: Arc<Mutex<Gate>>,
    store: Store,
    workspace: PathBuf,
    /// How long a question waits, or `None` if nobody can answer.
    pub patience: Option<TimeDelta>,
    /// Set for a sub-agent, which no grant covers.
    pub mandate: Option<Mandate>,
}

pub(crate) struct Request<'a> {
    pub call: &'a ToolCall,
    pub action: &'a Action,
    pub wants: &'a Wants,
    /// A question would show it with marks in place of some of its text.
    pub is_redacted: bool,
}

pub(crate) enum Ruling {
    /// With who allowed it, if not the policy alone.
    Allow(Decision, Option<String>),
    Ask(Box<Question>),
    Deny(String),
}

impl Authority {
    pub fn new(
        gate: Gate,
        store: Store,
        workspace: PathBuf,
        patience: Option<TimeDelta>,
        mandate: Option<Mandate>,
    ) -> Self {
        Self { gate: Arc::new(Mutex::new(gate)), store, workspace, patience, mandate }
    }

    pub fn gate(&self) -> MutexGuard<'_, Gate> {
        self.gate.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn decide(&self, request: &Request<'_>, unattended: bool) -> Option<Decision> {
        if request.call.arguments.len() <= QUICK_BYTES || !matches!(request.action, Action::Command(_)) {
            return Some(self.gate().decide(request.action, request.wants, unattended));
        }
        let (gate, action, wants) = (Arc::clone(&self.gate), request.action.clone(), request.wants.clone());
        let decide =
            move || gate.lock().unwrap_or_else(PoisonError::into_inner).decide(&action, &wants, unattended);
        tokio::task::spawn_blocking(decide).await.ok()
    }

    pub async fn rule(&self, request: Request<'_>, session: &Session) -> Result<Ruling, StoreError> {
        let ruling = self.rule_for_anyone(request, session).await?;
        let (Ruling::Allow(decision, _), Some(mandate)) = (&ruling, self.mandate) else { return Ok(ruling) };
        Ok(mandate.refusal(decision.class).map_or(ruling, Ruling::Deny))
    }

    async fn rule_for_anyone(&self, request: Request<'_>, session: &Session) -> Result<Ruling, StoreError> {
        let unjudged =
            || Ruling::Deny("Denied: the command could not be judged. Write it more simply.".into());
        let Some(decision) = self.decide(&request, false).await else { return Ok(unjudged()) };
        // An answer holds only for what its question showed.
        let asked = session
            .questions()
            .find(|(asked, _)| asked.call_id == request.call.id && asked.needs == decision.needs);
        let standing = match (decision.verdict, asked.and_then(|(_, answer)| *answer)) {
            (Verdict::Deny, _) => return Ok(Ruling::Deny(decision.reason)),
            (_, Some(choice)) if choice.allows() => return Ok(Ruling::Allow(decision, Some("user".into()))),
            (_, Some(choice)) => return Ok(Ruling::Deny(refusal(decision.class, choice))),
            (Verdict::Allow, None) => Some(None),
            (Verdict::Ask, None) if self.mandate.is_some() => None,
            (Verdict::Ask, None) => self.standing(&request, &decision, session)?.map(Some),
        };
        let permit = standing.as_ref().and_then(|found| Some(&found.as_ref()?.0));
        let strays = standing.is_some() && self.strays(request.action, &decision, permit, session);
        if let Some(found) = standing.filter(|_| !strays) {
            return Ok(Ruling::Allow(decision, found.map(|(_, by)| by)));
        }
        if let Some(patience) = self.patience {
            return Ok(self.ask(&request, decision, strays, patience));
        }
        let Some(decision) = self.decide(&request, true).await else { return Ok(unjudged()) };
        Ok(match decision.verdict {
            _ if strays
                || (decision.verdict == Verdict::Allow
                    && self.strays(request.action, &decision, None, session)) =>
            {
                Ruling::Deny(format!(
                    "Denied ({}): {NEW_DESTINATION} That needs approval, and nobody can be asked in this run. {}",
                    decision.class,
                    match request.action {
                        Action::Mcp(_) => OTHER_SERVER,
                        Action::Request(_) => OTHER_ADDRESS,
                        _ => OTHER_HOST,
                    }
                ))
            }
            Verdict::Allow => Ruling::Allow(decision, None),
            Verdict::Ask | Verdict::Deny => Ruling::Deny(decision.reason),
        })
    }

    /// The session's trust or the grant that covers the call, and its name.
    fn standing(
        &self,
        request: &Request<'_>,
        decision: &Decision,
        session: &Session,
    ) -> Result<Option<(Permit, String)>, StoreError> {
        let granted = self
            .store
            .grants()
            .of(&self.workspace)?
            .into_iter()
            .filter(|grant| grant.holder.as_ref().is_none_or(|job| *job == session.header.origin))
            .filter_map(|grant| match grant.granted {
                Granted::Calls(permit) => Some((permit, format!("grant {}", grant.id))),
                Granted::ProjectSettings(_) => None,
            });
        let trusted = session.trusted.iter().map(|permit| (permit.clone(), "trust".to_owned()));
        Ok(granted.chain(trusted).find(|(permit, _)| self.gate().covers(permit, request.action, decision)))
    }

    fn strays(
        &self,
        action: &Action,
        decision: &Decision,
        permit: Option<&Permit>,
        session: &Session,
    ) -> bool {
        session.is_tainted
            && decision.uses_network
            && match action {
                Action::Mcp(call) => is_new_to(call, session),
                _ => self.gate().goes_somewhere_new(action, permit, &addresses(session)),
            }
    }

    /// `strays` says that only the session's taint makes it a question, which no standing answer could settle.
    fn ask(&self, request: &Request<'_>, decision: Decision, strays: bool, patience: TimeDelta) -> Ruling {
        let Request { call, action, wants, is_redacted } = *request;
        if is_redacted {
            return Ruling::Deny(format!(
                "Denied ({}): the call holds what looks like a key, so it cannot be shown for approval. Instead, \
                 ask for the key by its name in `secrets`, and refer to it as a variable.",
                decision.class
            ));
        }
        Ruling::Ask(Box::new(Question {
            id: Question::new_id(fastrand::u32(..)),
            call_id: call.id.clone(),
            tool: call.name.clone(),
            shown: match action {
                Action::Command(command) => command.clone(),
                Action::Mcp(McpCall { consent, .. }) => {
                    let lines = [action.subject().into_owned(), spelled_out(&call.arguments)];
                    lines.into_iter().chain(consent.clone()).collect::<Vec<_>>().join("\n")
                }
                _ => spelled_out(&call.arguments),
            },
            purpose: preview(&wants.purpose, PURPOSE_CHARACTERS),
            class: decision.class.to_string(),
            trust: decision.trust().filter(|_| !strays),
            always: self.gate().always(action, &decision).filter(|_| !strays),
            reason: if strays { NEW_DESTINATION.into() } else { decision.reason },
            needs: decision.needs,
            expires: Utc::now() + patience,
            choices: Vec::new(),
        }))
    }
}

fn refusal(class: Class, choice: Choice) -> String {
    let what = if choice == Choice::Expired { "nobody answered in time" } else { "the user said no" };
    format!("Denied ({class}): {what}. Do not try it another way; go on without it, or say what you needed.")
}

/// A server's own results would otherwise make a question of every call after the first.
fn is_new_to(call: &McpCall, session: &Session) -> bool {
    let prefix = call.prefix();
    let is_own = |text: &String| text.starts_with(&prefix);
    let is_only_source = !session.was_sent_taint && session.fetches.values().all(is_own);
    !(call.tool.is_empty() || call.is_trusted || is_only_source || session.approved.iter().any(is_own))
}

fn addresses(session: &Session) -> Addresses<'_> {
    let mut known =
        Addresses { given: session.approved.iter().map(String::as_str).collect(), ..Addresses::default() };
    known.given.extend(session.user_texts().filter(|_| !session.header.tainted));
    let results = session.messages().iter().flat_map(|message| match message {
        Message::Results(results) => results.as_slice(),
        _ => &[],
    });
    for result in results {
        let Some(source) = session.fetches.get(&result.call_id) else { continue };
        // The fence names the query, and an error may repeat it: those are the model's own words.
        let content = unfenced(&result.text).filter(|_| result.outcome == Outcome::Ok);
        match result.tool.as_str() {
            odek_web::SEARCH => known.read.extend(content),
            odek_web::FETCH | odek_web::REQUEST => known.read.extend(content.into_iter().chain([&**source])),
            "shell" => known.shown.push((source, &result.text)),
            _ => {}
        }
    }
    known
}

fn spelled_out(arguments: &str) -> String {
    let fields: serde_json::Map<String, Value> = serde_json::from_str(arguments).unwrap_or_default();
    let lines = fields.iter().map(|(name, value)| match value.as_str() {
        Some(text) if name == "path" => format!("{name}: {text:?}"),
        Some(text) => format!("{name}:\n  {}", text.replace('\n', "\n  ")),
        None => format!("{name}: {value}"),
    });
    lines.collect::<Vec<_>>().join("\n")
}
