//! The read-only view of a claim from which one step decides.

use std::cell::{OnceCell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::live_read::Dependencies;
use super::mask::Mask;
use super::observed::{Entries, Observed};
use super::secrets;
use crate::api::{
    ClaimImport, ClaimStatus, Composition, Engine, JsonMap, PlanApproval, Reason, StageStatus,
    Standing, labels,
};
use crate::base::identity::split_key;
use crate::blueprint::Blueprint;
use crate::catalog::Selection;
use crate::engine::{DesiredStage, Owner, SecretRole, Source, Terraform, decode_outputs};
use crate::objects::{Health, Key, Kind, Readiness};
use crate::plan::{Details, Plan};
use crate::render::{Adopted, Outputs, Reference, Rendering, Subject, render};

/// How long an object may show no change before the claim reports `NoProgress`.
const NO_PROGRESS_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// Objects that are not ours are not watched, so a change to one is found by looking again.
const RECHECK: Duration = Duration::from_secs(15);

/// What is known of one claim at one time.
///
/// Its methods note each object that they return and each deadline that they are asked about. No
/// decision can read those notes. The step uses them to know what to read live, and when to look
/// at the claim again.
pub struct Snapshot<'s> {
    pub observed: &'s Observed,
    pub owner: Owner,
    pub now: Timestamp,
    mask: OnceCell<Mask>,
    status: OnceCell<ClaimStatus>,
    used: RefCell<Dependencies>,
}

impl<'s> Snapshot<'s> {
    /// Starts a step at this time.
    pub fn new(observed: &'s Observed, now: Timestamp) -> Self {
        let owner = Owner {
            identity: observed.identity.clone(),
            composition: observed.composition().unwrap_or_default().to_owned(),
        };
        Self {
            observed,
            owner,
            now,
            mask: OnceCell::new(),
            status: OnceCell::new(),
            used: RefCell::default(),
        }
    }

    /// Ends the step, and returns what it used.
    pub fn into_dependencies(self) -> Dependencies {
        let (observed, is_restored) = (self.observed, self.is_restored());
        // A claim with our finalizer and no record in use may be an old copy of one that has gone.
        let may_have_gone = observed.standing() != Some(Standing::Claimed)
            && labels::has_finalizer(&observed.claim.metadata, labels::FINALIZER);
        let may_lag = may_have_gone
            || observed.is_deleted()
            || is_restored
            || observed.last_write_error.is_some()
            // A `match` reads the namespace's labels, and the claim keeps its choice for life.
            || matches!(observed.selection, Selection::Matched | Selection::Refused(_));
        let mut used = self.used.into_inner();
        used.may_lag |= may_lag;
        used.is_settled = !is_restored
            && matches!(
                observed.standing(),
                Some(Standing::Claimed | Standing::Deleting)
            );
        used
    }

    fn note(&self, key: &Key) {
        self.used.borrow_mut().keys.insert(key.clone());
    }

    /// Makes the step read this object from the API server and decide again, unless it has been read.
    pub fn read_now(&self, key: &Key) {
        if !self.observed.live.keys.contains(key) {
            self.used.borrow_mut().missing.insert(key.clone());
        }
    }

    fn expire_in(&self, delay: Duration) {
        let expires_in = &mut self.used.borrow_mut().expires_in;
        *expires_in = Some(expires_in.map_or(delay, |earlier| earlier.min(delay)));
    }

