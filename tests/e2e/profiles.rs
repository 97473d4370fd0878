//! Profiles, with their jobs, database and notes.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::rig::*;
use crate::schedule::log;

/// The model makes the call that the user's message spells out, and answers with its result.
fn with_profile() -> (Rig, PathBuf) {
    let rig = Rig::scripted(|request| match request.ends_with_result() {
        true => says(request.tool_results().last().unwrap()),
        false => match request.said_by("user").last().unwrap().split_once("call ") {
            Some((_, call)) => {
                let (tool, arguments) = call.split_once(' ').unwrap();
                calls(tool, serde_json::from_str(arguments).unwrap())
            }
            None => says(request.model()),
        },
    });
    rig.odek(&["profile", "init", "ann", "--timezone", "UTC"]).ok();
    let folder = rig.odek_home().join("profiles/ann");
    (rig, folder)
}

fn call(rig: &Rig, tool: &str, arguments: Value) -> String {
    rig.odek(&["run", "--profile", "ann", &format!("call {tool} {arguments}")]).ok().stdout
}

fn sql(rig: &Rig, tool: &str, statement: &str) -> String {
    call(rig, tool, json!({"sql": statement}))
}

#[test]
fn a_profile_has_its_own_persona_tools_and_clock_and_its_session_keeps_them() {
    let (rig, _) = with_profile();
    rig.odek(&["run", "--profile", "ann", "--session", "hello"]).ok();
    rig.odek(&["continue", "more"]).ok();
    let request = rig.model.last_request();
    assert!(
        request.system().contains("personal assistant") && request.system().contains("CREATE TABLE tasks")
    );
    assert!(request.tool_names().contains(&"query") && !request.tool_names().contains(&"shell"));
    assert!(request.said_by("user").iter().all(|text| text.starts_with("[local time: ")));
    rig.odek(&["run", "--profile", "ann", "--tool", "shell", "x"]).fails_with("no tool `shell`");
    rig.odek(&["run", "--profile", "bob", "x"]).fails_with("no profile `bob`");
    rig.odek(&["continue", "--profile", "bob", "x"]).fails_with("belongs to the profile ann");
    rig.configure(json!({"profiles": {"quick": {"model": "small"}}}));
    assert_eq!(rig.odek(&["run", "--profile", "quick", "x"]).ok().stdout, "small\n");
}

#[test]
fn a_profile_in_a_checkout_loads_with_its_chain_and_jobs_and_a_bad_job_stops_no_other() {
    let rig = Rig::scripted(
        |request| if request.model() == "first" { fails(503, "down") } else { says("The brief") },
    );
    rig.write_private("secrets.env", format!("OWN={KEY}"));
    let provider = |name| {
        format!(
            "[[providers]]\r\nkind = \"openai\"\r\nname = \"{name}\"\r\nmodel = \"{name}\"\r\nbase_url = \"{}\"\r\napi_key_env = \"OWN\"\r\n",
            rig.model.url
        )
    };
    let config = format!(
        "toolsets = [\"file\", \"web\", \"voice\"] # allowed\r\ntimezone = \"UTC\"\r\n{}{}[telegram]\r\nallowed_users = [1]\r\n",
        provider("first"),
        provider("mock")
    );
    let jobs = "[[job]]\nname = \"Bad\"\nschedule = \"0 7 * *\"\nprompt = \"morning-brief.md\"\n[[job]]\nname = \"Morning Brief\"\nschedule = \"5/15 7 1 1 *\"\nskills = [\"style\"]\n";
    for (name, text) in [
        ("config.toml", &*config),
        ("SOUL.md", "Be Odd."),
        ("jobs/jobs.toml", jobs),
        ("jobs/morning-brief.md", "Brief me."),
        ("skills/style.md", "Be short."),
    ] {
        rig.write(format!("repo/profiles/odd/{name}"), text);
    }
    assert_has(
        &rig.odek(&["profile", "validate", "--root", "repo"]).exits(1).stdout,
        "jobs.toml, line 1 (Bad): cannot use the schedule",
    );
    assert_has(&rig.odek(&["profile", "init", "odd", "--root", "repo"]).ok().stdout, "no toolset `voice`");
    assert_eq!(rig.odek(&["schedule", "run", "Morning Brief"]).ok().stdout, "The brief\n");
    assert_has(&rig.model.last_request().said_by("user")[0], "Be short.\n\nBrief me.");
    wait_until("it is logged", || log(&rig).contains("The brief"));
    let times = rig.odek(&["schedule", "next", "odd/Morning Brief"]).ok().stdout;
    assert!(times.lines().all(|time| time.contains("07:05")), "{times}");
    rig.odek(&["schedule", "rm", "Morning Brief"]).fails_with("jobs.toml");
    rig.write("repo/profiles/odd/config.toml", config.replace("api_key_env", "api_key"));
    rig.odek(&["run", "--profile", "odd", "x"]).fails_with("`api_key` holds a secret");
}

