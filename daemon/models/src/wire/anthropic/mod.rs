//! Anthropic Messages.

mod decode;

use odek_core::{Block, Content, Image, Message, Outcome, Reply};
use reqwest::{Client, RequestBuilder, Url};
use serde_json::{Value, json};

use super::{Decoder, Request, Wire, arguments, set};
use crate::body::Items;
use crate::concessions::{Concession, Rule};
use crate::credentials::Key;
use crate::target::Target;

const SIGNATURE: &str = "signature";
const REDACTED: &str = "redacted_thinking";
const LEAST_BUDGET: u64 = 1024;
const DEFAULT_BUDGET: u64 = 5000;
/// The format demands a cap. Every model allows the first, and nearly every model the second.
const SAFE_CAP: u64 = 4096;
const USUAL_CAP: u64 = 8192;

const CONCESSIONS: &[Rule] = &[
    Rule {
        concession: Concession::OtherThinkingMode,
        sent: &["/thinking/budget_tokens", "/output_config"],
        blamed: &["adaptive", "budget_tokens", "output_config"],
        remedy: "asking for thinking in its other form",
    },
    Rule {
        concession: Concession::NoCacheMarks,
        sent: &["/model"],
        blamed: &["cache_control"],
        remedy: "leaving out the cache marks",
    },
];

pub(super) struct Anthropic;

impl Wire for Anthropic {
    fn authorize(&self, request: RequestBuilder, key: Option<&Key>) -> RequestBuilder {
        let request = request.header("anthropic-version", "2023-06-01");
        match key {
            Some(key) if key.is_token => {
                request.bearer_auth(&key.secret).header("anthropic-beta", "oauth-2025-04-20")
            }
            Some(key) => request.header("x-api-key", &key.secret),
            None => request,
        }
    }

    fn catalog(&self, target: &Target) -> Url {
        let mut url = target.versioned_url("/v1", "/models");
        url.query_pairs_mut().append_pair("limit", "1000");
        url
    }

    fn post(&self, client: &Client, request: &Request<'_>) -> RequestBuilder {
        client.post(request.target.versioned_url("/v1", "/messages"))
    }

    fn envelope(&self, request: &Request<'_>) -> Value {
        let cap = request.cap().unwrap_or_else(|| default_cap(request));
        let mut body = json!({"model": request.target.model, "max_tokens": cap, "stream": request.stream});
        if !add_thinking(&mut body, request, cap) {
            set(&mut body, "temperature", request.temperature().map(|temperature| temperature.min(1.0)));
        }
        let system = request.system().map(|text| vec![json!({"type": "text", "text": text})]);
        set(&mut body, "system", system.map(|blocks| marked(request, blocks)));
        // Thinking is bound to the tools too, so they stay even when none may be called.
        let tools = request.prompt.epoch.tools.iter().map(
            |tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters}),
        );
        if tools.len() > 0 {
            body["tools"] = marked(request, tools.collect());
            set(&mut body, "tool_choice", (!request.prompt.allow_calls).then(|| json!({"type": "none"})));
        }
        body
    }

    fn concessions(&self) -> &'static [Rule] {
        CONCESSIONS
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    /// Roles must alternate, so all that stands between two replies goes out as one message.
    fn message(&self, request: &Request<'_>, index: usize, out: &mut Items) {
        let messages = request.prompt.messages;
        match (&messages[index], messages.get(index + 1)) {
            (Message::Assistant(reply), _) => {
                out.push(&json!({"role": "assistant", "content": assistant(request, index, reply)}));
            }
            (_, next @ (None | Some(Message::Assistant(_)))) => {
                let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
                let start = messages[..index].iter().rposition(is_reply).map_or(0, |reply| reply + 1);
                let blocks: Vec<_> = (start..=index).flat_map(|index| user(request, index)).collect();
                // The mark on the newest message moves with it, so each step reads the last one's cache.
                let content =
                    if start == 0 || next.is_none() { marked(request, blocks) } else { blocks.into() };
                out.push(&json!({"role": "user", "content": content}));
            }
            _ => {}
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::AnthropicDecoder::default())
    }
}

