//! The files that people write, saved as Windows editors save them and typed as people type them.

use serde_json::json;

use crate::rig::{Rig, assert_has};

const FILES: [(&str, &str); 5] = [
    ("config.json", "{\n  \"system\": \"Grüß ${ODEK_WHO:-dich}\"\n}\n"),
    ("secrets.env", "# mine\nODEK_WHO=\"Gott\"\nODEK_MAX_ITER=7\n"),
    ("profiles/p/config.toml", "toolsets = [\"file\"]\ntimezone = \"Asia/Tokyo\"\n[agent]\nmax_tokens = 9\n"),
    (
        "profiles/p/jobs/jobs.toml",
        "[[job]]\nname = \"früh\"\nschedule = \"0 7 1 1 *\"\nprompt = \"a.md\"\nenabled = false\n",
    ),
    ("skills/s/SKILL.md", "---\nname: greet\ndescription: Grüße: warmly\n---\nSay hello.\n"),
];

fn with_files() -> Rig {
    let rig = Rig::new([]);
    for (name, text) in
        FILES.into_iter().chain([("profiles/p/SOUL.md", "Be kind."), ("profiles/p/jobs/a.md", "Greet.")])
    {
        rig.write_private(name, text);
    }
    rig
}

/// All that odek makes of the files, complaints included.
fn reading(rig: &Rig) -> String {
    let commands: [&[&str]; 4] = [
        &["config", "show", "--profile", "p"],
        &["profile", "validate"],
        &["schedule", "list"],
        &["skill", "list"],
    ];
    commands.iter().map(|command| rig.odek(command)).map(|ran| ran.stdout + &ran.stderr).collect()
}

#[test]
fn files_from_windows_editors_read_as_clean_ones() {
    let rig = with_files();
    let clean = reading(&rig);
    ["Grüß Gott", "Asia/Tokyo", "früh", "Grüße: warmly"]
        .into_iter()
        .for_each(|part| assert_has(&clean, part));
    let savers: [fn(String) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.trim_end()).into(),
        |text| format!("\r\n{}\r\n", text.replace("\r\n", " \t\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ];
    for (number, save) in savers.into_iter().enumerate() {
        FILES.into_iter().for_each(|(name, text)| rig.write_private(name, save(text.replace('\n', "\r\n"))));
        assert_eq!(reading(&rig), clean, "way {number}");
    }
    rig.odek(&["config", "set", "stream", "false"]).ok();
    assert_eq!(rig.odek(&["config", "get", "--json", "system"]).json(), json!("Grüß Gott"));
}

#[test]
fn a_slip_is_read_as_it_was_meant_or_its_cause_is_named() {
    let rig = with_files();
    let clean = reading(&rig);
    for (file, right, typed, cause) in [
        (0, "{\n", "// mine\n{ /* all */\n", ""),
        (0, "\"system\"", "“system”", "curly quotes"),
        (0, "\"system\"", "'system'", "double quotes"),
        (0, "\"system\"", "system", "double quotes"),
        (0, ": ", ":\u{a0}", "special space"),
        (0, "Grüß", "C:\\Users", "backslash"),
        (0, "\"\n}", "\",\n}", "trailing comma"),
        (0, "\"\n}", "\"\n\"model\": \"m\"}", "comma is missing"),
        (0, "\n}", "", "not closed"),
        (1, "ODEK_WHO=", "export ODEK_WHO = ", ""),
        (1, "\"Gott\"", "“Gott”", "curly quotes"),
        (1, "ITER=", "ITER: ", "line 3 is not NAME=VALUE"),
        (2, " = ", "=", ""),
        (2, "\"Asia/Tokyo\"", "'Asia/Tokyo' # home", ""),
        (2, "\"Asia/Tokyo\"", "“Asia/Tokyo”", "straight quotes"),
        (2, "= 9", "= \"9\"", "max_tokens"),
        (4, "name: ", "Name:", ""),
        // A job that an edit breaks has that in its history from then on.
        (3, "false", "False", "line 5"),
        (3, "schedule", "shedule", "shedule"),
        (4, "---\nSay", "Say", "no closing"),
    ] {
        let (name, text) = FILES[file];
        rig.write_private(name, text.replace(right, typed));
        if cause.is_empty() {
            assert_eq!(reading(&rig), clean, "{typed}")
        } else {
            assert_has(&reading(&rig), cause)
        }
        rig.write_private(name, text);
    }
    for (name, text) in FILES {
        let ansi: Vec<_> = format!("{text}# é").chars().map(|c| c as u8).collect();
        rig.write_private(name, ansi);
        assert_has(&reading(&rig), "save it as UTF-8");
        rig.write_private(name, text);
    }
}
