//! The knowledge base, and the search under it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::memory::{call, listed, obedient};
use crate::rig::*;

/// Each hit's file name and place.
fn found(rig: &Rig, query: &str) -> Vec<String> {
    let hits = rig.odek(&["knowledge", "search", "--json", "--", query]).ok().json();
    let name = |hit: &Value| {
        format!(
            "{} {}",
            hit["source"].as_str().unwrap().rsplit('/').next().unwrap(),
            hit["place"].as_str().unwrap()
        )
    };
    hits.as_array().unwrap().iter().map(name).collect()
}

#[test]
fn documents_of_each_kind_are_found_with_their_place_and_a_broken_one_is_listed() {
    let rig = Rig::scripted(obedient);
    rig.write(
        "docs/guide.md",
        format!("\u{feff}# Intro\r\n\r\nHello {KEY}.\r\n\r\n## Boilers\r\n\r\nBleed the radiators.\r\n"),
    );
    rig.write(
        "docs/page.html",
        "<html><body><script>var hidden</script><h2>Birds</h2><p>The puffin dives.</p></body></html>",
    );
    rig.write("docs/paper.pdf", crate::web::pdf("BT /F 12 Tf 50 700 Td (High water at noon) Tj ET"));
    rig.write("docs/broken.pdf", "%PDF-1.4 no");
    rig.write("docs/photo.jpg", "x");
    rig.write("docs/.secret.md", "puffin");
    rig.write("docs/.gitignore", "own.md");
    rig.write("docs/own.md", "puffin");
    assert!(!crate::memory::given_for(&rig, "hi").contains("knowledge_search"));
    let added = rig.odek(&["knowledge", "add", "docs"]).ok();
    assert_eq!(added.stdout, "Read 3 documents; 1 unreadable; 1 of other kinds\n");
    assert_has(&rig.odek(&["knowledge", "list"]).ok().stdout, "broken.pdf: cannot be read: it is a broken");
    assert_eq!(found(&rig, "how do I bleed a radiator?"), ["guide.md line 5, Boilers"]);
    assert_eq!(found(&rig, "puffins"), ["page.html Birds"]);
    assert_eq!((found(&rig, "water"), found(&rig, "hidden")), (vec!["paper.pdf page 1".into()], vec![]));
    let told = rig.odek(&["run", &call("knowledge_search", json!({"query": "puffin"}))]).ok().stdout;
    assert_has(&told, "page.html, Birds]");
    rig.odek(&["knowledge", "add", "absent"]).fails_with("cannot add");
    rig.odek(&["knowledge", "add", rig.odek_home().to_str().unwrap()]).fails_with("odek's own");
}

#[test]
fn only_what_has_changed_is_read_again_and_no_hit_is_stale() {
    let rig = Rig::new([]);
    for name in ["apple", "pear", "plum"] {
        rig.write(format!("docs/{name}.txt"), name);
    }
    rig.odek(&["knowledge", "add", "docs"]).ok();
    rig.write("docs/apple.txt", "quince");
    rig.write("docs/fig.txt", "fig");
    std::fs::remove_file(rig.work.join("docs/pear.txt")).unwrap();
    assert_eq!(rig.odek(&["knowledge", "reindex"]).ok().stdout, "Read 2 documents; 1 unchanged; 1 gone\n");
    rig.write("docs/plum.txt", "damson");
    assert!(found(&rig, "plum").is_empty() && found(&rig, "damson").len() == 1);

    std::fs::remove_dir_all(rig.odek_home().join("index")).unwrap();
    assert_eq!(found(&rig, "quince").len(), 1);
    rig.odek(&["knowledge", "remove", "docs/fig.txt"]).fails_with("came with");
    rig.odek(&["knowledge", "remove", "docs"]).ok();
    assert!(
        found(&rig, "quince").is_empty()
            && rig.stored_with("quinc").is_empty()
            && rig.read("docs/fig.txt") == "fig"
    );
}

