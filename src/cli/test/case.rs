//! Parses a `CompositionTest`. That kind exists only in files, and has no CRD.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::api::{self, JsonMap, PlanCause};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::expr::JsonPath;
use crate::manifest::Document;

/// The kind of a test.
pub const KIND: &str = "CompositionTest";

type HasShape = fn(&Value) -> bool;

const TOP_FIELDS: [&str; 4] = ["apiVersion", "kind", "metadata", "spec"];
const SPEC_FIELDS: [(&str, HasShape, &str); 8] = [
    ("claim", Value::is_object, "a whole claim"),
    ("objects", is_list_of_objects, "a list of whole objects"),
    ("outputs", is_map_of_maps, "`STAGE: {OUTPUT: VALUE}`"),
    (
        "plans",
        Value::is_object,
        "`STAGE: FILE`, or `STAGE:` and a plan in JSON's form",
    ),
    (
        "planCause",
        |it| PlanCause::deserialize(it).is_ok(),
        "`create`, `update`, `drift` or `remove`",
    ),
    ("expect", Value::is_object, "`JSONPATH: VALUE`"),
    ("expectAbsent", is_list_of_text, "a list of JSONPaths"),
    ("expectError", is_text, "a part of the error's message"),
];

/// One test.
pub struct Case<'d> {
    pub name: &'d str,
    pub document: &'d Document,
    /// The outputs that the test gives each stage, by `NAME` or `NAME/KEY`.
    pub outputs: BTreeMap<String, JsonMap>,
    pub expectations: Vec<Expectation<'d>>,
    /// A part of the message of the error that the test expects.
    pub error: Option<&'d str>,
}

/// One entry of `expect` or `expectAbsent`.
pub struct Expectation<'d> {
    /// The entry's place in the test.
    pub at: FieldPath,
    /// The JSONPath as it was written.
    pub source: &'d str,
    pub query: JsonPath,
    /// The expected value, or `None` if the path must match nothing.
    pub value: Option<&'d Value>,
}

fn is_text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| !text.trim().is_empty())
}

fn is_map_of_maps(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|entries| entries.values().all(Value::is_object))
}

fn is_list_of_text(value: &Value) -> bool {
    value
        .as_array()
        .is_some_and(|items| items.iter().all(is_text))
}

fn is_list_of_objects(value: &Value) -> bool {
    let is_whole = |object: &Value| {
        [
            &object["apiVersion"],
            &object["kind"],
            &object["metadata"]["name"],
        ]
        .into_iter()
        .all(is_text)
    };
    value
        .as_array()
        .is_some_and(|items| items.iter().all(is_whole))
}

/// Returns the path of a field of the test's `spec`.
pub fn in_spec(field: &str) -> FieldPath {
    FieldPath::dotted("spec").key(field)
}

impl<'d> Case<'d> {
    /// Parses a test. It refuses unknown fields, because a misspelt one would make the test check
    /// less than it seems to.
    pub fn read(document: &'d Document) -> Result<Self, Vec<Fault>> {
        let (test, spec) = (&document.value, &document.value["spec"]);
        let mut faults = unknown_fields(test, &FieldPath::default(), &TOP_FIELDS);
        let known = SPEC_FIELDS.map(|(name, ..)| name);
        faults.extend(unknown_fields(spec, &FieldPath::dotted("spec"), &known));
        let mut refuse = |at: &FieldPath, cause: &str, remedy: &str| {
            faults.push(Problem::new(cause, remedy).at(at));
        };
        let version = format!("{}/v1alpha1", api::GROUP);
        if test["apiVersion"] != version {
            let at = FieldPath::dotted("apiVersion");
            refuse(
                &at,
                "there is no such version",
                &format!("write `{version}`"),
            );
        }
        let name = &test["metadata"]["name"];
        if !is_text(name) {
            refuse(
                &FieldPath::dotted("metadata.name"),
                "the test has no name",
                "give it one",
            );
        }
        for (field, has_shape, shape) in SPEC_FIELDS {
            let cause = match spec.get(field) {
                None if field == "claim" => "it is missing",
                Some(value) if !has_shape(value) => "it has the wrong shape",
                _ => continue,
            };
            refuse(&in_spec(field), cause, &format!("write {shape}"));
        }

        let present = spec["expect"].as_object().into_iter().flatten();
        let present =
            present.map(|(path, value)| (in_spec("expect").key(path), &**path, Some(value)));
        let absent = spec["expectAbsent"]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate();
        let absent = absent.filter_map(|(index, path)| {
            Some((in_spec("expectAbsent").index(index), path.as_str()?, None))
        });
        let mut expectations = Vec::new();
        for (at, source, value) in present.chain(absent) {
            match JsonPath::compile(source) {
                Ok(query) => expectations.push(Expectation {
                    at,
                    source,
                    query,
                    value,
                }),
                Err(problem) => {
                    let remedy = "write it like `$.stages.NAME.vars.X` or `$.status['a-b']`";
                    refuse(&at, &problem.cause, remedy);
                }
            }
        }
        let error = spec["expectError"].as_str();
        match (expectations.is_empty(), error) {
            (false, Some(_)) => {
                let cause = "a claim that meets an error renders nothing else to expect";
                faults.push(Problem::new(cause, "make it two tests").at(&in_spec("expectError")));
            }
            (true, None) if faults.is_empty() => {
                let remedy = "give `expect`, `expectAbsent` or `expectError`";
                let problem = Problem::new("the test expects nothing", remedy);
                faults.push(problem.at(&FieldPath::dotted("spec")));
            }
            _ => {}
        }
        if !faults.is_empty() {
            return Err(faults);
        }
        Ok(Self {
            name: name.as_str().unwrap_or_default(),
            document,
            outputs: serde_json::from_value(spec["outputs"].clone()).unwrap_or_default(),
            expectations,
            error,
        })
    }

    /// Returns the test's claim as a document of its own.
    pub fn claim(&self) -> Document {
        self.document.part(&in_spec("claim"))
    }

    /// Returns each of the test's `objects` as a document of its own.
    pub fn objects(&self) -> impl Iterator<Item = Document> {
        let count = self.document.value["spec"]["objects"]
            .as_array()
            .map_or(0, Vec::len);
        (0..count).map(|index| self.document.part(&in_spec("objects").index(index)))
    }
}

fn unknown_fields(object: &Value, at: &FieldPath, known: &[&str]) -> Vec<Fault> {
    let keys = object
        .as_object()
        .into_iter()
        .flat_map(|fields| fields.keys());
    let refuse = |key: &String| {
        Problem::unknown_name(format!("a test has no field `{key}`"), key, known).at(&at.key(key))
    };
    keys.filter(|key| !known.contains(&key.as_str()))
        .map(refuse)
        .collect()
}
