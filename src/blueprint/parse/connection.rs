//! Parses a Composition's `connectionSecret`.

use std::collections::BTreeMap;

use super::declarations::Scope;
use super::parser::Parser;
use crate::api::ConnectionSecret;
use crate::base::fault::{FieldPath, Problem};
use crate::blueprint::model::{Connection, Fields, Tree, is_reserved_key};
use crate::schema::is_label_key;

/// Parses `connectionSecret`, and checks its keys and whichever of its metadata is constant.
pub fn parse_connection(parser: &mut Parser, secret: &ConnectionSecret) -> Connection {
    let path = FieldPath::dotted("spec.connectionSecret");
    let mut metadata = Fields::new();
    let problem = match (parser.declarations.is_cluster_scoped, &secret.namespace) {
        (true, None) => Err(Problem::new(
            "a cluster-scoped claim has no namespace for its Secret",
            "set `namespace`",
        )),
        (false, Some(_)) => Err(Problem::new(
            "the Secret of a namespaced claim is always in the claim's own namespace",
            "remove `namespace`",
        )),
        _ => Ok(()),
    };
    parser.report(problem, &path);
    for (field, text) in [
        ("name", &secret.name),
        ("namespace", &secret.namespace),
        ("type", &secret.type_),
    ] {
        if let Some(text) = text {
            let template = parser.template(text, &path.key(field), Scope::Published);
            metadata.insert(field.to_owned(), template);
        }
    }
    for (field, map) in [
        ("labels", &secret.labels),
        ("annotations", &secret.annotations),
    ] {
        let tree = parse_metadata_map(parser, map, &path.key(field));
        metadata.insert(field.to_owned(), tree);
    }
    for key in secret.data.keys() {
        parser.report(check_data_key(key), &path.key("data").key(key));
    }
    let connection = Connection {
        metadata: Tree::Map(metadata),
        data: parser.fields(&secret.data, &path.key("data"), Scope::Published),
        path,
    };
    if let Some(constants) = connection.metadata.constant_part() {
        parser.faults.extend(connection.metadata_faults(&constants));
    }
    connection
}

/// Parses the Secret's `labels` or its `annotations`.
fn parse_metadata_map(
    parser: &mut Parser,
    map: &BTreeMap<String, String>,
    path: &FieldPath,
) -> Tree {
    let mut fields = Fields::new();
    for (key, text) in map {
        let path = path.key(key);
        parser.report(check_metadata_key(key), &path);
        fields.insert(key.clone(), parser.template(text, &path, Scope::Published));
    }
    Tree::Map(fields)
}

/// Fails if a Composition may not set a label or an annotation with this key.
fn check_metadata_key(key: &str) -> Result<(), Problem> {
    if is_reserved_key(key) {
        return Err(Problem::new(
            "claimform writes this prefix",
            "choose another",
        ));
    }
    if !is_label_key(key) {
        return Err(Problem::new(
            "it is not a valid key",
            "use up to 63 letters, digits, `-`, `_` and `.`, after an optional `DOMAIN/`",
        ));
    }
    Ok(())
}

/// Fails if the API server would refuse this key in a Secret's `data`.
fn check_data_key(key: &str) -> Result<(), Problem> {
    let is_valid = (1..=253).contains(&key.len())
        && key != "."
        && !key.starts_with("..")
        && key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_valid {
        return Err(Problem::new(
            "it is not a valid key for a Secret",
            "use letters, digits, `-`, `_` and `.`",
        ));
    }
    Ok(())
}
