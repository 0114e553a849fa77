//! Takes stages down, last first. This is the only code that destroys.
//!
//! It works from the record alone. A rendering, where there is one, serves only to mend.

use k8s_openapi::jiff::SignedDuration;

use super::conditions::{Health, Verdict};
use super::inputs::{delete_inputs, desired};
use super::pass::Pass;
use super::policy::policy;
use super::report::{Phase, StageReport, describe};
use super::source::ensure_source;
use super::stage::{moved_field, terraform_key};
use super::stamp;
use super::write::{Key, Kind, Write};
use crate::api::{DeletionPolicy, Departure, ModulePackage, RecordedStage, labels};
use crate::render::{Outcome, RenderedStage, Rendering};
use crate::tofu::{Intent, Progress, Run, Terraform};

/// How long a retained stage's running apply is awaited. Cutting one short loses track of what it
/// has made, but one whose runner has died never ends.
const LONGEST_APPLY_AWAITED: SignedDuration = SignedDuration::from_hours(1);

/// Reports on the leaving stages that have not gone yet. One at a time is worked on.
pub fn depart(
    pass: &mut Pass,
    rendering: Option<&Rendering>,
    is_leaving: impl Fn(&str) -> bool,
) -> Vec<StageReport> {
    let mut reports: Vec<StageReport> = Vec::new();
    for stage in pass.ledger.stages().to_vec().iter().rev() {
        if stage.departure == Some(Departure::Retained) || !is_leaving(&stage.name) {
            continue;
        }
        let (phase, verdict) = match reports.last() {
            Some(later) => {
                let message = format!("to go after {}", later.name);
                (Phase::Waiting, Health::Waiting.because("Deleting", message))
            }
            None => match take_down(pass, stage, rendering) {
                Ok(()) => continue,
                Err(verdict) => (Phase::Deleting, verdict),
            },
        };
        reports.push(StageReport {
            name: stage.name.clone(),
            phase,
            package: Some(stage.package.clone()),
            object: Some(recorded_key(stage)),
            verdict: match verdict.reason {
                "Progressing" => verdict.health.because("Deleting", verdict.message),
                _ => verdict,
            },
        });
    }
    reports.reverse();
    reports
}

pub fn recorded_key(stage: &RecordedStage) -> Key {
    Kind::Terraform.key(&stage.namespace, &stage.object)
}

/// Succeeds once the stage has gone, and until then says what is happening.
fn take_down(
    pass: &mut Pass,
    stage: &RecordedStage,
    rendering: Option<&Rendering>,
) -> Result<(), Verdict> {
    pass.needs_fresh_view = true;
    let mut stages = rendering.iter().flat_map(|rendering| &rendering.stages);
    let rendered = stages.find(|rendered| rendered.stage.name == stage.name);
    let key = recorded_key(stage);
    let policy = policy(pass, stage, rendered)?;
    let is_anothers = pass.terraform(&key).is_some();
    let mend = rendered
        .and_then(|rendered| Some((rendered.run()?, &*rendered.code.package)))
        .filter(|(run, _)| terraform_key(run) == key && moved_field(pass, run).is_none());
    match (pass.own_terraform(&key), policy) {
        (Some(terraform), DeletionPolicy::Retain) => Err(retain(pass, stage, terraform)),
        (Some(terraform), DeletionPolicy::Destroy) => Err(destroy(pass, stage, terraform, mend)),
        (None, _) if !stage.may_have_applied || stage.departure == Some(Departure::Destroying) => {
            delete_inputs(pass, &key, None);
            pass.ledger.forget(&stage.name);
            Ok(())
        }
        (None, DeletionPolicy::Destroy) if !is_anothers => Err(match (mend, rendering.zip(rendered)) {
            (Some(mend), _) => rewrite(pass, None, mend, Intent::Destroy).err().unwrap_or_else(destroying),
            (None, Some((rendering, RenderedStage { outcome: Outcome::Waiting(_), .. }))) => {
                revive_for_outputs(pass, rendering);
                Health::Failing.because("CannotDestroy", format!("{key} is gone, and can be made again to destroy its resources only once the stages that it reads give outputs; {}", leave_them()))
            }
            (None, _) => Health::Stalled.because("CannotDestroy", format!("{key} is gone and cannot be rendered again, so nothing can destroy its resources; restore the stage in the Composition, {}", leave_them())),
        }),
        (None, _) => {
            delete_inputs(pass, &key, None);
            pass.ledger.update(&stage.name, |stage| {
                stage.departure = Some(Departure::Retained)
            });
            Ok(())
        }

    }
}

fn retain(pass: &mut Pass, stage: &RecordedStage, terraform: &Terraform) -> Verdict {
    // Saved first, so that the object's absence is never taken for a finished destroy.
    pass.ledger
        .update(&stage.name, |stage| stage.departure = None);
    pass.save_record();
    match terraform.destroys_on_deletion {
        true => call_off(pass, &stage.name, terraform),
        false => let_go(pass, terraform),
    }
}

/// Stops a destroy that is queued or failing. One that is running goes on.
pub fn call_off(pass: &mut Pass, stage: &str, terraform: &Terraform) -> Verdict {
    pass.ledger.update(stage, |stage| stage.departure = None);
    pass.write_with_care(Write::patch(
        Kind::Terraform,
        &terraform.meta,
        terraform.disarm_patch(),
    ));
    Health::Working.because("Progressing", "calling off its destroy")
}

