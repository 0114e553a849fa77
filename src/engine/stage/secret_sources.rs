//! Finds the Secrets that a runner reads by itself, through `varsFrom` and `fileMappings`.

use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::inputs::inputs_secret;
use crate::api::JsonMap;
use crate::base::fault::FieldPath;

/// The keys that say where a server is or who logs in. Such values often share a Secret with a
/// password, but are not secret themselves.
const PUBLIC_KEYS: &[&str] = &[
    "host",
    "hostname",
    "port",
    "region",
    "namespace",
    "user",
    "username",
    "ca.crt",
];

/// The variables that one Secret in a layer of settings sets.
pub struct SecretVariables {
    /// The field that names the Secret.
    pub path: FieldPath,
    /// The variables that get a secret value. It is `None` if the Secret's keys are not listed, so
    /// that it may set any variable.
    pub names: Option<Vec<String>>,
}

impl SecretVariables {
    /// What to tell a user whose Secret may set any variable.
    pub const REMEDY_FOR_UNLISTED_KEYS: &str =
        "list its keys in `varsKeys`, and set `sensitive = true` on their variables";
}

/// Returns whether a Secret's key is one whose value need not be hidden, such as `host`.
pub fn is_public_key(key: &str) -> bool {
    PUBLIC_KEYS.contains(&key)
}

/// Returns the variables that each Secret in the layer sets. `path` is where the layer was written.
///
/// The layer need not be rendered: a part that is not known yet may be null or absent, and is then
/// assumed to be a Secret that sets any variable.
pub fn secret_variables(layer: &JsonMap, path: &FieldPath) -> Vec<SecretVariables> {
    let variable_of = |entry: &Value| {
        // An entry is `KEY`, or `KEY:VARIABLE` if the two names differ.
        let entry = entry.as_str()?;
        let (key, variable) = entry.split_once(':').unwrap_or((entry, entry));
        (!is_public_key(key)).then(|| variable.to_owned())
    };
    let sources = unrendered_items(layer, "varsFrom").iter();
    sources
        .filter(|source| source["kind"] != "ConfigMap")
        .map(|source| SecretVariables {
            path: path.key("varsFrom"),
            names: source["varsKeys"]
                .as_array()
                .map(|keys| keys.iter().filter_map(variable_of).collect()),
        })
        .collect()
}

/// Returns whether the layer may write a Secret's value to a file beside the module. The layer need
/// not be rendered: a part that is not known yet is assumed to do so.
pub fn maps_secret_files(layer: &JsonMap) -> bool {
    let files = unrendered_items(layer, "fileMappings");
    files.iter().any(|file| file["location"] != "home")
}

/// Returns the items of a list in the layer. Any other value in its place counts as one item.
fn unrendered_items<'l>(layer: &'l JsonMap, field: &str) -> &'l [Value] {
    match layer.get(field) {
        None => &[],
        Some(Value::Array(items)) => items,
        Some(other) => std::slice::from_ref(other),
    }
}

/// Returns the names of the Secrets whose values reach the module of this `Terraform.spec`, apart
/// from claimform's own input Secret.
pub(in crate::engine) fn secret_sources(spec: &Value) -> Vec<String> {
    let items = |field: &str| spec[field].as_array().into_iter().flatten();
    let variables = items("varsFrom").filter(|source| source["kind"] == "Secret");
    let files = items("fileMappings").filter(|file| file["location"] == "workspace");
    let ours = inputs_secret(spec);
    variables
        .chain(files.map(|file| &file["secretRef"]))
        .filter_map(|source| source["name"].as_str())
        .filter(|name| Some(*name) != ours)
        .map(str::to_owned)
        .collect()
}

/// Returns the values that must be hidden in a Secret that a runner reads by itself.
pub fn source_secrets(secret: &Secret) -> impl Iterator<Item = Value> {
    let data = secret.data.iter().flatten();
    data.filter(|(key, _)| !is_public_key(key))
        .map(|(_, bytes)| String::from_utf8_lossy(&bytes.0).into())
}
