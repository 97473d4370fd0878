//! Whether an image reaches its end. A provider refuses one that does not, and with it each later request.

use crate::Image;

const PNG_SIGNATURE_BYTES: usize = 8;
const PNG_CHECKSUM_BYTES: usize = 4;

impl Image {
    /// It follows the file's framing and decodes no pixels.
    pub fn is_whole(bytes: &[u8]) -> bool {
        let end = match Self::media_type(bytes) {
            Some("image/png") => after_png(bytes),
            Some("image/jpeg") => after_jpeg(bytes),
            Some("image/gif") => after_gif(bytes),
            Some("image/webp") => after_webp(bytes),
            _ => None,
        };
        end.is_some()
    }
}

fn after_png(bytes: &[u8]) -> Option<&[u8]> {
    let mut rest = bytes.get(PNG_SIGNATURE_BYTES..)?;
    loop {
        let (length, chunk) = rest.split_first_chunk()?;
        let (kind, data) = chunk.split_first_chunk()?;
        rest = data.get(u32::from_be_bytes(*length) as usize..)?.get(PNG_CHECKSUM_BYTES..)?;
        if kind == b"IEND" {
            return Some(rest);
        }
    }
}

/// Segments are skipped by their length, since a thumbnail in one has an end marker of its own.
fn after_jpeg(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        rest = match rest {
            [0xff, 0xd9, after @ ..] => return Some(after),
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, segment @ ..] => {
                segment.get(u16::from_be_bytes(*segment.first_chunk()?).into()..)?
            }
            _ => rest.get(1..)?,
        };
    }
}

fn after_gif(bytes: &[u8]) -> Option<&[u8]> {
    let palette = |flags: u8| if flags & 0x80 == 0 { 0 } else { 6_usize << (flags & 7) };
    let [.., flags, _, _] = *bytes.first_chunk::<13>()?;
    let mut rest = bytes.get(13 + palette(flags)..)?;
    loop {
        rest = match rest {
            [b';', after @ ..] => return Some(after),
            [b'!', _, blocks @ ..] => after_gif_blocks(blocks)?,
            [b',', _, _, _, _, _, _, _, _, flags, frame @ ..] => {
                after_gif_blocks(frame.get(palette(*flags) + 1..)?)?
            }
            _ => rest.get(1..)?,
        };
    }
}

fn after_gif_blocks(mut rest: &[u8]) -> Option<&[u8]> {
    loop {
        match rest.split_first()? {
            (0, after) => return Some(after),
            (length, block) => rest = block.get(usize::from(*length)..)?,
        }
    }
}

fn after_webp(bytes: &[u8]) -> Option<&[u8]> {
    let (length, content) = bytes.strip_prefix(b"RIFF")?.split_first_chunk()?;
    content.get(u32::from_le_bytes(*length) as usize..)
}
