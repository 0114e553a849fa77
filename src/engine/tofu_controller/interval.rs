//! Takes the timing of drift checks away from tofu-controller.
//!
//! It runs each object when that object's interval has passed, and has one queue for those runs and
//! for edits. In a large fleet, an edit would wait behind hours of them.

use k8s_openapi::jiff::SignedDuration;
use serde_json::Value;

use crate::api::labels;
use crate::engine::stage::spec::parse_interval;

const SHORTEST_FALLBACK: SignedDuration = SignedDuration::from_hours(24);

/// Moves the object's interval into an annotation, and leaves one in the spec that is reached only
/// if claimform has asked for no run in a long time. An object that applies its own plans thus goes
/// on repairing drift while claimform is down.
pub(super) fn lengthen_interval(object: &mut Value) {
    let wanted = object["spec"]["interval"].take();
    let interval = parse_interval(wanted.as_str().unwrap_or_default());
    // Go's durations end at about 2,560,000 hours.
    let fallback = interval.saturating_mul(2).max(SHORTEST_FALLBACK);
    object["spec"]["interval"] = format!("{}h", fallback.as_hours().min(2_500_000)).into();
    object["metadata"]["annotations"][labels::INTERVAL] = wanted;
}
