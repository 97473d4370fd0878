//! Who gets in, and how much they may send.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

#[test]
fn no_route_is_open_without_credentials_but_health_and_the_sign_in_page() {
    let rig = Rig::new([]);
    let site = Site::open(&rig, &["--trusted-proxies", "127.0.0.1"]);
    let document = site.get("/api/openapi.json");
    let paths = document["paths"].as_object().unwrap();
    let routes = paths.iter().flat_map(|(path, methods)| {
        let path = path.replace("{source}", "github").replace("{name}", "app.js").replace("{id}", "x");
        methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    let routes: Vec<_> = routes.chain(["GET /nowhere", "PUT /api/prompt"].map(Into::into)).collect();
    assert!(routes.len() > 50, "{routes:?}");
    let cookie = format!("odek_{}=", site.addr.rsplit(':').next().unwrap());
    let guesses = [
        ("accept", "*/*"),
        ("authorization", "Bearer "),
        ("authorization", "Bearer no"),
        ("cookie", &cookie),
    ];
    for (line, number) in routes.iter().zip(1..) {
        for guess in guesses {
            // Each from an address of its own, so that no 429 stands in for the refusal.
            let answer = site.raw(line, &[guess, ("x-real-ip", &format!("192.0.2.{number}"))], "");
            assert_eq!(answer.status, if line == "GET /health" { 200 } else { 401 }, "{line}");
            assert_has(&answer.head, "content-security-policy: default-src 'none'");
            assert_eq!(answer.text().contains("Sign in to odek"), line.ends_with(" /"), "{line}");
        }
    }
}

#[test]
fn the_cookie_serves_only_the_sites_own_pages_under_its_own_names() {
    let rig = Rig::new([]);
    rig.configure(json!({"web": {"hosts": ["odek.example"]}}));
    let site = Site::open(&rig, &[]);
    let head = site.raw(&format!("GET /?token={}", site.token), &[], "").is(303).head;
    assert_has(&head, "HttpOnly; SameSite=Strict");
    assert!(!head.contains(&site.token));
    let cookie = ("cookie", head.split("set-cookie: ").nth(1).unwrap().split(';').next().unwrap());
    let own = format!("http://{}", site.addr);
    for (header, status) in [
        (("origin", own.as_str()), 200),
        (("origin", "https://odek.example"), 200),
        (("origin", "http://127.0.0.1:1"), 403),
        (("origin", "null"), 403),
        (("host", "rebound.example"), 403),
        (("accept", "*/*"), 401),
    ] {
        site.raw("PUT /api/tools/glob", &[cookie, header], r#"{"enabled": true}"#).is(status);
    }
    site.raw("GET /", &[cookie, ("host", "odek.example:443")], "").is(200);
    Site::open(&rig, &["--new-token"])
        .raw("GET /api/runs", &[("authorization", &format!("Bearer {}", site.token))], "")
        .is(401);
}

#[test]
fn what_is_past_a_limit_is_refused_without_being_read_or_run() {
    let rig = Rig::new([]);
    rig.configure(json!({"web": {"prompts_per_minute": 3}}));
    let site = Site::open(&rig, &[]);
    site.with("POST /api/prompt", &[("content-length", "999999999")], "").is(413);
    site.raw("POST /webhook/github", &[], &"x".repeat(2 << 20)).is(413);
    let file = |bytes: usize| json!({"name": "a.txt", "data": BASE64_STANDARD.encode("x".repeat(bytes))});
    for (prompt, cause) in [
        (json!({"content": "x", "attachments": [file((5 << 20) + 1)]}), "cannot attach a.txt"),
        (
            json!({"content": "x", "attachments": [file(4 << 20), file(4 << 20), file(3 << 20)]}),
            "10 MiB together",
        ),
        (json!({"content": "x".repeat((1 << 20) + 1)}), "the task is"),
    ] {
        assert_has(&site.send("POST /api/prompt", prompt).is(413).text(), cause);
    }
    assert_has(&site.send("POST /api/prompt", json!({"content": "x"})).is(429).head, "retry-after: ");
    assert_has(
        &site.with("POST /api/prompt", &[], r#"{"content": 1}"#).is(400).text(),
        "content: invalid type",
    );
}

#[test]
fn forwarded_addresses_count_only_from_a_trusted_proxy() {
    let rig = Rig::new([]);
    rig.configure(json!({"web": {"requests_per_minute": 1}}));
    let from = |site: &Site, hops| site.with("GET /api/runs", &[("x-forwarded-for", hops)], "").status;
    let site = Site::open(&rig, &[]);
    assert_eq!(["192.0.2.1", "192.0.2.2"].map(|hops| from(&site, hops)), [200, 429]);
    let site = Site::open(&rig, &["--trusted-proxies", "10.0.0.1,127.0.0.0/8"]);
    let hops = ["192.0.2.1", "192.0.2.2, 10.0.0.1", "192.0.2.3, 192.0.2.1"];
    assert_eq!(hops.map(|hops| from(&site, hops)), [200, 200, 429]);
}

#[test]
fn wrong_guesses_and_idle_connections_do_not_shut_the_owner_out() {
    let rig = Rig::new([]);
    let site = Site::open(&rig, &[]);
    let statuses: Vec<_> = (0..121).map(|_| site.raw("GET /api/runs", &[], "").status).collect();
    assert_eq!(statuses[119..], [401, 429]);
    let _idle: Vec<_> = (0..780).map(|_| TcpStream::connect(&site.addr).unwrap()).collect();
    assert_eq!(site.get("/api/runs"), json!([]));
}

#[test]
fn the_settings_and_logs_are_shown_without_secrets() {
    let rig = Rig::new([]);
    let server = json!({"url": "https://me:pass-one@mcp.example/hooks/pass-two-in-a-path", "enabled": false});
    let local = json!({"command": "x", "env": {"PLAIN": "pass-three"}, "enabled": false});
    rig.configure(json!({"mcp_servers": {"a": server, "b": local}, "web": {"webhooks": {"github": {"secret": "pass-four"}}}}));
    let site = Site::open(&rig, &["--log-file", "site.log"]);
    let config = site.get("/api/config");
    assert_eq!(config["settings"]["model"], "mock");
    assert!(!config.to_string().contains("pass-"), "{config}");
    rig.write("site.log", format!("sent {KEY}\n"));
    assert_has(site.get("/api/logs/serve")[0].as_str().unwrap(), "sent ");
}
