//! Which passages answer a query best.
//!
//! A passage scores by the rare words that it has, by how much its whole source is about them, and by
//! meaning where there are vectors. FTS5 only says where each word is: its own ranking would read all
//! of a common word's places, on every shelf.

use std::ops::RangeInclusive;

use rusqlite::params;

use super::{Hit, Meaning, SHELF_SHIFT, SOURCE_SHIFT, Tables};
use crate::words;

/// Of all the places of a query's words, about this many are read.
const MOST_PLACES: usize = 24_000;
/// The passages that are asked, one by one, about the words whose places were not all read.
const MOST_CHECKED: usize = 30;
const SHORTEST_PREFIX: usize = 3;
/// Similarities lie closer together than the scores of words do.
const MEANING_WEIGHT: f64 = 2.0;
/// Below this, a passage that has none of the words is about something else.
const LEAST_SIMILARITY: f64 = 0.2;

type Numbers = RangeInclusive<i64>;
/// In the order of the passages' numbers.
type Scores = Vec<(i64, f64)>;

struct Term {
    expression: String,
    /// In order, and only the newest if there are too many.
    places: Vec<i64>,
    is_cut: bool,
    weight: f64,
}

fn rarity(having: f64, all: f64) -> f64 {
    (1.0 + ((all - having).max(0.0) + 0.5) / (having + 0.5)).ln()
}

fn summed(mut scores: Scores) -> Scores {
    scores.sort_by_key(|(number, _)| *number);
    scores
        .chunk_by(|a, b| a.0 == b.0)
        .map(|same| (same[0].0, same.iter().map(|(_, score)| score).sum()))
        .collect()
}

fn relative(mut scores: Scores) -> Scores {
    let best = scores.iter().map(|(_, score)| *score).fold(f64::MIN_POSITIVE, f64::max);
    scores.iter_mut().for_each(|(_, score)| *score /= best);
    scores
}

fn score_of(scores: &Scores, number: i64) -> Option<f64> {
    scores.binary_search_by_key(&number, |(number, _)| *number).ok().map(|at| scores[at].1)
}

/// Among equals, the newest first.
fn best(mut scores: Scores, limit: usize) -> Scores {
    let order = |a: &(i64, f64), b: &(i64, f64)| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0));
    if scores.len() > limit {
        scores.select_nth_unstable_by(limit, order);
        scores.truncate(limit);
    }
    scores.sort_by(order);
    scores
}