#[test]
#[ignore = "needs the system's time zones"]
fn a_change_of_zone_moves_the_profiles_jobs_at_once_and_leaves_the_others() {
    let (rig, _) = with_profile();
    for more in [&["--name", "moves"][..], &["--name", "stays", "--tz", "Europe/Berlin"]] {
        rig.odek(&[&["schedule", "add", "--profile", "ann", "--cron", "0 7 1 1 *", "x"], more].concat()).ok();
    }
    rig.odek(&["profile", "timezone", "ann", "set", "Asia/Tokyo"]).ok();
    let listed = rig.odek(&["schedule", "list"]).ok().stdout;
    assert!(
        listed.contains("07:00 +09:00  Asia/Tokyo") && listed.contains("07:00 +01:00  Europe/Berlin"),
        "{listed}"
    );
    assert_eq!(rig.odek(&["profile", "timezone", "ann", "reset"]).ok().stdout, "UTC\n");
}

#[test]
fn statements_know_the_local_day_keep_to_the_row_limit_and_have_no_way_out() {
    let (rig, folder) = with_profile();
    assert_eq!(
        sql(&rig, "exec", "INSERT INTO tasks (title, due) VALUES ('a; b', :today)"),
        "Rows changed: 1\n"
    );
    let many = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300)";
    assert_has(
        &sql(&rig, "exec", &format!("{many} INSERT INTO tasks (title) SELECT i FROM n")),
        "over the limit of 100",
    );
    assert_has(&sql(&rig, "query", &format!("{many} SELECT i FROM n")), "200\n[There is more");
    let outside = rig.home.join("outside.db");
    for statement in [
        &format!("ATTACH '{}' AS other", outside.display()),
        &format!("VACUUM INTO '{}'", outside.display()),
        "PRAGMA writable_schema = 1",
        "DELETE FROM tasks",
        "DROP TABLE tasks",
        "COMMIT",
        "UPDATE _odin_migrations SET checksum = ''",
        "UPDATE tasks SET title = 'x'; DELETE FROM tasks",
    ] {
        ["query", "exec"]
            .into_iter()
            .for_each(|tool| assert!(!sql(&rig, tool, statement).starts_with("Rows"), "{statement}"));
    }
    assert_has(&sql(&rig, "query", "UPDATE tasks SET title = 'x'"), "Not allowed");
    assert_eq!(
        sql(&rig, "query", "SELECT title, due = :today AS fresh FROM tasks"),
        "title\tfresh\na; b\t1\n"
    );
    assert!(!outside.exists() && folder.join("db.sqlite").exists());
}

#[test]
fn a_new_migration_applies_at_once_whole_or_not_at_all_and_a_changed_one_is_refused() {
    let (rig, folder) = with_profile();
    rig.write(folder.join("migrations/2-more.sql"), "CREATE TABLE more (a); NONSENSE;");
    rig.odek(&["run", "--profile", "ann", "x"]).fails_with("2-more.sql");
    rig.write(folder.join("migrations/2-more.sql"), "CREATE TABLE more (a);");
    assert_eq!(sql(&rig, "query", "SELECT a FROM more"), "a\n(no rows)\n");
    rig.write(folder.join("migrations/2-more.sql"), "CREATE TABLE more (a, b);");
    assert_has(&rig.odek(&["profile", "validate", "ann"]).exits(1).stdout, "has changed since");
}

