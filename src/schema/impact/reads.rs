//! Finds the fields of claims that a revision reads.
//!
//! The reads are taken from each string of the revision, so they are known even if the revision as
//! a whole no longer compiles.

use serde_json::Value;

use crate::api::{CompositionRevisionSpec, JsonMap};
use crate::expr::{Cel, Read, Step, Template};

/// The paths that are read, from the root of a claim. Reading a path reads everything below it too.
#[derive(Clone, Default)]
pub struct ClaimReads(Vec<Vec<Step>>);

impl ClaimReads {
    /// Returns what `revision` reads of its own claim, and what it reads of other claims of the
    /// given `group` and `kind`.
    pub fn of(revision: &CompositionRevisionSpec, group: &str, kind: &str) -> (Self, Self) {
        let mut reads = Vec::new();
        // The templates in `status` are skipped, because their values never reach a module.
        for (key, value) in revision.content.iter().filter(|(key, _)| *key != "status") {
            match value.as_array().filter(|_| key == "stages") {
                Some(stages) => reads.extend(stages.iter().flat_map(stage_reads)),
                None => collect(key, value, &mut reads),
            }
        }
        let objects = revision.content.get("reads").and_then(Value::as_object);
        let names_the_kind = |step: Option<&Step>| {
            objects.into_iter().flatten().any(|(name, object)| {
                let api_version = object["apiVersion"].as_str().unwrap_or_default();
                object["kind"] == kind
                    && api_version.split('/').next() == Some(group)
                    && !matches!(step, Some(Step::Key(key)) if key != name)
            })
        };
        let (mut own, mut others) = (Self::default(), Self::default());
        for Read { root, steps } in reads {
            if root == "claim" {
                own.0.push(steps);
            } else if root == "reads" && names_the_kind(steps.first()) {
                others.0.push(steps.into_iter().skip(1).collect());
            }
        }
        (own, others)
    }

    /// Returns what any part of a Composition's spec reads of its own claim, including its status.
    pub fn anywhere_in(content: &JsonMap) -> Self {
        let mut reads = Vec::new();
        for (key, value) in content {
            match value.as_array().filter(|_| key == "stages") {
                Some(stages) => reads.extend(stages.iter().flat_map(stage_reads)),
                None => collect(key, value, &mut reads),
            }
        }
        let own = reads.into_iter().filter(|read| read.root == "claim");
        Self(own.map(|read| read.steps).collect())
    }

    /// Returns whether the field at `path` below `spec` is read by its name.
    pub fn names_in_spec(&self, path: &[Step]) -> bool {
        let path = in_spec(path);
        let last = path.len() - 1;
        (self.0.iter()).any(|read| overlap(read, &path) && read.get(last) == path.get(last))
    }

    /// Adds the paths of `other`.
    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Returns whether the value at `path`, or any part of it, is read.
    pub fn overlaps(&self, path: &[Step]) -> bool {
        self.0.iter().any(|read| overlap(read, path))
    }

    /// Returns whether the field at `path` is read without being named, as happens when the object
    /// that holds it is used whole.
    pub fn encloses(&self, path: &[Step]) -> bool {
        let last = path.len().saturating_sub(1);
        self.0
            .iter()
            .any(|read| overlap(read, path) && !matches!(read.get(last), Some(Step::Key(_))))
    }
}

/// Returns a `path` below `spec` as a path from the root of a claim.
pub fn in_spec(path: &[Step]) -> Vec<Step> {
    [&[Step::Key("spec".to_owned())], path].concat()
}

/// Returns whether one path may be a prefix of the other.
fn overlap(one: &[Step], other: &[Step]) -> bool {
    one.iter()
        .zip(other)
        .all(|(a, b)| a == b || *a == Step::Any || *b == Step::Any)
}

/// Returns what one stage reads. If its `forEach` takes a list or a map unchanged, then only the
/// fields that the stage reads of `item` count as read, and not each whole item.
fn stage_reads(stage: &Value) -> Vec<Read> {
    let (mut stage, mut reads) = (stage.clone(), Vec::new());
    let source = stage.pointer_mut("/forEach/items").and_then(|items| {
        let source = Template::compile(items.as_str()?)
            .ok()?
            .plain_read()?
            .clone();
        items.take();
        Some(source)
    });
    collect("", &stage, &mut reads);
    let Some(source) = source else {
        return reads;
    };
    let in_each_item = |steps: &[Step]| Read {
        root: source.root.clone(),
        steps: [&source.steps[..], &[Step::Any], steps].concat(),
    };
    for read in reads.iter_mut().filter(|read| read.root == "item") {
        *read = in_each_item(&read.steps);
    }
    // The set of items matters even if no field of them is read. An empty key matches no real
    // field, so this read overlaps only the collection and its items.
    reads.push(in_each_item(&[Step::Key(String::new())]));
    reads
}

/// Appends the reads of every string in `value` to `reads`. `key` is the name of the field that
/// holds `value`. A `when` field is CEL, and any other is a template.
fn collect(key: &str, value: &Value, reads: &mut Vec<Read>) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                collect(key, field, reads);
            }
        }
        Value::Array(items) => {
            for item in items {
                collect(key, item, reads);
            }
        }
        Value::String(text) => {
            if key == "when"
                && let Ok(condition) = Cel::compile(text)
            {
                reads.extend_from_slice(condition.reads());
            } else if let Ok(template) = Template::compile(text) {
                reads.extend_from_slice(template.reads());
            }
        }
        _ => {}
    }
}
