//! The one search index: SQLite's FTS5, and vectors where there is a model for them.
//!
//! A shelf is what one circle may search of one kind. A passage's number holds its shelf and its
//! source, so a search never sees another shelf and needs no join to tell where a word is.

mod ranking;
mod vectors;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rusqlite::{Connection, ErrorCode, OptionalExtension, params};
use serde::Serialize;

pub(crate) use self::vectors::Meaning;
use crate::passages::Passage;
use crate::{RecallError, files, lock, words};

pub const FOLDER: &str = "index";
/// The name states the format. An index of another is not read, but built anew.
const FILE: &str = "search.v1.sqlite";
const SOURCE_SHIFT: u32 = 20;
const SHELF_SHIFT: u32 = 46;

/// Secure deletion overwrites what is removed, in the tables and in the words' own index.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;
    CREATE TABLE IF NOT EXISTS shelves (id INTEGER PRIMARY KEY, name TEXT UNIQUE, sources INTEGER DEFAULT 0, passages INTEGER DEFAULT 0);
    CREATE TABLE IF NOT EXISTS sources (id INTEGER PRIMARY KEY, shelf INTEGER, name TEXT, stamp TEXT, fault TEXT, UNIQUE (name, shelf));
    CREATE INDEX IF NOT EXISTS sources_by_shelf ON sources (shelf);
    CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON sources BEGIN UPDATE shelves SET sources = sources + 1 WHERE id = new.shelf; END;
    CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON sources BEGIN UPDATE shelves SET sources = sources - 1 WHERE id = old.shelf; END;
    CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, place TEXT, text TEXT, is_foreign INTEGER);
    CREATE TABLE IF NOT EXISTS vectors (id INTEGER PRIMARY KEY, model INTEGER, vector BLOB);
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (text, content = '', columnsize = 0,
        tokenize = \"porter unicode61 remove_diacritics 2 categories 'L* N* M* So Co'\");
    INSERT INTO words (words, rank) VALUES ('secure-delete', 1);";

pub(crate) struct Index {
    folder: PathBuf,
    connection: Mutex<Option<Connection>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Hit {
    /// A file's path, a session's or an entry's id, or a skill's name.
    pub source: String,
    pub place: String,
    pub text: String,
    pub score: f64,
    /// Outside content may have steered its words.
    pub is_foreign: bool,
}

/// A file, a session or an entry, as it is to be indexed.
#[derive(Default)]
pub(crate) struct Source {
    pub name: String,
    /// Tells whether it has changed since.
    pub stamp: String,
    /// Why it could not be read.
    pub fault: Option<String>,
    pub passages: Vec<Passage>,
    /// Its earlier passages stay.
    pub is_addition: bool,
}

pub(crate) struct Known {
    pub stamp: String,
    pub fault: Option<String>,
}

/// The index, within one transaction.
pub(crate) struct Tables<'a>(&'a Connection);

impl Index {
    pub fn new(home: &Path) -> Self {
        Self { folder: home.join(FOLDER), connection: Mutex::default() }
    }

    pub fn exists(&self) -> bool {
        self.folder.join(FILE).exists()
    }

    /// A damaged index is thrown away, and fills again as it is searched.
    pub fn with<T>(
        &self,
        mut work: impl FnMut(&Tables<'_>) -> rusqlite::Result<T>,
    ) -> Result<T, RecallError> {
        let mut connection = lock(&self.connection);
        if !self.exists() {
            self.clear(&mut connection)?;
        }
        match self.attempt(&mut connection, &mut work) {
            Err(error)
                if matches!(
                    error.sqlite_error_code(),
                    Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
                ) =>
            {
                tracing::warn!("building the search index anew: {error}");
                self.clear(&mut connection)?;
                Ok(self.attempt(&mut connection, &mut work)?)
            }
            done => Ok(done?),
        }
    }

    fn clear(&self, connection: &mut Option<Connection>) -> Result<(), RecallError> {
        *connection = None;
        files::children(&self.folder).iter().try_for_each(|file| files::remove(file))?;
        files::make_folder(&self.folder)
    }

    fn attempt<T>(
        &self,
        kept: &mut Option<Connection>,
        work: &mut impl FnMut(&Tables<'_>) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<T> {
        let open = || {
            Connection::open(self.folder.join(FILE)).and_then(|new| new.execute_batch(SCHEMA).map(|()| new))
        };
        let connection = kept.take().map_or_else(open, Ok)?;
        connection.set_prepared_statement_cache_capacity(32);
        let transaction = kept.insert(connection).transaction()?;
        let done = work(&Tables(&transaction))?;
        transaction.commit().map(|()| done)
    }

    /// Empties SQLite's log, which still holds what has just been removed.
    pub fn scrub(&self) -> Result<(), RecallError> {
        Ok(lock(&self.connection)
            .iter()
            .try_for_each(|open| open.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)"))?)
    }

    /// Makes a shelf hold these sources, given by name and stamp. Only those that have changed are read.
    pub fn mirror(
        &self,
        shelf: &str,
        present: Vec<(String, String)>,
        read: impl Fn(&str) -> Vec<Passage>,
    ) -> Result<(), RecallError> {
        let mut known = self.with(|tables| tables.sources(shelf))?;
        let (mut changed, mut has_removed) = (Vec::new(), false);
        for (name, stamp) in present {
            let earlier = known.remove(&name);
            if earlier.as_ref().is_none_or(|earlier| earlier.stamp != stamp) {
                has_removed |= earlier.is_some();
                changed.push(Source { passages: read(&name), name, stamp, ..Source::default() });
            }
        }
        self.with(|tables| {
            known.keys().try_for_each(|gone| tables.remove(shelf, gone))?;
            changed.iter().try_for_each(|source| tables.put(shelf, source))
        })?;
        if has_removed || !known.is_empty() { self.scrub() } else { Ok(()) }
    }
}

fn numbers_from(first: i64, bits: u32) -> RangeInclusive<i64> {
    first..=first + ((1 << bits) - 1)
}

fn numbers_of_source(shelf: i64, source: i64) -> RangeInclusive<i64> {
    numbers_from(shelf << SHELF_SHIFT | source << SOURCE_SHIFT, SOURCE_SHIFT)
}

fn source_of(passage: i64) -> i64 {
    (passage & ((1 << SHELF_SHIFT) - 1)) >> SOURCE_SHIFT
}

impl Tables<'_> {
    fn shelf(&self, name: &str) -> rusqlite::Result<Option<i64>> {
        self.0
            .prepare_cached("SELECT id FROM shelves WHERE name = ?")?
            .query_row([name], |row| row.get(0))
            .optional()
    }

    /// The numbers that the passages of these shelves have.
    fn numbers(&self, shelves: &[String]) -> rusqlite::Result<Vec<RangeInclusive<i64>>> {
        let ids = shelves.iter().filter_map(|name| self.shelf(name).transpose());
        ids.map(|id| Ok(numbers_from(id? << SHELF_SHIFT, SHELF_SHIFT))).collect()
    }

    pub fn shelves_under(&self, prefix: &str) -> rusqlite::Result<Vec<String>> {
        self.0
            .prepare_cached("SELECT name FROM shelves WHERE instr(name, ?) = 1")?
            .query_map([prefix], |row| row.get(0))?
            .collect()
    }

    pub fn sources(&self, shelf: &str) -> rusqlite::Result<HashMap<String, Known>> {
        let mut all = self.0.prepare_cached("SELECT name, stamp, fault FROM sources WHERE shelf = ?")?;
        all.query_map([self.shelf(shelf)?], |row| {
            Ok((row.get(0)?, Known { stamp: row.get(1)?, fault: row.get(2)? }))
        })?
        .collect()
    }

    pub fn stamp(&self, shelf: &str, name: &str) -> rusqlite::Result<Option<String>> {
        let mut one = self.0.prepare_cached("SELECT stamp FROM sources WHERE name = ? AND shelf = ?")?;
        one.query_row(params![name, self.shelf(shelf)?], |row| row.get(0)).optional()
    }

    pub fn put(&self, shelf: &str, source: &Source) -> rusqlite::Result<()> {
        self.0.prepare_cached("INSERT OR IGNORE INTO shelves (name) VALUES (?)")?.execute([shelf])?;
        let shelf = self.shelf(shelf)?.unwrap_or_default();
        let mut upsert = self.0.prepare_cached(
            "INSERT INTO sources (shelf, name, stamp, fault) VALUES (?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET stamp = excluded.stamp, fault = excluded.fault RETURNING id",
        )?;
        let id =
            upsert.query_row(params![shelf, source.name, source.stamp, source.fault], |row| row.get(0))?;
        let numbers = numbers_of_source(shelf, id);
        if !source.is_addition {
            self.empty(&numbers)?;
        }
        let mut last = self.0.prepare_cached("SELECT max(id) FROM passages WHERE id BETWEEN ? AND ?")?;
        let last: Option<i64> = last.query_row([numbers.start(), numbers.end()], |row| row.get(0))?;
        let free = last.map_or(*numbers.start(), |last| last + 1)..=*numbers.end();
        for (number, Passage { place, text, is_foreign }) in free.zip(&source.passages) {
            self.0
                .prepare_cached("INSERT INTO passages VALUES (?, ?, ?, ?)")?
                .execute(params![number, place, text, is_foreign])?;
            self.0
                .prepare_cached("INSERT INTO words (rowid, text) VALUES (?, ?)")?
                .execute(params![number, words::spaced(text)])?;
        }
        self.count(&numbers, source.passages.len() as i64)
    }

    fn count(&self, numbers: &RangeInclusive<i64>, more: i64) -> rusqlite::Result<()> {
        self.0
            .prepare_cached("UPDATE shelves SET passages = passages + ? WHERE id = ?")?
            .execute([more, numbers.start() >> SHELF_SHIFT])
            .map(drop)
    }

    pub fn remove(&self, shelf: &str, name: &str) -> rusqlite::Result<()> {
        let Some(shelf) = self.shelf(shelf)? else { return Ok(()) };
        let mut delete =
            self.0.prepare_cached("DELETE FROM sources WHERE name = ? AND shelf = ? RETURNING id")?;
        let id = delete.query_row(params![name, shelf], |row| row.get(0)).optional()?;
        id.map_or(Ok(()), |id| self.empty(&numbers_of_source(shelf, id)))
    }

    fn empty(&self, numbers: &RangeInclusive<i64>) -> rusqlite::Result<()> {
        let bounds = [numbers.start(), numbers.end()];
        let mut passages = self.0.prepare_cached("SELECT id, text FROM passages WHERE id BETWEEN ? AND ?")?;
        let mut unindex =
            self.0.prepare_cached("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)")?;
        for passage in
            passages.query_map(bounds, |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?)))?
        {
            let (number, text) = passage?;
            unindex.execute(params![number, words::spaced(&text)])?;
        }
        let removed =
            self.0.prepare_cached("DELETE FROM passages WHERE id BETWEEN ? AND ?")?.execute(bounds)?;
        self.count(numbers, -(removed as i64))?;
        self.0.prepare_cached("DELETE FROM vectors WHERE id BETWEEN ? AND ?")?.execute(bounds).map(drop)
    }

    fn hit(&self, number: i64, score: f64) -> rusqlite::Result<Hit> {
        let mut one = self.0.prepare_cached("SELECT name, place, text, is_foreign FROM passages, sources WHERE passages.id = ? AND sources.id = ?")?;
        one.query_row([number, source_of(number)], |row| {
            Ok(Hit {
                source: row.get(0)?,
                place: row.get(1)?,
                text: row.get(2)?,
                is_foreign: row.get(3)?,
                score,
            })
        })
    }
}
