//! Finds out why a stage has new inputs.

use std::sync::Arc;

use serde_json::{Value, json};

use super::replacement::open_replacement;
use super::view::StageView;
use crate::api::{PlanCause, Trigger};
use crate::base::identity::hash;
use crate::blueprint::{Blueprint, Tree};
use crate::engine::{DesiredStage, RunHistory, Terraform};
use crate::expr::Step;
use crate::lifecycle::snapshot::Snapshot;
use crate::render::RenderedStage;

/// What a stage's inputs were rendered from. It is stored as `DEFINITION/FIELDS/GENERATION`.
struct Origin {
    /// A hash of the stage's module and templates. A revision that leaves these alone is no cause.
    definition: String,
    /// A hash of the values of the claim's fields that those templates read.
    fields: String,
    /// The claim's generation.
    generation: String,
}

impl Origin {
    /// Returns the origin of a stage as it is rendered now.
    fn of(snapshot: &Snapshot, blueprint: &Blueprint, rendered: &RenderedStage) -> Self {
        let (stage, code, claim) = (rendered.stage, rendered.code, &snapshot.observed.claim);
        let trees = blueprint.trees_of(stage);
        let definition = json!([
            [&code.package.spec.digest, &code.directory],
            stage
                .vars
                .keys()
                .chain(stage.files.keys())
                .collect::<Vec<_>>(),
            trees.iter().map(|tree| tree.source()).collect::<Value>(),
        ]);
        let whole = json!(**claim);
        let reads = trees
            .into_iter()
            .flat_map(Tree::reads)
            .filter(|it| it.root == "claim");
        let values = reads.map(|read| {
            let keys = read.steps.iter().map_while(|step| match step {
                Step::Key(key) => Some(key),
                Step::Any => None,
            });
            hash(&[&keys.fold(&whole, |value, key| &value[key]).to_string()])
        });
        let short = |text: String| format!("{:.8}", hash(&[&text]));
        Self {
            definition: short(definition.to_string()),
            fields: short(values.collect()),
            generation: claim.metadata.generation.unwrap_or_default().to_string(),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('/').map(str::to_owned);
        Some(Self {
            definition: parts.next()?,
            fields: parts.next()?,
            generation: parts.next()?,
        })
    }

    /// Returns what explains that the inputs differ from those of an `earlier` origin.
    fn triggers_since(&self, earlier: &Self) -> Vec<Trigger> {
        let is_revised = self.definition != earlier.definition;
        // New templates may read other fields, although nobody has edited the claim.
        let is_edited =
            self.fields != earlier.fields && (!is_revised || self.generation != earlier.generation);
        match (is_edited, is_revised) {
            (true, true) => vec![Trigger::Edit, Trigger::Revision],
            (true, false) => vec![Trigger::Edit],
            (false, true) => vec![Trigger::Revision],
            (false, false) => vec![Trigger::Read],
        }
    }
}

/// Returns the history for an object that gets new inputs. The triggers of inputs that were never
/// applied carry over, since the next plan includes their changes.
pub fn history_of_new_inputs(
    view: StageView,
    desired: &DesiredStage,
    current: Option<&Arc<Terraform>>,
) -> RunHistory {
    let mut history = RunHistory::new(current.map(|it| &*it.meta), view.run_request());
    let Some((rendering, rendered)) = view.rendering.zip(view.rendered()) else {
        return history;
    };
    let origin = Origin::of(view.snapshot, rendering.blueprint, rendered);
    if let Some(terraform) = current {
        let earlier = terraform.history();
        let since = earlier.origin.as_deref().and_then(Origin::parse);
        let mut triggers = since.map_or_else(Vec::new, |it| origin.triggers_since(&it));
        if open_replacement(view.snapshot, view.record, desired, current).is_some() {
            triggers.retain(|it| *it != Trigger::Read);
            triggers.push(Trigger::Replace);
        }
        if earlier.applied.is_none() && terraform.applied_outputs().is_none() {
            triggers.extend(
                earlier
                    .triggers
                    .into_iter()
                    .filter(|it| *it != Trigger::Replace),
            );
        }
        triggers.sort();
        triggers.dedup();
        history.triggers = triggers;
    }
    history.origin = Some(format!(
        "{}/{}/{}",
        origin.definition, origin.fields, origin.generation
    ));
    history
}

/// Returns the triggers to show for a plan with this cause. `noted` are those of its inputs.
pub fn shown_triggers(view: StageView, cause: PlanCause, noted: &[Trigger]) -> Vec<Trigger> {
    let is_dropped = || {
        view.rendering
            .is_some_and(|it| it.declared(view.name()).is_none())
    };
    match cause {
        PlanCause::Update => noted.to_vec(),
        PlanCause::Remove if is_dropped() => vec![Trigger::Revision],
        PlanCause::Create | PlanCause::Drift | PlanCause::Remove => Vec::new(),
    }
}
