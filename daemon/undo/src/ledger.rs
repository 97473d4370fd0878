//! One workspace's tables: its files as last seen, their contents, and what each turn changed.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::{FOLDER, Scope, UndoError, failed};

const KEPT_TURNS: u32 = 20;

/// The freed pages are given back, and what they held is overwritten.
const SCHEMA: &str = "
    PRAGMA auto_vacuum = FULL; PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY; PRAGMA foreign_keys = ON;
    CREATE TABLE IF NOT EXISTS blobs (hash TEXT UNIQUE, content BLOB);
    CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp INTEGER, mode INTEGER, hash TEXT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS turns (id INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT, began INTEGER, is_whole INTEGER,
        is_open INTEGER DEFAULT 1, was_cut INTEGER DEFAULT 0, was_shared INTEGER DEFAULT 0, undone INTEGER);
    CREATE TABLE IF NOT EXISTS changes (turn INTEGER REFERENCES turns ON DELETE CASCADE, path BLOB,
        old_mode INTEGER, old_hash TEXT, new_mode INTEGER, new_hash TEXT, PRIMARY KEY (turn, path)) WITHOUT ROWID;";

/// What a path holds.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct State {
    /// Its kind and permissions, or 0 if there is nothing.
    pub mode: u32,
    /// Of a file's content or a link's target. Where no copy was kept, `!`, a stamp, and why not.
    pub hash: String,
}

impl State {
    pub fn uncopied(mode: u32, stamp: i64, why: &str) -> Self {
        Self { mode, hash: format!("!{stamp} {why}") }
    }

    pub fn why_uncopied(&self) -> Option<&str> {
        Some(self.hash.strip_prefix('!')?.split_once(' ')?.1)
    }

    pub fn is_ignored(&self) -> bool {
        self.why_uncopied() == Some(crate::scan::IGNORED)
    }

    pub fn at(row: &Row<'_>, column: usize) -> rusqlite::Result<Self> {
        Ok(Self { mode: row.get(column)?, hash: row.get(column + 1)? })
    }
}

pub(crate) struct Ledger<'a> {
    pub tables: &'a Connection,
    pub scope: &'a Scope,
    pub odek_home: &'a Path,
}

pub(crate) fn path_at(row: &Row<'_>, column: usize) -> rusqlite::Result<PathBuf> {
    Ok(OsStr::from_bytes(row.get_ref(column)?.as_blob()?).into())
}

pub(crate) fn millis(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}

impl Ledger<'_> {
    pub fn transact<T>(
        home: &Path,
        name: &str,
        scope: &Scope,
        work: impl FnOnce(&Ledger<'_>) -> Result<T, UndoError>,
    ) -> Result<T, UndoError> {
        let folder = home.join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(failed("create", &folder))?;
        let mut connection = Connection::open(folder.join(name))?;
        let (pragmas, tables) = SCHEMA.split_at(SCHEMA.find("CREATE").unwrap_or(0));
        connection.execute_batch(pragmas)?;
        let transaction = connection.transaction()?;
        transaction.execute_batch(tables)?;
        let done = work(&Ledger {
            tables: &transaction,
            scope,
            odek_home: &home.canonicalize().unwrap_or_default(),
        })?;
        Ok(transaction.commit().map(|()| done)?)
    }

    /// Each path, within the workspace, with its stamp.
    pub fn stamps(&self) -> rusqlite::Result<HashMap<Vec<u8>, i64>> {
        self.tables
            .prepare("SELECT path, stamp FROM files")?
            .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect()
    }

    pub fn state(&self, path: &Path) -> rusqlite::Result<Option<State>> {
        let mut one = self.tables.prepare_cached("SELECT mode, hash FROM files WHERE path = ?")?;
        one.query_row([path.as_os_str().as_bytes()], |row| State::at(row, 0)).optional()
    }

    pub fn see(&self, path: &Path, stamp: i64, state: &State) -> rusqlite::Result<()> {
        let mut put = self.tables.prepare_cached("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)")?;
        put.execute(params![path.as_os_str().as_bytes(), stamp, state.mode, state.hash]).map(drop)
    }

    pub fn keep(&self, hash: &str, content: &[u8]) -> rusqlite::Result<()> {
        self.tables
            .prepare_cached("INSERT OR IGNORE INTO blobs VALUES (?, ?)")?
            .execute(params![hash, content])
            .map(drop)
    }

    /// Empty for what has none.
    pub fn content(&self, state: &State) -> rusqlite::Result<Vec<u8>> {
        if state.hash.is_empty() || state.why_uncopied().is_some() {
            return Ok(Vec::new());
        }
        self.tables
            .prepare_cached("SELECT content FROM blobs WHERE hash = ?")?
            .query_row([&state.hash], |row| row.get(0))
    }

    /// A path that changes twice keeps what it was at first.
    pub fn note(&self, turn: i64, path: &Path, old: &State, new: &State) -> rusqlite::Result<()> {
        let mut put = self.tables.prepare_cached(
            "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET new_mode = excluded.new_mode, new_hash = excluded.new_hash",
        )?;
        put.execute(params![turn, path.as_os_str().as_bytes(), old.mode, old.hash, new.mode, new.hash])
            .map(drop)
    }

    /// Each with when it began.
    pub fn open_turns(&self) -> rusqlite::Result<Vec<(i64, i64)>> {
        self.tables
            .prepare("SELECT id, began FROM turns WHERE is_open")?
            .query_map([], |row| Ok((row.get(0)?, row.get(1)?)))?
            .collect()
    }

    pub fn open_turn(&self, session: &str, is_whole: bool) -> Result<i64, UndoError> {
        let is_shared = self.tables.execute("UPDATE turns SET was_shared = 1 WHERE is_open", [])? > 0;
        let values = params![session, millis(SystemTime::now()), is_whole, is_shared];
        self.tables.execute(
            "INSERT INTO turns (session, began, is_whole, was_shared) VALUES (?, ?, ?, ?)",
            values,
        )?;
        Ok(self.tables.last_insert_rowid())
    }

    /// A turn that has changed nothing is no step to undo, unless that cannot be known.
    pub fn close_turn(&self, turn: i64) -> Result<(), UndoError> {
        self.tables.execute(
            "DELETE FROM changes WHERE turn = ? AND old_mode = new_mode AND old_hash = new_hash",
            [turn],
        )?;
        self.tables.execute("UPDATE turns SET is_open = 0 WHERE id = ?", [turn])?;
        self.tables.execute("DELETE FROM turns WHERE id = ?1 AND is_whole AND NOT EXISTS (SELECT 1 FROM changes WHERE turn = ?1)", [turn])?;
        self.tables.execute("DELETE FROM turns WHERE NOT is_open AND id NOT IN (SELECT id FROM turns ORDER BY id DESC LIMIT ?)", [KEPT_TURNS])?;
        // That reads every table, so it waits for every so many turns.
        if turn % i64::from(KEPT_TURNS / 4) == 0 {
            self.tables.execute_batch(
                "DELETE FROM blobs WHERE hash NOT IN (SELECT hash FROM files UNION ALL SELECT old_hash FROM changes UNION ALL SELECT new_hash FROM changes)",
            )?;
        }
        Ok(())
    }
}
