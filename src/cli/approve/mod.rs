//! `claimform approve`: shows plans, asks, and creates their `PlanApproval`s.

mod approval;
mod choice;
mod consent;
mod many;
mod one;
#[cfg(test)]
mod tests;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use self::approval::Approver;
use self::choice::Wanted;
use super::claims::{Cluster, ClusterArgs, Target};
use super::failure::Failure;
use super::review::Filter;
use super::runtime::block_on;
use crate::api::MAX_APPROVAL_LIFETIME;

const MAX_COMMENT_CHARACTERS: usize = 500;

/// The arguments of `claimform approve`.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("seen").args(["plan", "shape", "revision", "previews"]).multiple(true))]
pub struct Args {
    /// The claim; with --shape, --revision or --preview it may be a kind, or be left out
    #[arg(value_name = "KIND/NAME")]
    target: Option<Target>,
    #[command(flatten)]
    wanted: Wanted,
    #[command(flatten)]
    filter: Filter,
    /// Say why, for the claim's history
    #[arg(short = 'm', long, value_name = "TEXT", value_parser = comment)]
    comment: Option<String>,
    /// How long the approvals of a preview stay valid
    #[arg(long, value_name = "DURATION", default_value = "72h", value_parser = lifetime, requires = "previews")]
    valid_for: SignedDuration,
    /// Do not ask; needs --plan, --shape, --revision or --preview, to say what is approved
    #[arg(short, long, requires = "seen")]
    yes: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

fn comment(text: &str) -> Result<String, String> {
    if text.chars().count() > MAX_COMMENT_CHARACTERS {
        return Err(format!("use at most {MAX_COMMENT_CHARACTERS} characters"));
    }
    Ok(text.to_owned())
}

fn lifetime(text: &str) -> Result<SignedDuration, &'static str> {
    let parsed = text.parse::<SignedDuration>().ok();
    parsed
        .filter(|it| it.is_positive() && *it <= MAX_APPROVAL_LIFETIME)
        .ok_or("give a time of up to 720h, such as 48h")
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Failure> {
    let (target, filter) = (args.target.as_ref(), &args.filter);
    let claim = target.and_then(|it| Some((&it.kind, it.name.as_deref()?)));
    let misuse = match (claim, filter.selects()) {
        (Some(_), _) if filter.all_namespaces => {
            Some("-A cannot find a claim by name; give its namespace with -n")
        }
        (None, false) => {
            Some("name the claim, as in postgres/orders, or give --shape, --revision or --preview")
        }
        (_, true) if args.wanted.plan.is_some() => {
            Some("--plan names one plan, so give it without --shape, --revision and --preview")
        }
        _ => None,
    };
    if let Some(message) = misuse {
        clap::Error::raw(
            clap::error::ErrorKind::ArgumentConflict,
            format!("{message}\n"),
        )
        .exit();
    }
    block_on(async {
        let cluster = Cluster::connect(args.cluster).await?;
        let approver = Approver {
            name: cluster.user_name().await?,
            comment: args.comment,
        };
        if let Some((kind, name)) = claim.filter(|_| !filter.selects()) {
            return one::approve(
                &cluster,
                (cluster.kind(kind)?, name),
                &args.wanted,
                &approver,
                args.yes,
            )
            .await;
        }
        let review = filter
            .fetch(&cluster, target, args.wanted.stage.as_deref())
            .await?;
        let expires_at = Timestamp::now().checked_add(args.valid_for)?;
        many::approve(
            &cluster,
            (review, filter),
            (&approver, expires_at),
            args.yes,
        )
        .await
    })
}
