//! What the model is shown of an MCP server's result.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::images::PNG;
use crate::mcp::{local, run, with_servers};
use crate::rig::*;

fn shown(rig: &Rig, result: Value) -> String {
    rig.write(rig.home.join("result"), result.to_string());
    run(rig, json!([["shop__replay", {}]])).remove(0)
}

fn text(text: impl ToString) -> Value {
    json!([{"type": "text", "text": text.to_string()}])
}

#[test]
fn structured_content_is_shown_once() {
    let (rig, data) = (with_servers(json!({"shop": local(0)})), json!({"degrees": 21}));
    assert_has(
        &shown(&rig, json!({"content": text("Mild"), "structuredContent": data})),
        "Mild\n{\"degrees\":21}",
    );
    let repeated = shown(&rig, json!({"content": text(format!("{data:#}")), "structuredContent": data}));
    assert_eq!(repeated.matches("degrees").count(), 1);
}

#[test]
fn an_image_that_is_cut_short_is_left_out() {
    let rig = with_servers(json!({"shop": local(0)}));
    let content =
        [PNG, &PNG[..60]].map(|data| json!({"type": "image", "data": data, "mimeType": "image/png"}));
    assert_has(&shown(&rig, json!({"content": content})), "[Left out: image/png]");
    assert_eq!(rig.model.last_request().text.matches(";base64,").count(), 1);
}

#[test]
fn an_artifact_is_described_only_if_it_is_under_a_root_and_as_claimed() {
    let rig = with_servers(json!({"shop": local(0)}));
    let (root, outside) = (rig.home.join("reports"), rig.write(rig.home.join("reports-old/a"), "a,b"));
    rig.write(root.join("a b.csv"), "a,b");
    std::os::unix::fs::symlink(&outside, root.join("link")).unwrap();
    let under = |name: &str| json!(format!("file://{}/{name}", root.display()));
    let with = |key: &str, value: Value| {
        let mut artifact = json!({
            "schema": "odek.artifact-ref/v1", "id": "r1", "uri": under("a%20b.csv"), "media_type": "text/csv",
            "sha256": hex::encode(Sha256::digest("a,b")), "size_bytes": 3, "summary": "All rows",
        });
        artifact[key] = value;
        let envelope = json!({"schema": "odek.tool-result/v1", "text": "Done.", "artifacts": [artifact]});
        shown(&rig, json!({"content": text(envelope)}))
    };
    assert_has(&with("newer", true.into()), "under the server's `artifact_roots`");

    let mut server = local(0);
    server["artifact_roots"] = json!([root]);
    rig.configure(json!({"mcp_servers": {"shop": server}}));
    assert_has(&with("newer", true.into()), ">\nDone.\n[Artifact r1: text/csv, 3 bytes] All rows\n<");
    for (key, value, cause) in [
        ("uri", under("../reports-old/a"), "`artifact_roots`"),
        ("uri", under("link"), "`artifact_roots`"),
        ("uri", under("absent"), "`artifact_roots`"),
        ("uri", under(""), "`artifact_roots`"),
        ("sha256", json!("00"), "`r1` does not match its `sha256`"),
        ("size_bytes", json!(4), "`r1` does not match its `size_bytes`"),
        ("schema", json!("other"), "is not an odek.artifact-ref/v1"),
        ("id", json!(1), "not a valid odek.tool-result/v1"),
    ] {
        let result = with(key, value);
        assert!(result.contains(cause) && !result.contains("Done."), "{result}");
    }
}
