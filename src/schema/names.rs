//! Checks the names of a claim kind.

use kube::core::{ApiResource, GroupVersionKind};

use super::findings::Findings;
use super::syntax::{is_dns_subdomain, is_resource_name};
use crate::api::{self, ClaimApi, ClaimScope};
use crate::base::fault::FieldPath;

/// The longest name of a kind. The name of its list, `<kind>List`, must fit in 63 characters.
const MAX_KIND_LENGTH: usize = 59;
const NAME_SYNTAX: &str =
    "use at most 63 lower-case letters, digits and hyphens, starting with a letter";

/// The names under which the API server serves a claim kind.
#[derive(Debug)]
#[expect(
    clippy::struct_field_names,
    reason = "a CRD calls the field `shortNames`"
)]
pub struct Names {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub plural: String,
    pub short_names: Vec<String>,
    pub scope: ClaimScope,
}

impl Names {
    /// Returns the names that `api` gives, and adds a fault to `findings` for each invalid one. The
    /// plural defaults to the English plural of the kind.
    pub fn check(api: &ClaimApi, findings: &mut Findings) -> Self {
        let at = |field| FieldPath::dotted("spec.claim").key(field);
        let (group, version) = api.api_version.split_once('/').unwrap_or_default();
        let kind = &api.kind;
        let plural = api.plural.clone().unwrap_or_else(|| {
            ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)).plural
        });

        if !is_dns_subdomain(group) || !group.contains('.') || !is_resource_name(version) {
            findings.refuse(
                &at("apiVersion"),
                format!("`{}` is not a dotted group and a version", api.api_version),
                "write it in lower case, like `platform.example.com/v1alpha1`",
            );
        } else if is_reserved(group) {
            findings.refuse(
                &at("apiVersion"),
                format!("the group `{group}` is reserved"),
                "use a domain of your own, like `platform.example.com`",
            );
        } else if is_resource_name(&plural) && !is_dns_subdomain(&format!("{plural}.{group}")) {
            findings.refuse(
                &at("apiVersion"),
                "the plural and the group make a CRD name of over 253 characters",
                "shorten the group",
            );
        }
        if !is_kind(kind) {
            findings.refuse(
                &at("kind"),
                format!("`{kind}` is not a kind"),
                format!(
                    "use at most {MAX_KIND_LENGTH} letters, digits and hyphens, starting with a letter"
                ),
            );
        }
        if api.plural.is_some() && !is_resource_name(&plural) {
            let cause = format!("`{plural}` is not a resource name");
            findings.refuse(&at("plural"), cause, NAME_SYNTAX);
        }
        for (index, name) in api.short_names.iter().enumerate() {
            if !is_resource_name(name) {
                let cause = format!("`{name}` is not a resource name");
                findings.refuse(&at("shortNames").index(index), cause, NAME_SYNTAX);
            }
        }
        Self {
            group: group.to_owned(),
            version: version.to_owned(),
            kind: kind.clone(),
            plural,
            short_names: api.short_names.clone(),
            scope: api.scope.unwrap_or_default(),
        }
    }
}

/// Returns whether `group` belongs to Kubernetes or to claimform.
fn is_reserved(group: &str) -> bool {
    let is_within = |domain| group == domain || group.ends_with(&format!(".{domain}"));
    group == api::GROUP || is_within("k8s.io") || is_within("kubernetes.io")
}

/// Returns whether the API server accepts `kind`. We are no stricter than it is, so that a kind
/// that is migrated from a Crossplane XRD can keep its name.
fn is_kind(kind: &str) -> bool {
    kind.len() <= MAX_KIND_LENGTH && is_resource_name(&kind.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use crate::schema::testing::{assert_faults, compiled, refused};

    #[test]
    fn the_plural_defaults_to_english() {
        for (kind, plural) in [
            ("Postgres", "postgreses"),
            ("Policy", "policies"),
            ("Gateway", "gateways"),
        ] {
            let schema = compiled(&format!("{{kind: {kind}, schema: {{}}}}"));
            assert_eq!(schema.crd_name(), format!("{plural}.example.com"));
        }
    }

    #[test]
    fn every_bad_name_is_reported_at_once() {
        assert_faults(
            &refused("{apiVersion: apps/v1, kind: d_b, plural: Dbs, shortNames: [d, 1d]}"),
            &[
                "spec.claim: the claim has no schema",
                "spec.claim.apiVersion: `apps/v1` is not a dotted group",
                "spec.claim.kind: `d_b` is not a kind",
                "spec.claim.plural: `Dbs`",
                "spec.claim.shortNames[1]: `1d`",
            ],
        );
    }

    #[test]
    fn reserved_groups_are_refused() {
        for group in ["claimform.dev", "k8s.io", "a.kubernetes.io"] {
            let faults = refused(&format!("{{apiVersion: {group}/v1, schema: {{}}}}"));
            assert_faults(&faults, &["is reserved"]);
        }
        let schema = compiled("{apiVersion: a.x-k8s.io/v2, schema: {}}");
        assert_eq!(schema.version(), "v2");
    }
}
