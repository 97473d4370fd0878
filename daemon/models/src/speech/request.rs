//! One request for a transcript, as the worker or a provider takes it.

use std::path::Path;

use bytes::Bytes;
use reqwest::multipart::{Form, Part};

use crate::credentials::Key;
use crate::error::Fault;
use crate::exchange::{fetch_within, worker_text};
use crate::link::Link;

/// The models that take a list of `languages` in place of one `language`.
const TAKES_LANGUAGES: &str = "gpt-transcribe";

pub(super) struct Recording<'a> {
    pub model: &'a str,
    /// What a model's path is relative to.
    pub directory: &'a Path,
    pub language: Option<String>,
    pub file_name: &'a str,
    pub audio: Bytes,
}

impl Recording<'_> {
    pub async fn send(&self, link: &Link, key: Option<&Key>) -> Result<String, Fault> {
        let client = link.client().await?;
        if link.target.is_local() {
            let mut url = link.target.url("/speech");
            url.query_pairs_mut()
                .append_pair("model", &whisper_model(self.model, self.directory))
                .append_pair("language", self.language.as_deref().unwrap_or(""));
            return worker_text(client.post(url).body(self.audio.clone()), link.patience.for_content()).await;
        }
        let post = link.signed(client.post(link.target.url("/audio/transcriptions")), key);
        let body = fetch_within(post.multipart(self.form()), link.patience.for_request()).await?;
        let text = body["text"].as_str().ok_or_else(|| Fault::malformed(body.to_string().as_bytes()))?;
        Ok(text.trim().into())
    }

    fn form(&self) -> Form {
        let mut form = Form::new().text("model", self.model.to_owned());
        if let Some(language) = &self.language {
            let field = if self.model.starts_with(TAKES_LANGUAGES) { "languages[]" } else { "language" };
            form = form.text(field, language.clone());
        }
        let file = Part::stream_with_length(self.audio.clone(), self.audio.len() as u64);
        form.part("file", file.file_name(self.upload_name()))
    }

    /// Providers go by the ending, and know Ogg by only one of its endings. The rest of the name is
    /// none of their business.
    fn upload_name(&self) -> String {
        let ending = self.file_name.rsplit_once('.').map_or("", |(_, ending)| ending).to_ascii_lowercase();
        let is_plain = !ending.is_empty() && ending.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_ogg = self.audio.starts_with(b"OggS") || matches!(&*ending, "oga" | "opus");
        format!("audio.{}", if is_plain && !is_ogg { &ending } else { "ogg" })
    }
}

/// A folder's whole path, since the worker has its own directory, or a repository on the hub.
pub(super) fn whisper_model(model: &str, directory: &Path) -> String {
    if model.starts_with(['/', '.']) {
        directory.join(model).display().to_string()
    } else if model.contains('/') {
        model.into()
    } else {
        format!("openai/whisper-{}", model.trim_start_matches("whisper-"))
    }
}
