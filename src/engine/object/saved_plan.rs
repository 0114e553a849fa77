//! The Secrets in which a run saves an object's last plan.

use std::io::{BufReader, Read};

use flate2::read::GzDecoder;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use sha2::{Digest, Sha256};

use super::terraform::Terraform;
use crate::base::identity::hash;
use crate::engine::stage::plan_names::{PLAN_KEY, part_name, plan_names};
use crate::engine::wrapper::PlanHeader;
use crate::objects::{Key, Kind};
use crate::plan::{self, Details, Plan};

const MAX_PLAN_BYTES: u64 = 256 << 20;

fn unzipped(plan: &[u8]) -> BufReader<impl Read> {
    BufReader::new(GzDecoder::new(plan).take(MAX_PLAN_BYTES))
}

/// Returns the id of the compressed plan that this generation of an object has made from this source.
/// tofu-controller's own id depends on the package's digest alone, so it cannot be used.
pub fn plan_id(object: &ObjectMeta, generation: i64, source: &str, plan: &[u8]) -> String {
    hash(&[
        object.uid.as_deref().unwrap_or_default(),
        &generation.to_string(),
        source,
        &data_encoding::HEXLOWER.encode(&Sha256::digest(plan)),
    ])
}

impl Terraform {
    /// Returns the keys of the Secrets that hold the binary plan and its JSON form.
    pub fn plan_keys(&self) -> [Key; 2] {
        let (state, object) = (self.state.0.unpack(), self.key());
        plan_names(state.get("workspace"), &object.name)
            .map(|name| Kind::Secret.key(&object.namespace, &name))
    }

    /// Returns the key of one part of a plan. A plan of more than 1 MiB is saved in parts, and then
    /// has no Secret under the `whole` key.
    pub fn plan_part_key(whole: &Key, number: usize) -> Key {
        Kind::Secret.key(&whole.namespace, &part_name(&whole.name, number))
    }

    /// Reads the plan from the parts of its two forms. Its values come apart, so that it can be
    /// cached without them.
    pub fn read_plan(&self, binary: &[Secret], json: &[Secret]) -> (Plan, Details) {
        let first_part = binary.first().map(|it| it.metadata.clone());
        let stored_in = first_part.and_then(|it| it.name.zip(it.uid));
        let (binary, json) = (self.join(binary), self.join(json));
        let generation = self.meta.generation.unwrap_or_default();
        let id = plan_id(&self.meta, generation, &self.source, &binary);
        let read = if binary.is_empty() || json.is_empty() {
            Err("its run has stored no readable copy of it".to_owned())
        } else {
            // The parser's own message could quote a value.
            plan::read(unzipped(&json)).map_err(|_| {
                "it is over 256 MiB, or in a form that claimform does not know".to_owned()
            })
        };
        let header = PlanHeader::of(unzipped(&binary));
        let (summary, details) = match read {
            Ok((summary, details)) => (Ok(summary), details),
            Err(why) => (Err(why), Details::default()),
        };
        (
            Plan {
                id,
                stored_in,
                is_deleted_by_wrapper: header.is_some_and(|it| !it.saved_as.is_empty()),
                summary,
            },
            details,
        )
    }

    /// Joins the parts. Those that an earlier object of the same name has left are ignored.
    fn join(&self, parts: &[Secret]) -> Vec<u8> {
        let is_its_own = |secret: &&Secret| {
            let mut owners = secret.metadata.owner_references.iter().flatten();
            owners.any(|owner| Some(&owner.uid) == self.meta.uid.as_ref())
        };
        let own = parts.iter().filter(is_its_own);
        let data = own.filter_map(|secret| secret.data.as_ref()?.get(PLAN_KEY));
        data.flat_map(|bytes| &bytes.0).copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_plan_is_joined_from_its_own_chunks_and_its_id_follows_its_bytes() {
        let meta = serde_json::from_value(json!({"uid": "mine", "generation": 1})).unwrap();
        let terraform = Terraform::with_spec(crate::api::Engine::default(), meta, &json!({}));
        let chunk = |owner: &str, bytes: &[u8]| -> Secret {
            let owner = json!({"apiVersion": "", "kind": "", "name": "", "uid": owner});
            let data = json!({PLAN_KEY: data_encoding::BASE64.encode(bytes)});
            serde_json::from_value(json!({"metadata": {"ownerReferences": [owner]}, "data": data}))
                .unwrap()
        };
        let mut zipped = Vec::new();
        let text = br#"{"format_version": "1.2"}"#;
        flate2::read::GzEncoder::new(&text[..], flate2::Compression::fast())
            .read_to_end(&mut zipped)
            .unwrap();
        let (head, tail) = zipped.split_at(zipped.len() / 2);
        let json = [chunk("mine", head), chunk("mine", tail)];

        let plan = terraform.read_plan(&[chunk("mine", b"one")], &json).0;
        assert_eq!(plan.summary.unwrap().resources, []);
        assert_ne!(
            terraform.read_plan(&[chunk("mine", b"two")], &json).0.id,
            plan.id
        );
        assert!(
            terraform
                .read_plan(&[chunk("earlier", b"one")], &json)
                .0
                .summary
                .is_err()
        );
        assert!(
            terraform
                .read_plan(&[chunk("mine", b"one")], &json[..1])
                .0
                .summary
                .is_err()
        );
    }
}
