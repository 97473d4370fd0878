//! Where a command would connect, as far as its words tell.

use std::collections::BTreeSet;

use odek_core::WebRequest;

use crate::plain;

/// Programs that are of no use without the network. Others, such as `psql`, may mean the sandbox's own loopback.
const REACH_OUT: &[&str] = &["curl", "wget", "gh", "npm", "yarn", "pnpm", "cargo"];
const LOG_IN: &[&str] = &["git", "ssh", "scp", "sftp", "rsync"];
/// These go where their own settings say, unless they are given an address.
const KNOW_THEIR_WAY: &[&str] = &["git", "npm", "yarn", "pnpm", "cargo", "pip", "pip3", "uv", "go"];
/// Their other subcommands run the workspace's own code, which may go anywhere.
const ERRANDS: &[&str] = &[
    "install",
    "i",
    "ci",
    "add",
    "update",
    "sync",
    "get",
    "mod",
    "download",
    "fetch",
    "pull",
    "push",
    "clone",
    "ls-remote",
];
const FETCH: &[&str] = &["curl", "wget"];
const STAYS_OFFLINE: &[&str] = &["--offline", "--no-index"];
/// Options that take addresses from a file.
const INDIRECT: &[&str] = &["-K", "--config", "-i", "--input-file", "-F"];

pub(crate) fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let tokens = text.split(|c: char| c.is_whitespace() || "\"'`<>|;(),\\".contains(c));
    tokens.map(|token| token.trim_end_matches(['.', ':', '!', '?'])).filter(|token| !token.is_empty())
}

fn names_one_of(command: &str, programs: &[&str]) -> bool {
    tokens(command).any(|token| programs.contains(&token.rsplit(['/', '&']).next().unwrap_or(token)))
}

/// The host in an address, in `user@host:path`, or in whatever else could be taken for one.
pub(crate) fn host(word: &str) -> Option<String> {
    let (is_url, rest) = word.split_once("://").map_or((false, word), |(_, rest)| (true, rest));
    let authority = rest.split(['/', '?', '#']).next()?;
    let place = authority.rsplit('@').next()?;
    let name =
        if place.starts_with('[') { place.split_inclusive(']').next()? } else { place.split(':').next()? };
    let is_number = name.len() >= 7 && name.starts_with(|c: char| c.is_ascii_digit());
    let is_dotted = name.trim_matches('.').contains('.');
    (is_url || is_dotted || is_number || name == "localhost" || name.starts_with('['))
        .then(|| name.to_lowercase())
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

/// Whether a command that installs or uses the network would fail without the real one.
pub(crate) fn needs_network(command: &str, installs: bool) -> bool {
    let mut hosts = tokens(command).filter_map(|token| Some((token.contains("://"), host(token)?)));
    let is_local = hosts
        .by_ref()
        .filter(|(is_url, host)| *is_url || is_loopback(host))
        .map(|(_, host)| is_loopback(&host))
        .min();
    let reaches_out = names_one_of(command, REACH_OUT) || logs_in(command);
    !names_one_of(command, STAYS_OFFLINE) && (installs || (reaches_out && is_local != Some(true)))
}

pub(crate) fn logs_in(command: &str) -> bool {
    names_one_of(command, LOG_IN)
}

/// What a session has been told of places.
#[derive(Default)]
pub struct Addresses<'a> {
    /// The user's messages, and the commands that the user has approved.
    pub given: Vec<&'a str>,
    /// What has come from outside, each with the command that fetched it.
    pub shown: Vec<(&'a str, &'a str)>,
    /// The pages and search results that tools have brought, and the addresses that they have fetched.
    pub read: Vec<&'a str>,
}

/// Whether all that the command printed came from outside. Otherwise the model could have put any address there.
fn adds_nothing(command: &str) -> bool {
    let is_count = |word: &String| {
        word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) && !word.contains(['.', '/'])
    };
    let only_cuts =
        |words: &[String]| ["head", "tail"].contains(&words[0].as_str()) && words[1..].iter().all(is_count);
    let only_gets =
        |words: &[String]| words[1..].iter().all(|word| is_switch(word) || word.starts_with("http"));
    plain::stages(command)
        .is_some_and(|stages| only_gets(&stages[0].1) && stages[1..].iter().all(|stage| only_cuts(&stage.1)))
}

