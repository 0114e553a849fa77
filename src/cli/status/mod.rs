//! `claimform status`: shows one claim as a tree, or many as a table.

mod changes;
mod json_output;
mod screen;
mod selection;
mod table;
#[cfg(test)]
mod tests;
mod tree;
mod waiting;
mod watch;

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

pub use self::selection::Format;
use self::selection::Selection;
use super::claims::{Claim, Cluster, ClusterArgs, Target, plan_id};
use super::failure::Failure;
use super::print;
use super::runtime::block_on;

const LISTS_AT_ONCE: usize = 8;

/// The arguments of `claimform status`.
#[derive(clap::Args)]
pub struct Args {
    /// One claim, or the claims of one kind [default: those of every kind]
    #[arg(value_name = "KIND[/NAME]")]
    target: Option<Target>,
    /// List the claims of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Keep showing changes, until interrupted or the named claim is gone
    #[arg(short, long)]
    watch: bool,
    /// List only the plans that wait for approval, the oldest first
    #[arg(long, conflicts_with = "watch")]
    waiting: bool,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Failure> {
    let name = args
        .target
        .as_ref()
        .and_then(|target| target.name.as_deref());
    if args.all_namespaces && name.is_some() {
        let message = "-A cannot find a claim by name; give its namespace with -n\n";
        clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit();
    }
    block_on(async {
        let cluster = Cluster::connect(args.cluster).await?;
        let mut selection = Selection {
            kinds: match &args.target {
                Some(target) => vec![cluster.kind(&target.kind)?],
                None => cluster.served_kinds().await,
            },
            namespace: (!args.all_namespaces).then_some(&cluster.namespace),
            name,
        };
        // The claims are read before a watch too, because a watch would retry an error for ever.
        let mut claims = match (name, &selection.kinds[..]) {
            (Some(name), [kind]) => vec![cluster.claim(kind, name).await?],
            _ => list_readable(&cluster, &mut selection).await?,
        };
        // A tree says this itself.
        if name.is_none() || args.output == Format::Json {
            for problem in claims.iter().filter_map(|claim| claim.unreadable.as_ref()) {
                print::to_stderr("warning", &problem.to_string());
            }
        }
        if args.watch && !selection.kinds.is_empty() {
            return watch::follow(&cluster, &selection, args.output).await;
        }
        if args.waiting {
            claims.retain(|claim| claim.stages.iter().any(|stage| plan_id(stage).is_some()));
        }
        let text = match (
            args.output,
            name.and(claims.first()).filter(|_| !args.waiting),
        ) {
            (Format::Json, Some(claim)) => format!("{:#}\n", json_output::of_claim(claim)),
            (Format::Json, None) => {
                let claims: Vec<_> = claims.iter().map(json_output::of_claim).collect();
                format!("{:#}\n", json!({"claims": claims}))
            }
            (Format::Text, Some(claim)) => tree::draw(claim, &cluster.commands),
            (Format::Text, None) if args.waiting && claims.is_empty() => {
                print::to_stderr("note", "no plan is waiting");
                String::new()
            }
            (Format::Text, None) if args.waiting => {
                waiting::draw(&claims, args.all_namespaces, Timestamp::now())
            }
            (Format::Text, None) if claims.is_empty() => {
                print::to_stderr("note", &selection.nothing_found());
                String::new()
            }
            (Format::Text, None) => table::draw(&claims, args.all_namespaces),
        };
        print::to_stdout(&text)
    })
}

/// Lists the selected claims. It drops the kinds that the user may not list from the selection, and
/// fails if that is all of them.
async fn list_readable(
    cluster: &Cluster,
    selection: &mut Selection<'_>,
) -> Result<Vec<Claim>, Failure> {
    let namespace = selection.namespace;
    let mut answers = stream::iter(std::mem::take(&mut selection.kinds))
        .map(|kind| async move { (kind, cluster.claims(kind, namespace).await) })
        .buffered(LISTS_AT_ONCE);
    let mut claims = Vec::new();
    let mut forbidden = Vec::new();
    while let Some((kind, answer)) = answers.next().await {
        match answer {
            Ok(found) => {
                selection.kinds.push(kind);
                claims.extend(found);
            }
            // The kind has been removed since discovery.
            Err(error) if error.code() == Some(404) => {}
            Err(error) => {
                let problem = error.explain(&format!("list {}", kind.spelling), &cluster.server);
                if error.code() != Some(403) {
                    return Err(problem.into());
                }
                forbidden.push((kind.spelling.as_str(), problem));
            }
        }
    }
    let (kinds, problems): (Vec<_>, Vec<_>) = forbidden.into_iter().unzip();
    if let Some(problem) = problems.into_iter().next() {
        if selection.kinds.is_empty() {
            return Err(problem.into());
        }
        let warning = format!("left out what you may not list: {}", kinds.join(", "));
        print::to_stderr("warning", &warning);
    }
    claims.sort_by_key(table::sort_key);
    Ok(claims)
}
