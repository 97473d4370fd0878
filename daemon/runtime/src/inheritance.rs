//! Which of a run's options the session's next run takes over.

use odek_core::Session;
use odek_settings::{Sources, tree};
use serde_json::{Value, json};

use crate::{Presence, RunError, RunRequest};

/// A new turn keeps what shapes the conversation and its sandbox. A resumed run keeps every option.
const KEPT_BETWEEN_TURNS: &[&str] = &[
    "provider",
    "model",
    "base_url",
    PINNED,
    ADDRESS_WITHHELD,
    "system",
    "tools",
    "no_agents",
    "planning",
    "thinking",
    "thinking_budget",
    "temperature",
    "guard",
    "memory",
];
const MODEL_OPTIONS: [&str; 3] = ["provider", "model", "base_url"];
const SANDBOX_OPTIONS: &str = "sandbox_";
/// Set once a request has named the session's model.
const PINNED: &str = "pinned";
/// Set where the session's address could not be stored.
const ADDRESS_WITHHELD: &str = "address_withheld";
/// Whether the last run wanted a sandbox. A setting overrules it, so it is not inherited as `sandbox`.
pub(crate) const SANDBOX_PIN: &str = "wanted_sandbox";
/// Set by a caller whose flags are not a choice for the session: the next turn is sandboxed again.
pub const LENT_FLAGS: &str = "lent_flags";

/// Whoever names a model for one command may have named a private one, so no switch moves the session.
pub fn names_a_model(sources: &Sources) -> bool {
    MODEL_OPTIONS.iter().any(|key| sources.was_given_now(key))
}

/// The options that name the session's model, if a request has named it.
pub fn pinned_model(session: &Session) -> Option<Value> {
    let options = session.options();
    (options[PINNED] == true).then(|| MODEL_OPTIONS.iter().map(|key| (*key, options[key].clone())).collect())
}

/// What a sub-agent takes over of the options that its parent has from earlier turns.
pub fn handed_down(session: &Session) -> Value {
    let is_kept =
        |key: &str| key.starts_with(SANDBOX_OPTIONS) || ["tools", "guard", "no_agents"].contains(&key);
    let kept = session.options().as_object().into_iter().flatten().filter(|(key, _)| is_kept(key));
    let mut options: Value = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
    options["sandbox"] = session.was_sandboxed.then_some(true).into();
    tree::merge(&mut options, &pinned_model(session).unwrap_or_default());
    options
}

pub(crate) fn is_pinned(inherited: &Value, sources: &Sources) -> bool {
    inherited[PINNED] == true || names_a_model(sources)
}

/// Whether a flag or a variable has chosen the model, the tools, a limit or the sandbox.
pub(crate) fn is_narrowed(inherited: &Value, sources: &Sources) -> bool {
    let keys = [
        "tools.enabled",
        "tools.disabled",
        "sandbox_readonly",
        "sandbox_image",
        "sandbox_user",
        "sandbox_memory",
        "sandbox_cpus",
        "limits",
        "max_iterations",
        "guard",
    ];
    let is_set = |key: &&str| {
        let mut typed =
            [inherited, sources.options()].into_iter().filter_map(|options| tree::get(options, key));
        typed.any(|value| tree::leaves(value).iter().any(|(_, leaf)| **leaf != json!([])))
            || sources.client_variable(&key.replace('.', "_")).is_some()
    };
    is_pinned(inherited, sources) || keys.iter().any(is_set) || sources.was_typed("sandbox")
}

pub(crate) fn inherited(last: &Value, request: &RunRequest) -> Result<Value, RunError> {
    let (is_new_turn, sources) = (request.message.is_some(), &request.sources);
    // A chat is one session for months, and has no flags with which to choose anew.
    let is_dropped = |key: &str| {
        request.presence == Presence::Chat && last[PINNED] != true && ["provider", "model"].contains(&key)
    };
    if last[ADDRESS_WITHHELD] == true
        && !["base_url", "provider"].iter().any(|key| sources.was_given_now(key))
    {
        return Err(RunError::AddressWithheld);
    }
    let is_kept =
        |key: &str| !is_new_turn || KEPT_BETWEEN_TURNS.contains(&key) || key.starts_with(SANDBOX_OPTIONS);
    let kept = last.as_object().into_iter().flatten().filter(|(key, _)| is_kept(key) && !is_dropped(key));
    Ok(kept.map(|(key, value)| (key.clone(), value.clone())).collect())
}

/// What to record for the next run: the options in force, and the model that they led to.
pub(crate) fn bequeathed(
    mut inherited: Value,
    sources: &Sources,
    selected: Option<(String, String)>,
    wants_sandbox: bool,
) -> Value {
    let (given, pinned, (provider, model)) =
        (sources.options(), is_pinned(&inherited, sources), selected.unzip());
    let disabled = [&inherited, given]
        .map(|options| options["tools"]["disabled"].as_array().cloned().unwrap_or_default());
    if inherited["provider"].as_str() != provider.as_deref() {
        inherited["base_url"] = Value::Null;
    }
    tree::merge(&mut inherited, &json!({"base_url": sources.client_variable("base_url")}));
    tree::merge(&mut inherited, given);
    let wants_sandbox = wants_sandbox || inherited[LENT_FLAGS] == true;
    tree::merge(
        &mut inherited,
        &json!({"provider": provider, "model": model, PINNED: pinned, SANDBOX_PIN: wants_sandbox}),
    );
    tree::set(&mut inherited, "tools.disabled", disabled.concat().into());
    // A password or a query in an address may be a secret.
    let is_withheld = inherited["base_url"].as_str().is_some_and(|url| url.contains(['@', '?']));
    inherited[ADDRESS_WITHHELD] = is_withheld.into();
    if is_withheld {
        inherited["base_url"] = Value::Null;
    }
    inherited
}
