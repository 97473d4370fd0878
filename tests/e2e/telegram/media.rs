//! Photos, documents and voice notes, in and out.

use super::*;

use crate::formats::PNG;

impl Phone {
    fn file(&self, id: &str, content: impl Into<Vec<u8>>) -> Value {
        self.api.state().files.insert(id.into(), content.into());
        json!({"file_id": id, "width": 800})
    }
}

#[test]
fn an_album_over_two_polls_is_one_turn_with_its_caption() {
    let phone = Phone::new(echo);
    for (id, caption) in [("a", None), ("b", Some("@odek_bot compare these")), ("c", None)] {
        let sizes = json!([{"file_id": "thumbnail", "width": 90}, phone.file(id, PNG)]);
        phone.send(ANN, GROUP, json!({"photo": sizes, "media_group_id": "1", "caption": caption}));
        wait_until("it is fetched", || phone.api.is_all_confirmed());
    }
    phone.send(ANN, GROUP, json!({"photo": [phone.file("d", PNG)], "media_group_id": "not for the bot"}));
    phone.gets("compare these");
    phone.send(ANN, GROUP, json!({"text": "/help"}));
    phone.gets("/status");
    assert_eq!(
        (
            phone.rig.model.requests().len(),
            phone.rig.model.last_request().text.matches("data:image/png").count()
        ),
        (1, 3)
    );
}

#[test]
fn a_document_can_be_read_by_the_tools_and_one_that_is_too_large_is_named() {
    let script =
        |request: &Request| match request.said_by("user")[0].lines().find(|line| line.starts_with('/')) {
            Some(line) if !request.ends_with_result() => {
                shell(&format!("wc -l < {}", line.split(' ').next().unwrap()))
            }
            _ => says(&format!("lines: {}", request.tool_results().concat())),
        };
    let phone = Phone::with(Rig::scripted(script), json!({"telegram": {"max_download_size": 100_000}}));
    let mut table = phone.file("table", "a,b\n".repeat(20_000));
    table["file_name"] = "../my $(table).csv".into();
    phone.send(ANN, ANN, json!({"document": table, "caption": "count"}));
    phone.gets("lines: 20000");
    phone.send(
        ANN,
        ANN,
        json!({"document": {"file_id": "stated", "file_size": 30_000_000, "file_name": "film.mp4"}}),
    );
    phone.send(ANN, ANN, json!({"document": phone.file("unstated", vec![0; 200_000])}));
    phone.gets("cannot take film.mp4: it is over the limit");
    phone.gets("cannot take document: it is over the limit");
    assert_eq!(phone.rig.model.requests().len(), 2);
    let kept = phone.rig.stored_with("a,b\na,b").pop().unwrap();
    std::fs::File::open(&kept).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!((&phone.rig.odek(&["cleanup", "--json"]).json()["media"], kept.exists()), (&json!(1), false));
}

#[test]
fn a_voice_note_is_uploaded_as_ogg_and_a_failure_is_told() {
    let speech = serve(|received| match String::from_utf8_lossy(&received.body) {
        body if received.path != "/v1/audio/transcriptions" || !body.contains(".ogg\"") => {
            reply(400, json!({"error": {"message": "bad extension"}}))
        }
        body if body.contains("OggS noise") => reply(400, json!({"error": {"message": "it is only noise"}})),
        _ => reply(200, json!({"text": "buy milk"})),
    });
    let phone = Phone::new(echo);
    let providers = json!({"mock": {"base_url": phone.rig.model.url, "api_key": KEY}, "ears": {"base_url": speech + "/v1", "api_key": KEY}});
    phone.configure(json!({"providers": providers, "transcription": {"provider": "ears", "model": "w"}}));
    let speak = |content: &str| phone.send(ANN, ANN, json!({"voice": phone.file("file_1.oga", content)}));
    speak("OggS words");
    assert_eq!(phone.gets("re").text, "🎤 buy milk\n\nre [voice note] buy milk");
    speak("OggS noise");
    assert_has(&phone.gets("cannot transcribe").text, "it is only noise");
    phone.configure(json!({"transcription": {"auto_transcribe": false}}));
    speak("OggS words");
    phone.gets("auto_transcribe is off");
    assert_eq!(phone.rig.model.requests().len(), 1);
}

