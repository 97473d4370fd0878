//! `patch`: replaces text in a file and leaves every other byte alone.

use std::io::Read;
use std::ops::Range;
use std::path::PathBuf;

use memchr::{memchr, memchr_iter, memmem, memrchr};
use odek_core::Action;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Context;
use crate::blocking::{Disk, cannot, with_disk};
use crate::tool::Definition;

const MAX_FILE_BYTES: usize = 64 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    path: PathBuf,
    /// Exact text; must occur once unless replace_all
    old_string: String,
    #[serde(default)]
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

impl Definition for Patch {
    const NAME: &str = "patch";
    const DESCRIPTION: &str = "Replace old_string with new_string in a file.";
    const READ_ONLY: bool = false;

    fn action(self) -> Action {
        Action::Write(self.path)
    }

    async fn run(self, context: &Context) -> Result<String, String> {
        with_disk(context, move |disk| self.edit(disk).map_err(|error| cannot("patch", &self.path, error)))
            .await
    }
}

fn too_large() -> String {
    format!("the file is or would be over {} MiB; edit it with the shell", MAX_FILE_BYTES >> 20)
}

impl Patch {
    fn edit(&self, disk: &Disk) -> Result<String, Box<dyn std::error::Error>> {
        let mut before = Vec::new();
        disk.open_path(&self.path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut before)?;
        if before.len() > MAX_FILE_BYTES {
            return Err(too_large().into());
        }
        let (after, count) = self.apply(&before)?;
        disk.files.write(&self.path, &after)?;
        Ok(format!(
            "Replaced {count} occurrence{} in {}",
            if count == 1 { "" } else { "s" },
            self.path.display()
        ))
    }

    fn apply(&self, before: &[u8]) -> Result<(Vec<u8>, usize), String> {
        let old = self.old_string.replace("\r\n", "\n");
        if old.is_empty() {
            return Err("old_string is empty; use write_file to write a whole file".into());
        }
        let folded = Folded::new(before);
        self.check_matches(&folded.text, old.as_bytes())?;
        let new_with_crlf = self.new_string.replace("\r\n", "\n").replace('\n', "\r\n");
        let (mut after, mut copied, mut count) = (Vec::with_capacity(before.len()), 0, 0);
        let mut endings = LineEndings { text: before, known_until: 0, is_crlf: false };
        for start in memmem::find_iter(&folded.text, &old) {
            let found = folded.in_original(start..start + old.len());
            let new = if endings.is_crlf_at(found.start) { &new_with_crlf } else { &self.new_string };
            after.extend_from_slice(&before[copied..found.start]);
            after.extend_from_slice(new.as_bytes());
            (copied, count) = (found.end, count + 1);
            if after.len() > MAX_FILE_BYTES {
                return Err(too_large());
            }
        }
        after.extend_from_slice(&before[copied..]);
        if after == before {
            return Err("new_string is the same as old_string, so nothing would change".into());
        }
        Ok((after, count))
    }

    fn check_matches(&self, text: &[u8], old: &[u8]) -> Result<(), String> {
        let first = memmem::find(text, old).ok_or(
            "old_string was not found; read the file and copy the text exactly, with its indentation",
        )?;
        let second = memmem::find(&text[first + 1..], old).map(|offset| first + 1 + offset);
        match second.filter(|_| !self.replace_all) {
            None => Ok(()),
            Some(second) => {
                let [first, second] = [first, second].map(|at| memchr_iter(b'\n', &text[..at]).count() + 1);
                Err(format!(
                    "old_string occurs more than once, first at lines {first} and {second}; include more of \
                     the text around it, or set replace_all"
                ))
            }
        }
    }
}

/// A text with CRLF read as LF, since models do not reproduce line endings.
struct Folded {
    text: Vec<u8>,
    /// Where in `text` the line feeds are that lost their carriage return.
    folds: Vec<usize>,
}

impl Folded {
    fn new(original: &[u8]) -> Self {
        let (mut text, mut folds, mut copied) = (Vec::with_capacity(original.len()), Vec::new(), 0);
        for at in memmem::find_iter(original, b"\r\n") {
            text.extend_from_slice(&original[copied..at]);
            folds.push(text.len());
            copied = at + 1;
        }
        text.extend_from_slice(&original[copied..]);
        Self { text, folds }
    }

    fn in_original(&self, range: Range<usize>) -> Range<usize> {
        let unfold = |at| at + self.folds.partition_point(|fold| *fold < at);
        unfold(range.start)..unfold(range.end)
    }
}

/// Tells how the line at a position ends, for positions that only grow, reading each line once.
struct LineEndings<'a> {
    text: &'a [u8],
    known_until: usize,
    is_crlf: bool,
}

impl LineEndings<'_> {
    fn is_crlf_at(&mut self, at: usize) -> bool {
        if at >= self.known_until {
            let own = memchr(b'\n', &self.text[at..]).map(|offset| at + offset);
            // A last line without an ending follows the one before.
            let ending = own.or_else(|| memrchr(b'\n', self.text));
            self.is_crlf = ending.is_some_and(|end| self.text[..end].ends_with(b"\r"));
            self.known_until = own.map_or(usize::MAX, |end| end + 1);
        }
        self.is_crlf
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(before: &[u8], old: &str, new: &str, replace_all: bool) -> Result<Vec<u8>, String> {
        let patch =
            Patch { path: PathBuf::new(), old_string: old.into(), new_string: new.into(), replace_all };
        patch.apply(before).map(|(after, _)| after)
    }

    #[test]
    fn no_byte_outside_the_edit_changes() {
        let pieces: [&[u8]; 7] = [b"\r\n", b"\n", b"\r", b"\xff", "\u{feff}".as_bytes(), b"\0", b"text"];
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..2000 {
            let mut noise =
                || (0..random.usize(..8)).flat_map(|_| pieces[random.usize(..7)]).copied().collect();
            let (head, tail): (Vec<u8>, Vec<u8>) = (noise(), noise());
            for ending in ["\n", "\r\n"] {
                let around = |middle: String| [&head, middle.as_bytes(), &tail].concat();
                let after = apply(&around(format!("A{ending}B")), "A\nB", "1\n2\n3", false).unwrap();
                assert_eq!(after, around(format!("1{ending}2{ending}3")));
            }
        }
    }

    #[test]
    fn a_match_at_a_line_ending_takes_all_of_it() {
        assert_eq!(apply(b"a\r\nb\r\nc", "\nb", "", false).unwrap(), b"a\r\nc");
        assert_eq!(apply(b"a\r\nb\r\nc", "b\n", "", false).unwrap(), b"a\r\nc");
        assert_eq!(apply(b"a\r\nb\r\nc", "c", "c\nd", false).unwrap(), b"a\r\nb\r\nc\r\nd");
        assert_eq!(apply(b"x\r\nx\n", "x", "y\nz", true).unwrap(), b"y\r\nz\r\ny\nz\n");
    }

    #[test]
    fn an_ambiguous_match_is_refused_even_when_it_overlaps() {
        assert!(apply(b"x\ny\r\nx", "x", "z", false).unwrap_err().contains("lines 1 and 3"));
        assert!(apply(b"aaa", "aa", "b", false).unwrap_err().contains("more than once"));
    }
}
