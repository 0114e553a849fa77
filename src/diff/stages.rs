//! Compares the stages in two renderings of one claim.

use std::collections::BTreeSet;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::change::{Action, Change};
use super::fields::{changed_fields, value_of};
use crate::api::{
    Adoption, Composition, DeletionPolicy, Engine, JsonMap, PackedMap, RecordedStage, labels,
};
use crate::base::identity::{are_siblings, split_key};
use crate::engine::StateLocation;
use crate::lifecycle::mistaken_identity;
use crate::render::{
    Known, Outcome, Preview, RenderedStage, Rendering, Subject, policy_without_compiling,
};

/// A change to one of these fields leaves the stage's outputs as they are.
const FIELDS_THAT_START_NO_RUN: [&str; 4] =
    ["name", "deletionPolicy", "autoApprove", "package.revoked"];

/// What a claim's proposed rendering is compared with.
pub struct StageComparison<'s> {
    /// The rendering today. It is `None` for a new claim, or one whose revision no longer compiles.
    pub before: Option<&'s Rendering<'s>>,
    pub recorded: &'s [RecordedStage],
    /// The proposed Composition.
    pub composition: &'s Composition,
    /// The claim as it would be.
    pub subject: &'s Subject<'s>,
}

impl StageComparison<'_> {
    /// Returns the changes, and the names of the stages that would run again. `rerun` names those
    /// that are known to run again, whose outputs `after` lacks.
    pub fn compare(
        &self,
        after: &Rendering,
        rerun: &BTreeSet<String>,
    ) -> (Vec<Change>, BTreeSet<String>) {
        let mut changes = Vec::new();
        let mut running = BTreeSet::new();
        let removals = self.removals(after);
        // A stage that loses a key need not run again, but a field that reads all its keys changes.
        let mut rerun = rerun.clone();
        for name in removals.iter().filter_map(|it| it.stage.as_deref()) {
            rerun.insert(split_key(name).0.to_owned());
        }
        for stage in after.stages.iter().filter(|stage| exists(stage)) {
            let found = self.stage(after, stage, &rerun);
            let starts_no_run =
                |it: &Change| FIELDS_THAT_START_NO_RUN.contains(&it.field.as_deref().unwrap_or(""));
            if !found.iter().all(starts_no_run) {
                running.insert(stage.stage.name.clone());
            }
            changes.extend(found.into_iter().map(|change| change.in_stage(&stage.name)));
        }
        changes.extend(removals);
        let old_secret = self
            .before
            .map(Rendering::preview_connection)
            .unwrap_or_default();
        let new_secret = after.preview_connection();
        let is_data = |field: &str| field.starts_with("connectionSecret.data.");
        changes.extend(changed_fields(&old_secret, &new_secret, &rerun, is_data));

        // After a stall or a fault the controller writes nothing, so those replace all the changes.
        let stall = after.stages.iter().find_map(|stage| {
            let why = mistaken_identity(self.recorded, after, stage)?;
            Some(Change::because(Action::Move, format!("stalls, as {why}")).in_stage(&stage.name))
        });
        if let Some(stall) = stall {
            changes = vec![stall];
        }
        if !after.faults.is_empty() {
            let known = self.before.map_or(&[][..], |before| &before.faults);
            changes.clear();
            if after.faults != known {
                for fault in &after.faults {
                    let change = Change::because(Action::Fail, fault.problem.to_string());
                    changes.push(change.at(&fault.path.to_string()));
                }
            }
        }
        (changes, running)
    }

    /// Returns the changes to one stage or key that exists in the proposed rendering.
    fn stage(
        &self,
        after: &Rendering,
        stage: &RenderedStage,
        rerun: &BTreeSet<String>,
    ) -> Vec<Change> {
        let recorded = self.record_of(&stage.id);
        let new = compared_fields(after, stage, recorded);
        // A stage whose keys are not known has no key in its id. If that is so on only one side,
        // the stage is looked up by its name.
        let earlier = self.before.and_then(|before| {
            let same = before.stage(&stage.id).filter(|same| exists(same));
            let awaited = before
                .declared(&stage.id)
                .filter(|it| it.stage.each.is_some() && exists(it));
            Some((before, same.or(awaited.filter(|_| stage.is_unexpanded()))?))
        });
        let Some((before, earlier)) = earlier else {
            let code = format!(
                "{} of {}",
                stage.code.directory,
                stage.code.package.name_any()
            );
            let added = match recorded {
                Some(_) => {
                    Change::because(Action::Unknown, "what it runs today cannot be rendered")
                }
                None => Change::because(Action::Add, format!("runs the module {code}")),
            };
            let mut conditions = new;
            conditions.retain(|field, _| ["when", "forEach"].contains(&field.as_str()));
            let conditions = changed_fields(&Preview::new(), &conditions, rerun, |_| false);
            return [added].into_iter().chain(conditions).collect();
        };
        let mut old = compared_fields(before, earlier, recorded);
        // If all the settings, or the whole stage, are not known, their parts cannot be compared.
        if new.contains_key("terraform") {
            old.retain(|field, _| !field.starts_with("terraform."));
        }
        if stage.is_unexpanded() {
            old.retain(|field, _| new.contains_key(field));
        }
        let mut changes = changed_fields(&old, &new, rerun, |field| {
            [earlier.stage, stage.stage].iter().any(|stage| {
                let is_in = |prefix, names: &BTreeSet<String>| {
                    field
                        .strip_prefix(prefix)
                        .is_some_and(|name| names.contains(name))
                };
                is_in("vars.", &stage.sensitive_vars)
                    || is_in("files.", &stage.sensitive_files)
                    || stage.provider_arguments().any(|(name, argument)| {
                        argument.sensitive && field.strip_prefix("providers.") == Some(&name)
                    })
            })
        });
        let may_be_removed = changes.iter().any(|it| {
            it.action == Action::Unknown && matches!(it.field.as_deref(), Some("when" | "forEach"))
        });
        let mut instances = self.recorded.iter().filter(|it| {
            it.departure.is_none()
                && (it.name == stage.id
                    || stage.is_unexpanded() && are_siblings(&it.name, &stage.id))
        });
        if may_be_removed && instances.any(|it| self.is_destroyed(it, after)) {
            let detail = "may be removed, or lose keys, and those resources DESTROYED";
            changes.push(Change::because(Action::MayDestroy, detail));
        }
        // The caller's defaults may differ from the controller's, so a move is judged between the
        // two renderings. The record says only whether a state exists, and whether the new
        // location is the recorded one again.
        if let Some(recorded) = recorded.filter(|it| it.may_have_applied && !it.may_move)
            && let Some((from, to)) = location(&old).zip(location(&new))
            && to
                .difference(recorded.engine, &recorded.namespace, &recorded.state)
                .is_some()
            && let Some(field) = to.difference(from.engine, from.namespace, &from.state.0)
        {
            let detail = match field {
                "engine" => {
                    "its `engine` changes, so it stalls until the move is accepted".to_owned()
                }
                _ => format!(
                    "its `{field}` would part it from its state, so it stalls until that is moved"
                ),
            };
            changes.push(Change::because(Action::Move, detail));
        }
        changes
    }

    fn record_of(&self, id: &str) -> Option<&RecordedStage> {
        self.recorded
            .iter()
            .find(|stage| stage.name == id && stage.departure.is_none())
    }

    /// Returns a change for each stage or key that exists today and would not exist afterwards.
    fn removals(&self, after: &Rendering) -> Vec<Change> {
        let mut changes = Vec::new();
        for stage in self.recorded.iter().filter(|it| it.departure.is_none()) {
            let stays_today = self.before.is_none_or(|it| may_stay(it, &stage.name));
            if !stays_today || may_stay(after, &stage.name) {
                continue;
            }
            let change = if self.is_destroyed(stage, after) {
                Change::because(
                    Action::Destroy,
                    "is removed, and its resources are DESTROYED",
                )
            } else {
                Change::because(Action::Retain, "is removed, and its resources are retained")
            };
            changes.push(change.in_stage(stage.shown_name()));
        }
        for stage in self.before.iter().flat_map(|before| &before.stages) {
            let mut recorded = self.recorded.iter();
            let is_made =
                recorded.any(|it| split_key(&it.name).0 == stage.id || it.name == stage.id);
            if exists(stage) && !is_made && !may_stay(after, &stage.id) {
                let change = Change::because(Action::Remove, "is removed before it was made");
                changes.push(change.in_stage(&stage.name));
            }
        }
        changes
    }

    /// Returns whether removing the stage would destroy its resources. As in the controller, any
    /// one reason to retain them wins.
    fn is_destroyed(&self, stage: &RecordedStage, after: &Rendering) -> bool {
        let spec = &self.composition.spec;
        let declared = spec
            .stages
            .iter()
            .find(|it| it.first_name() == split_key(&stage.name).0);
        let own = declared.and_then(|declared| declared.deletion_policy.as_ref());
        let policies = [
            // The controller records a policy that it can render before the stage leaves.
            after
                .deletion_policy(&stage.name)
                .or(Some(stage.deletion_policy)),
            policy_without_compiling(
                own.unwrap_or(&spec.deletion_policy),
                &spec.claim,
                self.subject,
            ),
        ];
        let annotation = labels::annotation(&self.subject.claim.metadata, labels::DELETION_POLICY);
        !(policies.contains(&Some(DeletionPolicy::Retain))
            || annotation == Some("Retain")
            || stage.observe_only
            || declared.is_some_and(|declared| declared.observe_only)
            || stage.state_lost
            || stage.unreviewed.is_some()
            || stage.adoption == Some(Adoption::Unreviewed))
    }
}

