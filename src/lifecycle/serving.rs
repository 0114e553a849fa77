//! Decisions about Compositions and packages: which are served, their CRDs, and when they may go.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::conditions::{Health, Verdict, shortened};
use super::write::{Kind, Write};
use super::{Offer, Refusal};
use crate::api::{Composition, ModulePackage, ReportedFault, labels};
use crate::blueprint::Blueprint;
use crate::fault::{Fault, FieldPath, Problem};
use crate::tofu::Source;

/// Keeps a status within the size of an object, however wrong the Composition is.
const MOST_FAULTS_SHOWN: usize = 200;

pub struct Candidate<'c> {
    pub composition: &'c Composition,
    pub compiled: &'c Result<Arc<Blueprint>, Vec<Fault>>,
    /// An older Composition of the same kind, which therefore owns it.
    pub rival: Option<&'c str>,
    /// The CRDs of ours that declare its kind.
    pub crds: &'c [Arc<Crd>],
    /// The API server's answer to the last write of its CRD.
    pub refusal: Option<&'c Refusal>,
    pub claims: usize,
}

pub enum Serving {
    /// Make this write, and ask again.
    WriteCrd(Write),
    /// There is no offer for a Composition that does not own its kind.
    Settled {
        offer: Option<Offer>,
        writes: Vec<Write>,
    },
}

pub fn serve(candidate: &Candidate, now: Timestamp) -> Serving {
    let Candidate {
        composition,
        claims,
        ..
    } = *candidate;
    let (meta, name) = (&composition.metadata, composition.name_any());
    let closing = meta.deletion_timestamp.is_some();
    if closing && claims == 0 {
        return Serving::Settled {
            offer: None,
            writes: Write::finalizer(Kind::Composition, meta, false)
                .into_iter()
                .collect(),
        };
    }

    let mut faults = candidate
        .compiled
        .as_ref()
        .err()
        .cloned()
        .unwrap_or_default();

    faults.extend(candidate.rival.map(rival_fault));
    let mut served = None;
    if let (Ok(blueprint), None) = (candidate.compiled, candidate.rival) {
        let crd = candidate
            .crds
            .iter()
            .find(|crd| crd.name_any() == blueprint.schema.crd_name());
        faults.extend(change_faults(candidate, blueprint, crd.map(AsRef::as_ref)));
        if faults.is_empty() {
            match (
                crd_write(blueprint, crd.map(AsRef::as_ref)),
                candidate.refusal,
            ) {
                (Some(write), None) => return Serving::WriteCrd(write),
                (Some(_), Some(refusal)) => faults.push(refusal_fault(refusal)),
                (None, _) => {
                    faults.extend(crd.and_then(|crd| names_fault(crd)));
                    let usable = crd.is_some_and(|crd| {
                        is_established(crd) && crd.metadata.deletion_timestamp.is_none()
                    });
                    served = usable.then(|| Arc::clone(blueprint));
                }
            }
        }
    }

    let verdict = verdict(candidate, &faults, served.is_some());
    let mut writes = Vec::new();
    if !closing {
        writes.extend(Write::finalizer(Kind::Composition, meta, true));
    }
    writes.extend(status_write(composition, &verdict, &faults, now));
    Serving::Settled {
        offer: candidate.rival.is_none().then_some(Offer {
            composition: name,
            blueprint: served,
            closing,
            revision: None,
        }),
        writes,
    }
}

pub fn is_established(crd: &Crd) -> bool {
    let mut conditions = crd
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Established" && condition.status == "True")
}

fn claim_path() -> FieldPath {
    FieldPath::dotted("spec.claim")
}

fn rival_fault(rival: &str) -> Fault {
    let cause = format!("the older Composition `{rival}` owns this kind");
    Problem::new(cause, "edit that one, or choose another kind").at(&claim_path().key("kind"))
}

fn refusal_fault(refusal: &Refusal) -> Fault {
    Problem::new(&refusal.message, "claimform changes only the CRDs that it made, so correct the claim API or choose another kind")
        .at(&claim_path())
}

fn names_fault(crd: &Crd) -> Option<Fault> {
    let mut conditions = crd
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    let refused = conditions
        .find(|condition| condition.type_ == "NamesAccepted" && condition.status == "False");
    let why = refused
        .filter(|_| !is_established(crd))?
        .message
        .as_deref()
        .unwrap_or_default();
    let cause = format!("another CRD of the group has one of its names: {why}");
    Some(Problem::new(cause, "choose another kind, plural or short name").at(&claim_path()))
}

