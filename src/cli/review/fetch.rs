//! Reads reports with the user's own permissions.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::{Api, ListParams};

use super::groups::{ReportedClaim, Review};
use crate::api::{PlanReport, StageReport, labels};
use crate::base::fault::Problem;
use crate::base::identity::split_key;
use crate::cli::claims::{Claim, Cluster, Target, stage_name};
use crate::cli::terminal::{printable, with_visible_text};

/// The flags that select plans across claims.
#[derive(clap::Args, Default)]
pub struct Filter {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Only the plans of this shape
    #[arg(long, value_name = "ID", value_parser = id)]
    pub shape: Option<String>,
    /// Only the plans of claims on this revision
    #[arg(long, value_name = "NAME", value_parser = id)]
    pub revision: Option<String>,
    /// The plans of this preview, and not those that wait
    #[arg(long = "preview", value_name = "ID", value_parser = id)]
    pub previews: Vec<String>,
}

/// Parses an id, which goes into a label selector and into commands to paste.
fn id(text: &str) -> Result<String, &'static str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-.".contains(c);
    if text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_plain) {
        Ok(text.to_owned())
    } else {
        Err("copy it from the output of `claimform plan`")
    }
}

impl Filter {
    /// Returns whether any flag selects plans by what they are.
    pub fn selects(&self) -> bool {
        self.shape.is_some() || self.revision.is_some() || !self.previews.is_empty()
    }

    /// Reads the plans that the flags, the `target` and the `stage` select.
    pub async fn fetch(
        &self,
        cluster: &Cluster,
        target: Option<&Target>,
        stage: Option<&str>,
    ) -> Result<Review, Problem> {
        // The reports of a cluster-scoped claim are in the controller's namespace.
        let kind = target.map(|it| cluster.kind(&it.kind)).transpose()?;
        let is_everywhere = self.all_namespaces || kind.is_some_and(|it| it.is_cluster_scoped);
        let namespace = (!is_everywhere).then_some(cluster.namespace.as_str());
        let mut review = Review::read(cluster, namespace, &self.previews).await?;
        let mut flags = Vec::new();
        if let Some(target) = target {
            flags.push(
                [Some(&target.kind), target.name.as_ref()]
                    .into_iter()
                    .flatten()
                    .cloned()
                    .collect::<Vec<_>>()
                    .join("/"),
            );
            let kind = &cluster.kind(&target.kind)?.resource;
            review.claims.retain(|claim| {
                let claim = &claim.report.claim_ref;
                (claim.api_version.split('/').next(), &claim.kind)
                    == (Some(&kind.group), &kind.kind)
                    && target.name.as_ref().is_none_or(|name| *name == claim.name)
            });
        }
        if let Some(revision) = &self.revision {
            review
                .claims
                .retain(|it| it.report.revision.as_ref() == Some(revision));
            flags.push(format!("--revision {revision}"));
        }
        flags.extend(stage.and_then(|it| Some(format!("--stage {}", shlex::try_quote(it).ok()?))));
        review
            .approve_command
            .extend(flags.iter().flat_map(|flag| [" ", flag]));
        let is_selected = |it: &StageReport| {
            let shape = it.plan.as_ref().and_then(|plan| plan.shape.as_ref());
            self.shape
                .as_ref()
                .is_none_or(|wanted| shape == Some(wanted))
                && stage.is_none_or(|name| name == it.stage || name == split_key(&it.stage).0)
        };
        if self.shape.is_some() || stage.is_some() {
            review
                .claims
                .iter_mut()
                .for_each(|it| it.report.stages.retain(is_selected));
            review.claims.retain(|it| !it.report.stages.is_empty());
        }
        if target.is_some() || self.shape.is_some() || self.revision.is_some() || stage.is_some() {
            review.unreported = 0;
        }
        Ok(review)
    }
}