/// Returns whether a stage's state is rendered somewhere other than where its record says.
pub fn differs_from_record(rendering: &Rendering, recorded: &[RecordedStage]) -> bool {
    let mut current = recorded.iter().filter(|it| it.departure.is_none());
    current.any(|recorded| {
        let desired = rendering
            .stage(&recorded.name)
            .and_then(RenderedStage::desired);
        desired.is_some_and(|it| {
            it.engine != recorded.engine
                || it.namespace != recorded.namespace
                || it.state().0 != recorded.state
        })
    })
}

/// Returns whether the rendering has the stage or key, or may have it once its keys are known.
fn may_stay(rendering: &Rendering, id: &str) -> bool {
    let awaits_keys = |it: &RenderedStage| it.is_unexpanded() && exists(it);
    rendering.stage(id).is_some_and(exists) || rendering.declared(id).is_some_and(awaits_keys)
}

fn exists(stage: &RenderedStage) -> bool {
    !matches!(stage.outcome, Outcome::Skipped)
}

/// Returns every field of a stage that is compared.
fn compared_fields(
    rendering: &Rendering,
    rendered: &RenderedStage,
    recorded: Option<&RecordedStage>,
) -> Preview {
    let (stage, package) = (rendered.stage, &rendered.code.package);
    let rule = stage.gate.rule().map(|rule| rule.expression.source());
    let facts = [
        ("name", json!(stage.name)),
        ("package", json!(package.name_any())),
        (
            "package.revoked",
            json!(package.spec.revoked.as_ref().map(|it| &it.message)),
        ),
        ("module", json!(rendered.code.directory)),
        ("engine", json!(stage.engine)),
        ("runnerNamespace", json!(rendering.runner_namespace)),
        ("deletionPolicy", json!(rendered.deletion_policy)),
        ("observeOnly", json!(stage.observe_only)),
        (
            "autoApprove",
            rule.map_or(json!(stage.gate.always_approves()), Value::from),
        ),
    ];
    let mut preview = rendering.preview(rendered);
    let facts = facts.into_iter().filter(|(_, value)| !value.is_null());
    preview.extend(facts.map(|(field, value)| (field.to_owned(), Known::Value(value))));
    if let Some(adopted) = recorded.filter(|recorded| recorded.adoption.is_some()) {
        let mut settings = settings_of(&preview);
        StateLocation(adopted.state.clone()).pin(&mut settings);
        preview.retain(|field, _| !field.starts_with("terraform."));
        let entry = |(name, value)| (format!("terraform.{name}"), Known::Value(value));
        preview.extend(settings.into_iter().map(entry));
    }
    preview
}

