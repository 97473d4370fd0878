//! The user's documents. They stay where they are; odek keeps only the list of them, and the index.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use odek_models::Embedder;
use odek_policy::Redactor;
use odek_settings::text::{self, TextError};
use serde::{Deserialize, Serialize};

use crate::index::Source;
use crate::passages::{self, Places};
use crate::{Found, Progress, Query, Recall, RecallError, blocking, files, lock};

const LIST_FILE: &str = "knowledge.json";
const MOST_BYTES: usize = 64 << 20;
const TEXT_ENDINGS: &[&str] = &["md", "markdown", "mdx", "txt", "text", "rst", "org", "adoc"];
/// A file that is written to all the time must not keep a search from ending.
const MOST_REREADINGS: usize = 3;
const BATCH_PASSAGES: usize = 2000;

/// One profile's.
#[derive(Clone)]
pub struct Knowledge {
    recall: Arc<Recall>,
    profile: String,
    redactor: Redactor,
}

#[derive(Default, Serialize, Deserialize)]
struct List {
    /// The files and folders that were added, by profile.
    paths: BTreeMap<String, BTreeSet<PathBuf>>,
}

#[derive(Serialize)]
pub struct Document {
    pub source: String,
    /// Why it could not be read.
    pub fault: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Indexed {
    pub read: usize,
    pub unchanged: usize,
    pub removed: usize,
    /// Files of other kinds.
    pub skipped: usize,
    pub failed: Vec<Document>,
}

/// How a file is read: by the reader as this media type, or else as it is.
fn markup(path: &Path) -> Option<(&'static str, Places)> {
    match ending(path).as_str() {
        "pdf" => Some(("application/pdf", Places::Pages)),
        "html" | "htm" | "xhtml" => Some(("text/html", Places::Headings)),
        _ => None,
    }
}

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl Recall {
    pub fn knowledge(self: &Arc<Self>, profile: Option<&str>, redactor: Redactor) -> Knowledge {
        Knowledge { recall: Arc::clone(self), profile: profile.unwrap_or("").into(), redactor }
    }
}

impl Knowledge {
    fn shelf(&self) -> String {
        format!("knowledge/{}", self.profile)
    }

    pub fn paths(&self) -> Result<BTreeSet<PathBuf>, RecallError> {
        Ok(files::read_json::<List>(&self.recall.home.join(LIST_FILE))?
            .paths
            .remove(&self.profile)
            .unwrap_or_default())
    }

    async fn edit(
        &self,
        edit: impl FnOnce(&mut BTreeSet<PathBuf>) -> Result<(), RecallError> + Send + 'static,
    ) -> Result<(), RecallError> {
        let Self { recall, profile, .. } = self.clone();
        blocking(move || {
            let (_alone, path) = (lock(&recall.editing), recall.home.join(LIST_FILE));
            let mut list: List = files::read_json(&path)?;
            edit(list.paths.entry(profile).or_default())?;
            files::write_json(&path, &list)
        })
        .await
    }

    pub async fn add(
        &self,
        paths: Vec<PathBuf>,
        embedder: Option<&Embedder>,
        progress: Progress,
    ) -> Result<Indexed, RecallError> {
        let real = paths.iter().map(|path| path.canonicalize().map_err(RecallError::file("add", path)));
        let (real, home) =
            (real.collect::<Result<BTreeSet<_>, _>>()?, self.recall.home.canonicalize().unwrap_or_default());
        if let Some(path) = real.iter().find(|path| path.starts_with(&home) || path.to_str().is_none()) {
            return Err(RecallError::Refused(format!(
                "cannot add {}: it is one of odek's own, or its name is not UTF-8",
                path.display()
            )));
        }
        let added = real.clone();
        self.edit(move |paths| {
            paths.extend(added);
            Ok(())
        })
        .await?;
        self.refresh(Some(real), embedder, progress).await
    }

