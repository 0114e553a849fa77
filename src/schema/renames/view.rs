//! Adapts today's schema to a revision that was made when fields had other names.

use super::group::{groups, step};
use super::note::Note;
use crate::expr::Step;
use crate::schema::props::{self, Child, Schema};

/// Returns the full form `today`, changed so that each renamed field is read in the spelling that
/// `earlier` gives it. `earlier` is a full form too.
///
/// If a rename of `earlier` has since been reverted without a marker, it is put back. The revision
/// then still finds the value that claims hold under the old name.
pub fn as_read_by(today: &Schema, earlier: &Schema) -> Schema {
    let mut schema = today.clone();
    adapt(&mut schema, earlier);
    schema
}

fn adapt(schema: &mut Schema, earlier: &Schema) {
    restore_reverted(schema, earlier);
    let earlier_groups = groups(earlier);
    let was_current = |name: &str| {
        let mut old = earlier_groups.iter().flat_map(|group| &group.old);
        props::property(earlier, name).filter(|_| !old.any(|it| it.name == name))
    };
    // For each spelling, this has whether it is to be marked, and the earlier field of its shape.
    let mut spellings = Vec::new();
    for group in groups(schema) {
        let read = group.spellings().find(|it| was_current(it.name).is_some());
        for spelling in group.spellings() {
            let is_marked = read.is_some_and(|it| it.name == spelling.name)
                && spelling.name != group.current.name;
            let alike = read.filter(|read| group.is_same_shape(read, spelling));
            let field = alike.and_then(|read| was_current(read.name));
            spellings.push((spelling.name.to_owned(), is_marked, field));
        }
    }
    for (child, below) in props::children_mut(schema) {
        let mut spellings = spellings.iter();
        let spelling =
            spellings.find(|(name, ..)| matches!(child, Child::Property(it) if it == name));
        if let Some((_, is_marked, _)) = spelling {
            Note::edit(below, |note| note.is_read = *is_marked);
        }
        if let Some(earlier) = spelling.map_or_else(|| props::child(earlier, child), |it| it.2) {
            adapt(below, earlier);
        }
    }
}

/// Returns the full form `today`, changed so that each renamed field is read in the newest spelling
/// whose path `is_named`. This is for a Composition that has no schema of its own to compare with.
pub fn as_named_by(today: &Schema, is_named: &impl Fn(&[Step]) -> bool) -> Schema {
    let mut schema = today.clone();
    mark_named(&mut schema, &[], is_named);
    schema
}

/// `path` is where templates find `schema`. All spellings of an object get the same marks, because a
/// value moves between them.
fn mark_named(schema: &mut Schema, path: &[Step], is_named: &impl Fn(&[Step]) -> bool) {
    let below = |step: Step| [path, &[step]].concat();
    let mut spellings = Vec::new();
    for group in groups(schema) {
        let named = |name: &str| is_named(&below(Step::Key(name.to_owned())));
        let read = group.spellings().find(|it| named(it.name));
        let read = read.unwrap_or(&group.current);
        for spelling in group.spellings() {
            let is_marked = spelling.name == read.name && read.name != group.current.name;
            let name = if group.is_same_shape(read, spelling) {
                read.name
            } else {
                spelling.name
            };
            spellings.push((spelling.name.to_owned(), is_marked, name.to_owned()));
        }
    }
    for (child, field) in props::children_mut(schema) {
        let mut step = step(child);
        let mut spellings = spellings.iter();
        if let Some((_, is_marked, name)) = spellings.find(|it| step == Step::Key(it.0.clone())) {
            Note::edit(field, |note| note.is_read = *is_marked);
            step = Step::Key(name.clone());
        }
        mark_named(field, &below(step), is_named);
    }
}

/// Adds to `object` the renames of `earlier` whose old spelling it has, and whose new one it lacks.
fn restore_reverted(object: &mut Schema, earlier: &Schema) {
    for group in groups(earlier) {
        let kept = group
            .spellings()
            .find(|it| props::property(object, it.name).is_some());
        let Some(kept) = kept else { continue };
        // The field may have been given yet another name since, which then stays the current one.
        let is_replaced =
            (groups(object).iter()).any(|it| it.has(kept.name) && it.current.name != kept.name);
        let links = group.links(kept);
        let is_plain = group.is_same_shape(kept, &group.current);
        let fields = object.properties.get_or_insert_default();
        if is_replaced && is_plain && !links.is_empty() {
            let mut field = group.current.schema.clone();
            Note::edit(&mut field, std::mem::take);
            fields.insert(group.current.name.to_owned(), field);
            if let Some(kept) = fields.get_mut(kept.name) {
                Note::edit(kept, |note| {
                    note.renamed_from.push(group.current.name.to_owned());
                });
            }
            continue;
        }
        for link in links {
            let mut field = link.new.schema.clone();
            Note::edit(&mut field, |note| {
                note.renamed_from = vec![link.old.name.to_owned()];
            });
            fields.insert(link.new.name.to_owned(), field);
            for name in object.required.iter_mut().flatten() {
                if name == link.old.name {
                    link.new.name.clone_into(name);
                }
            }
        }
    }
}

/// Returns the path of each field that the read form `earlier` has and `today` lacks, although the
/// `served` form in the CRD says that it was renamed. Claims may hold its value under another name.
pub fn lost_spellings(today: &Schema, earlier: &Schema, served: &Schema) -> Vec<Vec<Step>> {
    let mut paths = Vec::new();
    for (child, earlier) in props::children(earlier) {
        let Some(served) = props::child(served, child) else {
            continue;
        };
        let below = match props::child(today, child) {
            Some(today) => lost_spellings(today, earlier, served),
            None if Note::of(served).renamed_to.is_some() => vec![Vec::new()],
            None => Vec::new(),
        };
        paths.extend(below.into_iter().map(|it| [vec![step(child)], it].concat()));
    }
    paths
}
