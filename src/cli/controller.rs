//! `claimform controller`: sets up logging and signals, and runs the controller.

use std::io::IsTerminal;
use std::net::SocketAddr;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use reqwest::Url;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::failure::Failure;
use super::site::{SiteArgs, cluster_name, namespace};
use crate::api::Engine;
use crate::base::fault::Problem;
use crate::base::identity::hash;
use crate::controller::{Budgets, LeaseSettings, NotificationFormat, Settings};
use crate::engine::Engines;

/// The name of the controller's container in the chart.
const CONTAINER: &str = "controller";

/// The arguments of `claimform controller`.
#[derive(clap::Args)]
#[allow(clippy::doc_markdown, reason = "clap prints these comments as help")]
pub struct Args {
    /// Names this cluster in every state's name; it can never change
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    cluster_name: String,
    /// Serve /healthz, /readyz and /metrics here, such as 0.0.0.0:8080
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Write without holding the Lease; no other replica may be running
    #[arg(long)]
    no_leader_election: bool,
    /// Where the Lease is [default: the pod's or the context's namespace]
    #[arg(long, value_name = "NAME", value_parser = namespace)]
    leader_election_namespace: Option<String>,
    /// How long a standby waits for a leader that has gone silent
    #[arg(long, value_name = "N", default_value = "15", value_parser = clap::value_parser!(u16).range(3..=3600))]
    lease_seconds: u16,
    /// How to log; RUST_LOG sets the level
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// The image that runner pods copy the wrapper from [default: that of --pod-name]
    #[arg(long, value_name = "IMAGE")]
    wrapper_image: Option<String>,
    /// The pod that this runs in; with neither this nor --wrapper-image, runners get no wrapper
    #[arg(long, value_name = "NAME")]
    pod_name: Option<String>,
    /// The image of terraform-operator's task pods, with a tag; it holds claimform and OpenTofu
    #[arg(long, value_name = "IMAGE")]
    task_image: Option<String>,
    /// Send notifications to Flux's notification-controller at this URL
    #[arg(long, value_name = "URL")]
    flux_events_url: Option<String>,
    /// Post notifications as JSON to this URL, such as a Slack webhook
    #[arg(
        long,
        value_name = "URL",
        env = "CLAIMFORM_WEBHOOK_URL",
        hide_env_values = true
    )]
    webhook_url: Option<String>,
    /// How many plans previews make at a time; keep it below the engine's concurrency
    #[arg(long, value_name = "N", default_value = "2", value_parser = clap::value_parser!(u16).range(1..=100))]
    max_preview_plans: u16,
    /// How many drift checks run at a time; keep it at two thirds of the engine's concurrency
    #[arg(long, value_name = "N", default_value = "16", value_parser = clap::value_parser!(u16).range(1..=1000))]
    max_drift_checks: u16,
    /// Label new states tfstate=claimform, so that no run downloads the states of others
    #[arg(long)]
    unlisted_states: bool,
    #[command(flatten)]
    site: SiteArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// Runs the controller until it is signalled to stop. With JSON logs, a failure is logged as JSON
/// too.
pub fn run(args: Args) -> Result<(), Failure> {
    let format = args.log_format;
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,claimform=info".into());
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr);
    match format {
        LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
    match serve(args) {
        Err(Failure(messages)) if format == LogFormat::Json => {
            for message in messages {
                tracing::error!("{message}");
            }
            Err(Failure(Vec::new()))
        }
        outcome => outcome,
    }
}

fn serve(mut args: Args) -> Result<(), Failure> {
    if args.site.engines.is_empty() {
        args.site.engines.push(Engine::default());
    }
    let site = args.site.load(args.cluster_name)?;
    let engines =
        |wrapper: Option<&str>| Engines::new(&site.engines, wrapper, args.task_image.as_deref());
    engines(None)?;
    let destinations = [
        (
            NotificationFormat::Flux,
            "--flux-events-url",
            args.flux_events_url,
        ),
        (
            NotificationFormat::Webhook,
            "--webhook-url or CLAIMFORM_WEBHOOK_URL",
            args.webhook_url,
        ),
    ];
    let mut notify = Vec::new();
    for (format, flag, text) in destinations {
        notify.extend(
            text.map(|it| http_url(&it, flag))
                .transpose()?
                .map(|url| (format, url)),
        );
    }
    tokio::runtime::Runtime::new()?.block_on(async {
        let client = kube::Client::try_default().await.map_err(|error| {
            Failure(vec![format!(
                "cannot find a cluster: {error}; run in a pod, or set KUBECONFIG"
            )])
        })?;
        let wrapper_image = match (args.wrapper_image, args.pod_name) {
            // With no other engine than terraform-operator, the controller may not read pods.
            (None, Some(pod)) if site.engines.contains(&Engine::TofuController) => {
                Some(own_image(&client, &pod).await?)
            }
            (image, _) => image,
        };
        let engines = engines(wrapper_image.as_deref())?;
        if engines.iter().any(|it| engines.image(it).is_none()) {
            tracing::info!("runners get no wrapper, as no image was given for it");
        }
        let lease = (!args.no_leader_election).then(|| LeaseSettings {
            namespace: args
                .leader_election_namespace
                .unwrap_or_else(|| client.default_namespace().to_owned()),
            identity: identity(),
            seconds: args.lease_seconds,
        });
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let shutdown = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        let settings = Settings {
            site: site.clone(),
            engines,
            unlists_states: args.unlisted_states,
            namespace: client.default_namespace().to_owned(),
            listen: args.listen,
            lease,
            notify,
            budgets: Budgets {
                preview_plans: args.max_preview_plans.into(),
                drift_checks: args.max_drift_checks.into(),
            },
        };
        let controller = crate::controller::run(client, settings, shutdown);
        Ok(Box::pin(controller).await?)
    })
}

/// Parses the URL of a destination. The error does not quote it, since a webhook's URL is a secret.
fn http_url(text: &str, flag: &str) -> Result<Url, Problem> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        Problem::new(
            format!("{flag} is not a URL"),
            "give one that starts with http:// or https://",
        )
    })
}

/// Returns the image that this pod runs. It is read from the pod, so that it is right however the
/// manifests were patched, and whatever mirror an admission webhook has chosen.
async fn own_image(client: &kube::Client, pod: &str) -> Result<String, Problem> {
    let remedy = "check the chart's roles, or name the image with --wrapper-image";
    let pods = kube::Api::<Pod>::default_namespaced(client.clone());
    let found = pods.get(pod).await;
    let found =
        found.map_err(|it| Problem::new(format!("cannot read the pod {pod}: {it}"), remedy))?;
    let mut containers = found.spec.into_iter().flat_map(|it| it.containers);
    let image = containers
        .find(|it| it.name == CONTAINER)
        .and_then(|it| it.image);
    image.ok_or_else(|| {
        Problem::new(
            format!("the pod {pod} has no container named {CONTAINER}"),
            remedy,
        )
    })
}

/// Returns the name under which this replica holds the Lease. It is the pod's name and a hash,
/// which tells this process from an earlier one in the same pod.
fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "claimform".to_owned());
    let start = [std::process::id().to_string(), Timestamp::now().to_string()];
    format!("{host}_{}", hash(&[&start[0], &start[1]]))
}