fn is_switch(word: &str) -> bool {
    word.starts_with('-') && word.chars().all(|c| "-fsSLqOI".contains(c))
}

/// The arguments of `curl` or `wget` less the file to save to, whose name may look like a host's.
fn without_output<'a>(program: &str, arguments: &'a [String]) -> Vec<&'a String> {
    let (letter, long) = if program == "curl" { ('o', "--output") } else { ('O', "--output-document") };
    let names_file = |word: &String| {
        FETCH.contains(&program) && (word == long || word.strip_suffix(letter).is_some_and(is_switch))
    };
    let at = arguments.iter().position(names_file);
    let is_kept = |(index, _): &(usize, _)| at.is_none_or(|at| *index != at && *index != at + 1);
    arguments.iter().enumerate().filter(is_kept).map(|(_, word)| word).collect()
}

/// Whether `text` has this whole address, with or without its scheme.
fn mentions(text: &str, address: &str) -> bool {
    let bare =
        ["https://", "http://"].iter().find_map(|scheme| address.strip_prefix(scheme)).unwrap_or(address);
    let bare = bare.strip_suffix('/').unwrap_or(bare);
    let is_border = |c: char| c.is_whitespace() || "\"'`<>()[]|#".contains(c);
    !bare.is_empty()
        && text.match_indices(bare).any(|(at, _)| {
            let (before, after) = (&text[..at], &text[at + bare.len()..]);
            let starts = before.ends_with("://") || before.chars().next_back().is_none_or(is_border);
            starts
                && after
                    .trim_start_matches(['/', '.', ',', ';', ':', '!', '?', '*'])
                    .chars()
                    .next()
                    .is_none_or(is_border)
        })
}

impl Addresses<'_> {
    fn given_hosts(&self) -> BTreeSet<String> {
        self.given.iter().flat_map(|text| tokens(text)).filter_map(host).collect()
    }

    pub(crate) fn was_given_host(&self, request: &WebRequest) -> bool {
        host(&request.url).is_some_and(|host| self.given_hosts().contains(&host))
    }

    /// Whether the request holds nothing that the model composed.
    pub(crate) fn has_seen(&self, request: &WebRequest) -> bool {
        let downloads = self.shown.iter().filter(|(command, _)| adds_nothing(command)).map(|(_, text)| text);
        let mut texts = self.given.iter().chain(&self.read).chain(downloads);
        request.is_plain && texts.any(|text| mentions(text, &request.url) || mentions(text, &request.written))
    }

    /// Whether a plain command sends nothing to anywhere new: it goes only where the user has pointed,
    /// or merely fetches an address just as it was shown. `is_granted` says that the user trusts its program.
    pub(crate) fn knows(&self, words: &[String], is_granted: bool) -> bool {
        let Some((program, arguments)) = words.split_first() else { return false };
        let given = self.given_hosts();
        let (program, arguments) = (program.as_str(), without_output(program, arguments));
        let takes_bare_hosts =
            !is_granted || (program != "git" && [FETCH, LOG_IN].concat().contains(&program));
        let is_address = |word: &&&String| takes_bare_hosts || word.contains("://") || word.contains('@');
        let hosts: Vec<_> = arguments.iter().filter(is_address).filter_map(|word| host(word)).collect();
        let has_way = if KNOW_THEIR_WAY.contains(&program) {
            arguments.first().is_none_or(|word| ERRANDS.contains(&word.as_str()))
        } else {
            !hosts.is_empty() && [REACH_OUT, LOG_IN].concat().contains(&program)
        };
        let goes_where_given = (is_granted || has_way)
            && hosts.iter().all(|host| given.contains(host))
            && !arguments.iter().any(|word| INDIRECT.iter().any(|option| word.starts_with(option)));

        let was_shown = |word: &str| {
            word.contains("://")
                && (self.shown.iter().any(|(command, text)| text.contains(word) && adds_nothing(command))
                    || self.read.iter().any(|text| mentions(text, word)))
        };
        let only_fetches =
            FETCH.contains(&program) && arguments.iter().all(|word| is_switch(word) || was_shown(word));
        goes_where_given || only_fetches
    }
}
