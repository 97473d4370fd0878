//! The web tools, against listeners of the test's own on loopback.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use crate::rig::*;

/// A server, and each request that it has had, as its first line, headers and body.
struct Site {
    url: String,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Site {
    /// The handler gets the site's own address and the path.
    fn new(handler: impl Fn(&str, &str) -> Response + Send + Sync + 'static) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&seen);
        let url = serve(move |got| {
            let body = String::from_utf8_lossy(&got.body);
            log.lock().unwrap().push(format!("{} {} {:?} {body}", got.method, got.path, got.headers));
            handler(&format!("http://{}", got.headers["host"]), &got.path)
        });
        Self { url, seen }
    }

    fn host(&self) -> &str {
        self.url.trim_start_matches("http://")
    }

    fn at(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }

    /// Settings that allow it, with these top-level keys.
    fn allowed(&self, mut extra: Value) -> Value {
        extra["web"]["internal_hosts"] = json!([self.host()]);
        extra
    }
}

fn page(content_type: &str, body: impl Into<Vec<u8>>) -> Response {
    Response {
        status: 200,
        headers: vec![("content-type", content_type.into())],
        pieces: vec![Piece::Bytes(body.into())],
    }
}

fn redirect(to: &str) -> Response {
    Response { status: 302, headers: vec![("location", to.into())], pieces: Vec::new() }
}

fn fetch(url: impl AsRef<str>) -> Reply {
    calls("web_fetch", json!({"url": url.as_ref()}))
}

/// What the model gets back from these calls, in a run that nobody can answer.
fn results(settings: Value, task: &str, calls: impl IntoIterator<Item = Reply>) -> Vec<String> {
    let rig = Rig::new(calls.into_iter().chain([says("done")]));
    rig.configure(settings);
    rig.odek(&["run", task]).ok();
    rig.model.last_request().tool_results()
}

/// Fetches each path in one run, whose user has named them all.
fn fetched(site: &Site, settings: Value, paths: &[&str]) -> Vec<String> {
    let urls: Vec<_> = paths.iter().map(|path| site.at(path)).collect();
    results(site.allowed(settings), &urls.join(" "), urls.iter().map(fetch))
}

/// One page, with these drawing operators. It can draw itself as `/Self`.
pub fn pdf(content: &str) -> String {
    let resources = "/Resources <</Font <</F 5 0 R>> /XObject <</Self 4 0 R>>>>";
    let objects = [
        "<</Type /Catalog /Pages 2 0 R>>".to_owned(),
        "<</Type /Pages /Kids [3 0 R] /Count 1>>".into(),
        format!("<</Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Contents 4 0 R {resources}>>"),
        format!("<</Length {}>>\nstream\n{content}\nendstream", content.len()),
        "<</Type /Font /Subtype /Type1 /BaseFont /Helvetica>>".into(),
    ];
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "xref\n0 6\n0000000000 65535 f \n".to_owned());
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{table}trailer\n<</Size 6 /Root 1 0 R>>\nstartxref\n{}\n%%EOF", file.len())
}

