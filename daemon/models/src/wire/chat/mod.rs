//! OpenAI Chat Completions, which most other servers speak too.

mod decode;

use odek_core::{Content, Message, Reply, UserMessage};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::gemini::UNSIGNED;
use super::{Decoder, Request, Wire, set};
use crate::body::Items;
use crate::concessions::{Concession, Rule};
use crate::tuning::Thinking;
use crate::vendors::{Quirk, ReasoningEcho, ThinkingSwitch};

/// In a reasoning block's echo, this key says that the text came under that name.
const REASONING_CONTENT: &str = "reasoning_content";
const REASONING_DETAILS: &str = "reasoning_details";
const EXTRA_CONTENT: &str = "extra_content";

const CONCESSIONS: &[Rule] = &[
    Rule {
        concession: Concession::UseResponses,
        sent: &["/model"],
        blamed: &["v1/responses", "responses api", "use responses"],
        remedy: "asking through Responses",
    },
    Rule {
        concession: Concession::OtherCapName,
        sent: &["/max_tokens", "/max_completion_tokens"],
        blamed: &["max_tokens", "max_completion_tokens"],
        remedy: "sending the output limit under its other name",
    },
    Rule {
        concession: Concession::NoStreamOptions,
        sent: &["/stream_options"],
        blamed: &["stream_options", "include_usage"],
        remedy: "leaving out stream_options",
    },
];

pub(super) struct Chat;

impl Wire for Chat {
    fn post(&self, client: &Client, request: &Request<'_>) -> RequestBuilder {
        client.post(request.target.url("/chat/completions"))
    }

    fn envelope(&self, request: &Request<'_>) -> Value {
        let mut body = json!({"model": request.target.model, "stream": request.stream});
        if request.stream && !request.concedes(Concession::NoStreamOptions) {
            body["stream_options"] = json!({"include_usage": true});
        }
        let has_new_name =
            request.target.family.openai_reasoner != request.concedes(Concession::OtherCapName);
        set(&mut body, if has_new_name { "max_completion_tokens" } else { "max_tokens" }, request.cap());
        set(&mut body, "temperature", request.temperature());
        if let Some(thinking) = request.thinking() {
            add_thinking(&mut body, request, thinking);
        }
        // Many servers ignore `tool_choice`, so a reply without calls is asked for by offering no tool.
        let tools = &request.prompt.epoch.tools;
        if request.prompt.allow_calls && !tools.is_empty() {
            let tools = tools.iter().map(|tool| {
                let function = json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
                Value::from_iter([("type", "function".into()), ("function", function)])
            });
            body["tools"] = tools.collect();
        }
        body
    }

    fn concessions(&self) -> &'static [Rule] {
        CONCESSIONS
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn preamble(&self, request: &Request<'_>, out: &mut Items) {
        if let Some(system) = request.system() {
            out.push(&json!({"role": "system", "content": system}));
        }
    }

    fn message(&self, request: &Request<'_>, index: usize, out: &mut Items) {
        let messages = request.prompt.messages;
        match &messages[index] {
            Message::User(message) => {
                let follows_tool = matches!(messages[..index].last(), Some(Message::Results(_)));
                if follows_tool && request.target.vendor.has(Quirk::NoUserAfterTool) {
                    out.push(&json!({"role": "assistant", "content": "[Interrupted.]"}));
                }
                out.push(&json!({"role": "user", "content": user_content(request, message)}));
            }
            Message::Assistant(reply) => out.push(&assistant(request, index, reply)),
            Message::Results(results) => {
                for (id, result) in request.answers(index, results, is_legal_id) {
                    out.push(
                        &json!({"role": "tool", "tool_call_id": id, "content": request.returned(result).0}),
                    );
                }
                let Some(images) = request.images_of(results) else { return };
                if request.target.vendor.has(Quirk::NoUserAfterTool) {
                    out.push(&json!({"role": "assistant", "content": "[Waiting for the images.]"}));
                }
                out.push(&json!({"role": "user", "content": user_content(request, &images)}));
            }
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::ChatDecoder::default())
    }
}

fn is_legal_id(id: &str) -> bool {
    id.len() <= 40
}

fn add_thinking(body: &mut Value, request: &Request<'_>, thinking: Thinking) {
    let vendor = request.target.vendor;
    match vendor.thinking {
        ThinkingSwitch::Effort => body["reasoning_effort"] = thinking.effort().into(),
        ThinkingSwitch::NestedEffort => body["reasoning"] = json!({"effort": thinking.effort()}),
        ThinkingSwitch::Flag => body["enable_thinking"] = thinking.is_on().into(),
        ThinkingSwitch::Type | ThinkingSwitch::TypeAndEffort if !thinking.is_on() => {
            body["thinking"] = json!({"type": "disabled"});
        }
        ThinkingSwitch::Type => {
            body["thinking"] = json!({"type": "enabled"});
            set(&mut body["thinking"], "clear_thinking", vendor.has(Quirk::ClearsThinking).then_some(false));
        }
        ThinkingSwitch::TypeAndEffort => {
            body["thinking"] = json!({"type": "enabled"});
            body["reasoning_effort"] = thinking.effort().into();
        }
    }
}

fn user_content(request: &Request<'_>, message: &UserMessage) -> Value {
    let (text, images) = request.said(message);
    if images.is_empty() {
        return text.into();
    }
    let images =
        images.iter().map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}));
    images.chain([json!({"type": "text", "text": text})]).collect()
}

fn assistant(request: &Request<'_>, index: usize, reply: &Reply) -> Value {
    let text = reply.text();
    let mut message = json!({"role": "assistant", "content": (!text.trim().is_empty()).then_some(text)});
    add_reasoning(&mut message, request, index, reply);
    let blocks = reply.blocks.iter().filter(|block| matches!(block.content, Content::Call(_)));
    let calls = request.calls(index, is_legal_id).zip(blocks).map(|((id, call), block)| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        let mut call = json!({"id": id, "type": "function", "function": function});
        set(
            &mut call,
            EXTRA_CONTENT,
            block.echoed(EXTRA_CONTENT).filter(|_| request.honours(index, reply)).cloned(),
        );
        call
    });
    let mut calls: Vec<_> = calls.collect();
    let needs_signature = request.target.family.signs_calls && !request.target.vendor.has(Quirk::Router);
    if let Some(first) = calls.first_mut().filter(|first| needs_signature && first[EXTRA_CONTENT].is_null()) {
        first[EXTRA_CONTENT] = json!({"google": {"thought_signature": UNSIGNED}});
    }
    set(&mut message, "tool_calls", (!calls.is_empty()).then_some(calls));
    message
}

fn add_reasoning(message: &mut Value, request: &Request<'_>, index: usize, reply: &Reply) {
    match request.target.vendor.reasoning {
        ReasoningEcho::Never => return,
        ReasoningEcho::Always(filler) => message[REASONING_CONTENT] = filler.into(),
        ReasoningEcho::AsReceived => {}
    }
    for block in reply.blocks.iter().filter(|_| request.wrote(reply)) {
        let Content::Reasoning(text) = &block.content else { continue };
        set(message, REASONING_CONTENT, block.echoed(REASONING_CONTENT).map(|_| text.as_str()));
        let details = block.echoed(REASONING_DETAILS).filter(|_| request.honours(index, reply));
        set(message, REASONING_DETAILS, details.cloned());
    }
}
