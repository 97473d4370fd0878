//! The records that a journal holds. Changing their JSON changes the stored format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    ChildNews, Choice, Compaction, ExternalRef, Gauge, JobNews, Limits, Plan, Question, Reply, Spend,
    ToolResult, ToolSpec, Usage, UserMessage,
};

pub type Time = chrono::DateTime<chrono::Utc>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Counts the session's records from 1.
    pub seq: u64,
    pub at: Time,
    pub record: Record,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Session(Header),
    Run(RunStart),
    Epoch(Epoch),
    Ref(ExternalRef),
    User(UserMessage),
    Reply(Reply),
    /// A call waits for a person.
    Question(Box<Question>),
    Answer {
        call_id: String,
        choice: Choice,
    },
    Intent(Intent),
    Result(ToolResult),
    /// Words for the model, which ride on the newest message.
    Hint(String),
    /// Words for the user.
    Notice(String),
    /// Why the run waits to ask its model again. It is of no interest once an answer has come.
    Delay(String),
    /// Words for the user that must reach them even where nobody watches the run.
    Alert(String),
    /// A tool has brought outside content from this place, though it stayed on this machine.
    Tainted(String),
    Job(JobNews),
    Child(ChildNews),
    /// The whole plan, after a change.
    Plan(Plan),
    /// By the run, or by one that it has delegated to.
    Spent(Spend),
    /// A hint that this share of a budget is used.
    Announce {
        percent: u8,
        text: String,
    },
    /// A limit is reached. With `summarise`, one more reply is asked for, without tools.
    Exceeded {
        gauge: Gauge,
        summarise: bool,
    },
    /// The context window of the model about to be asked, and whether its refusal has just shown that.
    Window {
        tokens: Option<u64>,
        overflowed: bool,
    },
    Compaction(Compaction),
    /// The model's summary of what compaction removed, or `None` if it gave none.
    Digest(Option<String>),
    /// The oldest messages leave the conversation.
    Trim {
        dropped: usize,
    },
    End(End),
}

impl Record {
    /// Whether outside content comes into the session with it.
    pub fn taints(&self) -> bool {
        match self {
            Self::Session(header) => header.tainted,
            Self::User(message) => message.tainted,
            Self::Intent(intent) => intent.taints,
            Self::Child(news) => news.taints(),
            other => matches!(other, Self::Tainted(_)),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub id: String,
    pub origin: Origin,
    pub workspace: PathBuf,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profile: Option<String>,
    /// The chat that its answers go to, such as `telegram:12`. That decides what it may remember.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
    /// Its messages are a model's words, which outside content may have steered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tainted: bool,
    /// Kept only until its result is delivered.
    pub temporary: bool,
    /// The start of the first message.
    pub task: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork: Option<Fork>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fork {
    pub parent: String,
    /// One for each ancestor, the oldest first.
    pub cuts: Vec<Cut>,
    /// In place of those of the last run that it has inherited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<serde_json::Value>,
}

/// How much of an ancestor's journal a fork has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cut {
    /// What the ancestor wrote later is never the fork's.
    pub bytes: u64,
    /// The replies that it keeps, counted from the conversation's first.
    pub step: u32,
    /// It has a message of its own in place of the user's next one.
    pub is_before_message: bool,
}

impl Fork {
    /// Its own.
    pub fn cut(&self) -> &Cut {
        self.cuts.last().unwrap_or(&Cut { bytes: 0, step: 0, is_before_message: false })
    }
}

impl Cut {
    /// Whether the fork ends before this record, which follows `steps` replies.
    pub fn ends_at(&self, steps: u32, record: &Record) -> bool {
        steps >= self.step
            && (matches!(record, Record::Reply(_))
                || (self.is_before_message && matches!(record, Record::User(_))))
    }
}

/// The surface that opened a session, such as `cli`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin(pub String);

impl Origin {
    const JOB: &str = "job:";
    const CHILD: &str = "subagent:";

    pub fn below(parent: &str) -> Self {
        Self(format!("{}{parent}", Self::CHILD))
    }

    /// For a sub-agent, its parent's id, which is empty if the user has started it.
    pub fn parent(&self) -> Option<&str> {
        self.0.strip_prefix(Self::CHILD)
    }

    pub fn of_job(id: &str) -> Self {
        Self(format!("{}{id}", Self::JOB))
    }

    pub fn job(&self) -> Option<&str> {
        self.0.strip_prefix(Self::JOB)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RunStart {
    pub id: String,
    pub limits: Limits,
    /// The primary model.
    pub model: String,
    pub sandboxed: bool,
    /// The settings that were given with the request, for later runs to inherit. Never a key.
    pub options: serde_json::Value,
}

/// Fixes the front of every request, so that providers' caches hit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Epoch {
    pub provider: String,
    pub model: String,
    pub system: String,
    pub tools: Vec<ToolSpec>,
}

/// A call has passed the gate and is about to start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub call_id: String,
    pub class: String,
    /// The start of the command, or the path.
    pub subject: String,
    /// Who allowed it, where the policy alone did not: `user`, `trust`, or `grant` and its id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_by: Option<String>,
    /// What it was given beyond its sandbox, in words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rights: Vec<String>,
    /// Where its result comes from, if that is a file or the network.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Its result is outside content, and the session is tainted from here on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub taints: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub status: Status,
    pub text: String,
    pub error: Option<String>,
    pub steps: u32,
    pub usage: Usage,
    /// The `provider/model` that gave the last reply.
    pub model: Option<String>,
    /// How many messages the conversation has now.
    pub messages: usize,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Ok,
    #[default]
    Error,
    BudgetExhausted,
    Cancelled,
}
