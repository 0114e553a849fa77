//! Pushes and pulls an artifact, with a deadline on each request.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Bytes;
use futures::{StreamExt, stream};
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::{Body, Client, Url};

use super::failure::{Context, Failure, digest_mismatch, root_cause};
use super::session::{self, Session};
use crate::base::fault::Problem;
use crate::package::artifact::{self, Artifact, Blob, Layer, MANIFEST_TYPE};
use crate::package::credentials::{self, Login};
use crate::package::findings::Finding;
use crate::package::progress;
use crate::package::reference::Reference;

/// How long to wait for a request that transfers little data.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
/// The slowest transfer that is tolerated. A request's deadline grows with its size at this rate.
const MIN_BYTES_PER_SECOND: usize = 64 << 10;
/// How much of an upload is sent between two updates of the progress bar.
const CHUNK_BYTES: usize = 256 << 10;

/// The media types that a pull asks for. It includes indexes so that it can explain why it refuses
/// one. Otherwise the registry would report the artifact as missing.
const MANIFEST_TYPES: [&str; 4] = [
    MANIFEST_TYPE,
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];

/// A client for one artifact in its registry.
pub struct Registry<'a> {
    reference: &'a Reference,
    plain_http: bool,
    /// Docker's credentials for the registry, or why there are none.
    credentials: Result<Login, Problem>,
}

impl<'a> Registry<'a> {
    /// Makes a client, and looks up its credentials. It uses plain HTTP if `insecure` is set or the
    /// registry is on this machine.
    pub fn new(reference: &'a Reference, insecure: bool) -> Self {
        Self::with_credentials(reference, insecure, credentials::find(reference.host()))
    }

    /// Makes a client that has these credentials, or says this if it needs some.
    pub fn with_credentials(
        reference: &'a Reference,
        insecure: bool,
        credentials: Result<Login, Problem>,
    ) -> Self {
        Self {
            reference,
            plain_http: insecure || reference.is_loopback(),
            credentials,
        }
    }

    /// Returns whether the client uses HTTP instead of HTTPS.
    pub fn is_plain_http(&self) -> bool {
        self.plain_http
    }

    /// Uploads the archive as an artifact, and returns the digest of its manifest. The tag is moved
    /// last, so a failed push leaves it unchanged.
    pub async fn push(&self, layer: Vec<u8>) -> Result<String, Finding> {
        let artifact = Artifact::new(layer);
        // Set no read timeout. It runs while a request is being sent, and would end a long upload.
        let mut session = self.open("pull,push", None).await?;
        for blob in [artifact.config, artifact.layer] {
            self.with_deadline(blob.bytes.len(), upload(&mut session, blob))
                .await?;
        }
        // Log in again. The token may have expired, and not every registry says so with a
        // challenge.
        self.with_deadline(0, session.log_in()).await?;
        let Blob { digest, bytes } = artifact.manifest;
        let url = self.manifest_url(&session);
        let put = session.send(&url, |http, url| {
            http.put(url)
                .header(CONTENT_TYPE, MANIFEST_TYPE)
                .body(bytes.clone())
        });
        self.with_deadline(0, async { session::created(&put.await?) })
            .await?;
        Ok(digest)
    }

    /// Downloads the artifact, and returns its manifest and its archive. It verifies
    /// the manifest against the reference's digest, if there is one, and the archive against the
    /// manifest.
    pub async fn pull(&self) -> Result<(Blob, Vec<u8>), Finding> {
        let mut session = self.open("pull", Some(RESPONSE_TIMEOUT)).await?;
        let manifest = Blob::new(self.with_deadline(0, self.manifest(&mut session)).await?);
        let layer = artifact::layer_of(&manifest.bytes).map_err(|problem| self.error(problem))?;
        if self
            .reference
            .digest()
            .is_some_and(|asked| asked != manifest.digest)
        {
            return Err(self.error(digest_mismatch(&format!(
                "the manifest is {}",
                manifest.digest
            ))));
        }
        let bytes = self.with_deadline(layer.size, download(&mut session, &layer));
        let blob = Blob::new(bytes.await?);
        let Layer { digest, size, .. } = layer;
        if blob.digest != digest || blob.bytes.len() != size {
            let detail = format!("the layer is not the {size} bytes of {digest}");
            return Err(self.error(digest_mismatch(&detail)));
        }
        Ok((manifest, blob.bytes))
    }

