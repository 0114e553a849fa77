//! A state lock that has stopped a run, as OpenTofu's error describes it.

use k8s_openapi::jiff::{civil, tz::TimeZone};

use crate::api::StateLock;

/// Reads the `Lock Info` block of an error message. Its `id` is empty if it has none.
pub fn read_lock(message: &str) -> StateLock {
    const LONGEST_FIELD: usize = 200;
    let field = |name: &str| -> String {
        let mut lines = message.lines();
        let value = lines.find_map(|line| line.trim_start().strip_prefix(name));
        let value = value.unwrap_or_default().trim().chars();
        value.take(LONGEST_FIELD).collect()
    };
    // OpenTofu writes it in UTC, as in `2030-01-01 10:00:00.5 +0000 UTC`.
    let since = field("Created:")
        .strip_suffix(" +0000 UTC")
        .and_then(|time| {
            let time: civil::DateTime = time.parse().ok()?;
            TimeZone::UTC.to_timestamp(time).ok()
        });
    StateLock {
        id: field("ID:"),
        holder: field("Who:"),
        operation: field("Operation:")
            .trim_start_matches("OperationType")
            .to_lowercase(),
        since,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_is_read_from_the_error() {
        let message = "error running Plan: error acquiring the state lock: Lock Info:
  ID:        abc
  Path:
  Operation: OperationTypeApply
  Who:       runner@orders-tf-runner
  Version:   1.11.5
  Created:   2030-01-01 10:00:00.26 +0000 UTC
";
        let expected = StateLock {
            id: "abc".into(),
            holder: "runner@orders-tf-runner".into(),
            operation: "apply".into(),
            since: "2030-01-01T10:00:00.26Z".parse().ok(),
        };
        assert_eq!(read_lock(message), expected);
        assert_eq!(read_lock("it is locked"), StateLock::default());
    }
}
