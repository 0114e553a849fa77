//! Finds the credentials for a registry in Docker's configuration.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::{env, fs};

use docker_credential::{CredentialRetrievalError, DockerCredential};

use crate::base::fault::Problem;

/// The user name with which Azure's registry accepts an identity token as a password.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

/// A user name and a password for a registry.
pub struct Login {
    pub user: String,
    pub password: String,
}

/// Returns Docker's credentials for the host, or why there are none. The caller reports that reason
/// only if the registry asks for credentials.
pub fn find(host: &str) -> Result<Login, Problem> {
    let no_credentials = || {
        let remedy = format!("run `docker login {host}`");
        Problem::new("Docker has no credentials for it", remedy)
    };
    let path = config_path().ok_or_else(no_credentials)?;
    let config_problem = |cause: &str| {
        Problem::new(
            format!("{} {cause}", path.display()),
            format!("fix that, or remove the entry and run `docker login {host}`"),
        )
    };
    let config = fs::read(&path).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => no_credentials(),
        _ => config_problem(&format!("cannot be read ({cause})")),
    })?;
    read(&config, host).map_err(|error| match error {
        CredentialRetrievalError::NoCredentialConfigured => no_credentials(),
        CredentialRetrievalError::HelperFailure { stdout, .. }
            if stdout.contains("credentials not found") =>
        {
            no_credentials()
        }
        CredentialRetrievalError::HelperFailure {
            helper,
            stdout,
            stderr,
        } => {
            let output = format!("{} {}", stdout.trim(), stderr.trim());
            config_problem(&format!("names {helper}, which failed ({})", output.trim()))
        }
        CredentialRetrievalError::HelperCommunicationError => {
            config_problem("names a credential helper that cannot be run from the PATH")
        }
        CredentialRetrievalError::ConfigReadError => {
            config_problem("is not a Docker config in JSON")
        }
        other => config_problem(&format!("gives unusable credentials ({other})")),
    })
}

/// Returns the credentials for the host in the Docker config of a package's Secret, or why there are none.
pub fn in_secret(config: Option<&[u8]>, host: &str) -> Result<Login, Problem> {
    config.and_then(|it| read(it, host).ok()).ok_or_else(|| {
        Problem::new(
            "the package has no credentials for it",
            format!(
                "name a Secret with a Docker config for {host} in the ModulePackage's `secretRef`"
            ),
        )
    })
}

fn read(config: &[u8], host: &str) -> Result<Login, CredentialRetrievalError> {
    Ok(
        match docker_credential::get_credential_from_reader(config, docker_key(host))? {
            DockerCredential::UsernamePassword(user, password) => Login { user, password },
            DockerCredential::IdentityToken(password) => Login {
                user: TOKEN_USER.to_owned(),
                password,
            },
        },
    )
}

/// Returns the path of Docker's `config.json`, which is in `$DOCKER_CONFIG` or else in `~/.docker`.
fn config_path() -> Option<PathBuf> {
    let chosen = env::var_os("DOCKER_CONFIG").filter(|directory| !directory.is_empty());
    let default = || env::home_dir().map(|home| home.join(".docker"));
    Some(
        chosen
            .map(PathBuf::from)
            .or_else(default)?
            .join("config.json"),
    )
}

/// Returns the key under which `docker login` stores a host's credentials. It is a URL for Docker
/// Hub, and the host itself for any other registry.
fn docker_key(host: &str) -> &str {
    match host {
        "docker.io" | "index.docker.io" | "registry-1.docker.io" => "https://index.docker.io/v1/",
        _ => host,
    }
}
