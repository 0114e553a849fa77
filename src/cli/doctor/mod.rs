//! `claimform doctor`: checks a cluster's prerequisites, and names the remedy for each that is
//! missing. `gather` and `probe` talk to the cluster, and `judge` and `network` decide.

mod facts;
mod gather;
mod judge;
mod network;
mod probe;
mod report;
#[cfg(test)]
mod tests;

use std::process::ExitCode;
use std::time::Duration;

use futures::future::join_all;

use self::report::{Check, Verdict};
use super::claims::{Cluster, ContextArgs};
use super::failure::Failure;
use super::print;
use super::runtime::block_on;
use super::site::{engine, namespace};
use crate::api::Engine;

/// The arguments of `claimform doctor`.
#[derive(clap::Args)]
pub struct Args {
    /// Check only this runner namespace; may be repeated [default: all that the cluster names]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    runner_namespace: Vec<String>,
    /// The engines to check for [default: those of the installed controller, or tofu-controller]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = engine)]
    engines: Vec<Engine>,
    /// The claimform image that runners must be able to pull [default: the installed one]
    #[arg(long, value_name = "REF", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// Start no pod to pull the image, so that nothing is written to the cluster
    #[arg(long)]
    no_probe: bool,
    /// How long to wait for that pod
    #[arg(long, value_name = "N", default_value = "90", value_parser = clap::value_parser!(u16).range(1..=3600))]
    probe_seconds: u16,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    context: ContextArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Runs the command, and returns its exit status.
pub fn run(args: Args) -> Result<ExitCode, Failure> {
    block_on(async {
        let cluster = Cluster::connect(args.context.into()).await?;
        let facts = gather::facts(&cluster, &args.runner_namespace, args.engines, args.image).await;
        let mut checks = judge::all(&facts, &cluster.commands);

        // The probes come last, because from then on Ctrl-C no longer ends the process at once.
        let patience = Duration::from_secs(args.probe_seconds.into());
        let runners = facts.runners.iter().filter(|it| it.can_have_pods());
        let probes = runners.map(|runner| async {
            let verdict = match &facts.image {
                _ if args.no_probe => Verdict::Skipped("--no-probe was given".into()),
                Ok(Some(image)) => probe::run(&cluster, runner, image, patience).await,
                Ok(None) => Verdict::Skipped(
                    "no installation gives runners the wrapper; --image names one to try".into(),
                ),
                Err(problem) => Verdict::NotChecked(problem.clone()),
            };
            Check::new("image-pull", Some(&runner.namespace), verdict)
        });
        checks.extend(join_all(probes).await);

        checks.sort_by(|a, b| a.namespace.cmp(&b.namespace));
        match args.output {
            Format::Text => print::to_stdout(&report::text(&checks))?,
            Format::Json => print::json(&serde_json::json!({"checks": checks}))?,
        }
        Ok(report::exit_status(&checks).into())
    })
}
