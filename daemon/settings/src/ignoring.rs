//! Ignore files. The `ignore` crate would open them itself, and wait for ever on one that is a pipe.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{DirEntry, WalkBuilder};

use crate::text;

pub const MOST_BYTES: usize = 1 << 20;

/// What a folder's ignore files say, the later ones winning.
pub fn rules(folder: &Path, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Gitignore {
    let mut texts = texts.into_iter().peekable();
    if texts.peek().is_none() {
        return Gitignore::empty();
    }
    let mut builder = GitignoreBuilder::new(folder);
    for text in texts {
        // Like git, skip a pattern that makes no sense.
        text.as_ref().lines().for_each(|line| drop(builder.add_line(None, line)));
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

fn read(folder: &Path, names: &[&str]) -> Gitignore {
    let bytes = names.iter().filter_map(|name| text::read_bytes(&folder.join(name), MOST_BYTES).ok()?);
    rules(folder, bytes.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
}

/// Those above `root` in its repository, unless they ignore it: whoever names a folder wants what is in it.
fn inherited(root: &Path, names: &[&str]) -> Vec<Gitignore> {
    let levels = root.ancestors().position(|above| above.join(".git").exists()).unwrap_or(0);
    let mut all: Vec<_> = root.ancestors().skip(1).take(levels).map(|above| read(above, names)).collect();
    if all.iter().any(|rules| rules.matched_path_or_any_parents(root, true).is_ignore()) {
        all.clear();
    }
    all.reverse();
    all
}

/// A walk of what `is_wanted`, which is told whether the files called `names` ignore it. It follows no link.
pub fn walk(
    root: &Path,
    names: &'static [&str],
    is_wanted: impl Fn(&DirEntry, bool) -> bool + Send + Sync + 'static,
) -> WalkBuilder {
    let mut levels = inherited(root, names);
    let above = levels.len();
    levels.push(read(root, names));
    let (levels, mut walk) = (Mutex::new(levels), WalkBuilder::new(root));
    walk.standard_filters(false).filter_entry(move |entry| {
        let mut levels = levels.lock().unwrap_or_else(PoisonError::into_inner);
        levels.truncate(above + entry.depth());
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        let mut verdicts = levels.iter().rev().map(|rules| rules.matched(entry.path(), is_folder));
        let is_kept = is_wanted(entry, verdicts.find(|it| !it.is_none()).is_some_and(|it| it.is_ignore()));
        if is_kept && is_folder {
            levels.push(read(entry.path(), names));
        }
        is_kept
    });
    walk
}
