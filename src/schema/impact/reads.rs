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
            collect(key, value, &mut reads);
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
