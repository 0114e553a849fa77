//! Which parts of a claim a revision reads.
//!
//! They are taken from the revision's text, so they are known even if it does not compile today.

use serde_json::Value;

use crate::api::CompositionRevisionSpec;
use crate::expr::{Cel, Read, Step, Template};

/// Paths from the root of a claim. Each is read with all that lies below it.
#[derive(Clone, Default)]
pub struct ClaimReads(Vec<Vec<Step>>);

impl ClaimReads {
    /// What the revision reads of its own claim, and of other claims of the given group and kind.
    pub fn of(revision: &CompositionRevisionSpec, (group, kind): (&str, &str)) -> (Self, Self) {
        let mut reads = Vec::new();
        // A status is only shown, and reaches no module.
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

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Whether the value at `path`, or a part of it, is read in any way.
    pub fn overlaps(&self, path: &[Step]) -> bool {
        self.0.iter().any(|read| overlap(read, path))
    }

    /// Whether the field at `path` is read without being named, as when its object is passed whole.
    pub fn encloses(&self, path: &[Step]) -> bool {
        let last = path.len().saturating_sub(1);
        (self.0.iter())
            .any(|read| overlap(read, path) && !matches!(read.get(last), Some(Step::Key(_))))
    }
}

fn overlap(one: &[Step], other: &[Step]) -> bool {
    (one.iter().zip(other)).all(|(a, b)| a == b || *a == Step::Any || *b == Step::Any)
}

/// If `forEach` takes its items unchanged, only what the stage reads of `item` is read of them.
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
    // Which items there are matters even if none is read. The empty name stands for no field.
    reads.push(in_each_item(&[Step::Key(String::new())]));
    reads
}

fn collect(key: &str, value: &Value, reads: &mut Vec<Read>) {
    match value {
        Value::Object(fields) => (fields.iter()).for_each(|(key, it)| collect(key, it, reads)),
        Value::Array(items) => items.iter().for_each(|item| collect(key, item, reads)),
        Value::String(text) => {
            if let Some(Ok(condition)) = (key == "when").then(|| Cel::compile(text)) {
                reads.extend_from_slice(condition.reads());
            } else if let Ok(template) = Template::compile(text) {
                reads.extend_from_slice(template.reads());
            }
        }
        _ => {}
    }
}
