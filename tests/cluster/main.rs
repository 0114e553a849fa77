//! Tests the controller against a real API server and real OpenTofu, in the sandbox.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod admission;
mod adoption;
mod air_gap;
mod approvals;
mod authoring;
mod binding;
mod careful_deletion;
mod catalog;
mod changes;
mod claims_in_use;
mod cluster_scope;
mod compositions;
mod deletion;
mod deployment_tools;
mod diff;
mod doctor;
mod engine;
mod failed_runs;
mod faults;
mod for_each;
mod guides;
mod imports;
mod inputs;
mod install;
mod interrupted_applies;
mod moves;
#[path = "lives/mod.rs"]
mod on_terraform_operator;
#[path = "lives/mod.rs"]
#[allow(clippy::duplicate_mod, reason = "these tests run once for each engine")]
mod on_tofu_controller;
mod operations;
mod ownership;
mod providers;
mod rbac;
mod renamed_fields;
mod restarts;
mod review;
mod review_restarts;
mod rollouts;
mod run_counts;
mod secrets;
mod state;
mod status_and_approve;
mod support;
mod suspension;
mod terraform_operator;
mod unreadable_claims;
mod upgrade;
mod wrapper;

use catalog::entry;

/// Tells `support` that the sandbox has no node, so the controller runs as a local process.
const ON_NODE: bool = false;
