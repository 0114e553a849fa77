# Writes another file in each plan. The file is too large to travel with the plan.
terraform {
  required_providers {
    local = { source = "hashicorp/local" }
  }
}

data "local_command" "build" {
  command   = "sh"
  arguments = ["-c", "head -c 1000000 /dev/urandom > code.zip"]
}

resource "terraform_data" "upload" {}
