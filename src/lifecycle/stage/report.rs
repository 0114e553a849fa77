//! Builds the readable form of a plan, for those who may edit or approve the claim.

use std::collections::BTreeSet;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::view::StageView;
use crate::api::{
    AttributeReport, PlanReport, PlanReportSpec, PlanResult, PlanSummary, ResourceReport,
    StageReport, labels,
};
use crate::base::identity::hash;
use crate::engine::Terraform;
use crate::lifecycle::mask::{Mask, without_values};
use crate::lifecycle::observed::Observed;
use crate::lifecycle::publication::{Publication, Published};
use crate::lifecycle::run_mask::run_mask;
use crate::lifecycle::secrets::plans_may_expose;
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::cut;
use crate::plan::{Content, Details, Plan, ResourceDetails, UNKNOWN_VALUE};

/// The most text in one report. With JSON's escapes, that stays below the size limit of an object.
pub const MAX_REPORT_BYTES: usize = 256 << 10;
/// What an entry's field names and punctuation take.
const ENTRY_BYTES: usize = 60;
const MAX_PATH_BYTES: usize = 200;

const REPORT_ID_PREFIX: &str = "report ";

/// Returns the stages whose reports the last step has written or kept.
pub fn reported_stages(observed: &Observed) -> impl Iterator<Item = &str> {
    let ids = observed.published.iter();
    ids.filter_map(|id| Some(id.strip_prefix(REPORT_ID_PREFIX)?.split_once(' ')?.1))
}

/// Returns the name of the report of a stage's live plan. `stage` is its present name, with its key.
pub fn report_name(snapshot: &Snapshot, stage: &str) -> String {
    format!("{}-plan", snapshot.owner.identity.stage_object(stage))
}

/// Returns the report of a live plan that is not being applied.
pub fn publish_plan(
    view: StageView,
    (terraform, plan): (&Terraform, &Plan),
    summary: &PlanSummary,
    (result, message): (PlanResult, Option<&str>),
) -> Publication {
    let (snapshot, observed) = (view.snapshot, view.snapshot.observed);
    let (stage, revision) = (view.recorded.shown_name(), &view.record.spec().revision);
    let content = hash(&[&json!([plan.id, revision, summary, result, message]).to_string()]);
    let id = format!("{REPORT_ID_PREFIX}{content} {stage}");
    if observed.published.contains(&id) {
        return Publication { id, content: None };
    }
    let report = StageReport {
        stage: stage.to_owned(),
        package: view.recorded.package.clone(),
        result,
        message: message.map(|it| snapshot.mask().apply(it)),
        plan: Some(summary.clone()),
        ..StageReport::default()
    };
    let mask = run_mask(snapshot, &terraform.named_secrets);
    let details = snapshot.plan_details(terraform, plan);
    let spec = PlanReportSpec {
        claim_ref: observed.claim_ref(),
        revision: revision.clone(),
        stages: vec![
            ReportBuilder::new(observed, mask, details, MAX_REPORT_BYTES).fill(report, plan),
        ],
        ..PlanReportSpec::default()
    };
    let mut report = PlanReport::new(&report_name(snapshot, stage), spec);
    let owner = observed.owner_reference();
    report.metadata.namespace = Some(observed.review_namespace().to_owned());
    report
        .labels_mut()
        .insert(labels::CLAIM_UID.to_owned(), owner.uid.clone());
    report.metadata.owner_references = Some(vec![owner]);
    Publication {
        id,
        content: Some(Published::Report(Box::new(report))),
    }
}

/// Masks a plan's resources and attributes, and adds as many to a report as there is room for.
pub struct ReportBuilder<'b> {
    details: Option<&'b Details>,
    /// This hides the secrets that claimform knows.
    mask: Mask,
    /// This hides the values that the plan marks sensitive, wherever else they turn up.
    marked: Mask,
    withheld: Option<&'static str>,
    /// The bytes that are left.
    pub room: usize,
}

impl<'b> ReportBuilder<'b> {
    /// Takes the mask of the run that made the plan, or why there is none.
    pub fn new(
        observed: &Observed,
        mask: Result<Mask, &'static str>,
        details: Option<&'b Details>,
        room: usize,
    ) -> Self {
        let (mut marked, mut withheld) = (Mask::default(), mask.as_ref().err().copied());
        match details.map(|it| it.secrets.all()) {
            _ if plans_may_expose(observed) => {
                withheld = Some(
                    "a secret feeds a variable that its module does not mark sensitive, so any value \
                     could hold parts of that secret",
                );
            }
            None => withheld = Some("the saved plan has been replaced or deleted"),
            Some(None) => withheld = Some("the plan has too many sensitive values to mask"),
            Some(Some(secrets)) => secrets.for_each(|secret| marked.add(&secret.into())),
        }
        Self {
            details,
            mask: mask.unwrap_or_default(),
            marked,
            withheld,
            room,
        }
    }

