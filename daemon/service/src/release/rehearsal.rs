//! What a new version checks before it is installed. The old daemon may be running, so the home is only read.

use std::io;
use std::path::Path;

use odek_proto::Home;
use odek_settings::{Environment, Sources, profile};
use odek_store::Store;
use serde_json::json;

use crate::{ServiceError, SurfaceCheck, restore, settings};

/// Fails on what would keep this version from working, and returns what it would merely ignore.
pub async fn rehearse(
    home: &Home,
    backup: Option<&Path>,
    surfaces: SurfaceCheck,
) -> Result<Vec<String>, ServiceError> {
    let check = |name: &str| {
        let mut sources =
            Sources::load(home.path(), home.path(), Environment::of_process(), json!({"profile": name}))?;
        settings::check(&mut sources, surfaces).map(|()| sources.warnings())
    };
    let mut warnings = check("")?;
    // A broken profile stops no other.
    warnings
        .extend(profile::names(home.path()).iter().filter_map(|name| Some(check(name).err()?.to_string())));
    if let Some(backup) = backup {
        let scratch = || -> io::Result<_> {
            home.create_run_folder()?;
            let folder = tempfile::tempdir_in(home.run_folder())?;
            let copy = Home::at(folder.path().into());
            copy.create_run_folder().map(|()| (folder, copy))
        };
        let (_folder, copy) =
            scratch().map_err(|source| ServiceError::Write { path: home.run_folder(), source })?;
        restore(&copy, backup)?;
        open_all(&Store::open(copy.path())?).await?;
    }
    Ok(warnings)
}

/// The scheduler is left out, since it would deliver what waits in the copy's outbox.
async fn open_all(store: &Store) -> Result<(), ServiceError> {
    for id in store.ids()? {
        store.load(&id).await?;
    }
    store.grants().all()?;
    store.kept().under::<serde_json::Value>("").await?;
    Ok(store.commit().await?)
}
