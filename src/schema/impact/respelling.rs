//! Finds what a schema change does to the renamed fields of a claim. It reads the claim before and
//! after the change, in each way that some template does, and compares the results.

use serde_json::Value;

use super::effect::{Change, Effect};
use super::reads::{ClaimReads, in_spec};
use crate::api::CompositionRevisionSpec;
use crate::base::fault::{Fault, FieldPath, Segment};
use crate::expr::Step;
use crate::schema::defaults::{self, Filler};
use crate::schema::dropped;
use crate::schema::field::declares;
use crate::schema::props::{Child, Schema};
use crate::schema::renames::{self, Reading, Renames};
use crate::schema::spec::Spec;

/// A schema change in which the old or the new schema has renamed fields.
pub struct Respelling<'s> {
    /// The schema in the existing CRD.
    stored: &'s Schema,
    new: &'s Spec,
    /// The full form of `stored`, without its dropped fields.
    old: Schema,
    /// Reads claims by the old schema.
    before: Reader,
    /// Reads claims by the new schema, in the spellings of the old one.
    after: Reader,
    /// The paths of all spellings in either schema.
    paths: Vec<Vec<Step>>,
    /// The old spellings that cannot be worked out from the current one.
    one_way_paths: Vec<Vec<Step>>,
}

/// How one revision reads claims before and after the change.
pub struct RevisionReaders {
    before: Reader,
    after: Reader,
    /// The fields that it knows by a name whose marker is gone.
    lost: Vec<Vec<Step>>,
}

/// Reads claims by one schema, which may have no renamed fields.
struct Reader {
    schema: Schema,
    renames: Option<Renames>,
}

impl Reader {
    fn new(full: Schema) -> Self {
        let renames = Renames::new(full.clone());
        Self {
            schema: renames.as_ref().map_or(full, Renames::read_form),
            renames,
        }
    }

    fn read(&self, held: &Value) -> (Value, Reading) {
        let mut spec = held.clone();
        let reading = self.renames.as_ref().map(|it| it.read(&mut spec));
        defaults::prune(
            &self.schema,
            &mut spec,
            &FieldPath::default(),
            &mut Vec::new(),
        );
        Filler::unlimited().fill(&self.schema, &mut spec);
        (spec, reading.unwrap_or_default())
    }
}

impl<'s> Respelling<'s> {
    /// Returns `None` if neither the `stored` schema of a CRD nor the `new` one renames a field.
    pub fn new(stored: &'s Schema, new: &'s Spec) -> Option<Self> {
        if new.renames.is_none() && !renames::has_renames(stored) {
            return None;
        }
        let full = renames::full_form(stored);
        let mut old = full.clone();
        dropped::remove(&mut old);
        let paths = [&old, new.full()].map(|it| renames::spelling_paths(it, |_, _| true));
        Some(Self {
            before: Reader::new(full),
            after: Reader::new(renames::as_read_by(new.full(), &old)),
            paths: paths.concat(),
            one_way_paths: renames::spelling_paths(new.full(), |it, to| !it.can_go_back_to(to)),
            stored,
            new,
            old,
        })
    }

    /// Returns the schemas of the two specs that [`Self::compare`] returns.
    pub fn schemas(&self) -> [&Schema; 2] {
        [&self.before.schema, &self.after.schema]
    }

    /// Returns how `revision` reads claims. `made_with` is its own schema, if it has one, and
    /// `is_newest` says that the edited Composition has this revision.
    pub fn readers(
        &self,
        revision: &CompositionRevisionSpec,
        made_with: Option<&Spec>,
        is_newest: bool,
    ) -> RevisionReaders {
        let new = self.new.full();
        let current_paths =
            |it| renames::spelling_paths(it, |group, it| it.name == group.current.name);
        let [before, after] = match made_with {
            Some(_) if is_newest && current_paths(&self.old) == current_paths(new) => {
                [self.old.clone(), new.clone()]
            }
            Some(own) if is_newest => [renames::as_read_by(&self.old, own.full()), new.clone()],
            Some(own) => [&self.old, new].map(|it| renames::as_read_by(it, own.full())),
            None => {
                let reads = ClaimReads::anywhere_in(&revision.content);
                let is_named = |path: &[Step]| reads.names_in_spec(path);
                [&self.old, new].map(|it| renames::as_named_by(it, &is_named))
            }
        };
        let (before, after) = (Reader::new(before), Reader::new(after));
        RevisionReaders {
            lost: renames::lost_spellings(&after.schema, &before.schema, self.stored),
            before,
            after,
        }
    }

