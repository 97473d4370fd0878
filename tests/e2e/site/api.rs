//! Runs, their events and their approvals.

use super::*;

fn piece(text: &str) -> Piece {
    Piece::delta(json!({"content": text}), None)
}

fn finish() -> Piece {
    Piece::delta(json!({}), Some("stop"))
}

#[test]
fn a_prompt_runs_in_the_profiles_folder_and_its_session_goes_on() {
    let rig = Rig::new([shell("pwd"), says("first"), says("second")]);
    let site = Site::open(&rig, &[]);
    let (run, session) = site.prompt("Where are you?");
    assert_eq!(site.ended(&run)["text"], "first");
    assert_has(&rig.model.request(1).tool_results()[0], "/odek/default");
    let next = site
        .send("POST /api/prompt", json!({"content": "And now?", "session_id": session, "wait": true}))
        .json();
    assert_eq!((&next["status"], &next["text"]), (&json!("ok"), &json!("second")));
    assert!(!site.with(&format!("GET /api/runs/{run}/events"), &[], "").text().contains("second"));
    assert_eq!(site.get("/api/sessions")[0]["origin"], "web");
    assert_has(
        &site.with("GET /metrics", &[], "").text(),
        "odek_model_requests_total{model=\"mock/mock\"} 3\n",
    );
    wait_until("the log has both ends", || {
        rig.read(rig.odek_home().join("serve.log")).matches("status=ok").count() == 2
    });
    site.send(&format!("DELETE /api/sessions/{session}"), json!({})).is(200);
    site.with(&format!("GET /api/runs/{run}"), &[], "").is(404);
}

#[test]
fn a_stream_goes_on_from_the_middle_of_a_reply_and_from_long_ago() {
    let [second, last] = [Latch::default(), Latch::default()];
    let pieces =
        [piece("één "), Piece::Wait(second.clone()), piece("two "), Piece::Wait(last.clone()), finish()];
    let rig = Rig::new([raw(pieces), says("from the terminal")]);
    let site = Site::open(&rig, &[]);
    let (run, session) = site.prompt("Count");
    let line = format!("GET /api/sessions/{session}/events");
    let (place, first) = site.with(&line, &[], "").event("delta");
    assert_eq!(first["text"], "één ");
    second.open();
    let mut resumed = site.with(&line, &[("last-event-id", &place)], "");
    assert_eq!(resumed.event("delta").1["text"], "two ");
    last.open();
    assert_eq!(resumed.event("end").1["text"], "één two ");
    site.ended(&run);
    rig.odek(&["continue", "--id", &session, "More"]).ok();
    assert_eq!(resumed.event("reply").1["text"], "from the terminal");
    drop(resumed);
    let mut late = site.with(&format!("{line}?after={place}"), &[], "");
    assert_eq!(
        [late.event("reply").1, late.event("reply").1].map(|reply| reply["text"].clone()),
        ["één two ", "from the terminal"]
    );
}

