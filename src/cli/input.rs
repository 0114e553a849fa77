//! Sorts the documents of the offline commands by kind, and admits each as the API server would.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::core::{DynamicObject, ObjectMeta};
use kube::{CustomResourceExt, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Failure;
use super::site::LoadedSite;
use crate::api::{self, Composition, ModulePackage};
use crate::blueprint::{Blueprint, Packages, missing_package};
use crate::fault::{Fault, FieldPath, Problem};
use crate::identity::ClaimKey;
use crate::manifest::Document;
use crate::schema::admit_object;

const OUR_KINDS: [&str; 5] = [
    "ModulePackage",
    "Composition",
    "CompositionRevision",
    "PlanApproval",
    "ClaimRecord",
];

pub struct Input<'d> {
    pub namespaces: BTreeMap<String, ObjectMeta>,
    pub claims: Vec<Claim<'d>>,
    pub warnings: Vec<String>,
}

pub struct Claim<'d> {
    pub key: ClaimKey,
    pub object: DynamicObject,
    pub document: &'d Document,
    pub served_by: Arc<Served<'d>>,
}

pub struct Served<'d> {
    pub blueprint: Blueprint,

    pub document: &'d Document,
}

/// By group and kind. A Composition with faults is present but empty, so that its claims are not
/// reported as well.
type Kinds<'d> = BTreeMap<(String, String), Option<Arc<Served<'d>>>>;

#[derive(Default)]
struct Reader {
    refused_packages: Vec<String>,
    errors: Vec<String>,
    warnings: Vec<String>,
}

/// Fails with every fault in every document.
pub fn read<'d>(
    documents: &'d [Document],
    site: &LoadedSite,
    default_namespace: &str,
) -> Result<Input<'d>, Failure> {
    let mut reader = Reader::default();
    for document in documents {
        reader.keep(document, check_our_kind(&document.value));
    }
    let packages = reader.packages(documents);
    let kinds = reader.compositions(documents, &packages, site);
    let namespaces = of_kind(documents, "", "Namespace").filter_map(|document| {
        let metadata = document.value["metadata"].clone();
        let meta: ObjectMeta = reader.keep(document, deserialize(metadata, "metadata"))?;
        Some((meta.name.clone()?, meta))
    });
    let namespaces = namespaces.collect();
    let claims = reader.claims(documents, &kinds, default_namespace);
    match reader.errors.is_empty() {
        true => Ok(Input {
            namespaces,
            claims,
            warnings: reader.warnings,
        }),
        false => Err(Failure(reader.errors)),
    }
}

impl Reader {
    fn keep<T>(&mut self, document: &Document, result: Result<T, Vec<Fault>>) -> Option<T> {
        result
            .map_err(|faults| self.errors.extend(Failure::within(document, &faults).0))
            .ok()
    }

    fn packages(&mut self, documents: &[Document]) -> Packages {
        let (mut packages, crd) = (Packages::new(), ModulePackage::crd());
        for document in of_kind(documents, api::GROUP, "ModulePackage") {
            let Some(package) = self.keep(document, admit::<ModulePackage>(&crd, document)) else {
                let name = document.value["metadata"]["name"].as_str();
                self.refused_packages.extend(name.map(str::to_owned));
                continue;
            };
            let earlier = packages.insert(package.name_any(), Arc::new(package.clone()));
            if earlier.is_some_and(|earlier| earlier.spec != package.spec) {
                self.keep::<()>(
                    document,
                    Err(repeated("another ModulePackage has this name")),
                );
            }
        }
        packages
    }

