//! Whisper's vocabulary: its control tokens, its languages and its text.

use std::collections::BTreeMap;

use serde::Deserialize;
use tokenizers::Tokenizer;

use super::{GENERATION, TOKENIZER};
use crate::error::{Error, Result};
use crate::fetch;

/// A model that knows only English has neither languages nor tasks.
#[derive(Deserialize)]
pub struct Controls {
    #[serde(rename = "decoder_start_token_id")]
    pub start: u32,
    /// The text tokens come before it, and all other control tokens after.
    #[serde(rename = "eos_token_id")]
    pub end: u32,
    #[serde(rename = "no_timestamps_token_id")]
    no_timestamps: u32,
    #[serde(default, rename = "lang_to_id")]
    pub languages: BTreeMap<String, u32>,
    #[serde(default, rename = "task_to_id")]
    tasks: BTreeMap<String, u32>,
    /// The marks with which subtitles describe sounds and speakers.
    #[serde(default, rename = "suppress_tokens")]
    pub suppressed: Vec<u32>,
}

impl Controls {
    /// Its name differs between models, but its place does not.
    pub fn no_speech(&self) -> u32 {
        self.no_timestamps.saturating_sub(1)
    }

    /// What follows `start` to ask for plain text.
    pub fn prompt(&self, language: Option<u32>) -> impl Iterator<Item = u32> {
        [language, self.tasks.get("transcribe").copied(), Some(self.no_timestamps)].into_iter().flatten()
    }
}

pub struct Tokens {
    pub controls: Controls,
    tokenizer: Tokenizer,
}

impl Tokens {
    pub fn parse(generation: &str, tokenizer: &str) -> Result<Self> {
        Ok(Self {
            controls: fetch::parse(GENERATION, generation)?,
            tokenizer: fetch::parse(TOKENIZER, tokenizer)?,
        })
    }

    /// `None` leaves the language to the model.
    pub fn language(&self, code: &str) -> Result<Option<u32>> {
        let languages = &self.controls.languages;
        match languages.get(&format!("<|{code}|>")) {
            None if code.is_empty() || (code == "en" && languages.is_empty()) => Ok(None),
            None => Err(Error::Language(code.into())),
            known => Ok(known.copied()),
        }
    }

    pub fn text(&self, tokens: &[u32]) -> Result<String> {
        let text = self.tokenizer.decode(tokens, true).map_err(|error| Error::damaged(TOKENIZER, error))?;
        Ok(text.trim().into())
    }
}
