//! Finds the schema changes that would change the inputs of stored claims.
//!
//! A new schema applies to all claims at once, even those that are pinned to a revision. So a
//! gradual rollout would not protect them from these changes.

mod effect;
pub(super) mod reads;
mod respelling;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::Value;

use self::effect::{Change, Effect};
use self::reads::ClaimReads;
use self::respelling::{Respelling, RevisionReaders};
use super::apiextensions::CustomResourceDefinition;
use super::claim::ClaimSchema;
use super::place::Place;
use super::props::{self, Child, Schema};
use super::spec::Spec;
use super::{crd, dropped};
use crate::api::{ClaimRecordSpec, CompositionRevision, CompositionRevisionSpec, Standing};
use crate::base::fault::{Fault, FieldPath};
use crate::expr::Step;

/// What is known about the revision that a claim uses.
struct Revision {
    reads: ClaimReads,
    /// The schema of `spec` at the time when the revision was made. The revision is rendered with
    /// the dropped fields of that schema.
    made_with: Option<Schema>,
    /// How it reads renamed fields before and after the change, if there are any.
    readers: Option<RevisionReaders>,
}

/// Finds the stored claims whose inputs a new schema would change. Call [`Self::add`] for each
/// claim, and then [`Self::faults`].
pub struct Impact<'s> {
    schema: &'s ClaimSchema,
    existing: &'s CustomResourceDefinition,
    /// It is `None` unless the old or the new schema has renamed fields.
    respelling: Option<Respelling<'s>>,
    /// The revision of each claim, by the claim's `NAMESPACE/NAME`.
    claim_revisions: BTreeMap<String, Arc<Revision>>,
    /// The fields of claims of this kind that other claims read.
    others_reads: ClaimReads,
    /// Whether the edit creates no new revision, because it returns to an earlier one or changes
    /// only `spec.claim`.
    keeps_revisions: bool,
    /// The names of the claims that each change affects.
    affected: BTreeMap<Change, BTreeSet<String>>,
}

