//! Gives an object each command, lets its tasks report, and checks what tasks may do and what is read.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::TaskImage;
use super::job::Job;
use super::order::{ApprovedPlan, Work};
use super::report::{Failure, Outcome, REPORT_KEY, Report};
use crate::api::{Engine, JsonMap, ModulePackage, ModulePackageSpec};
use crate::base::identity::{ClaimKey, Identity};
use crate::engine::{
    Additions, Approval, ApprovedApply, Command, DesiredStage, LastApply, Mode, Owner, RunState,
    Terraform,
};
use crate::objects::{Verb, Write};
use crate::plan::Plan;

const PLANNED: Outcome = Outcome::Planned {
    has_changes: true,
    has_outputs: false,
};
const APPLIED: Outcome = Outcome::Applied { has_outputs: true };
const PLAN: Work = Work::Plan { destroys: false };

fn stage(vars: Value) -> DesiredStage {
    DesiredStage {
        owner: Owner {
            identity: Identity::new("local", ClaimKey::parse("A.b/c/d").unwrap()),
            composition: "store".to_owned(),
        },
        stage: "db".to_owned(),
        shown_stage: "db".to_owned(),
        mode: Mode::Gated,
        adopted: false,
        engine: Engine::TerraformOperator,
        namespace: "runners".to_owned(),
        name: "db".to_owned(),
        package: Arc::new(ModulePackage::new("package", ModulePackageSpec::default())),
        source: "source".to_owned(),
        module: ".".to_owned(),
        has_outputs: true,
        settings: crate::engine::settings::defaults(),
        plain_vars: serde_json::from_value(vars).unwrap(),
        sensitive_vars: JsonMap::new(),
        var_files: Vec::new(),
        files: BTreeMap::new(),
    }
}

/// One object in an API server that checks no preconditions.
struct Stored {
    object: Value,
    now: Timestamp,
}

impl Stored {
    fn new() -> Self {
        let mut stored = Self {
            object: json!({"metadata": {"uid": "one", "generation": 0, "resourceVersion": "0"}}),
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
        };
        stored.write_stage(json!({}));
        stored
    }

    /// Returns an object whose first plan has been approved.
    fn approved() -> Self {
        let mut stored = Self::new();
        stored.report(PLANNED);
        let plan = Plan {
            id: "plan".to_owned(),
            stored_in: None,
            is_deleted_by_wrapper: true,
            summary: Err(String::new()),
        };
        stored.tell(|it| Command::ApplyPlan(it.history(), ApprovedApply::new(&plan, None)));
        stored
    }

    fn write_stage(&mut self, vars: Value) {
        let (stage, current) = (stage(vars), self.object.get("spec").map(|_| self.read()));
        let additions = Additions {
            wrapper: Some(stage.wrapper("task:1", None)),
            unlists_state: false,
        };
        let manifest = stage.terraform(None, Mode::Gated);
        self.apply(&stage.write(current.as_ref(), manifest, &additions, self.now));
    }

    fn apply(&mut self, write: &Write) {
        fn merge(into: &mut Value, patch: &Value) {
            match patch.as_object() {
                Some(fields) => fields
                    .iter()
                    .for_each(|(name, it)| merge(&mut into[name], it)),
                None => *into = patch.clone(),
            }
        }
        let (before, meta) = (self.object["spec"].clone(), self.meta());
        if write.verb == Verb::Delete {
            self.object["metadata"]["deletionTimestamp"] = json!(self.now);
        } else {
            merge(&mut self.object, &write.body);
        }
        let is_new = write.verb == Verb::Delete || self.object["spec"] != before;
        self.object["metadata"]["generation"] =
            (meta.generation.unwrap() + i64::from(is_new)).into();
        self.object["metadata"]["resourceVersion"] =
            format!("{}0", meta.resource_version.unwrap()).into();
    }

    fn meta(&self) -> ObjectMeta {
        let mut meta = self.object["metadata"].clone();
        if let Some(annotations) = meta.get_mut("annotations").and_then(Value::as_object_mut) {
            annotations.retain(|_, it| !it.is_null());
        }
        serde_json::from_value(meta).unwrap()
    }

    fn generation(&self) -> i64 {
        self.meta().generation.unwrap()
    }

    fn read(&self) -> Terraform {
        Terraform::read(serde_json::from_value(self.object.clone()).unwrap(), None)
    }

    fn work(&self) -> Work {
        Work::of(&self.meta())
    }

    fn tell(&mut self, command: impl FnOnce(&Terraform) -> Command) {
        let terraform = self.read();
        self.apply(&terraform.write(command(&terraform), self.now));
    }

