//! From findings, confinement and settings to a decision.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::SystemTime;

use odek_core::{Action, Calls, Confinement, Leave, McpCall, Permit, Wants};
use sha2::{Digest, Sha256};

use crate::finding::{Concern, Finding, Hazard};
use crate::places::{Places, Stamp, resolve};
use crate::settings::{Dangerous, NonInteractive};
use crate::shell::{self, Context};
use crate::{Class, PolicySettings, Verdict, destinations, leave};

/// Where a run takes place.
#[derive(Debug, Clone)]
pub struct Scene {
    pub workspace: PathBuf,
    /// Another name that commands have for the workspace, as in a container.
    pub alias: Option<PathBuf>,
    pub user_home: Option<PathBuf>,
    pub odek_home: PathBuf,
    pub confinement: Confinement,
    /// Whether the sandbox lets every command use the network.
    pub is_connected: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub class: Class,
    pub verdict: Verdict,
    pub reason: String,
    /// What it would take to cover this call. Its leave is what the call runs with.
    pub needs: Permit,
    /// What it returns may come from outside.
    pub uses_network: bool,
    /// Whether one answer may stand for later calls too.
    pub(crate) may_repeat: bool,
    /// Whether only an answer about this very thing may.
    pub(crate) is_singular: bool,
}

/// Judges the actions of one run.
#[derive(Debug)]
pub struct Gate {
    pub(crate) policy: Dangerous,
    pub(crate) places: Places,
    pub(crate) confinement: Confinement,
    is_connected: bool,
    /// The files whose contents the model has seen, as they were then.
    seen: HashMap<PathBuf, Stamp>,
}

impl Gate {
    pub fn new(settings: &PolicySettings, scene: Scene) -> Self {
        Self {
            policy: settings.dangerous.clone(),
            places: Places::new(&scene, SystemTime::now()),
            is_connected: scene.is_connected || scene.confinement != Confinement::Sandboxed,
            confinement: scene.confinement,
            seen: HashMap::new(),
        }
    }

    /// Judges an action that asks for nothing, where someone could be asked.
    pub fn judge(&self, action: &Action) -> Decision {
        self.decide(action, &Wants::default(), false)
    }

    /// Notes what a successful call showed to the model or took from it.
    pub fn observe(&mut self, action: &Action) {
        if self.is_sandboxed() && self.policy.chosen(Class::UnreadExec).is_none() {
            return; // No verdict depends on it.
        }
        let paths = match action {
            Action::Command(command) => shell::analyse(command, &self.context()).seen,
            Action::Read(path) | Action::Write(path) => vec![self.places.absolute(path)],
            Action::Own { .. } | Action::Request(_) | Action::Service(_) | Action::Mcp(_) => return,
        };
        self.seen.extend(
            paths.into_iter().filter_map(|path| Stamp::of(&path).map(|stamp| (resolve(&path), stamp))),
        );
    }

    /// Whether the action reads a file that is no part of the workspace.
    pub fn reads_outside(&self, action: &Action) -> bool {
        matches!(action, Action::Read(path) if !self.places.real(path).starts_with(&self.places.workspace))
    }

    pub(crate) fn only_reads(&self, command: &str) -> bool {
        shell::analyse(command, &self.context()).findings.is_empty()
    }

    pub(crate) fn is_listed(&self, action: &Action) -> bool {
        matches!(action, Action::Command(_) | Action::Request(_)) && self.policy.allows(&action.subject())
    }

    fn is_sandboxed(&self) -> bool {
        self.confinement == Confinement::Sandboxed
    }

