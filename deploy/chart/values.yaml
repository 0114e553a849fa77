# Required. It goes into the name of every Terraform state, so it can never change, and no two
# clusters that share a state backend may have the same one.
clusterName: ""

# The API groups in which Compositions may make claim kinds, such as platform.example.com. The
# controller may read and write every kind in them, so keep them for claims.
claimGroups: []
# The API groups of other teams' CRDs that Compositions are bound to.
boundGroups: []

# Fields of Terraform.spec that lie under every Composition's. Strings are claimform's templates,
# and Helm leaves them alone.
terraformDefaults: {}

# No image is published: build the Dockerfile, push it, and name it here. The default is found only
# on a node that has been given the image, and is never asked of a public registry.
image:
  repository: localhost/claimform
  # Default: the chart's appVersion.
  tag: ""
  # With a digest, the tag is only a label.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Where modules run, and where their state and credentials live. Uninstalling keeps all of it.
runner:
  namespace: claimform-runners
  # False for a namespace that something else makes.
  createNamespace: true
  namespaceLabels:
    pod-security.kubernetes.io/enforce: restricted
  # For the account tf-runner, as for a cloud's workload identity.
  serviceAccountAnnotations: {}
  imagePullSecrets: []
# Further runner namespaces, for a Composition's runnerNamespace. Each has the fields of `runner`,
# and takes only namespaceLabels from it.
extraRunners: []

# The only pods that may connect to runner pods. If these miss tofu-controller's, nothing runs.
tofuController:
  namespace: flux-system
  # Default: {app.kubernetes.io/name: tofu-controller}, which its Helm chart sets.
  podLabels: {}

# One replica leads, and the others stand by.
replicas: 1
# How long a standby waits for a leader that has gone silent.
leaseSeconds: 15
log:
  # text or json
  format: json
  # A RUST_LOG filter.
  level: warn,claimform=info
# Serves /healthz, /readyz and /metrics. In a cluster with only IPv6, the host is "[::]".
listen:
  host: 0.0.0.0
  port: 8080

resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []

podDisruptionBudget:
  enabled: false
# Needs the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
