//! The Secret and the Lease that the default backend leaves behind when a stage has been destroyed.

use std::io::{BufReader, Read};

use flate2::read::GzDecoder;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::state::{STATE_KEY, is_in_a_secret, state_name};
use crate::api::{JsonMap, RecordedStage};

/// A state with no resources is far smaller than this.
const MAX_EMPTY_STATE_BYTES: u64 = 1 << 20;

/// The objects that hold one stage's state and its lock.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredState {
    pub namespace: String,
    pub secret: String,
    pub lease: String,
}

#[derive(Deserialize)]
struct State {
    resources: Vec<IgnoredAny>,
    #[serde(default)]
    outputs: JsonMap,
}

impl StoredState {
    /// Returns them, if the state is in a Secret that is named after the stage's object. Under any other
    /// name, someone else may expect to find it.
    pub fn of(stage: &RecordedStage) -> Option<Self> {
        let settings = stage.state.unpack();
        let backend = settings.get("backendConfig").unwrap_or(&Value::Null);
        let suffix = backend["secretSuffix"].as_str().unwrap_or(&stage.object);
        let secret = state_name(&settings, suffix);
        (is_in_a_secret(&settings) && suffix == stage.object).then(|| Self {
            namespace: stage.namespace.clone(),
            lease: format!("lock-{secret}"),
            secret,
        })
    }

    /// Returns whether nothing would be lost with these two: the state has no resource or output, and nobody
    /// holds its lock. A state that cannot be read counts as in use.
    pub fn is_unused(secret: Option<&Secret>, lease: Option<&Lease>) -> bool {
        let is_empty = |secret: &Secret| {
            let bytes = &secret.data.as_ref()?.get(STATE_KEY)?.0;
            let text = GzDecoder::new(bytes.as_slice()).take(MAX_EMPTY_STATE_BYTES);
            let state: State = serde_json::from_reader(BufReader::new(text)).ok()?;
            Some(state.resources.is_empty() && state.outputs.is_empty())
        };
        let holder = lease.and_then(|it| it.spec.as_ref()?.holder_identity.as_ref());
        holder.is_none() && secret.is_none_or(|it| is_empty(it) == Some(true))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::Compression;
    use flate2::write::GzEncoder;
    use k8s_openapi::ByteString;
    use serde_json::json;

    use super::*;

    fn secret(state: &str) -> Secret {
        let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
        zipped.write_all(state.as_bytes()).unwrap();
        let data = json!({"tfstate": ByteString(zipped.finish().unwrap())});
        serde_json::from_value(json!({"data": data})).unwrap()
    }

    #[test]
    fn only_an_empty_state_that_nobody_has_locked_is_unused() {
        let empty = secret(r#"{"version": 4, "resources": []}"#);
        assert!(StoredState::is_unused(Some(&empty), None));
        assert!(StoredState::is_unused(None, Some(&Lease::default())));
        let outputs = r#"{"resources": [], "outputs": {"a": {}}}"#;
        for in_use in [
            outputs,
            r#"{"resources": [{}]}"#,
            r#"{"encrypted_data": "x"}"#,
            "?",
        ] {
            assert!(!StoredState::is_unused(Some(&secret(in_use)), None));
        }
        assert!(!StoredState::is_unused(Some(&Secret::default()), None));
        let held = serde_json::from_value(json!({"spec": {"holderIdentity": "a"}})).unwrap();
        assert!(!StoredState::is_unused(Some(&empty), Some(&held)));
    }

    #[test]
    fn only_a_state_that_is_named_after_its_object_is_ours_to_delete() {
        let of = |state: Value| {
            let stage = RecordedStage {
                object: "db".to_owned(),
                state: serde_json::from_value(state).unwrap(),
                ..RecordedStage::default()
            };
            StoredState::of(&stage).map(|it| it.lease)
        };
        assert_eq!(of(json!({})).unwrap(), "lock-tfstate-default-db");
        let own = json!({"backendConfig": {"secretSuffix": "db"}, "workspace": "blue"});
        assert_eq!(of(own).unwrap(), "lock-tfstate-blue-db");
        for other in [
            json!({"backendConfig": {"secretSuffix": "shared"}}),
            json!({"backendConfig": {"customConfiguration": "backend \"s3\" {}"}}),
            json!({"backendConfigsFrom": [{"name": "a"}]}),
            json!({"cloud": {}}),
        ] {
            assert_eq!(of(other), None);
        }
    }
}