#[test]
#[cfg(feature = "local")]
#[ignore = "needs espeak-ng and opusenc, and downloads Whisper"]
fn a_real_voice_note_is_transcribed_with_no_setting() {
    let mut rig = Rig::scripted(echo);
    let variables = std::env::vars().filter(|(name, _)| {
        name.starts_with("HF_") || name.starts_with("SSL_CERT") || name.to_lowercase().ends_with("_proxy")
    });
    rig.write_private(
        "secrets.env",
        variables.map(|(name, value)| format!("{name}='{value}'\n")).collect::<String>(),
    );
    std::env::var("SSL_CERT_DIR").into_iter().for_each(|folder| rig.set_env("SSL_CERT_DIR", folder));
    let record = "espeak-ng -v en-us -s 155 -w note.wav 'Please remind me to call my mother tomorrow morning.' && opusenc note.wav note.oga";
    Running::start(rig.program("sh").args(["-c", record])).wait().ok();
    let phone = Phone::with(rig, json!({}));
    phone.send(
        ANN,
        ANN,
        json!({"voice": phone.file("file_1.oga", std::fs::read(phone.rig.work.join("note.oga")).unwrap())}),
    );
    phone.gets("re [voice note] Please remind me to call my mother tomorrow morning");
}

#[test]
fn the_model_sends_files_and_images_but_no_secret_and_nothing_from_outside() {
    let files = ["report.csv", "plot.png", "keys.txt", "link", "../../.odek/config.json"];
    let phone = Phone::new(move |request| match files.get(request.tool_results().len()) {
        Some(file) => calls(
            "send_message",
            json!({"file": file, "text": (*file == "report.csv").then_some("The *report*")}),
        ),
        None => says("That is all."),
    });
    for (name, content) in [("report.csv", "a,b"), ("plot.png", "picture"), ("keys.txt", TOKEN)] {
        phone.rig.write(phone.workspace().join(name), content);
    }
    std::os::unix::fs::symlink(
        phone.rig.write(phone.rig.home.join("diary"), "private"),
        phone.workspace().join("link"),
    )
    .unwrap();
    phone.configure(json!({"tool_progress": "off", "dangerous": {"approval_timeout_seconds": 1}}));
    phone.say("send them");
    phone.gets("That is all.");
    let uploads: Vec<_> = phone
        .sent()
        .into_iter()
        .filter(|sent| sent.given["file"].is_array())
        .map(|sent| json!([sent.text, sent.given["file"]]))
        .collect();
    assert_eq!(
        uploads,
        [json!(["senddocument", ["report.csv", "a,b"]]), json!(["sendphoto", ["plot.png", "picture"]])]
    );
    assert_eq!(phone.texts()[1], "The report");
    assert_has(&phone.rig.model.last_request().tool_results()[2], "holds a secret");
}

#[test]
fn the_name_of_a_file_opens_nothing_and_its_failure_keeps_the_words() {
    let rig = Rig::scripted(|request| match request.tool_results().pop() {
        Some(result) => says(&format!("got {result}")),
        None => shell(&format!("cat {}", last_said(request))),
    });
    let diary = rig.write(rig.home.join("private/diary"), "dear diary");
    let phone = Phone::with(rig, json!({"tool_progress": "off"}));
    let mut picture = phone.file("a", PNG);
    picture["file_name"] = json!(diary);
    let film = message(ANN, ANN, json!({"video": {"file_id": "b", "file_size": 9_000_000}}));
    phone.send(ANN, ANN, json!({"document": picture, "caption": diary}));
    assert!(!phone.gets("got").text.contains("dear diary"));
    phone.send(BOB, BOB, json!({"text": "nothing", "reply_to_message": film}));
    assert_has(&phone.gets("over the limit").text, "got");
}

#[test]
fn a_stop_behind_a_backlog_lets_none_of_it_run() {
    let phone = Phone::new(echo);
    phone.rig.odek(&["daemon", "stop"]).ok();
    phone.say("$ touch ran");
    phone.send(ANN, ANN, json!({"document": phone.file("a", "text")}));
    phone.say("/stop");
    phone.start();
    phone.gets("will not act on: 2");
    assert_eq!(phone.rig.model.requests().len(), 0);
}