/// Removes an object that is not set to destroy, with no runner.
fn let_go(pass: &mut Pass, terraform: &Terraform) -> Verdict {
    if let Some(since) = terraform.applying_since
        && !pass.has_elapsed(since, LONGEST_APPLY_AWAITED)
    {
        return Health::Working.because("Deleting", "waiting for its apply to end");
    }
    // The finalizer goes second, as tofu-controller would put it back on a live object.
    if !terraform.is_deleting() {
        pass.writes
            .push(Write::delete(Kind::Terraform, &terraform.meta));
    }
    release(pass, terraform);
    Health::Working.because(
        "Deleting",
        "removing its Terraform object, and keeping its state",
    )
}

fn release(pass: &mut Pass, terraform: &Terraform) {
    if terraform.awaits_runner_to_go() {
        pass.writes.push(Write::patch(
            Kind::Terraform,
            &terraform.meta,
            terraform.release_patch(),
        ));
    }
}

fn destroy(
    pass: &mut Pass,
    stage: &RecordedStage,
    terraform: &Terraform,
    mend: Option<(&Run, &ModulePackage)>,
) -> Verdict {
    let armed = terraform.destroys_on_deletion;
    if terraform.is_deleting() && !armed {
        // A pass that is under way has read that it need not destroy, so arming now is too late.
        return let_go(pass, terraform);
    }
    if !terraform.is_deleting() {
        let restored = mend
            .filter(|_| !armed && !stamp::is_unedited(&terraform.meta))
            .is_some_and(|mend| rewrite(pass, Some(terraform), mend, Intent::Destroy).is_ok());
        if !restored {
            if let Some(field) = terraform.state.difference(&stage.state) {
                return Health::Stalled.because("CannotDestroy", format!("the `{field}` of {} was edited, so another state would be destroyed; undo that, {}", recorded_key(stage), leave_them()));
            }
            pass.writes.push(Write::patch(
                Kind::Terraform,
                &terraform.meta,
                terraform.arm_patch(),
            ));
        }
    }
    // Saved between arming and deleting, so that from here on absence means destroyed.
    pass.ledger.update(&stage.name, |stage| {
        stage.departure = Some(Departure::Destroying)
    });
    pass.save_record();
    if !terraform.is_deleting() {
        pass.writes
            .push(Write::delete(Kind::Terraform, &terraform.meta).whatever_its_version());
        return destroying();
    }
    if pass.never_applied(terraform) {
        release(pass, terraform);
        return destroying();
    }
    let package = pass.observed.packages.get(&stage.package);
    let source = package.map(|package| ensure_source(pass, package, &stage.namespace));
    let is_stuck = match terraform.progress {
        Progress::Failed { .. } | Progress::Locked { .. } | Progress::NoSource => true,
        _ => {
            terraform.applying_since.is_none()
                && pass
                    .silent_since(&terraform.meta, terraform.active_at)
                    .is_some()
        }
    };
    if let Some(mend) = mend.filter(|_| is_stuck)
        && rewrite(pass, Some(terraform), mend, Intent::Destroy) == Ok(true)
    {
        return destroying();
    }
    match (&terraform.progress, source) {
        (Progress::NoSource, Some(Err(waiting))) => waiting,
        (Progress::NoSource, None) => Health::Stalled.because(
            "PackageMissing",
            format!(
                "it cannot be destroyed without the ModulePackage {}; apply that again",
                stage.package
            ),
        ),
        _ => describe(pass, terraform, "destroying"),
    }
}

fn destroying() -> Verdict {
    Health::Working.because("Deleting", "destroying")
}

fn leave_them() -> String {
    format!(
        "or leave its resources by annotating the claim {}=Retain",
        labels::DELETION_POLICY
    )
}

/// Makes again the objects of earlier stages that someone removed, so that they report outputs.
fn revive_for_outputs(pass: &mut Pass, rendering: &Rendering) {
    for rendered in &rendering.stages {
        let Some(run) = rendered.run() else { continue };
        let has_state = (pass.ledger.stage(&run.stage))
            .is_some_and(|stage| stage.may_have_applied && stage.departure.is_none());
        if has_state
            && moved_field(pass, run).is_none()
            && pass.terraform(&terraform_key(run)).is_none()
        {
            // Its source's arrival brings the next step.
            let _ = rewrite(pass, None, (run, &rendered.code.package), Intent::Hold);
        }
    }
}

/// Writes the stage as it renders now, set to apply nothing. False if it is so already.
fn rewrite(
    pass: &mut Pass,
    current: Option<&Terraform>,
    (run, package): (&Run, &ModulePackage),
    intent: Intent,
) -> Result<bool, Verdict> {
    ensure_source(pass, package, &run.namespace)?;
    let desired = desired(pass, run, current, intent);
    let write = match current {
        Some(current)
            if current.is_deleting() && stamp::was_written(&current.meta, &desired.manifest) =>
        {
            return Ok(false);
        }
        Some(current) => stamp::replace(Kind::Terraform, &current.meta, desired.manifest, pass.now),
        None => stamp::create(terraform_key(run), desired.manifest, pass.now),
    };
    pass.writes
        .extend(desired.new_inputs.into_iter().chain([write]));
    Ok(true)
}