impl<'s> Impact<'s> {
    /// Prepares to check the change from the `existing` CRD to `schema`. `newest` is the name of
    /// the revision that the edited Composition has. `records` and `revisions` must be all those in
    /// the cluster, because claims of other kinds may read claims of this one.
    pub fn new<'r>(
        schema: &'s ClaimSchema,
        existing: &'s CustomResourceDefinition,
        newest: &str,
        records: impl Iterator<Item = &'r ClaimRecordSpec>,
        revisions: impl Iterator<Item = &'r CompositionRevision>,
    ) -> Self {
        let (group, kind) = (&schema.names.group, &schema.names.kind);
        let revisions: BTreeMap<_, _> = revisions
            .map(|revision| (revision.name_any(), &revision.spec))
            .collect();
        let stored = crd::stored_spec_schema(existing);
        let respelling = stored.and_then(|stored| Respelling::new(stored, &schema.spec));
        let mut claim_revisions = BTreeMap::new();
        let mut others_reads = ClaimReads::default();
        let mut by_revision = BTreeMap::new();
        let records: Vec<_> = records.collect();
        for record in records
            .iter()
            .filter(|it| it.standing != Standing::Retained)
        {
            let name = record.revision.as_ref();
            let Some((name, revision)) = name.and_then(|name| revisions.get_key_value(name)) else {
                continue;
            };
            let claim = &record.claim;
            let is_of_kind = claim.group == *group && claim.kind == *kind;
            let revision = by_revision.entry(name).or_insert_with(|| {
                let (reads, others) = ClaimReads::of(revision, group, kind);
                others_reads.extend(others);
                let made_with = if is_of_kind {
                    made_with(revision)
                } else {
                    None
                };
                let respelling = respelling.as_ref().filter(|_| is_of_kind);
                let readers =
                    respelling.map(|it| it.readers(revision, made_with.as_ref(), name == newest));
                Arc::new(Revision {
                    reads,
                    made_with: made_with.map(|spec| spec.schema),
                    readers,
                })
            });
            if is_of_kind {
                let claim = claim.key().path();
                claim_revisions.insert(claim, Arc::clone(revision));
            }
        }
        let mut impact = Self {
            schema,
            existing,
            respelling,
            claim_revisions,
            others_reads,
            keeps_revisions: revisions.contains_key(newest),
            affected: BTreeMap::new(),
        };
        // The destroy of a claim that has gone is rendered from the copy in its record.
        for record in records
            .iter()
            .filter(|it| it.claim.group == *group && it.claim.kind == *kind)
        {
            if let Some((claim, _)) = record.last_claim_and_namespace() {
                impact.add(&claim);
            }
        }
        impact
    }

    /// Checks one claim, as the API server returns it under the existing CRD.
    ///
    /// Returns true if the claim holds a default that is about to change or be removed. The caller
    /// must then write the claim once before it updates the CRD. The API server fills in defaults
    /// on reads too, so the value might not be stored yet.
    pub fn add(&mut self, claim: &DynamicObject) -> bool {
        let name = match claim.namespace() {
            Some(namespace) => format!("{namespace}/{}", claim.name_any()),
            None => claim.name_any(),
        };
        let revision = self.claim_revisions.get(&name);
        let mut comparison = Comparison {
            own_reads: revision.map(|revision| &revision.reads),
            others_reads: &self.others_reads,
            keeps_revisions: self.keeps_revisions,
            changes: Vec::new(),
            holds_changing_default: false,
        };
        let (spec, held) = (&self.schema.spec, claim.data.get("spec"));
        if let Some((old, held)) = crd::stored_spec_schema(self.existing).zip(held) {
            let path = [Step::Key("spec".to_owned())];
            let mut schemas = Schemas {
                old,
                new: spec.served(),
                made_with: revision.and_then(|revision| revision.made_with.as_ref()),
            };
            if let Some(respelling) = &self.respelling {
                // Only the CRDs say which defaults the API server stops filling in.
                comparison.compare(schemas, held, held, &spec.place, &path);
                let own = revision.and_then(|it| Some((&it.reads, it.readers.as_ref()?)));
                let (changes, specs) = respelling.compare(held, own, &self.others_reads);
                comparison.changes = changes;
                if let Some([held, seen]) = specs {
                    [schemas.old, schemas.new] = respelling.schemas();
                    comparison.compare(schemas, &held, &seen, &spec.place, &path);
                }
            } else {
                let seen = self.schema.current_spec(Some(held));
                comparison.compare(schemas, held, &seen, &spec.place, &path);
            }
        }
        let mut versions = self.existing.spec.versions.iter();
        let path = vec![Step::Key("apiVersion".to_owned())];
        if versions.any(|version| version.storage && version.name != self.schema.version())
            && comparison.reads().any(|reads| reads.overlaps(&path))
        {
            let at = FieldPath::dotted("spec.claim.apiVersion");
            comparison.changes.push(Change {
                at,
                path,
                effect: Effect::NewVersion,
            });
        }
        for change in comparison.changes {
            let claims = self.affected.entry(change).or_default();
            claims.insert(name.clone());
        }
        comparison.holds_changing_default
    }

    /// Returns a fault for each field and effect, which names the claims that are affected.
    pub fn faults(self) -> Vec<Fault> {
        self.affected
            .into_iter()
            .map(|(change, claims)| change.effect.problem(change.path, &claims).at(&change.at))
            .collect()
    }
}

/// Returns the schema of `spec` that `revision` was made with, or `None` if it does not compile.
fn made_with(revision: &CompositionRevisionSpec) -> Option<Spec> {
    let api = serde_json::from_value(revision.claim.clone().into()).ok()?;
    Some(ClaimSchema::compile(&api).ok()?.spec)
}

/// The schemas of one field, or of `spec` itself.
#[derive(Clone, Copy)]
struct Schemas<'a> {
    /// The schema in the existing CRD.
    old: &'a Schema,
    new: &'a Schema,
    /// The schema that the claim's revision was made with, if that is known and has the field.
    made_with: Option<&'a Schema>,
}

/// Compares one claim's `spec` under the old schema and under the new one.
struct Comparison<'c> {
    /// What the claim's own revision reads, or `None` if the claim has no revision yet.
    own_reads: Option<&'c ClaimReads>,
    others_reads: &'c ClaimReads,
    keeps_revisions: bool,
    changes: Vec<Change>,
    holds_changing_default: bool,
}