/// Returns the stage's known `terraform` settings.
fn settings_of(preview: &Preview) -> JsonMap {
    let setting = |(field, known): (&String, _)| {
        Some((
            field.strip_prefix("terraform.")?.to_owned(),
            value_of(Some(known))?.clone(),
        ))
    };
    preview.iter().filter_map(setting).collect()
}

/// Where a stage's state is.
struct Location<'p> {
    engine: Engine,
    namespace: &'p str,
    state: StateLocation,
}

impl Location<'_> {
    /// Returns the first field in which this differs from another location.
    fn difference(
        &self,
        engine: Engine,
        namespace: &str,
        state: &PackedMap,
    ) -> Option<&'static str> {
        if self.namespace == namespace {
            self.state
                .difference(state)
                .or((self.engine != engine).then_some("engine"))
        } else {
            Some("runnerNamespace")
        }
    }
}

/// Returns the location of a stage's state, or `None` if it is not known yet.
fn location(preview: &Preview) -> Option<Location<'_>> {
    if preview.contains_key("terraform") || preview.contains_key("forEach") {
        return None;
    }
    Some(Location {
        engine: value_of(preview.get("engine"))?.as_str()?.parse().ok()?,
        namespace: value_of(preview.get("runnerNamespace"))?.as_str()?,
        state: StateLocation::of(&settings_of(preview)),
    })
}