impl Tables<'_> {
    pub fn search(
        &self,
        shelves: &[String],
        query: &str,
        meaning: Option<&Meaning>,
        limit: usize,
    ) -> rusqlite::Result<Vec<Hit>> {
        let shelves = self.numbers(shelves)?;
        let (passages, sources) = self.size(&shelves)?;
        let terms = self.terms(&shelves, query, passages)?;
        let (own, whole) = (relative(self.by_passage(&terms)?), relative(by_source(&terms, sources)));
        let by_words = |number| {
            (score_of(&own, number).unwrap_or(0.0) + score_of(&whole, number >> SOURCE_SHIFT).unwrap_or(0.0))
                / 2.0
        };
        let near = meaning
            .map(|meaning| self.similarities(&shelves, meaning))
            .transpose()?
            .map(summed)
            .unwrap_or_default();
        // A passage that has no vector yet is neither ahead nor behind for that.
        let usual = near.iter().map(|(_, similarity)| similarity).sum::<f64>() / near.len().max(1) as f64;
        let only_near = near.iter().filter(|(number, similarity)| {
            *similarity >= LEAST_SIMILARITY && score_of(&own, *number).is_none()
        });
        let fused = own.iter().chain(only_near).map(|(number, _)| {
            (*number, by_words(*number) + MEANING_WEIGHT * score_of(&near, *number).unwrap_or(usual))
        });
        best(fused.collect(), limit).into_iter().map(|(number, score)| self.hit(number, score)).collect()
    }

    /// How many passages and sources the shelves have.
    fn size(&self, shelves: &[Numbers]) -> rusqlite::Result<(f64, f64)> {
        let mut count = self.0.prepare_cached("SELECT passages, sources FROM shelves WHERE id = ?")?;
        shelves.iter().try_fold((0.0, 0.0), |sum, numbers| {
            count.query_row([numbers.start() >> SHELF_SHIFT], |row| {
                Ok((sum.0 + row.get::<_, f64>(0)?, sum.1 + row.get::<_, f64>(1)?))
            })
        })
    }

    fn places(&self, shelves: &[Numbers], expression: &str, most: usize) -> rusqlite::Result<Vec<i64>> {
        let mut find = self.0.prepare_cached(
            "SELECT rowid FROM words WHERE words MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC",
        )?;
        let mut places = Vec::new();
        for numbers in shelves {
            let found = find
                .query_map(params![expression, numbers.start(), numbers.end()], |row| row.get::<_, i64>(0))?;
            places.extend(found.take(most).collect::<Result<Vec<_>, _>>()?);
        }
        places.sort_unstable();
        Ok(places)
    }

    fn terms(&self, shelves: &[Numbers], query: &str, passages: f64) -> rusqlite::Result<Vec<Term>> {
        let (words, mut terms) = (words::terms(query), Vec::new());
        let most = MOST_PLACES / words.len().max(8);
        for word in words {
            let mut expression = format!("\"{word}\"");
            let mut places = self.places(shelves, &expression, most)?;
            if places.is_empty() && word.chars().count() >= SHORTEST_PREFIX {
                expression.push('*');
                places = self.places(shelves, &expression, most)?;
            }
            let is_cut = places.len() >= most;
            // All that is known of a word that is cut is that it is common.
            let having = if is_cut { (places.len() as f64 * passages).sqrt() } else { places.len() as f64 };
            terms.extend((!places.is_empty()).then(|| Term {
                expression,
                places,
                is_cut,
                weight: rarity(having, passages),
            }));
        }
        self.add_meetings(shelves, &mut terms).map(|()| terms)
    }

    /// An old passage that has all of the common words would otherwise be missed.
    fn add_meetings(&self, shelves: &[Numbers], terms: &mut [Term]) -> rusqlite::Result<()> {
        if terms.len() > 1 && terms.iter().all(|term| term.is_cut) {
            let all: Vec<_> = terms.iter().map(|term| term.expression.as_str()).collect();
            let meetings = self.places(shelves, &all.join(" AND "), MOST_CHECKED)?;
            for Term { places, .. } in terms {
                places.extend(&meetings);
                places.sort_unstable();
                places.dedup();
            }
        }
        Ok(())
    }

    fn by_passage(&self, terms: &[Term]) -> rusqlite::Result<Scores> {
        let mut scores = summed(
            terms.iter().flat_map(|term| term.places.iter().map(|number| (*number, term.weight))).collect(),
        );
        let common: Vec<_> = terms.iter().filter(|term| term.is_cut).collect();
        if common.is_empty() {
            return Ok(scores);
        }
        for (number, _) in best(scores.clone(), MOST_CHECKED) {
            let own = words::words(&self.hit(number, 0.0)?.text);
            let has = |term: &&&Term| {
                own.iter().any(|word| words::are_akin(term.expression.trim_matches(['"', '*']), word))
            };
            let unread = common.iter().filter(|term| term.places.binary_search(&number).is_err());
            scores.extend(unread.filter(has).map(|term| (number, term.weight)));
        }
        Ok(summed(scores))
    }
}

fn by_source(terms: &[Term], sources: f64) -> Scores {
    let each = terms.iter().filter(|term| !term.is_cut).flat_map(|term| {
        let groups = || term.places.chunk_by(|a, b| a >> SOURCE_SHIFT == b >> SOURCE_SHIFT);
        let weight = rarity(groups().count() as f64, sources);
        groups()
            .map(move |same| (same[0] >> SOURCE_SHIFT, weight * same.len() as f64 / (same.len() + 1) as f64))
    });
    summed(each.collect())
}