#[test]
fn a_viewer_that_reads_nothing_holds_up_nobody_and_then_misses_nothing() {
    const STEPS: usize = 80;
    let step = |number| {
        let call = json!([{"index": 0, "id": "c", "function": {"name": "glob", "arguments": format!("{{\"pattern\": \"{number}\"}}")}}]);
        let thought = json!({"reasoning_content": "hm ".repeat(40_000), "tool_calls": call});
        raw([Piece::delta(thought, None), finish()])
    };
    let rig = Rig::new((0..STEPS).map(step).chain([says("done")]));
    let site = Site::open(&rig, &[]);
    let (run, _) = site.prompt("Think");
    let mut stalled = site.with(&format!("GET /api/runs/{run}/events"), &[], "");
    assert_eq!(site.ended(&run)["text"], "done");
    let numbers: Vec<_> =
        (0..STEPS).map(|_| stalled.event("reply").1["calls"][0]["arguments"]["pattern"].take()).collect();
    assert_eq!(numbers, (0..STEPS).map(|number| number.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_message_that_comes_too_late_to_steer_gets_a_turn_of_its_own() {
    let latch = Latch::default();
    let rig = Rig::new([says("first").held_by(&latch), says("second")]);
    let site = Site::open(&rig, &[]);
    let (_, session) = site.prompt("One");
    rig.model.request(0);
    assert_eq!(
        site.send("POST /api/prompt", json!({"content": "Two", "session_id": session})).json()["steering"],
        true
    );
    latch.open();
    assert_eq!(rig.model.request(1).said_by("user"), ["One", "Two"]);
}

#[test]
fn a_question_outlives_a_crash_and_is_answered_over_http() {
    let rig = Rig::new([shell("rm -rf src"), says("cleared")]);
    let draft = rig.write(rig.home.join("odek/default/src/draft"), "unsaved");
    let site = Site::open(&rig, &[]);
    let (run, _) = site.prompt("Clear");
    let (_, question) = site.with(&format!("GET /api/runs/{run}/events"), &[], "").event("question");
    wait_until("it is listed", || site.get("/api/approvals")[0]["id"] == question["id"]);
    rig.kill_daemon();
    let site = Site::open(&rig, &[]);
    assert_eq!(site.get(&format!("/api/runs/{run}"))["status"], "interrupted");
    let line = format!("POST /api/approvals/{}", question["id"].as_str().unwrap());
    site.send(&line, json!({"action": "approve"})).is(200);
    rig.model.request(1);
    assert!(!draft.exists());
    site.send(&line, json!({"action": "approve"})).is(404);
}

#[test]
fn a_run_from_the_terminal_is_listed_and_stopped() {
    let rig = Rig::new([says("never").held_by(&Latch::default())]);
    let (site, terminal) = (Site::open(&rig, &[]), rig.spawn(&["run", "Wait"]));
    rig.model.request(0);
    let live = site.get("/api/runs")[0].take();
    assert_eq!((&live["origin"], &live["task"]), (&json!("cli"), &json!("Wait")));
    let line = format!("DELETE /api/runs/{}", live["run_id"].as_str().unwrap());
    assert_eq!(site.with(&line, &[], "").json()["status"], "cancelled");
    assert_ne!(terminal.wait().code, Some(0));
    site.with(&line, &[], "").is(409);
}

#[test]
fn an_edited_job_keeps_its_id_history_and_destination() {
    let rig = Rig::new([says("hello")]);
    let site = Site::open(&rig, &[]);
    let job = json!({"name": "brief", "task": "Greet", "cron": "@yearly", "deliver": "stdout"});
    let id = site.send("POST /api/schedules", job.clone()).is(201).json()["id"].take();
    site.send("POST /api/schedules", job).is(400);
    assert_eq!(site.send("POST /api/schedules/brief/run", json!({})).json()["text"], "hello");
    site.send("PATCH /api/schedules/brief", json!({"at": "2001-01-01 00:00"})).is(400);
    site.send("PATCH /api/schedules/brief", json!({"task": format!("use {KEY}")})).is(400);
    let edited = site.send("PATCH /api/schedules/brief", json!({"at": "2099-01-01 00:00"})).is(200).json();
    assert_eq!([&edited["id"], &edited["cron"], &edited["deliver"]], [&id, &Value::Null, &json!("stdout")]);
    assert_eq!(site.get("/api/schedules/brief/history")[0]["outcome"], "ok");
}

#[test]
fn viewers_and_chat_clients_that_leave_take_their_streams_and_unsaved_runs_along() {
    let rig = Rig::new([says("hi"), says("never").held_by(&Latch::default())]);
    rig.configure(json!({"web": {"requests_per_minute": 100_000}}));
    let site = Site::open(&rig, &[]);
    let (run, session) = site.prompt("Hello");
    site.ended(&run);
    let mut viewers: Vec<_> =
        (0..50).map(|_| site.with(&format!("GET /api/sessions/{session}/events"), &[], "")).collect();
    viewers.iter_mut().for_each(|viewer| drop(viewer.event("end")));
    rig.write(rig.home.join("odek/default/notes.txt"), "private");
    let chat =
        json!({"model": "odek", "stream": true, "messages": [{"role": "user", "content": "@notes.txt"}]});
    viewers.push(site.send("POST /v1/chat/completions", chat).is(200));
    assert_eq!(rig.model.request(1).said_by("user"), ["@notes.txt"]);
    let shows = |lines: [&str; 2]| {
        let metrics = site.with("GET /metrics", &[], "").text();
        lines.iter().all(|line| metrics.contains(line))
    };
    wait_until("all are there", || shows(["odek_event_streams 50\n", "odek_runs_active 1\n"]));
    drop(viewers);
    wait_until("all have gone", || shows(["odek_event_streams 0\n", "odek_runs_active 0\n"]));
}
