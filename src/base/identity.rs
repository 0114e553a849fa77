//! Derives the names of a claim's objects. These names and hashes must never change: a `Terraform`
//! object's name is the key of its state, so a new name would orphan the infrastructure of every
//! existing claim and create a second copy of it.

#[cfg(test)]
mod properties;

use std::fmt;
use std::sync::Arc;

use sha2::{Digest, Sha256};

/// The longest name that we give to an object. tofu-controller derives finalizers and label values
/// from an object's name, and they are valid only up to this length.
const MAX_OBJECT_NAME_LENGTH: usize = 46;
const HASH_BYTES: usize = 10;
/// Parts a claim's name from its id suffix. No Kubernetes name has it.
const SUFFIX_MARK: char = '~';

/// Identifies a claim. It stays the same when the claim's API version, UID or Composition changes,
/// and it prints as `KIND.GROUP/NAMESPACE/NAME`. The namespace of a cluster-scoped claim is empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ClaimKey {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ClaimKey {
    /// Parses `KIND.GROUP/NAMESPACE/NAME`. Returns `None` if the text has another form.
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, rest) = text.split_once('.')?;
        let (group, rest) = rest.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        Some(Self {
            group: group.to_owned(),
            kind: kind.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }

    /// Returns `NAMESPACE/NAME`, or only the name of a cluster-scoped claim.
    pub fn path(&self) -> String {
        match self.namespace.as_str() {
            "" => self.name.clone(),
            namespace => format!("{namespace}/{}", self.name),
        }
    }

    /// Returns the claim of the same kind that `NAMESPACE/NAME` or `NAME` names. Returns `None` if
    /// no such claim could exist.
    pub fn at_path(&self, path: &str) -> Option<Self> {
        let (namespace, name) = path.split_once('/').unwrap_or((&self.namespace, path));
        let is_name = |text: &str| {
            let is_plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.');
            text.len() <= 253
                && text.starts_with(char::is_alphanumeric)
                && text.chars().all(is_plain)
        };
        let fits_the_scope = match self.namespace.as_str() {
            "" => !path.contains('/'),
            _ => is_name(namespace),
        };
        (fits_the_scope && is_name(name)).then(|| Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            ..self.clone()
        })
    }
}

impl fmt::Display for ClaimKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            group,
            kind,
            namespace,
            name,
        } = self;
        write!(f, "{kind}.{group}/{namespace}/{name}")
    }
}

/// A claim together with the name of its cluster. All the names of the claim's objects are derived
/// from the cluster and from the key that the claim had at first. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Identity {
    cluster: Arc<str>,
    claim: Arc<ClaimKey>,
    named_after: Arc<ClaimKey>,
    id: Arc<str>,
}

impl Identity {
    /// Creates the identity of `claim` in the cluster with the given name.
    pub fn new(cluster: &str, claim: ClaimKey) -> Self {
        let claim = Arc::new(claim);
        Self {
            id: hash(&claim_parts(cluster, &claim)).into(),
            cluster: cluster.into(),
            named_after: Arc::clone(&claim),
            claim,
        }
    }

    /// Returns the same id and object names, for the claim that has taken them over in a move.
    pub fn moved_to(self, claim: ClaimKey) -> Self {
        Self {
            claim: Arc::new(claim),
            ..self
        }
    }

    /// Returns the identity of a second claim of this name, whose `suffix` gives it another id.
    pub fn with_suffix(self, suffix: &str) -> Self {
        let mut key = ClaimKey::clone(&self.claim);
        key.name = format!("{}{SUFFIX_MARK}{suffix:.63}", key.name);
        Self::new(&self.cluster, key).moved_to(ClaimKey::clone(&self.claim))
    }

    /// Returns the name of the cluster.
    pub fn cluster(&self) -> &str {
        &self.cluster
    }

    /// Returns the key of the claim.
    pub fn claim(&self) -> &ClaimKey {
        &self.claim
    }

    /// Returns the key from which the id is derived, unless that is the claim's own.
    pub fn named_after(&self) -> Option<&ClaimKey> {
        Some(&*self.named_after).filter(|it| **it != *self.claim)
    }

    /// Returns the namespace and the name that the claim had before any move.
    pub fn original(&self) -> (&str, &str) {
        let ClaimKey {
            namespace, name, ..
        } = &*self.named_after;
        (namespace, name.split(SUFFIX_MARK).next().unwrap_or(name))
    }

    /// Returns a 16-character hash of the cluster and the claim's first key. Templates see it as
    /// `id`, and it is also the name of the claim's record.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns the same hash of the claim's present key, which is known even without its record.
    pub fn key_hash(&self) -> String {
        hash(&claim_parts(&self.cluster, &self.claim))
    }

    /// Returns the name of a stage's `Terraform` object. `stage` is `STAGE` or `STAGE/KEY`, as
    /// [`keyed`] returns it.
    pub fn stage_object(&self, stage: &str) -> String {
        let (stage, key) = split_key(stage);
        let mut parts = claim_parts(&self.cluster, &self.named_after).to_vec();
        parts.push(stage);
        parts.extend(key);
        object_name(&format!("{}-{stage}", self.original().1), &hash(&parts))
    }
}

/// Returns `STAGE`, or `STAGE/KEY` for one instance of a `forEach` stage. A key may contain
/// slashes, but a stage's name never does, so [`split_key`] can reverse this.
pub fn keyed(stage: &str, key: Option<&str>) -> String {
    key.map_or_else(|| stage.to_owned(), |key| format!("{stage}/{key}"))
}