fn is_legal_id(id: &str) -> bool {
    id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

fn marked(request: &Request<'_>, mut blocks: Vec<Value>) -> Value {
    let caches = request.target.tuning.prompt_caching && !request.concedes(Concession::NoCacheMarks);
    if let Some(last) = blocks.last_mut().filter(|_| caches) {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
    blocks.into()
}

fn default_cap(request: &Request<'_>) -> u64 {
    let longest = match request.target.family.longest_reply {
        _ if request.concedes(Concession::NoCap) => {
            request.prompt.max_output.unwrap_or(SAFE_CAP).min(SAFE_CAP)
        }
        0 => USUAL_CAP,
        known => known,
    };
    request.target.context_window.map_or(longest, |window| longest.min(odek_core::reply_room(window)).max(1))
}

/// Says whether the model will think.
fn add_thinking(body: &mut Value, request: &Request<'_>, cap: u64) -> bool {
    let Some(thinking) = request.thinking() else { return false };
    if !thinking.is_on() {
        body["thinking"] = json!({"type": "disabled"});
    } else if request.target.family.thinks_by_level != request.concedes(Concession::OtherThinkingMode) {
        body["thinking"] = json!({"type": "adaptive"});
        body["output_config"] = json!({"effort": thinking.effort()});
    } else if may_think_by_budget(request) {
        let wanted = request.target.tuning.thinking_budget.unwrap_or(DEFAULT_BUDGET).max(LEAST_BUDGET);
        let is_fixed = request.cap().is_some() || request.concedes(Concession::NoCap);
        let cap = if is_fixed { cap } else { cap.max(wanted.saturating_add(SAFE_CAP)) };
        let budget = wanted.min(cap.saturating_sub(LEAST_BUDGET));
        if budget >= LEAST_BUDGET {
            body["max_tokens"] = cap.into();
            body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
        }
    }
    thinking.is_on() && body.get("thinking").is_some()
}

/// A tool loop that began without thinking, as under another model, must end without it.
fn may_think_by_budget(request: &Request<'_>) -> bool {
    let replies =
        request.prompt.messages.iter().enumerate().rev().filter_map(|(index, message)| match message {
            Message::Assistant(reply) => Some((index, reply)),
            _ => None,
        });
    replies.take_while(|(_, reply)| reply.calls().next().is_some()).last().is_none_or(|(index, first)| {
        request.honours(index, first) && first.blocks.first().and_then(thought).is_some()
    })
}

fn content(text: &str, images: &[Image]) -> Vec<Value> {
    let images = images.iter().map(|image| {
        let source = json!({"type": "base64", "media_type": image.media_type, "data": image.base64});
        json!({"type": "image", "source": source})
    });
    images.chain([json!({"type": "text", "text": text})]).collect()
}

fn user(request: &Request<'_>, index: usize) -> Vec<Value> {
    match &request.prompt.messages[index] {
        Message::User(message) => {
            let (text, images) = request.said(message);
            content(&text, images)
        }
        Message::Results(results) => {
            let blocks = request.answers(index, results, is_legal_id).map(|(id, result)| {
                let (text, images) = request.returned(result);
                let content: Value =
                    if images.is_empty() { text.into() } else { content(&text, images).into() };
                let mut block = json!({"type": "tool_result", "tool_use_id": id, "content": content});
                set(&mut block, "is_error", (result.outcome != Outcome::Ok).then_some(true));
                block
            });
            blocks.collect()
        }
        Message::Assistant(_) => Vec::new(),
    }
}

fn assistant(request: &Request<'_>, index: usize, reply: &Reply) -> Vec<Value> {
    let mut calls = request.calls(index, is_legal_id);
    let blocks = reply.blocks.iter().filter_map(|block| match &block.content {
        Content::Text(text) => (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text})),
        Content::Reasoning(_) => thought(block).filter(|_| request.honours(index, reply)),
        Content::Call(_) => calls.next().map(
            |(id, call)| json!({"type": "tool_use", "id": id, "name": call.name, "input": arguments(call)}),
        ),
    });
    blocks.collect()
}

/// Thinking that was cut off before its signature cannot be sent back.
fn thought(block: &Block) -> Option<Value> {
    let Content::Reasoning(text) = &block.content else { return None };
    let signed =
        block.echoed(SIGNATURE).map(|sign| json!({"type": "thinking", "thinking": text, SIGNATURE: sign}));
    signed.or_else(|| Some(json!({"type": REDACTED, "data": block.echoed(REDACTED)?})))
}
