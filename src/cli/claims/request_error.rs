//! Explains why a request to the cluster failed, and what to do about it.

use std::error::Error;
use std::time::Duration;

use crate::base::fault::Problem;
use crate::cli::terminal::printable;
use crate::objects::is_namespace_terminating;

/// Why a request failed. Its text is safe to print.
#[derive(Debug)]
pub enum RequestError {
    /// The API server answered with an error.
    Answered { code: u16, message: String },
    /// The kubeconfig's credentials could not be obtained.
    Credentials(String),
    /// There was no answer.
    Unreachable(String),
}

impl RequestError {
    /// Returns the error for a request that got no answer in time.
    pub fn timeout(deadline: Duration) -> Self {
        Self::Unreachable(format!("no answer in {} s", deadline.as_secs()))
    }

    /// Returns the HTTP status code, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Answered { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Returns the cause and its remedy. `action` completes the sentence "cannot …".
    pub fn explain(&self, action: &str, server: &str) -> Problem {
        const LOG_IN: &str = "log in again, or choose other credentials with --context";
        match self {
            Self::Unreachable(why) => Problem::new(
                format!("cannot reach the cluster at {server}: {why}"),
                "check your network, and that --context or KUBECONFIG names the right cluster",
            ),
            Self::Credentials(why) => Problem::new(
                format!("cannot get credentials for {server}: {why}"),
                LOG_IN,
            ),
            Self::Answered { code: 401, .. } => Problem::new(
                format!("the cluster at {server} does not accept your credentials"),
                LOG_IN,
            ),
            Self::Answered { code, message } => {
                // An admission webhook also answers 403, and then no role would help.
                let remedy = match code {
                    403 if is_namespace_terminating(message) => {
                        "nothing can be created there any more, so ask the platform team"
                    }
                    403 if message.contains(" cannot ") => {
                        "ask the platform team for a role that allows it"
                    }
                    409 | 429 | 500.. => "try again",
                    _ => "ask the platform team",
                };
                Problem::new(format!("cannot {action}: {message}"), remedy)
            }
        }
    }
}

impl From<kube::Error> for RequestError {
    fn from(error: kube::Error) -> Self {
        // The outer errors name only the layers of the client.
        let chain = || std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let login = chain().find_map(|error| error.downcast_ref::<kube::client::AuthError>());
        match (&error, login) {
            (kube::Error::Api(status), _) => Self::Answered {
                code: status.code,
                message: printable(&status.message),
            },
            (_, Some(login)) => Self::Credentials(printable(&login.to_string())),
            _ => Self::Unreachable(printable(&chain().last().unwrap_or(&error).to_string())),
        }
    }
}
