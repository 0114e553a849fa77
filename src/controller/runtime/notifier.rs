//! Sends notifications over HTTP. Each destination has a queue and a task of its own, so one that is
//! slow or down holds up neither a reconcile nor the other.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::jiff::Timestamp;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Certificate, Client, StatusCode, Url, redirect};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::lifecycle::Notification;

const MAX_QUEUED: usize = 1000;
const MAX_ATTEMPTS: u32 = 5;
const DEADLINE: Duration = Duration::from_secs(10);
const MAX_DELAY: Duration = Duration::from_mins(1);

/// The form of the JSON that a destination takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// An event for Flux's notification-controller.
    Flux,
    /// Our own fields, with a `text` that Slack and Mattermost show.
    Webhook,
}

/// The queues of the destinations.
pub struct Notifier {
    cluster: String,
    queues: Vec<(Format, mpsc::Sender<String>)>,
}

impl Notifier {
    /// Starts a task for each destination, which ends when the notifier is dropped.
    pub fn start(cluster: &str, destinations: Vec<(Format, Url)>) -> reqwest::Result<Self> {
        let mut queues = Vec::new();
        for (format, url) in destinations {
            // Our image has no files but the binary, so the public roots are built in.
            let roots = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
            let roots = roots
                .map(|root| Certificate::from_der(root))
                .collect::<Result<Vec<_>, _>>()?;
            let builder = Client::builder()
                .timeout(DEADLINE)
                .redirect(redirect::Policy::none());
            let client = builder.tls_certs_merge(roots).build()?;
            let (sender, mut receiver) = mpsc::channel(MAX_QUEUED);
            tokio::spawn(async move {
                while let Some(body) = receiver.recv().await {
                    if let Err(error) = deliver(&client, &url, body).await {
                        tracing::warn!(destination = ?format, error, "a notification was not delivered");
                    }
                }
            });
            queues.push((format, sender));
        }
        Ok(Self {
            cluster: cluster.to_owned(),
            queues,
        })
    }

    /// Queues a notification about a claim for each destination.
    pub fn send(&self, claim: &ObjectReference, notification: &Notification) {
        for (format, queue) in &self.queues {
            let body = self.body(*format, claim, notification, Timestamp::now());
            if queue.try_send(body.to_string()).is_err() {
                tracing::warn!(destination = ?format, "a notification was dropped, as too many are queued");
            }
        }
    }

    fn body(
        &self,
        format: Format,
        claim: &ObjectReference,
        notification: &Notification,
        now: Timestamp,
    ) -> Value {
        let Notification {
            reason,
            text,
            command,
            ..
        } = notification;
        let severity = if notification.is_failure {
            "error"
        } else {
            "info"
        };
        let (cluster, timestamp) = (&self.cluster, format!("{now:.0}"));
        match format {
            Format::Flux => json!({
                "involvedObject": claim,
                "severity": severity,
                "timestamp": timestamp,
                "reason": reason,
                "message": format!("{text} See: `{command}`"),
                "reportingController": "claimform",
                "metadata": {"event.toolkit.fluxcd.io/cluster": cluster},
            }),
            Format::Webhook => json!({
                "text": format!("[{cluster}] {text} See: `{command}`"),
                "cluster": cluster,
                "claim": claim,
                "severity": severity,
                "timestamp": timestamp,
                "reason": reason,
            }),
        }
    }
}

/// Posts one body, and tries again if that may help. An error never holds the URL, which is a secret.
async fn deliver(client: &Client, url: &Url, body: String) -> Result<(), String> {
    let mut attempt = 0;
    loop {
        attempt += 1;
        let request = client
            .post(url.clone())
            .header(CONTENT_TYPE, "application/json");
        let (error, asked_for) = match request.body(body.clone()).send().await {
            Ok(answer) if answer.status().is_success() => return Ok(()),
            Ok(answer) => {
                let (status, header) = (answer.status(), answer.headers().get(RETRY_AFTER));
                let error = format!("it answered {status}");
                if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS {
                    return Err(error);
                }
                (error, header.and_then(|it| it.to_str().ok()?.parse().ok()))
            }
            Err(error) => {
                let error = error.without_url();
                let chain =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
                (
                    chain.last().map(ToString::to_string).unwrap_or_default(),
                    None,
                )
            }
        };
        if attempt == MAX_ATTEMPTS {
            return Err(error);
        }
        tokio::time::sleep(Duration::from_secs(asked_for.unwrap_or(1 << attempt)).min(MAX_DELAY))
            .await;
    }
}