/// Splits `STAGE` or `STAGE/KEY` into the stage's name and its `forEach` key, if it has one.
pub fn split_key(keyed: &str) -> (&str, Option<&str>) {
    match keyed.split_once('/') {
        Some((stage, key)) => (stage, Some(key)),
        None => (keyed, None),
    }
}

/// Returns whether two keyed names are instances of the same stage. Such instances never depend on
/// each other.
pub fn are_siblings(one: &str, other: &str) -> bool {
    split_key(one).0 == split_key(other).0
}

/// Returns the name of a package's `OCIRepository`. The name depends on the digest, so a package
/// that is recreated with other content gets a new source, and no running stage has its code
/// replaced.
pub fn source_object(package: &str, digest: &str) -> String {
    object_name(package, &hash(&[package, digest]))
}

fn claim_parts<'a>(cluster: &'a str, claim: &'a ClaimKey) -> [&'a str; 5] {
    [
        cluster,
        &claim.group,
        &claim.kind,
        &claim.namespace,
        &claim.name,
    ]
}

/// Returns the first 80 bits of the SHA-256 of `parts`, in lower-case base 32. Each part is
/// prefixed with its length, so that two different lists of parts never hash the same bytes.
pub fn hash(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    data_encoding::BASE32_NOPAD
        .encode(&hasher.finalize()[..HASH_BYTES])
        .to_ascii_lowercase()
}

/// Returns `READABLE-HASH`, with `readable` cut to fit and reduced to the characters of a DNS
/// label.
fn object_name(readable: &str, hash: &str) -> String {
    let readable: String = readable
        .chars()
        .map(|c| match c {
            c if c.is_ascii_alphanumeric() => c.to_ascii_lowercase(),
            _ => '-',
        })
        .take(MAX_OBJECT_NAME_LENGTH - hash.len() - 1)
        .collect();
    format!("{}-{hash}", readable.trim_end_matches('-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(cluster: &str, namespace: &str, name: &str) -> Identity {
        let key = format!("Postgres.platform.example.com/{namespace}/{name}");
        Identity::new(cluster, ClaimKey::parse(&key).unwrap())
    }

    /// These values link existing claims to their state. If this test fails, fix the code, and
    /// never update the expected values.
    #[test]
    fn names_are_frozen() {
        let orders = identity("local", "shop", "orders");
        assert_eq!(orders.id(), "ozhgk7sm2adiooqk");
        assert_eq!(
            orders.stage_object("network"),
            "orders-network-ml3ucthhfpu55mcd"
        );
        assert_eq!(
            identity("local", "shop", "orders.eu.very-long-claim-na.me")
                .stage_object("readReplica"),
            "orders-eu-very-long-claim-na-d4rimisoaeesgogp"
        );
        assert_eq!(
            orders.stage_object("readReplica"),
            "orders-readreplica-ckiibusehjgaisq3"
        );
        assert_eq!(
            orders.stage_object("sync/apps/Web"),
            "orders-sync-hkl62wkmlextamuo"
        );
        assert_eq!(
            source_object("data-1.4.0", "sha256:00"),
            "data-1-4-0-qcqx6tjfn45u4quc"
        );
    }

    #[test]
    fn a_move_keeps_every_name_and_a_suffix_changes_them() {
        let orders = identity("local", "shop", "orders");
        let moved = orders
            .clone()
            .moved_to(orders.claim().at_path("sales/db").unwrap());
        assert_eq!(moved.id(), "ozhgk7sm2adiooqk");
        assert_eq!(
            moved.stage_object("network"),
            orders.stage_object("network")
        );
        assert_eq!(moved.key_hash(), identity("local", "sales", "db").id());
        assert_eq!(moved.original(), ("shop", "orders"));

        let second = orders.clone().with_suffix("2");
        assert_eq!(second.id(), "3xyfeocspls35hmm");
        assert_eq!(
            second.stage_object("network"),
            "orders-network-flooxdyszqkbbrs6"
        );
        assert_eq!(second.original(), ("shop", "orders"));
        assert_eq!(second.claim(), orders.claim());
    }

    #[test]
    fn a_path_names_a_claim_of_the_same_scope() {
        let at =
            |namespace, path| Some(identity("c", namespace, "a").claim().at_path(path)?.path());
        assert_eq!(at("shop", "b").unwrap(), "shop/b");
        assert_eq!(at("", "b").unwrap(), "b");
        for path in ["", "/b", "x/", "x/y/z", "B", "a~2", " b"] {
            assert_eq!(at("shop", path), None, "{path}");
        }
        assert_eq!(at("", "shop/b"), None);
    }

    #[test]
    fn parts_cannot_run_together() {
        assert_ne!(
            identity("c", "a-b", "c").id(),
            identity("c", "a", "b-c").id()
        );
        assert_ne!(
            identity("c", "n", "a").stage_object("bC"),
            identity("c", "n", "a").stage_object("bc")
        );
    }

    #[test]
    fn two_clusters_share_no_state() {
        assert_ne!(
            identity("east", "shop", "orders").stage_object("db"),
            identity("west", "shop", "orders").stage_object("db")
        );
    }

    #[test]
    fn the_longest_claim_name_still_fits() {
        let name = identity("c", "n", &"a".repeat(253)).stage_object("database");
        assert_eq!(name.len(), MAX_OBJECT_NAME_LENGTH);
    }
}