    /// Adds the plan's resources and outputs to a report that has its summary.
    pub fn fill(&mut self, mut report: StageReport, plan: &Plan) -> StageReport {
        let resources = plan.summary.as_ref().map_or(&[][..], |it| &it.resources);
        // Addresses come first, but take at most half, so that the worst changes have attributes.
        let kept_for_attributes = self.room / 2;
        for resource in resources {
            let address = self.address(&resource.address);
            if self.room < kept_for_attributes + ENTRY_BYTES + address.len() {
                break;
            }
            self.room -= ENTRY_BYTES + address.len();
            report.resources.push(ResourceReport {
                address,
                action: resource.action,
                reason: None,
                attributes: Vec::new(),
                omitted: None,
            });
        }
        if let Some(details) = self.details {
            for (resource, details) in report.resources.iter_mut().zip(&details.resources) {
                let (attributes, omitted) = self.attributes(details);
                resource.reason = details.reason.as_deref().map(|it| cut(it, ENTRY_BYTES));
                (resource.attributes, resource.omitted) =
                    (attributes, (omitted > 0).then_some(omitted));
            }
            let (outputs, omitted) = self.attributes(&details.outputs);
            (report.outputs, report.omitted_outputs) = (outputs, (omitted > 0).then_some(omitted));
        }
        if let Some(summary) = &mut report.plan {
            summary.resources = None;
            summary.omitted = Some(resources.len() - report.resources.len()).filter(|it| *it > 0);
        }
        report.withheld = self.withheld.map(str::to_owned);
        report
    }

    /// Masks the instance keys of an address. The rest of it is the module's own text.
    fn address(&self, address: &str) -> String {
        let shown = match address.split_once('[') {
            None => address.to_owned(),
            Some(_) if self.withheld.is_some() => without_values(address),
            Some((start, rest)) => format!("{start}[{}", self.hide(rest)),
        };
        cut(&shown, MAX_PATH_BYTES)
    }

    /// Returns the attributes that fit, and the number of those that do not.
    fn attributes(&mut self, details: &ResourceDetails) -> (Vec<AttributeReport>, usize) {
        let mut changes: Vec<_> = details.attributes.iter().collect();
        changes.sort_by_key(|it| !it.forces_replacement);
        if self.withheld.is_some() {
            let mut names = BTreeSet::new();
            changes.retain(|it| names.insert(&it.name));
        }
        let mut shown = Vec::new();
        for change in &changes {
            if self.room < ENTRY_BYTES {
                break;
            }
            let attribute = AttributeReport {
                path: match change
                    .path
                    .strip_prefix(&change.name)
                    .filter(|_| self.withheld.is_none())
                {
                    Some(rest) => cut(
                        &format!("{}{}", change.name, self.hide(rest)),
                        MAX_PATH_BYTES,
                    ),
                    None => cut(&change.name, MAX_PATH_BYTES),
                },
                before: self.text(&change.before),
                after: self.text(&change.after),
                forces_replacement: change.forces_replacement,
            };
            let texts = [
                Some(&attribute.path),
                attribute.before.as_ref(),
                attribute.after.as_ref(),
            ];
            let size = ENTRY_BYTES + texts.into_iter().flatten().map(String::len).sum::<usize>();
            let fits = size <= self.room;
            self.room = self.room.saturating_sub(size);
            shown.extend(fits.then_some(attribute));
        }
        let omitted = details.omitted + changes.len() - shown.len();
        (shown, omitted)
    }

    fn text(&self, content: &Content) -> Option<String> {
        Some(match content {
            _ if self.withheld.is_some() => return None,
            Content::Value(Value::Null) => return None,
            Content::Value(value) => self.masked(value).to_string(),
            Content::Sensitive => "(sensitive)".to_owned(),
            Content::Unknown => UNKNOWN_VALUE.to_owned(),
            Content::TooLarge => "(too large to show)".to_owned(),
        })
    }

    fn masked(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.hide(text).into(),
            Value::Number(number) => match self.hide(&number.to_string()) {
                text if text == number.to_string() => value.clone(),
                hidden => hidden.into(),
            },
            Value::Array(items) => items.iter().map(|item| self.masked(item)).collect(),
            Value::Object(map) => map
                .iter()
                .map(|(key, it)| (self.hide(key), self.masked(it)))
                .collect(),
            Value::Bool(_) | Value::Null => value.clone(),
        }
    }

    fn hide(&self, text: &str) -> String {
        Mask::apply_all(&[&self.mask, &self.marked], text)
    }
}
