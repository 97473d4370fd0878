//! A release's tarball. Nothing is taken from it before its checksum holds, and nothing is run before its label does.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use odek_proto::release::{LABEL, PRODUCT, platform};
use odek_settings::text;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tar::EntryType;

use super::{CHECKSUMS, ReleaseError, failed};

const MOST_TEXT_BYTES: usize = 4 << 20;
const MOST_UNPACKED_BYTES: u64 = 2 << 30;
const MOST_ENTRIES: usize = 5000;
const UNPACKED: &str = "unpacked";

/// Returns the release's own folder, relative to `folder`.
pub fn unpack(archive: &Path, folder: &Path) -> Result<PathBuf, ReleaseError> {
    let name = archive.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let (mut file, mut hasher) = (File::open(archive).map_err(failed("read", archive))?, Sha256::new());
    let stated =
        checksum(&archive.with_file_name(CHECKSUMS), &name).ok_or(ReleaseError::Unlisted(name.clone()))?;
    io::copy(&mut (&file).take(MOST_UNPACKED_BYTES), &mut hasher)
        .and_then(|_| file.rewind())
        .map_err(failed("read", archive))?;
    if !hex::encode(hasher.finalize()).eq_ignore_ascii_case(&stated) {
        return Err(ReleaseError::Checksum(name));
    }
    let (root, stream) = (folder.join(UNPACKED), flate2::read::GzDecoder::new(file));
    if stream.header().is_none() {
        return Err(ReleaseError::Foreign(name));
    }
    extract(stream, &root).map_err(failed("unpack", archive))?;
    let mut tops = fs::read_dir(&root).map_err(failed("read", &root))?.flatten();
    let top = tops.find(|top| is_ours(&top.path())).ok_or(ReleaseError::Foreign(name))?;
    Ok(Path::new(UNPACKED).join(top.file_name()))
}

/// From lines as `sha256sum` writes them.
fn checksum(list: &Path, name: &str) -> Option<String> {
    let text = text::read(list, MOST_TEXT_BYTES).ok()??;
    let mut lines = text.lines().filter_map(|line| line.trim().split_once(char::is_whitespace));
    lines
        .find(|(_, it)| it.trim_start().trim_start_matches(['*', '.', '/']) == name)
        .map(|(sum, _)| sum.to_owned())
}

fn extract(stream: impl Read, root: &Path) -> io::Result<()> {
    fs::create_dir_all(root)?;
    let mut archive = tar::Archive::new(stream.take(MOST_UNPACKED_BYTES));
    for (number, entry) in archive.entries()?.enumerate() {
        let mut entry = entry?;
        let is_plain = matches!(entry.header().entry_type(), EntryType::Regular | EntryType::Directory);
        // tar's own message leaves out the cause, such as a full disk.
        let explained = |error: io::Error| match error.get_ref().and_then(|inner| inner.source()) {
            Some(cause) => io::Error::other(
                std::iter::successors(Some(cause), |it| it.source()).last().unwrap_or(cause).to_string(),
            ),
            None => error,
        };
        if number >= MOST_ENTRIES || !is_plain || !entry.unpack_in(root).map_err(explained)? {
            return Err(io::Error::other("it holds a link, a path that leads outside, or too many files"));
        }
    }
    Ok(())
}

fn is_ours(top: &Path) -> bool {
    let label = text::read(&top.join(LABEL), MOST_TEXT_BYTES).ok().flatten().unwrap_or_default();
    let label: Value = serde_json::from_str(&label).unwrap_or_default();
    let has_programs = ["bin/odek", "bin/odekd"].iter().all(|name| top.join(name).is_file());
    label["product"] == PRODUCT && label["platform"] == platform() && has_programs
}
