//! Ogg Opus, the format of voice notes.

use opus_pure::{OggOpusReader, OpusDecoder, Trim};

use super::{AudioError, RATE, Sound, damaged};

/// 120 ms, in samples.
const LONGEST_PACKET: usize = RATE * 120 / 1000;

/// The first page of such a file holds nothing but the Opus header.
pub fn is_opus(file: &[u8]) -> bool {
    const PAGE_HEADER_BYTES: usize = 28;
    file.starts_with(b"OggS")
        && file.get(PAGE_HEADER_BYTES..).is_none_or(|rest| rest.starts_with(b"OpusHead"))
}

/// Opus decodes straight to the rate and channels that are asked of it. A stream may end on any
/// whole page, since not every recorder marks its last.
pub fn decode(file: &[u8]) -> Result<Sound, AudioError> {
    let mut reader = OggOpusReader::new(file).map_err(damaged)?;
    let mut decoder = OpusDecoder::new(RATE as i32, 1).map_err(damaged)?;
    let mut trim = Trim::new(reader.head(), RATE as i32, 1).map_err(damaged)?;
    let (mut sound, mut block) = (Sound::new(RATE)?, vec![0.0; LONGEST_PACKET]);
    for packet in reader.packets() {
        let packet = packet.map_err(damaged)?;
        let count = decoder.decode(&packet.data, LONGEST_PACKET, &mut block).map_err(damaged)?;
        sound.extend(trim.keep(&packet, &block[..count]), 1)?;
    }
    Ok(sound)
}
