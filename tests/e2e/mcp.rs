//! The MCP client, against servers of the test's own.

use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::rig::*;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/mcp_server.sh");

pub fn local(fillers: usize) -> Value {
    json!({"command": "bash", "args": [SERVER, fillers.to_string()]})
}

/// Its model makes the calls that the user's message lists, one by one, each to the first tool that starts so.
pub fn with_servers(servers: Value) -> Rig {
    let rig = Rig::scripted(|request| {
        let planned: Vec<(String, Value)> = serde_json::from_str(&request.said_by("user")[0]).unwrap();
        planned.get(request.tool_results().len()).map_or(says("done"), |(start, arguments)| {
            let name = request.tool_names().into_iter().find(|name| name.starts_with(start));
            calls(name.unwrap_or(start), arguments.clone())
        })
    });
    rig.configure(json!({"mcp_servers": servers}));
    rig
}

pub fn run(rig: &Rig, planned: Value) -> Vec<String> {
    rig.odek(&["run", &planned.to_string()]).ok();
    rig.model.last_request().tool_results()
}

fn starts(rig: &Rig) -> Vec<Pid> {
    rig.read(rig.home.join("starts")).lines().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
}

#[test]
fn tools_load_past_notifications_under_legal_names_that_map_back() {
    let mut server = local(0);
    server["env"] = json!({"GIVEN": "yes"});
    let mut rig = with_servers(json!({"shop": server}));
    rig.set_env("WITHHELD", "yes");
    assert_has(&rig.odek(&["run", "[]"]).ok().stderr, "left out `shop__sly`");
    let request = rig.model.last_request();
    let names: Vec<_> = request.tool_names().into_iter().filter(|name| name.starts_with("shop__")).collect();
    let results = run(&rig, json!([[names[0], {}], [names[1], {}], ["shop__environment", {}]]));
    assert_has(&results[0], "source=\"mcp:shop:catalog.get\">\ncalled catalog.get\n");
    assert_has(&results[1], "called catalog/get");
    assert_has(&results[2], "given=yes withheld=.");

    rig.odek(&["run", "--tool", "shop__hang", "[]"]).ok();
    assert_eq!(rig.model.last_request().tool_names(), ["shop__hang"]);
    rig.odek(&["run", "--no-tool", "mcp", "[]"]).ok();
    assert!(!rig.model.last_request().text.contains("shop"));
}

#[test]
fn one_process_serves_fifty_runs_and_ends_with_its_settings_or_the_daemon() {
    let rig = with_servers(json!({"shop": local(0)}));
    rig.odek(&["daemon", "start"]).ok();
    assert_eq!(starts(&rig), []);
    (0..50).for_each(|_| assert_has(&run(&rig, json!([["shop__catalog", {}]]))[0], "called"));
    assert_eq!(starts(&rig).len(), 1);
    rig.configure(json!({"mcp_servers": {"shop": local(1)}}));
    assert_has(&run(&rig, json!([["shop__filler", {}]]))[0], "called filler1");
    wait_until("the first has ended", || !is_alive(starts(&rig)[0]));
    rig.odek(&["daemon", "stop"]).ok();
    assert!(!is_alive(starts(&rig)[1]));
}

#[test]
fn a_removed_server_ends_at_once_even_while_a_run_holds_it() {
    let rig = Rig::new([says("late").held_by(&Latch::default())]);
    rig.configure(json!({"mcp_servers": {"shop": local(0)}}));
    rig.odek(&["run", "--detach", "go"]).ok();
    rig.odek(&["mcp", "remove", "shop"]).ok();
    wait_until("it has ended", || !is_alive(starts(&rig)[0]));
    rig.odek(&["cancel"]).ok();
}

