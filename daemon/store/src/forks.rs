//! A fork's journal holds only its own records. The earlier ones are read through hard links to its
//! ancestors' journals, so nothing is copied, and nothing is lost when an ancestor is deleted.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use odek_core::{Cut, Entry, Fork, Header, Record};

use crate::error::Doing;
use crate::layout::Layout;
use crate::sessions::{header, reader};
use crate::{Reader, StoreError};

/// Forks of forks of forks. Each holds a link to every ancestor.
const DEEPEST: usize = 200;

/// All of a session's records, the inherited ones first.
pub struct Records {
    layout: Layout,
    id: String,
    cuts: Vec<Cut>,
    /// The journal that is being read: an ancestor's, or past the last of those its own.
    base: usize,
    reader: Reader,
    steps: u32,
    damaged: usize,
    /// How much of each ancestor's journal has been taken.
    taken: Vec<u64>,
}

impl Records {
    pub(crate) fn open(layout: &Layout, id: &str) -> Result<Self, StoreError> {
        let cuts = header(layout, id)?.fork.map(|fork| fork.cuts).unwrap_or_default();
        let (taken, reader) = (vec![0; cuts.len()], Self::journal(layout, id, 0, &cuts)?);
        Ok(Self { layout: layout.clone(), id: id.into(), cuts, base: 0, reader, steps: 0, damaged: 0, taken })
    }

    fn journal(layout: &Layout, id: &str, base: usize, cuts: &[Cut]) -> Result<Reader, StoreError> {
        let path = layout.bases(id).join(base.to_string());
        if base < cuts.len() { Reader::open(&path, 0).doing("open", &path) } else { reader(layout, id, 0) }
    }

    /// Whether the last record was an ancestor's.
    pub fn is_inherited(&self) -> bool {
        self.base < self.cuts.len()
    }

    /// In its own journal.
    pub fn offset(&self) -> u64 {
        if self.is_inherited() { 0 } else { self.reader.offset() }
    }

    /// Those that failed their checksum so far, and were left out.
    pub fn damaged(&self) -> usize {
        self.damaged + self.reader.damaged()
    }

    /// After `None`, it gives what has been written since.
    pub fn read(&mut self) -> Result<Option<Entry>, StoreError> {
        while let Some(cut) = self.cuts.get(self.base) {
            let entry = self.reader.next_before(cut.bytes)?;
            // A later fork may have cut the history earlier.
            let cutting = entry.as_ref().and_then(|entry| {
                self.cuts[self.base..].iter().rposition(|cut| cut.ends_at(self.steps, &entry.record))
            });
            if let Some(entry) = entry.filter(|_| cutting.is_none()) {
                self.steps += u32::from(matches!(entry.record, Record::Reply(_)));
                self.taken[self.base] = self.reader.offset();
                return Ok(Some(entry));
            }
            (self.base, self.damaged) = (self.base + 1 + cutting.unwrap_or(0), self.damaged());
            self.reader = Self::journal(&self.layout, &self.id, self.base, &self.cuts)?;
        }
        self.reader.next_before(u64::MAX)
    }
}

/// Links `id` to its parent's journals, and returns what its header is to say of them.
pub(crate) fn link(
    layout: &Layout,
    parent: &Header,
    id: &str,
    (step, is_before_message): (u32, bool),
) -> Result<Fork, StoreError> {
    let (folder, journal) = (layout.bases(id), layout.journal(&parent.id)?);
    let mut cuts = parent.fork.iter().flat_map(|fork| &fork.cuts).cloned().collect::<Vec<_>>();
    if cuts.len() >= DEEPEST {
        return Err(StoreError::TooManyForks(DEEPEST));
    }
    let inherited = (0..cuts.len()).map(|number| layout.bases(&parent.id).join(number.to_string()));
    let link = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        inherited
            .chain([journal.clone()])
            .enumerate()
            .try_for_each(|(number, base)| fs::hard_link(base, folder.join(number.to_string())))?;
        File::open(&folder)?.sync_all().and_then(|()| journal.metadata())
    };
    cuts.push(Cut { bytes: link().doing("link", &journal)?.len(), step, is_before_message });
    Ok(Fork { parent: parent.id.clone(), cuts, options: None })
}

/// If forks will keep a journal alive once it is deleted, the file and how much of it they share.
pub(crate) fn release(layout: &Layout, journal: &Path) -> Result<Option<(File, u64)>, StoreError> {
    let Some(own) = journal.metadata().ok().filter(|own| own.nlink() > 1) else { return Ok(None) };
    let mut needed = None;
    for id in layout.forks()? {
        let is_own = |number: &usize| {
            layout.bases(&id).join(number.to_string()).metadata().is_ok_and(|base| base.ino() == own.ino())
        };
        let mut records = match Records::open(layout, &id) {
            Err(StoreError::NoSession(_)) => continue,
            opened => opened?,
        };
        if let Some(base) = (0..records.cuts.len()).find(is_own) {
            while records.base <= base && records.read()?.is_some() {}
            needed = needed.max(Some(records.taken[base]));
        }
    }
    needed
        .map(|bytes| Ok((File::options().write(true).open(journal).doing("open", journal)?, bytes)))
        .transpose()
}
