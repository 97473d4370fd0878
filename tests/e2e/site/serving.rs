//! The command, and the setting that takes its place.

use super::*;

fn has_site_thread(rig: &Rig) -> bool {
    let threads = std::fs::read_dir(format!("/proc/{}/task", rig.daemon_pid().unwrap())).unwrap();
    threads.flatten().any(|thread| rig.read(thread.path().join("comm")) == "site\n")
}

#[test]
fn the_site_has_a_thread_and_a_port_only_while_it_is_open() {
    let rig = Rig::new([]);
    rig.odek(&["daemon", "start"]).ok();
    assert!(!has_site_thread(&rig) && !rig.odek_home().join("web-token.json").exists());
    let site = Site::open(&rig, &[]);
    site.raw("GET /health", &[], "").is(200);
    assert!(has_site_thread(&rig));
    let again = rig.odek(&["serve", "--addr", &site.addr]).ok();
    assert_eq!(again.stdout, format!("http://{}/?token={}\n", site.addr, site.token));
    assert!(!again.stderr.contains("WARNING"));
    rig.odek(&["serve", "--stop"]).ok();
    assert!(TcpStream::connect(&site.addr).is_err());
    wait_until("its thread is gone", || !has_site_thread(&rig));
    assert_eq!(rig.stored_with(&site.token), [rig.odek_home().join("web-token.json")]);
}

#[test]
fn with_web_enabled_the_daemon_serves_from_its_start() {
    let (rig, token) = (Rig::new([]), "t".repeat(32));
    rig.configure(
        json!({"web": {"enabled": true, "addr": "127.0.0.1:0", "token": token, "timeout_seconds": 5}}),
    );
    rig.odek(&["daemon", "start"]).ok();
    let log = || rig.read(rig.odek_home().join("odekd.log"));
    wait_until("it listens", || log().contains("addr="));
    let addr = log().split("addr=").nth(1).unwrap().lines().next().unwrap().to_owned();
    assert_eq!(Site { addr, token }.get("/api/config")["warnings"], json!([]));
}

#[test]
fn its_flags_and_its_shells_key_apply_to_its_runs() {
    let mut rig = Rig::new([says("hi")]);
    rig.odek(&["daemon", "start"]).ok();
    rig.configure(json!({"providers": {"mock": {"base_url": rig.model.url, "api_key": "${MOCK_KEY}"}}}));
    rig.set_env("MOCK_KEY", KEY);
    let site =
        Site::open(&rig, &["--tool", "shell,glob", "--no-tool", "glob", "--no-stream", "--no-sandbox"]);
    let (run, session) = site.prompt("Hello");
    assert_eq!(site.ended(&run)["text"], "hi");
    let request = rig.model.request(0);
    assert_eq!((request.tool_names(), request.key()), (vec!["shell"], KEY));
    assert_ne!(request.body["stream"], true);
    assert_eq!(site.get(&format!("/api/sessions/{session}/messages"))["items"][0]["sandboxed"], false);
}

#[test]
fn an_open_address_is_warned_of_and_a_bad_flag_leaves_the_site_as_it_was() {
    let rig = Rig::new([]);
    assert_has(
        &rig.odek(&["serve", "--addr", "0.0.0.0:0"]).ok().stderr,
        "Anyone with the token can drive the agent",
    );
    let (site, taken) =
        (Site::open(&rig, &[]), rig.model.url.trim_start_matches("http://").trim_end_matches("/v1"));
    for (flag, value, cause) in [
        ("--addr", taken, "cannot listen on"),
        ("--trusted-proxies", "10.0.0.0/40", "is no address or network"),
        ("--tool", "shel", "there is no tool `shel`"),
        ("--profile", "nobody", "nobody"),
        ("--log-file", "missing/serve.log", "cannot use"),
    ] {
        rig.odek(&["serve", flag, value]).fails_with(cause);
    }
    rig.configure(json!({"web": {"token": "short"}}));
    rig.odek(&["serve"]).fails_with("cannot use web.token");
    site.get("/api/runs");
}
