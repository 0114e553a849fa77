//! Tests `claimform package` as a user runs it, against registries on loopback.

#![cfg(unix)]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod credentials;
mod ignored;
mod inspect;
mod listing;
mod mock;
mod module_providers;
mod providers;
mod push;
mod registry;
mod support;
mod syntax;
mod vendor;
mod vet;
