//! Finds the providers that a package's modules need, and bundles them or checks that they are
//! pinned.

mod bundle;
mod lock;
mod mirror;
mod pinning;
mod requirements;
mod version;

pub use bundle::{bundle, bundled_versions, mirror_inside_package};
pub use pinning::warn_of_unpinned;
pub use requirements::configurations_of;
