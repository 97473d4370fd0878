//! `read_file`: returns a page of a text file, or an image.

use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use odek_core::{Action, Image, ToolSpec, Wants};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::blocking::{cannot, with_disk};
use crate::{Context, Output, Tool, arguments};

const DEFAULT_LINES: usize = 500;
const MAX_LINES: usize = 2000;
const MAX_PAGE_BYTES: usize = 64 << 10;
/// As Base64 this is 5 MiB, the most that every provider takes.
const MAX_IMAGE_BYTES: usize = 3840 << 10;
pub const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reading {
    path: PathBuf,
    /// First line, from 1
    offset: Option<usize>,
    limit: Option<usize>,
}

pub struct ReadFile;

impl ReadFile {
    pub const NAME: &str = "read_file";
}

#[async_trait]
impl Tool for ReadFile {
    fn spec(&self) -> ToolSpec {
        arguments::spec::<Reading>(Self::NAME, "Read a text file, in pages, or an image.", true)
    }

    fn action(&self, arguments: &str) -> Result<(Action, Wants), String> {
        Ok((Action::Read(arguments::parse::<Reading>(arguments)?.path), Wants::default()))
    }

    async fn call(&self, arguments: &str, context: &Context) -> Output {
        let read = async {
            let reading: Reading = arguments::parse(arguments)?;
            with_disk(context, move |disk| {
                let file =
                    disk.open_path(&reading.path).map_err(|error| cannot("read", &reading.path, error))?;
                reading.read(BufReader::new(file)).map_err(|error| cannot("read", &reading.path, error))
            })
            .await
        };
        read.await.unwrap_or_else(|fault| Err(fault).into())
    }
}

impl Reading {
    fn read(&self, mut file: impl BufRead) -> io::Result<Output> {
        let Some(media_type) = Image::media_type(file.fill_buf()?) else {
            let limit = arguments::count(self.limit, DEFAULT_LINES, MAX_LINES);
            return Ok(Ok(page(file, self.offset.unwrap_or(1).max(1), limit)?).into());
        };
        let mut bytes = Vec::new();
        if file.take(MAX_IMAGE_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_IMAGE_BYTES {
            let most = MAX_IMAGE_BYTES >> 10;
            return Err(io::Error::other(format!(
                "an image may have {most} KiB; scale it down with the shell"
            )));
        }
        if !Image::is_whole(&bytes) {
            return Err(io::Error::other(format!(
                "it starts as {media_type} but is cut short or damaged; make or download it again"
            )));
        }
        let name = self.path.display().to_string();
        let text = format!("{name}: {media_type}, {} bytes", bytes.len());
        let image = Image { name, media_type: media_type.into(), base64: BASE64_STANDARD.encode(bytes) };
        Ok(Output { text, failed: false, images: vec![image] })
    }
}

fn page(mut file: impl BufRead, first: usize, limit: usize) -> io::Result<String> {
    let start = file.fill_buf()?;
    if start.contains(&0) {
        return Err(io::Error::other("it is not UTF-8 text; inspect or convert it with the shell"));
    }
    let bom = if start.starts_with(BOM) { BOM.len() } else { 0 };
    file.consume(bom);
    let mut skipped = 0;
    while skipped + 1 < first && file.skip_until(b'\n')? > 0 {
        skipped += 1;
    }
    let (bytes, lines, has_more) = take_lines(&mut file, limit)?;
    let text = String::from_utf8_lossy(&bytes);
    match lines {
        0 if has_more => Ok(format!(
            "{text}\n[Line {first} is cut after {} bytes: read the rest of it with the shell (cut -b). \
             The next line is offset={}.]",
            bytes.len(),
            first + 1
        )),
        0 if first == 1 => Ok("(empty file)".into()),
        0 => Err(io::Error::other(format!("offset {first} is past its last line, {skipped}"))),
        _ if has_more => {
            Ok(format!("{text}[Lines {first}-{}. More with offset={}.]", skipped + lines, first + lines))
        }
        _ if text.trim().is_empty() => Ok(format!("{text}[Only white space.]")),
        _ => Ok(text.into_owned()),
    }
}

/// The lines that fit a page, their number, and whether more follows. If not even one fits, its start.
fn take_lines(file: &mut impl BufRead, limit: usize) -> io::Result<(Vec<u8>, usize, bool)> {
    let mut bytes = Vec::new();
    for lines in 0..limit {
        let before = bytes.len();
        if file.take((MAX_PAGE_BYTES + 1 - before) as u64).read_until(b'\n', &mut bytes)? == 0 {
            return Ok((bytes, lines, false));
        }
        if bytes.len() > MAX_PAGE_BYTES {
            bytes.truncate(if lines > 0 { before } else { MAX_PAGE_BYTES });
            bytes.truncate(bytes.len() - bytes.utf8_chunks().last().map_or(0, |it| it.invalid().len()));
            return Ok((bytes, lines, true));
        }
    }
    Ok((bytes, limit, !file.fill_buf()?.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn following_the_offsets_gives_back_the_whole_file() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..20 {
            let lines = (0..random.usize(1..300)).map(|_| format!("x{}", "的".repeat(random.usize(..900))));
            let whole = lines.collect::<Vec<_>>().join("\r\n");
            let (mut joined, mut next, limit) = (String::new(), Some(1), random.usize(1..200));
            while let Some(first) = next {
                let text = page(whole.as_bytes(), first, limit).unwrap();
                let (content, note) = text.split_once("[Lines").unwrap_or((&text, ""));
                joined += content;
                next = note.split_once("offset=").map(|(_, it)| it.trim_end_matches(".]").parse().unwrap());
            }
            assert_eq!(joined, whole);
        }
    }

    #[test]
    fn a_line_longer_than_a_page_is_cut_between_characters_and_says_so() {
        let text = page(format!("{}\nnext", "的".repeat(MAX_PAGE_BYTES)).as_bytes(), 1, 10).unwrap();
        assert!(text.contains("的\n[Line 1 is cut after 65535 bytes") && text.ends_with("offset=2.]"));
    }

    #[test]
    fn an_offset_past_the_end_names_the_last_line() {
        let error = page(&b"a\nb"[..], usize::MAX, 10).unwrap_err();
        assert!(error.to_string().ends_with("past its last line, 2"));
    }
}
