//! How text becomes the words that are indexed and asked for.

use std::borrow::Cow;

use icu_normalizer::ComposingNormalizerBorrowed;

/// More than this in a query only costs time.
const MOST_TERMS: usize = 32;
const MOST_QUERY_BYTES: usize = 16 << 10;
const STEM_CHARACTERS: usize = 4;

#[rustfmt::skip]
const COMMON: &[&str] = &[
    "a", "an", "and", "are", "as", "at", "be", "been", "but", "by", "can", "could", "did", "do", "does", "for", "from", "had",
    "has", "have", "he", "her", "him", "his", "how", "i", "if", "in", "into", "is", "it", "its", "me", "my", "of", "on", "or",
    "our", "s", "she", "so", "t", "than", "that", "the", "their", "them", "then", "there", "these", "they", "this", "to", "us",
    "was", "we", "were", "what", "when", "where", "which", "who", "whom", "why", "will", "with", "would", "you", "your",
];

/// Thai, Lao, Tibetan, Burmese, Khmer, Japanese, Chinese, Korean and emoji, where spaces do not part the words.
fn is_unspaced(c: char) -> bool {
    matches!(c as u32, 0xe00..=0x109f | 0x1780..=0x17ff | 0x2600..=0x27bf | 0x3040..=0x9fff | 0xac00..=0xd7af | 0xf900..=0xfaff | 0x1f000..=0x3ffff)
}

fn is_separator(c: char) -> bool {
    let is_mark = matches!(c as u32, 0x300..=0xdff) && !"।॥،؛؟۔".contains(c);
    !(c.is_alphanumeric() || is_mark || is_unspaced(c))
}

/// Each character of a script without spaces becomes a word, and is then asked for in pairs.
pub(crate) fn spaced(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut out = String::with_capacity(text.len());
    for c in ComposingNormalizerBorrowed::new_nfkc().normalize(text).chars() {
        match c {
            _ if is_unspaced(c) => out.extend([' ', c, ' ']),
            _ => out.push(if is_separator(c) { ' ' } else { c }),
        }
    }
    out.into()
}

/// In lower case and in order. None holds a quotation mark or any other syntax.
pub(crate) fn words(text: &str) -> Vec<String> {
    let text = ComposingNormalizerBorrowed::new_nfkc().normalize(text).to_lowercase();
    let mut found = Vec::new();
    for word in text.split(is_separator) {
        let characters: Vec<_> = word.chars().collect();
        for run in characters.chunk_by(|a, b| is_unspaced(*a) == is_unspaced(*b)) {
            match run {
                [first, _, ..] if is_unspaced(*first) => {
                    found.extend(run.windows(2).map(|pair| format!("{} {}", pair[0], pair[1])))
                }
                _ => found.push(run.iter().collect()),
            }
        }
    }
    found
}

/// The distinct words that tell what a text is about.
pub(crate) fn telling(text: &str) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    let mut all = words(&text[..text.floor_char_boundary(MOST_QUERY_BYTES)]);
    all.retain(|word| !COMMON.contains(&word.as_str()) && seen.insert(word.clone()));
    all
}

/// What a query asks the index for.
pub(crate) fn terms(query: &str) -> Vec<String> {
    let mut terms = Some(telling(query)).filter(|terms| !terms.is_empty()).unwrap_or_else(|| words(query));
    terms.truncate(MOST_TERMS);
    terms
}

/// Whether one is the other with an ending, near enough.
pub(crate) fn are_akin(a: &str, b: &str) -> bool {
    let shared = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    let (a_length, b_length) = (a.chars().count(), b.chars().count());
    a == b
        || (shared >= STEM_CHARACTERS
            && shared + 1 >= a_length.min(b_length)
            && shared + 3 >= a_length.max(b_length))
}

/// What all words that are akin begin with.
pub(crate) fn root(word: &str) -> &str {
    word.char_indices().nth(STEM_CHARACTERS).map_or(word, |(end, _)| &word[..end])
}

/// How many of `terms` the text has.
pub(crate) fn shared(terms: &[String], text: &str) -> usize {
    let own = telling(text);
    terms.iter().filter(|term| own.iter().any(|word| are_akin(term, word))).count()
}

/// Together they are the whole text.
pub(crate) fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(['\n', '。', '！', '？']).flat_map(|line| line.split_inclusive(". "))
}
