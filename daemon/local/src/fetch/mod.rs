//! Finds a model, downloading it the first time. A chat model is quantised to a GGUF file.
//!
//! The cache holds one finished file or folder per model. All else lives in a `.partial` folder
//! beside it until it has been renamed into place.

mod checkpoint;
mod config;
mod download;
mod folder;
mod hub;
mod quantise;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::events::Client;
pub use checkpoint::Checkpoint;
use config::Description;
pub use config::parse;
use download::Downloads;
pub use folder::{locate_encoder, locate_whisper};
use hub::{Hub, Remote};

pub const WEIGHTS: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";
const MAX_DESCRIPTION_BYTES: u64 = 64 << 20;

pub async fn locate(model: &str, cache: &Path, client: &Client) -> Result<PathBuf> {
    if Path::new(model).is_absolute() {
        return Ok(model.into());
    }
    let name = Name::parse(model)?;
    cached(&name, ".gguf", cache, client, async |source| source.gguf(&name).await).await
}

/// The model's place in the cache. If that is empty, `make` fills it by way of the scratch folder.
async fn cached(
    name: &Name<'_>,
    ending: &str,
    cache: &Path,
    client: &Client,
    make: impl AsyncFnOnce(&Source) -> Result<PathBuf>,
) -> Result<PathBuf> {
    let (file, scratch) = (cache.join(name.stem() + ending), cache.join(name.stem() + ".partial"));
    if !file.exists() {
        fs::create_dir_all(cache).map_err(Error::file("create", cache))?;
        let _lock = lock(cache, client).await?;
        if !file.exists() {
            let made = async {
                let hub = Hub::new(name.repository)?;
                make(&Source::open(&hub, name, &scratch, client).await?).await
            };
            let made = made.await.inspect_err(|error| discard(&scratch, error))?;
            let place = || {
                File::open(&made)?.sync_all()?;
                fs::rename(&made, &file)?;
                File::open(cache)?.sync_all()
            };
            place().map_err(Error::file("write", &file))?;
        }
    }
    // Done on every request, since the worker may have been stopped just after the rename.
    let _ = fs::remove_dir_all(&scratch);
    Ok(file)
}

/// Keeps what was downloaded only where another try can succeed.
fn discard(scratch: &Path, error: &Error) {
    let _ = match error {
        Error::Unsupported(_) | Error::Damaged { .. } => fs::remove_dir_all(scratch),
        _ => fs::remove_dir(scratch),
    };
}

