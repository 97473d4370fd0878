//! Writes down one piece after another, and keeps Whisper from inventing text or repeating itself.

use super::network::Hearing;
use super::{Whisper, pieces};
use crate::audio::RATE;
use crate::error::Result;
use crate::events::Client;

/// Above this chance of there being no speech, a text that is also unlikely or endless is dropped.
const DOUBTFUL: f32 = 0.6;
/// The mean log-probability of its tokens.
const UNLIKELY: f32 = -1.0;
/// A loop is at least this many copies of a phrase, which fill at least this many tokens.
const LOOP_COPIES: usize = 4;
const LOOP_TOKENS: usize = 32;
const SHORTEST_TO_HALVE: usize = 8 * RATE;

pub struct Writer<'a> {
    whisper: &'a Whisper,
    /// Once it is set or speech has shown it, it holds for the rest of the recording.
    language: Option<u32>,
    client: &'a Client,
}

#[derive(Default)]
struct Draft {
    tokens: Vec<u32>,
    mean_log_probability: f32,
    /// False if it looped, or ran out of room.
    has_ended: bool,
}

impl<'a> Writer<'a> {
    pub fn new(whisper: &'a Whisper, language: Option<u32>, client: &'a Client) -> Self {
        Self { whisper, language, client }
    }

    pub fn write(&mut self, piece: &[f32]) -> Result<Vec<u32>> {
        if pieces::is_silent(piece) {
            return Ok(Vec::new());
        }
        let draft = self.listen(piece)?;
        if draft.has_ended || piece.len() < SHORTEST_TO_HALVE {
            return Ok(draft.tokens);
        }
        // What follows a loop is lost, and shorter pieces seldom fall into the same one.
        let (first, second) = pieces::halve(piece);
        Ok([self.write(first)?, self.write(second)?].concat())
    }

    /// The draft has no tokens if the piece seems to hold no speech.
    fn listen(&mut self, piece: &[f32]) -> Result<Draft> {
        let Whisper { mel, network, tokens, .. } = self.whisper;
        let controls = &tokens.controls;
        let mut hearing = network.hear(&mel.spectrogram(piece)?, self.client)?;
        let mut scores = hearing.feed(controls.start)?;
        let no_speech = log_probability(&scores, controls.no_speech()).exp();
        let language = self.language.or_else(|| best(&scores, controls.languages.values().copied()));
        for token in controls.prompt(language) {
            scores = hearing.feed(token)?;
        }
        let draft = self.draft(&mut hearing, scores)?;
        if no_speech > DOUBTFUL && (draft.mean_log_probability < UNLIKELY || !draft.has_ended) {
            return Ok(Draft { tokens: Vec::new(), ..draft });
        }
        self.language = language;
        Ok(draft)
    }

    /// Takes the likeliest token each time, so that a recording always gives the same text.
    fn draft(&self, hearing: &mut Hearing, mut scores: Vec<f32>) -> Result<Draft> {
        let controls = &self.whisper.tokens.controls;
        let (mut draft, mut sum) = (Draft::default(), 0.0);
        loop {
            self.client.still_there()?;
            scores.truncate(controls.end as usize + 1);
            for token in &controls.suppressed {
                scores.get_mut(*token as usize).into_iter().for_each(|score| *score = f32::NEG_INFINITY);
            }
            let token = best(&scores, 0..=controls.end).unwrap_or(controls.end);
            sum += log_probability(&scores, token);
            draft.mean_log_probability = sum / (draft.tokens.len() + 1) as f32;
            if token == controls.end {
                return Ok(Draft { has_ended: true, ..draft });
            }
            draft.tokens.push(token);
            if cut_loop(&mut draft.tokens) || !hearing.has_room() {
                return Ok(draft);
            }
            scores = hearing.feed(token)?;
        }
    }
}

/// If the tokens end in a loop, leaves one copy of its phrase and says so.
pub fn cut_loop(tokens: &mut Vec<u32>) -> bool {
    let looped = (1..=tokens.len() / LOOP_COPIES).find_map(|period| {
        let start = tokens.len().checked_sub(LOOP_TOKENS.max(period * LOOP_COPIES))?;
        (tokens[start + period..] == tokens[start..tokens.len() - period]).then_some(start + period)
    });
    looped.inspect(|kept| tokens.truncate(*kept)).is_some()
}

fn score(scores: &[f32], token: u32) -> f32 {
    scores.get(token as usize).copied().unwrap_or(f32::NEG_INFINITY)
}

fn best(scores: &[f32], among: impl Iterator<Item = u32>) -> Option<u32> {
    among.max_by(|a, b| score(scores, *a).total_cmp(&score(scores, *b)))
}

fn log_probability(scores: &[f32], token: u32) -> f32 {
    let top = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    score(scores, token) - top - scores.iter().map(|score| (score - top).exp()).sum::<f32>().ln()
}
