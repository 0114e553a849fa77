//! What the wrapper does around `init`, `plan`, `show` and `apply`. Any other command goes straight
//! to OpenTofu.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::error::Error;
use super::plan_files::{Listing, PlanFiles};
use super::secrets::Secrets;
use super::tofu::{self, Tofu};
use super::{adopted_state, unsaved_state, var_files};
use crate::api::{JsonMap, Operation, Replacement};
use crate::engine::wrapper::{
    LOG_KEY, Log, PlanHeader, REPLACE_VARIABLE, Refusal, SETTINGS_VARIABLE, Settings, log_name,
};

/// The exit status of a plan that has changes.
const HAS_CHANGES: u8 = 2;

/// Runs the OpenTofu command that the process's arguments name, and returns its exit status.
#[must_use]
pub fn run() -> ExitCode {
    match dispatch(env::args_os().skip(1).collect()) {
        Ok(status) => ExitCode::from(status),
        Err(error) => {
            // There is nowhere left to report a failure to write here.
            let _ = write!(io::stderr(), "{error}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(mut arguments: Vec<OsString>) -> Result<u8, Error> {
    let settings: Option<Settings> = from_env(SETTINGS_VARIABLE)?;
    let command = arguments.first().and_then(|it| it.to_str());
    match (settings, command) {
        (Some(settings), Some("init" | "plan" | "apply")) => {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_all().build()?;
            return runtime.block_on(Run::start(settings, arguments));
        }
        (_, Some("show")) => drop(detach_files(&mut arguments)?),
        _ => {}
    }
    Err(tofu::command()?.args(arguments).exec().into())
}

fn from_env<T: DeserializeOwned>(name: &str) -> Result<Option<T>, Error> {
    let text = env::var(name).ok();
    let parsed = serde_json::from_str(text.as_deref().unwrap_or("null"));
    parsed.map_err(|error| Error::new("claimform's wrapper cannot read its settings", error))
}

/// If the last argument is a plan that the wrapper has made, replaces it with one that OpenTofu can read, and
/// returns the files.
fn detach_files(arguments: &mut [OsString]) -> Result<Option<PlanFiles>, Error> {
    let [_, .., plan] = arguments else {
        return Ok(None);
    };
    if !Path::new(plan).is_file() {
        return Ok(None);
    }
    let detached = PlanFiles::detach_from(Path::new(plan))?;
    Ok(detached.map(|(files, plain)| {
        *plan = plain.into();
        files
    }))
}

/// One `init`, `plan` or `apply`.
struct Run {
    settings: Settings,
    arguments: Vec<OsString>,
    /// The name of the stage's object.
    object: String,
    secrets: Secrets,
    tofu: Tofu,
}

impl Run {
    /// Runs the command, hands its output to the controller, and returns its exit status.
    async fn start(settings: Settings, arguments: Vec<OsString>) -> Result<u8, Error> {
        let namespace = settings.metadata.namespace.as_deref().unwrap_or_default();
        let mut run = Self {
            object: settings.metadata.name.clone().unwrap_or_default(),
            secrets: Secrets::connect(namespace).await?,
            tofu: Tofu::new()?,
            settings,
            arguments,
        };
        var_files::link(&run.settings.var_files)?;
        let (operation, outcome) = match run.arguments.first().and_then(|it| it.to_str()) {
            Some("apply") => (Operation::Apply, run.apply().await),
            Some("plan") => (Operation::Plan, run.plan().await),
            _ => (Operation::Plan, run.init().await),
        };
        let status = outcome.unwrap_or_else(|error| {
            run.tofu.report(&error);
            1
        });
        // A plan with no changes has nothing to tell, and a fleet makes one for each stage each hour.
        if operation == Operation::Apply || status != 0 {
            let succeeded = status == 0 || (operation == Operation::Plan && status == HAS_CHANGES);
            // The run's result stands even if its log is lost.
            let _ = run.save_log(operation, succeeded).await;
        }
        Ok(status)
    }

    async fn save_log(&self, operation: Operation, succeeded: bool) -> Result<(), Error> {
        let log = Log {
            succeeded,
            finished_at: Timestamp::now(),
            text: self.tofu.output(),
        };
        let mut metadata = self.settings.metadata.clone();
        metadata.name = Some(log_name(&self.object, operation));
        let log = json!(log).to_string().into_bytes();
        self.secrets.put(metadata, LOG_KEY, log).await
    }

    /// Returns the arguments that start with this text.
    fn flags<'r>(&'r self, start: &'r str) -> impl Iterator<Item = &'r str> {
        let all = self.arguments.iter().filter_map(|it| it.to_str());
        all.filter(move |it| it.starts_with(start))
    }

    /// Every run begins with `init`, so this is where the runner's environment is checked.
    async fn init(&mut self) -> Result<u8, Error> {
        for source in &self.settings.env_sources {
            self.secrets.check(source).await?;
        }
        self.tofu.run(&self.arguments).await
    }

    async fn plan(&mut self) -> Result<u8, Error> {
        if !self.settings.observes_only {
            unsaved_state::save(&self.secrets, &self.object, &mut self.tofu).await?;
            adopted_state::save(&mut self.tofu).await?;
        }
        let destroys = self.flags("-destroy").any(|it| it != "-destroy=false");
        if let Some(Replacement { address, .. }) = from_env(REPLACE_VARIABLE)?.filter(|_| !destroys)
        {
            self.arguments.push(format!("-replace={address}").into());
        }
        let package = Path::new(".").join(&self.settings.package_root);
        let before = [Listing::of(&package), Listing::of(&env::temp_dir())];
        let status = self.tofu.run(&self.arguments).await?;
        if status != HAS_CHANGES {
            return Ok(status);
        }
        let needs_state = self.settings.needs_state_from;
        if !destroys && needs_state.is_some_and(|it| it <= Timestamp::now()) && state_is_new()? {
            let detail = "Its resources may exist already, if their state was lost.";
            return Err(Error::new(Refusal::NewState.summary(), detail));
        }
        let Some(plan) = self.flags("-out=").find_map(|it| it.strip_prefix("-out=")) else {
            return Ok(status);
        };
        let written = written_files(&package, &before, Path::new(plan))?;
        let flags = ["-destroy", "-target=", "-replace="].map(|it| self.flags(it));
        let flags = flags.into_iter().flatten().map(str::to_owned).collect();
        // After a destroy, the engine deletes the outputs only if it still finds the plan.
        let saved_as = self.settings.saves_plan_as.iter().filter(|_| !destroys);
        let saved_as = saved_as.cloned().collect();
        PlanFiles::read(PlanHeader { saved_as }, written, flags)?.attach_to(Path::new(plan))?;
        Ok(status)
    }

    /// Deletes the Secret of a plan that is about to be applied. If the engine restarted during the
    /// apply, it would load that plan and apply it again.
    async fn delete_saved_plan(&self, plan: &PlanHeader) -> Result<(), Error> {
        for name in &plan.saved_as {
            if self.secrets.delete_owned(name, &self.object).await? {
                break;
            }
        }
        Ok(())
    }

    async fn apply(&mut self) -> Result<u8, Error> {
        if let Some(files) = detach_files(&mut self.arguments)? {
            restore(&files)?;
            // A failure here uses up an approval, so it gets a second try.
            if self.delete_saved_plan(&files.header).await.is_err() {
                self.delete_saved_plan(&files.header).await?;
            }
        }
        let status = self.tofu.run(&self.arguments).await?;
        if status != 0 && unsaved_state::exists() {
            let kept = unsaved_state::keep(&self.secrets, &self.object).await;
            let kept = kept.map(|()| unsaved_state::refusal(&self.object, "The apply has ended."));
            // OpenTofu's own status stands, as it says whether the apply was interrupted.
            self.tofu.report(&kept.unwrap_or_else(|error| error));
        }
        Ok(status)
    }
}

/// Returns whether the state has never held anything. One that an apply has emptied has been
/// written at least twice.
fn state_is_new() -> Result<bool, Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct State {
        serial: u64,
        resources: Vec<IgnoredAny>,
        outputs: JsonMap,
    }
    // With no state at all, the output is empty.
    let text = tofu::read(&["state", "pull"], None)?;
    let state: State = serde_json::from_slice(&text).unwrap_or_default();
    Ok(state.serial <= 1 && state.resources.is_empty() && state.outputs.is_empty())
}

/// Returns the files that the plan has written in its package, and those that it has written
/// elsewhere in the temporary directory and names. The others there are providers' own.
fn written_files(
    package: &Path,
    before: &[Listing; 2],
    plan: &Path,
) -> Result<Vec<PathBuf>, Error> {
    let (whole_package, whole_plan) = (fs::canonicalize(package)?, fs::canonicalize(plan)?);
    let mut written = Listing::of(package).written_since(&before[0]);
    written.retain(|path| fs::canonicalize(path).is_ok_and(|it| it != whole_plan));
    let mut outside = Listing::of(&env::temp_dir()).written_since(&before[1]);
    outside.retain(|path| fs::canonicalize(path).is_ok_and(|it| !it.starts_with(&whole_package)));
    if !outside.is_empty() {
        let text = tofu::read(&["show", "-json"], Some(plan))?;
        let text = String::from_utf8_lossy(&text);
        outside.retain(|path| path.to_str().is_some_and(|it| text.contains(it)));
    }
    written.extend(outside);
    Ok(written)
}

/// Puts back the files of an approved plan. Those that were too large to travel with it are made by
/// another plan, which is thrown away.
fn restore(files: &PlanFiles) -> Result<(), Error> {
    if files.restore()?.is_none() {
        return Ok(());
    }
    let mut plan = vec!["plan", "-no-color", "-input=false", "-lock=false"];
    plan.extend(files.flags.iter().map(String::as_str));
    tofu::read(&plan, None)?;
    let Some(path) = files.restore()? else {
        return Ok(());
    };
    let detail = format!(
        "The plan wrote {}, and that file now comes out differently, so nothing was applied. If \
         the next plan fails in the same way, make the module build the same file each time.",
        path.display()
    );
    Err(Error::new("A file differs from the approved one", detail))
}
