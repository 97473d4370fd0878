//! Gemini's own API.

mod decode;

use odek_core::{Block, Content, Message, Outcome, Reply, ToolResult, UserMessage};
use reqwest::{Client, RequestBuilder, Url};
use serde_json::{Value, json};

use super::{Decoder, Request, Wire, arguments, set};
use crate::body::Items;
use crate::credentials::Key;
use crate::target::Target;
use crate::tuning::Thinking;

const VERSION: &str = "/v1beta";
const SIGNATURE: &str = "thoughtSignature";
/// In a call's echo: the id that the model gave it, which most calls lack.
const CALL_ID: &str = "functionCallId";
/// Stands for the signature of a call that another model made.
pub(super) const UNSIGNED: &str = "skip_thought_signature_validator";

pub(super) struct Gemini;

impl Wire for Gemini {
    fn authorize(&self, request: RequestBuilder, key: Option<&Key>) -> RequestBuilder {
        match key {
            Some(key) if key.is_token => request.bearer_auth(&key.secret),
            Some(key) => request.header("x-goog-api-key", &key.secret),
            None => request,
        }
    }

    fn catalog(&self, target: &Target) -> Url {
        let mut url = target.versioned_url(VERSION, "/models");
        url.query_pairs_mut().append_pair("pageSize", "1000");
        url
    }

    fn post(&self, client: &Client, request: &Request<'_>) -> RequestBuilder {
        let method = if request.stream { "streamGenerateContent" } else { "generateContent" };
        let model = request.target.model.trim_start_matches("models/");
        let post = client.post(request.target.versioned_url(VERSION, &format!("/models/{model}:{method}")));
        if request.stream { post.query(&[("alt", "sse")]) } else { post }
    }

    fn envelope(&self, request: &Request<'_>) -> Value {
        let mut config = json!({});
        set(&mut config, "maxOutputTokens", request.cap());
        set(&mut config, "temperature", request.temperature());
        set(
            &mut config,
            "thinkingConfig",
            request.thinking().map(|thinking| thinking_config(request, thinking)),
        );
        let mut body = json!({"generationConfig": config});
        set(&mut body, "systemInstruction", request.system().map(|text| json!({"parts": [{"text": text}]})));
        let tools = request.prompt.epoch.tools.iter().map(|tool| {
            json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters})
        });
        if tools.len() > 0 {
            body["tools"] = json!([{"functionDeclarations": tools.collect::<Value>()}]);
            let no_calls = || json!({"functionCallingConfig": {"mode": "NONE"}});
            set(&mut body, "toolConfig", (!request.prompt.allow_calls).then(no_calls));
        }
        body
    }

    fn history_key(&self) -> &'static str {
        "contents"
    }

    fn message(&self, request: &Request<'_>, index: usize, out: &mut Items) {
        let mut push = |role: &str, parts: Vec<Value>| out.push(&json!({"role": role, "parts": parts}));
        match &request.prompt.messages[index] {
            Message::User(message) => push("user", user_parts(request, message)),
            Message::Assistant(reply) => push("model", model_parts(request, index, reply)),
            Message::Results(results) => {
                push("user", responses(request, index, results));
                if let Some(images) = request.images_of(results) {
                    push("user", user_parts(request, &images));
                }
            }
        }
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::GeminiDecoder)
    }
}

fn thinking_config(request: &Request<'_>, thinking: Thinking) -> Value {
    let budget = match (thinking, request.target.tuning.thinking_budget) {
        (Thinking::Disabled, _) => return json!({"thinkingBudget": 0}),
        (_, Some(budget)) => budget,
        _ if request.target.family.thinks_by_level => {
            return json!({"includeThoughts": true, "thinkingLevel": thinking.effort().to_uppercase()});
        }
        (Thinking::Low, _) => 1024,
        (Thinking::Medium, _) => 8192,
        (Thinking::High, _) => 24_576,
    };
    json!({"includeThoughts": true, "thinkingBudget": budget})
}

fn user_parts(request: &Request<'_>, message: &UserMessage) -> Vec<Value> {
    let (text, images) = request.said(message);
    let images = images
        .iter()
        .map(|image| json!({"inlineData": {"mimeType": image.media_type, "data": image.base64}}));
    images.chain([json!({"text": text})]).collect()
}

fn model_parts(request: &Request<'_>, index: usize, reply: &Reply) -> Vec<Value> {
    let mut is_first_call = true;
    let parts = reply.blocks.iter().filter_map(|block| {
        let mut signature = block.echoed(SIGNATURE).filter(|_| request.honours(index, reply)).cloned();
        let mut part = match &block.content {
            Content::Text(text) if signature.is_some() || !text.is_empty() => json!({"text": text}),
            Content::Reasoning(text) if signature.is_some() => json!({"text": text, "thought": true}),
            Content::Text(_) | Content::Reasoning(_) => return None,
            Content::Call(call) => {
                if std::mem::take(&mut is_first_call) {
                    signature.get_or_insert_with(|| UNSIGNED.into());
                }
                let mut function = json!({"name": call.name, "args": arguments(call)});
                set(&mut function, "id", own_id(request, reply, block));
                json!({"functionCall": function})
            }
        };
        set(&mut part, SIGNATURE, signature);
        Some(part)
    });
    parts.collect()
}

fn own_id(request: &Request<'_>, reply: &Reply, call: &Block) -> Option<Value> {
    call.echoed(CALL_ID).filter(|_| request.wrote(reply)).cloned()
}

fn responses(request: &Request<'_>, index: usize, results: &[ToolResult]) -> Vec<Value> {
    let Some(Message::Assistant(reply)) = request.prompt.messages[..index].last() else { return Vec::new() };
    let calls = reply.blocks.iter().filter(|block| matches!(block.content, Content::Call(_)));
    let parts = calls.zip(results).map(|(call, result)| {
        let key = if result.outcome == Outcome::Ok { "output" } else { "error" };
        let mut function = json!({"name": result.tool, "response": {key: request.returned(result).0}});
        set(&mut function, "id", own_id(request, reply, call));
        json!({"functionResponse": function})
    });
    parts.collect()
}
