//! Images that the model reads with `read_file`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::rig::*;

/// One pixel each.
pub const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
const GIF: &str = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";
const WEBP: &str = "UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==";
/// A JPEG's framing alone: a segment with a thumbnail, then a scan with an escaped byte and a restart.
const JPEG: &[u8] = b"\xff\xd8\xff\xe1\0\x06\xff\xd8\xff\xd9\xff\xda\0\x02ab\xff\0c\xff\xd0d\xff\xd9";

fn decoded(image: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(image).unwrap()
}

#[test]
fn an_image_that_is_read_reaches_the_model_in_each_format() {
    let read = |path| ("read_file", json!({"path": path}));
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
        rig.write("shot", decoded(PNG));
        rig.write("text.png", "plain");
        rig.write("huge.png", [decoded(PNG), vec![0; 4 << 20]].concat());
        rig.session("look");
        rig.odek(&["continue", "again"]).ok();
        let request = rig.model.last_request();
        let sent = request.body.pointer(place).and_then(Value::as_str);
        assert!(sent.is_some_and(|sent| sent.ends_with(PNG)), "{format}: {}", request.text);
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
    rig.write("shot.png", decoded(PNG));
    rig.odek(&["run", "look"]).ok();
    assert_has(&rig.model.last_request().tool_results()[0], "cannot see the image shot.png");
}

#[test]
fn an_image_that_is_cut_short_costs_one_error_and_is_not_sent() {
    for image in [decoded(PNG), decoded(GIF), decoded(WEBP), JPEG.into()] {
        let read = |path| calls("read_file", json!({"path": path}));
        let rig = Rig::new([read("cut"), read("padded"), says("done")]);
        rig.write("cut", &image[..image.len() - 3]);
        rig.write("padded", [&image[..], b"trailing bytes"].concat());
        rig.odek(&["run", "look"]).ok();
        assert_has(&rig.model.request(1).tool_results()[0], "is cut short or damaged");
        assert_eq!([1, 2].map(|at| rig.model.request(at).text.matches(";base64,").count()), [0, 1]);
    }
}
