//! Builds a small Composition for tests, each of which replaces a few of its fields.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::{Blueprint, Packages, Site};
use crate::api::{Composition, JsonMap, ModulePackage};
use crate::base::fault::Fault;

const PACKAGE: &str = "
url: oci://registry.example.com/modules
digest: sha256:0f1e2d3c4b5a69788796a5b4c3d2e1f00f1e2d3c4b5a69788796a5b4c3d2e1f0
modules:
  .:
    variables: {v: {}, w: {}, token: {sensitive: true}}
    outputs: {host: {}, ids: {}, password: {sensitive: true}}
  strict:
    variables: {name: {required: true}}
  cloud: {}
  peering: {}
  own: {}
  stub: {}
moduleProviders:
  cloud: {aws: {source: hashicorp/aws}, pg: {source: acme/pg, indirect: true}}
  peering: {aws: {source: hashicorp/aws}, aws.peer: {source: hashicorp/aws}}
  own: {aws: {source: hashicorp/aws, configured: true}}
  stub: {aws: {source: hashicorp/aws}, aws.peer: {source: hashicorp/aws, emptyBlock: true}}
  strict: {}
varFiles: {envs/dev.tfvars: [name], envs/prod.tfvars: [v]}
";

const SPEC: &str = r#"
claim:
  apiVersion: example.com/v1
  kind: Thing
  schema:
    text: string
    size: integer | default=20
    flag: boolean
    tier: string | enum="dev,prod" default="dev"
    list: "[]string"
    tags: map[string]string
    sites: "[]Site"
  types: {Site: {name: string, region: 'string | enum="eu,us"'}}
package: modules
deletionPolicy: Destroy
stages: [{name: a}]
"#;

/// Parses YAML, and panics if it is invalid.
pub fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}"))
}

/// Parses the inside of a YAML flow map, such as `a: 1, b: 2`.
pub fn map(fields: &str) -> JsonMap {
    yaml(&format!("{{{fields}}}"))
}

/// Compiles the test Composition, or returns its faults as text. Each of `fields` replaces that
/// field of the `spec`, and `defaults` is `--terraform-defaults`. Both are written as for [`map`].
pub fn compile(fields: &str, defaults: &str) -> Result<Blueprint, Vec<String>> {
    compile_with_warnings(fields, defaults, &mut Vec::new())
}

/// Does what [`compile`] does, and also adds the `warnings`.
pub fn compile_with_warnings(
    fields: &str,
    defaults: &str,
    warnings: &mut Vec<Fault>,
) -> Result<Blueprint, Vec<String>> {
    let mut spec: JsonMap = yaml(SPEC);
    spec.extend(map(fields));
    let composition = Composition::new("things", serde_json::from_value(spec.into()).unwrap());
    let package = Arc::new(ModulePackage::new("modules", yaml(PACKAGE)));
    let packages = Packages::from([("modules".to_owned(), package)]);
    let site = Site {
        engines: crate::api::Engine::ALL.into(),
        cluster_name: "test".to_owned(),
        runner_namespace: "runners".to_owned(),
        terraform_defaults: map(defaults),
    };
    Blueprint::compile_with_warnings(&composition, None, &packages, &site, warnings)
        .map_err(|faults| faults.iter().map(ToString::to_string).collect())
}

/// Asserts that there is exactly one fault, that it is at `field`, and that it contains `words`.
#[track_caller]
pub fn assert_sole_fault(case: &str, faults: &[String], field: &str, words: &str) {
    let is_expected =
        |fault: &String| fault.starts_with(&format!("{field}: ")) && fault.contains(words);
    assert!(
        matches!(faults, [fault] if is_expected(fault)),
        "{case:.200}\nexpected {field}: …{words}…\nfound {faults:#?}"
    );
}