    /// It takes a path as it was added, or a folder above some that were.
    pub async fn remove(&self, path: PathBuf) -> Result<Indexed, RecallError> {
        let path = path.canonicalize().unwrap_or(path);
        let within = BTreeSet::from([path.clone()]);
        self.edit(move |paths| {
            if let Some(above) = paths.iter().find(|added| **added != path && path.starts_with(added)) {
                return Err(RecallError::Refused(format!(
                    "{} came with {}; remove that, or name it in a .ignore file there and reindex",
                    path.display(),
                    above.display()
                )));
            }
            let removed = paths.extract_if(.., |added| added.starts_with(&path)).count();
            if removed == 0 { Err(RecallError::NotAdded(path)) } else { Ok(()) }
        })
        .await?;
        self.refresh(Some(within), None, Arc::new(|_, _, _| {})).await
    }

    pub async fn documents(&self) -> Result<Vec<Document>, RecallError> {
        self.rebuild_if_lost().await?;
        let this = self.clone();
        let known: BTreeMap<_, _> =
            blocking(move || this.recall.index.with(|tables| tables.sources(&this.shelf())))
                .await?
                .into_iter()
                .collect();
        Ok(known.into_iter().map(|(source, known)| Document { source, fault: known.fault }).collect())
    }

    /// Reads what is new or has changed, within these paths or all, and drops what is gone.
    pub async fn refresh(
        &self,
        within: Option<BTreeSet<PathBuf>>,
        embedder: Option<&Embedder>,
        progress: Progress,
    ) -> Result<Indexed, RecallError> {
        let (this, is_whole) = (self.clone(), within.is_none());
        let (stale, mut indexed) = blocking(move || this.survey(within.as_ref())).await?;
        self.read_all(stale, &mut indexed, &progress).await?;
        if is_whole {
            self.put("marks".into(), vec![Source { name: self.shelf(), ..Source::default() }]).await?;
        }
        if let Some(embedder) = embedder {
            self.recall.embed(&[self.shelf()], embedder, usize::MAX, &*progress).await?;
        }
        Ok(indexed)
    }

    /// Returns the files that need reading.
    fn survey(&self, within: Option<&BTreeSet<PathBuf>>) -> Result<(Vec<PathBuf>, Indexed), RecallError> {
        let is_within =
            |path: &Path| within.is_none_or(|within| path.ancestors().any(|above| within.contains(above)));
        let (shelf, mut indexed, mut stale) = (self.shelf(), Indexed::default(), Vec::new());
        let mut known = self.recall.index.with(|tables| tables.sources(&shelf))?;
        let roots = self.paths()?.into_iter().filter(|root| {
            is_within(root) || within.into_iter().flatten().any(|path| path.starts_with(root))
        });
        let present: BTreeSet<_> =
            roots.flat_map(|root| self.walk(&root, &mut indexed)).filter(|path| is_within(path)).collect();
        for path in present {
            match known.remove(&*path.to_string_lossy()) {
                Some(known) if known.fault.is_none() && files::stamp(&path) == Some(known.stamp.clone()) => {
                    indexed.unchanged += 1
                }
                _ => stale.push(path),
            }
        }
        known.retain(|name, _| is_within(Path::new(name)));
        indexed.removed = known.len();
        self.recall.index.with(|tables| known.keys().try_for_each(|gone| tables.remove(&shelf, gone)))?;
        self.recall.index.scrub().map(|()| (stale, indexed))
    }

    /// Hidden and ignored files are left out, and no link is followed.
    fn walk(&self, root: &Path, indexed: &mut Indexed) -> Vec<PathBuf> {
        let (mut found, home) = (Vec::new(), self.recall.home.clone());
        let mut walk =
            odek_settings::ignoring::walk(root, &[".gitignore", ".ignore"], move |entry, is_ignored| {
                !is_ignored && entry.path() != home
            });
        for entry in walk.hidden(true).build() {
            match entry {
                Ok(entry) if !entry.file_type().is_some_and(|kind| kind.is_file()) => {}
                Ok(entry)
                    if entry.depth() == 0
                        || markup(entry.path()).is_some()
                        || TEXT_ENDINGS.contains(&&*ending(entry.path())) =>
                {
                    found.push(entry.into_path())
                }
                Ok(_) => indexed.skipped += 1,
                Err(error) => indexed
                    .failed
                    .push(Document { source: root.display().to_string(), fault: Some(error.to_string()) }),
            }
        }
        found
    }

