//! Looks up the objects that a claim reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::core::{ApiResource, DynamicObject};

use crate::blueprint::Readable;
use crate::catalog::is_established;
use crate::controller::runtime::error::Error;
use crate::controller::runtime::wire::Wire;
use crate::controller::stores::indexes::moved_from;
use crate::controller::stores::kinds::GroupKind;
use crate::controller::stores::{Cluster, Stores};
use crate::lifecycle::Observed;
use crate::render::{Found, Reference};
use crate::schema::Renames;

/// Adds these objects as the caches have them, and has the claim requeued when one changes. Returns
/// `None` if a claim kind among them has not been listed yet, unless the claim has been deleted.
pub fn from_caches(
    stores: &Stores,
    mut observed: Observed,
    mut wanted: BTreeSet<Reference>,
) -> Option<Observed> {
    wanted.retain(|reference| !observed.objects.contains_key(reference));
    if !wanted.is_empty() {
        let all = observed.objects.keys().chain(&wanted).cloned().collect();
        stores.readers.set(observed.identity.claim(), all);
    }
    for reference in wanted {
        let found =
            find_cached(stores, &reference).or(observed.is_deleted().then_some(Found::Unknown))?;
        observed.objects.insert(reference, found);
    }
    Some(observed)
}

/// Reads those objects again from the API server.
pub async fn read_live(cluster: &Cluster, mut observed: Observed) -> Result<Observed, Error> {
    for (reference, found) in &mut observed.objects {
        if !matches!(found, Found::Unknown)
            && let Some(resource) = resource(&cluster.stores, &reference.readable)
        {
            let object = cluster
                .api
                .get(&resource, &reference.namespace, &reference.name)
                .await?;
            let object = object.map(|it| with_every_spelling(&cluster.stores, reference, it));
            *found = object.map_or_else(|| absent(&cluster.stores, reference), Found::Object);
        }
    }
    Ok(observed)
}

/// Looks one object up. Another team's objects are never read: they are not all claims, and their
/// `Ready` is not ours.
pub fn find_cached(stores: &Stores, reference: &Reference) -> Option<Found> {
    let (namespace, name) = (&reference.namespace, &reference.name);
    let object = match &reference.readable {
        Readable::ConfigMap => stores.readable_config_maps.get(namespace, name),
        Readable::Secret => stores.readable_secrets.get(namespace, name),
        Readable::Claim { group, kind } => {
            let kind = GroupKind::new(group, kind);
            let crds = stores.crds.indexed(&kind.0);
            let scope = if namespace.is_empty() {
                "Cluster"
            } else {
                "Namespaced"
            };
            if !crds
                .iter()
                .any(|crd| is_established(crd) && crd.spec.scope == scope)
                || stores.ungranted.lock().contains(&kind)
            {
                return Some(Found::Unknown);
            }
            match stores.listed(&kind)?.cache.get(namespace, name) {
                Some(packed) if let Ok(Ok(claim)) = packed.json.parse().map(Wire::whole) => {
                    Some(with_every_spelling(stores, reference, claim))
                }
                Some(_) => return Some(Found::Unknown),
                None => None,
            }
        }
    };
    Some(object.map_or_else(|| absent(stores, reference), Found::Object))
}

fn absent(stores: &Stores, reference: &Reference) -> Found {
    match reference.claim() {
        Some(claim) if !stores.records.indexed(&moved_from(&claim)).is_empty() => Found::Moved,
        _ => Found::Absent,
    }
}

/// Gives a claim its renamed fields in every spelling, since its readers may name any of them.
fn with_every_spelling(
    stores: &Stores,
    reference: &Reference,
    mut object: DynamicObject,
) -> Arc<DynamicObject> {
    if let Readable::Claim { group, kind } = &reference.readable
        && let Some(spec) = object.data.get_mut("spec")
    {
        let crds = stores.crds.indexed(&GroupKind::new(group, kind).0);
        if let Some(renames) = crds.iter().find_map(|crd| Renames::in_crd(crd)) {
            renames.add_every_spelling(spec);
        }
    }
    Arc::new(object)
}

fn resource(stores: &Stores, readable: &Readable) -> Option<ApiResource> {
    Some(match readable {
        Readable::ConfigMap => stores.readable_config_maps.resource.clone(),
        Readable::Secret => stores.readable_secrets.resource.clone(),
        Readable::Claim { group, kind } => {
            let claims = stores.listed(&GroupKind::new(group, kind))?;
            claims.cache.resource.clone()
        }
    })
}
