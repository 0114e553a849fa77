//! Decides what may happen, using only what people asked for and what exists in the cloud. It calls
//! none of the product's logic, and reads none of the annotations that the controller writes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::composition::{CompositionModel, Part, stage_of};
use super::engine_steps::inputs_key;
use super::simulation::{PAUSED, POLICY, Simulation};
use crate::lifecycle::Observed;
use crate::lifecycle::tests::engine::{Resource, SavedPlan, decoded, is_deleting, plain_vars};
use crate::objects::{Key, Kind};

pub const CONNECTION_SECRET: &str = "orders-store";

/// What the checks remember about the history so far.
#[derive(Default)]
pub struct Oracle {
    /// The serial number of the plan that each id was first given to.
    pub plan_ids: BTreeMap<String, u64>,
    /// The ids that the claim has shown, oldest first.
    pub offered: Vec<String>,
    /// The serial numbers of the plans that are approved and not yet applied.
    approved: BTreeSet<u64>,
    /// What each `Terraform` object may do, by UID, as of the last write that allowed it to act.
    consents: BTreeMap<String, Consent>,
    /// The stages that have had the policy `Destroy` at some time since the claim last settled.
    /// This is remembered because a dropped stage keeps the rules that it had.
    destroyable: BTreeSet<char>,
    /// The stages that have had no approval rule of their own at some time since then.
    ungated: BTreeSet<char>,
    pub retention_was_asked: bool,
    /// The parts whose object was deleted and is not made again yet, and whether anyone has wanted
    /// to keep each since.
    pub deleted: BTreeMap<Part, bool>,
    /// The parts that were to be retained once their object had been deleted.
    pub retained_late: BTreeSet<Part>,
    /// Each size that the claim has had, in order.
    sizes: Vec<Value>,
    /// The position in `sizes` that each part has reached.
    sizes_reached: BTreeMap<Part, usize>,
}

/// What a `Terraform` object is allowed to destroy. This is decided when the controller writes the
/// object, because a later change by a person may come too late to stop the run.
#[derive(Clone)]
pub struct Consent {
    replacing: Permission,
    removing: Permission,
}