    async fn read_all(
        &self,
        paths: Vec<PathBuf>,
        indexed: &mut Indexed,
        progress: &Progress,
    ) -> Result<(), RecallError> {
        let (total, mut batch, mut passages) = (paths.len(), Vec::new(), 0);
        for (done, path) in paths.into_iter().enumerate() {
            progress("Reading", done, total);
            let source = self.read(path).await?;
            match &source.fault {
                None => indexed.read += 1,
                fault => indexed.failed.push(Document { source: source.name.clone(), fault: fault.clone() }),
            }
            passages += source.passages.len() + 1;
            batch.push(source);
            if passages >= BATCH_PASSAGES || done + 1 == total {
                self.put(self.shelf(), std::mem::take(&mut batch)).await?;
                passages = 0;
            }
        }
        Ok(())
    }

    async fn put(&self, shelf: String, sources: Vec<Source>) -> Result<(), RecallError> {
        let recall = Arc::clone(&self.recall);
        blocking(move || {
            recall.index.with(|tables| sources.iter().try_for_each(|source| tables.put(&shelf, source)))
        })
        .await
    }

    async fn read(&self, path: PathBuf) -> Result<Source, RecallError> {
        let (name, stamp) = (path.to_string_lossy().into_owned(), files::stamp(&path).unwrap_or_default());
        let (markup, copy) = (markup(&path), path.clone());
        let bytes =
            blocking(move || Ok(text::read_bytes(&copy, MOST_BYTES).map(Option::unwrap_or_default))).await?;
        let text = match (bytes.map_err(|error: TextError| error.to_string()), markup) {
            (Ok(bytes), Some((media_type, _))) => odek_web::read_document(bytes, &path, media_type).await,
            (bytes, _) => bytes.and_then(|bytes| text::decode(&bytes).map_err(|error| error.to_string())),
        };
        let redactor = self.redactor.clone();
        blocking(move || {
            let mut source = Source { name, stamp, ..Source::default() };
            match text.map(|text| files::with_line_feeds(&text)) {
                Ok(mut text) => {
                    redactor.redact_in_place(&mut text);
                    source.passages =
                        passages::of_document(&text, markup.map_or(Places::Lines, |(_, places)| places));
                }
                Err(fault) => source.fault = Some(fault),
            }
            Ok(source)
        })
        .await
    }

    async fn rebuild_if_lost(&self) -> Result<(), RecallError> {
        let this = self.clone();
        let is_lost = blocking(move || this.recall.index.with(|tables| tables.stamp("marks", &this.shelf())))
            .await?
            .is_none();
        if is_lost { self.refresh(None, None, Arc::new(|_, _, _| {})).await.map(drop) } else { Ok(()) }
    }

    /// No hit is out of date: a file that has changed since it was indexed is read again first.
    pub async fn search(&self, query: &Query) -> Result<Found, RecallError> {
        self.rebuild_if_lost().await?;
        for _ in 0..MOST_REREADINGS {
            let found = self.recall.search(vec![self.shelf()], query).await?;
            let (this, names): (_, BTreeSet<_>) =
                (self.clone(), found.hits.iter().map(|hit| hit.source.clone()).collect());
            let stale = blocking(move || this.changed(names)).await?;
            if stale.is_empty() {
                return Ok(found);
            }
            self.refresh(Some(stale), None, Arc::new(|_, _, _| {})).await?;
        }
        self.recall.search(vec![self.shelf()], query).await
    }

    fn changed(&self, names: BTreeSet<String>) -> Result<BTreeSet<PathBuf>, RecallError> {
        self.recall.index.with(|tables| {
            let each = names.iter().map(|name| {
                Ok((tables.stamp(&self.shelf(), name)? != files::stamp(name.as_ref())).then(|| name.into()))
            });
            each.filter_map(Result::transpose).collect()
        })
    }
}