impl Comparison<'_> {
    fn reads(&self) -> impl Iterator<Item = &ClaimReads> {
        self.own_reads.into_iter().chain([self.others_reads])
    }

    /// Records the changes below one field. `held` is the value in the claim, and `seen` is what
    /// templates would see of it under the new schema. `place` is where the field is written in the
    /// Composition, and `path` is where it is in the claim.
    fn compare(
        &mut self,
        schemas: Schemas,
        held: &Value,
        seen: &Value,
        place: &Place,
        path: &[Step],
    ) {
        let Schemas {
            old,
            new,
            made_with,
        } = schemas;
        let below = |step| [path, &[step]].concat();
        if let (Value::Array(held), Value::Array(seen)) = (held, seen)
            && let (Some(old), Some(new)) = (props::items(old), props::items(new))
        {
            let (place, path) = (place.child(Child::Items), below(Step::Any));
            let made_with = made_with.and_then(props::items);
            for (held, seen) in held.iter().zip(seen) {
                self.compare(
                    Schemas {
                        old,
                        new,
                        made_with,
                    },
                    held,
                    seen,
                    &place,
                    &path,
                );
            }
        }
        let (Value::Object(held), Value::Object(seen)) = (held, seen) else {
            return;
        };
        let anything = props::anything();
        let keys = held.keys().chain(seen.keys()).map(String::as_str);
        let keys: BTreeSet<&str> = keys.chain(props::property_names(old)).collect();
        for key in keys {
            let (child, step) = match props::property(new, key).or(props::property(old, key)) {
                Some(_) => (Child::Property(key), Step::Key(key.to_owned())),
                None => (Child::Values, Step::Any),
            };
            let (place, path) = (place.child(child), below(step));
            let new_field = props::entry(new, key);
            let old_field = props::entry(old, key)
                .or(props::keeps_unknown_fields(old).then_some(&anything))
                .filter(|old| !dropped::is_dropped(old, new_field));
            let made_with = made_with.and_then(|schema| props::entry(schema, key));
            let effect = match (old_field, held.get(key), seen.get(key)) {
                (Some(old), Some(held), Some(seen)) => {
                    let new = new_field.unwrap_or(&anything);
                    self.holds_changing_default |=
                        props::default(old) == Some(held) && new.default != old.default;
                    self.compare(
                        Schemas {
                            old,
                            new,
                            made_with,
                        },
                        held,
                        seen,
                        &place,
                        &path,
                    );
                    continue;
                }
                (Some(old), Some(held), None) => {
                    let is_default = props::default(old) == Some(held);
                    self.holds_changing_default |=
                        is_default && self.reads().any(|reads| reads.overlaps(&path));
                    if is_default && !self.needs_default(&path) {
                        continue;
                    }
                    Effect::Dropped
                }
                (Some(_), None, None)
                    if new_field.is_none()
                        && made_with.is_some_and(|field| field.default.is_some())
                        && self.own_reads.is_some_and(|reads| reads.overlaps(&path)) =>
                {
                    Effect::FormerDefault
                }
                (Some(_), None, Some(_)) => Effect::Defaulted,
                (None, _, Some(_)) if self.reads().any(|reads| reads.encloses(&path)) => {
                    Effect::Added
                }
                _ => continue,
            };
            let at = place.path().clone();
            self.changes.push(Change { at, path, effect });
        }
    }

    /// Returns whether dropping the field at `path` matters to a claim that holds only its default.
    /// It matters as long as a template reads the field.
    ///
    /// An edit that creates no new revision is treated more leniently, because a revision that
    /// names the field still sees it. Otherwise an edit that added such a field could not be
    /// reverted.
    fn needs_default(&self, path: &[Step]) -> bool {
        if self.others_reads.overlaps(path) {
            true
        } else if self.keeps_revisions {
            self.own_reads.is_some_and(|reads| reads.encloses(path))
        } else {
            self.own_reads.is_none_or(|reads| reads.overlaps(path))
        }
    }
}

#[cfg(test)]
mod tests;
