//! Where a report is written: into the claim's status, or for another team's kind into its record,
//! with no more on the object than the Composition asks for.

use serde_json::{Value, json};

use super::conditions::{self, Verdict};
use super::pass::Pass;
use super::report::{Event, Report};
use super::write::{Kind, Write};
use crate::api::JsonMap;

/// Gives an Event if the report brings a new result.
pub fn show(pass: &mut Pass, mut report: Report) -> Option<Event> {
    let observed = pass.observed;
    let theirs = (observed.is_foreign)
        .then(|| foreign_status(pass, report.fields.take(), &report.verdict()))
        .flatten();
    let (status, event) = report.into_status(pass);
    let is_new = status != *observed.shown();
    if is_new {
        pass.writes.extend(match observed.is_foreign {
            true => pass.ledger.status_write(status),
            false => Some(Write::status(Kind::Claim, &observed.claim.metadata, status)),
        });
    }
    // Its version is a precondition, so a field that their controller writes meanwhile is not lost.
    let write = |status| Write {
        own_part: Some(changes(&observed.claim.data["status"], &status)),
        ..Write::status(Kind::Claim, &observed.claim.metadata, status)
    };
    pass.writes.extend(theirs.map(write));
    event.filter(|_| is_new)
}

/// The object's whole status with our part of it in step, if that is a change.
fn foreign_status(pass: &Pass, fields: Option<JsonMap>, verdict: &Verdict) -> Option<Value> {
    let observed = pass.observed;
    let earlier = Value::from(
        observed.claim.data["status"]
            .as_object()
            .cloned()
            .unwrap_or_default(),
    );
    let mut status = earlier.clone();
    let condition_type = observed.offer.as_ref()?.condition_type.as_deref();
    if let Some(kind) = condition_type {
        let generation = observed.claim.metadata.generation.unwrap_or_default();
        let ours = verdict.condition(kind, verdict.is_ready(), (&earlier, generation), pass.now);
        let mut conditions = earlier["conditions"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        match conditions.iter_mut().find(|other| other["type"] == kind) {
            Some(slot) => *slot = ours,
            None => conditions.push(ours),
        }
        status["conditions"] = conditions.into();
    }
    let Some(blueprint) = observed.blueprint() else {
        // With no schema to go by, all that is safe is to take back a condition that is true.
        let shown = conditions::find(&earlier, condition_type?);
        return (shown["status"] == "True" && !verdict.is_ready()).then_some(status);
    };
    if let Some(fields) = fields {
        overlay(&mut status, &blueprint.status.outline(), &fields.into());
    }
    let [status, earlier] = [status, earlier].map(|it| blueprint.schema.stored_status(it));
    (status != earlier).then_some(status)
}

/// The fields and items of `new` that `old` lacks.
fn changes(old: &Value, new: &Value) -> Value {
    match new {
        Value::Object(fields) => (fields.iter())
            .filter(|(name, field)| old.get(name) != Some(field))
            .map(|(name, field)| (name.clone(), changes(&old[name], field)))
            .collect(),
        Value::Array(items) => {
            let is_new = |item: &&Value| old.as_array().is_none_or(|old| !old.contains(item));
            items.iter().filter(is_new).cloned().collect()
        }
        scalar => scalar.clone(),
    }
}

/// Sets or removes each leaf of `mapped` as `rendered` has it, and keeps every other field.
fn overlay(status: &mut Value, mapped: &Value, rendered: &Value) {
    let (Value::Object(status), Value::Object(mapped)) = (status, mapped) else {
        return;
    };
    for (name, inner) in mapped {
        match (inner, status.get_mut(name), &rendered[name]) {
            (Value::Object(_), Some(theirs @ Value::Object(_)), ours) => {
                overlay(theirs, inner, ours)
            }
            (_, _, Value::Null) => drop(status.remove(name)),
            (_, _, ours) => drop(status.insert(name.clone(), json!(ours))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_their_controller_stamps_is_no_part_of_our_write() {
        let theirs = json!({"syncedAt": 7, "db": {"tries": 7}, "conditions": [{"type": "Theirs"}]});
        let mut both = theirs.clone();
        both["db"]["host"] = "h".into();
        both["conditions"] = json!([{"type": "Theirs"}, {"type": "Ours"}]);
        assert_eq!(
            changes(&theirs, &both),
            json!({"db": {"host": "h"}, "conditions": [{"type": "Ours"}]})
        );
    }

    #[test]
    fn only_the_mapped_fields_change() {
        let mut status = json!({"theirs": 1, "gone": 2, "db": {"theirs": 3, "host": "old"}});
        let mapped = json!({"gone": null, "new": {"a": null}, "db": {"host": null, "port": null}});
        overlay(
            &mut status,
            &mapped,
            &json!({"new": {"a": 4}, "db": {"host": "h"}}),
        );
        assert_eq!(
            status,
            json!({"theirs": 1, "new": {"a": 4}, "db": {"theirs": 3, "host": "h"}})
        );
    }
}
