//! Keeps a state that an apply could not save, and saves it before the next plan.
//!
//! OpenTofu writes such a state to a file, which would go with the pod. It may be the only record
//! of what the apply made.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use kube::core::ObjectMeta;
use serde_json::Value;

use super::error::Error;
use super::secrets::Secrets;
use super::tofu::{self, Tofu};
use crate::api::labels;
use crate::engine::wrapper::{Refusal, unsaved_state_name};

/// The file to which OpenTofu writes a state that it could not save.
const FILE: &str = "errored.tfstate";
const DATA_KEY: &str = "state";
/// The annotation that says how many Secrets the state fills.
const PARTS: &str = "claimform.dev/parts";
/// A Secret holds at most 1 MiB.
const PART_BYTES: usize = 900 << 10;
/// The API server may be why the state was not saved, so it gets some minutes to come back.
const ATTEMPTS: u32 = 60;
const BETWEEN_ATTEMPTS: Duration = Duration::from_secs(5);

/// Returns whether an apply has left an unsaved state.
pub fn exists() -> bool {
    Path::new(FILE).exists()
}

/// Stores that state in Secrets. They have no owner, so they outlive the stage's object.
pub async fn keep(secrets: &Secrets, object: &str) -> Result<(), Error> {
    let mut zipped = Vec::new();
    GzEncoder::new(File::open(FILE)?, Compression::default()).read_to_end(&mut zipped)?;
    let parts = zipped.chunks(PART_BYTES);
    let annotation = (PARTS.to_owned(), parts.len().to_string());
    // The first part comes first, since it is what stops the next run.
    for (number, part) in parts.enumerate() {
        let metadata = ObjectMeta {
            name: Some(unsaved_state_name(object, number)),
            annotations: Some([annotation.clone()].into()),
            ..ObjectMeta::default()
        };
        let mut attempt = 1;
        while let Err(error) = secrets.put(metadata.clone(), DATA_KEY, part.to_vec()).await {
            if attempt == ATTEMPTS {
                return Err(error);
            }
            attempt += 1;
            tokio::time::sleep(BETWEEN_ATTEMPTS).await;
        }
    }
    Ok(())
}

/// Saves a state that was kept, if there is one, and then deletes the copy. It fails while that
/// cannot be done, because a plan would build the same resources again. OpenTofu refuses to
/// overwrite a state that is newer, or of another lineage.
pub async fn save(secrets: &Secrets, object: &str, tofu: &mut Tofu) -> Result<(), Error> {
    let Some(first) = secrets.get(&unsaved_state_name(object, 0)).await? else {
        return Ok(());
    };
    let count = labels::annotation(&first.metadata, PARTS).and_then(|it| it.parse().ok());
    let names = (0..count.unwrap_or(1)).map(|number| unsaved_state_name(object, number));
    let mut zipped = Vec::new();
    for name in names.clone() {
        let data = secrets.get(&name).await?.and_then(|it| it.data);
        let part = data.and_then(|mut it| it.remove(DATA_KEY));
        zipped.extend(
            part.ok_or_else(|| refusal(object, "A part of the copy is missing."))?
                .0,
        );
    }
    let mut state = Vec::new();
    GzDecoder::new(zipped.as_slice())
        .read_to_end(&mut state)
        .map_err(|_| refusal(object, "The copy is damaged."))?;
    if !is_saved(&state) {
        let file = tempfile::NamedTempFile::new_in(".")?;
        fs::write(&file, state)?;
        // The runner finds the id of a lock only in an error that has no colours.
        let push = ["state", "push", "-no-color"].map(Path::new);
        if tofu.run(&[&push[..], &[file.path()]].concat()).await? != 0 {
            return Err(refusal(object, "The backend refuses it."));
        }
    }
    for name in names {
        secrets.delete(&name).await?;
    }
    // A runner that stays between runs must not keep this state again.
    let _ = fs::remove_file(FILE);
    Ok(())
}

/// Returns whether the backend has this state already, as it does if a run ended before it could
/// delete the copy. Saving raises the serial, so OpenTofu would refuse the same state again.
fn is_saved(state: &[u8]) -> bool {
    let contents = |text: &[u8]| {
        let mut state: Value = serde_json::from_slice(text).ok()?;
        let contents = ["resources", "outputs"].map(|field| state.get_mut(field).map(Value::take));
        Some(contents).filter(|it| it.iter().all(Option::is_some))
    };
    let saved = tofu::read(&["state", "pull"], None).ok();
    saved
        .and_then(|it| contents(&it))
        .is_some_and(|it| Some(it) == contents(state))
}

/// Returns the error that stalls the claim.
pub fn refusal(object: &str, cause: &str) -> Error {
    let first = unsaved_state_name(object, 0);
    let detail = format!("{cause} It is kept in the Secret {first}, and in any that follow it.");
    Error::new(Refusal::UnsavedState.summary(), detail)
}