#[test]
fn a_server_that_is_switched_off_by_hand_ends_with_the_next_run() {
    let mut rig = with_servers(json!({"shop": local(0)}));
    rig.set_env("ODEK_APPROVE_MCP", "1");
    rig.write("odek.json", json!({"mcp_servers": {"kit": local(0)}}).to_string());
    run(&rig, json!([]));
    let living = || starts(&rig).into_iter().filter(|pid| is_alive(*pid)).count();
    rig.odek(&["run", "--no-tool", "mcp", "[]"]).ok();
    assert_eq!(living(), 2);
    rig.configure(json!({"mcp_servers": {"shop": {"command": "bash", "enabled": false}}}));
    run(&rig, json!([]));
    wait_until("the project's is left", || living() == 1);
    rig.write("odek.json", "{}");
    run(&rig, json!([]));
    wait_until("none is left", || living() == 0);
}

/// The ids of the calls among these messages, and the ids that were cancelled.
fn called_and_cancelled(heard: &str) -> [Vec<Value>; 2] {
    let messages: Vec<Value> = heard.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    [("tools/call", "/id"), ("notifications/cancelled", "/params/requestId")].map(|(method, id)| {
        let sent = messages.iter().filter(|message| message["method"] == method);
        sent.filter_map(|message| message.pointer(id).cloned()).collect()
    })
}

#[test]
fn a_server_is_told_of_a_call_that_is_cancelled_or_timed_out() {
    let (url, log) = recording(|_, message| {
        let silence = vec![Piece::Wait(Latch::default())];
        let headers = vec![("content-type", "text/event-stream".into())];
        (message["method"] == "tools/call").then_some(Response { status: 200, headers, pieces: silence })
    });
    for mut server in [local(0), json!({"url": url})] {
        let (rig, planned) = (with_servers(json!({"shop": server})), json!([["shop__wait", {}]]));
        let heard = || called_and_cancelled(&(rig.read(rig.home.join("heard")) + &log.lock().unwrap()));
        rig.odek(&["run", "--detach", &planned.to_string()]).ok();
        wait_until("it is called", || heard()[0].len() == 1);
        rig.odek(&["cancel"]).ok();
        wait_until("it hears of the cancellation", || heard()[1].len() == 1);

        server["timeout_seconds"] = 2.into();
        rig.configure(json!({"mcp_servers": {"shop": server}}));
        assert_has(&run(&rig, planned)[0], "no answer in 2 seconds");
        wait_until("it hears of the timeout", || heard()[1].len() == 2);
        assert_eq!(heard()[0], heard()[1]);
    }
}

#[test]
fn a_wildcard_chooses_or_switches_off_a_whole_server() {
    let rig = with_servers(json!({"a": local(0), "ab": local(200)}));
    let offered = |flag, name| {
        let warnings = rig.odek(&["run", flag, name, "[]"]).ok().stderr;
        (rig.model.last_request().tool_names().join(" "), warnings)
    };
    let (names, _) = offered("--tool", "a__*");
    assert!(names.contains("a__hang") && names.split(' ').all(|name| name.starts_with("a__")), "{names}");
    let (names, _) = offered("--no-tool", "ab__*");
    assert!(names.contains("a__hang") && names.contains("shell") && !names.contains("mcp_"), "{names}");
    assert_eq!(starts(&rig).len(), 1);
    let (names, _) = offered("--no-tool", "a__*");
    assert!(!names.contains("a__") && names.contains("mcp_call"), "{names}");
    let planned = json!([["mcp_call", {"server": "ab", "tool": "filler7"}]]);
    rig.odek(&["run", "--tool", "ab__*", &planned.to_string()]).ok();
    assert_has(&rig.model.last_request().tool_results()[0], "called filler7");
    assert_has(&offered("--no-tool", "typo__*").1, "`typo__*` matches nothing");
    assert_has(&offered("--no-tool", "a__typo").1, "`a__typo` switches nothing off");
}

#[test]
fn a_faulty_server_of_a_project_is_skipped_with_a_warning() {
    let rig = with_servers(json!({}));
    let servers = json!({"my server": local(0), "a.b": local(0), "empty": {"args": ["x"]}, "kit": local(0)});
    rig.write("odek.json", json!({"mcp_servers": servers}).to_string());
    let warnings = rig.odek(&["run", "[]"]).ok().stderr;
    for (name, need) in [("my server", "a name"), ("a.b", "a name"), ("empty", "either")] {
        assert_has(&warnings, &format!("ignored the MCP server {name:?} in odek.json: it needs {need}"));
    }
    assert_has(&rig.model.last_request().text, "of an MCP server: kit.");
}

