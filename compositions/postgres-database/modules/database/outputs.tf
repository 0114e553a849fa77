output "host" {
  description = "Host of the server."
  value       = var.host
}

output "port" {
  description = "Port of the server."
  value       = var.port
}

output "database" {
  description = "Name of the database."
  value       = postgresql_database.this.name
}

output "username" {
  description = "The role that owns the database."
  value       = postgresql_role.owner.name
}

output "password" {
  description = "That role's password."
  value       = random_password.owner.result
  sensitive   = true
}
