//! The tools that a model can call, one file each.

pub mod arguments;
mod background;
mod blocking;
mod clarify;
mod database;
mod glob;
mod listing;
mod patch;
mod read_file;
mod search_files;
mod shell;
mod sql;
mod tool;
mod walk;
mod write_file;

use std::sync::Arc;

pub use clarify::Clarify;
pub use database::{Database, DatabaseError};
pub use sql::Tables;
pub use tool::{Context, Output, Tool};
use tool::{Definition, Typed};

/// The scheduler brings this tool.
pub const SCHEDULE: &str = "schedule";
pub const PLAN: &str = "plan";
pub const DELEGATE: &str = "delegate_tasks";
/// Those that need no profile.
pub const NAMES: &[&str] = &[
    shell::Shell::NAME,
    read_file::ReadFile::NAME,
    write_file::WriteFile::NAME,
    patch::Patch::NAME,
    search_files::SearchFiles::NAME,
    glob::Glob::NAME,
];

pub const BACKGROUND: &[&str] = &[
    background::Start::NAME,
    background::List::NAME,
    background::Status::NAME,
    JOB_OUTPUT,
    background::Stop::NAME,
];
pub const CLARIFY: &str = Clarify::NAME;
/// A chat brings this tool.
pub const SEND_MESSAGE: &str = "send_message";
pub const JOB_OUTPUT: &str = background::Output::NAME;

pub fn construct(name: &str) -> Option<Arc<dyn Tool>> {
    Some(match name {
        shell::Shell::NAME => Typed::<shell::Shell>::shared(),
        read_file::ReadFile::NAME => Arc::new(read_file::ReadFile),
        write_file::WriteFile::NAME => Typed::<write_file::WriteFile>::shared(),
        patch::Patch::NAME => Typed::<patch::Patch>::shared(),
        search_files::SearchFiles::NAME => Typed::<search_files::SearchFiles>::shared(),
        glob::Glob::NAME => Typed::<glob::Glob>::shared(),
        background::Start::NAME => Typed::<background::Start>::shared(),
        background::List::NAME => Typed::<background::List>::shared(),
        background::Status::NAME => Typed::<background::Status>::shared(),
        background::Output::NAME => Typed::<background::Output>::shared(),
        background::Stop::NAME => Typed::<background::Stop>::shared(),
        CLARIFY => Typed::<Clarify>::shared(),
        sql::Query::NAME => Typed::<sql::Query>::shared(),
        sql::Exec::NAME => Typed::<sql::Exec>::shared(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use odek_core::Action;

    use super::*;

    fn action(name: &str, arguments: &str) -> Result<Action, String> {
        construct(name).unwrap().action(arguments).map(|(action, _)| action)
    }

    #[test]
    fn the_specs_are_small_and_use_only_what_every_provider_accepts() {
        let specs: Vec<_> = NAMES.iter().map(|name| construct(name).unwrap().spec()).collect();
        let size = serde_json::to_string(&specs).unwrap().len();
        assert!(size < 3500, "{size}");
        for spec in specs {
            let keys: Vec<_> = spec.parameters.as_object().unwrap().keys().collect();
            assert_eq!(keys, ["type", "properties", "required"]);
            for property in spec.parameters["properties"].as_object().unwrap().values() {
                let kind = property.get("items").unwrap_or(property)["type"].as_str().unwrap();
                assert!(["string", "integer", "boolean"].contains(&kind));
                let mut keys = property.as_object().unwrap().keys();
                assert!(
                    keys.all(|key| ["type", "description", "enum", "items"].contains(&key.as_str())),
                    "{property}"
                );
            }
        }
    }

    #[test]
    fn bad_arguments_are_named() {
        for (arguments, expected) in [
            ("{}", "missing field `path`"),
            (r#"{"path": "a", "limit": "ten"}"#, "limit"),
            (r#"{"path": "a", "offset": -1}"#, "offset"),
            (r#"{"path": "a", "start": 5}"#, "unknown field `start`"),
            (r#"["a"]"#, "object"),
            (r#"{"path": "a"#, "EOF"),
        ] {
            let error = action("read_file", arguments).unwrap_err();
            assert!(error.contains(expected), "{arguments}: {error}");
        }
    }

    #[test]
    fn null_stands_for_an_argument_left_out() {
        let read = action("glob", r#"{"pattern": "*", "path": null, "limit": null}"#);
        assert_eq!(read, Ok(Action::Read(PathBuf::from("."))));
    }
}
