//! Renders each claim as it is and as it would be.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::json;

use super::change::{Action, Change, ChangedObject, Diff};
use super::objects::changed_objects;
use super::platform::{Entry, Kind, Platform};
use super::proposal::{Proposal, applied_over};
use super::spellings::{old_spellings, with_every_spelling};
use super::stages::{StageComparison, differs_from_record};
use super::stored::StoredClaims;
use crate::api::labels::{is_paused, new_identity};
use crate::api::{ClaimRecordSpec, RecordedStage};
use crate::base::fault::{Fault, Problem};
use crate::base::identity::{ClaimKey, keyed, split_key};
use crate::blueprint::Blueprint;
use crate::catalog::{
    self, Destination, KindCompositions, Selection, SelectionInput, has_failed_to_move,
};
use crate::engine::{StateLocation, outputs_name};
use crate::lifecycle::moved_from;
use crate::render::{Adopted, Found, Mismatch, Outputs, Reference, Rendering, Subject, render};

/// The result of [`compare()`].
pub struct Compared {
    pub diff: Diff,
    /// The objects that claims read and that were not given. The caller should fetch them and
    /// compare again.
    pub missing: BTreeSet<Reference>,
    /// Set if the site's settings seem to differ from the controller's.
    pub warning: Option<Problem>,
}

/// Compares the proposal's objects, and every stored or proposed claim, on the two platforms.
pub fn compare(
    current: &Platform,
    proposed: &Platform,
    proposal: &Proposal,
    stored: &StoredClaims,
) -> Compared {
    let keys: BTreeSet<_> = stored.claims.keys().chain(proposal.claims.keys()).collect();
    let kinds = keys.iter().map(|key| kind_of(key)).collect();
    let comparison = Comparison {
        current: Side::new(current, &kinds, stored),
        proposed: Side::new(proposed, &kinds, stored),
        stored,
        missing: RefCell::default(),
        first_unlike_record: Cell::default(),
    };
    let mut diff = Diff {
        objects: changed_objects(current, proposed, proposal, stored),
        old_spellings: old_spellings(proposed, proposal, stored),
        ..Diff::default()
    };
    for key in keys {
        let changes = comparison.claim(key, proposal.claims.get(key));
        let changes = changes.unwrap_or_else(|why| vec![Change::because(Action::Fail, why)]);
        if changes.is_empty() {
            diff.unchanged += 1;
        } else {
            diff.claims.push(ChangedObject {
                group: key.group.clone(),
                kind: key.kind.clone(),
                namespace: Some(key.namespace.clone()).filter(|it| !it.is_empty()),
                name: key.name.clone(),
                changes,
            });
        }
    }
    let warning = comparison.first_unlike_record.get().map(|claim| {
        Problem::new(
            format!("{claim} does not render today with the state that its record names"),
            "give the controller's --runner-namespace and --terraform-defaults, or a state \
             that would move may be misjudged",
        )
    });
    Compared {
        diff,
        missing: comparison.missing.take(),
        warning,
    }
}

fn kind_of(key: &ClaimKey) -> Kind {
    (key.group.clone(), key.kind.clone())
}

/// One platform, with the compared kinds compiled.
struct Side<'c> {
    platform: &'c Platform,
    kinds: BTreeMap<Kind, KindCompositions>,
    /// The records that count toward halting a rollout.
    failed_moves: Vec<&'c ClaimRecordSpec>,
}

/// The Composition that a claim gets on one side.
struct Choice<'c> {
    entry: &'c Entry,
    /// The revision that the claim ends up on, or why that is not known.
    destination: Result<Destination, String>,
}

impl<'c> Side<'c> {
    fn new(platform: &'c Platform, kinds: &BTreeSet<Kind>, stored: &'c StoredClaims) -> Self {
        let records: Vec<_> = stored.records.values().collect();
        let compile = |kind: &Kind| (kind.clone(), platform.compile_kind(kind, &records));
        let specs = records.iter().map(|record| &record.spec);
        Self {
            platform,
            kinds: kinds.iter().map(compile).collect(),
            failed_moves: specs.filter(|it| has_failed_to_move(it)).collect(),
        }
    }

