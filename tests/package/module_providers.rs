//! Tests what a package says about the provider configurations that its modules use.

use serde_json::json;

use crate::support::{Crane, User, assert_fails, package_of};

const ROOT: &str = r#"
terraform {
  required_providers {
    aws   = { source = "hashicorp/aws", configuration_aliases = [aws.replica] }
    cloud = { source = "example.com/acme/cloud" }
  }
}
provider "kubernetes" { alias = "edge" }
resource "aws_vpc" "peer" { provider = aws.peer }
resource "terraform_data" "built_in" {}
provider "cloud" {
  alias = "south"
  zone  = "south"
}
module "child" {
  source    = "./child"
  providers = { amazon = aws.west, mine.inner = cloud.south }
}
"#;

const CHILD: &str = r#"
terraform {
  required_providers {
    amazon = { source = "hashicorp/aws" }
    mine   = { source = "example.com/acme/cloud" }
    pg     = { source = "cyrilgdn/postgresql" }
  }
}
provider "amazon" {}
provider "mine" { zone = "north" }
"#;

#[test]
fn a_package_lists_each_configuration_that_a_module_uses_or_defines() {
    let (crane, user) = (Crane::start(), User::new());
    user.write("m/main.tf", ROOT);
    user.write("m/child/main.tf", CHILD);
    let package = package_of(&mut user.push("m", &crane.url("m:1")));
    assert_eq!(
        package["spec"]["moduleProviders"]["."],
        json!({
            "aws": {"source": "hashicorp/aws"},
            "aws.peer": {"source": "hashicorp/aws"},
            "aws.replica": {"source": "hashicorp/aws"},
            "aws.west": {"source": "hashicorp/aws"},
            "cloud": {"source": "example.com/acme/cloud", "configured": true},
            "cloud.south": {"source": "example.com/acme/cloud", "configured": true},
            "kubernetes": {"source": "hashicorp/kubernetes"},
            "kubernetes.edge": {"source": "hashicorp/kubernetes", "emptyBlock": true},
            "pg": {"source": "cyrilgdn/postgresql", "indirect": true},
        })
    );
}

#[test]
fn a_file_that_would_hide_a_compositions_providers_is_refused() {
    let crane = Crane::start();
    for name in [
        "claimform_providers.tf.json",
        "claimform_providers.tofu.json",
        "claimform_providers_override.tofu.json",
    ] {
        let user = User::with_module();
        user.write(&format!("module/{name}"), "{}");
        let mut push = user.push("module", &crane.url("m:1"));
        assert_fails(&mut push, 1, &[name, "rename or remove it"]);
    }
}
