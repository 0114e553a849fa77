//! Parses the command line, runs the command, and chooses the exit status.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use super::failure::Failure;
use super::{
    approve, check, completions, controller, crds, diff, doctor, history, import, init, logs,
    move_claim, package, plan, print, records, render, replace, schema, status, test, unlock,
    wrapper,
};

/// Typed Kubernetes claim APIs over vetted OpenTofu modules.
#[derive(Parser)]
#[command(name = "claimform", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::doc_markdown, reason = "clap prints these comments as help")]
enum Command {
    /// Write a first Composition, claim and test, from a module or a Crossplane XRD
    Init(init::Args),
    /// Print what the controller would create for the given claims, with no cluster
    Render(render::Args),
    /// Report every fault in Compositions, packages and claims, with no cluster
    Check(check::Args),
    /// Run the CompositionTests in files, with no cluster
    Test(test::Args),
    /// Print a claim API as a CRD, a JSON Schema or a reference page
    Schema(schema::Args),
    /// Push Terraform modules to a registry, or inspect what was pushed
    Package(package::Args),
    /// Show which claims in the cluster the files would change, and how; it writes nothing
    Diff(diff::Args),
    /// Show a claim's stages as a tree, or many claims as a table
    Status(status::Args),
    /// Show the plans that wait, with their values, or preview the plans that files would lead to
    Plan(plan::Args),
    /// Approve a claim's waiting plan, or all plans of one shape, revision or preview
    Approve(approve::Args),
    /// Show what was applied for a claim, when, why, and who approved it
    History(history::Args),
    /// Show what OpenTofu printed in a claim's last plans and applies, with secrets masked
    Logs(logs::Args),
    /// Replace one resource of a claim, once, for example to rotate a password
    Replace(replace::Args),
    /// Show who holds the lock on a claim's state, and release it
    Unlock(unlock::Args),
    /// Give a claim another name or namespace, and keep its infrastructure
    Move(move_claim::Args),
    /// Bring resources that exist already under a claim
    Import(import::resources::Args),
    /// Bring an existing state, or a hand-written Terraform object, under a claim
    Adopt(import::adopt::Args),
    /// List what deleted claims have left, and destroy, retain or forget it
    #[command(subcommand)]
    Records(records::Command),
    /// Check a cluster's prerequisites, and name the remedy for each that is missing
    Doctor(doctor::Args),
    /// Run the controller
    Controller(controller::Args),
    /// Set up a runner pod
    #[command(subcommand, hide = true)]
    Wrapper(wrapper::Command),
    /// Print claimform's own CustomResourceDefinitions
    Crds,
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name, and returns its exit status.
#[must_use]
pub fn run() -> ExitCode {
    // The registry client panics without a provider. An error means that one is installed.
    #[allow(
        deprecated,
        reason = "kube uses ring; the other provider needs cmake to build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let program = std::env::args_os().next().map(PathBuf::from);
    if program.is_some_and(|it| it.ends_with(crate::engine::wrapper::PROGRAM)) {
        return crate::wrapper::run();
    }
    let outcome = match Cli::parse().command {
        Command::Render(args) => render::run(args),
        Command::Check(args) => check::run(args),
        Command::Test(args) => test::run(args),
        Command::Init(args) => init::run(&args),
        Command::Schema(args) => schema::run(&args),
        Command::Package(args) => package::run(args),
        Command::Diff(args) => match diff::run(args) {
            Ok(true) => return ExitCode::from(diff::CHANGES_FOUND),
            outcome => outcome.map(drop),
        },
        Command::Status(args) => status::run(args),
        Command::Approve(args) => approve::run(args),
        Command::Plan(args) => match plan::run(args) {
            Ok(status) => return ExitCode::from(status),
            Err(failure) => Err(failure),
        },
        Command::History(args) => history::run(args),
        Command::Logs(args) => logs::run(args),
        Command::Replace(args) => replace::run(args),
        Command::Wrapper(command) => wrapper::run(command),
        Command::Unlock(args) => unlock::run(args),
        Command::Move(args) => move_claim::run(args),
        Command::Import(args) => import::resources::run(args),
        Command::Adopt(args) => import::adopt::run(args),
        Command::Records(command) => records::run(command),
        Command::Doctor(args) => match doctor::run(args) {
            Ok(status) => return status,
            Err(failure) => Err(failure),
        },
        Command::Controller(args) => controller::run(args),
        Command::Crds => crds::run(),
        Command::Completions(args) => completions::run(&args, Cli::command()),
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
