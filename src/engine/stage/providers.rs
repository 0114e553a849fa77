//! Makes a stage install its providers from its package.

use serde_json::{Value, json};

use super::settings;
use crate::api::{BUNDLED_CLI_CONFIG, JsonMap, ModulePackageSpec};

/// The environment variable that tells OpenTofu where its CLI configuration is.
const CLI_CONFIG_VARIABLE: &str = "TF_CLI_CONFIG_FILE";

/// Points the merged settings at the package's own CLI configuration, if it bundles providers.
///
/// This replaces any CLI configuration that the defaults or the Composition set. Those could name
/// a registry, and so run code that the package's digest does not cover.
pub fn use_bundled_providers(merged: &mut JsonMap, package: &ModulePackageSpec) {
    if package.providers.is_empty() {
        return;
    }
    // With this field set, tofu-controller would point the variable at the Secret's file.
    merged.remove("cliConfigSecretRef");
    // Remove every earlier entry. Merging replaces only the first, and Kubernetes uses the last.
    let template = merged.get_mut("runnerPodTemplate");
    if let Some(Value::Array(env)) = template.and_then(|t| t.pointer_mut("/spec/env")) {
        env.retain(|entry| entry["name"] != CLI_CONFIG_VARIABLE);
    }
    let env =
        json!({"spec": {"env": [{"name": CLI_CONFIG_VARIABLE, "value": BUNDLED_CLI_CONFIG}]}});
    settings::merge(
        merged,
        JsonMap::from_iter([("runnerPodTemplate".to_owned(), env)]),
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bundled_providers_replace_any_other_cli_configuration_and_nothing_else() {
        let theirs = json!({"name": "TF_CLI_CONFIG_FILE", "value": "/etc/tofurc"});
        let region = json!({"name": "REGION", "value": "north"});
        let site = json!({
            "cliConfigSecretRef": {"name": "site"},
            "runnerPodTemplate": {"spec": {"image": "runner", "env": [theirs, region, theirs]}},
        });
        let mut merged: JsonMap = serde_json::from_value(site.clone()).unwrap();
        let mut package = ModulePackageSpec::default();
        use_bundled_providers(&mut merged, &package);
        assert_eq!(json!(merged), site);

        package
            .providers
            .insert("a/b/c".to_owned(), vec!["1.0.0".to_owned()]);
        use_bundled_providers(&mut merged, &package);
        let env = json!([region, {"name": "TF_CLI_CONFIG_FILE", "value": ".claimform.tfrc"}]);
        let expected = json!({"runnerPodTemplate": {"spec": {"image": "runner", "env": env}}});
        assert_eq!(json!(merged), expected);
    }
}
