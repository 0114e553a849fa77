//! Decides which claims and reconcilers must hear of a change. Each function handles one watch.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::ResourceExt;
use kube::core::{DynamicObject, ObjectMeta};

use super::caches::Stores;
use super::indexes::{approved_claim, moved_from};
use super::kinds::{CachedClaim, ClaimKind};
use crate::api::{ClaimImport, ClaimRecord, Engine, GROUP, ModulePackage, PlanApproval, labels};
use crate::base::identity::{ClaimKey, source_object};
use crate::blueprint::Readable;
use crate::controller::runtime::cache::Change;
use crate::controller::runtime::error::Error;
use crate::controller::runtime::queue::Priority;
use crate::engine::{RunnerPod, Source, Terraform, adopter};

/// Between a run's result and its end, an engine reads the state's outputs or starts its other pods.
const MAX_WAIT_FOR_END_OF_RUN: Duration = Duration::from_secs(5);

/// Tells the catalog that one of its objects has changed.
pub fn catalog<T>(stores: &Stores, _: &Change<T>) {
    stores.catalog_changed.notify_one();
}

/// Tells the task that runs previews.
pub fn preview<T>(stores: &Stores, _: &Change<T>) {
    stores.previews_changed.notify_one();
}

/// Tells the catalog, and requeues the package's users.
pub fn package(stores: &Stores, change: &Change<ModulePackage>) {
    stores.catalog_changed.notify_one();
    for_object(stores, change, |package| {
        requeue_users(stores, &package.name_any());
    });
}

/// Requeues the users of the source's package, unless the change is only Flux's own bookkeeping.
pub fn source(stores: &Stores, change: &Change<Source>) {
    // Two views of one version mean that the cache had it from a reply, which requeued no claim.
    if let Change::Object(views) = change
        && let [before, after] = views.as_slice()
        && before.meta.resource_version != after.meta.resource_version
        && before.reads_as(after)
    {
        return;
    }
    for_object(stores, change, |source| {
        for package in stores.packages.all() {
            let name = package.name_any();
            if source.meta.name == Some(source_object(&name, &package.spec.digest)) {
                requeue_users(stores, &name);
            }
        }
    });
}

/// Requeues the record's claim, the other side of its moves, and each deleted claim that may be
/// waiting for it as a reader.
pub fn record(stores: &Stores, change: &Change<ClaimRecord>) {
    stores.users_changed.notify_one();
    stores.fleet_changed.notify_one();
    requeue_owner(stores, change, Priority::InProgress, |it| {
        Some(it.claim_key())
    });
    let Change::Object(views) = change else {
        queue_gone_claims(stores, &stores.records.all());
        return stores.unchecked_records.add_all();
    };
    queue_gone_claims(stores, views);
    for record in views {
        stores.unchecked_records.add(record.name_any());
        requeue_named_by(stores, record);
    }
}

/// Requeues the other side of the record's moves, and each deleted claim that it reads.
fn requeue_named_by(stores: &Stores, record: &ClaimRecord) {
    let is_deleted = |claim: &ClaimKey| {
        let kind = stores.kind_of(claim);
        let cached = kind.and_then(|it| it.cache.get(&claim.namespace, &claim.name));
        cached.is_none_or(|it| it.meta.deletion_timestamp.is_some())
    };
    let spec = &record.spec;
    let read = spec.claims_read.iter().flat_map(|read| {
        let moved = stores.records.indexed(&moved_from(read)).into_iter();
        moved.map(|it| it.claim_key()).chain(ClaimKey::parse(read))
    });
    let others = spec.moving_to.iter().chain(&spec.former_claims);
    for claim in read
        .filter(is_deleted)
        .chain(others.filter_map(|it| ClaimKey::parse(it)))
    {
        stores.queue.requeue(&claim, Priority::InProgress);
    }
}

/// Puts the reply to a write of a record into the cache. The watch event that follows will find the
/// new record there already, and so cannot tell whom the old one named.
pub fn record_written(stores: &Stores, reply: DynamicObject) -> Result<(), Error> {
    let earlier = stores.records.get("", &reply.name_any());
    stores.records.learn(reply)?;
    if let Some(earlier) = earlier {
        requeue_named_by(stores, &earlier);
    }
    Ok(())
}

/// Queues the claims that have gone while their records are being taken down. No watch delivers them.
fn queue_gone_claims(stores: &Stores, records: &[Arc<ClaimRecord>]) {
    for record in records.iter().filter(|it| it.is_being_deleted()) {
        stores.queue.add(record.claim_key(), Priority::InProgress);
    }
}

