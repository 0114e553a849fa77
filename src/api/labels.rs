//! The labels, annotations and finalizer that we read and write.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::base::identity::{ClaimKey, Identity};

/// Label on every object that is rendered for a claim. Its value is the claim's `id`.
pub const CLAIM_ID: &str = "claimform.dev/claim-id";
/// Label on a `RunLog`, and on the `PlanReport` of a live plan: its claim's UID, by which the CLI
/// finds it.
pub const CLAIM_UID: &str = "claimform.dev/claim-uid";
/// Label on the `PlanReport` of a previewed claim: the preview's id.
pub const PREVIEW: &str = "claimform.dev/preview";
/// Label that names the Composition, on a claim's CRD and on every object rendered for a claim.
pub const COMPOSITION: &str = "claimform.dev/composition";
/// Label that names the stage, on its `Terraform` object and Secrets.
pub const STAGE: &str = "claimform.dev/stage";
/// Label that says what a Secret is for: `inputs`, `outputs`, `log` or `connection`.
pub const ROLE: &str = "claimform.dev/role";
/// Label on an `OCIRepository`: the name that it was given for its package and digest.
pub const SOURCE: &str = "claimform.dev/source";

/// Label that lets claims read a ConfigMap or Secret, if it is `true`.
pub const READABLE: &str = "claimform.dev/readable";

/// Annotation on a stage's `Terraform` object and Secrets: its `forEach` key, which may not fit a
/// label.
pub const KEY: &str = "claimform.dev/key";
/// Annotation on all that is rendered for a claim: `KIND.GROUP/NAMESPACE/NAME`.
pub const CLAIM: &str = "claimform.dev/claim";
/// Annotation on an `OCIRepository`: its package's name, which may be too long for a label.
pub const PACKAGE: &str = "claimform.dev/package";
/// Annotation on the objects that the controller keeps up to date. It records what the controller
/// last wrote, and when.
pub const WRITTEN: &str = "claimform.dev/written";
/// Annotation on a `Terraform` object made for a state that nothing had used: its claim's UID.
pub const FIRST_RUN_OF: &str = "claimform.dev/first-run-of";

/// Annotation on a `Terraform` object that records the results of its plans.
pub const RUNS: &str = "claimform.dev/runs";
/// Annotation on a `Terraform` object that gives the time between its drift checks.
pub const INTERVAL: &str = "claimform.dev/interval";
/// On an object of terraform-operator: what its tasks may do. They can read it, and not write it.
pub const ORDER: &str = "claimform.dev/order";
/// On an object of terraform-operator: a copy of the last report of its tasks.
pub const REPORT: &str = "claimform.dev/report";

/// Annotation that is added with a claim's finalizer. Its value is a hash of the claim's key and its
/// UID, so a claim that was restored from a backup can be recognised by its different UID. The id follows if
/// that is not the hash.
pub const HELD_AS: &str = "claimform.dev/held-as";

/// Annotation that the claim's author may set to `true` to pause the claim.
pub const PAUSED: &str = "claimform.dev/paused";
/// Annotation that `claimform replace` sets on a claim: a [`super::Replacement`], as JSON.
pub const REPLACE: &str = "claimform.dev/replace";
/// Flux's annotation that requests a run. Each new value requests another.
pub const REQUESTED_AT: &str = "reconcile.fluxcd.io/requestedAt";
/// Annotation that the platform team sets on a hand-written `Terraform` object, so that a claim
/// adopts it. Its value is `KIND.GROUP/NAMESPACE/NAME/STAGE[/KEY]`.
pub const ADOPT: &str = "claimform.dev/adopt";
/// Annotation that the platform team sets on a record to confirm that a state has moved. The
/// controller removes it after acting on it.
pub const STATE_MOVED: &str = "claimform.dev/state-moved";
/// Annotation that `claimform unlock` sets on a record: the id of a state lock to release. It is
/// removed once it is acted on.
pub const UNLOCK: &str = "claimform.dev/unlock";
/// Annotation that the claim's author may set to `Retain` or `Approve`, to make a deletion more
/// careful. On the record of a claim that has gone, it is the platform team's choice of the two.
pub const DELETION_POLICY: &str = "claimform.dev/deletion-policy";
/// Annotation or label that makes the API server refuse to delete a claim.
pub const PROTECTED: &str = "claimform.dev/protected";
/// Annotation with which a claim consents to be taken over by the one at `NAMESPACE/NAME` or `NAME`.
pub const MOVED_TO: &str = "claimform.dev/moved-to";
/// Annotation with which a new claim asks to take over the one at `NAMESPACE/NAME` or `NAME`.
pub const MOVED_FROM: &str = "claimform.dev/moved-from";
/// Annotation that gives a new claim an id of its own, so that it can have the name of one that
/// was moved away.
pub const ID_SUFFIX: &str = "claimform.dev/id-suffix";
/// Annotation that the platform team sets to `true` on a Composition, to allow a schema change that
/// could break existing claims.
pub const ALLOW_BREAKING_CHANGES: &str = "claimform.dev/allow-breaking-changes";

