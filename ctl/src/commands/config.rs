use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

use clap::{Args, Subcommand};
use odek_proto::v1::config_client::ConfigClient;
use odek_proto::v1::{
    ConfigWritten, Empty, ReplaceConfigRequest, SetSettingRequest, ShowSettingsRequest, ShownSetting,
};
use serde_json::{Value, json};

use super::keyboard;
use crate::CtlError;
use crate::connection::{Connection, caller, home};
use crate::render::table::table;
use crate::render::{self, Report};

const WIDEST_VALUE: usize = 60;

#[derive(Args)]
pub(super) struct Config {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    report: Report,
}

#[derive(Subcommand)]
enum Verb {
    /// Print the value in force for a key, such as llm.max_tokens; the exit code is 1 if nothing sets it
    Get { key: String },
    /// Change one key of config.json, and nothing else in the file
    Set {
        key: String,
        /// Text, a number, true or false, a list with commas, or JSON. Left out, it is read from standard input
        #[arg(allow_negative_numbers = true)]
        value: Option<String>,
    },
    /// Take one key out of config.json
    Unset { key: String },
    /// List the values in force, each with where it comes from
    Show { key: Option<String> },
    /// Edit config.json in $VISUAL or $EDITOR; it is saved only if it can be used
    Edit,
    /// Print the JSON Schema of config.json
    Schema,
}

impl Config {
    pub async fn execute(self) -> Result<(), CtlError> {
        let mut daemon = Connection::open().await?;
        let written = match self.verb {
            Verb::Get { key } => {
                let value = get(&mut daemon, &key).await?;
                let value = value.ok_or_else(|| {
                    CtlError::Refused(format!("nothing sets `{key}`, so it has its default"))
                })?;
                return self
                    .report
                    .print(&value, value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned));
            }
            Verb::Show { key } => {
                return list(&show(&mut daemon, key.unwrap_or_default()).await?, &self.report);
            }
            Verb::Schema => {
                let schema = daemon.call(async |to| ConfigClient::new(to).schema(Empty {}).await).await?.json;
                return self.report.print(&parsed(&schema), format!("{:#}", parsed(&schema)));
            }
            Verb::Set { key, value } => {
                let value = value.or_else(|| keyboard::secret(&format!("{key}: ")));
                let value =
                    value.ok_or(CtlError::Usage("there is no value; `odek config unset` removes a key"))?;
                set(&mut daemon, &key, Some(value)).await?
            }
            Verb::Unset { key } => set(&mut daemon, &key, None).await?,
            Verb::Edit => edit(&mut daemon).await?,
        };
        written.warnings.iter().for_each(|warning| render::complain(warning));
        self.report.print(&written, format!("Saved {}", written.path))
    }
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

async fn show(daemon: &mut Connection, key: String) -> Result<Vec<ShownSetting>, CtlError> {
    let request = ShowSettingsRequest { caller: Some(caller()?), key };
    let shown = daemon.call(async |to| ConfigClient::new(to).show(request.clone()).await).await?;
    shown.warnings.iter().filter(|_| request.key.is_empty()).for_each(|warning| render::complain(warning));
    Ok(shown.settings)
}

/// A section's value is an object of the dotted keys below it.
pub(super) async fn get(daemon: &mut Connection, key: &str) -> Result<Option<Value>, CtlError> {
    let (found, key) = (show(daemon, key.into()).await?, key.replace('"', ""));
    let below = |it: &ShownSetting| (it.key.get(key.len() + 1..).unwrap_or("").to_owned(), parsed(&it.json));
    Ok(match &found[..] {
        [] => None,
        [only] if only.key == key => Some(parsed(&only.json)),
        all => Some(all.iter().map(below).collect()),
    })
}

pub(super) async fn set(
    daemon: &mut Connection,
    key: &str,
    value: Option<String>,
) -> Result<ConfigWritten, CtlError> {
    let request = SetSettingRequest { caller: Some(caller()?), key: key.into(), value };
    daemon.call(async |to| ConfigClient::new(to).set(request.clone()).await).await
}

fn list(settings: &[ShownSetting], report: &Report) -> Result<(), CtlError> {
    let fields: Vec<_> = settings
        .iter()
        .map(|it| json!({"key": it.key, "value": parsed(&it.json), "origin": it.origin}))
        .collect();
    let short = |text: &str| match text.char_indices().nth(WIDEST_VALUE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    };
    let rows = settings.iter().map(|it| [it.key.clone(), short(&it.json), it.origin.clone()]);
    report.print(
        &fields,
        format!("{}\nAll other keys have their defaults.", table(["Key", "Value", "From"], rows)),
    )
}

/// The editor gets a copy, so that no run ever reads half an edit or a bad one.
async fn edit(daemon: &mut Connection) -> Result<ConfigWritten, CtlError> {
    let (home, mut draft) = (home()?, tempfile::Builder::new());
    let path = home.path().join("config.json");
    let original = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(CtlError::io("read", &path))?,
    };
    let draft = draft.prefix("config-").suffix(".json").tempfile_in(home.run_folder());
    let draft = draft.and_then(|mut file| file.write_all(&original).map(|()| file));
    let mut draft = draft.map_err(CtlError::io("write in", &home.run_folder()))?;
    loop {
        open_editor(draft.path())?;
        let content = fs::read(draft.path()).map_err(CtlError::io("read", draft.path()))?;
        let request = ReplaceConfigRequest { caller: Some(caller()?), content, original: original.clone() };
        let error = match daemon.call(async |to| ConfigClient::new(to).replace(request.clone()).await).await {
            Ok(written) => return Ok(written),
            Err(error) => error,
        };
        render::complain(&error.to_string());
        if !keyboard::is_present() || !keyboard::agrees("Edit it again?").await {
            draft.disable_cleanup(true);
            return Err(CtlError::Refused(format!(
                "config.json is as it was; your edit is in {}",
                draft.path().display()
            )));
        }
    }
}

pub(super) fn open_editor(path: &Path) -> Result<(), CtlError> {
    // The variable may hold arguments, as `code --wait` does.
    let edited = Command::new("sh").args(["-c", r#"${VISUAL:-${EDITOR:-vi}} "$1""#, "sh"]).arg(path).status();
    let has_worked = edited.map_err(CtlError::io("edit", path))?.success();
    if has_worked {
        Ok(())
    } else {
        Err(CtlError::Usage("the editor failed; set EDITOR to one that you have"))
    }
}
