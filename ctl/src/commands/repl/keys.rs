//! What is typed during a turn. The turn draws it, so the terminal must not.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use crossterm::event::{
    self, DisableBracketedPaste, EnableBracketedPaste, Event, KeyCode, KeyEvent, KeyModifiers,
};
use crossterm::execute;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::termios::{InputFlags, LocalFlags, SetArg, Termios, tcgetattr, tcsetattr};

const HUNG_UP: i32 = 129;

/// The terminal is as it was once this is dropped.
pub(super) struct Keys(Termios);

pub(super) enum Key {
    Enter,
    Interrupt,
}

impl Keys {
    /// Unlike raw mode, this leaves the output as it is.
    pub fn take() -> io::Result<Self> {
        let before = tcgetattr(io::stdin())?;
        let mut quiet = before.clone();
        quiet.local_flags.remove(LocalFlags::ICANON | LocalFlags::ECHO | LocalFlags::ISIG);
        quiet.input_flags.remove(InputFlags::IXON);
        tcsetattr(io::stdin(), SetArg::TCSANOW, &quiet)?;
        execute!(io::stdout(), EnableBracketedPaste)?;
        Ok(Self(before))
    }

    /// Edits `typed` with the keys that have come, up to one that asks for more than that.
    pub fn read(&self, typed: &mut String) -> io::Result<Option<Key>> {
        while event::poll(Duration::ZERO)? {
            match event::read()? {
                Event::Paste(text) => *typed += &text.replace("\r\n", "\n").replace('\r', "\n"),
                Event::Key(KeyEvent { code, modifiers, .. }) => match (code, modifiers) {
                    (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Ok(Some(Key::Interrupt)),
                    (KeyCode::Enter, KeyModifiers::ALT) => typed.push('\n'),
                    (KeyCode::Enter, _) => return Ok(Some(Key::Enter)),
                    (KeyCode::Char('u'), KeyModifiers::CONTROL) => typed.clear(),
                    (KeyCode::Char('w'), KeyModifiers::CONTROL) => {
                        typed.truncate(typed.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len());
                    }
                    (KeyCode::Backspace, _) | (KeyCode::Char('h'), KeyModifiers::CONTROL) => {
                        typed.pop();
                    }
                    (KeyCode::Char(character), KeyModifiers::NONE | KeyModifiers::SHIFT) => {
                        typed.push(character)
                    }
                    _ => {}
                },
                _ => {}
            }
        }
        Ok(None)
    }
}

impl Drop for Keys {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
    }
}

/// A terminal that has gone sends SIGHUP only to its own session, and crossterm would read it for ever.
pub(super) fn exit_on_hangup() {
    std::thread::spawn(|| {
        while poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::empty())], PollTimeout::NONE).is_err() {}
        std::process::exit(HUNG_UP);
    });
}
