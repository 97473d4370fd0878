//! The REPL, in a real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{OpenptyResult, Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};
use serde_json::json;

use crate::rig::*;

const PASTE_ON: &str = "\x1b[?2004h";
const GATE: &str = "$ touch began; until test -e go; do sleep 0.01; done";

struct Console {
    running: Running,
    keys: File,
    output: Arc<Mutex<Vec<u8>>>,
    seen: usize,
}

fn terminal_pair() -> OpenptyResult {
    let pair = openpty(Some(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }), None).unwrap();
    for end in [&pair.master, &pair.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
    }
    pair
}

fn start_on(rig: &Rig, arguments: &[&str], pair: &OpenptyResult) -> Running {
    let slave = || pair.slave.try_clone().unwrap();
    Running::start(rig.command(arguments).env("TERM", "xterm").stdin(slave()).stdout(slave()).stderr(slave()))
}

impl Console {
    fn open(rig: &Rig, arguments: &[&str]) -> Self {
        let pair = terminal_pair();
        let running = start_on(rig, arguments, &pair);
        let (keys, output) = (File::from(pair.master), Arc::<Mutex<Vec<u8>>>::default());
        let (mut terminal, shown) = (keys.try_clone().unwrap(), Arc::clone(&output));
        std::thread::spawn(move || {
            let (mut piece, mut answered) = ([0; 1 << 16], 0);
            while let Ok(length @ 1..) = terminal.read(&mut piece) {
                let mut shown = shown.lock().unwrap();
                shown.extend(&piece[..length]);
                // A terminal says where its cursor is.
                while let Some(at) = shown[answered..].windows(4).position(|bytes| bytes == b"\x1b[6n") {
                    terminal.write_all(b"\x1b[24;1R").unwrap();
                    answered += at + 4;
                }
            }
        });
        Self { running, keys, output, seen: 0 }
    }

    fn unseen(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap()[self.seen..]).into_owned()
    }

    /// What has been written since the last call, up to `text`.
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        let waited = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_until(text, || self.unseen().contains(text))
        }));
        assert!(waited.is_ok(), "the screen has {:?}", self.unseen());
        let shown = self.unseen().split_inclusive(text).next().unwrap().to_owned();
        self.seen += shown.len();
        shown
    }

    fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits for the next prompt, and returns what came before it.
    #[track_caller]
    fn prompt(&mut self) -> String {
        let mut shown = self.until(PASTE_ON);
        while !shown.ends_with(" tokens") {
            shown += &self.until(" tokens");
        }
        shown + &self.until("› ")
    }

    #[track_caller]
    fn enter(&mut self, line: &str) -> String {
        self.press(&format!("{line}\r"));
        self.until("\x1b[?2004l") + &self.prompt()
    }

    fn start_gated(&mut self, rig: &Rig) {
        self.press(&format!("{GATE}\r"));
        wait_until("it runs", || rig.work.join("began").exists());
        self.until("type to steer");
    }

    /// Returns the session's id.
    fn leave(mut self) -> String {
        self.press("\x04");
        self.until("odek repl --id ");
        let id = self.until("\n").split(['\x1b', '\r']).next().unwrap().to_owned();
        assert!(
            tcgetattr(&self.keys)
                .unwrap()
                .local_flags
                .contains(LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG)
        );
        self.running.wait().ok();
        id
    }
}

fn ready(rig: &Rig, arguments: &[&str]) -> Console {
    let mut console = Console::open(rig, arguments);
    console.prompt();
    console
}

fn last_said(request: &Request) -> String {
    let said = request.said_by("user").pop().unwrap();
    said.rsplit_once("[local time: ").map_or(&*said, |(_, rest)| rest.split_once("] ").unwrap().1).to_owned()
}

fn echo(request: &Request) -> Reply {
    match (request.ends_with_result(), last_said(request).split_once("$ ")) {
        (true, _) => says(&format!("got {}", request.tool_results().last().unwrap())),
        (_, Some((_, command))) => shell(command),
        _ => says(&format!("re {}", last_said(request))),
    }
}

#[test]
fn plain_odek_keeps_one_session_which_outlasts_a_crash_and_can_be_taken_up_again() {
    let rig = Rig::scripted(echo);
    let mut console = ready(&rig, &[]);
    assert_has(&console.enter("one"), "re one");
    rig.kill_daemon();
    assert_has(&console.enter("two"), "re two");
    let mut console = Console::open(&rig, &["repl", "--id", &console.leave()]);
    assert_has(&console.prompt(), "re two");
    console.enter("three");
    assert_eq!(rig.model.last_request().said_by("assistant"), ["re one", "re two"]);
    rig.odek(&[]).fails_with("Usage");
    rig.odek(&["repl", "--id", "none"]).fails_with("none");
}

