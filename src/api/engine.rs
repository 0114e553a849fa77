//! The choice of the controller that runs a stage's module.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

/// The controller that starts the pods in which OpenTofu runs.
#[derive(
    JsonSchema,
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Engine {
    #[default]
    TofuController,
    TerraformOperator,
}

impl Engine {
    /// Every engine.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Returns whether it is the engine of a record that names none.
    #[expect(
        clippy::trivially_copy_pass_by_ref,
        reason = "serde passes a reference"
    )]
    pub(super) fn is_implied(&self) -> bool {
        *self == Self::default()
    }
}
