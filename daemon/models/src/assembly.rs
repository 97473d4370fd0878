//! A reply in the making. Each format's decoder fills one, and the user watches it grow.

use std::collections::HashSet;

use odek_core::{Block, Content, Finish, Reply, ToolCall, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::error::Fault;
use crate::target::Target;

pub(crate) const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_BLOCKS: usize = 1024;

/// What can be shown before a reply is complete.
pub enum Live<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    Progress(Progress),
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Progress {
    pub label: String,
    pub done: u64,
    pub total: u64,
}

pub type Sink<'a> = &'a (dyn Fn(Live<'_>) + Send + Sync);

pub(crate) struct Assembly<'a> {
    sink: Sink<'a>,
    pub blocks: Vec<Block>,
    /// `None` until the provider says why it stopped.
    pub finish: Option<Finish>,
    pub usage: Usage,
    /// Bytes of content so far. A stream that adds none has stalled, however much it sends.
    size: usize,
}

impl<'a> Assembly<'a> {
    pub fn new(sink: Sink<'a>) -> Self {
        Self { sink, blocks: Vec::new(), finish: None, usage: Usage::default(), size: 0 }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn show(&self, progress: Progress) {
        (self.sink)(Live::Progress(progress));
    }

    pub fn open(&mut self, content: Content) -> Result<usize, Fault> {
        if self.blocks.len() >= MAX_BLOCKS {
            return Err(Fault::Malformed(format!("it has more than {MAX_BLOCKS} parts")));
        }
        self.blocks.push(content.into());
        Ok(self.blocks.len() - 1)
    }

    pub fn open_call(&mut self, id: &str, name: &str) -> Result<usize, Fault> {
        self.count(id.len() + name.len())?;
        self.open(Content::Call(ToolCall {
            id: id.into(),
            name: name.into(),
            arguments: String::new(),
            defect: None,
        }))
    }

    /// Adds to a block's text, or to a call's arguments.
    pub fn extend(&mut self, block: usize, piece: &str) -> Result<(), Fault> {
        self.count(piece.len())?;
        match self.blocks.get_mut(block).filter(|_| !piece.is_empty()).map(|block| &mut block.content) {
            Some(Content::Text(text)) => {
                text.push_str(piece);
                (self.sink)(Live::Text(piece));
            }
            Some(Content::Reasoning(text)) => {
                text.push_str(piece);
                (self.sink)(Live::Reasoning(piece));
            }
            Some(Content::Call(call)) => call.arguments.push_str(piece),
            None => {}
        }
        Ok(())
    }

    /// Adds to a text that goes back to the model with the block, such as its signature.
    pub fn extend_echo(&mut self, block: usize, key: &str, piece: &str) -> Result<(), Fault> {
        if let Some(block) = self.blocks.get_mut(block).filter(|_| !piece.is_empty()) {
            match &mut block.echo.get_or_insert_default()[key] {
                Value::String(whole) => whole.push_str(piece),
                absent => *absent = piece.into(),
            }
        }
        self.count(piece.len())
    }

    /// Counts content that is kept outside the blocks' text.
    pub fn count(&mut self, bytes: usize) -> Result<(), Fault> {
        self.size += bytes;
        if self.size > MAX_REPLY_BYTES { Err(Fault::Oversized(MAX_REPLY_BYTES)) } else { Ok(()) }
    }

    pub fn call_mut(&mut self, block: usize) -> Option<&mut ToolCall> {
        match &mut self.blocks.get_mut(block)?.content {
            Content::Call(call) => Some(call),
            _ => None,
        }
    }

    pub fn take_reply(&mut self, target: &Target) -> Reply {
        let finish = *self.finish.get_or_insert_default();
        let last_call = self.blocks.iter().rposition(|block| matches!(block.content, Content::Call(_)));
        let mut ids = HashSet::new();
        for (index, block) in self.blocks.iter_mut().enumerate() {
            let Content::Call(call) = &mut block.content else { continue };
            let is_usable = !call.id.is_empty() && ids.insert(call.id.clone());
            let id = if is_usable { call.id.clone() } else { format!("call_{:016x}", fastrand::u64(..)) };
            let cut = finish == Finish::Length && Some(index) == last_call;
            *call = ToolCall::received(id, legal_name(&call.name), std::mem::take(&mut call.arguments), cut);
            if finish == Finish::Refused {
                call.defect = Some("the provider's content filter stopped this reply".into());
            }
        }
        let (provider, model) = (target.provider.clone(), target.model.clone());
        Reply {
            provider,
            model,
            blocks: std::mem::take(&mut self.blocks),
            finish,
            usage: self.usage,
            asked: None,
        }
    }
}

/// A model may invent a name that its provider then refuses to find in the history.
fn legal_name(name: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let start = if name.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "_" };
    start.chars().chain(name.chars().map(legal)).take(64).collect()
}
