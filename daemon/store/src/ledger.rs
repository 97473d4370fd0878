//! What every model request cost: one file of JSON lines for each UTC day. It outlives the
//! sessions that it is about, and holds nothing that was said.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use chrono::NaiveDate;
use odek_core::{Spend, Time};
use serde::{Deserialize, Serialize};

use crate::StoreError;
use crate::error::Doing;

/// The name states the format.
const SUFFIX: &str = ".v1.jsonl";

#[derive(Debug, Serialize, Deserialize)]
pub struct Charge {
    pub at: Time,
    pub profile: String,
    pub unattended: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    pub spend: Spend,
}

pub struct Ledger {
    folder: PathBuf,
    today: Mutex<Option<(NaiveDate, File)>>,
}

impl Ledger {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, today: Mutex::new(None) }
    }

    fn path(&self, day: NaiveDate) -> PathBuf {
        self.folder.join(format!("{day}{SUFFIX}"))
    }

    pub fn add(&self, charge: &Charge) -> Result<(), StoreError> {
        let day = charge.at.date_naive();
        let mut today = self.today.lock().unwrap_or_else(PoisonError::into_inner);
        let mut write = || {
            let mut file = today
                .take()
                .filter(|(open, _)| *open == day)
                .map_or_else(|| self.open(day), |(_, file)| Ok(file))?;
            let mut line = serde_json::to_vec(charge)?;
            line.push(b'\n');
            file.write_all(&line)?;
            *today = Some((day, file));
            Ok(())
        };
        write().doing("record usage in", &self.folder)
    }

    fn open(&self, day: NaiveDate) -> io::Result<File> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut file = OpenOptions::new().append(true).create(true).mode(0o600).open(self.path(day))?;
        // Half a line from a crash or a full disk must not spoil the next.
        if file.metadata()?.len() > 0 {
            file.write_all(b"\n")?;
        }
        Ok(file)
    }

    /// Visits the charges from `start` until `end`, oldest first.
    pub fn each(&self, start: Time, end: Time, mut visit: impl FnMut(Charge)) -> Result<(), StoreError> {
        for day in start.date_naive().iter_days().take_while(|day| *day <= end.date_naive()) {
            let path = self.path(day);
            let file = match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened.doing("read", &path)?,
            };
            for line in BufReader::new(file).split(b'\n') {
                let charge = serde_json::from_slice::<Charge>(&line.doing("read", &path)?).ok();
                charge.filter(|charge| (start..end).contains(&charge.at)).map(&mut visit);
            }
        }
        Ok(())
    }
}