    fn compositions<'d>(
        &mut self,
        documents: &'d [Document],
        packages: &Packages,
        site: &LoadedSite,
    ) -> Kinds<'d> {
        let (mut kinds, crd) = (Kinds::new(), Composition::crd());
        for document in of_kind(documents, api::GROUP, "Composition") {
            let composition = self.keep(document, admit::<Composition>(&crd, document));
            let served = composition.and_then(|composition| {
                let blueprint = self.compile(document, &composition, packages, site)?;
                let doubts = blueprint.schema.warnings().iter();
                self.warnings
                    .extend(doubts.map(|fault| document.describe(fault)));

                Some(Arc::new(Served {
                    blueprint,

                    document,
                }))
            });
            let (group, kind) = kind_of(&document.value["spec"]["claim"]);
            if !kind.is_empty() && kinds.insert((group, kind), served).is_some() {
                self.keep::<()>(
                    document,
                    Err(repeated("another Composition declares this kind")),
                );
            }
        }
        kinds
    }

    /// A package that was refused has its own fault, and is not reported again as missing.
    fn compile(
        &mut self,
        document: &Document,
        composition: &Composition,
        packages: &Packages,
        site: &LoadedSite,
    ) -> Option<Blueprint> {
        let faults = match Blueprint::compile(composition, packages, &site.site) {
            Ok(blueprint) => return Some(blueprint),
            Err(faults) => faults,
        };
        let is_echo = |fault: &Fault| {
            (self.refused_packages.iter()).any(|name| fault.problem == missing_package(name))
        };
        let faults = faults.iter().filter(|fault| !is_echo(fault));
        (self.errors).extend(faults.map(|fault| site.describe(document, fault)));
        None
    }

    fn claims<'d>(
        &mut self,
        documents: &'d [Document],
        kinds: &Kinds<'d>,
        default_namespace: &str,
    ) -> Vec<Claim<'d>> {
        let mut claims = BTreeMap::new();
        for document in documents {
            let (group, kind) = kind_of(&document.value);
            let Some(known) = kinds.get(&(group.clone(), kind.clone())) else {
                self.warn_of_unserved(document, kinds);
                continue;
            };
            let Some(served) = known else { continue };
            let mut value = document.value.clone();
            if let Some(metadata) = value["metadata"].as_object_mut() {
                let namespace = metadata.entry("namespace").or_insert(Value::Null);
                if namespace.is_null() || namespace == "" {
                    *namespace = default_namespace.into();
                }
            }
            let admitted = served
                .blueprint
                .schema
                .admit(&value)
                .and_then(|value| deserialize(value, ""));
            let Some(object) = self.keep::<DynamicObject>(document, admitted) else {
                continue;
            };
            let key = ClaimKey {
                group,
                kind,
                namespace: object.namespace().unwrap_or_default(),
                name: object.name_any(),
            };
            let claim = Claim {
                key: key.clone(),
                object,
                document,
                served_by: Arc::clone(served),
            };
            if claims.insert(key, claim).is_some() {
                self.keep::<()>(
                    document,
                    Err(repeated("another claim has this kind, namespace and name")),
                );
            }
        }
        claims.into_values().collect()
    }

    /// Other kinds are passed over, but one with our group or our kind is probably misspelt.
    fn warn_of_unserved(&mut self, document: &Document, kinds: &Kinds) {
        let (group, kind) = kind_of(&document.value);
        let known: Vec<_> = kinds
            .keys()
            .filter(|(other, _)| *other == group)
            .map(|(_, kind)| kind)
            .collect();
        if !known.is_empty() {
            let cause = format!("no Composition here serves `{kind}`, so it is passed over");
            let fault = Problem::unknown_name(cause, &kind, known).at(&FieldPath::dotted("kind"));
            self.warnings.push(document.describe(&fault));
        } else if let Some((meant, _)) = kinds.keys().find(|(_, other)| *other == kind) {
            self.warn_of_group(document, meant);
        } else if OUR_KINDS.contains(&kind.as_str())
            && group != api::GROUP
            && (group.is_empty() || group.contains("claimform"))
        {
            self.warn_of_group(document, api::GROUP);
        }
    }

    fn warn_of_group(&mut self, document: &Document, meant: &str) {
        let problem = Problem::new(
            format!("its group is not `{meant}`, so it is passed over"),
            format!("write `apiVersion: {meant}/VERSION` if it is meant for claimform"),
        );
        let fault = problem.at(&FieldPath::dotted("apiVersion"));
        self.warnings.push(document.describe(&fault));
    }
}

fn kind_of(object: &Value) -> (String, String) {
    let text = |field: &str| object[field].as_str().unwrap_or_default();
    let group = text("apiVersion")
        .split_once('/')
        .map_or("", |(group, _)| group);
    (group.to_owned(), text("kind").to_owned())
}

fn of_kind<'d>(
    documents: &'d [Document],
    group: &str,
    kind: &str,
) -> impl Iterator<Item = &'d Document> {
    let wanted = (group.to_owned(), kind.to_owned());
    documents
        .iter()
        .filter(move |document| kind_of(&document.value) == wanted)
}

fn check_our_kind(object: &Value) -> Result<(), Vec<Fault>> {
    match kind_of(object) {
        (group, kind) if group == api::GROUP && !OUR_KINDS.contains(&kind.as_str()) => {
            let cause = format!("{group} has no kind `{kind}`");
            Err(vec![
                Problem::unknown_name(cause, &kind, OUR_KINDS).at(&FieldPath::dotted("kind")),
            ])
        }
        _ => Ok(()),
    }
}

fn admit<K: DeserializeOwned>(crd: &Crd, document: &Document) -> Result<K, Vec<Fault>> {
    deserialize(admit_object(crd, &document.value)?, "")
}

/// `within` is the dotted path of the value in its document.
fn deserialize<T: DeserializeOwned>(value: Value, within: &str) -> Result<T, Vec<Fault>> {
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

fn repeated(cause: &str) -> Vec<Fault> {
    vec![Problem::new(cause, "keep only one of them").at(&FieldPath::dotted("metadata.name"))]
}
