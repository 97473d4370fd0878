//! Transcription against a server that refuses what OpenAI's does.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use odek_proto::Home;
use odek_settings::{Environment, Sources};
use serde_json::{Value, json};

use super::request::whisper_model;
use super::*;
use crate::ModelSettings;

const KEY: &str = "sk-speech-test-key";
const NOTE: &str = "OggS\0\r\n--a note\r\n";
const ENDINGS: [&str; 9] = ["flac", "mp3", "mp4", "mpeg", "mpga", "m4a", "ogg", "wav", "webm"];

/// A form's fields, and under `filename` its file's name.
type Fields = BTreeMap<String, String>;

fn read_form(connection: &TcpStream) -> Fields {
    let mut reader = BufReader::new(connection);
    let head: Vec<_> =
        (&mut reader).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let header = |start| head.iter().find_map(|line| line.strip_prefix(start)).expect(start);
    assert_eq!(head[0], "POST /v1/audio/transcriptions HTTP/1.1");
    assert_eq!(header("authorization: Bearer "), KEY);
    let mut body = "\r\n".to_owned();
    reader.take(header("content-length: ").parse().unwrap()).read_to_string(&mut body).unwrap();
    let boundary = format!("\r\n--{}", header("content-type: multipart/form-data; boundary="));
    let mut fields = Fields::new();
    for part in body.strip_suffix(&format!("{boundary}--\r\n")).unwrap().split(&boundary).skip(1) {
        let (head, value) = part.split_once("\r\n\r\n").unwrap();
        let quoted: Vec<_> = head.split('"').collect();
        fields.extend(quoted.get(3).map(|name| ("filename".into(), (*name).into())));
        fields.insert(quoted[1].into(), value.into());
    }
    fields
}

/// Gives these answers in turn, but only to a well-formed request.
fn provider(answers: Vec<(u16, Value)>) -> (String, mpsc::Receiver<Fields>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let (forms, received) = mpsc::channel();
    thread::spawn(move || {
        for (status, body) in answers {
            let (mut connection, _) = listener.accept().unwrap();
            let fields = read_form(&connection);
            assert!(ENDINGS.contains(&fields["filename"].rsplit('.').next().unwrap()), "{fields:?}");
            forms.send(fields).unwrap();
            write!(connection, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}").unwrap();
        }
    });
    (url, received)
}

async fn transcribe(url: &str, transcription: Value, name: &str, audio: &str) -> Result<String, SpeechError> {
    let folder = tempfile::tempdir().unwrap();
    let entry = json!({"base_url": url, "api_key": KEY});
    let options = json!({
        "provider": "deepseek",
        "providers": {"openai": entry, "groq": entry, "own": entry},
        "transcription": transcription,
    });
    let mut sources = Sources::load(folder.path(), folder.path(), Environment::default(), options).unwrap();
    let (settings, speech) = (ModelSettings::read(&mut sources).unwrap(), sources.read().unwrap());
    let setting =
        Setting { settings: &settings, environment: sources.environment(), directory: folder.path() };
    // With a key in the settings, nothing in the home is used.
    let models = Models::new(Home::from_environment().unwrap());
    sendable(models.transcribe(setting, &speech, name, audio.into())).await
}

fn sendable<T: Send>(future: T) -> T {
    future
}

fn said(text: &str) -> (u16, Value) {
    (200, json!({"text": text}))
}

fn fields<const N: usize>(pairs: [(&str, &str); N]) -> Fields {
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

#[tokio::test]
async fn a_voice_note_is_uploaded_as_ogg() {
    let (url, forms) = provider(vec![said(" Hello. ")]);
    let text = transcribe(&url, json!({"provider": "groq", "language": "pt-BR"}), "file_1.oga", NOTE).await;
    assert_eq!(text.unwrap(), "Hello.");
    let model = ("model", "whisper-large-v3-turbo");
    assert_eq!(
        forms.recv().unwrap(),
        fields([model, ("language", "pt"), ("filename", "audio.ogg"), ("file", NOTE)])
    );
}

#[tokio::test]
async fn the_language_is_sent_as_the_model_takes_it_or_not_at_all() {
    let (url, forms) = provider(vec![said(""), said("")]);
    let (model, name, file) = (("model", "gpt-transcribe"), ("filename", "audio.mp3"), ("file", "ID3"));
    transcribe(&url, json!({"provider": "openai", "language": "de"}), "Talk.MP3", "ID3").await.unwrap();
    assert_eq!(forms.recv().unwrap(), fields([model, name, file, ("languages[]", "de")]));
    transcribe(&url, json!({"provider": "openai", "language": "auto"}), "Talk.MP3", "ID3").await.unwrap();
    assert_eq!(forms.recv().unwrap(), fields([model, name, file]));
}

#[tokio::test]
async fn an_outage_is_tried_again() {
    let (url, forms) = provider(vec![(503, json!({"error": "busy"})), said("Hello.")]);
    let text = transcribe(&url, json!({"provider": "own", "model": "ears"}), "a.oga", NOTE).await;
    assert_eq!(text.unwrap(), "Hello.");
    assert_eq!(forms.recv().unwrap(), forms.recv().unwrap());
}

#[tokio::test]
async fn a_refusal_is_final_and_shows_no_key() {
    let (url, _forms) =
        provider(vec![(401, json!({"error": {"message": format!("Bad key {KEY}.")}})), said("")]);
    let error = transcribe(&url, json!({"provider": "openai"}), "a.oga", NOTE).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "cannot transcribe the recording with openai model `gpt-transcribe`: it refused the key (HTTP 401): \
         Bad key [redacted]; check the provider's key and account"
    );
}

#[tokio::test]
async fn an_answer_without_text_is_not_taken_for_silence() {
    let (url, _forms) = provider(vec![(200, json!({"id": 1})); 2]);
    let error = transcribe(&url, json!({"provider": "groq"}), "a.oga", NOTE).await.unwrap_err();
    assert!(error.to_string().contains("a reply that cannot be read"), "{error}");
}

#[tokio::test]
async fn what_cannot_work_is_not_sent() {
    let (url, forms) = provider(vec![said("")]);
    let refusal =
        async |id, audio| transcribe(&url, json!({"provider": id}), "a.oga", audio).await.unwrap_err();
    let large = "x".repeat(MAX_MEGABYTES * 1_000_000 + 1);
    assert!(matches!(refusal("groq", "").await, SpeechError::Empty));
    assert!(matches!(refusal("groq", &large).await, SpeechError::TooLarge));
    assert!(matches!(refusal("own", NOTE).await, SpeechError::NoModel(_)));
    assert!(matches!(refusal("nobody", NOTE).await, SpeechError::Setup(SetupError::UnknownProvider { .. })));
    assert!(forms.try_recv().is_err());
}

#[test]
fn the_built_in_whisper_is_on_by_default() {
    let read = |section| serde_json::from_value::<SpeechSettings>(json!({"transcription": section})).unwrap();
    assert!(read(json!({})).is_on() && !read(json!({"auto_transcribe": false})).is_on());
    assert_eq!(read(json!({"provider": ""})).provider(), "local");
}

#[test]
fn a_local_model_is_a_size_a_repository_or_a_folder() {
    for (model, meant) in [
        ("tiny", "openai/whisper-tiny"),
        ("whisper-base", "openai/whisper-base"),
        ("owner/name", "owner/name"),
        ("/models/ears", "/models/ears"),
        ("../ears", "/project/../ears"),
    ] {
        assert_eq!(whisper_model(model, Path::new("/project")), meant);
    }
}
