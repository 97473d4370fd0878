//! A page's encoding: by its byte order mark, its header, its first tags or its content, in that order.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use url::Url;

const HEAD_BYTES: usize = 2048;
/// Counted from the first byte that is not ASCII.
const SAMPLE_BYTES: usize = 64 << 10;

pub fn decode<'a>(bytes: &'a [u8], content_type: &str, address: &Url) -> Cow<'a, str> {
    let in_head = || {
        let head = String::from_utf8_lossy(&bytes[..bytes.len().min(HEAD_BYTES)]).to_lowercase();
        // A tag that could be read as ASCII is not in UTF-16, whatever it says.
        named_in(&head).filter(|_| head.trim_start().starts_with('<')).map(Encoding::output_encoding)
    };
    named_in(content_type).or_else(in_head).unwrap_or_else(|| detected(bytes, address)).decode(bytes).0
}

fn detected(bytes: &[u8], address: &Url) -> &'static Encoding {
    let sample = &bytes[..bytes.len().min(Encoding::ascii_valid_up_to(bytes) + SAMPLE_BYTES)];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(sample, sample.len() == bytes.len());
    // The detector panics on any other spelling of a top-level domain.
    let is_plain = |label: &&str| label.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
    let country = address.domain().and_then(|domain| domain.rsplit('.').next()).filter(is_plain);
    detector.guess(country.map(str::as_bytes), Utf8Detection::Allow)
}

fn named_in(text: &str) -> Option<&'static Encoding> {
    let (_, rest) = text.split_once("charset=").or_else(|| text.split_once("encoding="))?;
    let name = rest.trim_start_matches(['"', '\'']).split(['"', '\'', ';', ' ', '>', '/']).next()?;
    Encoding::for_label(name.as_bytes())
}