/// Requeues the claims in the namespace.
pub fn namespace(stores: &Stores, change: &Change<Namespace>) {
    for_object(stores, change, |namespace| {
        let name = namespace.name_any();
        let is_inside = |claim: &ClaimKey| claim.namespace == name;
        stores.queue.requeue_where(is_inside, Priority::InProgress);
    });
}

/// Requeues the claim that owns the object. If the engine is about to write the object again, that
/// is waited for, since the claim's next write to it would only conflict.
pub fn terraform(stores: &Stores, change: &Change<Terraform>) {
    stores.users_changed.notify_one();
    stores.drift_checks.changed.notify_one();
    let claim_of = |it: &Terraform| owner(stores, &it.meta);
    if let Change::Object(views) = change
        && let [before, after] = views.as_slice()
        && after.is_finishing
        && before.meta.generation == after.meta.generation
        && let Some(claim) = claim_of(after)
    {
        return stores.queue.requeue_within(&claim, MAX_WAIT_FOR_END_OF_RUN);
    }
    requeue_owner(stores, change, Priority::InProgress, claim_of);
}

/// Requeues the claim that is told to adopt the object.
pub fn unmanaged(stores: &Stores, change: &Change<Terraform>) {
    let claim_of = |it: &Terraform| Some(adopter(&it.meta)?.0);
    requeue_owner(stores, change, Priority::InProgress, claim_of);
}

/// Requeues the claim whose stage the pod runs, unless the pod is doing as well or as badly as before.
pub fn pod(stores: &Stores, change: &Change<RunnerPod>) {
    if let Change::Object(views) = change
        && let [before, after] = views.as_slice()
        && before.meta.resource_version != after.meta.resource_version
        && before.problem == after.problem
    {
        return;
    }
    for_object(stores, change, |pod| {
        let namespace = pod.meta.namespace.as_deref().unwrap_or_default();
        let terraform = pod
            .object_name()
            .and_then(|it| stores.terraforms[Engine::TofuController].get(namespace, it));
        if let Some(claim) = terraform.and_then(|it| owner(stores, &it.meta)) {
            stores.queue.requeue(&claim, Priority::InProgress);
        }
    });
}

/// Requeues the claim that the approval names.
pub fn approval(stores: &Stores, change: &Change<PlanApproval>) {
    let claim_of = |approval: &PlanApproval| {
        let mut claim = approved_claim(approval);
        if claim.group == GROUP {
            return Some(stores.records.get("", &claim.name)?.claim_key());
        }
        if stores
            .kind_of(&claim)
            .is_some_and(|it| it.is_cluster_scoped)
        {
            claim.namespace.clear();
        }
        Some(claim)
    };
    requeue_owner(stores, change, Priority::Edited, claim_of);
}

/// Requeues the claim that the import names.
pub fn import(stores: &Stores, change: &Change<ClaimImport>) {
    let claim_of = |it: &ClaimImport| Some(it.spec.claim.key());
    requeue_owner(stores, change, Priority::Edited, claim_of);
}

/// Requeues the claim that owns the Secret.
pub fn secret(stores: &Stores, change: &Change<Secret>) {
    let claim_of = |it: &Secret| owner(stores, &it.metadata);
    requeue_owner(stores, change, Priority::InProgress, claim_of);
}

/// Requeues the claims that read the Secret.
pub fn readable_secret(stores: &Stores, change: &Change<DynamicObject>) {
    readable(stores, Readable::Secret, change);
}

/// Requeues the claims that read the ConfigMap.
pub fn readable_config_map(stores: &Stores, change: &Change<DynamicObject>) {
    readable(stores, Readable::ConfigMap, change);
}

fn readable(stores: &Stores, kind: Readable, change: &Change<DynamicObject>) {
    match change {
        Change::Relisted => requeue_readers(stores, stores.readers.all()),
        Change::Object(views) if let Some(object) = views.last() => {
            requeue_readers(stores, stores.readers.of(kind, &object.metadata));
        }
        Change::Object(_) => {}
    }
}

/// Queues a claim that has changed, and the claims that read it.
pub fn claim(stores: &Stores, claims: &ClaimKind, views: &[Arc<CachedClaim>], is_deletion: bool) {
    let (claim, priority) = match views {
        [] => return,
        [claim] if !is_deletion => (claim, Priority::New),
        [before, claim] if before.edit_hash != claim.edit_hash => (claim, Priority::Edited),
        [.., claim] => (claim, Priority::InProgress),
    };
    let key = claims.key(&claim.meta);
    let (group, kind) = (key.group.clone(), key.kind.clone());
    stores.queue.add(key, priority);
    let readers = stores
        .readers
        .of(Readable::Claim { group, kind }, &claim.meta);
    requeue_readers(stores, readers);
    stores.users_changed.notify_one();
}

