//! `claimform wrapper`: what the pods of an engine run.

use std::path::{Path, PathBuf};

use super::failure::Failure;
use super::runtime::block_on;
use crate::base::fault::Problem;

/// The subcommands of `claimform wrapper`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy this binary into a directory, where it stands in front of OpenTofu
    Install { directory: PathBuf },
    /// Do the work of one of terraform-operator's task pods
    Task,
}

/// Runs the command.
pub fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Install { directory } => install(&directory),
        Command::Task => {
            block_on(async { crate::task::run().await.map_err(|it| Failure(vec![it])) })
        }
    }
}

fn install(directory: &Path) -> Result<(), Failure> {
    crate::wrapper::install(directory).map_err(|error| {
        let cause = format!(
            "cannot copy the wrapper to {}: {error}",
            directory.display()
        );
        Problem::new(cause, "mount a volume there that this user may write").into()
    })
}
