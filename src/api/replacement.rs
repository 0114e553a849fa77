//! The value of the annotation with which a claim asks for one resource to be replaced.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

const MAX_ADDRESS_BYTES: usize = 1000;

/// A request to replace one resource, once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    /// The stage's name, followed by `/KEY` if it has `forEach`.
    pub stage: String,
    pub address: String,
    /// Any text that tells this request from an earlier one for the same resource.
    pub id: String,
}

/// Returns whether the text is the address of one instance of a managed resource.
pub fn is_resource_address(text: &str) -> bool {
    static ADDRESS: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        let name = r"[\p{XID_Start}_][\p{XID_Continue}-]*";
        let key = r#"(\[([0-9]+|"([^"\\\p{Cc}]|\\[^\p{Cc}])*")\])?"#;
        Regex::new(&format!(
            r"^(module\.{name}{key}\.)*(?<type>{name})\.{name}{key}$"
        ))
    });
    let Some(pattern) = ADDRESS.as_ref().ok() else {
        return false;
    };
    text.len() <= MAX_ADDRESS_BYTES
        && pattern
            .captures(text)
            .is_some_and(|found| !matches!(&found["type"], "module" | "data"))
}

#[cfg(test)]
mod tests {
    use super::is_resource_address;

    #[test]
    fn only_an_instance_of_a_managed_resource_has_an_address() {
        for text in [
            "random_password.this",
            "aws_instance.web-1[0]",
            r#"module.a["x.y \"z\""].module.b.t.é["k"]"#,
        ] {
            assert!(is_resource_address(text), "{text}");
        }
        for text in [
            "",
            "this",
            "module.a",
            "data.t.n",
            "t.n.attribute",
            "t.n[k]",
            "t.n -destroy",
            "-destroy.x",
            "t.n\n",
            "t.n[\"\n\"]",
        ] {
            assert!(!is_resource_address(text), "{text}");
        }
    }
}