    fn context(&self) -> Context<'_> {
        Context { places: &self.places, denylist: &self.policy.denylist, seen: &self.seen }
    }

    /// Where nobody can answer, the verdict is never [`Verdict::Ask`].
    pub fn decide(&self, action: &Action, wants: &Wants, unattended: bool) -> Decision {
        let (findings, wanted) = self.examine(action, wants);
        let rule = |finding: &Finding| self.rule(action, &finding.concern, unattended);
        // A denylist entry has no class of its own.
        let classed = findings.iter().filter(|finding| finding.concern.hazard != Some(Hazard::Denylisted));
        let worst = classed.map(|finding| finding.concern.class).max().unwrap_or(Class::Safe);
        let harmless = Finding::new(
            "",
            Concern::of(if matches!(action, Action::Write(_) | Action::Own { changes: true, .. }) {
                Class::LocalWrite
            } else {
                Class::Safe
            }),
        );
        // The strictest verdict wins, and among equals the worst class.
        let strictest = findings
            .iter()
            .max_by_key(|finding| (rule(finding), finding.concern.class, finding.concern.hazard));
        let (deciding, verdict) =
            strictest.map_or((&harmless, Verdict::Allow), |finding| (finding, rule(finding)));
        let class =
            if deciding.concern.hazard == Some(Hazard::Denylisted) { worst } else { deciding.concern.class };

        let asking: Vec<_> = findings
            .iter()
            .filter(|finding| rule(finding) == Verdict::Ask)
            .map(|finding| &finding.concern)
            .collect();
        let leave = self.leave(action, &findings, wanted, verdict);
        let is_network =
            |finding: &Finding| matches!(finding.concern.class, Class::NetworkEgress | Class::Install);
        let is_denied = verdict == Verdict::Deny || (verdict == Verdict::Ask && unattended);
        Decision {
            class,
            verdict: if is_denied { Verdict::Deny } else { verdict },
            reason: self.reason(action, deciding, class, verdict, is_denied),
            uses_network: leave.network
                || action.is_remote()
                || (self.is_connected && findings.iter().any(is_network)),
            may_repeat: asking.iter().all(|concern| concern.class < Class::Unknown),
            is_singular: action.consent().is_some(),
            needs: self.needs(action, &asking, leave),
        }
    }

    /// The findings, and the paths and secrets that the call would have to be given.
    fn examine(&self, action: &Action, wants: &Wants) -> (Vec<Finding>, Leave) {
        let command = match action {
            Action::Command(command) => command,
            Action::Own { .. } => return (Vec::new(), Leave::default()),
            Action::Request(_) | Action::Service(_) | Action::Mcp(_) => {
                return (remote(action), Leave::default());
            }
            // The file tools keep to their own boundary, so only a few paths concern the gate.
            Action::Read(path) | Action::Write(path) => {
                let concern = if matches!(action, Action::Read(_)) {
                    self.places.file_read(path)
                } else {
                    self.places.file_write(path)
                };
                return (
                    Vec::from_iter(concern.map(|concern| Finding::new(&path.to_string_lossy(), concern))),
                    Leave::default(),
                );
            }
        };
        let mut findings = shell::analyse(command, &self.context()).findings;
        let mut wanted = Leave { secrets: wants.secrets.clone(), ..Leave::default() };
        if self.is_sandboxed() {
            (wanted.read, wanted.write) =
                (self.places.outside(&wants.read), self.places.outside(&wants.write));
        }
        if !self.is_connected {
            leave::note_network(command, wants, &mut findings);
        }
        leave::note_wants(&wanted, &self.places, &mut findings);
        wanted.git_settings =
            self.is_sandboxed() && !self.places.is_container() && leave::only_sets_up_git(command);
        if findings.is_empty() {
            // The settings have a say on harmless commands too.
            findings.push(Finding::new("", Concern::of(Class::Safe)));
        }
        (findings, wanted)
    }

    /// What a call did not ask for, it gets only from a person or from a setting that names its class or
    /// command. A setting that allows everything lifts the questions, and leaves the sandbox as it is.
    fn leave(&self, action: &Action, findings: &[Finding], mut leave: Leave, verdict: Verdict) -> Leave {
        let is_meant = |concern: &Concern| {
            verdict == Verdict::Ask || self.is_listed(action) || self.policy.names_as_allowed(concern.class)
        };
        for concern in findings.iter().map(|finding| &finding.concern) {
            match (concern.hazard, action) {
                (Some(Hazard::Leaves), _) => leave.network = true,
                _ if !is_meant(concern) => {}
                (Some(Hazard::MayLeave), _) => leave.network = true,
                (Some(Hazard::RunsLater), Action::Command(_)) => leave.protected = self.is_sandboxed(),
                (
                    _,
                    Action::Command(_)
                    | Action::Own { .. }
                    | Action::Request(_)
                    | Action::Service(_)
                    | Action::Mcp(_),
                ) => {}
                (_, Action::Read(path)) => leave.read = vec![self.places.real(path)],
                (hazard, Action::Write(path)) => {
                    (leave.protected, leave.write) =
                        (hazard.is_some(), self.places.outside(std::slice::from_ref(path)));
                }
            }
        }
        let talks = findings
            .iter()
            .any(|finding| finding.concern.class == Class::NetworkEgress && finding.concern.hazard.is_none());
        leave.identity = leave.network
            && talks
            && matches!(action, Action::Command(command) if destinations::logs_in(command));
        leave
    }

    fn needs(&self, action: &Action, asking: &[&Concern], leave: Leave) -> Permit {
        let mut classes: Vec<_> = asking.iter().map(|concern| concern.class).collect();
        classes.sort();
        classes.dedup();
        Permit {
            calls: Calls::Exactly(permitted(action)),
            classes: classes.iter().map(Class::to_string).collect(),
            leave,
            sandboxed: self.is_sandboxed() && !matches!(action, Action::Mcp(_)),
            loses_work: asking.iter().any(|concern| concern.hazard == Some(Hazard::LosesWork)),
        }
    }

    fn rule(&self, action: &Action, concern: &Concern, unattended: bool) -> Verdict {
        // The allowlist knows a command's text, and not what else the call asks for.
        let is_asked_for = matches!(concern.hazard, Some(Hazard::Leaves | Hazard::Borrows));
        match self.verdict(concern) {
            _ if concern.class != Class::Blocked && !is_asked_for && self.is_listed(action) => Verdict::Allow,
            Verdict::Ask if unattended && self.passes_unattended(concern) => Verdict::Allow,
            verdict => verdict,
        }
    }

    fn verdict(&self, concern: &Concern) -> Verdict {
        let chosen = self.policy.chosen(concern.class);
        let verdict = match (&self.confinement, concern.hazard) {
            (_, Some(Hazard::OverLimit | Hazard::Denylisted)) => Verdict::Deny,
            _ if concern.class == Class::Blocked || chosen == Some(Verdict::Deny) => Verdict::Deny,
            (_, Some(Hazard::Fetches)) => chosen.unwrap_or(Verdict::Allow),
            (_, Some(Hazard::Sends)) => chosen.unwrap_or(Verdict::Ask),
            (Confinement::Sandboxed, None) => Verdict::Allow,
            (Confinement::Sandboxed, Some(_)) => chosen.unwrap_or(Verdict::Ask),
            (Confinement::Unavailable(_), _) if concern.class != Class::Safe => Verdict::Ask,
            (Confinement::Unavailable(_) | Confinement::Off, _) => self.table(concern.class),
        };
        if matches!(concern.hazard, Some(Hazard::Unparsed | Hazard::Borrows | Hazard::Starts)) {
            verdict.max(Verdict::Ask)
        } else {
            verdict
        }
    }

    pub(crate) fn table(&self, class: Class) -> Verdict {
        self.policy.chosen(class).unwrap_or(class.default_verdict())
    }

    fn passes_unattended(&self, concern: &Concern) -> bool {
        match (&self.policy.non_interactive, concern.hazard) {
            (_, Some(Hazard::Unparsed | Hazard::Borrows | Hazard::Starts)) => false,
            // It runs without the network, where the package caches may be enough.
            (_, Some(Hazard::MayLeave)) => true,
            _ if self.policy.bars(concern.class) => false,
            (NonInteractive::ReadOnly, _) => concern.class == Class::Safe,
            // A missing sandbox must not let through what switching it off would refuse.
            (NonInteractive::Allow, _) => self.is_sandboxed() || self.table(concern.class) != Verdict::Deny,
            (NonInteractive::Deny | NonInteractive::Invalid(_), _) => false,
        }
    }
}

fn remote(action: &Action) -> Vec<Finding> {
    let concern = match action {
        Action::Request(request) if !request.is_plain => {
            Concern::new(Class::NetworkEgress, "sends data to that address").with(Hazard::Sends)
        }
        _ => Concern::of(Class::NetworkEgress).with(Hazard::Fetches),
    };
    let starts = Concern::new(Class::CodeExecution, "uses an MCP server that the project's odek.json names");
    let concerns = [concern].into_iter().chain(action.consent().map(|_| starts.with(Hazard::Starts)));
    concerns.map(|concern| Finding::new(&action.subject(), concern)).collect()
}

/// Consent is to a server as it is set up, whichever tool is called. The settings may hold a secret, and this is stored.
fn permitted(action: &Action) -> String {
    match action {
        Action::Mcp(McpCall { server, consent: Some(settings), .. }) => {
            format!("MCP server {server} (SHA-256 {})", hex::encode(Sha256::digest(settings)))
        }
        _ => action.subject().into_owned(),
    }
}
