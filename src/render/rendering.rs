//! The result of rendering a claim.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::evaluate::Evaluator;
use super::objects::Lookups;
use super::providers::RenderedProviders;
use super::unresolved::Missing;
use crate::api::{DeletionPolicy, JsonMap};
use crate::base::fault::Fault;
use crate::base::identity::split_key;
use crate::blueprint::{Blueprint, Stage, StageCode};
use crate::engine::DesiredStage;

/// Everything that should exist for one claim, as far as that is known yet.
pub struct Rendering<'b> {
    /// The Blueprint that was rendered.
    pub blueprint: &'b Blueprint,
    /// The values of the locals, reads and stages, kept to evaluate rules and previews.
    pub(super) evaluator: Evaluator,
    /// The namespace in which the stages run, or `None` if it could not be rendered.
    pub runner_namespace: Option<String>,
    /// The stages, in the order in which they run. A stage that has `forEach` has one entry for
    /// each key, or a single entry while it has no keys.
    pub stages: Vec<RenderedStage<'b>>,
    /// The fields that the Composition adds to the claim's status.
    pub status: JsonMap,
    /// The connection Secret, or the stages and reads that it waits for. It is `None` if the
    /// Composition has no `connectionSecret`.
    pub connection: Option<Result<Secret, BTreeSet<String>>>,
    /// The objects that were looked up for `reads`.
    pub lookups: Lookups,
    /// Why each read that something waits for cannot be made yet.
    pub missing: BTreeSet<Missing>,
    /// The faults that rendering found. If there is any, nothing in this rendering may be written.
    pub faults: Vec<Fault>,
}

/// One stage of a claim, or one key of a stage that has `forEach`.
pub struct RenderedStage<'b> {
    /// The stage as the Blueprint declares it.
    pub stage: &'b Stage,
    /// The module that it runs.
    pub code: &'b StageCode,
    /// The stage's first name, followed by `/KEY` if it has a key. A rename does not change this.
    pub id: String,
    /// The stage's current name, followed by `/KEY` if it has a key.
    pub name: String,
    /// The name of the engine's object that runs it.
    pub(super) object: String,
    /// The `forEach` item that belongs to its key.
    pub(super) item: Option<Value>,
    /// Its rendered `deletionPolicy`, or `None` if that is not known.
    pub deletion_policy: Option<DeletionPolicy>,
    pub outcome: Outcome,
    /// Its provider configurations, if it was rendered completely. They may hold secrets.
    pub providers: RenderedProviders,
    /// A warning for each attribute of its variables that looks misspelt, and that Terraform would
    /// drop.
    pub dropped_attributes: Vec<Fault>,
}

/// How far a stage could be rendered.
pub enum Outcome {
    /// It should not exist, because its `when` is false or its `forEach` has no items.
    Skipped,
    /// It waits for these stages, by name, and for these reads, as `reads.NAME`.
    Waiting(BTreeSet<String>),
    /// It has a fault, which is in [`Rendering::faults`].
    Faulty,
    /// It was rendered completely.
    Rendered(Box<DesiredStage>),
}

impl<'b> Rendering<'b> {
    /// Returns the entry with exactly this id.
    pub fn stage(&self, id: &str) -> Option<&RenderedStage<'b>> {
        self.stages.iter().find(|rendered| rendered.id == id)
    }

    /// Returns the first entry of the stage that this id belongs to, whatever its key. It finds the
    /// stage even if the id's key has been removed.
    pub fn declared(&self, id: &str) -> Option<&RenderedStage<'b>> {
        let (first_name, _) = split_key(id);
        self.stages
            .iter()
            .find(|rendered| rendered.stage.first_name == first_name)
    }

    /// Returns the deletion policy for this id, or `None` if it is not known.
    ///
    /// A key that has been removed, or is not known yet, gets the policy of its stage, unless that
    /// policy depends on `item` or `key`.
    pub fn deletion_policy(&self, id: &str) -> Option<DeletionPolicy> {
        if let Some(rendered) = self.stage(id) {
            return rendered.deletion_policy;
        }
        let sibling = self.declared(id)?;
        if sibling.stage.deletion_policy.reads_item_or_key() {
            return None;
        }
        sibling.deletion_policy
    }
}

impl RenderedStage<'_> {
    /// Returns its `forEach` key, if it has one.
    pub fn key(&self) -> Option<&str> {
        split_key(&self.id).1
    }

    /// Returns whether this is the placeholder for a stage whose `forEach` has no keys, or whose
    /// keys are not known yet.
    pub fn is_unexpanded(&self) -> bool {
        self.stage.each.is_some() && self.key().is_none()
    }

    /// Returns what the engine should run, if the stage was rendered completely.
    pub fn desired(&self) -> Option<&DesiredStage> {
        match &self.outcome {
            Outcome::Rendered(desired) => Some(desired),
            _ => None,
        }
    }
}
