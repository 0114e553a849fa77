//! Builds and creates `PlanApproval`s.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, PostParams};
use kube::{Resource, ResourceExt};

use crate::api::{ClaimRecord, ClaimRef, PlanApproval, PlanApprovalSpec};
use crate::base::fault::Problem;
use crate::base::identity::hash;
use crate::cli::claims::{Claim, Cluster};
use crate::cli::print;

const MAX_PREFIX_LENGTH: usize = 46;

/// Who approves, and why.
#[derive(Default)]
pub struct Approver {
    pub name: String,
    pub comment: Option<String>,
}

/// The claim that a plan belongs to.
pub struct Subject<'s> {
    pub namespace: &'s str,
    pub claim: ClaimRef,
    /// It is `None` for a previewed claim, which may not exist yet.
    pub uid: Option<&'s str>,
}

impl<'s> From<&'s Claim> for Subject<'s> {
    fn from(claim: &'s Claim) -> Self {
        Self {
            namespace: &claim.review_namespace,
            claim: match &claim.gone_record {
                Some(record) => ClaimRef {
                    api_version: ClaimRecord::api_version(&()).into(),
                    kind: ClaimRecord::kind(&()).into(),
                    name: record.clone(),
                },
                None => ClaimRef {
                    api_version: claim.api_version.clone(),
                    kind: claim.kind.clone(),
                    name: claim.name.clone(),
                },
            },
            uid: Some(&claim.uid),
        }
    }
}

impl Approver {
    /// Returns the approval of a plan. Its name depends only on the claim, the plan, the preview that
    /// showed it and the approver, so approving twice creates one object. One for a preview comes
    /// with the time at which it expires.
    pub fn approval(
        &self,
        subject: Subject,
        plan: &str,
        preview: Option<(&str, Timestamp)>,
    ) -> PlanApproval {
        let Subject {
            namespace,
            claim,
            uid,
        } = subject;
        let prefix: String = claim.name.chars().take(MAX_PREFIX_LENGTH).collect();
        let scope = uid.or(preview.map(|(id, _)| id)).unwrap_or_default();
        let name = format!(
            "{}-{}",
            prefix.trim_end_matches(['-', '.']),
            hash(&[scope, plan, &self.name])
        );
        // `blockOwnerDeletion` stays unset, since it needs permission to update the claim's finalizers.
        let owner = uid.map(|uid| OwnerReference {
            api_version: claim.api_version.clone(),
            kind: claim.kind.clone(),
            name: claim.name.clone(),
            uid: uid.to_owned(),
            ..OwnerReference::default()
        });
        let spec = PlanApprovalSpec {
            claim_ref: claim,
            plan: plan.to_owned(),
            approver: Some(self.name.clone()),
            comment: self.comment.clone(),
            expires_at: preview.map(|(_, at)| format!("{at:.0}")),
        };
        let mut approval = PlanApproval::new(&name, spec);
        approval.metadata.namespace = Some(namespace.to_owned());
        approval.metadata.owner_references = owner.map(|it| vec![it]);
        approval
    }
}

/// Returns whether two approvals name the same claim, plan and approver. The claim's API version may differ.
pub fn approve_the_same(one: &PlanApproval, other: &PlanApproval) -> bool {
    fn meaning(approval: &PlanApproval) -> [&str; 5] {
        let PlanApprovalSpec {
            claim_ref,
            plan,
            approver,
            ..
        } = &approval.spec;
        let group = claim_ref
            .api_version
            .split_once('/')
            .map_or("", |(group, _)| group);
        [
            group,
            &claim_ref.kind,
            &claim_ref.name,
            plan,
            approver.as_deref().unwrap_or_default(),
        ]
    }
    meaning(one) == meaning(other)
}

fn api(cluster: &Cluster, approval: &PlanApproval) -> Api<PlanApproval> {
    Api::namespaced(
        cluster.client.clone(),
        &approval.namespace().unwrap_or_default(),
    )
}

/// Returns whether this approval exists and has been used. It also returns false if the user may not
/// read approvals.
pub async fn was_used(cluster: &Cluster, wanted: &PlanApproval) -> bool {
    let found = Cluster::request(api(cluster, wanted).get(&wanted.name_any())).await;
    found.is_ok_and(|found| approve_the_same(&found, wanted) && found.is_used())
}

/// Creates the approval unless it exists, and returns a line that says what happened.
pub async fn create(cluster: &Cluster, wanted: &PlanApproval) -> Result<String, Problem> {
    let (id, name, api) = (&wanted.spec.plan, wanted.name_any(), api(cluster, wanted));
    match Cluster::request(api.create(&PostParams::default(), wanted)).await {
        Ok(_) => return Ok(format!("approved plan {id} as planapproval/{name}")),
        Err(error) if error.code() == Some(409) => {}
        Err(error) if error.code() == Some(404) => {
            return Err(Problem::new(
                "the cluster has no kind PlanApproval",
                "ask the platform team to apply the output of `claimform crds`",
            ));
        }
        Err(error) => return Err(error.explain(&format!("approve plan {id}"), &cluster.server)),
    }
    let unusable = |why: &str| {
        let delete = cluster
            .commands
            .within("kubectl delete", &wanted.namespace().unwrap_or_default());
        Problem::new(
            format!("planapproval/{name} exists but {why}, so nothing was approved"),
            format!("remove it and try again: {delete} planapproval/{name}"),
        )
    };
    match Cluster::request(api.get(&name)).await {
        Ok(found) if !approve_the_same(&found, wanted) => Err(unusable("approves something else")),
        Ok(found) if found.is_used() => Ok(format!(
            "plan {id} is already approved, and the approval has been used"
        )),
        Ok(found) if found.expiry().is_some_and(|at| at < Timestamp::now()) => {
            Err(unusable("has expired"))
        }
        Ok(_) => Ok(format!(
            "plan {id} is already approved by planapproval/{name}"
        )),
        Err(error) if error.code() == Some(403) => {
            let warning =
                format!("you may not read planapproval/{name}, so only its name was checked");
            print::to_stderr("warning", &warning);
            Ok(format!(
                "plan {id} is already approved by planapproval/{name}"
            ))
        }
        Err(error) => Err(error.explain(&format!("read planapproval/{name}"), &cluster.server)),
    }
}
