//! Imports from homes that the real programs have made. They run where only loopback exists.

use super::importing::{import, newcomer};
use super::script;
use crate::rig::{KEY, Rig, assert_has, says};

/// `$1` is the scripted model's address and `$2` its key.
fn run_alone(rig: &Rig, commands: &str) {
    let alone = r#"unshare --net bash -ec "ip link set lo up; $1" bash "$2" "$3" >made.log 2>&1 || { sed "s/$3/KEY/" made.log; exit 1; }"#;
    script(rig, alone, &[commands, &rig.model.url, KEY]);
}

/// What the imported agent's first task sends to the imported provider.
fn first_request(rig: &Rig) -> String {
    rig.odek(&["skill", "promote", "knots"]).ok();
    assert_eq!(rig.odek(&["run", "Which ferry leaves at noon?"]).ok().stdout, "ok\n");
    assert_eq!((rig.model.last_request().key(), rig.model.last_request().model()), (KEY, "mock"));
    assert_eq!(rig.odek(&["config", "get", "--json", "telegram.allowed_users"]).ok().stdout, "[42]\n");
    assert_eq!(rig.odek(&["config", "get", "timezone"]).ok().stdout, "Europe/Berlin\n");
    rig.model.last_request().text.clone()
}

#[test]
#[ignore = "needs root, and `openclaw` from npm on Node 24"]
fn a_home_that_openclaw_made_is_imported() {
    let rig = newcomer(Rig::new([says("ok")]));
    run_alone(
        &rig,
        r#"openclaw onboard --non-interactive --accept-risk --mode local --auth-choice custom-api-key --custom-provider-id lab \
            --custom-base-url "$1" --custom-model-id mock --custom-api-key "$2" --skip-health --skip-channels --skip-skills --skip-ui --no-install-daemon
        openclaw config set channels.telegram '{"enabled": false, "botToken": "123:abcdefghijkl", "allowFrom": ["42"]}' --strict-json
        openclaw config set agents.defaults.userTimezone Europe/Berlin
        echo sk-ant-aaaaaaaaaaaaaaaaaaaaaaaa | openclaw models auth paste-api-key --provider anthropic
        openclaw gateway run & gateway=$!
        trap 'kill $gateway; wait' EXIT
        until openclaw cron list; do kill -0 $gateway; done
        openclaw cron add --name brief --cron '0 7 * * *' --tz Asia/Tokyo --session isolated --message 'Brief me' --no-deliver
        openclaw cron add --name often --every 2h --session main --system-event Check
        openclaw cron add --name later --at 48h --session isolated --message Later --no-deliver
        cd ~/.openclaw/workspace; mkdir -p memory skills/knots
        echo '- Prefer metric units.' >>USER.md; echo '- The boat is blue.' >MEMORY.md
        echo 'The harbour ferry leaves at noon.' >memory/2026-01-01.md
        printf -- '---\nname: knots\ndescription: Tie a bowline\n---\nLoop it.\n' >skills/knots/SKILL.md"#,
    );
    let report = import(&rig, &rig.home.join(".openclaw"), &["openclaw"]);
    for line in [
        "new job brief",
        "new job often",
        "new job later",
        "left_out job heartbeat",
        "new secret ANTHROPIC_API_KEY",
        "new secret ODEK_TELEGRAM_BOT_TOKEN",
    ] {
        assert_has(&report, line);
    }
    assert_eq!(report.matches("new fact").count(), 2, "{report}");
    assert_has(&rig.odek(&["schedule", "list", "--json"]).stdout, "Asia/Tokyo");
    let sent = first_request(&rig);
    ["SOUL.md", "Prefer metric units.", "The boat is blue.", "harbour ferry", "Tie a bowline"]
        .into_iter()
        .for_each(|part| assert_has(&sent, part));
}

#[test]
#[ignore = "needs root, and `hermes` from PyPI's hermes-agent"]
fn a_home_that_hermes_made_is_imported() {
    let rig = newcomer(Rig::new([says("ok")]));
    run_alone(
        &rig,
        r#"set -- model.provider custom model.default mock model.base_url "$1" model.api_key "$2" timezone Europe/Berlin \
            OPENROUTER_API_KEY sk-or-aaaaaaaaaaaaaaaa TELEGRAM_BOT_TOKEN 123:abcdefghijkl TELEGRAM_ALLOWED_USERS 42
        while (($#)); do hermes config set "$1" "$2"; shift 2; done
        hermes cron create '0 7 * * *' 'Brief me' --name brief --deliver telegram:42
        hermes cron create 'every 2h' Check --name often
        hermes cron create 2d Later --name later
        echo 'You are a harbour pilot.' >~/.hermes/SOUL.md
        "$(dirname "$(readlink -f "$(command -v hermes)")")/python" -c '
from tools.memory_tool import MemoryStore
from tools.skill_manager_tool import skill_manage
store = MemoryStore()
store.add("user", "Prefers metric units.")
store.add("memory", "The boat\nis blue.")
store.add("memory", "The pump leaks.")
print(skill_manage("create", "knots", "---\nname: knots\ndescription: Tie a bowline\n---\nLoop it.\n", "sailing"))'"#,
    );
    let report = import(&rig, &rig.home.join(".hermes"), &["hermes"]);
    for line in [
        "new job brief",
        "new job often",
        "new job later",
        "new secret OPENROUTER_API_KEY",
        "new secret ODEK_TELEGRAM_BOT_TOKEN",
    ] {
        assert_has(&report, line);
    }
    assert_has(&rig.odek(&["schedule", "list"]).stdout, "0 */2 * * *");
    let sent = first_request(&rig);
    ["harbour pilot", "Prefers metric units.", "The boat is blue.", "Tie a bowline"]
        .into_iter()
        .for_each(|part| assert_has(&sent, part));
}
