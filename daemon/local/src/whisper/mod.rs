//! Speech to text with Whisper.
//!
//! A recording is cut at its pauses (`pieces`). Each piece becomes a spectrogram (`mel`), which
//! the `network` hears and answers token by token (`writer`).

mod layers;
mod mel;
mod network;
mod pieces;
#[cfg(test)]
mod tests;
mod tokens;
mod writer;

use std::fs;
use std::path::PathBuf;

use axum::body::Bytes;

use crate::error::{Error, Result};
use crate::events::Client;
use crate::fetch::{Checkpoint, WEIGHTS};
use crate::model::LOADING;
pub use layers::Weights;
use mel::Mel;
use network::Network;
pub use network::Shape;
use tokens::Tokens;
use writer::Writer;

pub const CONFIG: &str = "config.json";
const GENERATION: &str = "generation_config.json";
pub const TOKENIZER: &str = "tokenizer.json";
/// What a model's folder holds.
pub const FILES: [&str; 4] = [CONFIG, GENERATION, TOKENIZER, WEIGHTS];

/// A request for a transcript.
pub struct Recording {
    pub model: String,
    /// Empty to have it detected.
    pub language: String,
    pub audio: Bytes,
}

impl Recording {
    pub fn parse(query: &str, audio: Bytes) -> Result<Self> {
        let field = |wanted| {
            let found = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == wanted);
            found.map(|(_, value)| value.into_owned())
        };
        let model = field("model").ok_or_else(|| Error::Request("the query names no model".into()))?;
        Ok(Self { model, language: field("language").unwrap_or_default(), audio })
    }
}

pub struct Whisper {
    pub folder: PathBuf,
    mel: Mel,
    network: Network,
    tokens: Tokens,
}

impl Whisper {
    pub fn load(folder: PathBuf, client: &Client) -> Result<Self> {
        client.progress(LOADING, 0, 1)?;
        let text = |name| {
            let path = folder.join(name);
            fs::read_to_string(&path).map_err(Error::file("read", &path))
        };
        let shape = Shape::parse(&text(CONFIG)?)?;
        let tokens = Tokens::parse(&text(GENERATION)?, &text(TOKENIZER)?)?;
        let network = Network::load(&Checkpoint::open(WEIGHTS, &folder.join(WEIGHTS))?, &shape)?;
        Ok(Self { mel: Mel::new(shape.num_mel_bins.into())?, folder, network, tokens })
    }

    /// Empty if nothing is said.
    pub fn transcribe(&self, samples: &[f32], language: &str, client: &Client) -> Result<String> {
        let mut writer = Writer::new(self, self.tokens.language(language)?, client);
        let (mut written, mut done) = (Vec::new(), 0);
        for piece in pieces::split(samples) {
            client.progress("Transcribing", done, samples.len() as u64)?;
            written.extend(writer.write(piece)?);
            done += piece.len() as u64;
        }
        self.tokens.text(&written)
    }
}
