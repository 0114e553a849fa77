//! Defaults and validates the claims in the files, and chooses a Composition for each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::ResourceExt;
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::Value;

use super::compositions::{CompiledComposition, Kind, Kinds};
use super::objects::{OUR_KINDS, check_type_fields, deserialize, in_namespace, kind_of, repeated};
use crate::api::{self, labels};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::base::identity::ClaimKey;
use crate::blueprint::Site;
use crate::cli::diagnostic::{Diagnostic, Report};
use crate::cli::parallel;
use crate::manifest::Document;
use crate::render::{Mismatch, Subject, matching_composition};
use crate::schema::{admit_object, is_managed_by_another_team};

/// A valid claim with its defaults filled in, and the Composition that it would get.
pub struct Claim<'d> {
    pub key: ClaimKey,
    pub object: DynamicObject,
    pub document: &'d Document,
    pub served_by: Arc<CompiledComposition<'d>>,
}

/// Returns `Kind namespace/name (file:line:column)`.
pub fn describe(claim: &ClaimKey, document: &Document) -> String {
    let place = document.place_of(&FieldPath::default());
    format!("{} {} ({place})", claim.kind, claim.path())
}

/// The result of defaulting and validating a document as a claim. It is `None` if no Composition
/// gives the document's kind a schema.
pub type Admission = Option<Result<Value, Vec<Fault>>>;

/// Returns an [`Admission`] for each document, in the same order.
pub fn admit_all(documents: &[Document], kinds: &Kinds, default_namespace: &str) -> Vec<Admission> {
    parallel::map(documents, |document| {
        let schema = kinds.get(&kind_of(&document.value))?.schema.as_ref()?;
        Some(schema.admit(&in_namespace(&document.value, default_namespace)))
    })
}

/// Returns the claims that can be rendered, sorted by kind, namespace and name, and reports the
/// others.
pub fn gather<'d, 'a>(
    documents: impl Iterator<Item = (&'d Document, &'a Admission)>,
    kinds: &Kinds<'d>,
    namespaces: &BTreeMap<String, ObjectMeta>,
    site: &Site,
    default_namespace: &str,
    report: &mut Report,
) -> Vec<Claim<'d>> {
    let mut claims = BTreeMap::new();
    let mut seen = BTreeSet::new();
    for (document, admission) in documents {
        let (group, kind) = kind_of(&document.value);
        let Some(known) = kinds.get(&(group.clone(), kind.clone())) else {
            // A document with no kind has been refused already.
            if check_type_fields(&document.value).is_ok()
                && let Some(warning) = probably_misspelt(&group, &kind, kinds)
            {
                report.warn(document, &warning);
            }
            continue;
        };
        let Some(object) = known.admit(document, admission, default_namespace, report) else {
            continue;
        };
        let key = ClaimKey {
            group,
            kind,
            namespace: object.namespace().unwrap_or_default(),
            name: object.name_any(),
        };
        if !seen.insert(key.clone()) {
            let cause = "another claim has this kind, namespace and name";
            report.refuse(document, &repeated(cause));
            continue;
        }
        let subject = Subject {
            identity: &labels::new_identity(&site.cluster_name, key.clone(), &object.metadata),
            claim: &object,
            namespace: namespaces.get(&key.namespace),
            adoptions: Vec::new(),
        };
        if let Some(served_by) = known.choose(&subject, document, report) {
            claims.insert(
                key.clone(),
                Claim {
                    key,
                    object,
                    document,
                    served_by,
                },
            );
        }
    }
    claims.into_values().collect()
}

impl<'d> Kind<'d> {
    fn foreign_crd(&self) -> Option<&Crd> {
        self.crd
            .as_ref()
            .filter(|crd| is_managed_by_another_team(crd))
    }

    fn admit(
        &self,
        document: &Document,
        admission: &Admission,
        default_namespace: &str,
        report: &mut Report,
    ) -> Option<DynamicObject> {
        let schema = self.schema.as_ref()?;
        let version = document.value["apiVersion"]
            .as_str()
            .and_then(|it| it.rsplit('/').next());
        if let Some(crd) = self
            .foreign_crd()
            .filter(|_| version != Some(schema.version()))
        {
            let written = in_namespace(&document.value, default_namespace);
            report.keep(document, admit_object(crd, &written))?;
            let problem = Problem::new(
                "only a cluster can convert it to the Composition's version, so it is not rendered",
                format!("write it as `{}` to see what it gives", schema.version()),
            );
            report.warn(document, &problem.at(&FieldPath::dotted("apiVersion")));
            return None;
        }
        report.keep(
            document,
            admission.clone()?.and_then(|value| deserialize(value, "")),
        )
    }

    /// Returns the claim's Composition, or `None` if that has faults or none matches.
    fn choose(
        &self,
        subject: &Subject,
        document: &Document,
        report: &mut Report,
    ) -> Option<Arc<CompiledComposition<'d>>> {
        match matching_composition(&self.matchers, subject) {
            Ok(name) => return self.served.get(name).cloned(),
            // The matching Composition may be the faulty one. And an object of another team's kind
            // need not be meant for claimform.
            Err(Mismatch::NoneMatches) if self.has_faults || self.foreign_crd().is_some() => {}
            Err(Mismatch::Failed { composition, fault }) => {
                let served = self.served.get(&composition)?;
                let claim = describe(subject.identity.claim(), document);
                report.add(Diagnostic::error(served.document, &fault).while_rendering(claim));
            }
            Err(mismatch) => report.refuse(
                document,
                &[mismatch.problem().at(&FieldPath::dotted("kind"))],
            ),
        }
        None
    }
}

/// Returns a warning for an object of an unknown kind whose group or kind is a known one. Other
/// unknown kinds are skipped without a warning.
fn probably_misspelt(group: &str, kind: &str, kinds: &Kinds) -> Option<Fault> {
    let in_group = kinds.keys().filter(|(other, _)| other == group);
    let in_group: Vec<_> = in_group.map(|(_, kind)| kind).collect();
    if !in_group.is_empty() {
        let cause = format!("no Composition here serves `{kind}`, so it is passed over");
        let problem = Problem::unknown_name(cause, kind, in_group);
        // Another team's group also holds kinds that no Composition is meant to serve.
        let is_ours = |((other, _), known): (&(String, _), &Kind)| {
            other == group && known.foreign_crd().is_none()
        };
        let is_suspect = problem.suggestion().is_some() || kinds.iter().any(is_ours);
        return is_suspect.then(|| problem.at(&FieldPath::dotted("kind")));
    }
    let is_nearly_ours = OUR_KINDS.contains(&kind)
        && group != api::GROUP
        && (group.is_empty() || group.contains("claimform"));
    let meant = match kinds.keys().find(|(_, other)| other == kind) {
        Some((meant, _)) => meant,
        None => is_nearly_ours.then_some(api::GROUP)?,
    };
    let problem = Problem::new(
        format!("its group is not `{meant}`, so it is passed over"),
        format!("write `apiVersion: {meant}/VERSION` if it is meant for claimform"),
    );
    Some(problem.at(&FieldPath::dotted("apiVersion")))
}
