//! The passages' vectors, a byte for each number.

use std::ops::RangeInclusive;

use rusqlite::params;
use sha2::{Digest, Sha256};

use super::Tables;

/// A vector, and the model that it is from.
pub(crate) struct Meaning {
    model: i64,
    vector: Vec<u8>,
}

fn model_number(model: &str) -> i64 {
    Sha256::digest(model).iter().take(7).fold(0, |number, byte| number << 8 | i64::from(*byte))
}

/// Of two vectors, and of the second with itself.
fn products(a: &[u8], b: &[u8]) -> (i64, i64) {
    let signed = |byte: &u8| i64::from(byte.cast_signed());
    a.iter()
        .zip(b)
        .fold((0, 0), |(both, own), (a, b)| (both + signed(a) * signed(b), own + signed(b) * signed(b)))
}

impl Meaning {
    pub fn new(model: &str, vector: &[f32]) -> Self {
        let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, value| value.abs().max(largest));
        let bytes = vector.iter().map(|value| ((value / largest * 127.0).round() as i8).cast_unsigned());
        Self { model: model_number(model), vector: bytes.collect() }
    }
}

impl Tables<'_> {
    /// The passages that have no vector from this model, newest first.
    pub fn without_vector(&self, shelves: &[String], model: &str) -> rusqlite::Result<Vec<i64>> {
        let mut find = self.0.prepare_cached(
            "SELECT id FROM passages LEFT JOIN vectors USING (id) WHERE id BETWEEN ? AND ? AND model IS NOT ? ORDER BY id DESC",
        )?;
        let mut numbers = Vec::new();
        for shelf in self.numbers(shelves)? {
            let found = find
                .query_map([*shelf.start(), *shelf.end(), model_number(model)], |row| row.get::<_, i64>(0))?;
            numbers.extend(found.collect::<Result<Vec<_>, _>>()?);
        }
        Ok(numbers)
    }

    /// Of those that are still there.
    pub fn texts(&self, numbers: &[i64]) -> rusqlite::Result<Vec<(i64, String)>> {
        let mut find = self.0.prepare_cached("SELECT id, text FROM passages WHERE id = ?")?;
        let each =
            numbers.iter().map(|number| find.query_row([number], |row| Ok((row.get(0)?, row.get(1)?))));
        each.filter_map(|found| rusqlite::OptionalExtension::optional(found).transpose()).collect()
    }

    /// The passage may have been replaced while its vector was made.
    pub fn put_vector(
        &self,
        number: i64,
        text: &str,
        Meaning { model, vector }: &Meaning,
    ) -> rusqlite::Result<()> {
        let mut put = self.0.prepare_cached(
            "INSERT OR REPLACE INTO vectors SELECT id, ?, ? FROM passages WHERE id = ? AND text = ?",
        )?;
        put.execute(params![model, vector, number, text]).map(drop)
    }

    pub(super) fn similarities(
        &self,
        shelves: &[RangeInclusive<i64>],
        meaning: &Meaning,
    ) -> rusqlite::Result<Vec<(i64, f64)>> {
        let mut all =
            self.0.prepare_cached("SELECT id, vector FROM vectors WHERE id BETWEEN ? AND ? AND model = ?")?;
        let (mut found, length) = (Vec::new(), products(&meaning.vector, &meaning.vector).0 as f64);
        for shelf in shelves {
            let mut rows = all.query([*shelf.start(), *shelf.end(), meaning.model])?;
            while let Some(row) = rows.next()? {
                let (both, own) = products(&meaning.vector, row.get_ref(1)?.as_blob()?);
                found.push((row.get(0)?, both as f64 / (length * own as f64).sqrt().max(1.0)));
            }
        }
        Ok(found)
    }
}
