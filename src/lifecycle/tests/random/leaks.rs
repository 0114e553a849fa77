//! Looks for secrets in all that the controller sends.

use data_encoding::BASE64;

use super::oracle::CONNECTION_SECRET;
use super::simulation::Simulation;
use crate::lifecycle::tests::engine::SECRET;
use crate::objects::{Kind, Write};

impl Simulation {
    /// Records a violation if the text contains a secret, in plain text or in base64.
    pub fn check_text(&mut self, place: &str, text: &str) {
        // A text has three base64 encodings, depending on its offset.
        let encoded = ["", "-", "--"].map(|shift| {
            let encoded = BASE64.encode(format!("{shift}{SECRET}-").as_bytes());
            encoded[(shift.len() * 4).div_ceil(3)..8].to_owned()
        });
        if text.contains(SECRET) || encoded.iter().any(|spelling| text.contains(spelling)) {
            self.violation(format!("leak: {place} contains {text}"));
        }
        if text.contains("***") {
            self.reach("a masked secret");
        }
    }

    /// Checks that a write leaks no secret, and goes to an object that the controller may write.
    /// This is checked even if the write is then refused, because it has still been sent.
    pub fn check_request(&mut self, Write { key, body, .. }: &Write) {
        let may_contain_secrets = *key == Kind::Secret.key("shop", CONNECTION_SECRET)
            || (key.kind == Kind::Secret && key.namespace == "runners");
        let shown = if may_contain_secrets {
            &body["metadata"]
        } else {
            body
        };
        self.check_text(&key.to_string(), &shown.to_string());
        let is_allowed = match key.kind {
            Kind::Claim | Kind::PlanApproval => key.namespace == "shop",
            Kind::Terraform(_) | Kind::Source => key.namespace == "runners",
            kind => may_contain_secrets || kind == Kind::ClaimRecord,
        };
        if !is_allowed {
            self.violation(format!("leak: {key} is written"));
        }
    }
}