    /// Returns the `Terraform` object with this key, whoever owns it.
    pub fn terraform(&self, key: &Key) -> Option<&'s Arc<Terraform>> {
        self.note(key);
        self.observed.terraforms.get(key)
    }

    /// Returns the `Terraform` object with this key, if it is this claim's.
    pub fn own_terraform(&self, key: &Key) -> Option<&'s Arc<Terraform>> {
        self.terraform(key).filter(|it| self.owner.owns(&it.meta))
    }

    /// Returns an object of the claim's that has this key's name and is another engine's. A restore can
    /// bring one back, and it works on the same state. Only one that the caches have is found.
    pub fn namesake(&self, key: &Key) -> Option<&'s Arc<Terraform>> {
        let mut others = Engine::ALL
            .iter()
            .map(|it| Kind::Terraform(*it))
            .filter(|it| *it != key.kind);
        others.find_map(|kind| {
            let other = kind.key(&key.namespace, &key.name);
            self.observed
                .terraforms
                .get(&other)
                .and_then(|_| self.own_terraform(&other))
        })
    }

    /// Returns the source with this key.
    pub fn source(&self, key: &Key) -> Option<&'s Source> {
        self.note(key);
        self.observed.sources.get(key).map(AsRef::as_ref)
    }

    /// Returns the Secret with this key. The caches hold only Secrets that have our labels.
    pub fn secret(&self, key: &Key) -> Option<&'s Secret> {
        self.note(key);
        self.observed.secrets.get(key).map(AsRef::as_ref)
    }

    /// Returns a Secret that lacks our labels. The step reads it live and decides again.
    pub fn unwatched_secret(&self, key: &Key) -> Option<&'s Secret> {
        self.read_now(key);
        self.secret(key)
    }

    /// Returns the entries of an object that a runner needs, if it exists. If that has not been
    /// looked up yet, the step does so and decides again.
    pub fn prerequisite(&self, key: &Key) -> Option<&'s Entries> {
        self.used.borrow_mut().prerequisites.insert(key.clone());
        self.observed.prerequisites.get(key)?.as_deref()
    }

    /// Makes the step read these objects live before it writes anything.
    pub fn confirm(&self, keys: impl IntoIterator<Item = Key>) {
        let mut used = self.used.borrow_mut();
        used.to_confirm.extend(keys);
        used.may_lag = true;
    }

    /// Returns whether an earlier step has done the thing with this id. If not, this one must: once its
    /// writes are made, it counts as done for as long as steps go on asking.
    pub fn is_done(&self, id: String) -> bool {
        let is_done = self.observed.published.contains(&id);
        self.used.borrow_mut().done.push(id);
        is_done
    }

    /// Returns whether the object's drift check is to start now. If not, the claim waits for its turn.
    pub fn starts_drift_check(&self, terraform: &Terraform) -> bool {
        let Some(due) = terraform.check_due_at() else {
            return false;
        };
        let has_turn = self.observed.drift_turn >= Some(due);
        if !has_turn {
            let next = &mut self.used.borrow_mut().check_due_at;
            *next = Some(next.map_or(due, |earlier| earlier.min(due)));
        }
        has_turn
    }

    /// Requeues the claim, which waits for a change to an object that is not watched.
    pub fn look_again_soon(&self) {
        self.expire_in(RECHECK);
    }

    /// Returns the claim's Secrets with this role. Anyone can put our labels on a Secret of their
    /// own, so the namespace must match as well.
    pub fn own_secrets(&self, namespace: &str, role: SecretRole) -> Vec<&'s Secret> {
        let ours = self.observed.secrets.iter().filter(|(key, secret)| {
            key.namespace == namespace
                && role.is_on(&secret.metadata)
                && self.owner.owns(&secret.metadata)
        });
        ours.filter_map(|(key, _)| self.secret(key)).collect()
    }

    /// Returns the unused approvals that `covers` accepts.
    pub fn approvals(&self, covers: impl Fn(&PlanApproval) -> bool) -> Vec<&'s PlanApproval> {
        let mut found = Vec::new();
        for (key, approval) in &self.observed.approvals {
            let is_deleted = approval.metadata.deletion_timestamp.is_some();
            if !approval.is_used() && !is_deleted && covers(approval) {
                self.note(key);
                found.push(&**approval);
            }
        }
        found
    }

    /// Returns the imports that are still to be carried out.
    pub fn open_imports(&self) -> Vec<&'s ClaimImport> {
        let all = self.observed.imports.iter();
        let open = all.filter(|(_, import)| import.is_open());
        open.inspect(|(key, _)| self.note(key))
            .map(|(_, import)| &**import)
            .collect()
    }

    /// Makes the live read look for imports that the cache does not have yet.
    pub fn look_for_imports(&self) {
        self.note(&Kind::ClaimImport.key("", ""));
    }

    /// Returns the values of the object's plan. If this reconcile has not read them yet, the step
    /// does so and decides again. There are none if the plan has been replaced meanwhile.
    pub fn plan_details(&self, terraform: &Terraform, plan: &Plan) -> Option<&'s Details> {
        let details = self.observed.plan_details.get(&plan.id);
        if details.is_none() {
            self.read_now(&terraform.key());
            self.read_now(&Kind::PlanDetails(terraform.engine).key_of(&terraform.meta));
        }
        details.map(AsRef::as_ref)
    }

    /// Returns the object's last plan. If that has not been read yet, the step reads it and
    /// decides again.
    pub fn plan<'t>(&self, terraform: &'t Terraform) -> Option<&'t Plan> {
        self.note(&terraform.key());
        let plan = terraform.plan.get().map(AsRef::as_ref);
        if plan.is_none() {
            // The object comes first, so that the plan is not taken for that of an old view.
            self.read_now(&terraform.key());
            let key = Kind::Plan(terraform.engine).key_of(&terraform.meta);
            self.used.borrow_mut().missing.insert(key);
        }
        plan
    }

    /// Returns the Composition as it is now, which may be too new or too faulty to be served. It
    /// is known after the live read that precedes any write of a step that asks for it.
    pub fn live_composition(&self) -> Option<&'s Composition> {
        self.used.borrow_mut().may_lag = true;
        // It may read the namespace, even if the claim's revision does not.
        self.note(&Kind::Namespace.key("", &self.owner.identity.claim().namespace));
        if !self.owner.composition.is_empty() {
            self.note(&Kind::Composition.key("", &self.owner.composition));
        }
        self.observed.live.composition.as_deref()
    }

    /// Returns the outputs of an object that has applied its present inputs.
    pub fn outputs(&self, terraform: &Terraform) -> Option<JsonMap> {
        self.read_outputs(terraform, terraform.applied_outputs()?)
    }

    /// Returns the outputs of the object's state as it is, even if a plan to change it waits.
    pub fn last_outputs(&self, terraform: &Terraform) -> Option<JsonMap> {
        let written = terraform.run_state.has_outputs();
        self.read_outputs(terraform, terraform.applied_outputs().or(written)?)
    }

    fn read_outputs(&self, terraform: &Terraform, has_outputs: bool) -> Option<JsonMap> {
        let key = has_outputs.then(|| terraform.outputs_key());
        let outputs = match &key {
            Some(key) => self.secret(key).map(decode_outputs),
            None => Some(JsonMap::new()),
        };
        // Outputs arrive through another watch than the status that says that they were written.
        if outputs.is_none() || !terraform.is_confirmed() {
            self.confirm(key.into_iter().chain([terraform.key()]));
        }
        outputs
    }

    /// Renders the claim. `outputs_of` is asked about each stage in order, and the stages that
    /// read one wait until it gives outputs.
    pub fn render(
        &self,
        blueprint: &'s Blueprint,
        adoptions: Vec<Adopted>,
        mut outputs_of: impl FnMut(&DesiredStage) -> Option<JsonMap>,
    ) -> Rendering<'s> {
        let observed = self.observed;
        let subject = Subject {
            adoptions,
            ..observed.subject()
        };
        let find = |reference: &Reference| observed.find(reference);
        let outputs = Outputs::Observed(&mut outputs_of);
        let rendering = render(blueprint, &subject, &find, outputs);
        let mut used = self.used.borrow_mut();
        used.references.extend(rendering.lookups.keys().cloned());
        // A namespace or an object that the cache has not seen yet looks like one that has gone,
        // and the defaults that replace it could choose another account or policy.
        used.may_lag |= observed.namespace.is_none() || !rendering.lookups.is_empty();
        rendering
    }

    /// Returns whether `limit` has passed since `start`. If not, the claim is requeued for then.
    pub fn has_elapsed(&self, start: Timestamp, limit: SignedDuration) -> bool {
        let left = limit - self.now.duration_since(start);
        if left.is_positive() {
            self.expire_in(left.unsigned_abs());
        }
        !left.is_positive()
    }

    /// Returns the time of an object's last change, if that is too long ago.
    pub fn stuck_since(&self, changed_at: Option<Timestamp>) -> Option<Timestamp> {
        changed_at.filter(|since| self.has_elapsed(*since, NO_PROGRESS_AFTER))
    }

    /// Returns the stall for an object that has the name that we need and is not ours.
    pub fn conflict(&self, key: &Key) -> Readiness {
        self.look_again_soon();
        let message = format!(
            "{key} exists and was not made for this claim, so it is left as it is; remove or \
             rename it"
        );
        Health::Stalled.because(Reason::Conflict, message)
    }

    /// Returns what the claim shows while its last write stands refused.
    pub fn refusal(&self) -> Option<Readiness> {
        let refusal = self.observed.refusal()?;
        let health = if refusal.lasting {
            Health::Stalled
        } else {
            Health::Failing
        };
        Some(health.because(Reason::WriteRefused, self.mask().apply(&refusal.message)))
    }

    /// Returns what the claim shows while it is paused.
    pub fn pause(&self) -> Option<Readiness> {
        labels::is_paused(&self.observed.claim.metadata).then(|| {
            let annotation = labels::PAUSED;
            let message = format!("nothing runs until the annotation {annotation} is removed");
            Health::Working.because(Reason::Paused, message)
        })
    }

    /// Returns whether the claim has come back from a backup, in which case the UID that we noted
    /// on it is not its own. A copy under another name, or in another cluster, is a new claim.
    pub fn is_restored(&self) -> bool {
        let own = self.observed.claim.metadata.uid.as_deref();
        self.noted_uid_and_id()
            .is_some_and(|(uid, _)| Some(uid) != own)
    }

    /// Returns the UID and the id that we noted on a claim of this name.
    pub fn noted_uid_and_id(&self) -> Option<(&'s str, &'s str)> {
        let note = labels::annotation(&self.observed.claim.metadata, labels::HELD_AS)?;
        let (key_hash, rest) = note.split_once('/')?;
        let noted = rest.split_once('/').unwrap_or((rest, key_hash));
        (key_hash == self.owner.identity.key_hash()).then_some(noted)
    }

    /// Returns whether neither this object nor any before it can have changed anything.
    pub fn never_applied(&self, terraform: &Terraform) -> bool {
        let first_run_of = labels::annotation(&terraform.meta, labels::FIRST_RUN_OF);
        terraform.never_planned
            && first_run_of.is_some()
            && first_run_of == self.observed.claim.metadata.uid.as_deref()
    }

    /// Returns the mask of the claim's secrets. It is built once, however many stages need it.
    pub fn mask(&self) -> &Mask {
        self.mask.get_or_init(|| secrets::mask_for(self.observed))
    }

    /// Returns the status that we last wrote, as it is stored. For another team's kind, and
    /// for a claim that has gone, it is stored in the record.
    pub fn stored_status(&self) -> &'s Value {
        if self.observed.has_status_in_record() {
            self.record_status()
        } else {
            &self.observed.claim.data["status"]
        }
    }

    /// Returns the claim's status in its record, which is null if none is kept there.
    pub fn record_status(&self) -> &'s Value {
        let status = self
            .observed
            .record
            .as_ref()
            .and_then(|it| it.status.as_ref());
        status.map_or(&Value::Null, |status| &status.claim)
    }

    /// Returns that status, parsed. What someone has broken counts as empty, and is replaced. A
    /// broken `claimform` field is dropped alone, so that the conditions keep their times.
    pub fn status(&self) -> &ClaimStatus {
        self.status.get_or_init(|| {
            let without_details = |_| {
                let mut rest = self
                    .stored_status()
                    .as_object()
                    .cloned()
                    .unwrap_or_default();
                rest.remove("claimform");
                ClaimStatus::deserialize(rest)
            };
            let parsed = ClaimStatus::deserialize(self.stored_status());
            parsed.or_else(without_details).unwrap_or_default()
        })
    }

    /// Returns what that status says of the stage with this name and key.
    pub fn shown_stage(&self, name: &str) -> Option<&StageStatus> {
        let mut stages = self.status().claimform.stages.iter().flatten();
        stages.find(|it| (it.name.as_str(), it.key.as_deref()) == split_key(name))
    }

    /// Returns the `claimform` command with this verb for the claim, to be pasted into a shell. It
    /// names the group, because another group may have a kind of the same name.
    pub fn cli_command(&self, verb: &str) -> String {
        let claim = self.owner.identity.claim();
        let target = format!(
            "{}.{}/{}",
            claim.kind.to_lowercase(),
            claim.group,
            claim.name
        );
        match claim.namespace.as_str() {
            "" => format!("claimform {verb} {target}"),
            namespace => format!("claimform {verb} -n {namespace} {target}"),
        }
    }
}
