//! WAV, MP3 and M4A.

use std::io::{Cursor, ErrorKind};

use symphonia::core::errors::Error;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadOnlySource};
use symphonia::default::{get_codecs, get_probe};

use super::{AudioError, Sound, damaged};

/// How far an encoder's padding may put the decoded length from the stated one, in samples.
const PADDING: u64 = 4608;

pub fn decode(file: &[u8]) -> Result<Sound, AudioError> {
    let is_mp4 = file.get(4..8) == Some(b"ftyp");
    let mut reader = open(file, is_mp4)?;
    let track = reader.default_track(TrackType::Audio).ok_or(AudioError::Unknown)?;
    let codec = track.codec_params.as_ref().and_then(|codec| codec.audio()).ok_or(AudioError::Unknown)?;
    let mut decoder = get_codecs().make_audio_decoder(codec, &Default::default())?;
    let (track, stated, mut sound, mut block) = (track.id, track.num_frames, None, Vec::new());
    while let Some(packet) = reader.next_packet().or_else(|error| end_or(error, stated))? {
        if packet.track_id != track {
            continue;
        }
        let decoded = decoder.decode(&packet)?;
        decoded.copy_to_vec_interleaved(&mut block);
        // The container's word on the rate may differ from the codec's.
        let sound = match &mut sound {
            Some(sound) => sound,
            None => sound.insert(Sound::new(decoded.spec().rate() as usize)?),
        };
        sound.extend(&block, decoded.spec().channels().count())?;
    }
    let sound = sound.ok_or(AudioError::Empty)?;
    // Nothing else shows that an MP3 was cut.
    let is_cut = !is_mp4 && stated.is_some_and(|stated| sound.samples.len() as u64 + PADDING < stated);
    if is_cut { Err(damaged("it is shorter than its header says")) } else { Ok(sound) }
}

/// Only MP4 gets to seek: an MP3's reader would use that to guess a length that is not stated.
fn open(file: &[u8], is_mp4: bool) -> Result<Box<dyn FormatReader + '_>, AudioError> {
    let source: Box<dyn MediaSource> =
        if is_mp4 { Box::new(Cursor::new(file)) } else { Box::new(ReadOnlySource::new(file)) };
    let stream = MediaSourceStream::new(source, Default::default());
    let reader = get_probe().probe(&Default::default(), stream, Default::default(), Default::default());
    reader.map_err(|error| if is_mp4 { damaged(error) } else { error.into() })
}

/// What was written to a pipe states no length, and so may end anywhere.
fn end_or<T>(error: Error, stated: Option<u64>) -> Result<Option<T>, Error> {
    match error {
        Error::IoError(cause) if cause.kind() == ErrorKind::UnexpectedEof && stated.is_none() => Ok(None),
        other => Err(other),
    }
}

impl From<Error> for AudioError {
    fn from(error: Error) -> Self {
        match error {
            Error::Unsupported(_) => Self::Unknown,
            other => damaged(other),
        }
    }
}
