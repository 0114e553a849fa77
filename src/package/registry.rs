//! The calls to a registry, each with a deadline, and what their failures mean.

use std::time::Duration;

use axum::http::HeaderValue;
use futures::StreamExt;
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::errors::{DigestError, OciDistributionError, OciErrorCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE,
    OCI_IMAGE_MEDIA_TYPE, OciDescriptor,
};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, RegistryOperation};

use super::artifact::{self, Artifact, Blob};
use super::{Error, Reference, credentials};
use crate::fault::Problem;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_A_SECOND: usize = 64 << 10;

/// Indexes are accepted so that one is refused for what it is, and not reported as missing.
const MANIFEST_TYPES: [&str; 4] = [
    OCI_IMAGE_MEDIA_TYPE,
    IMAGE_MANIFEST_MEDIA_TYPE,
    OCI_IMAGE_INDEX_MEDIA_TYPE,
    IMAGE_MANIFEST_LIST_MEDIA_TYPE,
];

/// One reference in its registry.
pub struct Registry<'a> {
    reference: &'a Reference,
    image: oci_client::Reference,
    plain_http: bool,
    credentials: Result<RegistryAuth, Problem>,
}

impl<'a> Registry<'a> {
    pub fn new(reference: &'a Reference, insecure: bool) -> Self {
        Self {
            reference,
            image: reference.to_oci(),
            plain_http: insecure || reference.is_loopback(),
            credentials: credentials::find(reference.host()),
        }
    }

    pub fn is_plain_http(&self) -> bool {
        self.plain_http
    }

    /// Gives the manifest's digest. The tag moves last, so a failed push leaves it as it was.
    pub async fn push(&self, layer: Vec<u8>) -> Result<String, Error> {
        let artifact = Artifact::new(layer);
        let client = self.log_in(RegistryOperation::Push).await?;
        for blob in [artifact.config, artifact.layer] {
            self.call(blob.bytes.len(), self.upload(&client, blob))
                .await?;
        }
        let Blob { digest, bytes } = artifact.manifest;
        let media_type = HeaderValue::from_static(OCI_IMAGE_MEDIA_TYPE);
        let put = client.push_manifest_raw(&self.image, bytes, media_type);
        self.call(0, put).await?;
        Ok(digest)
    }

    /// Gives the manifest's digest and the layer. The client checks the manifest against a digest
    /// in the reference, and the layer is checked against the manifest.
    pub async fn pull(&self) -> Result<(String, Vec<u8>), Error> {
        let client = self.log_in(RegistryOperation::Pull).await?;
        let get = client.pull_manifest_raw(&self.image, self.auth(), &MANIFEST_TYPES);
        let manifest = Blob::new(self.call(0, get).await?.0.into());
        let (layer, size) = artifact::layer_of(&manifest.bytes).map_err(|p| self.error(p))?;
        let bytes = self.call(size, self.download(&client, &layer, size));
        let blob = Blob::new(bytes.await?);
        if blob.digest != layer.digest || blob.bytes.len() != size {
            let detail = format!("the layer is not the {size} bytes of {}", layer.digest);
            return Err(self.error(altered(&detail)));
        }
        Ok((manifest.digest, blob.bytes))
    }

