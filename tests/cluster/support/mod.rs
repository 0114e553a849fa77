//! The helpers that the cluster tests share.

mod api;
pub mod chart;
mod cloud;
mod helm;
mod plans;
mod pool;
mod sandbox;
mod test_env;

use std::fmt::Display;
use std::time::{Duration, Instant};

use serde_json::Value;

pub use api::{Object, may};
pub use cloud::Cloud;
pub use helm::Release;
pub use plans::{is_planned, report_of, spec_without_hold};
pub use pool::{SANDBOX, in_this_sandbox, use_engines, use_the_stand_in, uses_the_operator};
pub use sandbox::{free_address, readiness, stderr_of, stdout_of};
pub use test_env::{
    TestEnv, add_namespace, add_package, condition, phases, secret_text, settled_spec,
};

/// How long any wait may take. It is long because the real tofu-controller runs one object at a
/// time, and longer still where each run starts a pod.
const DEADLINE: Duration = Duration::from_mins(if crate::ON_NODE { 8 } else { 3 });

/// Calls `attempt` until it succeeds, and returns its result. At the deadline it panics with the
/// last error.
#[track_caller]
pub fn eventually<T, E: Display>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(seen) => assert!(
                start.elapsed() < DEADLINE,
                "never saw {what}; last saw: {seen}"
            ),
        }
        // Poll less often as the wait grows, to leave the processor to OpenTofu.
        let (shortest, longest) = (Duration::from_millis(50), Duration::from_millis(400));
        std::thread::sleep((start.elapsed() / 25).clamp(shortest, longest));
    }
}

/// Asserts that a string, or the JSON text of any other value, contains each of these phrases.
#[track_caller]
pub fn assert_mentions(text: &Value, words: &[&str]) {
    let text = text
        .as_str()
        .map_or_else(|| text.to_string(), str::to_owned);
    for word in words {
        assert!(text.contains(word), "no {word:?} in: {text}");
    }
}

/// Parses each document of a YAML stream.
pub fn yaml_documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_str_multiple(text).unwrap()
}
