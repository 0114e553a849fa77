use std::io::IsTerminal;
use std::net::SocketAddr;

use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::Failure;
use super::site::{SiteArgs, cluster_name};

#[derive(clap::Args)]
pub struct Args {
    /// Names this cluster in every state's name; it can never change
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    cluster_name: String,
    /// Serve /healthz and /readyz here, such as 0.0.0.0:8080
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    site: SiteArgs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let site = args.site.load(args.cluster_name)?;
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "warn,claimform=info".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    tokio::runtime::Runtime::new()?.block_on(async {
        let client = kube::Client::try_default().await.map_err(|error| {
            Failure(vec![format!(
                "cannot find a cluster: {error}; run in a pod, or set KUBECONFIG"
            )])
        })?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let shutdown = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        };
        Ok(crate::controller::run(client, site, args.listen, shutdown).await?)
    })
}
