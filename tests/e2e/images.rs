//! Images that the model reads with `read_file`.

use serde_json::{Value, json};

use crate::formats::PNG;
use crate::rig::*;

#[test]
fn an_image_that_is_read_reaches_the_model_in_each_format() {
    let read = |path| ("read_file", json!({"path": path}));
    let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, PNG);
    for (format, model, place) in [
        ("openai", "mock", "/messages/6/content/0/image_url/url"),
        ("openai", "mistral-large", "/messages/7/content/0/image_url/url"),
        ("anthropic", "mock", "/messages/2/content/0/content/0/source/data"),
        ("responses", "mock", "/input/5/output/0/image_url"),
        ("gemini", "mock", "/contents/3/parts/0/inlineData/data"),
    ] {
        let rig = Rig::new([calls_all(["shot", "text.png", "huge.png"].map(read)), says("a"), says("b")]);
        rig.speak(format, model, json!({}));
        if model != "mock" {
            let provider = json!({"base_url": rig.model.url, "api_key": KEY});
            rig.configure(json!({"provider": "mistral", "model": model, "providers": {"mistral": provider}}));
        }
        rig.write("shot", PNG);
        rig.write("text.png", "plain");
        rig.write("huge.png", [PNG, &vec![0; 4 << 20]].concat());
        rig.session("look");
        rig.odek(&["continue", "again"]).ok();
        let request = rig.model.last_request();
        let sent = request.body.pointer(place).and_then(Value::as_str);
        assert!(sent.is_some_and(|sent| sent.ends_with(&encoded)), "{format}: {}", request.text);
        assert_has(&request.text, "scale it down");
    }
}

#[test]
fn a_model_that_takes_no_images_is_told_so_when_it_reads_one() {
    let rig = Rig::scripted(|request| match request.ends_with_result() {
        _ if request.text.contains("image_url") => fails(400, "unknown variant `image_url`"),
        true => says("ok"),
        false => calls("read_file", json!({"path": "shot.png"})),
    });
    rig.write("shot.png", PNG);
    rig.odek(&["run", "look"]).ok();
    assert_has(&rig.model.last_request().tool_results()[0], "cannot see the image shot.png");
}
