//! Parses a Composition's `reads`.

use super::declarations::Scope;
use super::names::check_name;
use super::parser::Parser;
use crate::api::{self, ClaimScope};
use crate::base::fault::{FieldPath, Problem};
use crate::blueprint::model::{ObjectRead, Readable, Tree, parse_object_name};
use crate::schema::is_dns_label;

/// Parses one entry of `reads`. Reports a fault and returns `None` if its kind cannot be read.
pub fn parse_read(parser: &mut Parser, name: &str, read: &api::Read) -> Option<ObjectRead> {
    let path = FieldPath::dotted("spec.reads").key(name);
    parser.report(check_name(name), &path);
    let object_name = parser.template(&read.name, &path.key("name"), Scope::Claim);
    if let Tree::Constant(constant) = &object_name {
        parser.report(parse_object_name(constant), &path.key("name"));
    }
    if let Some(namespace) = &read.namespace
        && !is_dns_label(namespace)
    {
        let problem = Problem::new(
            "it is not a namespace's name, and cannot be a template",
            "write the name, or leave it out to read in the claim's own namespace",
        );
        parser.faults.push(problem.at(&path.key("namespace")));
    }
    let Some(readable) = Readable::of(&read.api_version, &read.kind) else {
        let problem = Problem::new(
            format!("a {} of `{}` cannot be read", read.kind, read.api_version),
            "read a `v1` ConfigMap, a `v1` Secret or another claim",
        );
        parser.faults.push(problem.at(&path.key("kind")));
        return None;
    };
    let is_cluster_scoped = read.scope == Some(ClaimScope::Cluster);
    let is_claim = matches!(readable, Readable::Claim { .. });
    if is_cluster_scoped && (read.namespace.is_some() || !is_claim) {
        let problem = Problem::new(
            "only a claim can be cluster-scoped, and it then has no namespace",
            "remove `scope` or `namespace`",
        );
        parser.faults.push(problem.at(&path.key("scope")));
    }
    let namespace = read
        .namespace
        .clone()
        .or(is_cluster_scoped.then(String::new));
    if namespace.is_none() && parser.declarations.is_cluster_scoped {
        let problem = Problem::new(
            "a cluster-scoped claim has no namespace of its own to read in",
            "set `namespace`, or `scope: Cluster` for a cluster-scoped claim",
        );
        parser.faults.push(problem.at(&path));
    }
    Some(ObjectRead {
        name: name.to_owned(),
        path,
        readable,
        object_name,
        namespace,
        optional: read.optional,
    })
}
