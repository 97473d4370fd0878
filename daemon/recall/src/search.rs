//! A search of some shelves, by words and, with an embedding model, by meaning too.

use std::sync::Arc;

use odek_models::Embedder;
use serde::Serialize;

use crate::index::Meaning;
use crate::{Hit, Recall, RecallError, blocking};

pub const MOST_HITS: usize = 200;
const BATCH: usize = 32;
/// A search makes at most this many of the vectors that are missing, so that it stays quick.
const MOST_CAUGHT_UP: usize = 256;
const EMBEDDED_QUERY_BYTES: usize = 2000;

/// Takes a label, how much is done, and how much there is.
pub type Progress = Arc<dyn Fn(&str, usize, usize) + Send + Sync>;

#[derive(Clone)]
pub struct Query {
    pub text: String,
    pub limit: usize,
    pub embedder: Option<Arc<Embedder>>,
}

#[derive(Default, Serialize)]
pub struct Found {
    pub hits: Vec<Hit>,
    pub warnings: Vec<String>,
}

impl Recall {
    /// If the model fails, the words alone still find something.
    pub(crate) async fn search(
        self: &Arc<Self>,
        shelves: Vec<String>,
        query: &Query,
    ) -> Result<Found, RecallError> {
        let (mut warnings, mut meaning) = (Vec::new(), None);
        if let Some(embedder) = query.embedder.as_ref().filter(|_| !query.text.trim().is_empty()) {
            match self.understand(&shelves, &query.text, embedder, &mut warnings).await {
                Ok(found) => meaning = found,
                Err(error) => warnings.push(format!("searched by words only: {error}")),
            }
        }
        let (recall, text, limit) = (Arc::clone(self), query.text.clone(), query.limit.min(MOST_HITS));
        let hits = blocking(move || {
            recall.index.with(|tables| tables.search(&shelves, &text, meaning.as_ref(), limit))
        })
        .await?;
        Ok(Found { hits, warnings })
    }

    async fn understand(
        self: &Arc<Self>,
        shelves: &[String],
        text: &str,
        embedder: &Embedder,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Meaning>, RecallError> {
        let left = self.embed(shelves, embedder, MOST_CAUGHT_UP, &|_, _, _| {}).await?;
        warnings.extend(
            (left > 0)
                .then(|| format!("{left} passages have no vector yet, and were searched by words only")),
        );
        let vectors = embedder.embed(&[&text[..text.floor_char_boundary(EMBEDDED_QUERY_BYTES)]]).await?;
        Ok(vectors.first().map(|vector| Meaning::new(embedder.name(), vector)))
    }

    /// Makes up to `most` of the vectors that are missing, and says how many that leaves.
    pub(crate) async fn embed(
        self: &Arc<Self>,
        shelves: &[String],
        embedder: &Embedder,
        most: usize,
        progress: &(dyn Fn(&str, usize, usize) + Sync),
    ) -> Result<usize, RecallError> {
        let (recall, shelves, model) = (Arc::clone(self), shelves.to_vec(), embedder.name().to_owned());
        let missing =
            blocking(move || recall.index.with(|tables| tables.without_vector(&shelves, &model))).await?;
        let wanted = &missing[..missing.len().min(most)];
        for (done, batch) in wanted.chunks(BATCH).enumerate() {
            progress("Embedding", done * BATCH, wanted.len());
            let (recall, batch) = (Arc::clone(self), batch.to_vec());
            let passages = blocking(move || recall.index.with(|tables| tables.texts(&batch))).await?;
            let vectors =
                embedder.embed(&passages.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>()).await?;
            let (recall, meanings): (_, Vec<_>) = (
                Arc::clone(self),
                vectors.iter().map(|vector| Meaning::new(embedder.name(), vector)).collect(),
            );
            let put = move || {
                recall.index.with(|tables| {
                    passages
                        .iter()
                        .zip(&meanings)
                        .try_for_each(|((number, text), meaning)| tables.put_vector(*number, text, meaning))
                })
            };
            blocking(put).await?;
        }
        Ok(missing.len() - wanted.len())
    }
}