/// Queues every claim of a kind that has been listed, including those that have gone meanwhile.
pub fn claims_listed(stores: &Stores, claims: &ClaimKind) {
    stores.requeue_kind(claims);
    for claim in claims.cache.all() {
        stores.queue.add(claims.key(&claim.meta), Priority::Resync);
    }
    queue_gone_claims(stores, &stores.records.all());
    requeue_readers(stores, stores.readers.all());
    stores.unchecked_records.add_all();
    stores.users_changed.notify_one();
}

/// Calls `handle` with the object that has changed. After a list, it requeues every claim instead.
fn for_object<T>(stores: &Stores, change: &Change<T>, handle: impl FnOnce(&T)) {
    match change {
        Change::Relisted => stores.queue.requeue_all(),
        Change::Object(views) if let Some(object) = views.last() => handle(object),
        Change::Object(_) => {}
    }
}

/// Requeues the claims that an object names, before and after its change.
fn requeue_owner<T>(
    stores: &Stores,
    change: &Change<T>,
    priority: Priority,
    claim_of: impl Fn(&T) -> Option<ClaimKey>,
) {
    let Change::Object(views) = change else {
        return stores.queue.requeue_all();
    };
    for claim in views.iter().filter_map(|view| claim_of(view)) {
        stores.queue.requeue(&claim, priority);
    }
}

fn requeue_readers(stores: &Stores, readers: Vec<ClaimKey>) {
    for claim in readers {
        stores.queue.requeue(&claim, Priority::InProgress);
    }
}

/// Requeues the claims whose record names a package. A claim waits for a source before it records
/// the package, so the kinds with a revision that runs the package are requeued too.
fn requeue_users(stores: &Stores, package: &str) {
    for claims in stores.kinds.lock().values() {
        if claims.compositions.lock().uses_package(package) {
            stores.requeue_kind(claims);
        }
    }
    for record in stores.records.all() {
        if record.spec.stages.iter().any(|it| it.package == package) {
            stores.queue.requeue(&record.claim_key(), Priority::Resync);
        }
    }
}

/// Returns the claim that an object belongs to. After a move, only its record knows that.
fn owner(stores: &Stores, meta: &ObjectMeta) -> Option<ClaimKey> {
    let record = labels::label(meta, labels::CLAIM_ID).and_then(|id| stores.records.get("", id));
    let annotated = || ClaimKey::parse(labels::annotation(meta, labels::CLAIM)?);
    record.map(|it| it.claim_key()).or_else(annotated)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
    use kube::core::{ApiResource, GroupVersionKind};
    use serde_json::{Value, json};

    use super::*;
    use crate::api::RecordedStage;
    use crate::catalog::testing;

    fn object(name: &str, mut body: Value) -> DynamicObject {
        body["metadata"]["name"] = name.into();
        body["metadata"]["resourceVersion"] = "1".into();
        serde_json::from_value(body).unwrap()
    }

    #[test]
    fn a_record_or_a_package_requeues_only_the_claims_that_depend_on_it() {
        let stores = Stores::new();
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", ""));
        let claims = Arc::new(ClaimKind::new(resource, &Crd::default(), Arc::default()));
        stores
            .kinds
            .lock()
            .insert(claims.name.clone(), claims.clone());
        let deleted = json!("2020-01-01T00:00:00Z");
        for (name, time) in [
            ("reader", Value::Null),
            ("live", Value::Null),
            ("deleted", deleted),
        ] {
            let metadata = json!({"metadata": {"namespace": "shop", "deletionTimestamp": time}});
            claims.cache.learn(object(name, metadata)).unwrap();
        }
        claims_listed(&stores, &claims);
        assert_eq!(stores.queue.drain(), ["deleted", "live", "reader"]);

        let mut spec = testing::record("reader", "new").spec;
        spec.claims_read = vec!["./shop/live".to_owned(), "./shop/deleted".to_owned()];
        spec.stages.push(RecordedStage::default());
        spec.stages[0].package = "used".to_owned();
        let learned = stores.records.learn(object("id", json!({"spec": spec})));
        record(&stores, &Change::Object(vec![learned.unwrap()]));
        assert_eq!(stores.queue.drain(), ["deleted", "reader"]);
        requeue_users(&stores, "other");
        assert_eq!(stores.queue.drain(), [""; 0]);
        requeue_users(&stores, "used");
        assert_eq!(stores.queue.drain(), ["reader"]);

        // The reply to the write that ends a read may come before the watch event.
        spec.claims_read.clear();
        record_written(&stores, object("id", json!({"spec": spec}))).unwrap();
        assert_eq!(stores.queue.drain(), ["deleted"]);
    }
}
