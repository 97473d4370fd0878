//! Text to vectors, by the built-in worker or a server that speaks OpenAI's embeddings API.

use std::path::Path;
use std::time::Duration;

use odek_settings::Environment;
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::json;

use crate::error::Fault;
use crate::exchange::{fetch_within, worker_text};
use crate::link::Transport;
use crate::{Models, SetupError};

const LOCAL_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
const WORKER_ADDRESS: &str = "http://odek-local/v1/embeddings";
/// The worker shows signs of life while it downloads or waits.
const WORKER_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct EmbeddingSettings {
    provider: Provider,
    base_url: String,
    model: String,
    api_key: String,
    /// 0 leaves it to the model.
    dims: u32,
    timeout_seconds: Option<u32>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Provider {
    #[default]
    #[serde(alias = "", alias = "rp")]
    None,
    Local,
    Http,
}

#[derive(Debug, thiserror::Error)]
pub enum EmbeddingError {
    #[error(
        "cannot embed: the provider `http` needs `embedding.model` and an http address as `embedding.base_url`"
    )]
    Incomplete,
    #[error("cannot embed: {0}")]
    Setup(#[from] SetupError),
    #[error("cannot embed with {model}: it {why}")]
    Failed { model: String, why: String },
}

pub struct Embedder {
    settings: EmbeddingSettings,
    name: String,
    address: String,
    transport: Transport,
}

#[derive(Deserialize)]
struct Embedded {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Models {
    /// `None` if search is to go by words alone. A model's folder is relative to `home`.
    pub fn embedder(
        &self,
        settings: &EmbeddingSettings,
        environment: &Environment,
        home: &Path,
    ) -> Result<Option<Embedder>, EmbeddingError> {
        let mut settings = settings.clone();
        let (address, transport) = match settings.provider {
            Provider::None => return Ok(None),
            Provider::Local => {
                settings.model = match settings.model.as_str() {
                    "" => LOCAL_MODEL.into(),
                    folder if folder.starts_with('.') => home.join(folder).display().to_string(),
                    name => name.into(),
                };
                (WORKER_ADDRESS.into(), self.local_transport(environment))
            }
            Provider::Http => {
                let address =
                    settings.base_url.trim_end_matches('/').trim_end_matches("/embeddings").to_owned()
                        + "/embeddings";
                let url = Url::parse(&address)
                    .ok()
                    .filter(|url| url.scheme().starts_with("http") && !settings.model.is_empty());
                (
                    address,
                    Transport::Http(self.client_for(&url.ok_or(EmbeddingError::Incomplete)?, environment)?),
                )
            }
        };
        Ok(Some(Embedder {
            name: format!("{} {}", settings.model, settings.dims),
            settings,
            address,
            transport,
        }))
    }
}

impl Embedder {
    /// Vectors of one name can be compared.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// One for each text.
    pub async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EmbeddingError> {
        let mut found = self.ask(texts).await;
        // It went idle just as it was needed.
        if let (Err(Fault::Unreachable { .. }), Transport::Local(worker, _)) = (&found, &self.transport) {
            worker.forget().await;
            found = self.ask(texts).await;
        }
        let key = Some(&self.settings.api_key).filter(|key| !key.is_empty());
        found.map_err(|fault| EmbeddingError::Failed {
            model: self.settings.model.clone(),
            why: key.iter().fold(fault, |fault, key| fault.without(key)).to_string(),
        })
    }

    async fn ask(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, Fault> {
        let EmbeddingSettings { model, api_key, dims, timeout_seconds, .. } = &self.settings;
        let mut body = json!({"model": model, "input": texts});
        if *dims > 0 {
            body["dimensions"] = (*dims).into();
        }
        let post = self
            .transport
            .client()
            .await?
            .post(&self.address)
            .header(CONTENT_TYPE, "application/json")
            .body(body.to_string());
        let mut data = match self.transport {
            Transport::Local(..) => {
                serde_json::from_str(&worker_text(post, WORKER_PATIENCE).await?).unwrap_or_default()
            }
            Transport::Http(_) => {
                let post = if api_key.is_empty() { post } else { post.bearer_auth(api_key) };
                let answer =
                    fetch_within(post, Duration::from_secs(timeout_seconds.unwrap_or(10).into())).await?;
                Vec::<Embedded>::deserialize(&answer["data"]).unwrap_or_default()
            }
        };
        if data.len() != texts.len() {
            return Err(Fault::malformed(b"not one embedding for each text"));
        }
        data.sort_by_key(|one| one.index);
        Ok(data.into_iter().map(|one| one.embedding).collect())
    }
}
