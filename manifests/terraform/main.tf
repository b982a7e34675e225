# A pool, which apply waits for. See docs/gitops.md.
terraform {
  required_providers {
    kubernetes = {
      source  = "hashicorp/kubernetes"
      version = "~> 3.1"
    }
  }
}

provider "kubernetes" {
  config_path = var.kubeconfig
}

locals {
  spec = {
    clusterName = var.cluster
    replicas    = var.replicas
    version     = var.node_version
    platform    = var.platform
  }
}

resource "kubernetes_manifest" "pool" {
  manifest = {
    apiVersion = "winpool.io/v1alpha1"
    kind       = "WindowsNodePool"
    metadata = {
      name      = var.name
      namespace = var.namespace
    }
    spec = local.spec
  }

  field_manager {
    force_conflicts = var.overwrite
  }

  # Just after an edit Ready is still True, so the count and the version are awaited too.
  wait {
    fields = merge(
      {
        "status.conditions[0].type"   = "^Ready$"
        "status.conditions[0].status" = "^True$"
        "status.replicas"             = "^${var.replicas}$"
      },
      var.replicas > 0 ? { "status.version" = "^\\Q${var.node_version}\\E$" } : {},
    )
  }

  timeouts {
    create = var.timeout
    update = var.timeout
    delete = var.timeout
  }
}
