//! Turns an audio file into the one channel of samples that Whisper hears.

mod formats;
mod opus;
#[cfg(test)]
mod tests;

use std::panic::catch_unwind;

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Fft, FixedSync, Resampler};

/// Samples a second.
pub const RATE: usize = 16_000;
const MAX_MINUTES: usize = 15;
const RESAMPLED_AT_ONCE: usize = 1024;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum AudioError {
    #[error("the file holds no sound; record it again")]
    Empty,
    #[error("the file is not Ogg Opus, WAV, MP3 or M4A audio; convert it to one of these")]
    Unknown,
    #[error("the audio is cut short or damaged ({0}); send it again")]
    Damaged(String),
    #[error("the audio is longer than the limit of {MAX_MINUTES} minutes; send it in parts")]
    TooLong,
}

/// The format is told from the bytes, since a file's name may say anything.
pub fn decode(file: &[u8]) -> Result<Vec<f32>, AudioError> {
    let read = || match file {
        [] => Err(AudioError::Empty),
        _ if opus::is_opus(file) => opus::decode(file)?.resampled(),
        _ => formats::decode(file)?.resampled(),
    };
    // The file is outside input, and the libraries that read it can panic.
    catch_unwind(read).unwrap_or_else(|_| Err(damaged("reading it failed unexpectedly")))
}

fn damaged(cause: impl ToString) -> AudioError {
    AudioError::Damaged(cause.to_string())
}

/// One channel, as it is decoded.
struct Sound {
    rate: usize,
    samples: Vec<f32>,
}

impl Sound {
    fn new(rate: usize) -> Result<Self, AudioError> {
        match rate {
            4_000..=192_000 => Ok(Self { rate, samples: Vec::new() }),
            _ => Err(damaged(format!("it claims {rate} samples a second"))),
        }
    }

    /// Checks the length as it grows: a small file can unpack to hours.
    fn extend(&mut self, interleaved: &[f32], channels: usize) -> Result<(), AudioError> {
        let mix = |frame: &[f32]| frame.iter().sum::<f32>() / channels as f32;
        let tame = |sample: f32| if sample.is_nan() { 0.0 } else { sample.clamp(-1.0, 1.0) };
        self.samples.extend(interleaved.chunks_exact(channels.max(1)).map(mix).map(tame));
        if self.samples.len() > MAX_MINUTES * 60 * self.rate { Err(AudioError::TooLong) } else { Ok(()) }
    }

    fn resampled(self) -> Result<Vec<f32>, AudioError> {
        let length = self.samples.len();
        if length == 0 {
            return Err(AudioError::Empty);
        } else if self.rate == RATE {
            return Ok(self.samples);
        }
        let input = InterleavedSlice::new(&self.samples, 1, length).map_err(damaged)?;
        let mut resampler =
            Fft::<f32>::new(self.rate, RATE, RESAMPLED_AT_ONCE, 1, FixedSync::Input).map_err(damaged)?;
        Ok(resampler.process_all(&input, length, None).map_err(damaged)?.take_data())
    }
}
