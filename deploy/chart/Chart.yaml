apiVersion: v2
name: claimform
description: Typed Kubernetes claim APIs over vetted OpenTofu modules, run by tofu-controller or terraform-operator
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [opentofu, terraform, flux]
