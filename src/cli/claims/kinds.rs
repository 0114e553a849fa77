//! Finds the claim kinds in API discovery, and resolves the name that the user typed.

use std::str::FromStr;

use kube::core::discovery::v2::{APIGroupDiscoveryList, APIResourceDiscovery};
use kube::core::{ApiResource, GroupVersionKind};

use crate::base::fault::Problem;
use crate::base::identity::ClaimKey;

/// The category of the CRDs that claimform makes. Crossplane's claims are in `claim`.
const CATEGORY: &str = "claims";

/// A kind of claim that the cluster serves.
#[derive(Clone, Debug)]
pub struct ClaimKind {
    pub resource: ApiResource,
    /// The kind in lower case. It includes the group if another claim kind has the same name.
    pub spelling: String,
    /// Its kind, plural, singular and short names, in lower case.
    names: Vec<String>,
    /// Whether its CRD is another team's. If so, each object's progress is in its `ClaimRecord`.
    pub is_foreign: bool,
    pub is_cluster_scoped: bool,
}

impl ClaimKind {
    /// Returns the kinds whose CRDs claimform has made.
    pub fn all_in(discovery: &APIGroupDiscoveryList) -> Vec<Self> {
        Self::those_in(discovery, false)
    }

    /// Returns the other kinds, to which a Composition could be bound.
    pub fn foreign_in(discovery: &APIGroupDiscoveryList) -> Vec<Self> {
        Self::those_in(discovery, true)
    }

    /// Returns each kind once, in the version that the server prefers, which it lists first.
    fn those_in(discovery: &APIGroupDiscoveryList, is_foreign: bool) -> Vec<Self> {
        let mut kinds: Vec<Self> = Vec::new();
        for group in &discovery.items {
            let name = group.metadata.as_ref().and_then(|meta| meta.name.as_ref());
            for version in &group.versions {
                let found = version
                    .resources
                    .iter()
                    .filter_map(|found| Self::of(name?, version.version.as_ref()?, found));
                kinds.extend(found.filter(|kind| kind.is_foreign == is_foreign));
            }
        }
        kinds.sort_by_key(Self::qualified);
        kinds.dedup_by_key(|kind| kind.qualified());
        let all = kinds.clone();
        for kind in &mut kinds {
            if Self::named(&all, &kind.spelling).is_err() {
                kind.spelling = kind.qualified();
            }
        }
        kinds
    }

    fn of(group: &str, version: &str, found: &APIResourceDiscovery) -> Option<Self> {
        let kind = found.response_kind.as_ref()?.kind.as_ref()?;
        let plural = found.resource.as_ref()?;
        let is_foreign = !found.categories.iter().any(|name| name == CATEGORY);
        let names = [kind, plural].into_iter();
        let names = names
            .chain(&found.singular_resource)
            .chain(&found.short_names);
        group.contains('.').then(|| Self {
            is_foreign,
            is_cluster_scoped: found.scope.as_deref() == Some("Cluster"),
            resource: ApiResource::from_gvk_with_plural(
                &GroupVersionKind::gvk(group, version, kind),
                plural,
            ),
            spelling: kind.to_lowercase(),
            names: names.map(|name| name.to_lowercase()).collect(),
        })
    }

    /// Returns the one kind that has the typed name.
    pub fn named<'k>(kinds: &'k [Self], typed: &str) -> Result<&'k Self, Problem> {
        let matches: Vec<&Self> = kinds.iter().filter(|kind| kind.has_name(typed)).collect();
        let cause = format!("the cluster has no claim kind `{typed}`");
        match matches[..] {
            [kind] => Ok(kind),
            [] if kinds.is_empty() => Err(Problem::new(
                cause,
                "it has none at all, so check --context, or ask the platform team for a Composition",
            )),
            [] => {
                let known = kinds.iter().map(|kind| &kind.spelling);
                Err(Problem::unknown_name(cause, typed, known))
            }
            _ => {
                let choices: Vec<String> = matches.into_iter().map(Self::qualified).collect();
                Err(Problem::new(
                    format!("`{typed}` names more than one claim kind"),
                    format!("use one of {}", choices.join(", ")),
                ))
            }
        }
    }

    /// Returns whether the text is one of the kind's names, in any case, with or without its group.
    pub fn has_name(&self, typed: &str) -> bool {
        let typed = typed.to_lowercase();
        let group = format!(".{}", self.resource.group);
        let name = typed.strip_suffix(&group).unwrap_or(&typed);
        self.names.iter().any(|known| known == name)
    }

    /// Returns the key of the claim of this name. A cluster-scoped kind ignores the namespace.
    pub fn key(&self, namespace: &str, name: &str) -> ClaimKey {
        ClaimKey {
            group: self.resource.group.clone(),
            kind: self.resource.kind.clone(),
            namespace: if self.is_cluster_scoped {
                ""
            } else {
                namespace
            }
            .to_owned(),
            name: name.to_owned(),
        }
    }

    fn qualified(&self) -> String {
        let ApiResource { kind, group, .. } = &self.resource;
        format!("{}.{group}", kind.to_lowercase())
    }
}

/// An argument of the form `KIND` or `KIND/NAME`.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub kind: String,
    pub name: Option<String>,
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // The name goes into a URL's path and a field selector as it is.
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
        };
        let (kind, name) = match text.split_once('/') {
            Some((kind, name)) => (kind, Some(name)),
            None => (text, None),
        };
        if !is_name(kind) || !name.is_none_or(is_name) {
            return Err("write it as KIND/NAME, such as postgres/orders");
        }
        Ok(Self {
            kind: kind.to_owned(),
            name: name.map(str::to_owned),
        })
    }
}

/// Parses a `KIND/NAME` that must have both parts.
pub fn kind_and_name(text: &str) -> Result<(String, String), &'static str> {
    let Target { kind, name } = text.parse()?;
    let name = name.ok_or("name the claim too, as in postgres/orders")?;
    Ok((kind, name))
}

#[cfg(test)]
mod tests {
    use super::super::testing::kinds;
    use super::*;

    fn resolve(typed: &str) -> String {
        match ClaimKind::named(&kinds(), typed) {
            Ok(kind) => format!("{} {}", kind.resource.api_version, kind.spelling),
            Err(problem) => problem.to_string(),
        }
    }

    #[test]
    fn a_kind_is_found_by_each_of_its_names_in_any_case() {
        for typed in ["Postgres", "POSTGRESES", "pg", "PG.a.example.com"] {
            assert_eq!(resolve(typed), "a.example.com/v2 postgres");
        }
    }

    #[test]
    fn a_name_that_two_groups_share_needs_its_group() {
        assert_eq!(
            resolve("queues"),
            "`queues` names more than one claim kind; use one of queue.a.example.com, queue.b.example.com"
        );
        assert_eq!(
            resolve("queues.b.example.com"),
            "b.example.com/v1 queue.b.example.com"
        );
    }

    #[test]
    fn other_kinds_are_unknown() {
        assert_eq!(
            resolve("postgers"),
            "the cluster has no claim kind `postgers`; did you mean `postgres`?"
        );
        assert_eq!(
            resolve("bucket"),
            "the cluster has no claim kind `bucket`; use one of postgres, queue.a.example.com, queue.b.example.com"
        );
    }

    #[test]
    fn a_target_is_a_kind_and_at_most_one_plain_name() {
        for text in ["", "/a", "a/", "a/b/c", "a/..", "a/b?c", "a/b,c=d"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
