//! `claimform plan`: shows the plans that wait, or previews those that files would lead to.

mod files;
mod preview;

use std::path::PathBuf;

use k8s_openapi::jiff::SignedDuration;

use super::claims::{Claim, Cluster, ClusterArgs, Target, plan_id, stage_name};
use super::diagnostic::Report;
use super::failure::Failure;
use super::review::{self, Filter, Review};
use super::runtime::block_on;
use super::terminal::printable;
use super::{diff, print};
use crate::api::{MAX_PREVIEW_SECONDS, PlanResult};
use crate::base::fault::Problem;

/// The exit status of a preview that could not plan every claim.
const INCOMPLETE: u8 = 4;
/// The exit status of a preview in which a plan is denied.
const DENIED: u8 = 5;

/// The arguments of `claimform plan`.
#[derive(clap::Args)]
#[allow(clippy::doc_markdown, reason = "clap prints these comments as help")]
pub struct Args {
    /// One claim, or the claims of one kind [default: all that have a plan, grouped by shape]
    #[arg(value_name = "KIND[/NAME]")]
    target: Option<Target>,
    /// Preview these files or directories of claims, Compositions and packages; `-` is standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1.., conflicts_with_all = ["target", "stage", "Filter"])]
    files: Vec<PathBuf>,
    /// Show only this stage
    #[arg(long, value_name = "NAME[/KEY]")]
    stage: Option<String>,
    #[command(flatten)]
    filter: Filter,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Exit with 3 if anything would change
    #[arg(long)]
    exit_code: bool,
    /// Start no more plans for the preview after this long
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = timeout, requires = "files")]
    timeout: i32,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

fn timeout(text: &str) -> Result<i32, &'static str> {
    let seconds = text
        .parse::<SignedDuration>()
        .ok()
        .and_then(|it| it.as_secs().try_into().ok());
    seconds
        .filter(|it| (1..=MAX_PREVIEW_SECONDS).contains(it))
        .ok_or("give a time from 1s to 6h, such as 45m")
}

/// Runs the command, and returns its exit status.
pub fn run(args: Args) -> Result<u8, Failure> {
    let name = args.target.as_ref().and_then(|it| it.name.as_deref());
    if args.filter.all_namespaces && name.is_some() {
        let message = "-A cannot find a claim by name; give its namespace with -n\n";
        clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit();
    }
    let mut report = Report::default();
    let documents = report.load(&args.files);
    if report.has_errors() {
        report.finish()?;
    }
    let is_namespaced = args.cluster.names_a_namespace();
    block_on(async {
        let cluster = Cluster::connect(args.cluster).await?;
        let (target, stage) = (args.target.as_ref(), args.stage.as_deref());
        let mut next_steps = String::new();
        let review = match target.zip(name).filter(|_| !args.filter.selects()) {
            _ if !args.files.is_empty() => {
                let requests =
                    files::requests(&cluster, &documents, report, is_namespaced, args.timeout)
                        .await?;
                preview::run(&cluster, requests, args.timeout).await?
            }
            Some((target, name)) => {
                let claim = cluster.claim(cluster.kind(&target.kind)?, name).await?;
                let ids = claim.stages_named(stage)?.into_iter().filter_map(plan_id);
                next_steps.extend(ids.map(|id| {
                    format!(
                        "\napprove it with: {}\n",
                        cluster.commands.approve(&claim, id)
                    )
                }));
                of_one_claim(&cluster, &claim, stage).await?
            }
            None => args.filter.fetch(&cluster, target, stage).await?,
        };
        if review.claims.is_empty() && !args.filter.previews.is_empty() {
            return Err(Problem::new(
                "found no such plan of that preview here",
                "give -A or -n; a preview is kept for 24 hours",
            )
            .into());
        }
        let is_detailed = name.is_some() || args.filter.shape.is_some();
        match args.output {
            Format::Json => print::json(&review.json())?,
            Format::Markdown => print::to_stdout(&review.markdown())?,
            Format::Text if review.claims.is_empty() && args.files.is_empty() => {
                print::to_stderr("note", "no such plan is waiting");
            }
            Format::Text if is_detailed => print::to_stdout(&(review.full_text() + &next_steps))?,
            Format::Text => print::to_stdout(&review.grouped_text())?,
        }
        Ok(exit_status(&review, args.exit_code))
    })
}

/// Reads the plans that one claim's status shows, and fails if any of them has no report.
async fn of_one_claim(
    cluster: &Cluster,
    claim: &Claim,
    stage: Option<&str>,
) -> Result<Review, Problem> {
    let stages = claim
        .stages_named(stage)?
        .into_iter()
        .filter(|it| it.plan.is_some());
    let names: Vec<_> = stages.map(stage_name).collect();
    let mut claims = review::of_claim(cluster, claim).await?;
    claims.retain(|it| {
        it.report
            .stages
            .iter()
            .all(|it| names.contains(&printable(&it.stage)))
    });
    if claims.len() < names.len() {
        return Err(Problem::new(
            format!(
                "the controller has not written the values of every plan of {} yet",
                claim.target
            ),
            format!(
                "try again, or see the plans without values with: {}",
                cluster.commands.on("claimform status", claim)
            ),
        ));
    }
    if claim.outdated().is_some() {
        print::to_stderr(
            "warning",
            "the claim has been edited since, and the controller has not reported on that yet",
        );
    }
    Ok(Review {
        claims,
        approve_command: cluster.commands.on("claimform approve", claim),
        ..Review::default()
    })
}

fn exit_status(review: &Review, exit_code: bool) -> u8 {
    let (is_preview, (planned, all)) = (!review.previews.is_empty(), review.coverage());
    if review.is_refused {
        1
    } else if is_preview && review.has(PlanResult::Denied) {
        DENIED
    } else if planned < all {
        INCOMPLETE
    } else if exit_code
        && review
            .stages()
            .any(|it| it.stage.result != PlanResult::NoChanges)
    {
        diff::CHANGES_FOUND
    } else {
        0
    }
}
