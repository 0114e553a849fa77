//! The Secrets that hold a run's plan and its outputs.

use std::io::Read;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use kube::core::ObjectMeta;

use super::object::Object;
use crate::engine::encode_outputs;
use crate::engine::plan_names::{PLAN_KEY, part_name};
use crate::wrapper::Error;

/// A Secret holds at most 1 MiB.
const PART_BYTES: usize = 1000 << 10;

/// Returns a plan as it is before it is saved.
pub fn unzip(zipped: &[u8]) -> Result<Vec<u8>, Error> {
    let mut plan = Vec::new();
    GzDecoder::new(zipped).read_to_end(&mut plan)?;
    Ok(plan)
}

impl Object {
    /// Saves one form of a plan under this name, in parts if it is large. The last plan's Secrets are
    /// deleted and not replaced, because the controller knows a plan's Secret by its UID.
    pub async fn save_plan(&self, whole: &str, plan: &[u8]) -> Result<(), Error> {
        self.secrets.delete_owned(whole, &self.name).await?;
        for number in 0.. {
            // The wrapper deletes only the first part of a plan that it applies.
            if !self
                .secrets
                .delete_owned(&part_name(whole, number), &self.name)
                .await?
                && number > 0
            {
                break;
            }
        }
        let mut zipped = Vec::new();
        GzEncoder::new(plan, Compression::default()).read_to_end(&mut zipped)?;
        let parts = zipped.chunks(PART_BYTES);
        let is_whole = parts.len() == 1;
        for (number, part) in parts.enumerate() {
            let name = if is_whole {
                whole.to_owned()
            } else {
                part_name(whole, number)
            };
            self.secrets
                .put(self.owned(&name), PLAN_KEY, part.to_vec())
                .await?;
        }
        Ok(())
    }

    /// Returns the compressed plan that is saved under this name. It is empty if there is none.
    pub async fn load_plan(&self, whole: &str) -> Result<Vec<u8>, Error> {
        let read = async |name: &str| {
            let entries = self.secrets.entries(true, name).await?;
            Ok::<_, Error>(
                entries
                    .and_then(|mut it| it.remove(PLAN_KEY))
                    .map(|it| it.0),
            )
        };
        if let Some(plan) = read(whole).await? {
            return Ok(plan);
        }
        let mut parts = Vec::new();
        while let Some(part) = read(&part_name(whole, parts.len())).await? {
            parts.push(part);
        }
        Ok(parts.concat())
    }

    /// Saves what `tofu output -json` has printed in this Secret, and returns whether there are any outputs.
    pub async fn save_outputs(&self, secret: &ObjectMeta, printed: &[u8]) -> Result<bool, Error> {
        // A parser's own message could quote a value.
        let outputs = serde_json::from_slice(printed).map_err(|_| {
            Error::new(
                "The outputs cannot be read",
                "One may be nested too deeply.",
            )
        })?;
        let data = encode_outputs(outputs);
        if data.is_empty() {
            return Ok(false);
        }
        let metadata = ObjectMeta {
            labels: secret.labels.clone(),
            annotations: secret.annotations.clone(),
            ..self.owned(secret.name.as_deref().unwrap_or_default())
        };
        self.secrets.put_all(metadata, data).await?;
        Ok(true)
    }
}
