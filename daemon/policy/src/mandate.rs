//! How far a sub-agent may go, within what the gate allows its parent.

use crate::Class;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Mandate {
    pub is_trusted: bool,
    pub max_risk: Class,
    /// How many delegations lie between it and the user.
    pub depth: u8,
}

impl Mandate {
    /// That of a run which the user has started.
    pub const WHOLE: Self = Self { is_trusted: true, max_risk: Class::Blocked, depth: 0 };

    /// What a child gets of what was asked for it.
    pub fn narrowed(self, is_trusted: bool, max_risk: Class) -> Self {
        Self {
            is_trusted: self.is_trusted && is_trusted,
            max_risk: self.max_risk.min(max_risk),
            depth: self.depth.saturating_add(1),
        }
    }

    /// What to tell the model, if the class is beyond it.
    pub fn refusal(self, class: Class) -> Option<String> {
        let why = match class {
            _ if class > self.max_risk => format!("this task's max_risk is {}", self.max_risk),
            _ if class > Class::LocalWrite && !self.is_trusted => "this task is untrusted".into(),
            _ => return None,
        };
        Some(format!("Denied ({class}): {why}. Go on without it, and say in your report what you needed."))
    }
}
