//! Which skills a text calls for.

use std::collections::HashMap;

use super::file::Skill;
use crate::words;

const ENOUGH: u32 = 3;

/// The words of a shelf's skills, by their roots.
pub(super) struct Triggers(HashMap<String, Vec<Word>>);

struct Word {
    text: String,
    skill: usize,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum Kind {
    Keyword,
    Name,
    Description,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Score {
    pub points: u32,
    /// One of its own trigger words is among them.
    pub is_triggered: bool,
    is_named: bool,
}

impl Triggers {
    pub fn of(skills: &[Skill]) -> Self {
        let mut all = HashMap::<_, Vec<Word>>::new();
        for (number, skill) in skills.iter().enumerate() {
            for (text, kind) in [
                (&skill.keywords, Kind::Keyword),
                (&skill.name, Kind::Name),
                (&skill.description, Kind::Description),
            ] {
                words::telling(text).into_iter().for_each(|text| {
                    all.entry(words::root(&text).to_owned()).or_default().push(Word {
                        text,
                        skill: number,
                        kind,
                    })
                });
            }
        }
        Self(all)
    }

    /// A word of the text counts once for each skill: 3 as a trigger word, 2 as a form of one or in the name, 1 in the description.
    pub fn matching(&self, terms: &[String], skills: usize) -> impl Iterator<Item = (usize, Score)> + use<> {
        let mut scores = vec![Score::default(); skills];
        for term in terms {
            let same_root = self.0.get(words::root(term)).map_or(&[][..], Vec::as_slice);
            for own in same_root.chunk_by(|a, b| a.skill == b.skill) {
                let Some(word) = own
                    .iter()
                    .filter(|word| words::are_akin(term, &word.text))
                    .min_by_key(|word| (word.kind, word.text != *term))
                else {
                    continue;
                };
                let score = &mut scores[word.skill];
                score.points += match word.kind {
                    Kind::Keyword if word.text == *term => 3,
                    Kind::Keyword | Kind::Name => 2,
                    Kind::Description => 1,
                };
                score.is_triggered |= word.kind == Kind::Keyword;
                score.is_named |= word.kind == Kind::Name;
            }
        }
        scores
            .into_iter()
            .enumerate()
            .filter(|(_, score)| score.points >= ENOUGH && (score.is_triggered || score.is_named))
    }
}
