//! Runs the watches that fill the caches.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use kube::ResourceExt;
use kube::core::DynamicObject;
use kube::runtime::watcher::Event;
use tokio::sync::oneshot;

use super::caches::Stores;
use super::changes;
use super::cluster::Cluster;
use super::kinds::ClaimKind;
use crate::api;
use crate::catalog::missing_crds;
use crate::controller::runtime::cache::{Cache, Cached, Change};
use crate::controller::runtime::client::{PAGE_SIZE, status_code};
use crate::controller::runtime::wire::{self, TooDeep};

const RECHECK_FOR_A_CRD: Duration = Duration::from_secs(2);

/// A preview may hold a megabyte of manifests.
const PREVIEWS_IN_A_PAGE: u32 = 5;

/// A watch that runs for ever, and a signal that the controller need not wait for it any longer.
pub type Watch = (BoxFuture<'static, ()>, oneshot::Receiver<()>);

impl Cluster {
    /// Returns the watches of the kinds that all claims share.
    pub fn watches(self: &Arc<Self>) -> Vec<Watch> {
        let mut watches = vec![
            self.watch(|s| &s.compositions, changes::catalog),
            self.watch(|s| &s.revisions, changes::catalog),
            self.watch(|s| &s.crds, changes::catalog),
            self.watch(|s| &s.roles, changes::catalog),
            self.watch(|s| &s.packages, changes::package),
            self.watch(|s| &s.records, changes::record),
            self.watch(|s| &s.namespaces, changes::namespace),
            self.watch(|s| &s.approvals, changes::approval),
            self.watch(|s| &s.imports, changes::import),
            self.watch_filtered(
                |s| &s.previews,
                changes::preview,
                PREVIEWS_IN_A_PAGE,
                |_| true,
            ),
            self.watch_filtered(
                |s| &s.cluster_previews,
                changes::preview,
                PREVIEWS_IN_A_PAGE,
                |_| true,
            ),
            self.watch(|s| &s.secrets, changes::secret),
            self.watch(|s| &s.readable_secrets, changes::readable_secret),
            self.watch(|s| &s.readable_config_maps, changes::readable_config_map),
        ];
        for engine in self.engines.iter() {
            watches.push(self.watch(move |s| &s.terraforms[engine], changes::terraform));
            watches.push(self.watch(move |s| &s.unmanaged[engine], changes::unmanaged));
            if engine.uses_sources() {
                watches.push(self.watch(|s| &s.pods, changes::pod));
                watches.push(self.watch(|s| &s.sources, changes::source));
            }
        }
        watches
    }

    fn watch<T: Cached>(
        self: &Arc<Self>,
        cache: impl Fn(&Stores) -> &Cache<T> + Send + 'static,
        on_change: fn(&Stores, &Change<T>),
    ) -> Watch {
        self.watch_filtered(cache, on_change, PAGE_SIZE, |_| true)
    }

    /// Returns a watch that caches the objects that `keep` accepts, and notes while the cluster does
    /// not serve their kind.
    pub fn watch_filtered<T: Cached>(
        self: &Arc<Self>,
        cache: impl Fn(&Stores) -> &Cache<T> + Send + 'static,
        on_change: fn(&Stores, &Change<T>),
        page_size: u32,
        keep: impl Fn(&DynamicObject) -> bool + Send + 'static,
    ) -> Watch {
        let (filled, on_filled) = oneshot::channel();
        let (cluster, mut filled) = (Arc::clone(self), Some(filled));
        let run = async move {
            let (stores, cache) = (&cluster.stores, cache(&cluster.stores));
            let resource = &cache.resource;
            let start = || {
                cluster
                    .api
                    .watch(resource, cache.selector.clone(), page_size)
            };
            let mut events = start();
            while let Some(event) = events.next().await {
                match event {
                    Ok(Event::InitApply(it) | Event::Apply(it) | Event::Delete(it))
                        if !keep(&it) => {}
                    Ok(Event::InitApply(it) | Event::Apply(it)) if !wire::is_whole(&it) => {
                        let (namespace, name) = (it.namespace(), it.name_any());
                        tracing::error!(kind = resource.kind, namespace, name, "{TooDeep}");
                    }
                    Ok(event) => {
                        let Some(change) = cache.apply(event) else {
                            continue;
                        };
                        if matches!(change, Change::Relisted) {
                            set_absent(stores, cache, false);
                        }
                        on_change(stores, &change);
                        filled.take().map(|filled| filled.send(()));
                    }
                    Err(error) if status_code(&error) == Some(404) => {
                        set_absent(stores, cache, true);
                        // The controller starts without the engine's CRDs, to report their absence.
                        if resource.group != api::GROUP {
                            filled.take().map(|filled| filled.send(()));
                        }
                        tokio::time::sleep(RECHECK_FOR_A_CRD).await;
                        // A watch that resumed would not list the kind when it arrives.
                        events = start();
                    }
                    Err(error) => cluster.api.report_watch_error(resource, &error),
                }
            }
        };
        (run.boxed(), on_filled)
    }

    /// Watches a claim kind for ever. A claim that is nested too deeply is cached too, so that its
    /// status can say so.
    pub async fn watch_claims(self: Arc<Self>, claims: Arc<ClaimKind>) {
        let (stores, resource) = (&self.stores, &claims.cache.resource);
        let mut events = self.api.watch(resource, None, PAGE_SIZE);
        while let Some(event) = events.next().await {
            let is_deletion = matches!(event, Ok(Event::Delete(_)));
            match event.map(|event| claims.cache.apply(event)) {
                Ok(None) => {}
                Ok(Some(Change::Relisted)) => {
                    claims.is_listed.store(true, Ordering::SeqCst);
                    changes::claims_listed(stores, &claims);
                }
                Ok(Some(Change::Object(views))) => {
                    if is_deletion
                        && let Some(claim) = views.last()
                        && let Some(record) = self.record_of(&claims.key(&claim.meta))
                    {
                        stores.unchecked_records.add(record.name_any());
                    }
                    changes::claim(stores, &claims, &views, is_deletion);
                }
                Err(error) => {
                    self.api.report_watch_error(resource, &error);
                    if status_code(&error) == Some(403)
                        && stores.granted.lock().remove(&claims.name)
                    {
                        stores.catalog_changed.notify_one();
                    }
                }
            }
        }
    }
}

/// Notes whether the cluster lacks a cache's kind. If that is news, everything is reconciled again.
fn set_absent<T: Cached>(stores: &Stores, cache: &Cache<T>, is_absent: bool) {
    let before = stores.absent_kinds();
    let watch = (
        format!("{} {}", cache.resource.kind, cache.resource.group),
        cache.selector.clone(),
    );
    if is_absent {
        stores.absent.lock().insert(watch, cache.resource.clone());
    } else {
        stores.absent.lock().remove(&watch);
    }
    let after = stores.absent_kinds();
    if after != before {
        if let Some(message) = missing_crds(&after) {
            tracing::warn!("{message}");
        } else {
            tracing::info!("every CRD that was missing has arrived");
        }
        stores.catalog_changed.notify_one();
        stores.queue.requeue_all();
    }
}