#[test]
fn every_script_is_searchable_and_any_query_is_safe() {
    let rig = Rig::new([]);
    let samples = [
        ("我们明天去北京开会", "北京"),
        ("猫が好きです", "猫"),
        ("วันนี้อากาศดีมาก", "อากาศ"),
        ("내일 서울에서 만나요", "서울"),
        ("Встреча в МОСКВЕ", "москве"),
        ("मुझे हिन्दी पसंद है।", "हिन्दी"),
        ("اجتماع في القاهرة", "القاهرة"),
        ("Cre\u{300}me bru\u{302}le\u{301}e", "creme brûlée"),
        ("ＦＵＬＬ　ｗｉｄｔｈ", "width"),
        ("ship 🚀now", "🚀"),
        ("call parse_config() first", "parse_config"),
    ];
    samples
        .iter()
        .enumerate()
        .for_each(|(number, (text, _))| drop(rig.write(format!("docs/{number}.md"), text)));
    rig.odek(&["knowledge", "add", "docs"]).ok();
    for (number, (_, query)) in samples.iter().enumerate() {
        assert_eq!(found(&rig, query), [format!("{number}.md line 1")], "{query}");
    }
    for query in [
        "\"",
        "a\" OR \"",
        "NEAR(x y",
        "*",
        "text: -x ^y",
        "'; DROP TABLE words; --",
        " ",
        "\u{301}",
        &"ab cd ".repeat(9999),
    ] {
        assert!(found(&rig, query).is_empty(), "{query}");
    }
    assert_eq!(found(&rig, "AND (\"width*").len(), 1);
}

#[test]
fn a_word_that_is_everywhere_does_not_hide_an_old_passage() {
    let rig = Rig::new([]);
    rig.write("docs/a.md", "red green");
    rig.write("docs/b.md", "# red\nx\n\n# green\ny\n\n".repeat(4000));
    rig.odek(&["knowledge", "add", "docs"]).ok();
    assert_eq!(found(&rig, "green red")[0], "a.md line 1");
}

#[test]
fn a_servers_vectors_find_what_shares_no_word_and_its_failure_costs_only_that() {
    let (rig, embedded) = (Rig::new([]), Arc::new(AtomicUsize::new(0)));
    let count = Arc::clone(&embedded);
    let url = serve(move |got| {
        let asked: Value = serde_json::from_slice(&got.body).unwrap();
        let is_sound = got.path == "/v1/embeddings"
            && got.headers["authorization"] == format!("Bearer {KEY}")
            && asked["model"] == "tiny";
        let each = asked["input"].as_array().unwrap().iter().enumerate().rev().map(|(index, text)| {
            count.fetch_add(1, Ordering::Relaxed);
            json!({"index": index, "embedding": if ["a dog", "puppy"].contains(&text.as_str().unwrap()) { [1.0, 0.0] } else { [0.0, 1.0] }})
        });
        let body = json!({"data": each.collect::<Vec<_>>()}).to_string();
        Response {
            status: if is_sound { 200 } else { 400 },
            headers: Vec::new(),
            pieces: vec![Piece::Bytes(body.into())],
        }
    });
    let configure = |model| {
        rig.configure(json!({"embedding": {"provider": "http", "base_url": format!("{url}/v1"), "model": model, "api_key": KEY}}))
    };
    configure("tiny");
    rig.write("docs/a.md", "a dog");
    rig.write("docs/b.md", "a tax form");
    rig.odek(&["knowledge", "add", "docs"]).ok();
    assert_eq!((found(&rig, "puppy"), embedded.load(Ordering::Relaxed)), (vec!["a.md line 1".into()], 3));
    configure("absent");
    assert_has(&rig.odek(&["knowledge", "search", "dog"]).ok().stderr, "searched by words only");
    assert_eq!(listed(&rig, &["knowledge", "search", "dog"]).len(), 1);
}

#[cfg(feature = "local")]
#[test]
#[ignore = "downloads a model"]
fn the_local_model_finds_by_meaning() {
    let mut rig = Rig::new([]);
    std::env::vars()
        .filter(|(name, _)| name.starts_with("HF_") || name.starts_with("SSL_CERT_"))
        .for_each(|(name, value)| rig.set_env(&name, value));
    rig.configure(json!({"embedding": {"provider": "local"}}));
    rig.write("docs/a.md", "The physician prescribed antibiotics.");
    rig.write("docs/b.md", "Our quarterly revenue rose.");
    rig.odek(&["knowledge", "add", "docs"]).ok();
    assert_eq!(
        (found(&rig, "doctor medicine"), found(&rig, "company earnings")),
        (vec!["a.md line 1".into()], vec!["b.md line 1".into()])
    );
}