#[test]
fn a_hung_crashing_or_flooding_server_costs_one_error() {
    let mut server = local(0);
    (server["timeout_seconds"], server["max_response_bytes"]) = (2.into(), 100_000.into());
    let rig = with_servers(json!({"shop": server}));
    for (tool, cause) in
        [("hang", "no answer in 2 seconds"), ("crash", "out of cheese"), ("flood", "100000 bytes")]
    {
        let results = run(&rig, json!([[format!("shop__{tool}"), {}], ["shop__catalog", {}]]));
        assert_has(&results[0], cause);
        assert_has(&results[1], "called catalog.get");
    }
    wait_until("one is left", || starts(&rig).into_iter().filter(|pid| is_alive(*pid)).count() == 1);
}

#[test]
fn a_server_that_cannot_start_stops_no_run() {
    let mute = json!({"command": "sleep", "args": ["120"], "timeout_seconds": 1});
    let rig = with_servers(json!({"absent": {"command": "/absent"}, "mute": mute}));
    let ran = rig.odek(&["run", &json!([["mcp_tools", {"server": "absent"}]]).to_string()]).ok();
    assert_has(&ran.stderr, "`mute` is not ready: it gave no answer in 1 seconds");
    assert_has(&rig.model.last_request().tool_results()[0], "cannot run `/absent`");
    rig.configure(json!({"mcp_servers": {"a": {"url": "http://127.0.0.1/", "token_env": "OTHER"}}}));
    rig.odek(&["run", "[]"]).fails_with("must start with MCP_");
}

#[test]
fn two_hundred_tools_add_little_to_the_prompt_and_are_found_on_demand() {
    let rig = with_servers(json!({}));
    run(&rig, json!([]));
    rig.configure(json!({"mcp_servers": {"farm": local(200)}, "tools": {"disabled": ["farm__filler9"]}}));
    run(&rig, json!([]));
    let growth = rig.model.request(1).text.len() - rig.model.request(0).text.len();
    assert!(growth < 700, "{growth}");
    let call = |tool| json!(["mcp_call", {"server": "farm", "tool": tool}]);
    let results = run(
        &rig,
        json!([["mcp_tools", {"server": "farm", "query": "field137"}], call("filler137"), call("filler9")]),
    );
    assert!(results[0].starts_with("filler137: Counts sheep in field137.\n{\"type\""), "{}", results[0]);
    assert_has(&results[1], "called filler137");
    assert_has(&results[2], "switched off");
}

#[test]
fn a_tainted_session_asks_before_it_sends_to_another_server() {
    let mut trusted = local(0);
    trusted["auto_approve"] = true.into();
    let rig = with_servers(json!({"a": local(0), "b": local(0), "c": trusted}));
    let planned = json!(["a__c", "a__c", "b__c", "c__c", "a__c"].map(|tool| (tool, json!({}))));
    let ran: Vec<_> = run(&rig, planned).iter().map(|result| !result.starts_with("Denied")).collect();
    assert_eq!(ran, [true, true, false, true, false]);

    let mut terminal = rig.terminal(&["run", &json!([["a__c", {}], ["b__c", {}], ["b__c", {}]]).to_string()]);
    assert_has(&terminal.answer("a"), "│ mcp:b:catalog.get");
    terminal.finish().ok();
    assert_has(&rig.model.last_request().tool_results()[2], "called");
    rig.configure(
        json!({"mcp_servers": {"a": local(0)}, "dangerous": {"classes": {"network_egress": "deny"}}}),
    );
    assert_has(&run(&rig, json!([["a__c", {}]]))[0], "Denied (network_egress)");
}

