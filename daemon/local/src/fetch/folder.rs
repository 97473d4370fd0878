//! Finds the folder of a speech or embedding model, downloading it the first time.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::{Name, Source, cached};
use crate::embedding;
use crate::error::{Error, Result};
use crate::events::Client;
use crate::whisper::{CONFIG, FILES, Shape};

pub async fn locate_whisper(model: &str, cache: &Path, client: &Client) -> Result<PathBuf> {
    if Path::new(model).is_absolute() {
        return Ok(model.into());
    }
    let name = Name::parse(model).ok().filter(|name| name.variant.is_none());
    let name = name.ok_or_else(|| Error::SpeechModelName(model.into()))?;
    cached(&name, ".whisper", cache, client, async |source| {
        gather(source, &FILES, |config| Shape::parse(config).map(drop)).await
    })
    .await
}

pub async fn locate_encoder(model: &str, cache: &Path, client: &Client) -> Result<PathBuf> {
    if Path::new(model).is_absolute() {
        return Ok(model.into());
    }
    let check = |config: &str| embedding::Shape::parse(config).map(drop);
    cached(&Name::parse(model)?, ".encoder", cache, client, async |source| {
        gather(source, &embedding::FILES, check).await
    })
    .await
}

async fn gather(source: &Source<'_>, files: &[&str], check: fn(&str) -> Result<()>) -> Result<PathBuf> {
    // Another kind of model is refused before its weights come.
    check(&source.text(CONFIG).await?)?;
    let remotes = files.iter().map(|name| source.require(name)).collect::<Result<Vec<_>>>()?;
    let folder = source.downloads.scratch.join("model");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir(&folder).map_err(Error::file("create", &folder))?;
    for remote in remotes {
        let path = folder.join(&remote.path);
        source.downloads.save_as(remote, &path).await?;
        File::open(&path).and_then(|file| file.sync_all()).map_err(Error::file("write", &path))?;
    }
    Ok(folder)
}
