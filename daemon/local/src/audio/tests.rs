use std::f32::consts::TAU;

use opus_pure::{Application, MAX_PACKET_BYTES, OggOpusWriter, OpusEncoder, OpusHead};

use super::*;

const PITCH: usize = 440;

/// Two seconds of it.
fn tone(rate: usize, channels: usize) -> Vec<f32> {
    let sample = |index| 0.5 * (TAU * (index / channels * PITCH % rate) as f32 / rate as f32).sin();
    (0..2 * rate * channels).map(sample).collect()
}

fn wav(rate: u32, channels: u16, samples: &[f32]) -> Vec<u8> {
    let data: Vec<u8> = samples.iter().flat_map(|sample| sample.to_le_bytes()).collect();
    let (size, frame, float) = (data.len() as u32, 4 * channels, 3_u16);
    let format = [
        &float.to_le_bytes()[..],
        &channels.to_le_bytes(),
        &rate.to_le_bytes(),
        &(rate * u32::from(frame)).to_le_bytes(),
        &frame.to_le_bytes(),
        &32_u16.to_le_bytes(),
    ];
    let start = [&b"RIFF"[..], &(size + 36).to_le_bytes(), b"WAVEfmt \x10\0\0\0"];
    [&start.concat()[..], &format.concat(), b"data", &size.to_le_bytes(), &data].concat()
}

fn ogg_opus(channels: usize) -> Vec<u8> {
    let mut encoder = OpusEncoder::new(48_000, channels, Application::Voip).unwrap();
    let mut writer = OggOpusWriter::new(Vec::new(), OpusHead::for_encoder(&encoder, 48_000)).unwrap();
    let mut packet = [0; MAX_PACKET_BYTES];
    for frame in tone(48_000, channels).chunks_exact(960 * channels) {
        let length = encoder.encode(frame, 960, &mut packet).unwrap();
        writer.write_packet(&packet[..length]).unwrap();
    }
    writer.finish().unwrap()
}

fn assert_is_the_tone(samples: &[f32]) {
    assert!(samples.len().abs_diff(2 * RATE) < RATE / 50, "{} samples", samples.len());
    let second = &samples[RATE / 2..][..RATE];
    let cycles = second.windows(2).filter(|pair| pair[0] < 0.0 && pair[1] >= 0.0).count();
    let peak = second.iter().copied().fold(0.0, f32::max);
    assert!(cycles.abs_diff(PITCH) <= 1 && (0.4..0.6).contains(&peak), "{cycles} cycles, peak {peak}");
}

#[test]
fn length_pitch_and_level_survive_any_rate_and_channels() {
    for (rate, channels) in [(8_000, 1), (16_000, 1), (22_050, 1), (44_100, 2)] {
        assert_is_the_tone(&decode(&wav(rate, channels, &tone(rate as usize, channels.into()))).unwrap());
    }
    for channels in [1, 2] {
        assert_is_the_tone(&decode(&ogg_opus(channels)).unwrap());
    }
}

#[test]
fn what_is_not_audio_is_named_as_such() {
    assert_eq!(decode(b""), Err(AudioError::Empty));
    assert_eq!(decode(&wav(16_000, 1, &[])), Err(AudioError::Empty));
    assert_eq!(decode(&b"Dear reader, ".repeat(100)), Err(AudioError::Unknown));
    assert!(decode(&wav(1, 1, &[0.0; 100])).is_err());
}

#[test]
fn a_cut_file_is_refused() {
    for file in [ogg_opus(1), wav(16_000, 1, &tone(16_000, 1))] {
        for length in [20, 40, file.len() / 2 + 1, file.len() * 9 / 10] {
            let outcome = decode(&file[..length]).map(|samples| samples.len());
            assert!(
                matches!(outcome, Err(AudioError::Damaged(_))),
                "{length} of {}: {outcome:?}",
                file.len()
            );
        }
    }
}

#[test]
fn a_note_whose_last_page_is_not_marked_is_read() {
    let file = ogg_opus(1);
    let last_page = file.windows(4).rposition(|bytes| bytes == b"OggS").unwrap();
    assert!(decode(&file[..last_page]).unwrap().len() > RATE);
}

#[test]
fn a_wav_that_states_no_length_is_read() {
    let mut file = wav(16_000, 1, &tone(16_000, 1));
    for length in [4..8, 40..44] {
        file[length].fill(0xff);
    }
    assert_is_the_tone(&decode(&file).unwrap());
}

#[test]
fn a_damaged_header_gives_an_error_or_usable_samples() {
    let (mut random, whole) = (fastrand::Rng::with_seed(1), wav(16_000, 1, &[f32::NAN, f32::MAX, 0.5, -9.0]));
    assert_eq!(decode(&whole).unwrap(), [0.0, 1.0, 0.5, -1.0]);
    for _ in 0..200 {
        let mut file = whole.clone();
        file[random.usize(..44)] = random.u8(..);
        assert!(decode(&file).unwrap_or_default().iter().all(|sample| sample.is_finite()));
    }
}

#[test]
fn the_length_is_limited() {
    let mut sound = Sound::new(RATE).unwrap();
    sound.samples = vec![0.0; MAX_MINUTES * 60 * RATE - 1];
    assert_eq!(sound.extend(&[0.0], 1), Ok(()));
    assert_eq!(sound.extend(&[0.0], 1), Err(AudioError::TooLong));
}
