//! Works out when tofu-controller will try a failed run again.

use k8s_openapi::jiff::SignedDuration;
use kube::core::DynamicObject;

use super::conditions::Conditions;
use crate::api::Retry;

/// Returns the attempts of an object whose run has just failed. `interval` is its `retryInterval`.
pub(super) fn retry(object: &DynamicObject, interval: SignedDuration) -> Option<Retry> {
    let (spec, conditions) = (&object.data["spec"], Conditions::of(object));
    let failures = object.data["status"]["reconciliationFailures"].as_u64()?;
    let attempt = u32::try_from(failures).ok().filter(|it| *it > 0)?;
    let mut delay = interval;
    if spec["retryStrategy"] == "ExponentialBackoff" {
        let longest = spec["maxRetryInterval"]
            .as_str()
            .and_then(|it| it.parse().ok());
        delay = interval
            .saturating_mul(1 << attempt.min(20))
            .min(longest.unwrap_or(SignedDuration::from_hours(24)));
    }
    let failed_at = conditions.changed_at("Ready")?;
    conditions.is("Ready", "False").then(|| Retry {
        attempt,
        next_at: failed_at.checked_add(delay).ok(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_next_attempt_follows_the_retry_strategy() {
        for (spec, expected) in [
            (json!({}), "00:00:15"),
            (json!({"retryStrategy": "ExponentialBackoff"}), "00:02:00"),
            (
                json!({"retryStrategy": "ExponentialBackoff", "maxRetryInterval": "1m"}),
                "00:01:00",
            ),
        ] {
            let ready = json!({
                "type": "Ready", "status": "False", "observedGeneration": 1,
                "lastTransitionTime": "2030-01-01T00:00:00Z",
            });
            let status = json!({"reconciliationFailures": 3, "conditions": [ready]});
            let object = json!({"metadata": {"generation": 1}, "spec": spec, "status": status});
            let object = serde_json::from_value(object).unwrap();
            let expected = Retry {
                attempt: 3,
                next_at: format!("2030-01-01T{expected}Z").parse().ok(),
            };
            assert_eq!(
                retry(&object, SignedDuration::from_secs(15)),
                Some(expected)
            );
        }
    }
}
