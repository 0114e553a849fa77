//! Starts the controller, and stops it.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use kube::Client;
use parking_lot::Mutex;
use reqwest::Url;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::reconcilers::catalog::CatalogReconciler;
use super::reconcilers::claim::ClaimReconciler;
use super::reconcilers::records::{self, WrongClusterName, check_cluster_name};
use super::reconcilers::{drift_checks, expiry, previews, rollouts};
use super::runtime::backoff::ConflictBackoff;
use super::runtime::client::ApiClient;
use super::runtime::election::{Election, Leadership, LeaseSettings};
use super::runtime::health;
use super::runtime::metrics::{Metrics, Scrape};
use super::runtime::notifier::{Format, Notifier};
use super::stores::{Cluster, Stores};
use crate::blueprint::Site;
use crate::catalog::missing_crds;
use crate::engine::Engines;

/// How long a shutdown waits for running reconciles. It is safe to cut one short, whereas a Lease
/// that is not released delays the next leader.
const MAX_DRAIN: Duration = Duration::from_secs(25);

/// Why the controller has stopped without being asked to.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Listen(SocketAddr, std::io::Error),
    #[error(transparent)]
    ClusterName(#[from] WrongClusterName),
    #[error("cannot set up the client for notifications: {0}")]
    Notifier(#[from] reqwest::Error),
    #[error("a watch or reconciler has stopped; start the controller again")]
    Stopped,
    #[error("the Lease has been lost, so this replica has stopped writing; start it again")]
    LeaseLost,
}

/// Why `/readyz` fails, or `None` if it succeeds.
type NotReady = Mutex<Option<String>>;

/// How the controller was started.
pub struct Settings {
    pub site: Site,
    pub engines: Engines,
    /// New states get a label that keeps other stages' runs from downloading them.
    pub unlists_states: bool,
    /// The namespace that it runs in.
    pub namespace: String,
    pub listen: Option<SocketAddr>,
    /// With this, the controller stands by with full caches until it holds the Lease.
    pub lease: Option<LeaseSettings>,
    pub notify: Vec<(Format, Url)>,
    pub budgets: Budgets,
}

/// How many of the engine's workers may be busy with runs that change nothing.
#[derive(Clone, Copy)]
pub struct Budgets {
    /// How many plans all previews together make at a time.
    pub preview_plans: usize,
    pub drift_checks: usize,
}

/// Serves claims until `shutdown` ends, and then lets the running reconciles finish.
pub async fn run(
    client: Client,
    settings: Settings,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    let Settings {
        site,
        listen,
        lease,
        ..
    } = settings;
    let mut election = lease.map(|settings| Election::new(client.clone(), settings));
    let api = ApiClient {
        client,
        leadership: election
            .as_ref()
            .map_or(Leadership::Always, Election::leadership),
        metrics: Metrics::default(),
        backoff: ConflictBackoff::default(),
    };
    let stores = Stores::new();
    let cluster = Arc::new(Cluster {
        notifier: Notifier::start(&site.cluster_name, settings.notify)?,
        site,
        engines: Arc::new(settings.engines),
        unlists_states: settings.unlists_states,
        namespace: settings.namespace.into(),
        api,
        stores,
    });
    let starting = "waiting for the API server; see the log".to_owned();
    let not_ready = Arc::new(Mutex::new(Some(starting)));

    let mut tasks = JoinSet::new();
    if let Some(address) = listen {
        let listener = TcpListener::bind(address).await;
        let listener = listener.map_err(|cause| Error::Listen(address, cause))?;
        tasks.spawn(serve_health(listener, cluster.clone(), not_ready.clone()));
    }
    let mut first_lists = Vec::new();
    for (watch, listed) in cluster.watches() {
        tasks.spawn(watch);
        first_lists.push(listed);
    }
    let mut interruption = pin!(async {
        tokio::select! {
            _ = tasks.join_next() => Err(Error::Stopped),
            () = shutdown => Ok(()),
        }
    });
    let prepare = async {
        try_join_all(first_lists)
            .await
            .map_err(|_| Error::Stopped)?;
        check_cluster_name(&cluster, &cluster.stores.records.all())?;
        if let Some(election) = &mut election {
            election.win(|leader| stand_by(&not_ready, leader)).await;
        }
        // Records may have been created or restored while it stood by.
        Ok(check_cluster_name(&cluster, &cluster.stores.records.all())?)
    };
    let early_end = tokio::select! {
        biased;
        prepared = prepare => prepared.err().map(Err),
        outcome = &mut interruption => Some(outcome),
    };
    let has_won = early_end.is_none() || cluster.api.leadership.is_held();
    let work = async {
        match early_end {
            Some(outcome) => outcome,
            None => lead(&cluster, &not_ready, settings.budgets, interruption).await,
        }
    };
    match election.filter(|_| has_won) {
        Some(election) => while_renewing(election, Box::pin(work)).await,
        None => work.await,
    }
}

/// Renews the Lease until `work` has ended, and then releases it. The renewal is a task of its own,
/// so that a long stretch of computing in `work` cannot make it late.
async fn while_renewing(
    mut election: Election,
    work: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let (stop, stopped) = oneshot::channel::<()>();
    let mut renewal = tokio::spawn(async move {
        tokio::select! {
            () = election.keep_renewing() => {}
            _ = stopped => election.resign().await,
        }
    });
    let outcome = tokio::select! {
        biased;
        outcome = work => outcome,
        _ = &mut renewal => return Err(Error::LeaseLost),
    };
    drop(stop);
    let _ = renewal.await;
    outcome
}

async fn serve_health(listener: TcpListener, cluster: Arc<Cluster>, not_ready: Arc<NotReady>) {
    let scraped = Arc::clone(&cluster);
    let metrics = move || {
        let Cluster { api, stores, .. } = &*scraped;
        api.metrics.encode(&Scrape {
            is_leader: api.leadership.is_held(),
            absent_kinds: stores.absent_kinds(),
            records: stores.records.all(),
            compositions: stores.compositions.all(),
        })
    };
    let why = move || missing_crds(&cluster.stores.absent_kinds()).or(not_ready.lock().clone());
    health::serve(listener, why, metrics).await;
}

/// Reports who leads, or why that is not known. A standby is ready, or a rolling update would never
/// replace the leader.
fn stand_by(not_ready: &NotReady, leader: Result<&str, String>) {
    let why = leader.clone().err();
    if std::mem::replace(&mut *not_ready.lock(), why.clone()) != why {
        match leader {
            Ok(leader) => tracing::info!(leader, "standing by"),
            Err(why) => tracing::warn!("{why}"),
        }
    }
}

/// Runs every reconciler until one stops or `interruption` ends.
async fn lead(
    cluster: &Arc<Cluster>,
    not_ready: &NotReady,
    budgets: Budgets,
    interruption: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let mut claims = tokio::spawn(ClaimReconciler::run(Arc::clone(cluster)));
    // The catalog owns the watches of claims, so it is kept until the last reconcile has ended.
    let mut catalog = CatalogReconciler::new(Arc::clone(cluster));
    let watch_failed = catalog.watch_failed();
    let others = async {
        catalog.reconcile().await;
        *not_ready.lock() = None;
        tracing::info!(cluster = cluster.site.cluster_name, "ready");
        tokio::select! {
            () = catalog.run() => Error::Stopped,
            () = rollouts::run(cluster) => Error::Stopped,
            () = Box::pin(previews::run(cluster, budgets.preview_plans)) => Error::Stopped,
            () = drift_checks::run(cluster, budgets.drift_checks) => Error::Stopped,
            () = Box::pin(expiry::run(cluster)) => Error::Stopped,
            error = records::run(cluster) => error.into(),
        }
    };
    let outcome = tokio::select! {
        _ = &mut claims => return Err(Error::Stopped),
        () = watch_failed.notified() => Err(Error::Stopped),
        error = others => Err(error),
        outcome = interruption => outcome,
    };
    tracing::info!("finishing the steps under way");
    cluster.stores.queue.close();
    let _ = tokio::time::timeout(MAX_DRAIN, claims).await;
    outcome
}
