//! Whether an earlier answer covers a call, and what a new answer could cover.

use odek_core::{Action, Calls, Permit};

use crate::{Addresses, Class, Decision, Gate, Verdict, plain};

/// Whether a script has been read differs from run to run, and says nothing of the command.
fn general(class: &str) -> String {
    if class == Class::UnreadExec.to_string() { Class::CodeExecution.to_string() } else { class.to_owned() }
}

/// Saving a download in the workspace sends nothing.
fn unredirected(action: &Action) -> Action {
    let Action::Command(command) = action else { return action.clone() };
    let is_file = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    let saved = command.rsplit_once(" > ").filter(|(_, name)| is_file(name.trim()));
    Action::Command(saved.map_or(&**command, |(rest, _)| rest).into())
}

impl Decision {
    /// For the rest of the session: any call of the same classes that needs no more.
    pub fn trust(&self) -> Option<Permit> {
        let calls = if self.is_singular { self.needs.calls.clone() } else { Calls::Any };
        self.may_repeat.then(|| Permit { calls, ..self.needs.clone() })
    }
}

impl Gate {
    /// The words of a plain command, which may be piped into others that only read.
    fn main_words(&self, action: &Action) -> Option<Vec<String>> {
        let Action::Command(command) = action else { return None };
        let mut stages = plain::stages(command)?.into_iter();
        let (_, words) = stages.next()?;
        stages.all(|(filter, _)| self.only_reads(filter)).then_some(words)
    }

    /// What allowing this call always would cover. A command that loses work is allowed only as it stands.
    pub fn always(&self, action: &Action, decision: &Decision) -> Option<Permit> {
        let fixed = self
            .main_words(action)
            .filter(|_| !decision.needs.loses_work)
            .and_then(|words| plain::leading(&words));
        let calls = fixed.map_or(decision.needs.calls.clone(), Calls::Starting);
        let mut classes: Vec<_> = decision.needs.classes.iter().map(|class| general(class)).collect();
        classes.dedup();
        let is_offered = decision.may_repeat && matches!(action, Action::Command(_) | Action::Mcp(_));
        is_offered.then(|| Permit { calls, classes, ..decision.needs.clone() })
    }

    pub fn covers(&self, permit: &Permit, action: &Action, decision: &Decision) -> bool {
        let needs = &decision.needs;
        let has_class = |class: &String| {
            permit.classes.contains(class)
                || (permit.calls != Calls::Any && permit.classes.contains(&general(class)))
        };
        let has_call = || match &permit.calls {
            Calls::Any => !decision.is_singular,
            Calls::Exactly(_) => permit.calls == needs.calls,
            Calls::Starting(fixed) => self.main_words(action).is_some_and(|words| words.starts_with(fixed)),
        };
        decision.may_repeat
            && permit.sandboxed == needs.sandboxed
            && permit.loses_work >= needs.loses_work
            && permit.leave.covers(&needs.leave)
            && needs.classes.iter().all(has_class)
            && has_call()
    }

    /// Whether a session that has taken in outside content must ask before this call, which `permit`
    /// or the settings would otherwise allow.
    pub fn goes_somewhere_new(
        &self,
        action: &Action,
        permit: Option<&Permit>,
        known: &Addresses<'_>,
    ) -> bool {
        match (permit.map(|permit| &permit.calls), action) {
            (Some(Calls::Exactly(_)), _) | (_, Action::Service(_)) => false,
            _ if self.is_listed(action) => false,
            (calls, Action::Request(request)) => {
                // Naming a page is no leave to send things to its host. That takes what a command would need.
                let may_send = calls.is_some() || self.table(Class::NetworkEgress) == Verdict::Allow;
                !(known.has_seen(request) || (may_send && known.was_given_host(request)))
            }
            (calls, _) => {
                let is_granted = matches!(calls, Some(Calls::Starting(_)));
                !self.main_words(&unredirected(action)).is_some_and(|words| known.knows(&words, is_granted))
            }
        }
    }
}
