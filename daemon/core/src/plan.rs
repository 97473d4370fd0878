//! The model's plan. It is kept as data, so nothing is ever read back from a prompt.

use serde::{Deserialize, Serialize};

use crate::preview;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// 1 when it is made, and one more with each change.
    pub version: u32,
    pub steps: Vec<Step>,
    /// The most characters that its steps are shown in.
    pub room: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub id: String,
    pub title: String,
    pub status: StepStatus,
    pub note: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepStatus {
    #[default]
    Pending,
    InProgress,
    Done,
    Blocked,
}

impl Plan {
    pub fn count(&self, status: StepStatus) -> usize {
        self.steps.iter().filter(|step| step.status == status).count()
    }

    pub fn is_open(&self) -> bool {
        self.count(StepStatus::Done) < self.steps.len()
    }

    /// If it is too long for `room`, each line is shortened, so that no step is lost.
    pub fn shown(&self, room: usize) -> String {
        let line = |Step { id, title, status, note }: &Step| {
            let note = if note.is_empty() { String::new() } else { format!(" ({note})") };
            (format!("\n{id} [{}] ", <&str>::from(status)), format!("{title}{note}"))
        };
        let lines: Vec<_> = self.steps.iter().map(line).collect();
        let fits =
            lines.iter().map(|(head, words)| head.len() + words.chars().count()).sum::<usize>() <= room;
        let each = lines.iter().map(|(head, words)| {
            head.clone()
                + &if fits {
                    words.clone()
                } else {
                    preview(words, (room / lines.len()).saturating_sub(head.len()).max(20))
                }
        });
        format!(
            "[Current plan: {} of {} done]{}",
            self.count(StepStatus::Done),
            lines.len(),
            each.collect::<String>()
        )
    }
}
