//! The one place where conditions are made, as kstatus reads them.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::Outlook;

/// Sorted by what must happen next. A claim shows the last of these that applies to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Ready,
    /// Waiting on something else that is named too.
    Waiting,
    Working,
    /// Something is wrong, and is being tried again.
    Failing,
    /// A person must act.
    Stalled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub health: Health,
    pub reason: &'static str,
    pub message: String,
}

impl Health {
    pub fn because(self, reason: &'static str, message: impl Into<String>) -> Verdict {
        Verdict {
            health: self,
            reason,
            message: message.into(),
        }
    }
}

impl Verdict {
    pub fn outlook(&self) -> Outlook {
        match self.health {
            Health::Ready => Outlook::Ready,
            Health::Waiting | Health::Working => Outlook::Working,
            Health::Failing | Health::Stalled => Outlook::Failed,
        }
    }

    /// Ready always; Reconciling or Stalled beside it while it is false, and never both.
    pub fn conditions(&self, earlier_status: &Value, generation: i64, now: Timestamp) -> Value {
        let stamp = Stamp {
            earlier_status,
            generation,
            now,
        };
        let condition = |kind, holds| stamp.condition(kind, holds, self.reason, &self.message);
        match self.health {
            Health::Ready => json!([condition("Ready", true)]),
            Health::Stalled => json!([condition("Ready", false), condition("Stalled", true)]),
            Health::Waiting | Health::Working | Health::Failing => {
                json!([condition("Ready", false), condition("Reconciling", true)])
            }
        }
    }
}

/// What dates the conditions of one status.
pub struct Stamp<'s> {
    pub earlier_status: &'s Value,
    pub generation: i64,
    pub now: Timestamp,
}

impl Stamp<'_> {
    pub fn condition(&self, kind: &str, holds: bool, reason: &str, message: &str) -> Value {
        let status = if holds { "True" } else { "False" };
        let earlier = find(self.earlier_status, kind);
        let since = earlier["lastTransitionTime"]
            .as_str()
            .filter(|_| earlier["status"] == status);
        json!({
            "type": kind,
            "status": status,
            "reason": reason,
            "message": message,
            "observedGeneration": self.generation,
            "lastTransitionTime": since.map_or_else(|| format!("{:.0}", self.now), str::to_owned),
        })
    }
}

/// Null if the status has no such condition.
pub fn find<'s>(status: &'s Value, kind: &str) -> &'s Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

/// Short enough for an Event's note, which holds 1 kB.
pub fn shortened(message: &str) -> String {
    const LONGEST: usize = 900;
    match message.len() > LONGEST {
        true => format!("{}…", &message[..message.floor_char_boundary(LONGEST)]),
        false => message.to_owned(),
    }
}
