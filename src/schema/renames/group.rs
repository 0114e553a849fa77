//! Finds the spellings that belong to each renamed field of an object.

use std::collections::{BTreeMap, BTreeSet};

use super::note::Note;
use crate::expr::Step;
use crate::schema::props::{self, Child, Schema};

/// One name under which a claim may set a field.
pub struct Spelling<'s> {
    pub name: &'s str,
    pub schema: &'s Schema,
    pub note: Note,
    /// The name of the spelling that replaced this one, or `None` for the current one.
    successor: Option<&'s str>,
}

/// The spellings of one field.
pub struct Group<'s> {
    /// The spelling that the Composition gives the field today.
    pub current: Spelling<'s>,
    /// The others. Each comes after the one that replaced it.
    pub old: Vec<Spelling<'s>>,
}

/// One rename, from a spelling to the one that replaced it.
pub struct Link<'g, 's> {
    pub old: &'g Spelling<'s>,
    /// Its note holds the conversions between the two.
    pub new: &'g Spelling<'s>,
}

impl<'s> Group<'s> {
    /// Returns the spellings, from the current one to the oldest.
    pub fn spellings(&self) -> impl DoubleEndedIterator<Item = &Spelling<'s>> {
        std::iter::once(&self.current).chain(&self.old)
    }

    /// Returns the names of the spellings, in the same order.
    pub fn names(&self) -> impl Iterator<Item = &'s str> {
        self.spellings().map(|spelling| spelling.name)
    }

    /// Returns whether `name` is one of the spellings.
    pub fn has(&self, name: &str) -> bool {
        self.names().any(|known| known == name)
    }

    /// Returns the spelling that templates read.
    pub fn read(&self) -> &Spelling<'s> {
        let marked = self.old.iter().find(|spelling| spelling.note.is_read);
        marked.unwrap_or(&self.current)
    }

    /// Returns the renames that lead from `spelling` to the current one.
    pub fn links<'g>(&'g self, spelling: &'g Spelling<'s>) -> Vec<Link<'g, 's>> {
        let (mut links, mut old) = (Vec::new(), spelling);
        while let Some(new) = self.spellings().find(|it| Some(it.name) == old.successor) {
            links.push(Link { old, new });
            old = new;
        }
        links
    }

    /// Returns the renames to follow, and then those to undo, to get from one spelling to another.
    pub fn route<'g>(
        &'g self,
        from: &'g Spelling<'s>,
        to: &'g Spelling<'s>,
    ) -> [Vec<Link<'g, 's>>; 2] {
        let (mut forwards, mut backwards) = (self.links(from), self.links(to));
        while let (Some(one), Some(other)) = (forwards.last(), backwards.last())
            && one.old.name == other.old.name
        {
            forwards.pop();
            backwards.pop();
        }
        backwards.reverse();
        [forwards, backwards]
    }

    /// Returns whether a value of the current spelling can be turned into one of `spelling`.
    pub fn can_go_back_to(&self, spelling: &Spelling<'s>) -> bool {
        let links = self.links(spelling);
        let mut notes = links.iter().map(|link| &link.new.note);
        notes.all(|note| note.convert.is_none() || note.convert_back.is_some())
    }

    /// Returns whether a value is the same in both spellings, because no conversion lies between.
    pub fn is_same_shape(&self, one: &Spelling<'s>, other: &Spelling<'s>) -> bool {
        let route = self.route(one, other);
        let mut links = route.iter().flatten();
        links.all(|link| link.new.note.convert.is_none())
    }
}

/// Returns the renamed fields of `object`. It ignores a marker that names no field, and markers that
/// form a circle.
pub fn groups(object: &Schema) -> Vec<Group<'_>> {
    let candidates = props::properties(object).filter(|(_, field)| field.external_docs.is_some());
    let notes: BTreeMap<_, _> = candidates.map(|(name, it)| (name, Note::of(it))).collect();
    let replaced: BTreeSet<&String> = notes.values().flat_map(|it| &it.renamed_from).collect();
    let spelling = |name: &String, successor| {
        let (name, schema) = object.properties.as_ref()?.get_key_value(name)?;
        Some(Spelling {
            name,
            schema,
            note: notes.get(name.as_str()).cloned().unwrap_or_default(),
            successor,
        })
    };
    let mut taken = BTreeSet::new();
    let mut groups = Vec::new();
    for name in notes.keys().map(ToString::to_string) {
        let Some(current) = spelling(&name, None).filter(|_| !replaced.contains(&name)) else {
            continue;
        };
        let mut old: Vec<Spelling> = Vec::new();
        let mut next = Some((current.name, current.note.renamed_from.clone()));
        let mut visited = 0;
        while let Some((successor, names)) = next {
            let found = names.iter().filter_map(|it| spelling(it, Some(successor)));
            old.extend(found.filter(|it| taken.insert(it.name)));
            next = (old.get(visited)).map(|it| (it.name, it.note.renamed_from.clone()));
            visited += 1;
        }
        if !old.is_empty() {
            groups.push(Group { current, old });
        }
    }
    groups
}

/// Returns whether `schema` has a renamed field at any depth.
pub fn has_renames(schema: &Schema) -> bool {
    props::any_within(schema, &|it| !Note::of(it).renamed_from.is_empty())
}

/// Returns the path below `schema` of each spelling of a renamed field for which `is_wanted` is true.
pub fn spelling_paths(schema: &Schema, is_wanted: fn(&Group, &Spelling) -> bool) -> Vec<Vec<Step>> {
    let mut paths = Vec::new();
    for group in groups(schema) {
        let wanted = group.spellings().filter(|it| is_wanted(&group, it));
        paths.extend(wanted.map(|it| vec![Step::Key(it.name.to_owned())]));
    }
    for (child, below) in props::children(schema) {
        let below = spelling_paths(below, is_wanted).into_iter();
        paths.extend(below.map(|path| [vec![step(child)], path].concat()));
    }
    paths
}

/// Returns the step with which a template reaches `child`.
pub fn step(child: Child) -> Step {
    match child {
        Child::Property(name) => Step::Key(name.to_owned()),
        Child::Items | Child::Values => Step::Any,
    }
}
