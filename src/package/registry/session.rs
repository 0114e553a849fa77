//! Sends authenticated HTTP requests to one repository of a registry, and limits the size of the
//! responses.
//!
//! The `oci-client` crate is not used because it reads tokens and error bodies without a limit.

use std::time::Duration;

use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::header::{LOCATION, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;

use super::failure::Failure;
use crate::package::credentials::Login;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const USER_AGENT: &str = concat!("claimform/", env!("CARGO_PKG_VERSION"));
/// The most that is read of a token or of an error's text.
const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// A logged-in connection to one repository.
pub struct Session<'a> {
    http: Client,
    /// The URL of the registry's API, which ends in `/v2/`.
    api: Url,
    repository: &'a str,
    /// The access to ask for in a token: `pull` or `pull,push`.
    actions: &'a str,
    login: Option<&'a Login>,
    auth: Auth,
}

/// The authentication that the registry has asked for.
enum Auth {
    Anonymous,
    Basic,
    Token(String),
}

/// Builds the HTTP client. It uses no proxy for a registry on this machine, because a proxy could
/// not reach it and would see the credentials.
pub fn client(is_loopback: bool, read_timeout: Option<Duration>) -> reqwest::Result<Client> {
    // A task's image may have no certificates, without which not even plain HTTP could be set up.
    let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
    let mut builder = Client::builder()
        .tls_certs_merge(roots.filter_map(|it| reqwest::Certificate::from_der(it).ok()))
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(USER_AGENT);
    if is_loopback {
        builder = builder.no_proxy();
    }
    if let Some(read_timeout) = read_timeout {
        builder = builder.read_timeout(read_timeout);
    }
    builder.build()
}

impl<'a> Session<'a> {
    /// Connects to the registry, and logs in if it asks for that.
    pub async fn open(
        http: Client,
        api: Url,
        repository: &'a str,
        actions: &'a str,
        login: Option<&'a Login>,
    ) -> Result<Self, Failure> {
        let mut session = Self {
            http,
            api,
            repository,
            actions,
            login,
            auth: Auth::Anonymous,
        };
        session.log_in().await?;
        Ok(session)
    }

    /// Asks the registry which authentication it wants, and gets a new token if it wants one.
    pub async fn log_in(&mut self) -> Result<(), Failure> {
        let response = self.http.get(self.api.clone()).send().await?;
        self.answer_challenge(&response).await?;
        Ok(())
    }

    /// Returns the URL of a path within the repository, such as `manifests/v1`.
    pub fn url(&self, path: &str) -> Url {
        let mut url = self.api.clone();
        url.set_path(&format!("/v2/{}/{path}", self.repository));
        url
    }

    /// Sends the request that `request` builds, and fails unless the response is a success. After a
    /// 401 it logs in and tries once more, because a token can expire during a long upload.
    pub async fn send(
        &mut self,
        url: &Url,
        request: impl Fn(&Client, Url) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let request =
            |session: &Self| session.authenticate(url, request(&session.http, url.clone()));
        let mut response = request(self).send().await?;
        if response.status() == StatusCode::UNAUTHORIZED && self.answer_challenge(&response).await?
        {
            response = request(self).send().await?;
        }
        require_success(response).await
    }

    /// Adds the credentials to a request, unless it goes to another host, as an upload may.
    fn authenticate(&self, url: &Url, request: RequestBuilder) -> RequestBuilder {
        match &self.auth {
            _ if url.origin() != self.api.origin() => request,
            Auth::Anonymous => request,
            Auth::Basic => self.with_login(request),
            Auth::Token(token) => request.bearer_auth(token),
        }
    }

    fn with_login(&self, request: RequestBuilder) -> RequestBuilder {
        match self.login {
            Some(login) => request.basic_auth(&login.user, Some(&login.password)),
            None => request,
        }
    }

    /// Sets up the authentication that a response asks for in `WWW-Authenticate`. Returns `false`
    /// if it asks for none, or if it comes from a host other than the registry.
    async fn answer_challenge(&mut self, response: &Response) -> Result<bool, Failure> {
        let headers = response.headers().get_all(WWW_AUTHENTICATE);
        if headers.iter().next().is_none() || response.url().origin() != self.api.origin() {
            return Ok(false);
        }
        let bearer = headers
            .iter()
            .filter_map(|header| header.to_str().ok())
            .flat_map(|header| ChallengeParser::new(header).map_while(Result::ok))
            .filter(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))
            .find(|challenge| parameter(challenge, "realm").is_some());
        self.auth = match bearer {
            Some(challenge) => Auth::Token(self.token(&challenge).await?),
            None => Auth::Basic,
        };
        Ok(true)
    }

    /// Gets a bearer token from the service that the challenge names.
    async fn token(&self, challenge: &ChallengeRef<'_>) -> Result<String, Failure> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }
        let realm = parameter(challenge, "realm").and_then(|realm| self.api.join(&realm).ok());
        let mut url = realm.ok_or(Failure::Token)?;
        let scope = format!("repository:{}:{}", self.repository, self.actions);
        url.query_pairs_mut()
            .append_pair("scope", &scope)
            .extend_pairs(parameter(challenge, "service").map(|service| ("service", service)));
        let response = require_success(self.with_login(self.http.get(url)).send().await?).await?;
        let body = read(response, MAX_RESPONSE_BYTES, drop).await?;
        let grant: Grant = serde_json::from_slice(&body).map_err(|_| Failure::Token)?;
        let mut tokens = [grant.token, grant.access_token].into_iter().flatten();
        let is_usable = |token: &String| !token.is_empty() && !token.contains(char::is_control);
        tokens.find(is_usable).ok_or(Failure::Token)
    }
}

fn parameter(challenge: &ChallengeRef, name: &str) -> Option<String> {
    let found = challenge
        .params
        .iter()
        .find(|(key, _)| key.eq_ignore_ascii_case(name));
    found.map(|(_, value)| value.to_unescaped())
}

/// Fails unless the status is 201, which alone means that an upload was stored. A redirect to a
/// login page ends in 200.
pub fn created(response: &Response) -> Result<(), Failure> {
    match response.status() {
        StatusCode::CREATED => Ok(()),
        status => Err(Failure::NotStored(status)),
    }
}

async fn require_success(response: Response) -> Result<Response, Failure> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = read(response, MAX_RESPONSE_BYTES, drop).await?;
    Err(Failure::Status(status, body))
}

/// Reads a response's body, and stops as soon as it has more than `max_bytes`. Calls `progress`
/// with the number of bytes so far.
pub async fn read(
    mut response: Response,
    max_bytes: usize,
    progress: impl Fn(usize),
) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while body.len() <= max_bytes
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
        progress(body.len());
    }
    Ok(body)
}

/// Returns a response's `Location` as an absolute URL, or `None` if it is not an HTTP URL.
pub fn location(response: &Response) -> Option<Url> {
    let header = response.headers().get(LOCATION)?.to_str().ok()?;
    let url = response.url().join(header).ok()?;
    matches!(url.scheme(), "http" | "https").then_some(url)
}
