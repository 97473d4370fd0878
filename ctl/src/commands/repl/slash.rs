//! Slash commands, as far as the REPL knows them itself.

use odek_proto::v1::SlashCommand;

/// The commands that are about the REPL itself.
const OWN: [(&str, &str); 3] = [
    ("help", "These commands and keys"),
    ("stop", "Stop the turn, as Ctrl-C does"),
    ("exit", "Leave, as Ctrl-D does"),
];
const KEYS: &str = "Tab completes /commands and @files. Alt-Enter or Ctrl-J starts a new line. Up and Ctrl-R search the \
    history. What you enter during a turn steers it.";

pub(super) fn with_own(daemons: Vec<SlashCommand>) -> Vec<SlashCommand> {
    let own = OWN.map(|(name, meaning)| SlashCommand {
        name: name.into(),
        meaning: meaning.into(),
        ..Default::default()
    });
    own.into_iter().chain(daemons).collect()
}

/// A command's name and its arguments. A path is no command.
pub(super) fn command_in(line: &str) -> Option<(String, &str)> {
    let rest = line.trim().strip_prefix('/')?;
    let (name, arguments) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let is_word = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    (is_word && (arguments.is_empty() || !std::path::Path::new("/").join(name).is_dir()))
        .then(|| (name.to_lowercase(), arguments.trim()))
}

pub(super) fn help(commands: &[SlashCommand]) -> String {
    let line = |SlashCommand { name, arguments, meaning }: &SlashCommand| {
        format!("- `{}`: {meaning}\n", format!("/{name} {arguments}").trim())
    };
    commands.iter().map(line).collect::<String>() + "\n" + KEYS
}