/// Annotation that the platform team sets on a runner namespace: the name of the namespace in which
/// its stages are previewed.
pub const PREVIEW_NAMESPACE: &str = "claimform.dev/preview-namespace";

/// Annotation in which `kubectl apply` keeps a copy of the whole object.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Finalizer that keeps a claim, Composition or package until what depends on it is gone.
pub const FINALIZER: &str = "claimform.dev/finalizer";

/// Returns whether a deployment tool adds this label or annotation to a manifest by itself.
pub fn is_added_by_a_tool(key: &str) -> bool {
    const PARTS: [&str; 6] = [
        "app.kubernetes.io/instance",
        "app.kubernetes.io/managed-by",
        "argocd.argoproj.io/",
        "helm.sh/",
        "kubectl.kubernetes.io/",
        "toolkit.fluxcd.io/",
    ];
    PARTS.iter().any(|it| key.contains(it))
}

/// Returns whether Helm, Flux or Argo CD has applied the object, and so would undo a change to it.
pub fn is_deployed_by_a_tool(meta: &ObjectMeta) -> bool {
    let mut keys = meta
        .labels
        .iter()
        .chain(&meta.annotations)
        .flat_map(|it| it.keys());
    keys.any(|key| key != LAST_APPLIED && is_added_by_a_tool(key))
}

/// Returns the value of one of the object's labels.
pub fn label<'m>(meta: &'m ObjectMeta, key: &str) -> Option<&'m str> {
    meta.labels.as_ref()?.get(key).map(String::as_str)
}

/// Returns the value of one of the object's annotations.
pub fn annotation<'m>(meta: &'m ObjectMeta, key: &str) -> Option<&'m str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

/// Returns whether a switch is on. Any value but `false` counts, since whoever wrote `True` or `yes`
/// meant that.
fn is_on(value: Option<&str>) -> bool {
    value.is_some_and(|it| !it.eq_ignore_ascii_case("false"))
}

/// Returns whether a claim is paused.
pub fn is_paused(claim: &ObjectMeta) -> bool {
    is_on(annotation(claim, PAUSED))
}

/// Returns whether a claim is protected from deletion.
pub fn is_protected(claim: &ObjectMeta) -> bool {
    is_on(annotation(claim, PROTECTED)) || is_on(label(claim, PROTECTED))
}

/// Returns the identity of a claim that has no record.
pub fn new_identity(cluster: &str, key: ClaimKey, claim: &ObjectMeta) -> Identity {
    let identity = Identity::new(cluster, key);
    match annotation(claim, ID_SUFFIX) {
        Some(suffix) => identity.with_suffix(suffix),
        None => identity,
    }
}

/// Returns whether the object has this finalizer.
pub fn has_finalizer(meta: &ObjectMeta, finalizer: &str) -> bool {
    meta.finalizers
        .iter()
        .flatten()
        .any(|held| held == finalizer)
}

/// Returns the object's finalizers, with `finalizer` added if `present` is true and removed if not.
pub fn finalizers_with(meta: &ObjectMeta, finalizer: &str, present: bool) -> Vec<String> {
    let others = meta
        .finalizers
        .iter()
        .flatten()
        .filter(|held| *held != finalizer);
    others
        .cloned()
        .chain(present.then(|| finalizer.to_owned()))
        .collect()
}
