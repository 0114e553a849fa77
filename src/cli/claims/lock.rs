//! The lock on a stage's state, as a claim's status gives it and as a person reads it.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::Value;

use super::text::text_of;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Lock {
    /// Absent if the backend does not say which lock it is.
    pub id: Option<String>,
    holder: Option<String>,
    operation: Option<String>,
    since: Option<Timestamp>,
}

impl Lock {
    pub fn read(lock: &Value) -> Option<Self> {
        let field = |name: &str| text_of(&lock[name]).filter(|text| !text.is_empty());
        lock.is_object().then(|| Self {
            id: field("id"),
            holder: field("holder"),
            operation: field("operation"),
            since: field("since").and_then(|time| time.parse().ok()),
        })
    }

    /// Its id, holder, operation and age, a line each.
    pub fn lines(&self, now: Timestamp) -> Vec<String> {
        let age = self.since.map(|since| {
            let age = SignedDuration::from_secs(now.duration_since(since).as_secs().max(0));
            format!("{age:#}, since {since:.0}")
        });
        let fields = [
            ("lock", &self.id),
            ("holder", &self.holder),
            ("operation", &self.operation),
            ("age", &age),
        ];
        let line = |(name, value): (&str, &Option<String>)| {
            format!("{name:<10} {}", value.as_deref().unwrap_or("unknown"))
        };
        fields.map(line).into()
    }
}
