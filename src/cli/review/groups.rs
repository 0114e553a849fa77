//! The plans under review, and their groups.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::api::{PlanReportSpec, PlanResult, PlanSummary, StageReport};

/// One claim's report. All its text is safe to print.
pub struct ReportedClaim {
    /// It is empty if the claim is cluster-scoped.
    pub namespace: String,
    /// The namespace of the report, where an approval belongs too.
    pub review_namespace: String,
    /// `KIND/NAME`, as the user would type it.
    pub target: String,
    /// The claim's UID, unless the report is a preview's.
    pub uid: Option<String>,
    pub report: PlanReportSpec,
}

/// One stage of one claim.
#[derive(Clone, Copy)]
pub struct Planned<'r> {
    pub claim: &'r ReportedClaim,
    pub stage: &'r StageReport,
}

impl<'r> Planned<'r> {
    /// Returns its plan, if one was made and has changes.
    pub fn plan(&self) -> Option<&'r PlanSummary> {
        self.stage.plan.as_ref()
    }

    /// Returns `NAMESPACE/KIND/NAME (STAGE)`.
    pub fn name(&self) -> String {
        let name = match self.claim.namespace.as_str() {
            "" => self.claim.target.clone(),
            namespace => format!("{namespace}/{}", self.claim.target),
        };
        match self.stage.stage.as_str() {
            "" => name,
            stage => format!("{name} ({stage})"),
        }
    }
}

/// Plans that have one shape and one result, or stages that were not planned for one reason.
pub struct Group<'r> {
    pub result: PlanResult,
    pub shape: Option<&'r str>,
    /// The plan that is shown for all.
    pub example: Planned<'r>,
    pub members: Vec<Planned<'r>>,
}

/// The reports of the plans that wait, or of one or more previews.
#[derive(Default)]
pub struct Review {
    pub claims: Vec<ReportedClaim>,
    /// The ids of the previews. There are none for live plans.
    pub previews: Vec<String>,
    /// The number of claims that have no report, although a preview affects them.
    pub unreported: usize,
    /// Why a preview was refused or has left claims out, and which those are.
    pub notes: Vec<String>,
    pub is_refused: bool,
    /// The command that approves plans like these, without the flag that selects a shape.
    pub approve_command: String,
}

impl Review {
    /// Returns every stage.
    pub fn stages(&self) -> impl Iterator<Item = Planned<'_>> {
        self.claims.iter().flat_map(|claim| {
            claim
                .report
                .stages
                .iter()
                .map(move |stage| Planned { claim, stage })
        })
    }

    /// Returns whether any stage has this result.
    pub fn has(&self, result: PlanResult) -> bool {
        self.stages().any(|it| it.stage.result == result)
    }

    /// Returns the number of claims whose every stage was planned, and the number of all claims.
    pub fn coverage(&self) -> (usize, usize) {
        let planned = self.claims.iter().filter(|it| it.report.is_complete());
        (planned.count(), self.claims.len() + self.unreported)
    }

    /// Returns the groups, the worst first.
    pub fn groups(&self) -> Vec<Group<'_>> {
        let mut groups = BTreeMap::new();
        for planned in self.stages() {
            let (result, shape) = (
                planned.stage.result,
                planned.plan().and_then(|it| it.shape.as_deref()),
            );
            let group = groups
                .entry((result, shape, &planned.stage.message))
                .or_insert(Group {
                    result,
                    shape,
                    example: planned,
                    members: Vec::new(),
                });
            group.members.push(planned);
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| {
            let counts = group.example.plan().map(|it| it.counts);
            // A plan that cannot be read may destroy anything.
            let harm = counts
                .map(|it| it.map_or((usize::MAX, 0), |it| (it.destroy + it.forget, it.change)));
            let (lost, changed) = harm.unwrap_or_default();
            // One that destroys without approval is no less harmful than one that waits.
            let class = match group.result {
                PlanResult::Automatic => PlanResult::NeedsApproval,
                result => result,
            };
            (
                class,
                Reverse(lost),
                group.result,
                Reverse((changed, group.members.len())),
            )
        });
        groups
    }
}
