# The cluster's name, such as prod. You must set it. It goes into the name of every Terraform state,
# so it can never change, and clusters that share a state backend need different names.
clusterName: ""

# The API groups in which Compositions may create claim kinds, such as platform.example.com. The
# controller can read and write every kind in these groups, so use them only for claims.
claimGroups: []
# The API groups of other teams' existing CRDs that Compositions may serve. See docs/binding.md.
boundGroups: []

# The engines that run modules: tofu-controller, terraform-operator, or both. The first is used by
# Compositions that name none. The controller gets rights only to these. See docs/engines.md.
engines: [tofu-controller]
# The image of terraform-operator's task pods, with a tag. It holds OpenTofu and claimform.
taskImage: ""

# Default fields of Terraform.spec for every Composition, such as {interval: 30m}. A Composition can
# override them. Strings may contain claimform's templates, which Helm does not evaluate.
terraformDefaults: {}

# claimform's image. `make publish` pushes it, with a copy of this chart that names it by digest.
# An image under localhost/ is in no registry, and works only if you load it onto the nodes yourself.
image:
  repository: localhost/claimform
  # If this is empty, the chart's appVersion is used.
  tag: ""
  # If you set a digest, it selects the image, and the tag is only informational.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The runner namespace. Modules run there, and it holds their state and credentials. Uninstalling
# the chart keeps the namespace and everything in it.
runner:
  namespace: claimform-runners
  # Set this to false if something else creates the namespace.
  createNamespace: true
  # Set this to false if you have made the headless Service tf-runner there yourself.
  createService: true
  # terraform-operator's pods do not meet the level restricted, so set baseline where they run.
  namespaceLabels:
    pod-security.kubernetes.io/enforce: restricted
  # These two are set on the service account tf-runner, which modules run as. Use annotations to
  # give it a cloud's workload identity, for example.
  serviceAccountAnnotations: {}
  imagePullSecrets: []
  # Previews of these stages run in a second namespace, on copies of their states. Give it read-only
  # credentials under the same names. docs/previews.md explains this.
  previews: {}
    # The default is the value of createNamespace.
    # enabled: true
    # The default is the runner namespace's name, followed by -previews.
    # namespace: claimform-runners-previews
    # serviceAccountAnnotations: {}
# More runner namespaces, which a Composition can choose with runnerNamespace. Each entry has the
# same fields as `runner`, and inherits only namespaceLabels from it.
extraRunners: []

# An init container copies claimform's binary into each runner pod, in front of OpenTofu, so runner
# pods must be able to pull the image above. docs/runners.md says what is lost without it.
wrapper:
  enabled: true

# How many plans all previews together make at a time. Keep it below tofu-controller's concurrency,
# so that live claims always have a worker.
maxPreviewPlans: 2

# How many drift checks run at a time. Keep it at about two thirds of tofu-controller's concurrency,
# so that an edit finds a free worker.
maxDriftChecks: 16

# With the default backend, every run downloads every state in its namespace that has the label
# tfstate=true. This gives new states tfstate=claimform instead. Turn it on before you have a few
# hundred stages, but first make sure that no backup selects states by the old value.
unlistedStates: false

# Where to report a plan that waits, a failure and drift. See docs/notifications.md.
notifications:
  # For example, http://notification-controller.flux-system.svc.cluster.local./
  fluxEventsUrl: ""
  # The name of a Secret in the release's namespace, whose key `url` holds a webhook's URL.
  webhookSecret: ""

# A NetworkPolicy lets only these pods connect to runner pods. If they do not match
# tofu-controller's pods, no run can start.
tofuController:
  namespace: flux-system
  # If this is empty, the policy uses {app.kubernetes.io/name: tofu-controller}, which
  # tofu-controller's Helm chart sets.
  podLabels: {}

# One replica is the leader, and the others are standbys.
replicas: 1
# A standby takes over after the leader has not renewed its Lease for this many seconds.
leaseSeconds: 15
log:
  # The format is text or json.
  format: json
  # The level is a RUST_LOG filter.
  level: warn,claimform=info
# The address that serves /healthz, /readyz and /metrics. In an IPv6-only cluster, set the host
# to "[::]".
listen:
  host: 0.0.0.0
  port: 8080

# The controller takes about 40 MiB with 1,000 Ready claims, and 100 MiB with 10,000. The limit leaves room for large plans.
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
# A ServiceMonitor needs the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
