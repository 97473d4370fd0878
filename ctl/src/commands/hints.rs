//! What similar agents call their commands, and what does that here.

const ELSEWHERE: &[(&[&str], &str)] = &[
    (&["ask", "once", "agent", "exec"], "run TASK"),
    (&["chat", "tui"], "repl"),
    (&["validate"], "profile validate` or `odek doctor"),
    (&["timezone"], "profile timezone NAME set ZONE` or `odek config set timezone ZONE"),
    (&["cron"], "schedule"),
    (&["onboard", "configure", "demo"], "setup"),
    (&["update", "self-update"], "upgrade"),
    (&["migrate"], "import"),
    (&["login", "model-login"], "auth login"),
    (&["gateway", "start", "stop", "restart"], "daemon"),
    (&["logs"], "daemon logs"),
    (&["history"], "session show"),
    (&["branches", "branch-resume", "branch-rerun"], "branch"),
    (&["watchdog"], "service install"),
];

pub(super) fn instead_of(command: &str) -> Option<String> {
    let (_, ours) = ELSEWHERE.iter().find(|(names, _)| names.contains(&command))?;
    Some(format!("there is no command `{command}`; use `odek {ours}`"))
}