/// Whether a destroy is allowed. The text is the situation that it reaches, or why it is forbidden.
#[derive(Clone, PartialEq)]
enum Permission {
    Given(&'static str),
    IfApproved(&'static str),
    Withheld(&'static str),
}

impl Oracle {
    /// Records the claim's size, and whether it asks to be retained.
    pub fn record_claim(&mut self, claim: &Value) {
        self.retention_was_asked |= claim["metadata"]["annotations"][POLICY].is_string();
        self.sizes.push(claim["spec"]["size"].clone());
    }

    /// Records the deletion policies and approval rules of a Composition's stages.
    pub fn record_composition(&mut self, composition: &CompositionModel) {
        self.retention_was_asked |= composition.retained;
        for stage in &composition.stages {
            if composition.is_retained(stage.name) {
                self.retention_was_asked = true;
            } else {
                self.destroyable.insert(stage.name);
            }
            if stage.gated != Some(true) {
                self.ungated.insert(stage.name);
            }
        }
    }

    /// Forgets the rules of earlier Compositions, once the claim has settled on this one.
    pub fn record_settled(&mut self, composition: &CompositionModel) {
        (self.destroyable, self.ungated) = Default::default();
        self.record_composition(composition);
    }

    /// Records that a person has approved the plan with this id.
    pub fn record_approval(&mut self, id: &str) {
        self.approved.insert(self.plan_ids[id]);
    }

    /// Returns what a `Terraform` object is allowed to destroy.
    pub fn consent_for(&self, object: &Value) -> Consent {
        let given = self
            .consents
            .get(object["metadata"]["uid"].as_str().unwrap());
        given.cloned().unwrap_or(Consent {
            replacing: Permission::Withheld("consent: no write let it act"),
            removing: Permission::Withheld("consent: no write let it act"),
        })
    }
}

/// Returns the part that an object runs, or `None` if it is not a stage's `Terraform` object.
pub fn part_of(object: &Value) -> Option<Part> {
    Some(plain_vars(object)["part"].as_str()?.to_owned())
}

/// Returns whether a `Terraform` object's spec allows the engine to apply or destroy.
fn may_act(object: &Value) -> bool {
    let spec = &object["spec"];
    spec["suspend"] != true
        && if is_deleting(object) {
            spec["destroyResourcesOnDeletion"] == true
        } else {
            spec["approvePlan"] == "auto"
        }
}

impl Simulation {
    /// Returns the variables that a part should have, given what the stage that it reads has built.
    pub fn wanted_vars(&self, part: &str, spec: &Value) -> Value {
        let stage = self.served.stage(stage_of(part)).unwrap();
        let read = self
            .served
            .read_by(stage)
            .and_then(|read| read.parts(spec).pop());
        let below = read.and_then(|part| self.world.engine.cloud.resource(&part));
        let mut vars = json!({
            "part": part,
            "needs": stage.needs.unwrap_or('-'),
            "note": spec["note"],
            "size": stage.sized.then_some(&spec["size"]),
            "password": stage.logs_in.then_some(&self.password),
            "below": below.map(|resource| resource.id.to_string()),
            "token": below.map(Resource::token),
        });
        vars.as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        vars
    }

    /// Describes the first of these parts that is not built with the right variables, if any.
    pub fn unbuilt(&self, parts: &[Part], spec: &Value) -> Option<String> {
        parts.iter().find_map(|part| {
            let built = self
                .world
                .engine
                .cloud
                .resource(part)
                .map_or(&Value::Null, |it| &it.vars);
            let wanted = self.wanted_vars(part, spec);
            (*built != wanted).then(|| format!("{part} is {built}, not {wanted}"))
        })
    }

    /// Returns whether the part should be removed, because the claim is deleted or no longer has
    /// it.
    fn is_leaving(&self, part: &Part) -> bool {
        is_deleting(self.claim()) || !self.served.parts(&self.spec).contains(part)
    }

    /// Returns how many `Terraform` objects run this part.
    pub fn objects_of(&self, part: &Part) -> usize {
        let objects = self.world.objects.values();
        objects
            .filter(|object| part_of(object).as_ref() == Some(part))
            .count()
    }

    /// Returns whether the claim or the Composition forbids destroying this stage.
    fn is_retained(&self, name: char) -> bool {
        let is_declared = self.served.stage(name).is_some() && !self.served.broken;
        self.claim()["metadata"]["annotations"][POLICY].is_string()
            || self.latest.is_retained(name)
            || (is_declared && self.served.is_retained(name))
            || !self.oracle.destroyable.contains(&name)
    }

    /// Records which parts are wanted or retained again after their object was deleted.
    pub fn record_cancelled_deletions(&mut self) {
        for part in self.oracle.deleted.keys().cloned().collect::<Vec<_>>() {
            let is_retained = self.is_retained(stage_of(&part));
            if is_retained {
                self.oracle.retained_late.insert(part.clone());
            }
            if !self.is_leaving(&part) || is_retained {
                self.oracle.deleted.insert(part, true);
            }
        }
    }

    /// Returns whether the part may be destroyed now.
    fn permission_to_remove(&self, part: &Part) -> Permission {
        let (name, annotations) = (stage_of(part), &self.claim()["metadata"]["annotations"]);
        let is_declared = self.served.stage(name).is_some();
        let has_leaving_dependent = self.world.engine.cloud.resources().any(|other| {
            other.vars["needs"] == json!(name)
                && self.is_leaving(&other.part())
                && self.objects_of(&other.part()) > 0
        });
        if !self.is_leaving(part) {
            Permission::Withheld("consent: it is still wanted")
        } else if self.is_retained(name) {
            Permission::Withheld("consent: it is to be retained")
        } else if annotations[PAUSED].is_string() {
            Permission::Withheld("consent: the claim is paused")
        } else if has_leaving_dependent {
            Permission::Withheld("order: a stage that depends on it is not removed yet")
        } else if is_deleting(self.claim()) {
            Permission::Given("a destroy for a deleted claim")
        } else if self.served.broken {
            Permission::Withheld("consent: the Composition is broken")
        } else if self.served.is_gated(name) || !self.oracle.ungated.contains(&name) && !is_declared
        {
            Permission::IfApproved("an approved removal")
        } else {
            Permission::Given("a removal with no gate")
        }
    }

    /// Checks that an apply has created no duplicate, and has destroyed only what `consent` allows.
    pub fn check_apply(&mut self, plan: &SavedPlan, consent: &Consent) {
        let parts: BTreeSet<_> = self
            .world
            .engine
            .cloud
            .resources()
            .map(Resource::part)
            .collect();
        if parts.len() < self.world.engine.cloud.resources().count() {
            self.violation(format!("duplicate: one of {parts:?} has two resources"));
        }
        let Some(before) = plan
            .before
            .as_ref()
            .filter(|_| plan.actions()[0] == "delete")
        else {
            return;
        };
        let part = before.part();
        let permission = match plan.after {
            Value::Null => &consent.removing,
            _ => &consent.replacing,
        };
        match *permission {
            Permission::Given(how) => self.reach(how),
            Permission::IfApproved(how) if self.oracle.approved.remove(&plan.serial) => {
                self.reach(how);
            }
            Permission::IfApproved(_) => self.violation(format!(
                "consent: nobody approved a plan that destroys {part}"
            )),
            Permission::Withheld(why) => self.violation(format!("{why}, yet {part} is destroyed")),
        }
        if plan.after.is_null() && !is_deleting(self.claim()) {
            self.reach(match self.served.stage(stage_of(&part)) {
                None => "a dropped stage",
                Some(_) if part.contains('/') => "a dropped key",
                Some(_) => "a stage switched off",
            });
        }
    }

    /// Checks a write that has just been stored. `view` says which version of the claim the
    /// controller had seen.
    pub fn check_write(&mut self, view: &Observed, key: &Key, before: &Value) {
        let after = self.world.objects.get(key).cloned().unwrap_or_default();
        let generation = |object: &Value| object["metadata"]["generation"].clone();
        match key.kind {
            Kind::Claim if after["status"] != before["status"] => self.check_status(&after),
            Kind::Terraform(_) if !after.is_null() && generation(&after) != generation(before) => {
                self.log(format!(
                    "  {} {}",
                    generation(&after),
                    after["spec"]["approvePlan"]
                ));
                self.milestones += 1;
                self.check_terraform_write(view, before, &after);
            }
            _ => {}
        }
    }

    /// Checks a change to a `Terraform` object for duplicates, outdated inputs and the order of
    /// stages, and records what the object is now allowed to destroy.
    fn check_terraform_write(&mut self, view: &Observed, before: &Value, object: &Value) {
        let (part, vars) = (part_of(object).unwrap(), plain_vars(object));
        if self.objects_of(&part) > 1 {
            self.violation(format!("duplicate: {part} has two objects"));
        }
        if before.is_null() && self.claim().is_null() {
            self.violation(format!(
                "duplicate: {part} is made again for a claim that has gone"
            ));
        }
        if is_deleting(object) {
            self.oracle.deleted.entry(part.clone()).or_default();
        } else {
            self.oracle.deleted.remove(&part);
        }
        if may_act(object) {
            let consent = Consent {
                replacing: if self.served.is_gated(stage_of(&part)) {
                    Permission::IfApproved("an approved replacement")
                } else {
                    Permission::Given("a replacement with no gate")
                },
                removing: self.permission_to_remove(&part),
            };
            let uid = object["metadata"]["uid"].as_str().unwrap();
            self.oracle.consents.insert(uid.to_owned(), consent);
        }
        let has_new_inputs = vars != plain_vars(before) || inputs_key(object) != inputs_key(before);
        if !has_new_inputs || view.claim.metadata.deletion_timestamp.is_some() {
            return;
        }
        if vars["size"].is_number() {
            let reached = self.oracle.sizes_reached.entry(part.clone()).or_default();
            match self.oracle.sizes[*reached..]
                .iter()
                .position(|size| *size == vars["size"])
            {
                Some(further) => *reached += further,
                None => self.violation(format!("consent: {part} goes back to an older size")),
            }
        }
        let spec = &view.claim.data["spec"];
        let needs = self
            .served
            .stage(stage_of(&part))
            .and_then(|stage| stage.needs);
        if let Some(needed) = needs.and_then(|name| self.served.stage(name)) {
            match self.unbuilt(&needed.parts(spec), spec) {
                Some(unbuilt) => {
                    self.violation(format!("order: {part} is given new inputs while {unbuilt}"));
                }
                None if vars["below"] == self.wanted_vars(&part, spec)["below"] => {
                    self.reach("a stage built on another");
                }
                None => self.violation(format!(
                    "order: {part} is given outputs that are out of date"
                )),
            }
        }
    }

    /// Checks that the claim is Ready only if everything is up to date, and records its plans' ids.
    fn check_status(&mut self, claim: &Value) {
        let ready = &claim["status"]["conditions"][0];
        self.log(format!("  {} {}", ready["reason"], ready["message"]));
        let mut shown = self.shown_plans();
        shown.retain(|id| !self.oracle.offered.contains(id));
        self.oracle.offered.extend(shown);
        // A paused claim stays as Ready as it was.
        if ready["status"] == "True"
            && claim["metadata"]["annotations"][PAUSED].is_null()
            && let Some(problem) = self.readiness_problem()
        {
            self.violation(format!("ready: the claim says so while {problem}"));
        }
    }

    /// Returns why the claim should not be Ready: a resource, the connection Secret or the status
    /// is out of date.
    pub fn readiness_problem(&self) -> Option<String> {
        self.unbuilt(&self.served.parts(&self.spec), &self.spec)
            .or_else(|| {
                let resource = self
                    .world
                    .engine
                    .cloud
                    .resource(&self.served.connected()?.name.to_string())?;
                let secret = self
                    .world
                    .objects
                    .get(&Kind::Secret.key("shop", CONNECTION_SECRET));
                let is_current = secret
                    .is_some_and(|it| decoded(&it["data"]["token"]) == resource.token())
                    && self.claim()["status"]["id"] == *resource.id.to_string();
                (!is_current).then(|| "its Secret or status is out of date".to_owned())
            })
    }
}
