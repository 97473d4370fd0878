//! Speech to text, by the built-in Whisper or by a provider.

mod request;
mod settings;
#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::error::Fault;
use crate::link::{Link, Transport};
use crate::refusal::Cause;
use crate::survey::ANY_MODEL;
use crate::target::{Choice, first};
use crate::{Models, Setting, SetupError};
use request::Recording;
pub use settings::SpeechSettings;

/// What providers take, and less than the worker does.
const MAX_MEGABYTES: usize = 25;
/// Somebody is waiting for the answer, so an outage is not sat out.
const ATTEMPTS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum SpeechError {
    #[error("cannot transcribe the recording: the file is empty; record it again")]
    Empty,
    #[error("cannot transcribe the recording: it is over the limit of {MAX_MEGABYTES} MB; send it in parts")]
    TooLarge,
    #[error("cannot transcribe with `transcription.provider`: {0}")]
    Setup(#[from] SetupError),
    #[error("cannot transcribe with `{0}`: it has no default speech model; set `transcription.model`")]
    NoModel(String),
    #[error("cannot transcribe the recording with {model}: {why}")]
    Failed { model: String, why: String },
}

impl Models {
    /// What is said in an audio file, or an empty text if nothing is.
    pub async fn transcribe(
        &self,
        setting: Setting<'_>,
        speech: &SpeechSettings,
        file_name: &str,
        audio: Vec<u8>,
    ) -> Result<String, SpeechError> {
        if audio.is_empty() {
            return Err(SpeechError::Empty);
        } else if audio.len() > MAX_MEGABYTES * 1_000_000 {
            return Err(SpeechError::TooLarge);
        }
        let provider = speech.provider();
        let is_selected = self.selected_provider(setting).is_ok_and(|selected| selected == provider);
        let link = self.link(setting, Choice { provider, model: ANY_MODEL, is_selected })?;
        let model = first([speech.model(), link.target.vendor.speech_model])
            .ok_or_else(|| SpeechError::NoModel(provider.into()))?;
        let recording = Recording {
            model,
            directory: setting.directory,
            language: speech.language(),
            file_name,
            audio: audio.into(),
        };
        persist(&link, &recording).await.map_err(|fault| SpeechError::Failed {
            model: format!("{provider} model `{model}`"),
            why: explain(&fault, link.target.is_local()),
        })
    }
}

async fn persist(link: &Link, recording: &Recording<'_>) -> Result<String, Fault> {
    let mut attempts = 0;
    loop {
        let key = link.credential.key().await?;
        let fault = match recording.send(link, key.as_ref()).await {
            Ok(text) => return Ok(text),
            Err(fault) => key.iter().fold(fault, |fault, key| fault.without(&key.secret)),
        };
        attempts += 1;
        let is_remedied = match (&fault, &link.transport, &key) {
            // It went idle just as it was needed; the next attempt starts another.
            (Fault::Unreachable { .. }, Transport::Local(worker, _), _) => {
                worker.forget().await;
                true
            }
            (_, Transport::Local(..), _) => return Err(fault),
            (Fault::Refused(refusal), _, Some(key)) => link.credential.recover(key, refusal).await.is_some(),
            _ => false,
        };
        let pause =
            if is_remedied { Duration::ZERO } else { fault.retry_after().unwrap_or(PAUSE * attempts) };
        let allowed = if is_remedied { ATTEMPTS } else { ATTEMPTS.min(fault.attempts()) };
        if attempts >= allowed || pause > LONGEST_PAUSE {
            return Err(fault);
        }
        tokio::time::sleep(pause).await;
    }
}

fn explain(fault: &Fault, is_local: bool) -> String {
    let fix = match (fault, fault.cause()) {
        // The worker's own messages say what to do.
        (Fault::Refused(refusal), _) if is_local => return refusal.message.clone(),
        (Fault::Worker(_) | Fault::Credential(_), _) => return format!("it {fault}"),
        (_, Cause::Account) => "check the provider's key and account",
        (_, Cause::Passing) => "try again later",
        (_, Cause::Request | Cause::Overflow(_)) => "check the file and the `transcription` settings",
    };
    format!("it {}; {fix}", fault.to_string().trim_end_matches('.'))
}
