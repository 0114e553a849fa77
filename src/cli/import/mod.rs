//! `claimform import` and `claimform adopt`, which bring what exists under a claim. Each creates a
//! `ClaimImport`.

pub mod adopt;
mod crossplane;
mod request;
pub mod resources;
mod state;