impl Review {
    /// Reads the reports of these previews, or of the live plans if there is none. Without a
    /// namespace, it reads those of all namespaces.
    pub async fn read(
        cluster: &Cluster,
        namespace: Option<&str>,
        previews: &[String],
    ) -> Result<Self, Problem> {
        let selector = match previews {
            [] => format!("!{}", labels::PREVIEW),
            ids => format!("{} in ({})", labels::PREVIEW, ids.join(",")),
        };
        let claims = list(cluster, namespace, &selector).await?;
        let totals = claims.iter().map(|it| {
            (
                &it.report.preview,
                it.report.claims_in_preview.unwrap_or_default(),
            )
        });
        let total: usize = totals.collect::<BTreeMap<_, _>>().values().sum();
        let flags: String = previews.iter().flat_map(|id| [" --preview ", id]).collect();
        Ok(Self {
            unreported: total.saturating_sub(claims.len()) * usize::from(namespace.is_none()),
            previews: previews.to_vec(),
            approve_command: cluster.commands.across("claimform approve", namespace) + &flags,
            claims,
            ..Self::default()
        })
    }
}

/// Reads the reports of the plans that the claim's status shows.
pub async fn of_claim(cluster: &Cluster, claim: &Claim) -> Result<Vec<ReportedClaim>, Problem> {
    let selector = format!("{}={}", labels::CLAIM_UID, claim.uid);
    let mut reports = list(cluster, Some(&claim.review_namespace), &selector).await?;
    let is_shown = |report: &StageReport| {
        let shown = claim
            .stages
            .iter()
            .filter(|it| stage_name(it) == printable(&report.stage));
        let mut plans = shown.filter_map(|it| it.plan.as_ref().zip(report.plan.as_ref()));
        plans.any(|(shown, reported)| (&shown.id, shown.since) == (&reported.id, reported.since))
    };
    reports.retain(|it| it.report.stages.iter().all(is_shown));
    Ok(reports)
}

async fn list(
    cluster: &Cluster,
    namespace: Option<&str>,
    selector: &str,
) -> Result<Vec<ReportedClaim>, Problem> {
    let api: Api<PlanReport> = match namespace {
        Some(namespace) => Api::namespaced(cluster.client.clone(), namespace),
        None => Api::all(cluster.client.clone()),
    };
    let reports = Cluster::list(&api, ListParams::default().labels(selector)).await;
    let reports = reports.map_err(|error| match error.code() {
        Some(404) => Problem::new(
            "the cluster has no kind PlanReport",
            "ask the platform team to upgrade claimform",
        ),
        _ => error.explain("read plans", &cluster.server),
    })?;
    let mut claims = Vec::new();
    for report in reports {
        let (review_namespace, uid) = (
            report.namespace().unwrap_or_default(),
            report.labels().get(labels::CLAIM_UID).cloned(),
        );
        let mut report = with_visible_text(report.spec).map_err(|error| {
            Problem::new(
                format!("cannot read a PlanReport: {error}"),
                "upgrade claimform",
            )
        })?;
        // A claim that was not planned at all counts as one stage with no name.
        report
            .stages
            .extend(report.not_planned.take().map(|why| StageReport {
                message: Some(why),
                ..StageReport::default()
            }));
        let claim = &report.claim_ref;
        let group = claim.api_version.split('/').next().unwrap_or_default();
        let qualified = format!("{}.{group}", claim.kind.to_lowercase());
        let kind = cluster.kind(&qualified).ok();
        let target = format!(
            "{}/{}",
            kind.map_or(&qualified, |it| &it.spelling),
            claim.name
        );
        let has_namespace = kind.is_none_or(|it| !it.is_cluster_scoped);
        claims.push(ReportedClaim {
            namespace: if has_namespace {
                review_namespace.clone()
            } else {
                String::new()
            },
            review_namespace,
            target,
            uid,
            report,
        });
    }
    claims.sort_by(|one, other| {
        (&one.namespace, &one.target).cmp(&(&other.namespace, &other.target))
    });
    Ok(claims)
}
