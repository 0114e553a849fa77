//! Turns the documents in the files into previews to create.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::{ApiResource, DynamicObject};
use kube::{CustomResourceExt, Resource};
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::{
    self, ClusterPreview, ClusterPreviewSpec, Composition, ModulePackage, Preview, PreviewSpec,
    labels,
};
use crate::base::fault::Problem;
use crate::cli::claims::Cluster;
use crate::cli::diagnostic::Report;
use crate::cli::failure::Failure;
use crate::cli::input::{admit, check_type_fields, in_namespace, kind_of, of_kind};
use crate::cli::terminal::escaped;
use crate::cli::{print, site};
use crate::manifest::Document;

/// The API server takes objects of 1.5 MiB.
const MAX_PREVIEW_BYTES: usize = 1400 << 10;

/// A `Preview` or a `ClusterPreview` to create.
pub struct Request {
    pub resource: ApiResource,
    pub object: DynamicObject,
}

/// Returns one `ClusterPreview` if the files hold a Composition, a package or a cluster-scoped claim.
/// Otherwise it returns a `Preview` for each namespace and kind, which needs only the right to edit those claims.
pub async fn requests(
    cluster: &Cluster,
    documents: &[Document],
    mut report: Report,
    is_namespaced: bool,
    timeout_seconds: i32,
) -> Result<Vec<Request>, Failure> {
    for document in documents {
        report.keep(document, check_type_fields(&document.value));
    }
    let mut spec = ClusterPreviewSpec {
        namespace: is_namespaced.then(|| cluster.namespace.clone()),
        timeout_seconds: Some(timeout_seconds),
        ..ClusterPreviewSpec::default()
    };
    let mut new_kinds = BTreeSet::new();
    for document in of_kind(documents, api::GROUP, "ModulePackage") {
        report.keep(
            document,
            admit::<ModulePackage>(&ModulePackage::crd(), document),
        );
        spec.packages.push(manifest(&document.value));
    }
    for document in of_kind(documents, api::GROUP, "Composition") {
        if let Some(Composition { spec, .. }) =
            report.keep(document, admit(&Composition::crd(), document))
        {
            new_kinds.insert((spec.claim.group().to_owned(), spec.claim.kind));
        }
        spec.compositions.push(manifest(&document.value));
    }
    report.finish()?;

    let served = cluster.served_kinds().await;
    let (mut by_resource, mut ignored) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    let mut has_cluster_claims = false;
    for document in documents {
        let (group, kind) = kind_of(&document.value);
        let found = served
            .iter()
            .find(|it| it.resource.group == group && it.resource.kind == kind);
        if found.is_some() || new_kinds.contains(&(group.clone(), kind.clone())) {
            has_cluster_claims |= found.is_some_and(|it| it.is_cluster_scoped);
            let claim = manifest(&in_namespace(&document.value, &cluster.namespace));
            let namespace = claim["metadata"]["namespace"]
                .as_str()
                .unwrap_or_default()
                .to_owned();
            let plural = found
                .map(|it| it.resource.plural.clone())
                .unwrap_or_default();
            by_resource
                .entry((namespace, group, plural))
                .or_default()
                .push(claim);
        } else if !kind.is_empty() && group != api::GROUP {
            ignored.insert(escaped(&kind));
        }
    }
    if !ignored.is_empty() {
        let kinds = ignored.into_iter().collect::<Vec<_>>().join(", ");
        print::to_stderr(
            "note",
            &format!("these are not kinds of claims, and are left out: {kinds}"),
        );
    }
    if has_cluster_claims || !(spec.packages.is_empty() && spec.compositions.is_empty()) {
        spec.claims = by_resource.into_values().flatten().collect();
        return Ok(vec![request(&ClusterPreview::new("", spec), None)?]);
    }
    if by_resource.is_empty() {
        let remedy = "name files that do, and check the `apiVersion` and `kind` of claims";
        return Err(Problem::new("the files hold no Composition, package or claim", remedy).into());
    }
    let previews = by_resource
        .into_iter()
        .map(|((namespace, group, resource), claims)| {
            let namespace = site::namespace(&namespace).map_err(|remedy| {
                Problem::new(
                    format!("`{}` is not a namespace's name", escaped(&namespace)),
                    remedy,
                )
            })?;
            let spec = PreviewSpec {
                group,
                resource,
                claims,
                timeout_seconds: Some(timeout_seconds),
            };
            request(&Preview::new("", spec), Some(namespace))
        });
    Ok(previews.collect::<Result<_, _>>()?)
}

/// Returns an object without what `kubectl get` adds to it.
fn manifest(object: &Value) -> Value {
    let mut object = object.clone();
    let mut remove = |parent: &str, field: &str| {
        if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
            fields.remove(field);
        }
    };
    remove("", "status");
    remove("/metadata", "managedFields");
    remove("/metadata/annotations", labels::LAST_APPLIED);
    object
}

fn request<K: Resource<DynamicType = ()> + Serialize>(
    preview: &K,
    namespace: Option<String>,
) -> Result<Request, Problem> {
    let resource = ApiResource::erase::<K>(&());
    let mut object =
        DynamicObject::new("", &resource).data(json!({"spec": json!(preview)["spec"]}));
    object.metadata.name = None;
    (object.metadata.generate_name, object.metadata.namespace) =
        (Some("plan-".to_owned()), namespace);
    if object.data.to_string().len() > MAX_PREVIEW_BYTES {
        return Err(Problem::new(
            "the objects in the files are over the 1.4 MB that one preview can hold",
            "give only the files that have changed",
        ));
    }
    Ok(Request { resource, object })
}
