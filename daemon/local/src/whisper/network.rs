//! Whisper's encoder, which hears a piece once, and its decoder, which takes a token at a time.

use std::num::NonZeroU8;

use candle_core::{Module, Tensor};
use candle_nn::{Conv1d, Conv1dConfig, LayerNorm};
use serde::Deserialize;
use serde_json::Value;

use super::CONFIG;
use super::layers::{Attention, FeedForward, Linear, Memory, Weights};
use crate::error::{Error, Result};
use crate::events::Client;
use crate::fetch::{self, Checkpoint};

#[derive(Deserialize)]
pub struct Shape {
    pub num_mel_bins: u8,
    encoder_layers: u8,
    decoder_layers: u8,
    encoder_attention_heads: NonZeroU8,
    decoder_attention_heads: NonZeroU8,
}

impl Shape {
    pub fn parse(config: &str) -> Result<Self> {
        if fetch::parse::<Value>(CONFIG, config)?["model_type"] != "whisper" {
            return Err(Error::Unsupported(
                "it is not a Whisper model; correct `transcription.model`".into(),
            ));
        }
        fetch::parse(CONFIG, config)
    }
}

pub struct Network {
    encoder: Encoder,
    decoder: Decoder,
}

impl Network {
    pub fn load(file: &Checkpoint, shape: &Shape) -> Result<Self> {
        Ok(Self {
            encoder: Encoder::load(&Weights::new(file, "model.encoder"), shape)?,
            decoder: Decoder::load(&Weights::new(file, "model.decoder"), shape)?,
        })
    }

    pub fn hear(&self, spectrogram: &Tensor, client: &Client) -> Result<Hearing<'_>> {
        let sound = self.encoder.forward(spectrogram, client)?;
        let caches = self.decoder.layers.iter().map(|layer| Ok((None, layer.sound.memorise(&sound)?)));
        Ok(Hearing { decoder: &self.decoder, caches: caches.collect::<Result<_>>()?, position: 0 })
    }
}

struct Encoder {
    convolutions: [Conv1d; 2],
    positions: Tensor,
    layers: Vec<(Attention, FeedForward)>,
    norm: LayerNorm,
}

impl Encoder {
    fn load(weights: &Weights, shape: &Shape) -> Result<Self> {
        let convolution = |name, stride| -> Result<_> {
            let (own, config) =
                (weights.under(name), Conv1dConfig { padding: 1, stride, ..Default::default() });
            Ok(Conv1d::new(own.get("weight")?, Some(own.get("bias")?), config))
        };
        let heads = shape.encoder_attention_heads.get().into();
        let layers = (0..shape.encoder_layers).map(|index| {
            let layer = weights.under(&format!("layers.{index}"));
            Ok((Attention::load(&layer, "self_attn", heads)?, FeedForward::load(&layer)?))
        });
        Ok(Self {
            convolutions: [convolution("conv1", 1)?, convolution("conv2", 2)?],
            positions: weights.get("embed_positions.weight")?,
            layers: layers.collect::<Result<_>>()?,
            norm: weights.norm("layer_norm")?,
        })
    }

    fn forward(&self, spectrogram: &Tensor, client: &Client) -> Result<Tensor> {
        let mut state = spectrogram.unsqueeze(0)?;
        for convolution in &self.convolutions {
            state = convolution.forward(&state)?.gelu_erf()?;
        }
        state = (state.squeeze(0)?.t()? + &self.positions)?;
        for (attention, feed_forward) in &self.layers {
            client.still_there()?;
            state = feed_forward.forward(&attention.reflect(&state, &mut None)?)?;
        }
        Ok(self.norm.forward(&state)?)
    }
}

struct Decoder {
    embedding: Tensor,
    positions: Tensor,
    layers: Vec<DecoderLayer>,
    norm: LayerNorm,
    output: Linear,
}

struct DecoderLayer {
    text: Attention,
    sound: Attention,
    feed_forward: FeedForward,
}

impl Decoder {
    fn load(weights: &Weights, shape: &Shape) -> Result<Self> {
        let heads = shape.decoder_attention_heads.get().into();
        let layers = (0..shape.decoder_layers).map(|index| {
            let layer = weights.under(&format!("layers.{index}"));
            Ok(DecoderLayer {
                text: Attention::load(&layer, "self_attn", heads)?,
                sound: Attention::load(&layer, "encoder_attn", heads)?,
                feed_forward: FeedForward::load(&layer)?,
            })
        });
        let embedding = weights.get("embed_tokens.weight")?;
        Ok(Self {
            output: Linear::new(&embedding, None)?,
            embedding,
            positions: weights.get("embed_positions.weight")?,
            layers: layers.collect::<Result<_>>()?,
            norm: weights.norm("layer_norm")?,
        })
    }
}

/// The decoder's state for one piece.
pub struct Hearing<'a> {
    decoder: &'a Decoder,
    /// For each layer, the text so far and the sound.
    caches: Vec<(Option<Memory>, Memory)>,
    position: usize,
}

impl Hearing<'_> {
    pub fn has_room(&self) -> bool {
        self.decoder.positions.dim(0).is_ok_and(|room| self.position < room)
    }

    /// The scores of the token after this one. With one token at a time, no mask is needed.
    pub fn feed(&mut self, token: u32) -> Result<Vec<f32>> {
        let Decoder { embedding, positions, layers, norm, output } = self.decoder;
        let mut state = (embedding.narrow(0, token as usize, 1)? + positions.narrow(0, self.position, 1)?)?;
        self.position += 1;
        for (layer, (text, sound)) in layers.iter().zip(&mut self.caches) {
            state = layer.text.reflect(&state, text)?;
            state = layer.feed_forward.forward(&layer.sound.consult(&state, sound)?)?;
        }
        Ok(output.forward(&norm.forward(&state)?)?.squeeze(0)?.to_vec1()?)
    }
}
