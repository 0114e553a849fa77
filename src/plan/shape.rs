//! A plan's shape, which is a hash of what it does without its values.
//!
//! Approvals that are given in advance hold shapes, so a change to these hashes voids them.

use std::collections::BTreeSet;

use super::attributes::AttributeChange;
use super::stored::Step;
use crate::api::ResourceAction;
use crate::base::identity::hash;

/// Two hashes of one plan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shape {
    /// This covers whole addresses and paths.
    pub exact: String,
    /// This leaves out instance keys and the keys of maps. It is for a stage in which those may
    /// hold parts of a secret, since a hash would let anyone test guesses of them.
    pub without_keys: String,
}

/// What one resource adds to a shape.
#[derive(Default)]
pub struct ResourceShape {
    paths: BTreeSet<(String, bool)>,
    names: BTreeSet<(String, bool)>,
}

impl ResourceShape {
    /// Adds an attribute that changes.
    pub fn add(&mut self, attribute: &AttributeChange) {
        let forces = attribute.forces_replacement;
        self.paths.insert((attribute.path.clone(), forces));
        self.names.insert((attribute.name.clone(), forces));
    }
}

/// Collects the parts of a shape, in any order.
#[derive(Default)]
pub struct ShapeBuilder {
    exact: Vec<String>,
    without_keys: Vec<String>,
}

impl ShapeBuilder {
    /// Adds what the plan does to one resource. The paths count only if it is updated or replaced,
    /// because any other action concerns the whole resource.
    pub fn add_resource(
        &mut self,
        address: &str,
        (action, steps): (ResourceAction, &[Step]),
        reason: Option<&str>,
        resource: &ResourceShape,
    ) {
        let has_paths = matches!(action, ResourceAction::Update | ResourceAction::Replace);
        // A replacement that forgets the old resource differs from one that destroys it.
        let action = format!("{action} {}", steps.contains(&Step::Forget));
        let part = |address: &str, paths: &BTreeSet<(String, bool)>| {
            let mut parts = vec![address, &action, reason.unwrap_or_default()];
            for (path, forces) in paths.iter().filter(|_| has_paths) {
                parts.extend([path.as_str(), if *forces { "forces" } else { "changes" }]);
            }
            hash(&parts)
        };
        self.exact.push(part(address, &resource.paths));
        self.without_keys
            .push(part(&without_keys(address), &resource.names));
    }

    /// Adds a fact about the plan that an approver must not overlook, such as that the resource at
    /// this address has vanished.
    pub fn add_fact(&mut self, fact: &str, address: &str) {
        self.exact.push(hash(&[fact, address]));
        self.without_keys
            .push(hash(&[fact, &without_keys(address)]));
    }

    /// Returns the shape.
    pub fn finish(self) -> Shape {
        let combine = |mut parts: Vec<String>| {
            parts.sort();
            hash(&parts.iter().map(String::as_str).collect::<Vec<_>>())
        };
        Shape {
            exact: combine(self.exact),
            without_keys: combine(self.without_keys),
        }
    }
}

/// Returns an address without the text of its instance keys.
fn without_keys(address: &str) -> String {
    let (mut kept, mut is_quoted, mut is_escaped) = (String::new(), false, false);
    for c in address.chars() {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = true,
            '"' => is_quoted = !is_quoted,
            _ if is_quoted || (c.is_ascii_digit() && kept.ends_with('[')) => {}
            _ => kept.push(c),
        }
    }
    kept
}
