use std::fs;
use std::path::Path;
use std::process::Command;

use super::writer::cut_loop;
use super::*;
use crate::audio::{self, RATE};
use crate::fetch::locate_whisper;

#[test]
fn a_long_recording_is_cut_in_its_pauses_and_nothing_is_lost() {
    let mut samples = vec![0.3; 70 * RATE];
    for second in [5, 24, 51] {
        samples[second * RATE..][..RATE / 2].fill(0.0);
    }
    let lengths: Vec<_> = pieces::split(&samples).map(<[f32]>::len).collect();
    assert_eq!(lengths.iter().map(|length| length / RATE).collect::<Vec<_>>(), [24, 27, 18]);
    assert_eq!(lengths.iter().sum::<usize>(), samples.len());
}

#[test]
fn no_piece_is_too_long_or_a_scrap() {
    let fading: Vec<_> = (1..=pieces::LONGEST + 1).map(|index| 1.0 / index as f32).collect();
    assert!(pieces::split(&fading).all(|piece| (2 * RATE..=pieces::LONGEST).contains(&piece.len())));
    assert_eq!(pieces::split(&fading[1..]).count(), 1);
}

#[test]
fn one_quiet_word_is_not_silence() {
    let mut samples = vec![0.0001; 20 * RATE];
    assert!(pieces::is_silent(&samples));
    samples[RATE..][..RATE / 4].fill(0.005);
    assert!(!pieces::is_silent(&samples));
}

#[test]
fn a_loop_is_cut_but_a_few_repeats_are_not() {
    let mut looping = [vec![9, 8], [1, 2].repeat(16)].concat();
    assert!(cut_loop(&mut looping));
    assert_eq!(looping, [9, 8, 1, 2]);
    assert!(!cut_loop(&mut [1, 2].repeat(6)));
    assert!(!cut_loop(&mut (0..20).collect::<Vec<_>>().repeat(3)));
}

#[test]
fn another_kind_of_model_is_refused() {
    let refusal = Shape::parse(r#"{"model_type": "llama"}"#).err().unwrap();
    assert!(refusal.to_string().contains("not a Whisper model"), "{refusal}");
}

fn voice_note(folder: &Path, words: &str) -> Vec<f32> {
    let run = |program, arguments: &[&str]| {
        assert!(Command::new(program).args(arguments).current_dir(folder).status().unwrap().success());
    };
    run("espeak-ng", &["-v", "en-us", "-s", "140", "-w", "note.wav", words]);
    run("opusenc", &["--quiet", "--bitrate", "32", "note.wav", "note.oga"]);
    audio::decode(&fs::read(folder.join("note.oga")).unwrap()).unwrap()
}

#[tokio::test]
#[ignore = "needs espeak-ng, opusenc and a download of Whisper"]
async fn whisper_hears_both_ends_of_a_long_note_and_nothing_in_noise() {
    let scratch = tempfile::tempdir().unwrap();
    let cache = scratch.path().join("models");
    let (client, _events) = Client::new("");
    let folder = locate_whisper("openai/whisper-base", &cache, &client).await.unwrap();
    let whisper = Whisper::load(folder, &client).unwrap();
    let transcribe = |samples: &[f32], language| whisper.transcribe(samples, language, &client);

    let first = voice_note(scratch.path(), "What is the weather like today?");
    let last = voice_note(scratch.path(), "Please remind me to call my mother.");
    let text = transcribe(&[first, vec![0.0; 60 * RATE], last].concat(), "").unwrap().to_lowercase();
    assert!(text.contains("the weather") && text.contains("call my mother") && text.len() < 80, "{text}");

    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<_> = (0..5 * RATE).map(|_| (random.f32() - 0.5) / 20.0).collect();
    assert_eq!(transcribe(&noise, "").unwrap(), "");
    assert!(matches!(transcribe(&noise, "xx"), Err(Error::Language(_))));
}
