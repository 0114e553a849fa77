//! Checks the objects in a preview, and compiles what its claims would be rendered from.
//!
//! The CLI has checked them too, but anyone who may create a preview can do so without the CLI.

use std::collections::BTreeMap;

use kube::core::{DynamicObject, ObjectMeta};
use kube::{CustomResourceExt, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::platform::{Kind, Platform};
use super::proposal::Proposal;
use crate::api::{ClaimRecord, ClusterPreviewSpec, Composition, ModulePackage, PreviewSpec};
use crate::base::fault::Fault;
use crate::base::identity::ClaimKey;
use crate::catalog::KindCompositions;
use crate::schema::admit_object;

/// What a preview would change.
pub struct PreviewedChange {
    /// The claims in the preview, with their defaults.
    pub claims: BTreeMap<ClaimKey, DynamicObject>,
    /// The kinds of those claims, and the kinds whose Compositions or packages would change.
    pub kinds: BTreeMap<Kind, PreviewedKind>,
    /// The only namespace whose other claims are planned, if there is one.
    pub namespace: Option<String>,
}

/// One claim kind in a preview.
pub struct PreviewedKind {
    /// Its Compositions as they would be.
    pub compositions: KindCompositions,
    /// Its Compositions or packages would change, so any of its claims may.
    pub is_revised: bool,
}

impl PreviewedChange {
    /// Reads a `Preview`. Its claims must be in its own namespace, and of the resource that the
    /// admission policy has checked. An error says why the preview is refused.
    pub fn of_claims(
        spec: PreviewSpec,
        namespace: &str,
        current: &Platform,
        records: &[&ClaimRecord],
    ) -> Result<Self, String> {
        let mut claims = spec.claims;
        for claim in &mut claims {
            if let Some(metadata) = claim.get_mut("metadata").and_then(Value::as_object_mut) {
                metadata.entry("namespace").or_insert(namespace.into());
            }
        }
        let whole = ClusterPreviewSpec {
            claims,
            ..ClusterPreviewSpec::default()
        };
        let change = Self::of_cluster(whole, current, records)?;
        for key in change.claims.keys() {
            let crd = current.crds.get(&(key.group.clone(), key.kind.clone()));
            let is_named = key.group == spec.group
                && crd.is_some_and(|it| it.spec.names.plural == spec.resource);
            if key.namespace != namespace || !is_named {
                return Err(format!(
                    "{key} is not one of the {}.{} in the namespace {namespace}; give it a preview of its own",
                    spec.resource, spec.group
                ));
            }
        }
        Ok(change)
    }

    /// Reads a `ClusterPreview`. An error says why it is refused.
    pub fn of_cluster(
        spec: ClusterPreviewSpec,
        current: &Platform,
        records: &[&ClaimRecord],
    ) -> Result<Self, String> {
        let mut proposal = Proposal::default();
        for manifest in &spec.packages {
            let package = parse(manifest, admit_object(&ModulePackage::crd(), manifest))?;
            refuse(manifest, &proposal.add_package(package, current))?;
        }
        for manifest in &spec.compositions {
            let composition = parse(manifest, admit_object(&Composition::crd(), manifest))?;
            refuse(manifest, &proposal.add_composition(composition, current))?;
        }
        let proposed = proposal.applied_to(current);
        for manifest in &spec.compositions {
            let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
            refuse(manifest, &proposed.faults_of(name))?;
        }
        let mut claims = BTreeMap::new();
        for manifest in &spec.claims {
            let (key, claim) = admit_claim(manifest, &proposed)?;
            if claims.insert(key, claim).is_some() {
                return Err(format!("{} is given twice; remove one", describe(manifest)));
            }
        }
        let revised = proposal.affected_kinds(current);
        let given = claims
            .keys()
            .map(|key| (key.group.clone(), key.kind.clone()));
        let mut kinds = BTreeMap::new();
        for kind in given.chain(revised.iter().cloned()) {
            kinds.entry(kind.clone()).or_insert_with(|| PreviewedKind {
                compositions: proposed.compile_kind(&kind, records),
                is_revised: revised.contains(&kind),
            });
        }
        Ok(Self {
            claims,
            kinds,
            namespace: spec.namespace,
        })
    }
}

fn admit_claim(manifest: &Value, proposed: &Platform) -> Result<(ClaimKey, DynamicObject), String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let group = text(&manifest["apiVersion"])
        .split('/')
        .next()
        .unwrap_or_default()
        .to_owned();
    let kind = (group, text(&manifest["kind"]));
    let name = describe(manifest);
    let owner = proposed.owner_of(&kind);
    let owner = owner.ok_or_else(|| {
        format!("{name}: no Composition serves its kind; check its apiVersion and kind")
    })?;
    let owner = owner
        .map_err(|why| format!("{name}: {why}; the platform team must correct the Composition"))?;
    let mut claim: DynamicObject = parse(manifest, owner.schema.admit(manifest))?;
    let namespace = claim.namespace().unwrap_or_default();
    if namespace.is_empty() && !owner.schema.is_cluster_scoped() {
        return Err(format!("{name}: it has no namespace; give it one"));
    }
    let key = ClaimKey {
        group: kind.0,
        kind: kind.1,
        namespace,
        name: claim.name_any(),
    };
    // The rest of an object's metadata is the API server's to set.
    claim.metadata = ObjectMeta {
        namespace: claim.metadata.namespace,
        name: claim.metadata.name,
        labels: claim.metadata.labels,
        annotations: claim.metadata.annotations,
        ..ObjectMeta::default()
    };
    Ok((key, claim))
}

fn describe(manifest: &Value) -> String {
    let [kind, name] =
        [&manifest["kind"], &manifest["metadata"]["name"]].map(|it| it.as_str().unwrap_or("?"));
    format!("{kind:.63} {name:.253}")
}

fn refuse(manifest: &Value, faults: &[Fault]) -> Result<(), String> {
    let faults: Vec<_> = faults.iter().take(5).map(Fault::to_string).collect();
    if faults.is_empty() {
        return Ok(());
    }
    Err(format!("{}: {}", describe(manifest), faults.join("\n")))
}

fn parse<T: DeserializeOwned>(
    manifest: &Value,
    admitted: Result<Value, Vec<Fault>>,
) -> Result<T, String> {
    refuse(manifest, admitted.as_ref().err().map_or(&[], Vec::as_slice))?;
    serde_json::from_value(admitted.unwrap_or_default())
        .map_err(|error| format!("{}: {error}", describe(manifest)))
}
