//! Why a request to the API server failed.

use std::time::Duration;

use super::wire::TooDeep;
use crate::objects;

/// How long a request may take.
pub const DEADLINE: Duration = Duration::from_secs(30);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(5);

/// A failure that is logged and then tried again.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kube(#[from] kube::Error),
    #[error(transparent)]
    List(#[from] kube::runtime::watcher::Error),
    #[error("cannot build a request: {0}")]
    Request(String),
    #[error("cannot read an object: {0}")]
    Json(#[from] serde_json::Error),
    #[error("the resourceVersion {0:?} is not an integer, so it cannot be compared with others")]
    Version(String),
    #[error("the API server did not answer in time")]
    Deadline(#[from] tokio::time::error::Elapsed),
    #[error(transparent)]
    TooDeep(#[from] TooDeep),
    #[error("cannot compile the Composition {0}: {1}")]
    CompilerPanicked(String, tokio::task::JoinError),
    #[error("this replica does not hold the Lease")]
    NotLeader,
}

impl Error {
    /// Returns the HTTP status, if the API server has answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Kube(kube::Error::Api(status)) => Some(status.code),
            _ => None,
        }
    }

    /// Returns whether the same request would fail again.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Json(_) | Self::Kube(kube::Error::SerdeError(_)))
            || matches!(self.code(), Some(400 | 403 | 404 | 413 | 422))
    }
}

/// Why a write to the API server failed.
pub type WriteError = objects::WriteError<Error>;

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self::Unknown(error)
    }
}

impl WriteError {
    /// Logs the error unless it is routine, and returns how long to wait before trying again.
    pub fn retry_delay(&self, if_stale: Duration) -> Duration {
        match self {
            Self::Stale => if_stale,
            Self::Delayed { wait, .. } => *wait,
            Self::Refused(_) | Self::Unknown(_) => {
                tracing::warn!(cause = %self, "a request failed, and will be tried again");
                RETRY_AFTER_ERROR
            }
        }
    }
}