/// Several homes may share one cache.
async fn lock(cache: &Path, client: &Client) -> Result<File> {
    let folder = File::open(cache).map_err(Error::file("open", cache))?;
    loop {
        match folder.try_lock() {
            Ok(()) => return Ok(folder),
            Err(TryLockError::WouldBlock) => client.progress("Waiting for another download", 0, 1)?,
            Err(TryLockError::Error(error)) => return Err(Error::file("lock", cache)(error)),
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// `owner/name`, or `owner/name:Q4_K_M` for one of a repository's GGUF files.
struct Name<'a> {
    repository: &'a str,
    variant: Option<&'a str>,
}

impl<'a> Name<'a> {
    fn parse(model: &'a str) -> Result<Self> {
        let (repository, variant) = model.split_once(':').map_or((model, None), |(a, b)| (a, Some(b)));
        let is_word = |word: &str| {
            (1..=96).contains(&word.len())
                && !word.starts_with('.')
                && !word.contains("--")
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        match repository.split_once('/') {
            Some((owner, name)) if is_word(owner) && is_word(name) && variant.is_none_or(is_word) => {
                Ok(Self { repository, variant })
            }
            _ => Err(Error::ModelName(model.into())),
        }
    }

    fn stem(&self) -> String {
        self.repository.split('/').chain(self.variant).collect::<Vec<_>>().join("--")
    }
}

struct Source<'a> {
    files: Vec<Remote>,
    downloads: Downloads<'a>,
}

impl<'a> Source<'a> {
    async fn open(hub: &'a Hub, name: &Name<'_>, scratch: &'a Path, client: &'a Client) -> Result<Self> {
        client.progress(&format!("Looking up {}", name.repository), 0, 1)?;
        let files = client.unless_gone(hub.list()).await??;
        fs::create_dir_all(scratch).map_err(Error::file("create", scratch))?;
        Ok(Self { files, downloads: Downloads { hub, scratch, client } })
    }

    /// Leaves a finished GGUF file in the scratch folder and returns its path.
    async fn gguf(&self, name: &Name<'_>) -> Result<PathBuf> {
        let made = self.downloads.scratch.join("model.gguf");
        let _ = fs::remove_file(&made);
        if name.variant.is_none() && self.find(WEIGHTS).or(self.find(SHARD_INDEX)).is_some() {
            self.convert(&made).await?;
        } else {
            self.downloads.save_as(self.choose_gguf(name)?, &made).await?;
        }
        Ok(made)
    }

    fn find(&self, name: &str) -> Option<&Remote> {
        self.files.iter().find(|file| file.path == name)
    }

    fn require(&self, name: &str) -> Result<&Remote> {
        self.find(name).ok_or_else(|| Error::Unsupported(format!("its repository has no {name}")))
    }

    async fn text(&self, name: &str) -> Result<String> {
        let remote = self.require(name)?;
        if remote.size > MAX_DESCRIPTION_BYTES {
            return Err(Error::Unsupported(format!("its {name} is over {MAX_DESCRIPTION_BYTES} bytes")));
        }
        let path = self.downloads.get(remote).await?;
        fs::read_to_string(&path).map_err(Error::file("read", &path))
    }

    async fn json<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        config::parse(name, &self.text(name).await?)
    }

    /// The small files come first, so that an unusable model is refused before its weights come.
    async fn convert(&self, target: &Path) -> Result<()> {
        let mut description = Description::new(self.json("config.json").await?)?;
        let template = match self.find("chat_template.jinja") {
            Some(file) => Some(self.text(&file.path).await?),
            None => None,
        };
        let settings = self.json("tokenizer_config.json").await?;
        description.add_tokenizer(self.text("tokenizer.json").await?, &settings, template)?;
        let shards = self.shards().await?;
        let size = shards.iter().fold(0, |sum: u64, shard| sum.saturating_add(shard.size));
        self.downloads.check_room(&shards, description.quantised_size(size))?;
        let mut paths = Vec::new();
        for shard in shards {
            paths.push((shard.path.as_str(), self.downloads.get(shard).await?));
        }
        quantise::write(description, &paths, target, self.downloads.client)
    }

    async fn shards(&self) -> Result<Vec<&Remote>> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }
        if let Some(single) = self.find(WEIGHTS) {
            return Ok(vec![single]);
        }
        let index: Index = self.json(SHARD_INDEX).await?;
        let names: BTreeSet<_> = index.weight_map.into_values().collect();
        names.iter().map(|name| self.require(name)).collect()
    }

    fn choose_gguf(&self, name: &Name) -> Result<&Remote> {
        let all: Vec<_> = self.files.iter().filter(|file| file.path.ends_with(".gguf")).collect();
        let ending = |variant: &str| {
            let variant = variant.to_lowercase();
            all.iter().copied().find(|file| {
                let path = file.path.to_lowercase();
                let rest = path.trim_end_matches(".gguf").strip_suffix(&variant);
                rest.is_some_and(|rest| rest.is_empty() || rest.ends_with(['-', '.', '_']))
            })
        };
        let chosen = match (name.variant, all.as_slice()) {
            (Some(variant), _) => ending(variant),
            (None, [only]) => Some(*only),
            (None, _) => ending("Q8_0").or_else(|| ending("Q4_K_M")),
        };
        chosen.ok_or_else(|| {
            let (repository, names) = (name.repository, all.iter().map(|file| file.path.as_str()));
            Error::Unsupported(match names.collect::<Vec<_>>().join(", ").as_str() {
                "" if name.variant.is_some() => format!("{repository} has no GGUF files to choose from"),
                "" => format!("{repository} has neither safetensors weights nor a GGUF file"),
                names => {
                    format!("choose a file by the end of its name, as in {repository}:Q4_0, from {names}")
                }
            })
        })
    }
}
