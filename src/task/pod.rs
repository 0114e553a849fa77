//! One pod's life: it waits for its turn, does its generation's work unless that is done, and reports.

use std::env;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::object::{Object, pauses};
use super::process::Stop;
use super::run::work;
use crate::engine::report::Outcome;
use crate::wrapper::Error;

const LOCK_FILE: &str = "claimform.lock";

/// Runs the task that the environment names. An error is for the pod's log, and has no secret in it.
pub async fn run() -> Result<(), String> {
    let variable = |name: &str| {
        env::var(name)
            .map_err(|_| format!("{name} is not set; only terraform-operator runs this command"))
    };
    let is_first = variable("TFO_TASK")?.starts_with("setup");
    let generation = variable("TFO_GENERATION")?
        .parse()
        .map_err(|_| "TFO_GENERATION is not a number")?;
    let (namespace, name, uid) = (
        variable("TFO_NAMESPACE")?,
        variable("TFO_RESOURCE")?,
        variable("TFO_RESOURCE_UUID")?,
    );
    let volume = PathBuf::from(variable("TFO_ROOT_PATH")?);
    let done = async {
        let object = Object::connect(&namespace, name, uid, generation, Stop::listen()?).await?;
        Box::pin(do_work(&object, &volume)).await
    };
    match done
        .await
        .map_err(|error| error.to_string().trim().to_owned())?
    {
        // The controller takes a first pod that fails for one that has died without a report.
        Some(_) if is_first => Ok(()),
        Some((Outcome::Failed(_), _)) => {
            Err("the run has failed, and its claim's status says why".to_owned())
        }
        // Once all of these have succeeded, the operator would never start another pod for the object.
        Some((outcome, true)) if outcome != Outcome::Destroyed => {
            Err("nothing has been destroyed".to_owned())
        }
        _ => Ok(()),
    }
}

/// Returns the outcome of the pod's generation and whether the object is deleted, or `None` if a later
/// generation has taken over.
async fn do_work(object: &Object, volume: &Path) -> Result<Option<(Outcome, bool)>, Error> {
    let wait = async |pause| {
        object.stop.or(tokio::time::sleep(pause)).await?;
        Ok(object.current().await?.is_some())
    };
    let Some(_lock) = lock(volume, wait).await? else {
        return Ok(None);
    };
    let Some(current) = object.current().await? else {
        return Ok(None);
    };
    let mut last = object.last_report(&current.metadata).await?;
    if last.outcome == Outcome::Applying {
        // Its task has let go of the lock, and so is dead.
        last.interrupt();
    }
    if last.generation != object.generation || last.outcome == Outcome::Applying {
        last = work(object, &current, last, volume).await?;
        object.report(&current, &last).await?;
    }
    Ok(Some((
        last.outcome,
        current.metadata.deletion_timestamp.is_some(),
    )))
}

/// Waits until no other pod of the object is at work. `wait` pauses between two tries, and returns
/// whether this pod is still wanted. The lock ends with the file, or with the process.
async fn lock(
    volume: &Path,
    mut wait: impl AsyncFnMut(Duration) -> Result<bool, Error>,
) -> Result<Option<File>, Error> {
    let file = File::create(volume.join(LOCK_FILE))?;
    for pause in pauses() {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) if wait(pause).await? => {}
            Err(TryLockError::WouldBlock) => break,
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::lock;

    #[tokio::test]
    async fn a_pod_works_only_after_the_one_before_it_and_gives_up_if_it_is_overtaken() {
        let volume = tempfile::tempdir().unwrap();
        let overtaken = async |_| Ok(false);
        let mut first = lock(volume.path(), overtaken).await.ok().unwrap();
        assert!(first.is_some());
        assert!(matches!(lock(volume.path(), overtaken).await, Ok(None)));

        let end_the_first = async |_| {
            first = None;
            Ok(true)
        };
        let second = lock(volume.path(), end_the_first).await;
        assert!(matches!(second, Ok(Some(_))) && first.is_none());
    }
}
