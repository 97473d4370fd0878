//! The layers that Whisper's encoder and decoder share. A sequence is (positions, width).

use candle_core::{DType, Module, Tensor};
use candle_nn::LayerNorm;
use candle_nn::ops::softmax_last_dim;
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::fetch::{Checkpoint, WEIGHTS};

const NORM_EPSILON: f64 = 1e-5;

/// The tensors whose names start alike.
pub struct Weights<'a> {
    file: &'a Checkpoint<'a>,
    prefix: String,
}

impl<'a> Weights<'a> {
    pub fn new(file: &'a Checkpoint<'a>, prefix: &str) -> Self {
        Self { file, prefix: prefix.into() }
    }

    pub fn under(&self, name: &str) -> Self {
        Self { file: self.file, prefix: format!("{}.{name}", self.prefix) }
    }

    pub fn optional(&self, name: &str) -> Result<Option<Tensor>> {
        let info = self.file.header.info(&self.under(name).prefix);
        info.map(|info| Ok(self.file.read(info)?.to_dtype(DType::F32)?)).transpose()
    }

    pub fn get(&self, name: &str) -> Result<Tensor> {
        let missing = || Error::Unsupported(format!("its {WEIGHTS} has no {}.{name}", self.prefix));
        self.optional(name)?.ok_or_else(missing)
    }

    pub fn norm(&self, name: &str) -> Result<LayerNorm> {
        let own = self.under(name);
        Ok(LayerNorm::new(own.get("weight")?, own.get("bias")?, NORM_EPSILON))
    }

    fn linear(&self, name: &str) -> Result<Linear> {
        let own = self.under(name);
        Linear::new(&own.get("weight")?, own.optional("bias")?)
    }
}

/// A matrix product, shared out among the threads.
pub struct Linear {
    bands: Vec<candle_nn::Linear>,
}

impl Linear {
    pub fn new(weight: &Tensor, bias: Option<Tensor>) -> Result<Self> {
        let count = rayon::current_num_threads();
        let mut biases = bias.map(|bias| bias.chunk(count, 0)).transpose()?.into_iter().flatten();
        let bands = weight.chunk(count, 0)?.into_iter();
        Ok(Self { bands: bands.map(|band| candle_nn::Linear::new(band, biases.next())).collect() })
    }

    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        self.forward_then(input, Ok)
    }

    fn forward_then(
        &self,
        input: &Tensor,
        finish: fn(Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<Tensor> {
        side_by_side(self.bands.par_iter().map(|band| finish(band.forward(input)?)))
    }
}

fn side_by_side(parts: impl ParallelIterator<Item = candle_core::Result<Tensor>>) -> Result<Tensor> {
    Ok(Tensor::cat(&parts.collect::<candle_core::Result<Vec<_>>>()?, 1)?)
}

/// The keys and values of what is attended to.
pub struct Memory {
    keys: Tensor,
    values: Tensor,
}

pub struct Attention {
    norm: LayerNorm,
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    heads: usize,
}

impl Attention {
    pub fn load(layer: &Weights, name: &str, heads: usize) -> Result<Self> {
        let own = layer.under(name);
        Ok(Self {
            norm: layer.norm(&format!("{name}_layer_norm"))?,
            query: own.linear("q_proj")?,
            key: own.linear("k_proj")?,
            value: own.linear("v_proj")?,
            output: own.linear("out_proj")?,
            heads,
        })
    }

    pub fn memorise(&self, source: &Tensor) -> Result<Memory> {
        Ok(Memory { keys: self.key.forward(source)?, values: self.value.forward(source)? })
    }

    /// Attends to the input itself and to all that is in `past`, to which the input is added.
    pub fn reflect(&self, input: &Tensor, past: &mut Option<Memory>) -> Result<Tensor> {
        let normed = self.norm.forward(input)?;
        let mut memory = self.memorise(&normed)?;
        if let Some(Memory { keys, values }) = past.take() {
            memory.keys = Tensor::cat(&[keys, memory.keys], 0)?;
            memory.values = Tensor::cat(&[values, memory.values], 0)?;
        }
        Ok((input + self.mix(&normed, past.insert(memory))?)?)
    }

    pub fn consult(&self, input: &Tensor, memory: &Memory) -> Result<Tensor> {
        Ok((input + self.mix(&self.norm.forward(input)?, memory)?)?)
    }

    fn mix(&self, normed: &Tensor, memory: &Memory) -> Result<Tensor> {
        let size = normed.dim(1)? / self.heads;
        let queries = (self.query.forward(normed)? / (size as f64).sqrt())?;
        let heads = (0..self.heads).into_par_iter().map(|head| {
            let own = |all: &Tensor| all.narrow(1, head * size, size);
            let scores = own(&queries)?.matmul(&own(&memory.keys)?.t()?)?;
            softmax_last_dim(&scores)?.matmul(&own(&memory.values)?)
        });
        self.output.forward(&side_by_side(heads)?)
    }
}

pub struct FeedForward {
    norm: LayerNorm,
    up: Linear,
    down: Linear,
}

impl FeedForward {
    pub fn load(layer: &Weights) -> Result<Self> {
        Ok(Self {
            norm: layer.norm("final_layer_norm")?,
            up: layer.linear("fc1")?,
            down: layer.linear("fc2")?,
        })
    }

    pub fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let wide = self.up.forward_then(&self.norm.forward(input)?, |band| band.gelu_erf())?;
        Ok((input + self.down.forward(&wide)?)?)
    }
}
