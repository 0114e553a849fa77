# Makes a state that is too large for a Secret, however it is compressed.
terraform {
  required_providers {
    random = { source = "hashicorp/random" }
  }
}

resource "random_bytes" "ballast" {
  length = 700000
}
