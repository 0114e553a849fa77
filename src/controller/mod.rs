//! Watches, caches and writes. What to write is decided in `lifecycle`.

mod alarm;
mod cache;
mod catalog;
mod claims;
mod cluster;
mod compiler;
mod dispatch;
mod election;
mod foreign;
mod health;
mod indexes;
mod kinds;
mod memory;
mod metrics;
mod observe;
mod packing;
mod queue;
mod readers;
mod reads;
mod reconcile;
mod records;
mod rivals;
mod rollouts;
mod schema_change;
mod states;
mod stores;
mod watches;
mod wire;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{Either, select};
use kube::Client;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub use self::election::Terms;

use self::catalog::Catalog;
use self::cluster::Cluster;
use self::election::{Election, Mandate};
use self::health::Readiness;
use self::kinds::Kinds;
use self::metrics::Metrics;
use self::rivals::Rivals;
use self::rollouts::{Board, Rollouts};
use self::states::Reservations;
use self::stores::Stores;
use crate::blueprint::Site;

/// A step that is cut short is safe, and a Lease that is not released delays the next leader.
const LONGEST_DRAIN: Duration = Duration::from_secs(25);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}; choose another address with --listen")]
    Listen {
        address: SocketAddr,
        cause: std::io::Error,
    },
    #[error(
        "--cluster-name is `{given}`, but the ClaimRecord {record} was made under `{recorded}`; \
         state is named after the cluster, so start with --cluster-name {recorded}"
    )]
    ClusterName {
        given: String,
        recorded: String,
        record: String,
    },
    #[error("a watch or reconciler has stopped; start the controller again")]
    Stopped,
    #[error("the Lease has been lost, so this replica has stopped writing; start it again")]
    Deposed,
}

struct Shared {
    site: Site,
    cluster: Cluster,
    kinds: Kinds,
    board: Board,
    states: Reservations,
    readiness: Readiness,
}

/// Serves claims until `shutdown` ends, and then lets the steps under way finish. With `terms`, it
/// stands by with full caches until it holds the Lease.
pub async fn run(
    client: Client,
    site: Site,
    listen: Option<SocketAddr>,
    terms: Option<Terms>,
    shutdown: impl Future<Output = ()>,
) -> Result<(), Error> {
    let mut election = terms.map(|terms| Election::new(client.clone(), terms));
    let shared = Arc::new(Shared {
        site,
        cluster: Cluster {
            client,
            stores: Arc::new(Stores::new()),
            mandate: election
                .as_ref()
                .map_or(Mandate::Unopposed, Election::mandate),
            metrics: Metrics::default(),
            rivals: Rivals::default(),
        },
        kinds: Kinds::default(),
        board: Board::default(),
        states: Reservations::default(),
        readiness: Readiness::default(),
    });
    let mut tasks = JoinSet::new();
    if let Some(address) = listen {
        let listener = TcpListener::bind(address)
            .await
            .map_err(|cause| Error::Listen { address, cause })?;
        tasks.spawn(health::serve(listener, Arc::clone(&shared)));
    }
    let mut fillings = Vec::new();
    for (watch, filled) in shared.cluster.stores.watches(&shared.cluster.client) {
        tasks.spawn(watch);
        fillings.push(filled);
    }
    let mut interruption = pin!(async {
        tokio::select! {
            _ = tasks.join_next() => Err(Error::Stopped),
            () = shutdown => Ok(()),
        }
    });
    let prepare = async {
        (futures::future::try_join_all(fillings).await).map_err(|_| Error::Stopped)?;
        records::check_cluster_name(&shared)?;
        if let Some(election) = &mut election {
            election.win(|leader| stand_by(&shared, leader)).await;
        }
        // Records may have been made or restored while it stood by.
        records::check_cluster_name(&shared)
    };
    let outcome = match select(pin!(prepare), interruption.as_mut()).await {
        Either::Left((Ok(()), _)) => None,
        Either::Left((outcome, _)) | Either::Right((outcome, _)) => Some(outcome),
    };
    let outcome = match outcome {
        Some(outcome) => outcome,
        None => lead(&shared, election.as_mut(), interruption).await,
    };
    if let Some(election) = election.as_mut().filter(|_| shared.cluster.mandate.holds()) {
        election.resign().await;
    }
    outcome
}

/// A standby is ready, or a rolling update would never replace the leader.
fn stand_by(shared: &Shared, leader: Result<&str, String>) {
    match (shared.readiness.set(leader.clone().err()), leader) {
        (true, Ok(leader)) => tracing::info!(leader, "standing by"),
        (true, Err(why)) => tracing::warn!("{why}"),
        (false, _) => {}
    }
}

/// The Lease is renewed until the last step has ended.
async fn lead(
    shared: &Arc<Shared>,
    election: Option<&mut Election>,
    interruption: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    let work = async {
        let mut steps = tokio::spawn(dispatch::run(Arc::clone(shared)));
        let outcome = tokio::select! {
            _ = &mut steps => return Err(Error::Stopped),
            error = serve(shared) => Err(error),
            outcome = interruption => outcome,
        };
        tracing::info!("finishing the steps under way");
        shared.cluster.stores.agenda.close();
        drop(tokio::time::timeout(LONGEST_DRAIN, steps).await);
        outcome
    };
    let Some(election) = election else {
        return work.await;
    };
    tokio::select! {
        outcome = work => outcome,
        () = election.hold() => Err(Error::Deposed),
    }
}

async fn serve(shared: &Arc<Shared>) -> Error {
    let mut catalog = Catalog::new(Arc::clone(shared));
    catalog.reconcile().await;
    shared.readiness.set(None);
    tracing::info!(cluster = shared.site.cluster_name, "ready");
    tokio::select! {
        () = catalog.run() => Error::Stopped,
        () = Rollouts::new(shared).run() => Error::Stopped,
        () = shared.kinds.broke_down.notified() => Error::Stopped,
        error = records::sweep(shared) => error,
    }
}
