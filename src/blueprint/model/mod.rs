//! The types of a compiled Composition, and the rules that apply both when it is compiled and when
//! a claim is rendered.

mod blueprint;
mod code;
mod connection;
mod feeding;
mod gate;
mod providers;
mod reads;
mod rollout;
mod site;
mod stage;
mod tree;

pub use blueprint::{Blueprint, StageStep, Step, parse_namespace};
pub use code::{Packages, StageCode, missing_package};
pub use connection::{Connection, is_reserved_key};
pub use gate::{DenyRule, Gate};
pub use providers::{ProviderArgument, ProviderArguments, Providers};
pub use reads::{ObjectRead, Readable, parse_object_name};
pub use rollout::{CountOrPercent, Limits, Pin, Rollout};
pub use site::{DEFAULTS_ROOT, Site};
pub use stage::{
    ForEach, PolicyTemplate, SettingsLayer, Stage, not_a_collection, parse_policy, stage_path,
};
pub use tree::{Dependencies, FieldDependencies, Fields, Node, Parsed, Tree};
