//! Evaluates an entry of `reads`: looks up the object, and checks that the claim may read it.

use std::sync::Arc;

use kube::core::DynamicObject;
use serde_json::{Value, json};

use super::builtins::visible_metadata;
use super::evaluate::Evaluator;
use super::objects::{
    FindObject, Found, Lookups, Reference, decode_secret, has_readable_label, is_ready_for_readers,
};
use super::unresolved::{Missing, Unresolved, fail_at};
use crate::api::labels;
use crate::base::fault::Problem;
use crate::blueprint::{ObjectRead, Readable, parse_object_name};

/// Returns the value of `reads.NAME`, and adds the object to `lookups`. Returns `None` if the
/// template gives no name, or if the read is optional and its object does not exist.
pub fn read_object(
    evaluator: &Evaluator,
    read: &ObjectRead,
    claim_namespace: &str,
    find_object: FindObject,
    lookups: &mut Lookups,
) -> Result<Option<Value>, Unresolved> {
    let name = match evaluator.value(&read.object_name)? {
        None | Some(Value::Null) => return Ok(None),
        Some(name) => name,
    };
    let reference = Reference {
        readable: read.readable.clone(),
        namespace: read
            .namespace
            .as_deref()
            .unwrap_or(claim_namespace)
            .to_owned(),
        name: fail_at(parse_object_name(&name), &read.path.key("name"))?.to_owned(),
    };
    let found = find_object(&reference);
    let is_existing_claim = matches!(
        (&found, &read.readable),
        (Found::Object(_), Readable::Claim { .. })
    );
    let result = check_access(found, &reference, read.optional);
    *lookups.entry(reference).or_default() |= read.optional && matches!(result, Ok(Some(_)));
    match result {
        Ok(object) => Ok(object.map(|object| visible_fields(&read.readable, &object))),
        Err(problem) => {
            let why = Missing {
                is_pending_claim: is_existing_claim,
                fault: problem.at(&read.path),
            };
            Err(Unresolved::waiting_for_read(&read.name, why))
        }
    }
}

/// Returns the object if a claim may read it now, or `None` if an optional read goes without it.
fn check_access(
    found: Found,
    reference: &Reference,
    is_optional: bool,
) -> Result<Option<Arc<DynamicObject>>, Problem> {
    match (found, &reference.readable) {
        (Found::Object(claim), Readable::Claim { .. }) if is_ready_for_readers(&claim) => {
            Ok(Some(claim))
        }
        (Found::Object(_), Readable::Claim { .. }) => Err(Problem::new(
            format!("{reference} is not Ready"),
            "wait for it, or see what holds it up",
        )),
        (Found::Object(object), _) if has_readable_label(&object) => Ok(Some(object)),
        (Found::Unknown, _) => Err(Problem::new(
            format!("{reference} is not of a kind that a Composition has made and serves"),
            "ask the platform team to see that one does, and that the read has the kind's `scope`",
        )),
        (Found::Moved, _) => Err(Problem::new(
            format!("{reference} has been moved"),
            "read it under its new name",
        )),
        _ if is_optional => Ok(None),
        (_, Readable::Claim { .. }) => Err(Problem::new(
            format!("{reference} does not exist"),
            "create it",
        )),
        // An absent object and an unlabelled one get the same message, so that a claim cannot be
        // used to find out which objects exist.
        _ => Err(Problem::new(
            format!("{reference} does not exist, or is not labelled as readable"),
            format!("create it with the label `{}: \"true\"`", labels::READABLE),
        )),
    }
}

/// Returns the object as templates see it.
fn visible_fields(readable: &Readable, object: &DynamicObject) -> Value {
    let fields = readable.content_fields();
    let contents = match readable {
        Readable::Secret => decode_secret(object),
        _ => fields.map(|field| object.data[field].as_object().cloned().unwrap_or_default()),
    };
    let mut visible = json!({
        "apiVersion": object.types.as_ref().map_or("v1", |types| &types.api_version),
        "kind": readable.kind(),
        "metadata": visible_metadata(&object.metadata),
    });
    for (field, content) in fields.into_iter().zip(contents) {
        visible[field] = content.into();
    }
    visible
}