/// What would harm the claims that are stored already.
fn change_faults(candidate: &Candidate, blueprint: &Blueprint, crd: Option<&Crd>) -> Vec<Fault> {
    let allowed = labels::annotation(
        &candidate.composition.metadata,
        labels::ALLOW_BREAKING_CHANGES,
    );
    match (crd, candidate.crds.iter().find(|crd| is_established(crd))) {
        (None, Some(served)) => {
            let plural = &served.spec.names.plural;
            let cause = format!("the kind is already served as `{plural}`");
            vec![
                Problem::new(cause, format!("set it to `{plural}`"))
                    .at(&claim_path().key("plural")),
            ]
        }
        (Some(crd), _) if allowed != Some("true") => blueprint.schema.breaking_changes(crd),
        _ => Vec::new(),
    }
}

fn crd_write(blueprint: &Blueprint, current: Option<&Crd>) -> Option<Write> {
    let mut wanted = blueprint.schema.crd(current);
    wanted.labels_mut().insert(
        labels::COMPOSITION.to_owned(),
        blueprint.composition.clone(),
    );
    let Some(current) = current else {
        return Some(Write::create(
            Kind::Crd.key_of(&wanted.metadata),
            json!(wanted),
        ));
    };
    let in_step = current.spec == wanted.spec
        && labels::label(&current.metadata, labels::COMPOSITION) == Some(&blueprint.composition);
    (!in_step && current.metadata.deletion_timestamp.is_none())
        .then(|| Write::replace(Kind::Crd, &current.metadata, json!(wanted)))
}

fn verdict(candidate: &Candidate, faults: &[Fault], served: bool) -> Verdict {
    let composition = candidate.composition;
    let kind = &composition.spec.claim.kind;
    match faults {
        [] if !served => Health::Working.because("Establishing", format!("waiting for the API server to serve {kind}")),
        [] if composition.metadata.deletion_timestamp.is_some() => Health::Ready.because(
            "Deleting",
            format!("serving its {} remaining claims until they are deleted; list them with: kubectl get claimrecords -l {}={}", candidate.claims, labels::COMPOSITION, composition.name_any()),
        ),
        [] => Health::Ready.because("Served", format!("claims of kind {kind} are served")),
        [only] => Health::Stalled.because("Invalid", shortened(&only.to_string())),
        [first, ..] => Health::Stalled.because(
            "Invalid",
            format!("{} faults, listed in status.faults, starting with {}", faults.len(), shortened(&first.to_string())),
        ),
    }
}

fn status_write(
    composition: &Composition,
    verdict: &Verdict,
    faults: &[Fault],
    now: Timestamp,
) -> Option<Write> {
    let earlier = json!(composition.status);
    let generation = composition.metadata.generation.unwrap_or_default();
    let mut status = json!({
        "observedGeneration": generation,
        "conditions": verdict.conditions(&earlier, generation, now),
    });
    if !faults.is_empty() {
        let reported = faults.iter().take(MOST_FAULTS_SHOWN).map(|fault| {
            json!(ReportedFault {
                field: shortened(&fault.path.to_string()),
                message: shortened(&fault.problem.to_string()),
            })
        });
        status["faults"] = reported.collect();
    }
    (status != earlier).then(|| Write::status(Kind::Composition, &composition.metadata, status))
}

pub fn package_names(composition: &Composition) -> impl Iterator<Item = &str> {
    let spec = &composition.spec;
    spec.stages
        .iter()
        .filter_map(|stage| stage.package.as_deref().or(spec.package.as_deref()))
}

/// A deleted package stays while anything uses it, and takes its sources with it.
pub fn hold_package(
    package: &ModulePackage,
    in_use: impl FnOnce() -> bool,
    sources: &[Arc<Source>],
) -> Vec<Write> {
    let meta = &package.metadata;
    if meta.deletion_timestamp.is_none() {
        return Write::finalizer(Kind::ModulePackage, meta, true)
            .into_iter()
            .collect();
    }
    if in_use() {
        return Vec::new();
    }
    let is_its_source = |source: &&Arc<Source>| {
        let key = Kind::Source.key_of(&source.meta);
        key == super::source::source_key(package, &key.namespace)
    };
    (sources.iter().filter(is_its_source))
        .map(|source| Write::delete(Kind::Source, &source.meta))
        .chain(Write::finalizer(Kind::ModulePackage, meta, false))
        .collect()
}
