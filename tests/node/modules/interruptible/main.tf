# Makes one resource in a test's imitation of a cloud, and then waits until that lets it finish.
variable "port" {
  type = number
}

locals {
  ask = "exec 3<> /dev/tcp/127.0.0.1/${var.port} && echo \"$REQUEST\" >&3 && read -r <&3"
}

resource "terraform_data" "server" {
  provisioner "local-exec" {
    interpreter = ["bash", "-c"]
    command     = local.ask
    environment = { REQUEST = "create" }
  }
}

resource "terraform_data" "slow" {
  depends_on = [terraform_data.server]

  provisioner "local-exec" {
    interpreter = ["bash", "-c"]
    command     = local.ask
    environment = { REQUEST = "wait" }
  }
}
