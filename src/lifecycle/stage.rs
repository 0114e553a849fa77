//! Brings one stage that should exist into step with its rendering.

use kube::ResourceExt;
use serde_json::json;

use super::conditions::{Health, Verdict};
use super::departure::call_off;
use super::inputs::{Desired, delete_inputs, desired};
use super::pass::Pass;
use super::report::{Phase, StageReport, describe};
use super::source::ensure_source;
use super::stamp;
use super::write::{Key, Kind, Write};
use crate::api::{ModulePackage, labels};
use crate::tofu::{Intent, Progress, Run, Terraform};

/// How a stage's object compares with its rendering. Finding that out writes nothing.
pub enum Assessment<'o> {
    /// Going on would leave its state behind and build everything again.
    Moved(Verdict),
    NotOurs,
    /// It was deleted, by hand or for an edit since undone, and is made again once it has gone.
    Leaving(&'o Terraform),
    Outdated(Option<&'o Terraform>, Box<Desired>),
    Current(&'o Terraform),
}

pub fn terraform_key(run: &Run) -> Key {
    Kind::Terraform.key(&run.namespace, &run.name)
}

pub fn assess<'o>(pass: &mut Pass<'o>, run: &Run) -> Assessment<'o> {
    if let Some(field) = moved_field(pass, run) {
        return Assessment::Moved(Health::Stalled.because(
            "StateMoved",
            format!("its `{field}` has changed, which would strand its state and build everything again; restore the earlier value"),
        ));
    }
    match pass.terraform(&terraform_key(run)) {
        Some(terraform) if !pass.owner.owns(&terraform.meta) => Assessment::NotOurs,
        Some(terraform) if terraform.is_deleting() => Assessment::Leaving(terraform),
        current => {
            let desired = desired(pass, run, current, Intent::Apply);
            match current.filter(|current| stamp::is_current(&current.meta, &desired.manifest)) {
                Some(current) => Assessment::Current(current),
                None => Assessment::Outdated(current, Box::new(desired)),
            }
        }
    }
}

pub fn moved_field(pass: &mut Pass, run: &Run) -> Option<&'static str> {
    let recorded = pass
        .ledger
        .stage(&run.stage)
        .filter(|stage| stage.may_have_applied)?;
    if recorded.namespace != run.namespace {
        return Some("runnerNamespace");
    }
    let field = run.state().difference(&recorded.state)?;
    // A wrong backend or service account is often why the first plan never came about.
    let never_started = pass
        .own_terraform(&terraform_key(run))
        .is_some_and(|terraform| {
            pass.never_applied(terraform)
                && (matches!(terraform.progress, Progress::Failed { .. })
                    || pass
                        .silent_since(&terraform.meta, terraform.active_at)
                        .is_some())
        });
    pass.needs_fresh_view |= never_started;
    (!never_started).then_some(field)
}

/// Updates the ledger and asks for the writes, which must follow the record's.
pub fn converge(
    pass: &mut Pass,
    run: &Run,
    package: &ModulePackage,
    assessment: Assessment,
) -> StageReport {
    let key = terraform_key(run);
    let report = |(phase, verdict)| StageReport {
        name: run.stage.clone(),
        phase,
        package: Some(package.name_any()),
        object: Some(key.clone()),
        verdict,
    };
    let (current, desired) = match assessment {
        Assessment::Moved(verdict) => return report((Phase::Failed, verdict)),
        Assessment::NotOurs => return report((Phase::Failed, pass.conflict(&key))),
        Assessment::Leaving(terraform) => {
            if terraform.destroys_on_deletion {
                return report((Phase::Waiting, call_off(pass, &run.stage, terraform)));
            }
            // tofu-controller lets nothing go without its source.
            let source = ensure_source(pass, package, &run.namespace);
            let waiting = source.err().unwrap_or_else(|| {
                describe(
                    pass,
                    terraform,
                    "its Terraform object is being deleted, and will be made again",
                )
            });
            return report((Phase::Waiting, waiting));
        }
        Assessment::Current(terraform) => {
            record(pass, run, package, true);
            return report(follow(pass, run, package, terraform));
        }
        Assessment::Outdated(current, desired) => (current, desired),
    };

    let recorded = pass
        .ledger
        .stage(&run.stage)
        .map(|stage| stage.may_have_applied);
    if let Err(waiting) = ensure_source(pass, package, &run.namespace) {
        if recorded != Some(true) {
            record(pass, run, package, current.is_some());
        }
        return report((Phase::of_waiting(&waiting), waiting));
    }
    record(pass, run, package, true);
    let Desired {
        mut manifest,
        new_inputs,
    } = *desired;
    pass.writes.extend(new_inputs);
    pass.writes.push(match current {
        Some(current) => stamp::replace(Kind::Terraform, &current.meta, manifest, pass.now),
        None => {
            pass.needs_fresh_view |= recorded.is_some();
            if recorded != Some(true) {
                let claim_uid = pass.observed.claim.uid();
                manifest["metadata"]["annotations"][labels::FIRST_RUN_OF] = claim_uid.into();
            }
            stamp::create(key.clone(), manifest, pass.now)
        }
    });
    report((
        Phase::Planning,
        Health::Working.because("Progressing", "planning"),
    ))
}

fn record(pass: &mut Pass, run: &Run, package: &ModulePackage, may_apply: bool) {
    pass.ledger.place(
        &run.stage,
        &terraform_key(run),
        &package.name_any(),
        run.state(),
    );
    pass.ledger
        .update(&run.stage, |stage| stage.may_have_applied |= may_apply);
}

/// For an object that already has the right spec.
fn follow(
    pass: &mut Pass,
    run: &Run,
    package: &ModulePackage,
    terraform: &Terraform,
) -> (Phase, Verdict) {
    // A registry that is down does not undo what has been applied.
    let source = ensure_source(pass, package, &run.namespace);
    if matches!(
        terraform.progress,
        Progress::Applied { .. } | Progress::Failed { .. }
    ) {
        delete_inputs(
            pass,
            &terraform_key(run),
            terraform.inputs_secret.as_deref(),
        );
        // Otherwise a restore, which loses the status, would make it look as if it never ran.
        if !terraform.never_planned
            && labels::annotation(&terraform.meta, labels::FIRST_RUN_OF).is_some()
        {
            let patch = json!({"metadata": {"annotations": {labels::FIRST_RUN_OF: null}}});
            pass.writes
                .push(Write::patch(Kind::Terraform, &terraform.meta, patch));
        }
    }
    let (phase, doing) = match &terraform.progress {
        Progress::Applied { .. } if pass.outputs(terraform).is_some() => {
            return (Phase::Ready, Health::Ready.because("Ready", ""));
        }
        Progress::Applied { .. } | Progress::PassedOver => {
            if !terraform.run_requested {
                let patch = terraform.run_now_patch();
                pass.write_with_care(Write::patch(Kind::Terraform, &terraform.meta, patch));
            }
            (Phase::Planning, "planning")
        }
        Progress::NoSource => match source {
            Err(waiting) => return (Phase::of_waiting(&waiting), waiting),
            Ok(()) => (Phase::Planning, "planning"),
        },
        Progress::Planning => (Phase::Planning, "planning"),
        Progress::Applying => (Phase::Applying, "applying"),
        Progress::Failed { .. } | Progress::Locked { .. } => (Phase::Failed, "failed"),
    };
    (phase, describe(pass, terraform, doing))
}
