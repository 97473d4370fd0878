//! Messages, journal records and the turn machine, free of I/O and clocks.

mod approval;
mod background;
mod budget;
mod child;
mod context;
mod external_ref;
mod fingerprint;
mod history;
mod image;
mod message;
mod plan;
mod record;
mod replay;
mod session;
mod tool;
mod turn;

pub use approval::{Calls, Choice, Leave, Permit, Question};
pub use background::{JobExit, JobNews, JobStatus};
pub use budget::Used;
pub use budget::{Gauge, Limit, Limits, Spend};
pub use child::{ChildEvent, ChildNews};
pub use context::{Compaction, Recap, Share, estimated_tokens, reply_room};
pub use external_ref::{ExternalRef, RefError};
pub use fingerprint::{Asked, Fingerprinter};
pub use history::Prompt;
pub use message::{
    Attachment, Block, Content, FACTS, Finish, Image, Message, Outcome, Reply, SKILL, ToolCall, ToolResult,
    Usage, UserMessage, preview,
};
pub use plan::{Plan, Step, StepStatus};
pub use record::{Cut, End, Entry, Epoch, Fork, Header, Intent, Origin, Record, RunStart, Status, Time};
pub use replay::{Divergence, Replay};
pub use session::Session;
pub use tool::{Action, Confinement, McpCall, ToolSpec, Wants, WebRequest, program_of};
pub use turn::Effect;
