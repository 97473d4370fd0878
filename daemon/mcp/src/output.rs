//! What a tool returned, for the model.

use base64::prelude::{BASE64_STANDARD, Engine};
use odek_core::Image;
use odek_tools::{Context, Output};
use serde_json::Value;

use crate::envelope;
use crate::settings::ServerSettings;

const MOST_IMAGES: usize = 4;
const MOST_IMAGE_CHARACTERS: usize = 5 << 20;

pub(crate) async fn output(
    result: &Value,
    tool: &str,
    settings: &ServerSettings,
    context: &Context,
) -> Output {
    let (texts, images) = parts(result, tool);
    let (text, failed, images) = match envelope::unwrap_all(texts, &settings.artifact_roots).await {
        Ok(texts) => (texts.join("\n"), result["isError"] == true, images),
        Err(error) => (format!("The server's result was refused: {error}"), true, Vec::new()),
    };
    Output { text: fitted(text, settings.max_result_chars.get(), context), failed, images }
}

fn parts(result: &Value, tool: &str) -> (Vec<String>, Vec<Image>) {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in result["content"].as_array().into_iter().flatten() {
        match image(block, tool).filter(|_| images.len() < MOST_IMAGES) {
            Some(image) => images.push(image),
            None => texts.push(text(block)),
        }
    }
    let is_new = |data: &&Value| {
        !texts.iter().any(|text| serde_json::from_str::<Value>(text).is_ok_and(|said| said == **data))
    };
    texts.extend(result.get("structuredContent").filter(is_new).map(Value::to_string));
    (texts, images)
}

fn fitted(mut text: String, most_characters: usize, context: &Context) -> String {
    // Before it is cut, or half a key could stay.
    context.redactor.redact_in_place(&mut text);
    if let Some((end, _)) = text.char_indices().nth(most_characters) {
        text.replace_range(end.., "\n[Cut at the server's `max_result_chars`.]");
    }
    if text.trim().is_empty() { "(no text)".into() } else { text }
}

fn text(block: &Value) -> String {
    let field = |name: &str| block[name].as_str().or(block["resource"][name].as_str());
    match (field("text"), field("uri")) {
        (Some(text), _) => text.into(),
        (None, Some(uri)) => format!("[Resource: {uri}]"),
        (None, None) => format!("[Left out: {}]", field("mimeType").unwrap_or("content of an unknown kind")),
    }
}

/// A provider would refuse the whole request over one that is not what it claims to be.
fn image(block: &Value, tool: &str) -> Option<Image> {
    let base64 = block["data"]
        .as_str()
        .filter(|data| block["type"] == "image" && data.len() <= MOST_IMAGE_CHARACTERS)?;
    let bytes = BASE64_STANDARD.decode(base64).ok().filter(|bytes| Image::is_whole(bytes))?;
    let media_type = Image::media_type(&bytes)?;
    Some(Image { name: format!("from {tool}"), media_type: media_type.into(), base64: base64.into() })
}
