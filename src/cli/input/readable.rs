//! Finds the objects in the files that Compositions read, and converts them to the form that the
//! API server would return.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use data_encoding::BASE64;
use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::Value;

use super::claims::Admission;
use super::compositions::Kinds;
use super::objects::{deserialize, in_namespace, kind_of, repeated};
use crate::api::{JsonMap, labels};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::blueprint::{Readable, Step};
use crate::cli::diagnostic::Report;
use crate::manifest::Document;
use crate::render::{Found, Reference};

/// The Secrets, ConfigMaps and claims that a Composition may read.
#[derive(Default)]
pub struct Readables(BTreeMap<Reference, Arc<DynamicObject>>);

impl Readables {
    /// Collects the objects whose kind some Composition reads.
    pub(super) fn gather<'d>(
        documents: impl Iterator<Item = (&'d Document, Admission)>,
        kinds: &Kinds,
        default_namespace: &str,
        report: &mut Report,
    ) -> Self {
        let served = kinds.values().flat_map(|kind| kind.served.values());
        let steps = served.flat_map(|served| &served.blueprint.steps);
        let wanted: BTreeSet<_> = steps
            .filter_map(|step| match step {
                Step::Read(read) => Some(&read.readable),
                _ => None,
            })
            .collect();
        let mut objects = Self::default();
        for (document, admission) in documents {
            let text = |field: &str| document.value[field].as_str().unwrap_or_default();
            let readable = Readable::of(text("apiVersion"), text("kind"));
            let Some(readable) = readable.filter(|readable| wanted.contains(readable)) else {
                continue;
            };
            let written = in_namespace(&document.value, default_namespace);
            let is_labelled = !written["metadata"]["labels"][labels::READABLE].is_null();
            let stored = match &readable {
                Readable::Claim { .. } => stored_claim(written, admission),
                _ => stored_data(written, &readable),
            };
            match stored.and_then(|stored| deserialize::<DynamicObject>(stored, "")) {
                Ok(mut object) => {
                    let kind = kinds.get(&kind_of(&document.value));
                    if let Some(renames) = kind.and_then(|it| it.schema.as_ref()?.renames())
                        && let Some(spec) = object.data.get_mut("spec")
                    {
                        renames.add_every_spelling(spec);
                    }
                    let is_new = objects.insert(readable, object);
                    if is_labelled && !is_new {
                        report.refuse(
                            document,
                            &repeated("another object of this kind has this name"),
                        );
                    }
                }
                // An object without the label cannot be read, unless it is a claim. A claim's
                // faults have been reported already.
                Err(faults) if is_labelled => report.refuse(document, &faults),
                Err(_) => {}
            }
        }
        objects
    }

    /// Looks up an object. The renderer decides whether the claim is allowed to read it.
    pub fn find(&self, reference: &Reference) -> Found {
        self.0
            .get(reference)
            .cloned()
            .map_or(Found::Absent, Found::Object)
    }

    /// Adds an object. Returns false if it replaces a different object of the same name.
    fn insert(&mut self, readable: Readable, object: DynamicObject) -> bool {
        let reference = Reference {
            readable,
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
        };
        let object = Arc::new(object);
        let earlier = self.0.insert(reference, Arc::clone(&object));
        earlier.is_none_or(|earlier| earlier == object)
    }
}

/// Returns a claim with its defaults, if its schema is known. It keeps the given status, which the
/// API server would drop from a new object.
fn stored_claim(written: Value, admission: Admission) -> Result<Value, Vec<Fault>> {
    let Some(admitted) = admission else {
        return Ok(written);
    };
    let mut stored = admitted?;
    if let (Some(fields), Some(status)) = (stored.as_object_mut(), written.get("status")) {
        fields.insert("status".to_owned(), status.clone());
    }
    Ok(stored)
}

/// Returns a Secret or ConfigMap as it would be stored. A Secret's `stringData` is merged into its
/// `data`, and overrides it. No fault quotes a value.
fn stored_data(mut written: Value, readable: &Readable) -> Result<Value, Vec<Fault>> {
    let (plain, encoded) = match readable {
        Readable::Secret => ("stringData", "data"),
        _ => ("data", "binaryData"),
    };
    let mut faults = Vec::new();
    let plain_values = texts(&written, plain, &mut faults);
    let mut encoded_values = texts(&written, encoded, &mut faults);
    for (key, text) in &mut encoded_values {
        text.retain(|c| c != '\n' && c != '\r');
        if BASE64.decode(text.as_bytes()).is_err() {
            let problem = Problem::new(
                "it is not base 64",
                format!("encode it, or put it in `{plain}`"),
            );
            faults.push(problem.at(&FieldPath::dotted(encoded).key(key)));
        }
    }
    if *readable == Readable::Secret {
        let encode = |(key, text): (String, String)| (key, BASE64.encode(text.as_bytes()));
        encoded_values.extend(plain_values.into_iter().map(encode));
    }
    if let Some(fields) = written.as_object_mut() {
        let values = encoded_values
            .into_iter()
            .map(|(key, text)| (key, text.into()));
        fields.insert(encoded.to_owned(), values.collect::<JsonMap>().into());
    }
    if faults.is_empty() {
        Ok(written)
    } else {
        Err(faults)
    }
}

/// Returns the entries of a map of strings, and adds a fault for anything else in it.
fn texts(object: &Value, field: &str, faults: &mut Vec<Fault>) -> BTreeMap<String, String> {
    let path = FieldPath::dotted(field);
    if !object[field].is_object() && !object[field].is_null() {
        faults.push(Problem::new("it is not a map", "write `KEY: VALUE`").at(&path));
    }
    let mut texts = BTreeMap::new();
    for (key, value) in object[field].as_object().into_iter().flatten() {
        match value {
            Value::String(_) | Value::Null => {
                texts.insert(key.clone(), value.as_str().unwrap_or_default().to_owned());
            }
            _ => faults.push(Problem::new("it is not text", "quote it").at(&path.key(key))),
        }
    }
    texts
}
