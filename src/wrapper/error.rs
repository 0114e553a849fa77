//! The wrapper's own errors.

use std::fmt::Display;

/// Why the wrapper fails a command. It prints as an error of OpenTofu's does, so that the engine
/// and the controller treat it as one.
#[derive(Debug, thiserror::Error)]
#[error("\nError: {summary}\n\n{detail}\n")]
pub struct Error {
    summary: &'static str,
    detail: String,
}

impl Error {
    /// Returns an error with this summary and explanation.
    pub fn new(summary: &'static str, detail: impl Display) -> Self {
        Self {
            summary,
            detail: detail.to_string(),
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new("claimform's wrapper cannot use the runner's files", error)
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::new("claimform's wrapper cannot use the API server", error)
    }
}