    async fn upload(&self, client: &Client, blob: Blob) -> Result<(), OciDistributionError> {
        let Blob { digest, bytes } = blob;
        match client.push_blob(&self.image, bytes, &digest).await {
            // crane's registry stores the blob and does not say where, which the client faults.
            Err(OciDistributionError::RegistryNoLocationError)
                if client.blob_exists(&self.image, &digest).await? =>
            {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    /// Stops at `size` or just past it, however much the registry sends.
    async fn download(
        &self,
        client: &Client,
        layer: &OciDescriptor,
        size: usize,
    ) -> Result<Vec<u8>, OciDistributionError> {
        // Given the whole descriptor, the client would follow its `urls` to other hosts.
        let blob = client.pull_blob_stream(&self.image, layer.digest.as_str());
        let mut chunks = blob.await?.stream;
        let mut bytes = Vec::new();
        while bytes.len() < size
            && let Some(chunk) = chunks.next().await
        {
            bytes.extend_from_slice(&chunk?);
        }
        Ok(bytes)
    }

    async fn log_in(&self, operation: RegistryOperation) -> Result<Client, Error> {
        let client = Client::try_from(self.config(operation)).map_err(|cause| {
            self.error(Problem::new(
                format!("cannot set up an HTTP client ({})", root_cause(&cause)),
                "install the system's CA certificates, or set SSL_CERT_FILE",
            ))
        })?;
        self.call(0, client.auth(&self.image, self.auth(), operation))
            .await?;
        Ok(client)
    }

    fn config(&self, operation: RegistryOperation) -> ClientConfig {
        let mut config = ClientConfig {
            // Every registry takes a blob in one request, while their rules for chunks differ.
            use_monolithic_push: true,
            connect_timeout: Some(CONNECT_TIMEOUT),
            // This clock runs while a request is being sent too, so it would cut an upload short.
            read_timeout: (operation == RegistryOperation::Pull).then_some(ANSWER_TIMEOUT),
            user_agent: concat!("claimform/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        };
        if self.plain_http {
            config.protocol = ClientProtocol::Http;
        }
        if self.reference.is_loopback() {
            // A proxy cannot reach this machine's loopback, and would see the credentials. The
            // only way to make the client ignore HTTP_PROXY is a proxy that applies to no host.
            config.http_proxy = Some(format!("http://{}", self.reference.host()));
            config.no_proxy = Some("*,0.0.0.0/0,::/0".to_owned());
        }
        config
    }

    fn auth(&self) -> &RegistryAuth {
        self.credentials
            .as_ref()
            .unwrap_or(&RegistryAuth::Anonymous)
    }

    /// Waits for a call that moves about `bytes` bytes.
    async fn call<T>(
        &self,
        bytes: usize,
        call: impl Future<Output = Result<T, OciDistributionError>>,
    ) -> Result<T, Error> {
        let limit = ANSWER_TIMEOUT + Duration::from_secs((bytes / SLOWEST_BYTES_A_SECOND) as u64);
        match tokio::time::timeout(limit, call).await {
            Ok(outcome) => outcome.map_err(|error| self.error(self.explain(&error))),
            Err(_) => Err(self.error(Problem::new(
                format!("the registry did not answer within {} s", limit.as_secs()),
                "check the host and the network, and try again",
            ))),
        }
    }

    fn explain(&self, error: &OciDistributionError) -> Problem {
        use OciDistributionError as E;
        use OciErrorCode as Code;
        let code = match error {
            E::RegistryError { envelope, .. } => envelope.errors.first().map(|first| &first.code),
            _ => None,
        };
        match (error, code) {
            (E::AuthenticationFailure(_) | E::UnauthorizedError { .. }, _)
            | (
                E::ServerError {
                    code: 401 | 403, ..
                },
                _,
            )
            | (_, Some(Code::Unauthorized | Code::Denied)) => self.refused(error),
            (_, Some(Code::ManifestUnknown | Code::NameUnknown | Code::NotFound)) => Problem::new(
                "the registry has no such artifact",
                "check the repository, and the tag or digest",
            ),
            (E::DigestError(cause), _) => altered(&cause.to_string()),
            (E::IoError(cause), _) if cause.get_ref().is_some_and(|c| c.is::<DigestError>()) => {
                altered(&cause.to_string())
            }
            (E::RequestError(_) | E::IoError(_), _) => Problem::new(
                format!(
                    "the connection to the registry failed ({})",
                    root_cause(error)
                ),
                if self.plain_http {
                    "check the host and port, and that the registry speaks plain HTTP"
                } else {
                    "check the host and its certificate, or pass --insecure for plain HTTP"
                },
            ),
            _ => Problem::new(
                format!("the registry failed the request ({})", answer(error)),
                "check that the host is an OCI registry and that the repository exists",
            ),
        }
    }

    fn refused(&self, error: &OciDistributionError) -> Problem {
        match &self.credentials {
            Err(lack) => Problem::new(
                format!("the registry asks for credentials, and {}", lack.cause),
                &lack.remedy,
            ),
            Ok(_) => Problem::new(
                format!(
                    "the registry refused Docker's credentials ({})",
                    answer(error)
                ),
                format!(
                    "run `docker login {}` as a user with rights to this repository",
                    self.reference.host()
                ),
            ),
        }
    }

    fn error(&self, problem: Problem) -> Error {
        Error::new(self.reference, problem)
    }
}

fn altered(detail: &str) -> Problem {
    Problem::new(
        format!("what the registry sent does not match its digest ({detail})"),
        "try again, and do not trust this copy if it happens twice",
    )
}

/// What the registry said, on one short line, and without upload URLs, which can hold tokens.
fn answer(error: &OciDistributionError) -> String {
    const LONGEST: usize = 300;
    let text = match error {
        OciDistributionError::ServerError { code, message, .. } => format!("HTTP {code} {message}"),
        OciDistributionError::RegistryError { envelope, .. } => envelope.to_string(),
        other => other.to_string(),
    };
    let words: Vec<_> = text.split_whitespace().collect();
    let line = words.join(" ");
    let printable = line.chars().filter(|c| !c.is_control());
    printable.take(LONGEST).collect()
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.last().unwrap_or(error).to_string()
}
