//! OpenAI Responses. Nothing is stored with the provider, so reasoning travels encrypted.

mod decode;

use odek_core::{Block, Content, Image, Message, Reply};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::{Decoder, Request, Wire, items, set};
use crate::body::Items;
use crate::concessions::{Concession, Rule};

/// In a block's echo: what must go back of the output item that it came from.
const ITEM: &str = "item";
const LEAST_CAP: u64 = 16;

const CONCESSIONS: &[Rule] = &[
    Rule {
        concession: Concession::NoSummary,
        sent: &["/reasoning/summary"],
        blamed: &["summary", "summaries"],
        remedy: "asking for no summary of the reasoning",
    },
    Rule {
        concession: Concession::NoEncryptedReasoning,
        sent: &["/include"],
        blamed: &["include", "encrypted content is not supported"],
        remedy: "asking for no encrypted reasoning",
    },
];

pub(super) struct Responses;

impl Wire for Responses {
    fn post(&self, client: &Client, request: &Request<'_>) -> RequestBuilder {
        client.post(request.target.url("/responses"))
    }

    fn envelope(&self, request: &Request<'_>) -> Value {
        let mut body = json!({"model": request.target.model, "stream": request.stream, "store": false});
        set(&mut body, "instructions", request.system());
        set(&mut body, "max_output_tokens", request.cap().map(|cap| cap.max(LEAST_CAP)));
        set(&mut body, "temperature", request.temperature());
        if !request.concedes(Concession::NoEncryptedReasoning) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(thinking) = request.thinking() {
            body["reasoning"] = json!({"effort": thinking.effort()});
            let summarises = thinking.is_on() && !request.concedes(Concession::NoSummary);
            set(&mut body["reasoning"], "summary", summarises.then_some("auto"));
        }
        // A strict schema could have no optional parameter.
        let tools = request.prompt.epoch.tools.iter().map(|tool| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": false,
            })
        });
        if tools.len() > 0 {
            body["tools"] = tools.collect();
            set(&mut body, "tool_choice", (!request.prompt.allow_calls).then_some("none"));
        }
        body
    }

    fn concessions(&self) -> &'static [Rule] {
        CONCESSIONS
    }

    fn history_key(&self) -> &'static str {
        "input"
    }

    fn message(&self, request: &Request<'_>, index: usize, out: &mut Items) {
        match &request.prompt.messages[index] {
            Message::User(message) => {
                let (text, images) = request.said(message);
                out.push(&json!({"role": "user", "content": content(&text, images)}));
            }
            Message::Assistant(reply) => assistant(request, index, reply, out),
            Message::Results(results) => {
                for (id, result) in request.answers(index, results, is_legal_id) {
                    let (text, images) = request.returned(result);
                    let output = if images.is_empty() { text.into() } else { content(&text, images) };
                    out.push(&json!({"type": "function_call_output", "call_id": id, "output": output}));
                }
            }
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::ResponsesDecoder::default())
    }
}

fn content(text: &str, images: &[Image]) -> Value {
    let images = images
        .iter()
        .map(|image| json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}));
    images.chain([json!({"type": "input_text", "text": text})]).collect()
}

fn is_legal_id(id: &str) -> bool {
    id.len() <= 64
}

fn is_reasoning(block: &Block) -> bool {
    matches!(block.content, Content::Reasoning(_))
}

/// A bare id refers to something that the provider was told not to keep.
fn is_replayable(item: &Value) -> bool {
    item["encrypted_content"].is_string() || !items(&item["content"]).is_empty()
}

/// An item's id ties it to the reasoning before it, so the two go back together or not at all.
fn assistant(request: &Request<'_>, index: usize, reply: &Reply, out: &mut Items) {
    let end = reply.blocks.iter().rposition(|block| !is_reasoning(block)).map_or(0, |last| last + 1);
    let mut reasoning = reply.blocks[..end].iter().filter(|block| is_reasoning(block)).peekable();
    let replays = request.honours(index, reply)
        && reasoning.peek().is_some()
        && reasoning.all(|block| block.echoed(ITEM).is_some_and(is_replayable));
    let mut calls = request.calls(index, is_legal_id);
    for block in &reply.blocks[..end] {
        let own = block.echoed(ITEM).filter(|_| request.wrote(reply));
        let id = own.and_then(|item| item.get("id")).filter(|_| replays).cloned();
        let mut item = match &block.content {
            Content::Reasoning(_) if replays => own.cloned().unwrap_or_default(),
            Content::Text(text) if id.is_some() => {
                let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
                json!({"type": "message", "role": "assistant", "status": "completed", "content": content})
            }
            Content::Text(text) if !text.trim().is_empty() => json!({"role": "assistant", "content": text}),
            Content::Reasoning(_) | Content::Text(_) => continue,
            Content::Call(call) => {
                let call_id = calls.next().map(|(id, _)| id);
                json!({"type": "function_call", "call_id": call_id, "name": call.name, "arguments": call.arguments})
            }
        };
        set(&mut item, "id", id);
        set(&mut item, "phase", own.and_then(|item| item.get("phase")).cloned());
        out.push(&item);
    }
}
