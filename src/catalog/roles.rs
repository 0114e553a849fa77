//! Keeps the cluster roles that add a claim kind to Kubernetes' `view` and `edit` roles.

use std::sync::Arc;

use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::{Resource, ResourceExt};
use serde_json::json;

use crate::api::labels;
use crate::objects::{Kind, Write, has_labels_and_annotations};

/// The verbs of each role. Kubernetes adds `view` to `edit`. Neither covers the status subresource,
/// which only the controller writes.
const ROLES: [(&str, &[&str]); 2] = [
    ("view", &["get", "list", "watch"]),
    (
        "edit",
        &["create", "delete", "deletecollection", "patch", "update"],
    ),
];

/// Returns the next write that brings the roles up to date. The CRD owns them, so they are deleted
/// with it.
pub fn role_write(crd: &Crd, composition: &str, stored: &[Arc<ClusterRole>]) -> Option<Write> {
    ROLES.iter().find_map(|(level, verbs)| {
        let mut wanted = ClusterRole {
            rules: Some(vec![PolicyRule {
                api_groups: Some(vec![crd.spec.group.clone()]),
                resources: Some(vec![crd.spec.names.plural.clone()]),
                verbs: verbs.iter().map(|verb| (*verb).to_owned()).collect(),
                ..PolicyRule::default()
            }]),
            ..ClusterRole::default()
        };
        wanted.metadata.name = Some(format!("claimform:{}:{level}", crd.name_any()));
        let all_labels = wanted.labels_mut();
        all_labels.insert(labels::COMPOSITION.to_owned(), composition.to_owned());
        // As with Kubernetes' own cluster-scoped kinds, `edit` gives no right to change these.
        if crd.spec.scope == "Namespaced" || *level == "view" {
            let aggregate = format!("rbac.authorization.k8s.io/aggregate-to-{level}");
            all_labels.insert(aggregate, "true".to_owned());
        }

        let Some(current) = stored
            .iter()
            .find(|it| it.metadata.name == wanted.metadata.name)
        else {
            // The owner is set only on creation. Some clusters let only those who may delete an
            // object change its owner.
            wanted.metadata.owner_references = Some(Vec::from_iter(crd.owner_ref(&())));
            let key = Kind::ClusterRole.key_of(&wanted.metadata);
            return Some(Write::create(key, json!(wanted)));
        };
        let body = json!(wanted);
        let is_current =
            current.rules == wanted.rules && has_labels_and_annotations(&current.metadata, &body);
        (!is_current).then(|| Write::replace(Kind::ClusterRole, &current.metadata, body))
    })
}
