//! Finds the kind of a document, and parses it as that kind.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::base::fault::{Fault, FieldPath, Problem};
use crate::manifest::Document;
use crate::schema::admit_object;

/// The kinds in claimform's own API group.
pub const OUR_KINDS: [&str; 12] = [
    "ModulePackage",
    "Composition",
    "CompositionRevision",
    "CompositionTest",
    "PlanApproval",
    "ClaimRecord",
    "ClaimImport",
    "ClaimHistory",
    "RunLog",
    "PlanReport",
    "Preview",
    "ClusterPreview",
];

/// Returns an object's API group and kind. Each is empty if the object does not give it.
pub fn kind_of(object: &Value) -> (String, String) {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    let group = text("apiVersion")
        .split_once('/')
        .map_or("", |(group, _)| group);
    (group.to_owned(), text("kind").to_owned())
}

/// Refuses a Kubernetes object with no proper `apiVersion` or `kind`, as kubectl does. A document
/// with at most one of an object's fields, such as Helm's `Chart.yaml`, is not taken for an object.
pub fn check_type_fields(document: &Value) -> Result<(), Vec<Fault>> {
    let is_object = |value: &Value| {
        let fields = ["apiVersion", "kind", "metadata", "spec"].into_iter();
        fields.filter(|field| value.get(field).is_some()).count() > 1
    };
    if document
        .as_array()
        .is_some_and(|it| it.iter().any(is_object))
    {
        let problem = Problem::new(
            "the document is a list, not an object",
            "put `---` between the objects, or make them the `items` of a `kind: List`",
        );
        return Err(vec![problem.at(&FieldPath::default())]);
    }
    if !is_object(document) {
        return Ok(());
    }
    let examples = [
        ("apiVersion", "platform.example.com/v1"),
        ("kind", "Postgres"),
    ];
    let faults = examples.into_iter().filter_map(|(field, example)| {
        let cause = match document[field].as_str() {
            None | Some("") => format!("the object names no `{field}`"),
            Some(group) if field == "apiVersion" && group.contains('.') && !group.contains('/') => {
                format!("`{group}` is not a group and a version")
            }
            Some(_) => return None,
        };
        let remedy = format!("write it like `{field}: {example}`");
        Some(Problem::new(cause, remedy).at(&FieldPath::dotted(field)))
    });
    let faults: Vec<_> = faults.collect();
    if faults.is_empty() {
        Ok(())
    } else {
        Err(faults)
    }
}

/// Returns the documents of one group and kind.
pub fn of_kind<'d>(
    documents: &'d [Document],
    group: &str,
    kind: &str,
) -> impl Iterator<Item = &'d Document> {
    let wanted = (group.to_owned(), kind.to_owned());
    documents
        .iter()
        .filter(move |document| kind_of(&document.value) == wanted)
}

/// Defaults and validates a document against a CRD, and parses it.
pub fn admit<K: DeserializeOwned>(crd: &Crd, document: &Document) -> Result<K, Vec<Fault>> {
    deserialize(admit_object(crd, &document.value)?, "")
}

/// Parses a value, or returns a fault at the field that does not fit. `within` is the dotted path
/// of the value in its document.
pub fn deserialize<T: DeserializeOwned>(value: Value, within: &str) -> Result<T, Vec<Fault>> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let start = if within.is_empty() {
            FieldPath::default()
        } else {
            FieldPath::dotted(within)
        };
        let path = error
            .path()
            .iter()
            .fold(start, |path, segment| match segment {
                serde_path_to_error::Segment::Seq { index } => path.index(*index),
                other => path.key(&other.to_string()),
            });
        vec![
            Problem::new(
                error.inner().to_string(),
                "correct it, and quote text that YAML would read as something else",
            )
            .at(&path),
        ]
    })
}

/// Returns the fault for an object that has the name of another.
pub fn repeated(cause: &str) -> Vec<Fault> {
    vec![Problem::new(cause, "keep only one of them").at(&FieldPath::dotted("metadata.name"))]
}

/// Returns a copy of the object, in the `default` namespace if it names none.
pub fn in_namespace(object: &Value, default: &str) -> Value {
    let mut object = object.clone();
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        let namespace = metadata.entry("namespace").or_insert(Value::Null);
        if namespace.is_null() || namespace == "" {
            *namespace = default.into();
        }
    }
    object
}
