//! The newest output of a job, addressed by its place in the whole.

use std::collections::VecDeque;

pub(super) struct Ring {
    kept: VecDeque<u8>,
    capacity: usize,
    pub total: u64,
}

pub struct Page {
    pub text: String,
    /// Where the next page starts.
    pub next: u64,
    /// How much of what was asked for is no longer kept.
    pub dropped: u64,
    pub has_more: bool,
}

impl Ring {
    pub fn new(capacity: usize) -> Self {
        Self { kept: VecDeque::new(), capacity, total: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let bytes = &bytes[bytes.len().saturating_sub(self.capacity)..];
        self.kept.drain(..(self.kept.len() + bytes.len()).saturating_sub(self.capacity));
        self.kept.extend(bytes);
    }

    pub fn clear(&mut self) {
        self.kept = VecDeque::new();
    }

    pub fn page(&self, since: u64, most: usize) -> Page {
        let first = self.total - self.kept.len() as u64;
        let from = since.clamp(first, self.total);
        let mut bytes: Vec<_> = self.kept.range((from - first) as usize..).take(most).copied().collect();
        let has_more = from + (bytes.len() as u64) < self.total;
        // A character that the page would cut in two opens the next one.
        let cut = bytes.utf8_chunks().last().filter(|_| has_more).map_or(0, |last| last.invalid().len());
        bytes.truncate(bytes.len() - cut);
        let (text, next) = (String::from_utf8_lossy(&bytes).into_owned(), from + bytes.len() as u64);
        Page { text, next, dropped: from.saturating_sub(since), has_more }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_join_up_to_the_newest_output_with_no_character_cut() {
        let (mut ring, whole) = (Ring::new(700), "的🦀".repeat(500));
        whole.as_bytes().chunks(333).for_each(|chunk| ring.push(chunk));
        let mut page = ring.page(0, 64);
        assert_eq!(page.dropped, 2800);
        let mut joined = page.text.clone();
        while page.has_more {
            page = ring.page(page.next, 64);
            joined += &page.text;
        }
        assert_eq!((joined.as_str(), page.next), (&whole[2800..], 3500));
    }
}
