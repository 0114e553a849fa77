//! The Secret to which a run writes a module's outputs.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use crate::api::JsonMap;

const TYPE_SUFFIX: &str = "__type";

/// Returns the outputs with their types. A string is stored as its bytes.
/// Any other is JSON, with its type under a second key.
pub fn decode_outputs(secret: &Secret) -> JsonMap {
    let Some(data) = &secret.data else {
        return JsonMap::new();
    };
    let is_type_key = |key: &str| {
        key.strip_suffix(TYPE_SUFFIX)
            .is_some_and(|output| data.contains_key(output))
    };
    let outputs = data.iter().filter(|(key, _)| !is_type_key(key));
    outputs
        .map(|(name, bytes)| {
            let typed = data.contains_key(&format!("{name}{TYPE_SUFFIX}"));
            let json = typed.then(|| serde_json::from_slice::<Value>(&bytes.0).ok());
            let value = json
                .flatten()
                .unwrap_or_else(|| String::from_utf8_lossy(&bytes.0).into());
            (name.clone(), value)
        })
        .collect()
}

/// Turns what `tofu output -json` prints into the data that [`decode_outputs`] reads.
pub fn encode_outputs(printed: JsonMap) -> BTreeMap<String, ByteString> {
    let mut data = BTreeMap::new();
    for (name, output) in printed {
        let text = if let Value::String(text) = &output["value"] {
            text.clone()
        } else {
            let type_ = ByteString(output["type"].to_string().into_bytes());
            data.insert(format!("{name}{TYPE_SUFFIX}"), type_);
            output["value"].to_string()
        };
        data.insert(name, ByteString(text.into_bytes()));
    }
    data
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn outputs_keep_their_types_through_the_secret() {
        let values =
            json!({"port": 5432, "zip": "01234", "on": true, "ids": [{"a": null}], "no": ""});
        let printed = values.as_object().unwrap().iter();
        let printed =
            printed.map(|(name, value)| (name.clone(), json!({"type": "any", "value": value})));
        let secret = Secret {
            data: Some(encode_outputs(printed.collect())),
            ..Secret::default()
        };
        assert_eq!(Value::from(decode_outputs(&secret)), values);
    }

    #[test]
    fn only_a_type_key_makes_an_output_json() {
        let data = [
            ("port", "5432"),
            ("port__type", "\"number\""),
            ("zip", "01234"),
            ("policy", "{\"a\": 1}"),
            ("ids", "[\n  \"a\"\n]"),
            ("ids__type", "[\"list\",\"string\"]"),
        ];
        let secret = Secret {
            data: Some(
                data.map(|(key, text)| (key.into(), ByteString(text.into())))
                    .into(),
            ),
            ..Secret::default()
        };
        assert_eq!(
            Value::from(decode_outputs(&secret)),
            json!({"port": 5432, "zip": "01234", "policy": "{\"a\": 1}", "ids": ["a"]})
        );
    }
}
