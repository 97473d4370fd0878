//! Sentence vectors from a BERT encoder: the mean of its last layer, at length 1.

use std::fs;
use std::path::PathBuf;

use candle_core::{Device, Module, Tensor};
use candle_nn::ops::softmax_last_dim;
use candle_nn::{LayerNorm, Linear};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::json;
use tokenizers::{Tokenizer, TruncationParams};

use crate::error::{Error, Result};
use crate::events::Client;
use crate::fetch::{self, Checkpoint, WEIGHTS};
use crate::whisper::{CONFIG, TOKENIZER, Weights};

/// What a model's folder holds.
pub const FILES: [&str; 3] = [CONFIG, TOKENIZER, WEIGHTS];
/// Such models are trained on no longer texts.
const MOST_TOKENS: usize = 256;

#[derive(Deserialize)]
pub struct Texts {
    pub model: String,
    input: Vec<String>,
    dimensions: Option<usize>,
}

#[derive(Deserialize)]
pub struct Shape {
    num_hidden_layers: u8,
    num_attention_heads: std::num::NonZeroUsize,
    layer_norm_eps: f64,
}

impl Shape {
    pub fn parse(config: &str) -> Result<Self> {
        let kind: serde_json::Value = fetch::parse(CONFIG, config)?;
        if kind["model_type"] != "bert" || kind["hidden_act"] != "gelu" {
            return Err(Error::Unsupported(format!(
                "it is of the type {}, and embedding takes a BERT",
                kind["model_type"]
            )));
        }
        fetch::parse(CONFIG, config)
    }
}

pub struct Encoder {
    pub folder: PathBuf,
    tokenizer: Tokenizer,
    words: Tensor,
    /// With the first token type added.
    positions: Tensor,
    norm: LayerNorm,
    layers: Vec<Layer>,
    heads: usize,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    mixed: (Linear, LayerNorm),
    up: Linear,
    down: (Linear, LayerNorm),
}

impl Encoder {
    pub fn load(folder: PathBuf) -> Result<Self> {
        let text =
            |name| fs::read_to_string(folder.join(name)).map_err(Error::file("read", &folder.join(name)));
        let (shape, unusable) = (Shape::parse(&text(CONFIG)?)?, |error| Error::damaged(TOKENIZER, error));
        let mut tokenizer: Tokenizer = text(TOKENIZER)?.parse().map_err(unusable)?;
        let cut = TruncationParams { max_length: MOST_TOKENS, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(cut)).map_err(unusable)?;
        let file = Checkpoint::open(WEIGHTS, &folder.join(WEIGHTS))?;
        let (start, encoder) = (Weights::new(&file, "embeddings"), Weights::new(&file, "encoder.layer"));
        let layers = (0..shape.num_hidden_layers)
            .map(|number| Layer::load(&encoder.under(&number.to_string()), &shape));
        Ok(Self {
            words: start.get("word_embeddings.weight")?,
            positions: start
                .get("position_embeddings.weight")?
                .broadcast_add(&start.get("token_type_embeddings.weight")?.get(0)?)?,
            norm: norm(&start, &shape)?,
            layers: layers.collect::<Result<_>>()?,
            heads: shape.num_attention_heads.get(),
            tokenizer,
            folder,
        })
    }

    /// The `data` of an answer in OpenAI's shape. Each thread takes whole texts.
    pub fn answer(&self, texts: &Texts, client: &Client) -> Result<()> {
        let vectors = texts.input.par_iter().map(|text| self.embed(text)).collect::<Result<Vec<_>>>()?;
        let data = vectors.iter().enumerate().map(|(index, vector)| {
            json!({"index": index, "embedding": vector[..texts.dimensions.unwrap_or(usize::MAX).min(vector.len())]})
        });
        client.text(&json!(data.collect::<Vec<_>>()).to_string())
    }

    fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let encoded =
            self.tokenizer.encode(text, true).map_err(|error| Error::Inference(error.to_string()))?;
        let tokens = Tensor::new(encoded.get_ids(), &Device::Cpu)?;
        let start = (self.words.index_select(&tokens, 0)? + self.positions.narrow(0, 0, encoded.len())?)?;
        let last = self
            .layers
            .iter()
            .try_fold(self.norm.forward(&start)?, |state, layer| layer.forward(&state, self.heads))?;
        let mean = last.mean(0)?;
        Ok(mean.broadcast_div(&mean.sqr()?.sum_all()?.sqrt()?)?.to_vec1()?)
    }
}

fn norm(weights: &Weights, shape: &Shape) -> Result<LayerNorm> {
    Ok(LayerNorm::new(weights.get("LayerNorm.weight")?, weights.get("LayerNorm.bias")?, shape.layer_norm_eps))
}

impl Layer {
    fn load(own: &Weights, shape: &Shape) -> Result<Self> {
        let linear = |name| {
            Ok::<_, Error>(Linear::new(own.under(name).get("weight")?, Some(own.under(name).get("bias")?)))
        };
        Ok(Self {
            query: linear("attention.self.query")?,
            key: linear("attention.self.key")?,
            value: linear("attention.self.value")?,
            mixed: (linear("attention.output.dense")?, norm(&own.under("attention.output"), shape)?),
            up: linear("intermediate.dense")?,
            down: (linear("output.dense")?, norm(&own.under("output"), shape)?),
        })
    }

    fn forward(&self, input: &Tensor, heads: usize) -> candle_core::Result<Tensor> {
        let (length, width) = input.dims2()?;
        let by_head =
            |part: &Linear| part.forward(input)?.reshape((length, heads, ()))?.transpose(0, 1)?.contiguous();
        let scores =
            (by_head(&self.query)? / ((width / heads) as f64).sqrt())?.matmul(&by_head(&self.key)?.t()?)?;
        let mixed = softmax_last_dim(&scores)?
            .matmul(&by_head(&self.value)?)?
            .transpose(0, 1)?
            .reshape((length, width))?;
        let added = |(linear, norm): &(Linear, LayerNorm), new: &Tensor, old: &Tensor| {
            norm.forward(&(linear.forward(new)? + old)?)
        };
        let state = added(&self.mixed, &mixed, input)?;
        added(&self.down, &self.up.forward(&state)?.gelu_erf()?, &state)
    }
}