    /// Makes the object's upkeep, and returns whether it needed any.
    fn keep_up(&mut self, report: Option<&Report>) -> bool {
        let secret = report.map(|it| Secret {
            data: Some(
                [(
                    REPORT_KEY.to_owned(),
                    ByteString(json!(it).to_string().into()),
                )]
                .into(),
            ),
            ..Secret::default()
        });
        let (now, redact) = (self.now, |text: &str| text.replace("hunter2", "***"));
        let write = self
            .read()
            .upkeep(secret.as_ref(), true, &redact, |at| at <= now, now);
        write.inspect(|it| self.apply(it)).is_some()
    }

    fn report_of(&mut self, generation: i64, outcome: Outcome) {
        let report = Report::on(&self.meta()).then(generation, outcome, self.now);
        assert!(self.keep_up(Some(&report)));
    }

    fn report(&mut self, outcome: Outcome) {
        self.report_of(self.generation(), outcome);
    }

    /// Sets what the operator says of the present generation.
    fn set_pod(&mut self, task: &str, state: &str) {
        let pod = json!({"generation": self.generation(), "podType": task, "state": state, "startTime": self.now});
        self.object["status"] = json!({"stage": pod});
    }
}

#[test]
fn an_approval_allows_one_plan_and_ends_with_no_other_run() {
    let mut stored = Stored::approved();
    let approved = ApprovedPlan {
        id: "plan".to_owned(),
        generation: 1,
    };
    assert_eq!(stored.work(), Work::Apply(approved));
    stored.report(Outcome::Applying);
    assert_eq!(stored.read().last_apply, LastApply::Running);
    stored.report(APPLIED);
    stored.tell(|it| {
        let mut history = it.history();
        history.applied = Some(crate::engine::Applied::default());
        Command::EndApply(history)
    });
    let ended = stored.read();
    assert_eq!(
        (stored.generation(), stored.work(), ended.approval),
        (2, PLAN, Approval::Withheld)
    );
    assert!(ended.is_unedited() && ended.check_due_at().is_some() && !stored.keep_up(None));
}

#[test]
fn an_edit_a_restore_a_pause_or_a_deletion_takes_an_approval_away() {
    let after = |change: fn(&mut Stored)| {
        let mut stored = Stored::approved();
        change(&mut stored);
        stored.work()
    };
    assert_eq!(after(|it| it.write_stage(json!({"size": 2}))), PLAN);
    assert_eq!(
        after(|it| it.object["metadata"]["generation"] = 3.into()),
        PLAN
    );
    assert_eq!(
        after(|it| it.object["metadata"]["generation"] = 1.into()),
        PLAN
    );
    assert_eq!(after(|it| it.tell(|_| Command::Suspend)), Work::Nothing);
    assert_eq!(after(|it| it.tell(|_| Command::Delete)), Work::Nothing);
}

#[test]
fn only_an_object_that_is_armed_deleted_and_resumed_is_destroyed() {
    let mut stored = Stored::new();
    for (command, expected) in [
        (Command::ArmDestroy, Work::Nothing),
        (Command::Destroy, Work::Nothing),
        (Command::ResumeDestroy, Work::Destroy),
        (Command::CancelDestroy, Work::Nothing),
        (Command::ResumeDestroy, Work::Destroy),
    ] {
        stored.tell(|_| command);
        assert_eq!(stored.work(), expected);
    }
    // The operator's word for it is not enough.
    stored.object["status"] = json!({"phase": "deleted"});
    stored.report(Outcome::Failed(Failure::read("no", true)));
    assert!(stored.read().has_engine_finalizer());
    stored.report(Outcome::Destroyed);
    assert!(!stored.read().has_engine_finalizer());
}

#[test]
fn an_apply_that_an_edit_has_overtaken_counts_as_running_until_it_reports() {
    let mut stored = Stored::approved();
    stored.report(Outcome::Applying);
    stored.write_stage(json!({"size": 2}));
    let overtaken = stored.read();
    assert_eq!(
        (overtaken.run_state, overtaken.last_apply),
        (RunState::Planning, LastApply::Running)
    );
    stored.report_of(2, APPLIED);
    let ended = stored.read();
    assert_eq!(
        (ended.run_state, ended.last_apply),
        (RunState::Planning, LastApply::Ended)
    );
    assert!(ended.has_ever_succeeded);
}

