//! Drafts the `providers` that a module needs, and says which credentials each one takes.

use serde_json::{Value, json};

use super::draft::Draft;
use super::yaml::Map;
use crate::api::UsedProviders;

/// The providers that work with no arguments and no credentials.
#[rustfmt::skip]
const SELF_CONTAINED: [&str; 9] = [
    "hashicorp/archive", "hashicorp/cloudinit", "hashicorp/http",
    "hashicorp/local", "hashicorp/null", "hashicorp/random", "hashicorp/template",
    "hashicorp/time", "hashicorp/tls",
];

/// Gives the draft a starting configuration for each provider that needs one, and adds a note that
/// names each provider with its credentials.
pub fn draft_providers(used: &UsedProviders, draft: &mut Draft) {
    let mut providers = Map::default();
    let mut self_contained = Vec::new();
    for (address, provider) in used {
        let source = provider.source.trim_start_matches("registry.terraform.io/");
        let is_alias = address.contains('.');
        if source == "hashicorp/external" && !is_alias {
            draft.notes.push(format!(
                "the provider `{address}` runs the module's programs while it plans; the runner's \
                 image needs their interpreters, and no claim should choose their commands"
            ));
            continue;
        }
        if SELF_CONTAINED.contains(&source) && !is_alias {
            self_contained.push(format!("`{address}`"));
            continue;
        }
        let (arguments, credentials) = starting_point(source);
        let task = if provider.configured {
            "has its own block in the module"
        } else {
            providers = providers.with(address, arguments);
            "needs your settings in `providers`"
        };
        let mut note = format!("the provider `{address}` ({source}) {task}");
        if !is_alias {
            note = format!(
                "{note}; unless its arguments hold credentials, give the runner {credentials}"
            );
        }
        draft.notes.push(note);
    }
    if !self_contained.is_empty() {
        draft.notes.push(format!(
            "these providers need no settings or credentials: {}",
            self_contained.join(", ")
        ));
    }
    draft.providers = providers;
}

/// Returns example arguments for the provider, and the credentials that it looks for.
fn starting_point(source: &str) -> (Value, &'static str) {
    const AZURE: &str =
        "a workload identity, or ARM_CLIENT_ID, ARM_CLIENT_SECRET and ARM_TENANT_ID";
    match source {
        "hashicorp/aws" | "hashicorp/awscc" => (
            json!({"region": "us-east-1"}),
            "an IAM role, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        ),
        "hashicorp/google" | "hashicorp/google-beta" => (
            json!({"project": "example", "region": "us-central1"}),
            "a workload identity, or GOOGLE_CREDENTIALS",
        ),
        "hashicorp/azurerm" => (
            json!({"features": {}, "subscription_id": "00000000-0000-0000-0000-000000000000"}),
            AZURE,
        ),
        "hashicorp/azuread" | "azure/azapi" => (json!({}), AZURE),
        "hashicorp/kubernetes" | "hashicorp/helm" => (
            json!({}),
            "RBAC for its service account, or KUBE_HOST and KUBE_TOKEN for another cluster",
        ),
        "hashicorp/vault" => (
            json!({"address": "https://vault.example.com"}),
            "VAULT_TOKEN",
        ),
        "cyrilgdn/postgresql" => (
            json!({"host": "postgres.example.com"}),
            "PGUSER and PGPASSWORD",
        ),
        "cloudflare/cloudflare" => (json!({}), "CLOUDFLARE_API_TOKEN"),
        "integrations/github" => (json!({"owner": "example"}), "GITHUB_TOKEN"),
        _ => (json!({}), "whatever the provider's documentation asks for"),
    }
}
