//! Gives a stage's runner the resources to import, or the state to adopt.

use serde_json::{Value, json};

use crate::api::{ADOPTED_STATE_KEY, ClaimImportSpec};
use crate::engine::desired::{DesiredStage, File};
use crate::engine::wrapper::ADOPTED_STATE_FILE;

/// The file beside the module that holds the `import` blocks, so that the module needs no change.
const IMPORTS_FILE: &str = "claimform_imports.tf.json";

impl DesiredStage {
    /// Returns the stage with these imports among its inputs.
    pub fn with_imports(&self, imports: &[&ClaimImportSpec]) -> Self {
        let mut stage = self.clone();
        let resources = imports.iter().flat_map(|it| &it.resources);
        let blocks: Vec<_> = resources
            .map(|it| json!({"to": it.address, "id": as_literal(&it.id)}))
            .collect();
        if !blocks.is_empty() {
            let file = File {
                text: json!({"import": blocks}).to_string(),
                sensitive: false,
            };
            stage.files.insert(IMPORTS_FILE.to_owned(), file);
        }
        for state in imports.iter().filter_map(|it| it.state.as_ref()) {
            let secret = json!({"name": state.secret_name, "key": ADOPTED_STATE_KEY});
            let mapping =
                json!({"location": "workspace", "path": ADOPTED_STATE_FILE, "secretRef": secret});
            let mappings = stage.settings.entry("fileMappings").or_insert(json!([]));
            if let Value::Array(mappings) = mappings {
                mappings.push(mapping);
            }
        }
        stage
    }
}

/// Escapes text, since OpenTofu reads each string of a `.tf.json` file as a template.
fn as_literal(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}