    /// Makes the choice that the controller would make. Returns `None` for an object of another
    /// team's kind that no Composition matches, and an error if a claim gets no Composition.
    fn select(
        &self,
        subject: &Subject,
        record: Option<&ClaimRecordSpec>,
    ) -> Result<Option<Choice<'c>>, String> {
        let Some(kind) = self.kinds.get(&kind_of(subject.identity.claim())) else {
            return Ok(None);
        };
        let input = SelectionInput {
            subject,
            record,
            failed_moves: &self.failed_moves,
            stage_objects: &[],
            stored: &[],
        };
        // The namespace and every revision in use are loaded, so this should not fail.
        let selected =
            catalog::select(kind, &input).map_err(|what| format!("its {what:?} was not loaded"))?;
        match selected.selection {
            Selection::NotAClaim => return Ok(None),
            Selection::Refused(why) => return Err(why.message),
            Selection::Settled | Selection::Matched => {}
        }
        let name = selected.revision.map(|revision| revision.composition);
        let Some(entry) = name.and_then(|name| self.platform.compositions.get(&name)) else {
            return Err(match record {
                Some(record) => format!("its Composition `{}` is gone", record.composition),
                None => Mismatch::NoneMatches.problem().to_string(),
            });
        };
        // There is no destination only if the newest revision does not compile.
        let destination = selected.destination.unwrap_or_else(|| {
            let newest = self.platform.blueprint(entry, &entry.newest);
            Err(newest.err().unwrap_or_default())
        });
        Ok(Some(Choice { entry, destination }))
    }
}

struct Comparison<'c> {
    current: Side<'c>,
    proposed: Side<'c>,
    stored: &'c StoredClaims,
    /// The objects that a rendering has asked for, and that `stored` lacks.
    missing: RefCell<BTreeSet<Reference>>,
    /// The first claim whose state is not rendered today where its record says.
    first_unlike_record: Cell<Option<&'c ClaimKey>>,
}

impl<'c> Comparison<'c> {
    /// Returns the changes to one claim. `given` is the claim in the proposal, if it is there. An
    /// error says why the claim cannot be rendered at all.
    fn claim(
        &self,
        key: &'c ClaimKey,
        given: Option<&DynamicObject>,
    ) -> Result<Vec<Change>, String> {
        let (current, proposed) = (self.current.platform, self.proposed.platform);
        let stored = self.stored.claims.get(key);
        let applied = given.map(|given| applied_over(given, stored));
        let claim = applied.as_ref().or(stored);
        let Some(claim) = claim.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
            return Ok(Vec::new());
        };
        // A claim that asks for a move is compared with the record that it would take over.
        let predecessor = || self.stored.records.get(&moved_from(key, &claim.metadata)?);
        let record = self.stored.records.get(key).or_else(predecessor);
        let identity = match record {
            Some(record) => record.identity().moved_to(key.clone()),
            None => new_identity(&current.site.cluster_name, key.clone(), &claim.metadata),
        };
        let record = record.map(|record| &record.spec);
        let recorded = record.map_or(&[][..], |record| &record.stages);
        // A namespace that is absent, or that the user may not read, counts as having no labels.
        let unlabelled = ObjectMeta::default();
        let namespace = self.stored.namespaces.get(&key.namespace);
        let subject = |claim| Subject {
            identity: &identity,
            claim,
            namespace: Some(namespace.unwrap_or(&unlabelled)),
            adoptions: recorded.iter().filter_map(adopted).collect(),
        };
        let (old_subject, new_subject) = (stored.map(subject), subject(claim));

        let old = match &old_subject {
            Some(subject) => self.current.select(subject, record),
            None => Ok(None),
        };
        let new = match self.proposed.select(&new_subject, record) {
            Ok(Some(new)) => new,
            Err(why) if old.as_ref().err() != Some(&why) => return Err(why),
            // It is not a claim, or it fails today in the same way.
            Ok(None) | Err(_) => return Ok(Vec::new()),
        };
        let old = old.ok().flatten();
        let destination = new.destination?;
        let old_destination = old.as_ref().and_then(|old| old.destination.as_ref().ok());
        let old_destination = old_destination.map(|it| &it.revision);
        let from = record
            .and_then(|it| it.revision.as_ref())
            .or(old_destination);
        // A move that is due with or without the proposal is not its effect, and is not shown.
        let to = match from {
            Some(from) if old_destination == Some(&destination.revision) => from,
            _ => &destination.revision,
        };

        let old_entry = old.as_ref().map(|old| old.entry);
        let old_blueprint = old_entry.zip(from);
        let old_blueprint = old_blueprint.and_then(|(old, from)| current.blueprint(old, from).ok());
        let mut before = None;
        if let (Some(blueprint), Some(subject)) = (&old_blueprint, &old_subject) {
            let rendering = self.render(current, blueprint, subject, recorded, &BTreeSet::new());
            if self.first_unlike_record.get().is_none() && differs_from_record(&rendering, recorded)
            {
                self.first_unlike_record.set(Some(key));
            }
            before = Some(rendering);
        }
        let stages = StageComparison {
            before: before.as_ref(),
            recorded,
            composition: &new.entry.composition,
            subject: &new_subject,
        };
        let mut changes = match (stored, given) {
            (None, _) => vec![Change::new(Action::Add)],
            (Some(stored), None) => self.newly_invalid(stored, old_entry, new.entry),
            (Some(_), Some(_)) => Vec::new(),
        };
        changes.extend(self.stage_changes(&stages, &*proposed.blueprint(new.entry, to)?));

