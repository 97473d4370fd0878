//! From nothing to a working chat, and one bot for each profile.

use std::process::Stdio;

use nix::sys::signal::Signal;

use super::*;

fn unconfigured() -> Phone {
    let phone = Phone { rig: Rig::scripted(echo), api: BotApi::start() };
    phone.rig.configure(json!({"telegram": {"api_url": phone.api.url}}));
    phone
}

fn pair(phone: &Phone, token: &str) -> Running {
    Running::start(phone.rig.command(&["telegram", "pair"]).stdin(Stdio::piped())).feed(token)
}

#[test]
fn pairing_takes_a_token_to_a_working_chat_with_a_code_that_works_once() {
    let phone = unconfigured();
    phone.rig.odek(&["telegram"]).fails_with("odek telegram pair");
    pair(&phone, "my bot").wait().fails_with("no bot token");
    pair(&phone, "7000001:wrong").wait().fails_with("refuses the bot's token");
    assert!(!phone.rig.odek_home().join("secrets.env").exists());
    let pairing = pair(&phone, &format!(" {TOKEN}\r\n"));
    wait_until("it shows the code", || pairing.stdout().contains("Waiting"));
    let code = pairing.stdout().split_once("odek_bot?start=").unwrap().1[..12].to_owned();
    phone.send(STRANGER, STRANGER, json!({"text": "/start 000000000000"}));
    phone.say(&format!("/start {code}"));
    phone.send(STRANGER, STRANGER, json!({"text": code}));
    assert_has(&pairing.wait().ok().stdout, "Paired with U11 (user 11)");
    phone.gets("I am odek");
    phone.rig.odek(&["daemon", "restart"]).ok();
    phone.api.state().forgives_haste = true;
    assert_eq!(phone.asks("hello"), "re hello");
    assert_has(&phone.rig.odek(&["schedule", "add", "--in", "1h", "x"]).ok().stdout, "telegram:11");
    assert!(phone.sent().iter().all(|sent| sent.chat == ANN) && phone.rig.stored_with(&code).is_empty());
    phone.rig.odek(&["telegram", "unpair", "11"]).ok();
    assert_has(&phone.rig.odek(&["telegram", "status"]).exits(1).stdout, "nobody may use the bot");
}

#[test]
fn the_command_starts_the_bot_from_the_shells_variables_follows_its_log_and_leaves_it_up() {
    let mut phone = unconfigured();
    phone.rig.set_env("ODEK_TELEGRAM_BOT_TOKEN", TOKEN);
    phone.rig.odek(&["telegram"]).fails_with("nobody may use the bot");
    phone.rig.set_env("ODEK_TELEGRAM_ALLOWED_USERS", "11, 12");
    let following = phone.rig.spawn(&["telegram"]);
    phone.asks("hello");
    wait_until("the turn is logged", || following.stdout().contains("chat 11: a turn of 1 steps ended ok"));
    following.signal(Signal::SIGINT);
    assert_has(&following.wait().stdout, "secrets.env");
    assert_eq!(phone.asks("still there?"), "re still there?");
}

#[test]
fn a_profile_has_a_bot_of_its_own_as_its_file_says() {
    let phone = unconfigured();
    for name in ["coach", "plain"] {
        phone.rig.odek(&["profile", "init", name]).ok();
    }
    let file = phone.rig.odek_home().join("profiles/coach/config.toml");
    phone.rig.write(
        &file,
        phone.rig.read(&file) + "\n[telegram]\ntoken_env = \"TELEGRAM_TOKEN\"\nallowed_users = [11]\n",
    );
    phone.rig.write(file.with_file_name("SOUL.md"), "You are a coach.");
    assert_has(&phone.rig.odek(&["telegram", "status"]).exits(1).stdout, "put TELEGRAM_TOKEN in secrets.env");
    phone.rig.write_private("secrets.env", format!("TELEGRAM_TOKEN={TOKEN}"));
    assert_eq!(phone.status()["profile"], "coach");
    assert_eq!(phone.asks("hello"), "re hello");
    let request = phone.rig.model.last_request();
    assert!(request.system().starts_with("You are a coach.") && request.tool_names().contains(&"query"));
    assert_eq!(phone.rig.odek(&["telegram", "status", "--json"]).ok().json().as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs npm, and downloads telegram-test-api"]
fn it_holds_a_conversation_through_a_server_that_others_wrote() {
    let script = r#"
        const server = new (require("telegram-test-api"))({port: Number(process.argv[1]), host: "127.0.0.1"});
        (async () => {
            await server.start();
            const user = server.getClient(process.argv[2], {timeout: 30000});
            const answer = async () => (await user.getUpdates()).result[0].message;
            await user.sendCommand(user.makeCommand("/start"));
            console.log((await answer()).text);
            await user.sendMessage(user.makeMessage("drink"));
            await user.sendCallback(user.makeCallbackQuery((await answer()).reply_markup.inline_keyboard[0][1].callback_data));
            console.log((await answer()).text);
            await server.stop();
        })();"#;
    let modules = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("telegram-test-api");
    assert!(
        std::process::Command::new("npm")
            .args(["install", "--silent", "telegram-test-api@4.2.1", "--prefix"])
            .arg(&modules)
            .status()
            .unwrap()
            .success()
    );
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let rig = Rig::scripted(|request| {
        if last_said(request) == "drink" {
            says("Which?\n1. Tea\n2. Coffee")
        } else {
            says(&format!("**{}** it is", last_said(request)))
        }
    });
    rig.configure(json!({"telegram": {"bot_token": TOKEN, "api_url": format!("http://127.0.0.1:{port}"), "allowed_users": [1]}}));
    rig.odek(&["daemon", "start"]).ok();
    let heard = Running::start(rig.program("node").current_dir(&modules).args(["-e", script, &port, TOKEN]))
        .wait()
        .ok()
        .stdout;
    assert!(heard.starts_with("I am odek") && heard.ends_with("<b>2</b> it is\n"), "{heard}");
}
