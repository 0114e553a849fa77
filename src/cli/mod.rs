//! The command line: a file a command.

mod crds;
mod print;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Typed Kubernetes claim APIs over vetted OpenTofu modules.
#[derive(Parser)]
#[command(name = "claimform", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print claimform's own CustomResourceDefinitions
    Crds,
}

/// Why a command failed: one or more finished messages. A wrong call never gets this far, as
/// clap exits with status 2.
struct Failure(Vec<String>);

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(vec![error.to_string()])
    }
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    // The registry client panics without a provider. An error means that one is installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
    let outcome = match Cli::parse().command {
        Command::Crds => crds::run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure(messages)) => {
            for message in messages {
                print::to_stderr("error", &message);
            }
            ExitCode::FAILURE
        }
    }
}
