//! The configuration that one installation of claimform applies to every Composition.

use crate::api::{Engine, JsonMap};

/// The first segment of the path of a fault in [`Site::terraform_defaults`].
pub const DEFAULTS_ROOT: &str = "--terraform-defaults";

/// The installation's configuration, which comes from command-line flags.
#[derive(Clone)]
pub struct Site {
    /// The cluster's name, which is part of every claim's identity.
    pub cluster_name: String,
    /// The engines that are turned on. The first runs the Compositions that name none.
    pub engines: Vec<Engine>,
    /// The namespace in which stages run, unless a Composition sets `runnerNamespace`. It may be a
    /// template.
    pub runner_namespace: String,
    /// The settings that every stage inherits, below those in a Composition's `terraform`.
    pub terraform_defaults: JsonMap,
}
