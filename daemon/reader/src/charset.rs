//! A page's encoding: by its byte order mark, its header or its first tags, in that order.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

const HEAD_BYTES: usize = 2048;

pub fn decode<'a>(bytes: &'a [u8], content_type: &str) -> Cow<'a, str> {
    let in_head = || {
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]).to_lowercase();
        // A tag that could be read as ASCII is not in UTF-16, whatever it says.
        named_in(&head).filter(|_| head.trim_start().starts_with('<')).map(Encoding::output_encoding)
    };
    named_in(content_type).or_else(in_head).unwrap_or(UTF_8).decode(bytes).0
}

fn named_in(text: &str) -> Option<&'static Encoding> {
    let (_, rest) = text.split_once("charset=").or_else(|| text.split_once("encoding="))?;
    let name = rest.trim_start_matches(['"', '\'']).split(['"', '\'', ';', ' ', '>', '/']).next()?;
    Encoding::for_label(name.as_bytes())
}