#[test]
fn a_first_pod_that_dies_in_an_apply_is_an_interruption_and_a_later_one_that_fails_is_nothing() {
    let mut stored = Stored::approved();
    stored.report(Outcome::Applying);
    stored.set_pod("init", "failed");
    assert_eq!(stored.read().run_state, RunState::Applying);
    stored.set_pod("setup", "failed");
    let died = stored.read();
    assert!(matches!(
        died.run_state,
        RunState::Failed { in_apply: true, .. }
    ));
    assert!(died.last_apply.interruption().is_some() && !stored.keep_up(None));

    // The next task finds the same, and that is no second interruption.
    stored.tell(|it| Command::EndApply(it.history()));
    stored.now += SignedDuration::from_mins(10);
    assert!(stored.keep_up(None), "its pod has not started");
    let mut found = Report::on(&stored.meta());
    found.interrupt();
    stored.keep_up(Some(&found.then(4, PLANNED, stored.now)));
    assert_eq!(stored.read().last_apply, died.last_apply);
}

#[test]
fn a_failure_is_masked_shows_during_its_retries_and_doubles_their_delay() {
    let mut stored = Stored::new();
    let error = "\nError: No login\n\n  on main.tf line 1:\n   1: key = \"unknown-secret\"\n\nhunter2 is wrong.\n";
    for (attempt, delay) in [(1, 15), (2, 30), (3, 60)] {
        stored.report(Outcome::Failed(Failure::read(error, false)));
        assert_eq!(stored.read().retry.unwrap().attempt, attempt);
        stored.now += SignedDuration::from_secs(delay - 1);
        assert!(!stored.keep_up(None));
        stored.now += SignedDuration::from_secs(1);
        assert!(stored.keep_up(None) && !stored.keep_up(None));
        let retried = stored.read();
        assert!(retried.is_unedited());
        assert_eq!(
            retried.failure().unwrap().1[0].text,
            "No login: *** is wrong."
        );
    }
    let text = stored.object.to_string();
    assert!(
        !text.contains("hunter2") && !text.contains("unknown-secret"),
        "{text}"
    );
}

#[test]
fn a_run_whose_pod_never_starts_is_shown_and_asked_for_again() {
    let mut stored = Stored::approved();
    let asked_at = stored.now;
    stored.set_pod("setup", "Pending");
    stored.now += SignedDuration::from_mins(10);
    assert!(stored.keep_up(None) && !stored.keep_up(None));
    assert_eq!(stored.read().runner_problem(None).unwrap().since, asked_at);
    assert!(matches!(stored.work(), Work::Apply(_)));
    stored.set_pod("setup", "Running");
    stored.now += SignedDuration::from_hours(1);
    assert!(!stored.keep_up(None) && stored.read().runner_problem(None).is_none());
}

#[test]
fn the_report_of_another_object_or_an_older_one_is_ignored() {
    let mut stored = Stored::new();
    let first = Report::on(&stored.meta()).then(1, PLANNED, stored.now);
    assert!(stored.keep_up(Some(&first)) && !stored.keep_up(Some(&first)));
    stored.object["metadata"]["uid"] = "restored".into();
    assert!(!stored.keep_up(Some(&first.then(1, APPLIED, stored.now))));
    assert_eq!(stored.read().run_state, RunState::Planning);
}

#[test]
fn no_text_gets_out_of_a_jobs_comment() {
    let text = "a\nresource \"x\" \"y\" {}\r\n# ${b} */ \u{2028}";
    let spec = &stage(json!({"note": text})).terraform(None, Mode::Gated)["spec"];
    let module = spec["terraformModule"]["inline"].as_str().unwrap();
    assert!(
        module
            .split_terminator(['\n', '\r'])
            .all(|it| it.starts_with('#')),
        "{module}"
    );
    assert_eq!(Job::of(spec).unwrap().spec["vars"][0]["value"], text);
    assert!(
        stage(json!({"note": "x".repeat(901 << 10)}))
            .size_problem()
            .is_some()
    );
}

#[test]
fn a_task_image_needs_a_tag_and_may_have_a_digest() {
    let pinned = format!("host:5000/task:1.2@sha256:{}", "0".repeat(64));
    let image = TaskImage::parse(&pinned).unwrap();
    assert_eq!((image.tagged, image.tag), ("host:5000/task:1.2", "1.2"));
    for wrong in ["", "task", "host:5000/task", &pinned.replace(":1.2", "")] {
        assert!(TaskImage::parse(wrong).is_err(), "{wrong}");
    }
}

#[test]
fn a_variable_of_the_environment_is_not_expanded() {
    let mut stage = stage(json!({}));
    let pod = json!({"spec": {"env": [{"name": "A", "value": "$$ $(HOME)"}]}});
    stage.settings.insert("runnerPodTemplate".to_owned(), pod);
    let spec = &stage.terraform(None, Mode::Gated)["spec"];
    assert_eq!(spec["taskOptions"][0]["env"][0]["value"], "$$$$ $$(HOME)");
}
