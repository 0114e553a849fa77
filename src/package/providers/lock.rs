//! A module's `.terraform.lock.hcl`.

use std::collections::BTreeMap;

use data_encoding::{BASE64, HEXLOWER};
use sha2::{Digest, Sha256};

use super::needs;
use crate::package::Error;
use crate::package::configuration;
use crate::package::interface::native;
use crate::package::tree::{File, Tree, join};

pub const FILE: &str = ".terraform.lock.hcl";

pub struct Pin {
    pub version: String,
    hashes: Vec<String>,
}

/// By provider address. Nothing if the module has no lock file.
pub fn read(tree: &Tree, module: &str) -> Result<Option<BTreeMap<String, Pin>>, Error> {
    let path = join(module, FILE);
    let Some(file) = tree.files.get(&path) else {
        return Ok(None);
    };
    let body = configuration::parse(&tree.place(&path), &file.content, native::parse)?;
    let providers = body.blocks.iter().filter(|block| block.kind == "provider");
    let pins = providers.filter_map(|block| {
        let value = |key| block.body.get(key)?.value();
        let hashes = value("hashes").and_then(|list| serde_json::from_value(list).ok());
        let pin = Pin {
            version: value("version")?.as_str()?.to_owned(),
            hashes: hashes.unwrap_or_default(),
        };
        Some((block.labels.first()?.clone(), pin))
    });
    let pins: BTreeMap<_, _> = pins.collect();
    let migrated: Vec<_> = pins.iter().filter_map(migrate).collect();
    Ok(Some(migrated.into_iter().chain(pins).collect()))
}

/// OpenTofu keeps the version that Terraform locked for one of HashiCorp's providers, and no hash.
fn migrate((address, pin): (&String, &Pin)) -> Option<(String, Pin)> {
    let name = address.strip_prefix("registry.terraform.io/hashicorp/")?;
    let pin = Pin {
        version: pin.version.clone(),
        hashes: Vec::new(),
    };
    Some((needs::address(name), pin))
}

impl Pin {
    /// With only `h1:` hashes, which are of the files inside, the check is left to OpenTofu.
    pub fn admits_zip(&self, zip: &[u8]) -> bool {
        let hash = format!("zh:{}", HEXLOWER.encode(&Sha256::digest(zip)));
        self.hashes.contains(&hash) || !self.hashes.iter().any(|hash| hash.starts_with("zh:"))
    }

    pub fn admits_files(&self, files: &BTreeMap<String, File>) -> bool {
        let mut listing = Sha256::new();
        for (path, file) in files {
            let hash = HEXLOWER.encode(&Sha256::digest(&file.content));
            listing.update(format!("{hash}  {path}\n"));
        }
        let hash = format!("h1:{}", BASE64.encode(&listing.finalize()));
        self.hashes.is_empty() || self.hashes.contains(&hash)
    }
}