    async fn manifest(&self, session: &mut Session<'_>) -> Result<Vec<u8>, Failure> {
        let get = |http: &Client, url| http.get(url).header(ACCEPT, MANIFEST_TYPES.join(", "));
        let response = session.send(&self.manifest_url(session), get).await?;
        session::read(response, artifact::MAX_MANIFEST_MEBIBYTES << 20, drop).await
    }

    fn manifest_url(&self, session: &Session) -> Url {
        session.url(&format!("manifests/{}", self.reference.version()))
    }

    /// Connects and logs in. `actions` is the access to ask for: `pull` or `pull,push`.
    async fn open(
        &self,
        actions: &'a str,
        read_timeout: Option<Duration>,
    ) -> Result<Session<'_>, Finding> {
        let http =
            session::client(self.reference.is_loopback(), read_timeout).map_err(|cause| {
                self.error(Problem::new(
                    format!("cannot set up an HTTP client ({})", root_cause(&cause)),
                    "install the system's CA certificates, or set SSL_CERT_FILE",
                ))
            })?;
        let scheme = if self.plain_http { "http" } else { "https" };
        let host = match self.reference.host() {
            "docker.io" => "index.docker.io",
            host => host,
        };
        let api = Url::parse(&format!("{scheme}://{host}/v2/")).map_err(|cause| {
            let cause = format!("`{host}` is not a registry's host ({cause})");
            self.error(Problem::new(cause, "check its spelling"))
        })?;
        let (repository, login) = (self.reference.repository(), self.credentials.as_ref().ok());
        self.with_deadline(0, Session::open(http, api, repository, actions, login))
            .await
    }

    /// Waits for a request that transfers about `bytes` bytes, and explains its failure or timeout.
    async fn with_deadline<T>(
        &self,
        bytes: usize,
        request: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Finding> {
        let limit = RESPONSE_TIMEOUT + Duration::from_secs((bytes / MIN_BYTES_PER_SECOND) as u64);
        match tokio::time::timeout(limit, request).await {
            Ok(outcome) => outcome.map_err(|failure| self.error(self.context().explain(&failure))),
            Err(_) => Err(self.error(Problem::new(
                format!("the registry did not answer within {} s", limit.as_secs()),
                "check the host and the network, and try again",
            ))),
        }
    }

    fn context(&self) -> Context<'_> {
        Context {
            host: self.reference.host(),
            plain_http: self.plain_http,
            missing_credentials: self.credentials.as_ref().err(),
        }
    }

    fn error(&self, problem: Problem) -> Finding {
        Finding::new(self.reference, problem)
    }
}

/// Uploads a blob in a single request. Every registry accepts that, while their rules for chunked
/// uploads differ.
async fn upload(session: &mut Session<'_>, blob: Blob) -> Result<(), Failure> {
    let post = |http: &Client, url| http.post(url).header(CONTENT_LENGTH, 0);
    let started = session.send(&session.url("blobs/uploads/"), post).await?;
    let mut url = session::location(&started).ok_or(Failure::UploadLocation)?;
    url.query_pairs_mut().append_pair("digest", &blob.digest);
    let (size, bytes) = (blob.bytes.len(), Bytes::from(blob.bytes));
    let bar = progress::transfer("Pushing", size);
    let put = |http: &Client, url| {
        let (bar, bytes) = (bar.clone(), bytes.clone());
        let chunks = stream::iter((0..size).step_by(CHUNK_BYTES)).map(move |start| {
            bar.set_position(start as u64);
            Ok::<_, Infallible>(bytes.slice(start..size.min(start + CHUNK_BYTES)))
        });
        http.put(url)
            .header(CONTENT_TYPE, "application/octet-stream")
            .header(CONTENT_LENGTH, size)
            .body(Body::wrap_stream(chunks))
    };
    session::created(&session.send(&url, put).await?)
}

async fn download(session: &mut Session<'_>, layer: &Layer) -> Result<Vec<u8>, Failure> {
    let url = session.url(&format!("blobs/{}", layer.digest));
    let response = session.send(&url, Client::get).await?;
    let bar = progress::transfer("Pulling", layer.size);
    session::read(response, layer.size, |done| bar.set_position(done as u64)).await
}