        if !changes.is_empty() && is_paused(&claim.metadata) {
            let detail = "it is paused, so nothing changes until it is resumed";
            changes.push(Change::because(Action::Paused, detail));
        }
        if !changes.is_empty()
            && let Some(halted) = &destination.halted
        {
            let detail = format!("the rollout of {halted} has halted, so it is rendered from {to}");
            changes.push(Change::because(Action::Halted, detail));
        }
        let has_new_revision = old_entry.is_none_or(|old| old.newest != new.entry.newest);
        let stays = from == Some(to);
        if destination.is_pinned && *to != new.entry.newest && (has_new_revision || !stays) {
            let verb = if stays { "keeps it on" } else { "puts it on" };
            changes.push(Change::because(
                Action::Pinned,
                format!("a pin {verb} {to}"),
            ));
        }
        Ok(changes)
    }

    /// Returns a change for each way in which a stored claim fails the new schema but not the old.
    fn newly_invalid(
        &self,
        claim: &DynamicObject,
        old: Option<&Entry>,
        new: &Entry,
    ) -> Vec<Change> {
        let known = old.map_or_else(Vec::new, |old| {
            schema_faults(self.current.platform, old, claim)
        });
        let mut faults = schema_faults(self.proposed.platform, new, claim);
        faults.retain(|fault| !known.contains(fault));
        let change = |fault: Fault| {
            Change::because(Action::Invalid, fault.problem.cause).at(&fault.path.to_string())
        };
        faults.into_iter().map(change).collect()
    }

    /// Returns the changes to a claim's stages. The outputs of a stage that would run again are not
    /// known, which may make later stages run too. So it renders until no more stages are added.
    fn stage_changes(&self, stages: &StageComparison, blueprint: &Blueprint) -> Vec<Change> {
        let mut rerun = BTreeSet::new();
        loop {
            let platform = self.proposed.platform;
            let after = self.render(platform, blueprint, stages.subject, stages.recorded, &rerun);
            let (changes, running) = stages.compare(&after, &rerun);
            if running.is_subset(&rerun) {
                return changes;
            }
            rerun.extend(running);
        }
    }

    /// Renders a claim with the stored outputs of all its stages but those named in `rerun`.
    fn render<'b>(
        &self,
        platform: &Platform,
        blueprint: &'b Blueprint,
        subject: &Subject,
        recorded: &[RecordedStage],
        rerun: &BTreeSet<String>,
    ) -> Rendering<'b> {
        let mut outputs = BTreeMap::new();
        for recorded in recorded {
            let (first_name, key) = split_key(&recorded.name);
            let secret = (recorded.namespace.clone(), outputs_name(&recorded.object));
            if let Some((stage, _)) = blueprint
                .stages()
                .find(|(it, _)| it.first_name == first_name)
                && !rerun.contains(&stage.name)
                && let Some(values) = self.stored.outputs.get(&secret)
            {
                outputs.insert(keyed(&stage.name, key), values.clone());
            }
        }
        let objects = |reference: &Reference| {
            let found = self.stored.objects.get(reference).cloned();
            let found = found.map(|found| with_every_spelling(platform, reference, found));
            found.unwrap_or_else(|| {
                self.missing.borrow_mut().insert(reference.clone());
                Found::Unknown
            })
        };
        render(blueprint, subject, &objects, Outputs::Given(&outputs))
    }
}

fn adopted(stage: &RecordedStage) -> Option<Adopted> {
    stage.adoption.map(|_| Adopted {
        stage: stage.name.clone(),
        namespace: None,
        object: stage.object.clone(),
        state: StateLocation(stage.state.clone()),
    })
}

/// Validates a stored claim against a Composition's schema.
fn schema_faults(platform: &Platform, entry: &Entry, claim: &DynamicObject) -> Vec<Fault> {
    let api = &entry.composition.spec.claim;
    let Ok(newest) = platform.blueprint(entry, &entry.newest) else {
        return Vec::new();
    };
    let mut object = claim.data.clone();
    if let Some(fields) = object.as_object_mut() {
        // A stored claim may keep a field that the schema has dropped.
        if let Some(spec) = fields.get_mut("spec") {
            *spec = newest.schema.current_spec(Some(spec));
        }
        fields.remove("status");
        fields.insert("apiVersion".into(), json!(api.api_version));
        fields.insert("kind".into(), json!(api.kind));
        let metadata = json!({"name": claim.name_any(), "namespace": claim.namespace()});
        fields.insert("metadata".into(), metadata);
    }
    newest.schema.admit(&object).err().unwrap_or_default()
}
