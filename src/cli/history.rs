//! `claimform history`: shows what was applied for a claim, when, why, and who approved it.

use kube::api::{Api, ListParams};
use serde_json::json;

use super::claims::{
    self, Cluster, ClusterArgs, RequestError, action_label, plan_cause, plan_counts,
};
use super::failure::Failure;
use super::print;
use super::runtime::block_on;
use super::status::Format;
use super::terminal::with_visible_text;
use crate::api::{ClaimHistory, ClaimHistorySpec, GivenApproval, HistoryAction, HistoryEntry};
use crate::base::fault::Problem;
use crate::base::identity::ClaimKey;
use crate::lifecycle::inherit_history;

/// The arguments of `claimform history`.
#[derive(clap::Args)]
pub struct Args {
    /// The claim, which may have been deleted
    #[arg(value_name = "KIND/NAME", value_parser = claims::kind_and_name)]
    claim: (String, String),
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Failure> {
    block_on(async {
        let cluster = Cluster::connect(args.cluster).await?;
        let ((kind, name), namespace) = (args.claim, &cluster.namespace);
        let kind = cluster.kind(&kind)?;
        let target = format!("{}/{name}", kind.spelling);
        let key = kind.key(namespace, &name);
        let found = find(&cluster, &key).await;
        let found = found
            .map_err(|it| it.explain(&format!("read the history of {target}"), &cluster.server))?;
        let history = found.ok_or_else(|| {
            Problem::new(
                format!("{} has no history", claims::place(&target, &key.namespace)),
                "a history begins with a claim's first apply, so check the name and -n",
            )
        })?;
        let history = with_visible_text(history)?;
        if args.output == Format::Json {
            return print::json(&json!(history));
        }
        let mut sections: Vec<_> = history.entries.iter().map(section).collect();
        if history.dropped > 0 {
            sections.insert(
                0,
                format!("{} older entries have been dropped.\n", history.dropped),
            );
        }
        print::to_stdout(&sections.join("\n"))
    })
}

/// Reads the history in the claim's namespace, and the one that the controller keeps in its own for a
/// claim that has none or whose namespace has gone.
async fn find(cluster: &Cluster, key: &ClaimKey) -> Result<Option<ClaimHistorySpec>, RequestError> {
    let mut own = None;
    if !key.namespace.is_empty() {
        let api = Api::<ClaimHistory>::namespaced(cluster.client.clone(), &key.namespace);
        own = Cluster::request(api.get_opt(&ClaimHistory::name_for(key))).await?;
    }
    let name = format!(
        "metadata.name={}",
        ClaimHistory::name_outside_its_namespace(key)
    );
    let api = Api::<ClaimHistory>::all(cluster.client.clone());
    let outside = match Cluster::list(&api, ListParams::default().fields(&name)).await {
        Err(error) if error.code() == Some(403) && !key.namespace.is_empty() => Vec::new(),
        listed => listed?,
    };
    let all = own.into_iter().chain(outside).map(|it| it.spec);
    Ok(all.reduce(|mut history, other| {
        inherit_history(&mut history, other);
        history
    }))
}

fn section(entry: &HistoryEntry) -> String {
    let what = match (entry.action, entry.succeeded) {
        (HistoryAction::Retain, _) => "removed, with its resources retained",
        (HistoryAction::Move, _) => "moved here",
        (HistoryAction::Apply, Some(true)) => "applied",
        (HistoryAction::Apply, Some(false)) => "the apply failed",
        (HistoryAction::Apply, None) => "an apply was started, and no result has been seen",
        (HistoryAction::Destroy, Some(true)) => "destroyed",
        (HistoryAction::Destroy, _) => "a destroy was started, and has not been seen to end",
    };
    let cause = match &entry.plan {
        Some(plan) => plan_cause(plan),
        None if let Some(from) = &entry.moved_from => format!("the claim took over {from}"),
        None if entry.claim_deleted => "the claim was deleted".to_owned(),
        None => "the stage is removed".to_owned(),
    };
    let revision = entry.revision.as_ref().map(|it| format!(", revision {it}"));
    let mut lines = vec![
        format!("{:.0}  {}: {what}", entry.at, entry.stage),
        format!("  cause: {cause}"),
        format!(
            "  generation {}{}, package {}",
            entry.generation,
            revision.unwrap_or_default(),
            entry.package
        ),
    ];
    lines.extend(entry.approvals.iter().map(approval_line));
    if entry.action == HistoryAction::Apply && entry.approvals.is_empty() {
        lines.push("  approved by the Composition's autoApprove".to_owned());
    }
    if let Some(plan) = entry
        .plan
        .as_ref()
        .filter(|it| it.counts.is_some() || it.unreadable.is_some())
    {
        lines.push(format!("  plan {}: {}", entry.id, plan_counts(plan)));
        let resources = plan.resources.iter().flatten();
        lines
            .extend(resources.map(|it| format!("    {}  {}", action_label(it.action), it.address)));
        lines.extend(
            plan.omitted
                .map(|count| format!("    … and {count} more, not listed")),
        );
    }
    lines.join("\n") + "\n"
}

fn approval_line(approval: &GivenApproval) -> String {
    let parts = [
        approval.in_advance.then(|| " in advance".to_owned()),
        Some(
            approval
                .approver
                .as_ref()
                .map_or(" with no name".to_owned(), |name| format!(" by {name}")),
        ),
        approval.at.map(|at| format!(" at {at:.0}")),
        approval
            .comment
            .as_ref()
            .map(|comment| format!(": {comment}")),
    ];
    format!(
        "  approved{}",
        parts.into_iter().flatten().collect::<String>()
    )
}
