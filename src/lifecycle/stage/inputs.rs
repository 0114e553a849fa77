//! The immutable Secrets that carry a stage's sensitive variables and its files.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::ObjectMeta;

use super::state::Manifest;
use crate::api::Operation;
use crate::engine::wrapper::log_name;
use crate::engine::{DesiredStage, Mode, SecretRole, Terraform, inputs_name, inputs_number};
use crate::lifecycle::action::Action;
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::{Key, Kind, Write};

/// Returns the stage's object as it should be. It points at an input Secret that holds these very
/// inputs, which is a new one if none does.
pub fn manifest<'v>(
    snapshot: &Snapshot,
    desired: &DesiredStage,
    current: Option<&'v Arc<Terraform>>,
    mode: Mode,
) -> Manifest<'v> {
    let with = |secret: Option<&str>, inputs| Manifest {
        current,
        mode,
        object: desired.terraform(secret, mode),
        inputs,
    };
    let Some(inputs) = desired.inputs() else {
        return with(None, None);
    };
    let secret_key = |name: &str| Kind::Secret.key(&desired.namespace, name);
    let in_use = current.and_then(|terraform| terraform.inputs_secret.clone());
    if let Some(name) = &in_use {
        // A live read must include it, even if the cache has not seen it yet.
        snapshot.secret(&secret_key(name));
    }
    let stored = stored_inputs(snapshot, &desired.key());
    let matching = stored.iter().find(|secret| {
        secret.metadata.deletion_timestamp.is_none() && secret.data.as_ref() == Some(&inputs)
    });
    if let Some(secret) = matching {
        return with(Some(&secret.name_any()), None);
    }
    // New inputs get a new name, so that the object changes with them and is planned again.
    let taken = stored.iter().map(|secret| secret.name_any()).chain(in_use);
    let last = taken
        .filter_map(|it| inputs_number(&desired.name, &it))
        .max();
    let mut number = u64::from(last.unwrap_or_default()) + 1;
    while snapshot
        .secret(&secret_key(&inputs_name(&desired.name, number)))
        .is_some()
    {
        number += 1;
    }
    let name = inputs_name(&desired.name, number);
    let create = Write::create(secret_key(&name), desired.inputs_secret(&name));
    with(Some(&name), Some(create))
}

/// Returns the actions that delete the input Secrets of an object that has gone.
pub fn delete_inputs(snapshot: &Snapshot, terraform: &Key) -> Vec<Action> {
    // The live read must also find the logs of its last run, which would otherwise stay for ever.
    for operation in [Operation::Plan, Operation::Apply] {
        let log = log_name(&terraform.name, operation);
        snapshot.secret(&Kind::Secret.key(&terraform.namespace, &log));
    }
    let unused = unused_inputs(snapshot, terraform, None);
    unused.into_iter().map(Action::DeleteInputs).collect()
}

/// Returns the input Secrets of the object with this key, other than the one that is `in_use`.
pub fn unused_inputs(
    snapshot: &Snapshot,
    terraform: &Key,
    in_use: Option<&str>,
) -> Vec<ObjectMeta> {
    let stored = stored_inputs(snapshot, terraform);
    let all = stored.iter().map(|secret| &secret.metadata);
    all.filter(|it| it.name.as_deref() != in_use && it.deletion_timestamp.is_none())
        .cloned()
        .collect()
}

fn stored_inputs<'s>(snapshot: &Snapshot<'s>, terraform: &Key) -> Vec<&'s Secret> {
    let mut secrets = snapshot.own_secrets(&terraform.namespace, SecretRole::Inputs);
    secrets.retain(|secret| inputs_number(&terraform.name, &secret.name_any()).is_some());
    secrets
}