#[test]
fn articles_indexes_and_pdfs_come_back_as_clean_fenced_text() {
    let site = Site::new(|_, path| match path {
        "/old" => redirect("news/tides"),
        "/news/tides" => {
            let prose = "<p>The tide comes in twice a day, and the harbour fills with it. ".to_owned()
                + &"Boats rise. ".repeat(40);
            page(
                "text/html",
                format!(
                    "<title>Tides</title><nav><a href=/>Menu</a></nav><script>track()</script><article><h2>Why</h2>{prose}{prose}\
                 <p>See <a href='moon_(sky)'>the moon</a>.<pre><code class=language-sh>tide --now</code></pre></article><footer>Cookies</footer>"
                ),
            )
        }
        "/index" => page(
            "text/html",
            &b"<meta charset=latin1><style>a{}</style><ul><li><a href=/a>Caf\xe9</a></ul>"[..],
        ),
        "/paper" => page("application/octet-stream", pdf("BT /F 12 Tf 50 700 Td (High water at noon) Tj ET")),
        _ => page("application/json", r#"{"tag": "<b>"}"#),
    });
    let found = fetched(&site, json!({}), &["/old", "/index", "/paper", "/data"]);
    assert!(found.iter().all(|text| text.starts_with("<untrusted_content_")), "{found:?}");
    for part in [
        "# Tides\n",
        "## Why",
        &format!("See [the moon]({}/news/moon_(sky)).", site.url),
        "```sh\ntide --now",
    ] {
        assert_has(&found[0], part);
    }
    assert!(!["Menu", "track()", "Cookies"].iter().any(|noise| found[0].contains(noise)), "{}", found[0]);
    assert_has(&found[1], &format!(">\n- [Café]({}/a)\n<", site.url));
    assert_has(&found[2], "High water at noon");
    assert_has(&found[3], r#"{"tag": "<b>"}"#);
}

#[test]
fn a_long_page_is_read_in_pieces_that_join_up_from_one_download() {
    let whole = "的的 ".repeat(12_000) + "end";
    let served = whole.clone();
    let site = Site::new(move |_, _| page("text/plain", served.clone()));
    let url = site.at("/long");
    let rig = Rig::scripted(move |request| {
        match request.tool_results().last().map(|last| last.split_once("offset=")) {
            None => fetch(&url),
            Some(Some((_, rest))) => {
                let offset: usize = rest.split('.').next().unwrap().parse().unwrap();
                calls("web_fetch", json!({"url": url, "offset": offset}))
            }
            Some(None) => says("done"),
        }
    });
    rig.configure(site.allowed(json!({})));
    rig.odek(&["run", "go"]).ok();
    let pieces = rig.model.last_request().tool_results();
    let joined: String = pieces.iter().filter_map(|piece| piece.lines().nth(1)).collect();
    assert!(pieces.len() == 4 && joined == whole && site.seen().len() == 1);
}

#[test]
fn a_huge_endless_or_broken_page_costs_one_error_in_time() {
    let site = Site::new(|_, path| match path {
        "/huge" => page("text/html", vec![b'x'; 17 << 20]),
        "/endless" => Response {
            pieces: vec![Piece::Bytes(b"<p>".into()), Piece::Wait(Latch::default())],
            ..page("text/html", "")
        },
        "/nested" => page("text/html", "<div>".repeat(400_000)),
        "/cut.pdf" => page("application/pdf", &pdf("")[..100]),
        "/panics.pdf" => page("application/pdf", pdf("BT /Absent 12 Tf (x) Tj ET")),
        "/recurs.pdf" => page("application/pdf", pdf("/Self Do")),
        "/circle" => redirect("/circle"),
        "/file" => redirect("file:///absent"),
        "/zip" => page("application/zip", "PK\0\0"),
        "/gone" => Response { status: 404, ..page("text/html", "") },
        _ => page("text/plain", "still here"),
    });
    let cases = [
        ("/huge", "larger than 16 MiB"),
        ("/endless", "more than 4 seconds"),
        ("/nested", "Cannot fetch"),
        ("/cut.pdf", "broken or locked PDF"),
        ("/panics.pdf", "malformed"),
        ("/recurs.pdf", "Cannot fetch"),
        ("/circle", "redirects more than 5"),
        ("/file", "not an http or https address"),
        ("/zip", "application/zip"),
        ("/gone", "404 Not Found"),
        ("/fine", "still here"),
    ];
    let started = Instant::now();
    let found = fetched(&site, json!({"web": {"timeout_seconds": 4}}), &cases.map(|(path, _)| path));
    cases.iter().zip(&found).for_each(|((_, cause), result)| assert_has(result, cause));
    assert!(found.len() == cases.len() && started.elapsed().as_secs() < 30);
}

#[test]
fn no_spelling_redirect_proxy_or_project_gets_past_the_guard() {
    let inner = Site::new(|_, _| page("text/plain", "private"));
    let target = inner.url.clone();
    let outer = Site::new(move |_, _| redirect(&target));
    let spelt = |host| inner.url.replace("127.0.0.1", host);
    let urls = [
        inner.url.clone(),
        spelt("localhost"),
        spelt("2130706433"),
        spelt("[::ffff:127.0.0.1]"),
        outer.url.clone(),
    ];
    let request = calls("http_request", json!({"url": inner.url}));
    let mut rig = Rig::new(urls.iter().map(fetch).chain([request, says("done")]));
    rig.configure(outer.allowed(json!({"web_search": {"base_url": inner.url}})));
    rig.set_env("HTTP_PROXY", &inner.url);
    rig.write("odek.json", inner.allowed(json!({})).to_string());
    assert_has(&rig.odek(&["run", &urls.join(" ")]).ok().stderr, "ignored `web.internal_hosts`");
    for result in rig.model.last_request().tool_results() {
        assert_has(&result, "not on the public internet; the user can allow it");
    }
    assert_eq!((outer.seen().len(), inner.seen().len()), (1, 0));
}

/// A search finds `/found`, and every page links to `/next`.
fn searchable() -> Site {
    Site::new(|own, path| {
        let hit = json!({"title": "Tides", "url": format!("{own}/found"), "content": "Twice a day"});
        match path.split('?').next().unwrap() {
            "/search" => page("application/json", json!({"results": [hit, hit]}).to_string()),
            "/res/v1/web/search" => page(
                "application/json",
                json!({"web": {"results": [{"url": hit["url"], "description": "Daily"}]}}).to_string(),
            ),
            "/off/search" => Response { status: 403, ..page("text/html", "") },
            _ => page("text/html", "<a href='/next?page=2#top'>High water at noon</a>"),
        }
    })
}

#[test]
fn searches_go_to_the_configured_engine_with_its_settings() {
    let site = searchable();
    let search = |settings: Value| {
        let call = calls("web_search", json!({"query": "a&b", "max_results": 1}));
        results(json!({"web_search": settings}), "go", [call]).remove(0)
    };
    let found = search(json!({"base_url": site.url, "language": "de", "categories": "it"}));
    assert_has(&found, &format!(">\nTides\n{}/found\nTwice a day\n<", site.url));
    assert_has(&site.seen()[0], "GET /search?q=a%26b&format=json&categories=it&language=de ");
    assert_has(&search(json!({"provider": "brave", "base_url": site.url, "api_key": KEY})), "/found\nDaily");
    assert_has(&site.seen()[1], &format!("\"x-subscription-token\": \"{KEY}\""));
    assert_has(&search(json!({"base_url": site.at("/off")})), "403 Forbidden; the user should check");
}

#[test]
fn a_tainted_session_fetches_only_what_it_was_given_or_shown() {
    let site = searchable();
    let (leak, given) = (site.at("/leak?data=mine"), site.at("/given"));
    let cases = [
        (fetch(site.at("/first")), true),
        (fetch(site.at("/next?page=2")), true),
        (fetch(format!("{given}#{leak}")), true),
        (calls("web_search", json!({"query": format!("{leak} x")})), true),
        (fetch(site.at("/found")), true),
        (shell(&format!("echo {leak}")), true),
        (fetch(&leak), false),
        (fetch(format!("{given}?leak")), false),
        (fetch(format!("{given}//")), false),
        (fetch(site.at("/next?page=")), false),
        (fetch(given.replace("://", &format!(":{}/leak://", site.host()))), false),
        (calls("http_request", json!({"url": given, "headers": {"x": "leak"}})), false),
        (calls("http_request", json!({"url": given, "method": "post", "body": "leak"})), false),
    ];
    let settings = site.allowed(json!({"web_search": {"base_url": site.url}}));
    let found = results(settings, &format!("Read {given}."), cases.clone().map(|(call, _)| call));
    for (index, (_, runs)) in cases.iter().enumerate() {
        assert_eq!(!found[index].starts_with("Denied (network_egress)"), *runs, "{index}: {}", found[index]);
    }
    assert!(
        site.seen().iter().all(|request| request.starts_with("GET /search") || !request.contains("leak"))
    );
}

#[test]
fn sending_takes_leave_and_the_policy_can_forbid_the_web() {
    let site = Site::new(|_, _| redirect("/elsewhere"));
    let post = |body: &str| {
        calls(
            "http_request",
            json!({"url": site.at("/a"), "method": "POST", "headers": {"x-a": "b"}, "body": body}),
        )
    };
    let run =
        |policy: Value, call| results(site.allowed(json!({"dangerous": policy})), "go", [call]).remove(0);
    assert_has(&run(json!({}), post("hello")), "needs approval");
    assert_has(
        &run(json!({"classes": {"network_egress": "deny"}}), fetch(&site.url)),
        "Denied (network_egress)",
    );
    assert_has(&run(json!({"classes": {"network_egress": "prompt"}}), fetch(&site.url)), "needs approval");
    let listed = json!({"allowlist": [format!("POST {}/a", site.url)]});
    assert_has(&run(listed.clone(), post(&format!("ghp_{}", "a1B2".repeat(9)))), "looks like a key");
    assert_eq!(site.seen(), [""; 0]);
    assert_has(&run(listed, post("hello")), "302 Found\nlocation: /elsewhere");
    assert!(
        matches!(&site.seen()[..], [only] if only.starts_with("POST /a") && only.ends_with("\"x-a\": \"b\"} hello"))
    );
}

#[test]
fn a_scheduled_brief_searches_fetches_writes_its_database_and_delivers_unasked() {
    let (site, hook) = (searchable(), Site::new(|_, _| page("text/plain", "")));
    let rig = Rig::new([
        calls("web_search", json!({"query": "tides"})),
        fetch(site.at("/found")),
        calls("exec", json!({"sql": "INSERT INTO tasks (title) VALUES ('sail at noon')"})),
        calls("query", json!({"sql": "SELECT title FROM tasks"})),
        says("Sail at noon."),
    ]);
    rig.configure(site.allowed(json!({})));
    rig.odek(&["profile", "init", "ann", "--timezone", "UTC"]).ok();
    let job =
        format!("[[job]]\nname = \"brief\"\nschedule = \"0 7 1 1 *\"\ndeliver = \"webhook:{}\"", hook.url);
    rig.write_private("profiles/ann/jobs/jobs.toml", job);
    let config = format!("toolsets = [\"db\", \"web\"]\n[web]\nsearch_url = \"{}/search\"", site.url);
    rig.write_private("profiles/ann/config.toml", config);
    rig.odek(&["schedule", "run", "ann/brief"]).ok();
    wait_until("it is delivered", || hook.seen().iter().any(|letter| letter.contains("Sail at noon.")));

    let request = rig.model.last_request();
    assert_eq!(request.tool_names(), ["query", "exec", "web_fetch", "web_search", "http_request"]);
    assert_has(&request.tool_results()[1], "High water at noon");
    assert_has(&request.tool_results()[3], "sail at noon");
    let audited =
        rig.stored_with("\"event\":\"allowed\"").iter().map(|path| rig.read(path)).collect::<String>();
    assert_has(
        &audited,
        &format!("\"subject\":\"GET {}/found\",\"class\":\"network_egress\",\"by\":\"policy\"", site.url),
    );
    assert!(!audited.contains("\"asked\"") && !audited.contains("\"denied\""));
}

#[test]
fn a_prompt_meta_refresh_is_a_redirect_with_the_same_guard_and_limit() {
    let inner = Site::new(|_, _| page("text/plain", "private"));
    let private = inner.url.clone();
    let site = Site::new(move |_, path| {
        let refresh = |content: &str| {
            page("text/html", format!("<meta HTTP-EQUIV=Refresh content=\"{content}\"><p>Stay a while"))
        };
        match path {
            "/moved" => refresh("0; URL='new?a=1&amp;b=2'"),
            "/new?a=1&b=2" => page("text/plain", "arrived"),
            "/idle" => refresh("900; url=/logout"),
            "/live" => refresh("5; url=/live#end"),
            "/inward" => refresh(&format!("0; url={private}")),
            "/ping" => refresh("0; url=/pong"),
            _ => redirect("/ping"),
        }
    });
    let found = fetched(&site, json!({}), &["/moved", "/idle", "/live", "/inward", "/ping"]);
    assert_has(&found[0], &format!("[Redirected to {}]\n\narrived", site.at("/new?a=1&b=2")));
    found[1..3].iter().for_each(|text| assert_has(text, "Stay a while"));
    assert_has(&found[3], "not on the public internet");
    assert_has(&found[4], "redirects more than 5");
    let hops = site.seen().iter().filter(|request| request.starts_with("GET /p")).count();
    assert_eq!((hops, inner.seen().len()), (6, 0));
}

#[test]
fn a_body_that_is_compressed_unasked_gives_an_error_that_says_so() {
    let site = Site::new(|_, path| {
        let mut response = page("text/html", &b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0"[..]);
        response.headers.extend(path.strip_prefix("/as/").map(|name| ("content-encoding", name.into())));
        response
    });
    for result in fetched(&site, json!({}), &["/as/gzip", "/as/identity,GZIP", "/unlabelled"]) {
        assert_has(&result, "compressed with gzip; download");
    }
    assert_has(&site.seen()[0], r#""accept-encoding": "identity""#);
}

#[test]
fn a_page_that_declares_no_charset_is_read_by_its_content() {
    let site = Site::new(|_, path| match path {
        "/western" => page("text/html", &b"<p>Un caf\xe9 tr\xe8s \x93serr\xe9\x94"[..]),
        "/cyrillic" => page("text/html", &b"<p>\xcf\xf0\xe8\xe2\xe5\xf2, \xea\xe0\xea \xe4\xe5\xeb\xe0"[..]),
        _ => page("text/html", "<p>Un café 的"),
    });
    let found = fetched(&site, json!({}), &["/western", "/cyrillic", "/unicode"]);
    for (result, text) in found.iter().zip(["Un café très “serré”", "Привет, как дела", "Un café 的"])
    {
        assert_has(result, text);
    }
}

#[test]
fn a_key_that_lies_across_a_cut_leaves_no_part_of_itself() {
    let start = &KEY[..12];
    let across = move |limit: usize| format!("{} {KEY} and more", "x".repeat(limit - start.len() - 1));
    let site = Site::new(move |own, path| match path {
        "/api" => Response { headers: vec![("x-note", across(1000))], ..page("", across(32 << 10)) },
        _ => {
            let hit = json!({"url": own, "title": across(200), "content": across(400)});
            page("application/json", json!({"results": [hit]}).to_string())
        }
    });
    let found = results(
        site.allowed(json!({"web_search": {"base_url": site.url}})),
        "go",
        [calls("http_request", json!({"url": site.at("/api")})), calls("web_search", json!({"query": "a"}))],
    );
    assert_eq!(found.len(), 2);
    for result in found {
        assert!(result.matches("x [REDACTED").count() == 2 && !result.contains(start), "{result}");
    }
}
