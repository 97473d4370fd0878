//! The audit log: JSON lines in which each record signs the one before it. An anchor, kept apart
//! with the key, names the newest, so that a log which was cut short does not pass for a whole one.

mod expiry;
mod verify;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use chrono::Utc;
use hmac::{Hmac, Mac};
use odek_settings::stored;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::Sha256;

pub use self::verify::Verified;
use crate::StoreError;
use crate::error::Doing;

const VERSION: u32 = 1;
/// A file is named after its first record, and the name states the format.
const SUFFIX: &str = ".v1.jsonl";
const FILE_BYTES: u64 = 16 << 20;
/// Far more than a record has.
const TAIL_BYTES: u64 = 64 << 10;
const EXPIRED: &str = "expired";
const SIGNATURE_FIELD: &str = ",\"hmac\":\"";

pub struct Audit {
    folder: PathBuf,
    anchor: PathBuf,
    chain: Mutex<Option<Chain>>,
    /// The number of the anchored record. Held while the anchor moves.
    anchored: Mutex<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Anchor {
    key: String,
    seq: u64,
    hmac: String,
}

struct Chain {
    /// The newest record, which may be ahead of the anchor on disk.
    head: Anchor,
    file: File,
    path: PathBuf,
    len: u64,
}

impl Anchor {
    fn sign(&self, text: &[u8]) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(self.key.as_bytes());
        mac.map(|mac| hex::encode(mac.chain_update(text).finalize().into_bytes())).unwrap_or_default()
    }

    /// The line's record, if this key signed it.
    fn genuine(&self, line: &[u8]) -> Option<Value> {
        let (signed, rest) = std::str::from_utf8(line).ok()?.rsplit_once(SIGNATURE_FIELD)?;
        (rest.strip_suffix("\"}")? == self.sign(signed.as_bytes()))
            .then(|| serde_json::from_slice(line).ok())?
    }

    fn advance_to(&mut self, record: &Value) {
        (self.seq, self.hmac) =
            (record["seq"].as_u64().unwrap_or(0), record["hmac"].as_str().unwrap_or("").into());
    }
}

impl Chain {
    fn append(&mut self, fields: &Value) -> io::Result<()> {
        let mut record = json!({"seq": self.head.seq + 1, "at": Utc::now()});
        let given = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        given.for_each(|(name, value)| record[name] = value.clone());
        record["prev"] = self.head.hmac.as_str().into();
        let mut line = record.to_string();
        line.pop();
        let hmac = self.head.sign(line.as_bytes());
        line.extend([SIGNATURE_FIELD, &hmac, "\"}\n"]);
        // Half a line, as on a full disk, would look like an edit.
        self.file.write_all(line.as_bytes()).inspect_err(|_| drop(self.file.set_len(self.len)))?;
        (self.len, self.head.seq, self.head.hmac) = (self.len + line.len() as u64, self.head.seq + 1, hmac);
        Ok(())
    }
}

impl Audit {
    pub(crate) fn new(home: &Path) -> Self {
        Self {
            folder: home.join("audit"),
            anchor: home.join("audit-anchor.json"),
            chain: Mutex::new(None),
            anchored: Mutex::new(0),
        }
    }

    fn chain(&self) -> MutexGuard<'_, Option<Chain>> {
        self.chain.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `fields` is an object. The record survives a crash at once, and a power cut once it is sealed.
    pub fn append(&self, fields: &Value) -> Result<(), StoreError> {
        let mut slot = self.chain();
        let mut append = || {
            let chain = match slot.take() {
                // Whoever has replaced or deleted the file must not thereby swallow the records that follow.
                Some(chain) if chain.file.metadata()?.nlink() == 0 => {
                    self.continue_in(chain.path, chain.head)?
                }
                Some(chain) if chain.len < FILE_BYTES => chain,
                Some(full) => self.turn_page(full)?,
                None => self.open()?,
            };
            slot.insert(chain).append(fields)
        };
        append().doing("write the audit log in", &self.folder)
    }

    /// Makes the log durable, and then moves the anchor to its end. It blocks.
    pub fn seal(&self) -> Result<(), StoreError> {
        let mut anchored = self.anchored.lock().unwrap_or_else(PoisonError::into_inner);
        let due = self
            .chain()
            .as_ref()
            .filter(|chain| chain.head.seq > *anchored)
            .map(|chain| (chain.head.clone(), chain.path.clone()));
        let Some((head, path)) = due else { return Ok(()) };
        [&path, &self.folder]
            .into_iter()
            .try_for_each(|path| File::open(path)?.sync_all())
            .doing("sync", &path)?;
        stored::write(&self.anchor, VERSION, &head).doing("write", &self.anchor)?;
        *anchored = head.seq;
        Ok(())
    }

    fn files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .map(|entry| entry.path())
            .filter(|path| path.to_string_lossy().ends_with(SUFFIX))
            .collect();
        files.sort();
        files
    }

    fn next_file(&self, head: &Anchor) -> PathBuf {
        self.folder.join(format!("{:012}{SUFFIX}", head.seq + 1))
    }

    fn turn_page(&self, full: Chain) -> io::Result<Chain> {
        full.file.sync_data().and_then(|()| self.continue_in(self.next_file(&full.head), full.head))
    }

    fn continue_in(&self, path: PathBuf, head: Anchor) -> io::Result<Chain> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let file = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(&path)?;
        Ok(Chain { len: file.metadata()?.len(), head, file, path })
    }

    /// Goes on from the anchor or the last record, whichever is later. What is missing before it stays missing.
    fn open(&self) -> io::Result<Chain> {
        let (anchor, last) = (stored::read::<Anchor>(&self.anchor, VERSION)?, self.files().pop());
        let is_lost = anchor.is_none() && last.is_some();
        let head = anchor.map_or_else(|| self.new_anchor(), Ok)?;
        let mut chain = self.continue_in(last.unwrap_or_else(|| self.next_file(&head)), head)?;
        let (start, mut tail) =
            (chain.file.seek(SeekFrom::Start(chain.len.saturating_sub(TAIL_BYTES)))?, Vec::new());
        chain.file.read_to_end(&mut tail)?;
        let whole = tail.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        chain.len = start + whole as u64;
        chain.file.set_len(chain.len)?;
        let newest = tail[..whole].rsplit(|byte| *byte == b'\n').find_map(|line| chain.head.genuine(line));
        newest
            .filter(|record| record["seq"].as_u64() > Some(chain.head.seq))
            .inspect(|record| chain.head.advance_to(record));
        if is_lost {
            chain.append(&json!({"event": "anchor_lost"}))?;
        }
        Ok(chain)
    }

    fn new_anchor(&self) -> io::Result<Anchor> {
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
        let anchor = Anchor { key: hex::encode(key), ..Anchor::default() };
        stored::write(&self.anchor, VERSION, &anchor).map(|()| anchor)
    }

    /// Visits each whole line, oldest first. It blocks.
    pub fn each_line(&self, mut visit: impl FnMut(&[u8])) -> Result<(), StoreError> {
        for path in self.files() {
            let (mut input, mut line) = (BufReader::new(File::open(&path).doing("read", &path)?), Vec::new());
            while input.read_until(b'\n', &mut line).doing("read", &path)? > 0 && line.pop() == Some(b'\n') {
                visit(&line);
                line.clear();
            }
        }
        Ok(())
    }
}
