//! Does the work that one generation of an object calls for: a plan, an apply or a destroy.

use std::fs;
use std::path::Path;

use k8s_openapi::jiff::Timestamp;
use kube::core::DynamicObject;

use super::object::Object;
use super::process::{Ended, Tofu};
use super::results::unzip;
use super::spec::Spec;
use super::workspace;
use crate::engine::job::Job;
use crate::engine::order::{ApprovedPlan, Order, Work};
use crate::engine::plan_names::plan_names;
use crate::engine::report::{Failure, Outcome, Report};
use crate::engine::{is_ordinary_failure, plan_id};
use crate::wrapper::Error;

const PLAN_FILE: &str = "tfplan";
/// The exit status of a plan that has changes.
const HAS_CHANGES: i32 = 2;
const KILLED: &str = "its task's pod was lost before the apply had ended";

/// The error output of a step that has failed. It may hold secrets.
struct Failed(String);

impl<E: Into<Error>> From<E> for Failed {
    fn from(error: E) -> Self {
        Self(error.into().to_string())
    }
}

/// Does the work, and returns the report that follows the `last`. It fails if the pod is stopped with
/// nothing applied, since the pod that takes its place can then start afresh.
pub async fn work(
    object: &Object,
    current: &DynamicObject,
    last: Report,
    volume: &Path,
) -> Result<Report, Error> {
    let work = Work::of(&current.metadata);
    let mut run = Run {
        object,
        current,
        work,
        last,
        has_announced: false,
    };
    let in_apply = matches!(run.work, Work::Apply(_));
    let outcome = match run.work {
        // The last pod of this generation has begun the apply, and no plan is ever applied twice.
        Work::Apply(_) if run.last.generation == object.generation => {
            Err(Failed(KILLED.to_owned()))
        }
        Work::Nothing => Ok(Outcome::Skipped),
        _ => run.start(volume).await,
    };
    if outcome.is_err() && !run.has_announced {
        object.stop.check()?;
    }
    let outcome = outcome
        .unwrap_or_else(|it| Outcome::Failed(Failure::read(&it.0, in_apply || run.has_announced)));
    Ok(run.last.then(object.generation, outcome, Timestamp::now()))
}

struct Run<'r> {
    object: &'r Object,
    current: &'r DynamicObject,
    work: Work,
    /// The last report, with what has been found out since.
    last: Report,
    /// It has reported that it applies a plan.
    has_announced: bool,
}