    /// Returns the changes to the renamed fields of the `spec` that a claim holds. `own` describes
    /// the claim's revision, and `others` is what other claims read of its kind.
    ///
    /// Unless there is nothing more to compare, it also returns the `spec` before and after the
    /// change, both in the spellings of the old schema.
    pub fn compare(
        &self,
        held: &Value,
        own: Option<(&ClaimReads, &RevisionReaders)>,
        others: &ClaimReads,
    ) -> (Vec<Change>, Option<[Value; 2]>) {
        let (before, was) = self.before.read(held);
        let mut stored = held.clone();
        Filler::unlimited().fill(self.new.served(), &mut stored);
        let renames = self.new.renames.as_ref();
        let now = renames
            .map(|it| it.read(&mut stored.clone()))
            .unwrap_or_default();

        let mut changes = self.newly_unreadable(&was.faults, &now.faults);
        let needed = was.uses.iter().filter(|it| !it.is_default);
        let gone = needed.filter(|it| !declares(self.new.full(), &it.path));
        changes.extend(gone.map(|it| self.change(&it.path, Effect::SpellingGone)));
        // A claim that is stalled has no inputs to keep. And one that uses a spelling which the old
        // CRD lacks was written after the change.
        let is_later = now.uses.iter().any(|it| !declares(self.stored, &it.path));
        if !changes.is_empty() || !was.faults.is_empty() || is_later {
            return (changes, None);
        }

        let after = self.after.read(&stored).0;
        for path in &self.paths {
            let mut pairs = values_at(&before, path)
                .into_iter()
                .zip(values_at(&after, path));
            if pairs.any(|pair| matches!(pair, (Some(one), Some(other)) if differs(one, other))) {
                changes.push(self.change(path, Effect::Revalued));
            }
        }
        if changes.is_empty() {
            changes.extend(
                own.into_iter()
                    .flat_map(|own| self.for_revision(held, &stored, own)),
            );
            changes.extend(self.for_others(held, stored, others));
        }
        let specs = changes.is_empty().then_some([before, after]);
        (changes, specs)
    }

    /// Returns the changes that the claim's own revision would see.
    fn for_revision(
        &self,
        held: &Value,
        stored: &Value,
        (reads, readers): (&ClaimReads, &RevisionReaders),
    ) -> Vec<Change> {
        let ((before, was), (after, now)) = (readers.before.read(held), readers.after.read(stored));
        if !was.faults.is_empty() || !now.faults.is_empty() {
            return self.newly_unreadable(&was.faults, &now.faults);
        }
        let changed = self
            .paths
            .iter()
            .filter(|path| differs_at(&before, &after, path));
        self.respelled(changed.chain(&readers.lost), reads)
    }

    /// Returns the changes that other claims would see, which get every spelling.
    fn for_others(&self, held: &Value, mut after: Value, reads: &ClaimReads) -> Vec<Change> {
        let mut before = held.clone();
        for (renames, spec) in [
            (&self.before.renames, &mut before),
            (&self.new.renames, &mut after),
        ] {
            if let Some(renames) = renames {
                renames.add_every_spelling(spec);
            }
        }
        let is_gone = |path: &[Step]| declares(&self.old, path) && !declares(self.new.full(), path);
        let changed =
            (self.paths.iter()).filter(|it| is_gone(it) || differs_at(&before, &after, it));
        self.respelled(changed.chain(&self.one_way_paths), reads)
    }

    fn respelled<'p>(
        &self,
        paths: impl Iterator<Item = &'p Vec<Step>>,
        reads: &ClaimReads,
    ) -> Vec<Change> {
        let read = paths.filter(|path| reads.overlaps(&in_spec(path)));
        read.map(|path| self.change(path, Effect::Respelled))
            .collect()
    }

    fn newly_unreadable(&self, before: &[Fault], after: &[Fault]) -> Vec<Change> {
        let step = |segment: &Segment| match segment {
            Segment::Key(key) => Step::Key(key.clone()),
            Segment::Index(_) => Step::Any,
        };
        let new = (after.iter()).filter(|fault| before.iter().all(|it| it.path != fault.path));
        new.map(|fault| {
            let path: Vec<_> = fault.path.segments().iter().skip(1).map(step).collect();
            self.change(&path, Effect::Unreadable)
        })
        .collect()
    }

    fn change(&self, path: &[Step], effect: Effect) -> Change {
        let place = path
            .iter()
            .fold(self.new.place.clone(), |place, step| match step {
                Step::Key(name) => place.child(Child::Property(name)),
                Step::Any => place.child(Child::Items),
            });
        Change {
            at: place.path().clone(),
            path: in_spec(path),
            effect,
        }
    }
}

/// Returns what `value` has at `path`, once for each item of the lists and maps on the way.
fn values_at<'v>(value: &'v Value, path: &[Step]) -> Vec<Option<&'v Value>> {
    let below = |value| values_at(value, path.get(1..).unwrap_or_default());
    match (path.first(), value) {
        (None, _) => vec![Some(value)],
        (Some(Step::Key(key)), _) => value.get(key).map_or(vec![None], below),
        (_, Value::Array(items)) => items.iter().flat_map(below).collect(),
        (_, Value::Object(entries)) => entries.values().flat_map(below).collect(),
        _ => vec![None],
    }
}

/// Returns whether a value at `path` appears, goes or [`differs`].
fn differs_at(before: &Value, after: &Value, path: &[Step]) -> bool {
    let [before, after] = [before, after].map(|it| values_at(it, path));
    before.iter().flatten().count() != after.iter().flatten().count()
        || (before.iter().flatten().zip(after.iter().flatten())).any(|(a, b)| differs(a, b))
}

/// Returns whether two values differ in more than which fields their objects have. Fields that come
/// and go are judged as they are anywhere else.
fn differs(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Object(one), Value::Object(other)) => {
            (one.iter()).any(|(key, one)| other.get(key).is_some_and(|other| differs(one, other)))
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() != other.len() || one.iter().zip(other).any(|(a, b)| differs(a, b))
        }
        _ => one != other,
    }
}
