//! The controller under faults, which a proxy between it and the API server injects.

mod controller;
mod proxy;
mod request;
mod rig;
mod watches;

/// Whether to run each test at its full size, as `make faults` does.
fn is_full_size() -> bool {
    std::env::var_os("CLAIMFORM_FAULTS").is_some_and(|size| size == "all")
}
