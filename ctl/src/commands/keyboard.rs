//! Questions put to the person at the terminal.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::termios::{FlushArg, LocalFlags, SetArg, tcflush, tcgetattr, tcsetattr};
use nix::unistd::{getpgrp, read, tcgetpgrp};
use odek_proto::v1::Question;
use odek_proto::v1::answer_request::Choice;

use crate::render;

const POLL_MILLISECONDS: u8 = 100;

/// A job in the background would be stopped by reading its terminal.
pub(super) fn is_present() -> bool {
    io::stdin().is_terminal()
        && io::stderr().is_terminal()
        && !tcgetpgrp(io::stdin()).is_ok_and(|group| group != getpgrp())
}

/// The line typed after `prompt`, or `None` at the end of input. What was typed before it answers nothing,
/// and once this is dropped nothing more is read.
pub(super) async fn line(prompt: &str) -> Option<String> {
    let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
    render::prompt(prompt);
    let has_input =
        || poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], POLL_MILLISECONDS) != Ok(0);
    while !tokio::task::spawn_blocking(has_input).await.ok()? {}
    let mut line = [0; 4096];
    let length = read(io::stdin(), &mut line).ok().filter(|length| *length > 0)?;
    Some(String::from_utf8_lossy(&line[..length]).trim().to_owned())
}

async fn ask(prompt: &str) -> Option<String> {
    line(prompt).await.map(|line| line.to_lowercase())
}

/// The choice, and how many seconds a grant is to last.
pub(super) async fn choose(question: &Question) -> (Choice, u64) {
    let mut prompt = render::question(question);
    loop {
        let Some(line) = ask(&format!("{prompt}{}", render::choices(question))).await else {
            return (Choice::Deny, 0);
        };
        let (word, time) = line
            .split_once(' ')
            .map_or((&*line, Ok(0)), |(word, time)| (word, odek_proto::seconds(time.trim()).map(u64::from)));
        prompt = match (word, time) {
            ("a" | "approve" | "y" | "yes", Ok(0)) => return (Choice::Once, 0),
            ("d" | "deny" | "n" | "no", _) => return (Choice::Deny, 0),
            ("t" | "trust", Ok(0)) if question.trust.is_some() => return (Choice::Trust, 0),
            ("g" | "grant" | "always", Ok(seconds)) if question.always.is_some() => {
                return (Choice::Always, seconds);
            }
            ("?", _) => render::question_in_full(question),
            _ => String::new(),
        };
    }
}

pub(super) async fn agrees(prompt: &str) -> bool {
    matches!(ask(&format!("{prompt} [y/N] ")).await.as_deref(), Some("y" | "yes"))
}

/// A line that a terminal does not show. It may also be piped in.
pub(super) fn secret(prompt: &str) -> Option<String> {
    let terminal = tcgetattr(io::stdin()).ok();
    if let Some(mut quiet) = terminal.clone() {
        quiet.local_flags.remove(LocalFlags::ECHO);
        quiet.local_flags.insert(LocalFlags::ECHONL);
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &quiet);
        render::prompt(prompt);
    }
    let line = io::stdin().lines().next();
    terminal.iter().for_each(|before| _ = tcsetattr(io::stdin(), SetArg::TCSANOW, before));
    line?.ok().filter(|line| !line.trim().is_empty())
}