#[test]
fn an_answer_streams_as_markdown_and_an_edit_shows_as_a_diff() {
    let latch = Latch::default();
    let text = |text: &str, finish| Piece::delta(json!({"content": text}), finish);
    let rig = Rig::new([
        calls("patch", json!({"path": "a", "old_string": "same\nold", "new_string": "same\nnew"})),
        raw([
            text("It is **done** and", None),
            Piece::Wait(latch.clone()),
            text("\n```rust\nfn main() {}\n```\n\x1b]0;title\x07", Some("stop")),
        ]),
    ]);
    rig.write("a", "same\nold\n");
    let mut console = Console::open(&rig, &["repl", "edit it"]);
    assert_has(&console.until("It is \x1b[1mdone\x1b[0m"), "\x1b[31m  - old\x1b[0m\r\n\x1b[32m  + new");
    latch.open();
    let rest = console.prompt();
    assert!(rest.contains("\x1b[35mfn\x1b[0m") && !rest.contains("\x1b]0;"), "{rest:?}");
}

#[test]
fn ctrl_c_stops_the_turn_and_gives_back_what_was_typed() {
    let rig = Rig::scripted(echo);
    let mut console = ready(&rig, &["repl"]);
    console.start_gated(&rig);
    console.press("unread\r");
    console.until("(waiting) unread");
    console.press("half\x03");
    console.until("Stopped.");
    console.prompt();
    console.enter(" typed");
    assert_eq!(
        (last_said(&rig.model.last_request()), rig.model.requests().len()),
        ("unread\nhalf typed".into(), 2)
    );
    console.press("dropped\x03");
    console.prompt();
    console.leave();
}

#[test]
fn input_during_a_turn_steers_it_and_a_command_is_answered_at_once() {
    let rig = Rig::scripted(echo);
    let mut console = ready(&rig, &["repl"]);
    console.start_gated(&rig);
    console.press("/status\r");
    console.until("Conversation: ");
    console.press("/new\r");
    console.until("has to wait");
    console.press("use redd\x17blue\r");
    console.until("(waiting) use blue");
    rig.write("go", "");
    console.until("re use blue");
    assert_eq!((rig.model.requests().len(), rig.model.last_request().tool_results().len()), (2, 1));
}

#[test]
fn input_that_comes_too_late_to_steer_starts_the_next_turn() {
    let (latch, held) = (Latch::default(), Latch::default());
    let rig = Rig::new([says("first").held_by(&latch), says("second").held_by(&held)]);
    let mut console = Console::open(&rig, &["repl", "one"]);
    console.until("type to steer");
    console.press("two\r");
    console.until("(waiting) two");
    latch.open();
    console.until("first");
    held.open();
    console.until("second");
    assert_eq!(last_said(&rig.model.last_request()), "two");
}

#[test]
fn a_paste_is_one_message_and_tab_completes_files_and_commands() {
    let rig = Rig::scripted(|_| says("read"));
    rig.write("notes/plan.md", "the plan");
    let mut console = ready(&rig, &["repl"]);
    console.enter("\x1b[200~one\rtwo\x1b[201~\x1b\rthree");
    assert_eq!(last_said(&rig.model.last_request()), "one\ntwo\nthree");
    for (keys, completed) in [("see @no\t", "@notes/"), ("p\t", "@notes/plan.md")] {
        console.press(keys);
        console.until(completed);
    }
    console.enter("");
    assert_has(&rig.model.last_request().said_by("user")[1], "the plan");
    console.press("/cont\t");
    console.until("/context");
    assert_has(&console.enter(""), "compacted 0 times");
    assert_has(&console.enter("/nonsense"), "/help");
    console.enter("/tmp is full");
    assert_eq!(rig.model.requests().len(), 3);
}

#[test]
fn the_history_outlasts_the_repl_and_holds_no_secret() {
    let rig = Rig::scripted(|_| says("read"));
    let mut console = ready(&rig, &["repl"]);
    console.enter(&format!("my key is {KEY}"));
    console.enter(" private");
    console.leave();
    ready(&rig, &["repl"]).enter("\x1b[A");
    assert_has(&last_said(&rig.model.last_request()), "my key is [REDACTED");
}

#[test]
fn an_approval_is_asked_for_in_the_turn() {
    let rig = Rig::scripted(echo);
    rig.write("src/draft", "unsaved");
    rig.write("more/draft", "unsaved");
    let mut console = ready(&rig, &["repl"]);
    console.press("$ rm -rf src\r");
    console.until("[?] for more: ");
    console.press("a\r");
    assert_has(&console.prompt(), "got");

    console.press("$ rm -rf more\r");
    console.until("[?] for more: ");
    console.running.signal(nix::sys::signal::Signal::SIGINT);
    console.until("Stopped.");
    console.prompt();
    console.leave();
    assert!(!rig.work.join("src").exists() && rig.work.join("more").exists());
}

