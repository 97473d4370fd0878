//! Creating, reading, extending and deleting sessions.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::Utc;
use odek_core::{Entry, Header, Record, Session, Time};

use crate::database::Database;
use crate::error::Doing;
use crate::journal::Writer;
use crate::layout::Layout;
use crate::{Audit, Grants, Kept, Ledger, Reader, Records, StoreError, Summary, forks};

#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    layout: Layout,
    database: Database,
    ledger: Ledger,
    audit: Audit,
    grants: Grants,
}

pub struct Loaded {
    pub session: Session,
    /// Records that failed their checksum and were left out.
    pub damaged: usize,
    /// Where in the journal the last run's records begin.
    pub last_run_at: u64,
    pub len: u64,
}

impl Store {
    pub fn open(home: &Path) -> Result<Self, StoreError> {
        let layout = Layout::create(home)?;
        Ok(Self(Arc::new(Shared {
            database: Database::start(layout.clone())?,
            layout,
            ledger: Ledger::new(home.join("usage")),
            audit: Audit::new(home),
            grants: Grants::new(home),
        })))
    }

    pub fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    pub fn kept(&self) -> Kept<'_> {
        Kept(&self.0.database)
    }

    pub fn audit(&self) -> &Audit {
        &self.0.audit
    }

    pub fn grants(&self) -> &Grants {
        &self.0.grants
    }

    /// Notes whether a session waits for an answer, so that those which do are found without reading all.
    pub fn set_waiting(&self, id: &str, is_waiting: bool) -> Result<(), StoreError> {
        self.0.layout.set_waiting(id, is_waiting)
    }

    /// Sessions that may be waiting. Their journals say whether they are.
    pub fn waiting(&self) -> Result<Vec<String>, StoreError> {
        self.0.layout.waiting()
    }

    /// Every session that has a journal, in no order.
    pub fn ids(&self) -> Result<Vec<String>, StoreError> {
        self.0.layout.journal_ids()
    }

    pub fn new_id() -> String {
        format!("{}-{:032x}", Utc::now().format("%Y%m%d"), fastrand::u128(..))
    }

    /// The folder for a session's spilled output and temporary files. It may not exist.
    pub fn files_of(&self, id: &str) -> PathBuf {
        self.0.layout.files.join(id)
    }

    /// The file of the title that the user has given it. It may not exist.
    pub fn title_of(&self, id: &str) -> PathBuf {
        self.0.layout.title(id)
    }

    /// Reads only the journal's first record.
    pub fn header(&self, id: &str) -> Result<Header, StoreError> {
        header(&self.0.layout, id)
    }

    /// A fork's inherited records too.
    pub fn records(&self, id: &str) -> Result<Records, StoreError> {
        Records::open(&self.0.layout, id)
    }

    /// The sessions that are forks, in no order.
    pub fn forks(&self) -> Result<Vec<String>, StoreError> {
        self.0.layout.forks()
    }

    /// It reads none of the parent's records. The index does, afterwards and on its own thread.
    pub async fn fork(
        &self,
        parent: Header,
        mut own: Header,
        cut: (u32, bool),
        options: Option<serde_json::Value>,
    ) -> Result<(), StoreError> {
        let (id, copy) = (own.id.clone(), own.id.clone());
        let linked =
            self.off_thread("fork in", move |layout| forks::link(layout, &parent, &copy, cut)).await?;
        own.fork = Some(odek_core::Fork { options, ..linked });
        let mark =
            self.write_new(&id, vec![Entry { seq: 0, at: Utc::now(), record: Record::Session(own) }]).await?;
        self.0.database.write(Some(mark), move |index| index.refresh(&id));
        Ok(())
    }

    /// A whole session at once. `session` is the fold of `entries`.
    pub async fn create(&self, session: Session, entries: Vec<Entry>) -> Result<(), StoreError> {
        let summary = Summary::from(&session);
        let mark = self.write_new(&summary.id, entries).await?;
        self.0.database.write(Some(mark), move |index| index.set(&summary.id, Some(&summary)));
        Ok(())
    }

    /// Returns the journal's mark. If it fails, nothing stays.
    async fn write_new(&self, id: &str, entries: Vec<Entry>) -> Result<PathBuf, StoreError> {
        let (path, mark) = (self.0.layout.journal(id)?, self.0.layout.mark(id)?);
        let write = async {
            self.off_thread("write in", move |_| {
                Writer::open(&path, 0).and_then(|mut new| new.append(&entries).map(|()| new))
            })
            .await?
            .sync()
            .await
        };
        match write.await {
            Ok(()) => Ok(mark),
            Err(error) => self.remove(id, Some(mark)).await.and(Err(error)),
        }
    }

    pub async fn summary(&self, id: &str) -> Result<Option<Summary>, StoreError> {
        let id = id.to_owned();
        self.0.database.read(move |index| index.get(id.as_bytes())).await
    }

    /// Only the session's own journal.
    pub fn reader(&self, id: &str, offset: u64) -> Result<Reader, StoreError> {
        reader(&self.0.layout, id, offset)
    }

    pub async fn load(&self, id: &str) -> Result<Loaded, StoreError> {
        let id = id.to_owned();
        self.off_thread("read", move |layout| load(layout, &id)).await
    }

    /// The same, for a session whose whole transcript is wanted.
    pub async fn load_whole(&self, id: &str) -> Result<Loaded, StoreError> {
        let mut session = Session::new(id, Utc::now());
        session.keep_transcript();
        self.off_thread("read", move |layout| fold(layout, session)).await
    }

    /// Opens the journal of `session`, `len` bytes long, for more records. The caller sees to it
    /// that a session has one writer.
    pub fn extend(&self, session: Session, len: u64) -> Result<OpenSession, StoreError> {
        let id = &session.header.id;
        let path = self.0.layout.journal(id)?;
        let mark = self.0.layout.mark(id)?;
        Ok(OpenSession { store: self.clone(), writer: Writer::open(&path, len)?, mark, session })
    }

    pub async fn delete(&self, id: &str) -> Result<(), StoreError> {
        self.reader(id, 0)?;
        // On a full disk, deleting matters more than the mark does.
        self.remove(id, self.0.layout.mark(id).ok()).await
    }

    async fn remove(&self, id: &str, mark: Option<PathBuf>) -> Result<(), StoreError> {
        let (id, copy) = (id.to_owned(), id.to_owned());
        self.off_thread("delete from", move |layout| layout.remove_session(&copy)).await?;
        self.0.database.write(mark, move |index| index.set(&id, None));
        Ok(())
    }

    pub async fn newest_saved(&self, limit: usize) -> Result<Vec<Summary>, StoreError> {
        self.0.database.read(move |index| index.newest_saved(limit)).await
    }

    pub async fn newest_in(
        &self,
        workspace: PathBuf,
        wanted: impl Fn(&Summary) -> bool + Send + 'static,
    ) -> Result<Option<Summary>, StoreError> {
        self.0.database.read(move |index| index.newest_in(&workspace, wanted)).await
    }

    pub async fn idle_since(&self, cutoff: Time) -> Result<Vec<Summary>, StoreError> {
        self.0.database.read(move |index| index.idle_since(cutoff)).await
    }

    /// Gives back the space that the index no longer needs, and says how much. A trial only says so.
    pub async fn compact(&self, is_trial: bool) -> Result<u64, StoreError> {
        self.0.database.compact(is_trial).await
    }

    /// Makes the index and the audit log durable, so that the next start has nothing to recover.
    pub async fn commit(&self) -> Result<(), StoreError> {
        let sealed = self.0.audit.seal();
        self.0.database.commit().await.and(sealed)
    }

    async fn off_thread<T: Send + 'static>(
        &self,
        action: &'static str,
        job: impl FnOnce(&Layout) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let store = self.clone();
        let done = tokio::task::spawn_blocking(move || job(&store.0.layout)).await;
        done.map_err(io::Error::other).doing(action, &self.0.layout.sessions)?
    }
}