impl Run<'_> {
    async fn start(&mut self, volume: &Path) -> Result<Outcome, Failed> {
        let job = Job::of(&self.current.data["spec"]).ok_or_else(|| {
            let detail = "Build the task image with the controller's release of claimform.";
            Error::new("The task cannot read its job", detail)
        })?;
        let spec = &Spec::parse(&job.spec)?;
        let tofu = &workspace::prepare(self.object, &job.package, spec, volume).await?;
        self.init(tofu, spec).await?;
        match self.work.clone() {
            Work::Plan { destroys } => self.save_plan(tofu, spec, destroys || spec.destroy).await,
            Work::Apply(approved) => {
                self.load_plan(tofu, spec, &job.package.source, &approved)
                    .await?;
                if !self.apply(tofu, spec).await? {
                    return Ok(Outcome::Skipped);
                }
                let has_outputs = self.save_outputs(tofu, spec).await?;
                Ok(Outcome::Applied { has_outputs })
            }
            Work::Destroy
                if !self.plan(tofu, spec, true).await? || self.apply(tofu, spec).await? =>
            {
                Ok(Outcome::Destroyed)
            }
            Work::Destroy | Work::Nothing => Ok(Outcome::Skipped),
        }
    }

    /// Runs a command that is made of these words and flags, unless the pod must stop.
    async fn run(&self, tofu: &Tofu, words: &[&str], flags: Vec<String>) -> Result<Ended, Failed> {
        self.object.stop.check()?;
        let arguments: Vec<_> = words
            .iter()
            .map(|it| (*it).to_owned())
            .chain(flags)
            .collect();
        Ok(tofu.run(&arguments, &self.object.stop).await?)
    }

    /// Runs a command that must succeed, and returns its output.
    async fn read(
        &self,
        tofu: &Tofu,
        words: &[&str],
        flags: Vec<String>,
    ) -> Result<Vec<u8>, Failed> {
        let ended = self.run(tofu, words, flags).await?;
        if ended.status == Some(0) {
            Ok(ended.output)
        } else {
            Err(Failed(ended.error))
        }
    }

    async fn init(&self, tofu: &Tofu, spec: &Spec) -> Result<(), Failed> {
        let arguments = workspace::values(self.object, &spec.backend_configs_from).await?;
        let flags = arguments
            .iter()
            .map(|(name, value)| format!("-backend-config={name}={value}"));
        let flags = flags.chain(spec.upgrade_on_init.then(|| "-upgrade".to_owned()));
        self.read(
            tofu,
            &["init", "-no-color", "-input=false"],
            flags.collect(),
        )
        .await?;
        if let Some(name) = spec.workspace.as_ref().and_then(|it| it.as_str()) {
            let select = ["workspace", "select", "-no-color", "-or-create", name];
            self.read(tofu, &select, Vec::new()).await?;
        }
        if let Some(lock) = Order::of(&self.current.metadata).unlock {
            // If that lock has gone, there is nothing to do. If it stays, the plan says so.
            self.run(
                tofu,
                &["force-unlock", "-no-color", "-force", "--", &lock],
                Vec::new(),
            )
            .await?;
        }
        Ok(())
    }

    /// Makes a plan, and returns whether it has changes.
    async fn plan(&self, tofu: &Tofu, spec: &Spec, destroys: bool) -> Result<bool, Failed> {
        let out = format!("-out={PLAN_FILE}");
        let plan = [
            "plan",
            "-no-color",
            "-input=false",
            "-detailed-exitcode",
            &out,
        ];
        let ended = self.run(tofu, &plan, spec.plan_flags(destroys)).await?;
        match ended.status {
            Some(0) => Ok(false),
            Some(HAS_CHANGES) => Ok(true),
            _ => Err(Failed(ended.error)),
        }
    }

    /// Makes a plan, and saves it with the outputs of the unchanged state.
    async fn save_plan(&self, tofu: &Tofu, spec: &Spec, destroys: bool) -> Result<Outcome, Failed> {
        let has_changes = self.plan(tofu, spec, destroys).await?;
        let json = self
            .read(tofu, &["show", "-json", PLAN_FILE], Vec::new())
            .await?;
        let binary = fs::read(tofu.directory.join(PLAN_FILE))?;
        let names = plan_names(spec.workspace.as_ref(), &self.object.name);
        for (name, plan) in names.iter().zip([binary, json]) {
            self.object.save_plan(name, &plan).await?;
        }
        let has_outputs = !destroys && self.save_outputs(tofu, spec).await?;
        Ok(Outcome::Planned {
            has_changes,
            has_outputs,
        })
    }

    async fn save_outputs(&self, tofu: &Tofu, spec: &Spec) -> Result<bool, Failed> {
        let Some(secret) = &spec.write_outputs_to_secret else {
            return Ok(false);
        };
        let printed = self
            .read(tofu, &["output", "-no-color", "-json"], Vec::new())
            .await?;
        Ok(self.object.save_outputs(secret, &printed).await?)
    }

    /// Writes the saved plan to its file, if it is byte for byte the one that was approved.
    async fn load_plan(
        &self,
        tofu: &Tofu,
        spec: &Spec,
        source: &str,
        approved: &ApprovedPlan,
    ) -> Result<(), Failed> {
        let [name, _] = plan_names(spec.workspace.as_ref(), &self.object.name);
        let zipped = self.object.load_plan(&name).await?;
        if plan_id(&self.current.metadata, approved.generation, source, &zipped) != approved.id {
            let detail =
                format!("The Secret {name} has gone or has changed, so nothing was applied.");
            return Err(Error::new("The saved plan is not the approved one", detail).into());
        }
        Ok(fs::write(tofu.directory.join(PLAN_FILE), unzip(&zipped)?)?)
    }

    /// Applies the plan in its file, once the controller knows of that. Returns false if the object
    /// no longer calls for it by then.
    async fn apply(&mut self, tofu: &Tofu, spec: &Spec) -> Result<bool, Failed> {
        let announced = self
            .last
            .then(self.object.generation, Outcome::Applying, Timestamp::now());
        let before = std::mem::replace(&mut self.last, announced);
        self.has_announced = true;
        let is_reported = self.object.report(self.current, &self.last).await.is_ok();
        if !is_reported
            || !self.object.is_acknowledged(&self.last, &self.work).await
            || self.object.stop.check().is_err()
        {
            self.last.withdraw_apply(&before);
            return Ok(false);
        }
        let flags = [spec.apply_flags(), vec![PLAN_FILE.to_owned()]].concat();
        let error = match self
            .run(tofu, &["apply", "-no-color", "-input=false"], flags)
            .await
        {
            Ok(Ended {
                status: Some(0), ..
            }) => return Ok(true),
            Ok(Ended {
                status: Some(1),
                error,
                ..
            }) if is_ordinary_failure(&error) => return Err(Failed(error)),
            Ok(Ended { error, .. }) | Err(Failed(error)) => error,
        };
        self.last.interrupt();
        Err(Failed(error))
    }
}