#[test]
fn the_status_line_has_the_model_the_context_and_the_cost_and_follows_a_switch() {
    let rig = Rig::scripted(echo);
    rig.configure(
        json!({"limits": {"input_cost_per_million_usd": 1000.0, "output_cost_per_million_usd": 1000.0}}),
    );
    let mut console = ready(&rig, &["repl", "--model", "first"]);
    let shown = console.enter("hello");
    assert!(shown.contains("mock/first · ") && shown.contains(" · $0."), "{shown:?}");
    assert_has(&console.enter("/model mock/second"), "mock/second · ");
    console.enter("again");
    assert_has(&rig.model.last_request().text, r#""model":"second""#);
    console.enter("/new");
    console.enter("anew");
    assert_eq!(rig.model.last_request().said_by("user").len(), 1);
}

#[test]
fn the_end_of_a_background_job_starts_a_turn_and_leaving_ends_the_others() {
    let script = |request: &Request| match (request.ends_with_result(), last_said(request)) {
        (true, _) => says("started"),
        (_, said) if said.starts_with("[Background") => says("It is built."),
        (_, command) => calls("bg_start", json!({"command": command})),
    };
    let rig = Rig::scripted(script);
    let mut console = ready(&rig, &["repl"]);
    console.enter("until test -e go; do sleep 0.01; done");
    assert_has(&console.enter("/jobs"), "running");
    console.press("sleep 6");
    console.until("sleep 6");
    rig.write("go", "");
    console.until("It is built.");
    console.prompt();
    console.enter("00");
    assert_has(&rig.odek(&["jobs"]).ok().stdout, "sleep 600");
    console.leave();
    assert!(!rig.odek(&["jobs"]).ok().stdout.contains("running"));
}

#[test]
fn piped_lines_are_turns_and_take_the_flags_of_run() {
    let rig = Rig::scripted(|request| says(&format!("re {}", last_said(request).lines().last().unwrap())));
    rig.write("a", "attached");
    let repl = |arguments: &[&str], input| {
        Running::start(rig.command(arguments).stdin(std::process::Stdio::piped())).feed(input).wait()
    };
    assert_eq!(
        repl(&["repl", "--tool", "shell", "-c", "a"], "one\n\ntwo\n/exit\nthree\n").ok().stdout,
        "re one\nre two\n"
    );
    let request = rig.model.last_request();
    assert_eq!((request.tool_names(), request.text.matches("attached").count()), (vec!["shell"], 1));
    assert_eq!(repl(&["repl", "--json"], "one\n").ok().json()["text"], "re one");
    repl(&["repl"], "/nonsense\n").fails_with("nonsense");
}

#[test]
fn the_model_asks_and_a_number_picks_its_choice() {
    let rig = Rig::new([
        calls("clarify", json!({"question": "Which?", "choices": ["Red", "Blue"]})),
        says("so be it"),
    ]);
    let mut console = Console::open(&rig, &["repl", "paint"]);
    console.until("2. Blue");
    console.press("2\r");
    console.until("so be it");
    assert_eq!(last_said(&rig.model.last_request()), "Blue");
}

#[test]
fn it_ends_when_its_terminal_has_gone() {
    let rig = Rig::new([]);
    let pair = terminal_pair();
    let (running, mut terminal) = (start_on(&rig, &["repl"], &pair), File::from(pair.master));
    assert!(terminal.read(&mut [0; 16]).unwrap() > 0);
    drop(terminal);
    let mut running = running;
    wait_until("it has ended", || running.has_ended());
}

#[test]
fn a_line_from_before_a_question_is_not_its_answer() {
    let latch = Latch::default();
    let rig = Rig::new([calls("clarify", json!({"question": "Delete all?"})).held_by(&latch), says("noted")]);
    let mut console = Console::open(&rig, &["repl", "tidy"]);
    console.until("type to steer");
    console.press("yes and add tests\r");
    console.until("(waiting)");
    latch.open();
    console.until("noted");
    assert_has(&rig.model.last_request().tool_results()[0], "Not asked");
}

#[test]
fn an_approval_waits_for_the_end_of_a_line_that_is_being_typed() {
    let latch = Latch::default();
    let rig = Rig::new([shell("rm -rf src").held_by(&latch), says("kept")]);
    rig.write("src/draft", "unsaved");
    let mut console = ready(&rig, &["repl"]);
    console.press("go\r");
    console.until("type to steer");
    console.press("the answer is ");
    console.until("the answer is");
    latch.open();
    wait_until("it asks", || rig.odek(&["approvals", "list"]).stdout.contains("rm -rf src"));
    console.press("y\r");
    console.until("[?] for more: ");
    console.press("d\r");
    console.until("kept");
    assert!(rig.work.join("src").exists());
    assert_has(&rig.model.request(1).text, "the answer is y");
}

#[test]
fn a_piped_line_that_is_not_utf_8_is_a_turn_like_any_other() {
    let rig = Rig::scripted(|_| says("read"));
    let piped = Running::start(rig.command(&["repl"]).stdin(std::process::Stdio::piped()));
    assert_eq!(piped.feed(b"caf\xe9\r\nnext\n").wait().ok().stdout, "read\nread\n");
    assert_eq!(rig.model.last_request().said_by("user"), ["caf\u{fffd}", "next"]);
}
