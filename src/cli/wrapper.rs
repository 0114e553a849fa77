//! `claimform wrapper`: what the init container of a runner pod runs.

use std::path::PathBuf;

use super::failure::Failure;
use crate::base::fault::Problem;

/// The subcommands of `claimform wrapper`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy this binary into a directory, where it stands in front of OpenTofu
    Install { directory: PathBuf },
}

/// Runs the command.
pub fn run(Command::Install { directory }: Command) -> Result<(), Failure> {
    crate::wrapper::install(&directory).map_err(|error| {
        let cause = format!(
            "cannot copy the wrapper to {}: {error}",
            directory.display()
        );
        Problem::new(cause, "mount a volume there that this user may write").into()
    })
}
