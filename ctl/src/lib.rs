//! The odek command line: arguments in, RPC, rendering out.

mod commands;
mod connection;
mod error;
mod launch;
mod lifecycle;
mod render;
mod systemd;

use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;

use crate::commands::Cli;
use crate::error::CtlError;

pub fn main() -> ExitCode {
    let outcome = match Cli::try_parse() {
        Ok(cli) => execute(cli),
        Err(error) if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) => {
            error.print().map(|()| ExitCode::SUCCESS).map_err(CtlError::Output)
        }
        Err(error) => commands::refuse(&error),
    };
    outcome.unwrap_or_else(|error| {
        if !error.is_closed_pipe() {
            render::complain(&error.to_string());
        }
        ExitCode::FAILURE
    })
}

fn execute(cli: Cli) -> Result<ExitCode, CtlError> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(CtlError::System)?;
    let outcome = runtime.block_on(cli.execute());
    runtime.shutdown_background();
    outcome
}
