//! Cuts a recording, at its pauses, into pieces that Whisper can hear at once.

use std::iter;
use std::ops::Range;

use crate::audio::RATE;

pub const LONGEST: usize = 30 * RATE;
/// Longer than the gaps within a word.
const PAUSE: usize = RATE / 5;
/// A mean power of -60 dB.
const SILENCE: f32 = 1e-6;

pub fn split(mut rest: &[f32]) -> impl Iterator<Item = &[f32]> {
    iter::from_fn(move || {
        // No scrap is left for the end, since Whisper needs some context.
        let latest = LONGEST.min(rest.len().saturating_sub(2 * RATE));
        let cut = if rest.len() > LONGEST { quietest(rest, LONGEST * 2 / 3..latest) } else { rest.len() };
        rest.split_off(..cut).filter(|piece| !piece.is_empty())
    })
}

pub fn halve(piece: &[f32]) -> (&[f32], &[f32]) {
    piece.split_at(quietest(piece, piece.len() / 3..piece.len() * 2 / 3))
}

pub fn is_silent(piece: &[f32]) -> bool {
    piece.chunks(PAUSE).all(|stretch| power(stretch) < SILENCE)
}

/// The middle of the quietest stretch within `range`.
fn quietest(samples: &[f32], range: Range<usize>) -> usize {
    let starts = (range.start..range.end.saturating_sub(PAUSE)).step_by(PAUSE / 4);
    let stretches = starts.map(|start| (start + PAUSE / 2, power(&samples[start..start + PAUSE])));
    stretches.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(range.end, |(middle, _)| middle)
}

fn power(stretch: &[f32]) -> f32 {
    stretch.iter().map(|sample| sample * sample).sum::<f32>() / stretch.len() as f32
}
