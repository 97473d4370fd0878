//! The words of a decision. A denial tells the model what it could do instead, and the user how to permit it.

use odek_core::{Action, Confinement};

use crate::finding::{Concern, Finding, Hazard};
use crate::{Class, Gate, Verdict};

impl Gate {
    pub(crate) fn reason(
        &self,
        action: &Action,
        finding: &Finding,
        class: Class,
        verdict: Verdict,
        is_denied: bool,
    ) -> String {
        let Finding { subject, concern } = finding;
        let mut reason = self.explain(action, subject, concern, verdict);
        match verdict {
            Verdict::Allow if self.is_listed(action) => reason.push_str(" It is on dangerous.allowlist."),
            Verdict::Ask if is_denied => {
                reason.push_str(" That needs approval, and nobody can be asked in this run.")
            }
            _ => {}
        }
        if !is_denied {
            return reason;
        }
        format!(
            "Denied ({class}): {reason} Instead, {}. {}",
            concern.advice(),
            self.how_to_permit(action, concern)
        )
    }

    fn explain(&self, action: &Action, subject: &str, concern: &Concern, verdict: Verdict) -> String {
        let sentence = match action {
            Action::Command(_) if subject.is_empty() => format!("The command {}.", concern.why),
            Action::Command(_) | Action::Request(_) | Action::Service(_) | Action::Mcp(_) => {
                format!("`{subject}` {}.", concern.why)
            }
            Action::Own { .. } => "It concerns the agent's own data.".into(),
            _ if subject.is_empty() => "It is an ordinary file.".into(),
            Action::Read(_) | Action::Write(_) => format!("This call on `{subject}` {}.", concern.why),
        };
        match &self.confinement {
            Confinement::Unavailable(cause) if verdict == Verdict::Ask && !action.is_remote() => {
                format!("{sentence} There is no sandbox to confine it: {}.", cause.trim_end_matches('.'))
            }
            _ => sentence,
        }
    }

    fn how_to_permit(&self, action: &Action, concern: &Concern) -> String {
        let by_class = format!("setting dangerous.classes.{} to \"allow\"", concern.class);
        let by_list = "adding the exact command to dangerous.allowlist";
        let unavailable = matches!(self.confinement, Confinement::Unavailable(_));
        let way = match (action, concern.hazard) {
            _ if concern.class == Class::Blocked => return "No setting permits it.".into(),
            (_, Some(Hazard::OverLimit)) => return "No setting raises this limit.".into(),
            (_, Some(Hazard::Denylisted)) => "removing that entry".into(),
            (_, Some(Hazard::Borrows)) => return "The user can approve it in a run at a terminal, or name a path in sandbox_read_paths or sandbox_write_paths.".into(),
            (_, Some(Hazard::Leaves)) => format!("approving it in a run at a terminal, or by {by_class}"),
            (_, Some(Hazard::Unparsed)) => by_list.into(),
            (Action::Request(_), _) => format!("adding the method and address to dangerous.allowlist, or {by_class},"),
            (_, Some(Hazard::Starts)) => {
                return "The user can approve it in a run at a terminal, or set ODEK_APPROVE_MCP=1.".into();
            }
            (Action::Service(_) | Action::Mcp(_), _) => by_class,
            _ if unavailable && self.table(concern.class) == Verdict::Allow => {
                return "The user can permit it by running with --no-sandbox.".into();
            }
            (Action::Command(_), _) if unavailable || concern.class == Class::Destructive => by_list.into(),
            (Action::Command(_), _) => format!("{by_list}, or {by_class},"),
            _ if unavailable => format!("running with --no-sandbox and {by_class}"),
            _ => by_class,
        };
        format!("The user can permit it by {way} in {}.", self.places.config_file().display())
    }
}
