//! One step for a claim that has been deleted.

use super::approvals;
use super::conditions::Health;
use super::connection::withdraw;
use super::departure::depart;
use super::pass::Pass;
use super::recovery::recover_stages;
use super::report::Report;
use super::stage::terraform_key;
use super::write::{Kind, Write};
use crate::api::labels;

/// Nothing once the claim is let go, as there is then nowhere to report.
pub fn delete(pass: &mut Pass) -> Option<Report> {
    let observed = pass.observed;
    if !labels::has_finalizer(&observed.claim.metadata, labels::FINALIZER) {
        return None;
    }
    if let Some(refusal) = observed.refusal() {
        return Some(Report::only(refusal));
    }
    pass.needs_fresh_view = true;
    // Earlier stages are not brought up to date first, so their outputs count as they stand.
    let rendering = observed.blueprint().map(|blueprint| {
        pass.render(blueprint, |pass, run| {
            let terraform = pass.own_terraform(&terraform_key(run))?;
            pass.standing_outputs(terraform)
        })
    });
    recover_stages(pass, rendering.as_ref());
    let stages = depart(pass, rendering.as_ref(), |_| true);
    if !stages.is_empty() {
        pass.save_record();
        return Some(Report {
            stages: Some(stages),
            ..Report::only(Health::Waiting.because("Deleting", "taking its stages down"))
        });
    }
    withdraw(pass, None);
    approvals::delete_all(pass);
    pass.writes.extend(pass.ledger.close());
    pass.writes.extend(Write::finalizer(
        Kind::Claim,
        &observed.claim.metadata,
        false,
    ));
    None
}