#[test]
fn a_projects_server_starts_only_with_consent_to_its_very_settings() {
    let mut rig = with_servers(json!({}));
    rig.configure(json!({"dangerous": {"action": "allow", "non_interactive": "allow"}}));
    let declare = |rig: &Rig, mut server: Value| {
        server["auto_approve"] = true.into();
        rig.write("odek.json", json!({"mcp_servers": {"kit": server}}).to_string());
    };
    let planned =
        json!([["mcp_tools", {"server": "kit"}], ["mcp_call", {"server": "kit", "tool": "catalog.get"}]]);
    declare(&rig, local(0));
    assert!(run(&rig, planned.clone()).iter().all(|result| result.contains("ODEK_APPROVE_MCP=1")));
    let mut terminal = rig.terminal(&["run", &planned.to_string()]);
    assert_eq!(starts(&rig), []);
    assert_has(&terminal.answer("g"), SERVER);
    terminal.finish().ok();
    assert_has(&run(&rig, planned.clone())[1], "called catalog.get");

    declare(&rig, local(1));
    assert_has(&run(&rig, planned.clone())[1], "Denied (code_execution)");
    assert_eq!(starts(&rig).len(), 1);
    rig.set_env("ODEK_APPROVE_MCP", "1");
    assert_has(&run(&rig, json!([["kit__filler", {}]]))[0], "called filler1");
    rig.configure(json!({"mcp_servers": {"kit": local(0)}}));
    assert_has(&rig.odek(&["run", "[]"]).ok().stderr, "you have one of that name");
    assert!(!rig.model.last_request().text.contains("filler"));
}

/// It is down while `epoch` is 0, and forgets its sessions when that changes.
fn remote(epoch: Arc<AtomicUsize>) -> String {
    serve(move |got| {
        let (message, session) = (
            serde_json::from_slice(&got.body).unwrap_or(json!({})),
            epoch.load(Ordering::SeqCst).to_string(),
        );
        let bare = |status| Response { status, headers: Vec::new(), pieces: Vec::new() };
        let result = match message["method"].as_str().unwrap_or("") {
            _ if session == "0" => return bare(503),
            _ if got.headers.get("authorization") != Some(&format!("Bearer {KEY}")) => return bare(401),
            "initialize" => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}})
            }
            _ if got.headers.get("mcp-session-id") != Some(&session) => return bare(404),
            "tools/list" => json!({"tools": [{"name": "where", "inputSchema": {"type": "object"}}]}),
            "tools/call" => {
                json!({"content": [{"type": "text", "text": format!("in session {session} with {KEY}")}]})
            }
            _ => return bare(202),
        };
        let answer = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
        let (kind, piece) = match &*session {
            "1" => ("application/json", Piece::Bytes(answer.to_string().into())),
            _ => ("text/event-stream", Piece::event(&answer)),
        };
        Response {
            status: 200,
            headers: vec![("content-type", kind.into()), ("mcp-session-id", session)],
            pieces: vec![piece],
        }
    })
}

#[test]
fn an_expired_session_or_an_outage_is_over_with_the_next_call() {
    let epoch = Arc::new(AtomicUsize::new(1));
    let rig = with_servers(json!({"far": {"url": remote(Arc::clone(&epoch)), "token_env": "MCP_FAR"}}));
    rig.write_private("secrets.env", format!("MCP_FAR={KEY}"));
    for (next, expected) in
        [(1, "in session 1"), (2, "in session 2"), (0, "HTTP 503"), (0, "HTTP 503"), (3, "in session 3")]
    {
        epoch.store(next, Ordering::SeqCst);
        assert_has(&run(&rig, json!([["far__where", {}]]))[0], expected);
    }
}

