//! The log-mel spectrogram that Whisper was trained on.

use std::f32::consts::PI;
use std::sync::Arc;

use candle_core::{Device, Error, Result, Tensor};
use realfft::{RealFftPlanner, RealToComplex};

use super::pieces::LONGEST;
use crate::audio::RATE;

const SPAN: usize = 400;
const HOP: usize = 160;
const BINS: usize = SPAN / 2 + 1;
const FRAMES: usize = LONGEST / HOP;
/// Powers of ten below the loudest value that are told apart.
const RANGE: f32 = 8.0;

/// Slaney's scale is linear up to a knee, and logarithmic above it.
const KNEE_HERTZ: f32 = 1000.0;
const KNEE_MELS: f32 = 15.0;
const LOG_STEP: f32 = 0.068_751_78;

pub struct Mel {
    fft: Arc<dyn RealToComplex<f32>>,
    hann: Vec<f32>,
    /// (bands, `BINS`)
    filters: Tensor,
}

impl Mel {
    pub fn new(bands: usize) -> Result<Self> {
        Ok(Self {
            fft: RealFftPlanner::new().plan_fft_forward(SPAN),
            hann: (0..SPAN).map(|index| (PI * index as f32 / SPAN as f32).sin().powi(2)).collect(),
            filters: Tensor::from_vec(filters(bands), (bands, BINS), &Device::Cpu)?,
        })
    }

    /// (bands, `FRAMES`), with silence after the piece.
    pub fn spectrogram(&self, piece: &[f32]) -> Result<Tensor> {
        let levels = self.filters.matmul(&self.power(piece)?.t()?)?.maximum(1e-10)?.log()?;
        let levels = (levels / std::f64::consts::LN_10)?;
        let floor = levels.max_all()?.to_scalar::<f32>()? - RANGE;
        levels.maximum(floor)?.affine(0.25, 1.0)
    }

    fn power(&self, piece: &[f32]) -> Result<Tensor> {
        let mut power = vec![0.0; FRAMES * BINS];
        let (mut frame, mut spectrum) = (self.fft.make_input_vec(), self.fft.make_output_vec());
        let centres = (0..piece.len() + SPAN / 2).step_by(HOP);
        for (row, centre) in power.chunks_exact_mut(BINS).zip(centres) {
            for (offset, (value, weight)) in frame.iter_mut().zip(&self.hann).enumerate() {
                // What lies before the start is its mirror image.
                *value = weight * piece.get((centre + offset).abs_diff(SPAN / 2)).unwrap_or(&0.0);
            }
            self.fft.process(&mut frame, &mut spectrum).map_err(Error::wrap)?;
            row.iter_mut().zip(&spectrum).for_each(|(power, bin)| *power = bin.norm_sqr());
        }
        Tensor::from_vec(power, (FRAMES, BINS), &Device::Cpu)
    }
}

/// Triangles of equal area, evenly spaced in mels.
fn filters(bands: usize) -> Vec<f32> {
    let top = KNEE_MELS + (RATE as f32 / 2.0 / KNEE_HERTZ).ln() / LOG_STEP;
    let edge = |index: usize| match top * index as f32 / (bands + 1) as f32 {
        mels if mels < KNEE_MELS => KNEE_HERTZ * mels / KNEE_MELS,
        mels => KNEE_HERTZ * ((mels - KNEE_MELS) * LOG_STEP).exp(),
    };
    let weight = |band: usize, bin: usize| {
        let (low, peak, high) = (edge(band), edge(band + 1), edge(band + 2));
        let hertz = (bin * RATE) as f32 / SPAN as f32;
        let height = f32::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
        height.max(0.0) * 2.0 / (high - low)
    };
    (0..bands * BINS).map(|index| weight(index / BINS, index % BINS)).collect()
}
