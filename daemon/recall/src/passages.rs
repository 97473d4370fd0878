//! Cuts a text into the pieces that a search finds.

/// A few paragraphs: enough to answer from, and within what a small embedding model reads.
const PASSAGE_BYTES: usize = 600;
const LONGEST_BYTES: usize = 1000;
const HEADING_CHARACTERS: usize = 60;

#[derive(Clone, Default)]
pub(crate) struct Passage {
    pub place: String,
    pub text: String,
    /// Outside content may have steered its words.
    pub is_foreign: bool,
}

/// How a place in a document is named.
#[derive(Clone, Copy)]
pub(crate) enum Places {
    Lines,
    /// Pages are parted by form feeds.
    Pages,
    /// For text that was made from markup, whose lines are not the file's.
    Headings,
}

/// Each with the byte at which it starts. A heading or a page starts a new one.
pub(crate) fn cut(text: &str) -> Vec<(usize, &str)> {
    let (mut pieces, mut start, mut end) = (Vec::new(), 0, 0);
    for block in text.split_inclusive("\n\n").flat_map(bounded) {
        let (so_far, is_new_part) = (&text[start..end], block.starts_with(['#', '\x0c']));
        let is_only_heading = so_far.trim_start().starts_with('#')
            && !so_far.trim().contains('\n')
            && so_far.len() < PASSAGE_BYTES;
        if (is_new_part || so_far.len() + block.len() > PASSAGE_BYTES) && !is_only_heading {
            pieces.push((start, so_far));
            start = end;
        }
        end += block.len();
    }
    pieces.push((start, &text[start..]));
    let trimmed = pieces
        .into_iter()
        .map(|(start, piece)| (start + piece.len() - piece.trim_start().len(), piece.trim()));
    trimmed.filter(|(_, piece)| !piece.is_empty()).collect()
}

/// A long paragraph in parts, parted at the best break that each has.
fn bounded(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let most = &rest[..rest.floor_char_boundary(PASSAGE_BYTES)];
        let after =
            |mark: &&str| most.rfind(*mark).filter(|at| *at > PASSAGE_BYTES / 2).map(|at| at + mark.len());
        let end = match rest.len() {
            ..=LONGEST_BYTES => rest.len(),
            _ => ["\n", ". ", "。", " ", "，", "、"].iter().find_map(after).unwrap_or(most.len()),
        };
        let piece;
        (piece, rest) = rest.split_at(end);
        (!piece.is_empty()).then_some(piece)
    })
}

pub(crate) fn of_document(text: &str, places: Places) -> Vec<Passage> {
    let (mut line, mut page, mut seen, mut heading) = (1, 1, 0, String::new());
    let mut is_in_code = false;
    let passage = |(start, piece): (usize, &str)| {
        let passed = &text[std::mem::replace(&mut seen, start)..start];
        (line, page) = (line + passed.matches('\n').count(), page + passed.matches('\x0c').count());
        is_in_code ^= passed.lines().filter(|line| line.trim_start().starts_with("```")).count() % 2 == 1;
        let title = piece.lines().next().filter(|first| first.starts_with('#') && !is_in_code);
        if let Some(title) = title.and_then(|first| first.trim_start_matches('#').strip_prefix(' ')) {
            heading = odek_core::preview(title, HEADING_CHARACTERS);
        }
        let place = match places {
            Places::Pages => format!("page {page}"),
            Places::Lines if heading.is_empty() => format!("line {line}"),
            Places::Lines => format!("line {line}, {heading}"),
            Places::Headings if heading.is_empty() => "the start".into(),
            Places::Headings => heading.clone(),
        };
        Passage { place, text: piece.into(), is_foreign: false }
    };
    cut(text).into_iter().map(passage).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_is_lost_and_no_passage_is_long() {
        let mut random = fastrand::Rng::with_seed(3);
        let parts = ["word ", "的", "\n", "\n\n", "# Title\n\n", ". ", "\x0c", "x"];
        for _ in 0..300 {
            let text: String = (0..random.usize(..30))
                .map(|_| parts[random.usize(..parts.len())].repeat(random.usize(1..400)))
                .collect();
            let (pieces, solid) = (cut(&text), |text: &str| text.split_whitespace().collect::<String>());
            assert_eq!(pieces.iter().map(|(_, piece)| solid(piece)).collect::<String>(), solid(&text));
            assert!(
                pieces.iter().all(|(at, piece)| text[*at..].starts_with(piece)
                    && piece.len() <= PASSAGE_BYTES + LONGEST_BYTES)
            );
        }
    }
}