pub(crate) fn header(layout: &Layout, id: &str) -> Result<Header, StoreError> {
    match reader(layout, id, 0)?.next_before(u64::MAX)? {
        Some(Entry { record: Record::Session(header), .. }) => Ok(header),
        _ => Ok(Header { id: id.to_owned(), ..Header::default() }),
    }
}

pub(crate) fn reader(layout: &Layout, id: &str, offset: u64) -> Result<Reader, StoreError> {
    let path = layout.journal(id)?;
    match Reader::open(&path, offset) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(StoreError::NoSession(id.to_owned())),
        opened => opened.doing("open", &path),
    }
}

pub(crate) fn load(layout: &Layout, id: &str) -> Result<Loaded, StoreError> {
    fold(layout, Session::new(id, Utc::now()))
}

fn fold(layout: &Layout, mut session: Session) -> Result<Loaded, StoreError> {
    let id = session.header.id.clone();
    let mut reader = Records::open(layout, &id)?;
    let (mut last_run_at, mut len) = (0, 0);
    while let Some(entry) = reader.read()? {
        if matches!(entry.record, Record::Run(_)) {
            last_run_at = len;
        }
        len = reader.offset();
        session.apply(entry);
    }
    // A journal that was copied to a new name is a session of that name.
    session.header.id = id;
    Ok(Loaded { session, damaged: reader.damaged(), last_run_at, len: reader.offset() })
}

/// A session and its journal, kept in step: nothing is applied that was not written.
pub struct OpenSession {
    store: Store,
    writer: Writer,
    mark: PathBuf,
    session: Session,
}

impl OpenSession {
    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn journal_len(&self) -> u64 {
        self.writer.len()
    }

    /// Writes all of the records or none.
    pub fn append(&mut self, records: impl IntoIterator<Item = Record>) -> Result<(), StoreError> {
        let at = Utc::now();
        let numbered = records.into_iter().zip(self.session.seq + 1..);
        let entries: Vec<_> = numbered.map(|(record, seq)| Entry { seq, at, record }).collect();
        self.writer.append(&entries)?;
        entries.into_iter().for_each(|entry| self.session.apply(entry));
        Ok(())
    }

    pub async fn sync(&mut self) -> Result<(), StoreError> {
        self.writer.sync().await
    }

    /// Shows the session in listings as it is now.
    pub fn publish(&self) {
        self.index(None);
    }

    pub fn close(self) {
        self.index(Some(self.mark.clone()));
    }

    pub async fn discard(self) -> Result<(), StoreError> {
        self.store.remove(&self.session.header.id, Some(self.mark)).await
    }

    fn index(&self, mark: Option<PathBuf>) {
        let summary = Summary::from(&self.session);
        self.store.0.database.write(mark, move |index| {
            index.set(&summary.id, Some(&summary))?;
            index.expire_temporary()
        });
    }
}
