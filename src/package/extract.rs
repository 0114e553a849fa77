//! Puts the files of a pinned package on disk, for a task that is to run them.

use std::path::Path;
use std::{fs, io};

use flate2::read::MultiGzDecoder;
use tar::{Archive, EntryType};

use super::artifact::{Blob, layer_of};
use super::credentials;
use super::findings::Finding;
use super::reference::Reference;
use super::registry::Registry;
use crate::base::fault::Problem;

const MANIFEST_FILE: &str = "package.json";
const LAYER_FILE: &str = "package.tar.gz";

/// Writes the files of the artifact with the reference's digest into `directory`.
///
/// The artifact is kept in `cache`, so that later runs need no registry. That copy is verified each time
/// it is used, and is pulled again if it has another digest.
pub async fn extract(
    reference: &Reference,
    insecure: bool,
    docker_config: Option<&[u8]>,
    cache: &Path,
    directory: &Path,
) -> Result<(), Finding> {
    let fail = |cause: String, remedy| Finding::new(reference, Problem::new(cause, remedy));
    let digest = reference
        .digest()
        .ok_or_else(|| fail("it has no digest".to_owned(), "name one"))?;
    let layer = if let Some(layer) = cached(cache, digest) {
        layer
    } else {
        let login = credentials::in_secret(docker_config, reference.host());
        let (manifest, layer) = Registry::with_credentials(reference, insecure, login)
            .pull()
            .await?;
        // A volume that is full only makes the next run pull again.
        let _ = fs::write(cache.join(LAYER_FILE), &layer)
            .and_then(|()| fs::write(cache.join(MANIFEST_FILE), manifest.bytes));
        layer
    };
    unpack(&layer, directory).map_err(|cause| {
        fail(
            format!("its files cannot be written ({cause})"),
            "check it with `claimform package inspect`",
        )
    })
}

/// Returns the archive in the cache, if it is that of the manifest with this digest.
fn cached(cache: &Path, digest: &str) -> Option<Vec<u8>> {
    let read = |name, digest: &str| {
        let blob = Blob::new(fs::read(cache.join(name)).ok()?);
        (blob.digest == digest).then_some(blob.bytes)
    };
    read(
        LAYER_FILE,
        &layer_of(&read(MANIFEST_FILE, digest)?).ok()?.digest,
    )
}

fn unpack(layer: &[u8], directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    for entry in Archive::new(MultiGzDecoder::new(layer)).entries()? {
        let mut entry = entry?;
        let is_unpacked = match entry.header().entry_type() {
            EntryType::XGlobalHeader => true,
            EntryType::Directory | EntryType::Regular => entry.unpack_in(directory)?,
            _ => false,
        };
        if !is_unpacked {
            let path = entry.path()?.display().to_string();
            return Err(io::Error::other(format!(
                "{path} is not a plain file inside the package"
            )));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::package::artifact::Artifact;

    #[test]
    fn a_cached_artifact_is_used_only_if_both_of_its_parts_match_the_digest() {
        let (cache, artifact) = (
            tempfile::tempdir().unwrap(),
            Artifact::new(b"vetted".to_vec()),
        );
        let other = Artifact::new(b"other".to_vec());
        let found = |manifest: &Artifact, layer: &Artifact| {
            fs::write(cache.path().join(MANIFEST_FILE), &manifest.manifest.bytes).unwrap();
            fs::write(cache.path().join(LAYER_FILE), &layer.layer.bytes).unwrap();
            cached(cache.path(), &artifact.manifest.digest)
        };
        assert_eq!(found(&artifact, &artifact).unwrap(), b"vetted");
        assert_eq!(found(&artifact, &other), None);
        assert_eq!(found(&other, &other), None);
    }
}