#[test]
fn the_file_tools_keep_to_the_notes() {
    let (rig, folder) = with_profile();
    call(&rig, "write_file", json!({"path": "ideas/a.md", "content": "an idea"}));
    assert_eq!(rig.read(folder.join("notes/ideas/a.md")), "an idea");
    std::os::unix::fs::symlink("../SOUL.md", folder.join("notes/link")).unwrap();
    for path in ["../SOUL.md", "link", "/etc/passwd"] {
        assert_has(&call(&rig, "read_file", json!({"path": path})), "Cannot read");
        assert_has(&call(&rig, "write_file", json!({"path": path, "content": ""})), "Cannot write");
    }
}

#[test]
fn a_restore_brings_back_the_backup_and_keeps_what_it_replaced() {
    let (rig, folder) = with_profile();
    sql(&rig, "exec", "INSERT INTO tasks (title) VALUES ('old')");
    rig.odek(&["profile", "backup", "ann"]).ok();
    sql(&rig, "exec", "UPDATE tasks SET title = 'new'");
    rig.odek(&["profile", "restore", "ann", "--from", rig.write("junk", "no database").to_str().unwrap()])
        .fails_with("junk");
    assert_eq!(sql(&rig, "query", "SELECT title FROM tasks"), "title\nnew\n");
    let replaced =
        rig.odek(&["profile", "restore", "ann", "--from", "latest", "--json"]).ok().json()["previous"].take();
    assert_has(&rig.read(replaced.as_str().unwrap()), "new");
    rig.write(folder.join("db.sqlite"), "damaged beyond reading");
    rig.odek(&["profile", "restore", "ann", "--from", "latest"]).ok();
    assert_eq!(sql(&rig, "query", "SELECT title FROM tasks"), "title\nold\n");
}

#[test]
fn each_profile_has_its_own_daily_cap() {
    let (rig, _) = with_profile();
    rig.configure(json!({"limits": {"daily": {"tokens": 1}}}));
    rig.odek(&["run", "x"]);
    rig.odek(&["run", "x"]).exits(4);
    rig.odek(&["run", "--profile", "ann", "x"]);
    assert_eq!(rig.model.requests().len(), 2);
}

#[test]
fn a_migration_that_rebuilds_a_table_keeps_the_rows_that_refer_to_it() {
    let (rig, folder) = with_profile();
    let children = "CREATE TABLE steps (task REFERENCES tasks ON DELETE CASCADE); INSERT INTO tasks (title) VALUES ('a'); INSERT INTO steps VALUES (1);";
    let rebuild = "CREATE TABLE n (id INTEGER PRIMARY KEY); INSERT INTO n SELECT id FROM tasks; DROP TABLE tasks; ALTER TABLE n RENAME TO tasks;";
    rig.write(folder.join("migrations/2-steps.sql"), children);
    rig.write(folder.join("migrations/3-rebuild.sql"), rebuild);
    assert_eq!(sql(&rig, "query", "SELECT task FROM steps"), "task\n1\n");
}

#[test]
fn no_backup_displaces_another_profiles_or_stands_in_for_a_missing_database() {
    let (rig, folder) = with_profile();
    rig.odek(&["profile", "init", "bob"]).ok();
    let back_up = |name| rig.odek(&["profile", "backup", name, "--dir", "all", "--keep", "1"]);
    ["ann", "bob", "bob"].into_iter().for_each(|name| drop(back_up(name).ok()));
    std::fs::remove_file(folder.join("db.sqlite")).unwrap();
    back_up("ann").fails_with("missing");
    assert_eq!(std::fs::read_dir(rig.work.join("all")).unwrap().count(), 2);
}

#[test]
fn a_run_in_the_checkout_cannot_change_what_the_daemon_acts_on() {
    let rig =
        Rig::new([shell("cd profiles/git; echo x >> SOUL.md; echo x > migrations/2-x.sql"), says("done")]);
    rig.odek(&["profile", "init", "git", "--root", "."]).ok();
    let soul = rig.read("profiles/git/SOUL.md");
    rig.odek(&["run", "go"]).ok();
    assert_eq!(
        [rig.read("profiles/git/SOUL.md"), rig.read("profiles/git/migrations/2-x.sql")],
        [soul, String::new()]
    );
}
