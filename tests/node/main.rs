//! Tests claimform as production runs it: in a pod from its image, with the real engines and
//! their pods. Run these with `make test-node`; docs/sandbox.md says what they need.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod catalog;
mod interrupted_runners;
mod lambda;
mod node;
mod pod_counts;
mod pods_that_cannot_start;
mod wrapper;

// The cluster tests use the rest of these helpers.
#[allow(dead_code)]
#[path = "../cluster/catalog/entry.rs"]
mod entry;
#[path = "../cluster/catalog/moto.rs"]
mod moto;
#[path = "../cluster/lives/mod.rs"]
mod on_terraform_operator;
#[path = "../cluster/review/mod.rs"]
mod review;
#[allow(dead_code, unused_imports)]
#[path = "../cluster/support/mod.rs"]
mod support;
#[path = "../cluster/terraform_operator/mod.rs"]
mod terraform_operator;

/// Tells `support` to start a sandbox that has a node, where the controller runs in a pod.
const ON_NODE: bool = true;