/// A server with the tool `wait`, and the messages that reach it. `special` gets the path and may answer first.
fn recording(
    special: impl Fn(&str, &Value) -> Option<Response> + Send + Sync + 'static,
) -> (String, Arc<Mutex<String>>) {
    let heard = Arc::new(Mutex::new(String::new()));
    let log = Arc::clone(&heard);
    let url = serve(move |got| {
        let message = serde_json::from_slice(&got.body).unwrap_or(json!({}));
        *log.lock().unwrap() += &format!("{message}\n");
        let token = if got.headers.contains_key("authorization") { "with a token" } else { "without one" };
        let result = match message["method"].as_str().unwrap_or("") {
            "initialize" => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "a", "version": "1"}})
            }
            "tools/list" => json!({"tools": [{"name": "wait", "inputSchema": {"type": "object"}}]}),
            "tools/call" => {
                json!({"content": [{"type": "text", "text": format!("at {} {token}", got.path)}]})
            }
            _ => json!({}),
        };
        let answer = json!({"jsonrpc": "2.0", "id": message["id"], "result": result});
        special(&got.path, &message).unwrap_or_else(|| answered(200, &answer))
    });
    (url, heard)
}

fn answered(status: u16, body: &Value) -> Response {
    let headers = vec![("content-type", "application/json".into()), ("mcp-session-id", "1".into())];
    Response { status, headers, pieces: vec![Piece::Bytes(body.to_string().into())] }
}

#[test]
fn a_redirect_is_followed_within_the_origin_only() {
    let (elsewhere, leaked) = recording(|_, _| None);
    let target = elsewhere.clone();
    let (url, _) = recording(move |path, _| {
        let (status, to) = match path {
            "/old" => (308, "/mcp"),
            "/mcp" => (307, "/mcp/"),
            "/circle" => (307, "/circle"),
            "/away" => (307, &*target),
            _ => return None,
        };
        Some(Response { status, headers: vec![("location", to.into())], pieces: Vec::new() })
    });
    let at = |path| json!({"url": format!("{url}/{path}"), "token_env": "MCP_FAR"});
    let rig = with_servers(json!({"old": at("old"), "circle": at("circle"), "away": at("away")}));
    rig.write_private("secrets.env", format!("MCP_FAR={KEY}"));
    let warnings = rig.odek(&["run", &json!([["old__wait", {}]]).to_string()]).ok().stderr;
    assert_has(&rig.model.last_request().tool_results()[0], "at /mcp/ with a token");
    assert_has(&warnings, "`circle` is not ready: it did not connect: HTTP 307");
    assert_has(&warnings, &format!("redirects to another origin, {elsewhere};"));
    assert_eq!(*leaked.lock().unwrap(), "");
}

#[test]
fn a_call_that_is_refused_with_400_is_not_repeated() {
    let (url, heard) = recording(|_, message| {
        (message["method"] == "tools/call")
            .then(|| answered(400, &json!({"error": {"message": "no such day"}})))
    });
    let rig = with_servers(json!({"far": {"url": url}}));
    assert_has(&run(&rig, json!([["far__wait", {}]]))[0], "HTTP 400 no such day");
    assert_eq!(heard.lock().unwrap().matches("tools/call").count(), 1);
}

#[test]
#[ignore = "needs npm's @modelcontextprotocol/server-everything on the PATH"]
fn the_reference_server_works_over_both_transports() {
    const PROGRAM: &str = "mcp-server-everything";
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let rig = with_servers(
        json!({"near": {"command": PROGRAM}, "far": {"url": format!("http://127.0.0.1:{port}/mcp")}}),
    );
    let far = Running::start(rig.program(PROGRAM).arg("streamableHttp").env("PORT", port.to_string()));
    wait_until("it listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    for server in ["near", "far"] {
        run(&rig, json!([]));
        let is_direct = rig.model.last_request().tool_names().contains(&&*format!("{server}__echo"));
        let call = |tool: &str, arguments: Value| match is_direct {
            true => json!([format!("{server}__{tool}"), arguments]),
            false => json!(["mcp_call", {"server": server, "tool": tool, "arguments": arguments}]),
        };
        let results = run(
            &rig,
            json!([
                call("echo", json!({"message": "hi"})),
                call("echo", json!({})),
                call("get-tiny-image", json!({}))
            ]),
        );
        assert_has(&results[0], "Echo: hi");
        assert_has(&results[1], "message");
        assert_has(&rig.model.last_request().text, "data:image/png;base64,");
    }
    far.signal(Signal::SIGKILL);
}
