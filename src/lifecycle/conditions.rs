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
        let condition = |kind: &str, holds: bool| {
            let status = if holds { "True" } else { "False" };
            let earlier = find(earlier_status, kind);
            let since = earlier["lastTransitionTime"]
                .as_str()
                .filter(|_| earlier["status"] == status);
            json!({
                "type": kind,
                "status": status,
                "reason": self.reason,
                "message": self.message,
                "observedGeneration": generation,
                "lastTransitionTime": since.map_or_else(|| format!("{now:.0}"), str::to_owned),
            })
        };
        match self.health {
            Health::Ready => json!([condition("Ready", true)]),
            Health::Stalled => json!([condition("Ready", false), condition("Stalled", true)]),
            Health::Waiting | Health::Working | Health::Failing => {
                json!([condition("Ready", false), condition("Reconciling", true)])
            }
        }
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
