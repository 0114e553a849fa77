//! Sorts the documents of the offline commands by kind, and defaults and validates each as the API
//! server would.

mod claims;
mod compositions;
mod objects;
mod packages;
mod readable;
mod repair;

use std::collections::BTreeMap;

use kube::core::ObjectMeta;
use serde::Serialize;

pub use self::claims::{Claim, describe};
use self::objects::OUR_KINDS;
pub use self::objects::{
    admit, check_type_fields, deserialize, in_namespace, kind_of, of_kind, repeated,
};
use self::readable::Readables;
use super::diagnostic::Report;
use super::site::LoadedSite;
use crate::api::labels;
use crate::api::{self, JsonMap};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::blueprint::Site;
use crate::manifest::Document;
use crate::render::{Outputs, Rendering, Subject, render};

/// The objects that have no faults, and so can be rendered.
pub struct Input<'d> {
    pub namespaces: BTreeMap<String, ObjectMeta>,
    pub claims: Vec<Claim<'d>>,
    pub readables: Readables,
    pub counts: Counts,
}

/// The number of objects of each kind that were checked, with or without faults.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub packages: usize,
    pub compositions: usize,
    pub claims: usize,
}

impl Input<'_> {
    /// Renders a claim with the given stage outputs, which are keyed by `NAME` or `NAME/KEY`.
    pub fn render<'c>(
        &self,
        claim: &'c Claim,
        site: &Site,
        outputs: &BTreeMap<String, JsonMap>,
    ) -> Rendering<'c> {
        let subject = Subject {
            adoptions: Vec::new(),
            identity: &labels::new_identity(
                &site.cluster_name,
                claim.key.clone(),
                &claim.object.metadata,
            ),
            claim: &claim.object,
            namespace: self.namespaces.get(&claim.key.namespace),
        };
        let objects = |reference: &_| self.readables.find(reference);
        render(
            &claim.served_by.blueprint,
            &subject,
            &objects,
            Outputs::Given(outputs),
        )
    }
}

/// Reports every fault in the documents, and returns the objects that have none. If the report
/// holds an error already, a file may be unread, so a missing package is not reported.
pub fn gather<'d>(
    documents: &'d [Document],
    site: &LoadedSite,
    default_namespace: &str,
    report: &mut Report,
) -> Input<'d> {
    let mut are_all_files_read = !report.has_errors();
    for document in documents {
        are_all_files_read &= report.keep(document, check_kind(document)).is_some();
    }
    let kinds = compositions::gather(documents, site, are_all_files_read, report);
    let namespaces = of_kind(documents, "", "Namespace").filter_map(|document| {
        let metadata = document.value["metadata"].clone();
        let meta: ObjectMeta = report.keep(document, deserialize(metadata, "metadata"))?;
        Some((meta.name.clone()?, meta))
    });
    let namespaces = namespaces.collect();
    let is_claim = |document: &&Document| kinds.contains_key(&kind_of(&document.value));
    let admissions = claims::admit_all(documents, &kinds, default_namespace);
    Input {
        claims: claims::gather(
            documents.iter().zip(&admissions),
            &kinds,
            &namespaces,
            &site.site,
            default_namespace,
            report,
        ),
        readables: Readables::gather(
            documents.iter().zip(admissions),
            &kinds,
            default_namespace,
            report,
        ),
        namespaces,
        counts: Counts {
            packages: of_kind(documents, api::GROUP, "ModulePackage").count(),
            compositions: of_kind(documents, api::GROUP, "Composition").count(),
            claims: documents.iter().filter(is_claim).count(),
        },
    }
}

fn check_kind(document: &Document) -> Result<(), Vec<Fault>> {
    objects::check_type_fields(&document.value)?;
    match kind_of(&document.value) {
        (group, kind) if group == api::GROUP && !OUR_KINDS.contains(&kind.as_str()) => {
            let cause = format!("{group} has no kind `{kind}`");
            Err(vec![
                Problem::unknown_name(cause, &kind, OUR_KINDS).at(&FieldPath::dotted("kind")),
            ])
        }
        _ => Ok(()),
    }
}
