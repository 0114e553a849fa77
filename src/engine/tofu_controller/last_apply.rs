//! Whether a `Terraform` object's last apply is running, or may have ended without saving its state.

use super::conditions::Conditions;
use crate::base::identity::hash;
use crate::engine::object::cause::is_ordinary_failure;
use crate::engine::run_state::LastApply;

/// tofu-controller cuts a condition's message at this many bytes.
const LONGEST_MESSAGE: usize = 20_000;

impl LastApply {
    /// Reads how the last apply stands from the conditions.
    pub(super) fn of(conditions: &Conditions) -> Self {
        let is_interrupted = match conditions.status("Apply") {
            // Nothing resets the condition when a run dies, but the next run reports on Ready.
            "Unknown" if conditions.message("Ready") != "Applying" => true,
            // For a moment at the start of an apply, the condition is still that of an earlier one.
            "Unknown" if conditions.is("Apply", "Unknown") => return Self::Running,
            "False" => !saved_its_state(conditions.message("Apply")),
            _ => false,
        };
        if !is_interrupted {
            return Self::Ended;
        }
        let id = hash(&[&format!("{:?}", conditions.changed_at("Apply"))]);
        Self::Interrupted { id }
    }
}

/// Returns whether a failed apply saved its state. Only an error that is known to be harmless counts,
/// since a kill or a crash can read any way.
fn saved_its_state(error: &str) -> bool {
    let never_started = error.contains("error acquiring the state lock");
    never_started
        || (error.contains("exit status 1\n")
            && error.len() < LONGEST_MESSAGE
            && is_ordinary_failure(error))
}

#[cfg(test)]
mod tests {
    use super::saved_its_state;

    #[test]
    fn only_an_ordinary_failure_is_known_to_have_saved_its_state() {
        let long = format!("exit status 1\n\nError: {}", "x".repeat(20_000));
        for (error, is_saved) in [
            ("exit status 1\n\nError: creating the bucket: denied", true),
            ("error acquiring the state lock: Lock Info:", true),
            ("signal: killed\n", false),
            ("exit status 11\n\npanic: Error: x", false),
            (
                "code = Unavailable desc = error reading from server: EOF",
                false,
            ),
            ("exit status 1\n\nError: Failed to save state\n", false),
            ("exit status 1\n\nError: Plugin did not respond\n", false),
            (&long, false),
        ] {
            assert_eq!(saved_its_state(error), is_saved, "{error}");
        }
    }
}
