//! A session's records in parts, for viewers that page through them or catch up.

use std::collections::VecDeque;
use std::ops::Range;

use odek_core::{End, Entry, Header, Record};
use odek_runtime::{EventKind, RunHandle};
use odek_store::{Store, StoreError};

use crate::{Service, ServiceError};

#[derive(Default)]
pub struct Excerpt {
    pub entries: VecDeque<Entry>,
    /// Whether the range has more records than were asked for.
    pub is_partial: bool,
    /// The number of the last record that was read, and where in the journal it ends.
    pub seq: u64,
    pub offset: u64,
    /// The replies among those that were read.
    steps: u32,
}

pub struct RunState {
    /// `running`, `waiting`, `parked`, `interrupted`, or how it ended.
    pub status: &'static str,
    pub end: Option<End>,
    /// While it goes on.
    pub handle: Option<RunHandle>,
}

impl Service {
    /// The last `most` records in the range that are `wanted`.
    pub async fn last_records(
        &self,
        id: &str,
        range: Range<u64>,
        most: usize,
        wanted: fn(&Record) -> bool,
    ) -> Result<Excerpt, ServiceError> {
        self.read_records(id, 0, move |excerpt, entry| {
            let is_inside = entry.seq < range.end;
            if range.contains(&entry.seq) && wanted(&entry.record) {
                excerpt.entries.push_back(entry);
                excerpt.is_partial |= excerpt.entries.len() > most && excerpt.entries.pop_front().is_some();
            }
            is_inside
        })
        .await
    }

    /// The first `most` records after number `seq`, which ends at `offset` or later.
    pub async fn next_records(
        &self,
        id: &str,
        seq: u64,
        offset: u64,
        most: usize,
    ) -> Result<Excerpt, ServiceError> {
        self.read_records(id, offset, move |excerpt, entry| {
            excerpt.entries.extend((entry.seq > seq).then_some(entry));
            excerpt.is_partial = excerpt.entries.len() >= most;
            !excerpt.is_partial
        })
        .await
    }

    /// How many replies there are up to record number `seq`.
    pub async fn steps_until(&self, id: &str, seq: u64) -> Result<u32, ServiceError> {
        Ok(self.read_records(id, 0, move |_, entry| entry.seq < seq).await?.steps)
    }

    /// `take` says whether to read on.
    async fn read_records(
        &self,
        id: &str,
        offset: u64,
        mut take: impl FnMut(&mut Excerpt, Entry) -> bool + Send + 'static,
    ) -> Result<Excerpt, ServiceError> {
        let id = id.to_owned();
        self.off_thread(move |store| {
            let (mut next, mut excerpt) =
                (records_from(store, &id, offset)?, Excerpt { offset, ..Excerpt::default() });
            while let Some((entry, offset)) = next()? {
                // A fork's own header has no number.
                (excerpt.seq, excerpt.offset) = (excerpt.seq.max(entry.seq), offset);
                excerpt.steps += u32::from(matches!(entry.record, Record::Reply(_)));
                if !take(&mut excerpt, entry) {
                    break;
                }
            }
            Ok(excerpt)
        })
        .await
    }

    /// The sessions that have a run now, saved or not, each with that run.
    pub async fn live_runs(&self) -> Result<Vec<(Header, RunHandle)>, ServiceError> {
        if self.runtime.active_runs() == 0 {
            return Ok(Vec::new());
        }
        let ids = self.off_thread(|store| store.ids()).await?;
        let live = ids.iter().filter_map(|id| {
            let run = self.runtime.run_of(id)?;
            Some((self.store.header(id).ok()?, run))
        });
        Ok(live.collect())
    }

    /// A run's number is that of the record which opens it.
    pub async fn number_of(&self, run: &RunHandle) -> Result<u64, ServiceError> {
        let mut watcher = self.runtime.watch_run(run)?;
        while let Some(event) = watcher.next().await? {
            if matches!(event.kind, EventKind::Recorded(Record::Run(_))) {
                return Ok(event.seq);
            }
        }
        Ok(0)
    }

    /// `None` if the session has no run of that number.
    pub async fn run_state(&self, id: &str, number: u64) -> Result<Option<RunState>, ServiceError> {
        let live = self.runtime.run_of(id);
        let bounds = self.read_records(id, 0, move |excerpt, entry| {
            let is_bound = entry.seq >= number && matches!(entry.record, Record::Run(_) | Record::End(_));
            excerpt.entries.extend(is_bound.then_some(entry));
            excerpt.entries.len() < 2
        });
        let mut bounds = bounds.await?.entries.into_iter();
        if !matches!(bounds.next(), Some(Entry { seq, record: Record::Run(_), .. }) if seq == number) {
            return Ok(None);
        }
        Ok(Some(match (bounds.next().map(|entry| entry.record), live) {
            (Some(Record::End(end)), _) => {
                RunState { status: end.status.into(), end: Some(end), handle: None }
            }
            (None, Some(run)) => RunState::of(run),
            _ => RunState { status: "interrupted", end: None, handle: None },
        }))
    }
}

impl RunState {
    pub fn of(run: RunHandle) -> Self {
        let status = match (run.is_asking(), run.is_parked()) {
            (true, _) => "waiting",
            (_, true) => "parked",
            _ => "running",
        };
        Self { status, end: None, handle: Some(run) }
    }
}

type Next = Box<dyn FnMut() -> Result<Option<(Entry, u64)>, StoreError>>;

/// Each with the offset after it. From the start, a fork's inherited records come first.
fn records_from(store: &Store, id: &str, offset: u64) -> Result<Next, StoreError> {
    if offset == 0 {
        let mut records = store.records(id)?;
        return Ok(Box::new(move || Ok(records.read()?.map(|entry| (entry, records.offset())))));
    }
    let mut reader = store.reader(id, offset)?;
    Ok(Box::new(move || Ok(reader.next_before(u64::MAX)?.map(|entry| (entry, reader.offset())))))
}
