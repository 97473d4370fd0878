use odek_settings::Section;
use serde::Deserialize;

use crate::target::first;
use crate::vendors::LOCAL;

/// How speech becomes text. A project may set none of it: it decides where a voice is sent.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct SpeechSettings {
    transcription: Transcription,
}

/// An empty string counts as unset.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Transcription {
    provider: String,
    model: String,
    language: String,
    auto_transcribe: Option<bool>,
}

impl Section for SpeechSettings {}

impl SpeechSettings {
    /// Whether voice notes are transcribed as they arrive.
    pub fn is_on(&self) -> bool {
        self.transcription.auto_transcribe.unwrap_or(true)
    }

    pub(super) fn provider(&self) -> &str {
        first([&self.transcription.provider]).unwrap_or(LOCAL)
    }

    pub(super) fn model(&self) -> &str {
        &self.transcription.model
    }

    /// The code without its region, which no model takes. `None` has the language detected.
    pub(super) fn language(&self) -> Option<String> {
        let code = first([&self.transcription.language])?.split(['-', '_']).next()?;
        Some(code.to_ascii_lowercase()).filter(|code| code != "auto")
    }
}
