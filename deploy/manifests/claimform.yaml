---
# Source: claimform/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  name: modulepackages.claimform.dev
spec:
  group: claimform.dev
  names:
    categories:
    - claimform
    kind: ModulePackage
    plural: modulepackages
    singular: modulepackage
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .spec.digest
      name: Digest
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Vetted Terraform modules in one OCI artifact, pinned by digest.
        properties:
          spec:
            description: |-
              Pins an OCI artifact of Terraform modules by digest, and records each module's variables and
              outputs. `claimform package push` prints this object.
            properties:
              certSecretRef:
                description: >-
                  Names a Secret in the runner namespace that has the registry's CA or a client
                  certificate.
                nullable: true
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - name
                type: object
              deprecated:
                description: |-
                  Marks the package as deprecated. Compositions and claims that use it show the message in the
                  condition `PackageDeprecated`, and keep working.
                nullable: true
                properties:
                  message:
                    description: Says why the package should not be used, and what to use instead.
                    type: string
                required:
                - message
                type: object
              digest:
                description: The digest of the artifact's manifest. It is immutable.
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
                x-kubernetes-validations:
                - message: the digest is immutable; make another ModulePackage
                  rule: self == oldSelf
              insecure:
                description: Lets Flux reach the registry over plain HTTP.
                type: boolean
              moduleProviders:
                additionalProperties:
                  additionalProperties:
                    description: One provider configuration that a module uses.
                    properties:
                      configured:
                        description: >-
                          True if the module, or one that it calls, sets its arguments in a `provider`
                          block.
                        type: boolean
                      emptyBlock:
                        description: True if the module has a `provider` block for it that sets nothing.
                        type: boolean
                      indirect:
                        description: True if the module uses the provider only through the modules that it calls.
                        type: boolean
                      source:
                        description: The provider's source address, such as `hashicorp/aws`.
                        type: string
                    required:
                    - source
                    type: object
                  type: object
                description: |-
                  The provider configurations that each module uses, by the module's directory. A
                  Composition's `providers` are checked against them, unless the module is not listed here.
                type: object
              modules:
                additionalProperties:
                  description: The variables and outputs of one module.
                  properties:
                    outputs:
                      additionalProperties:
                        description: One output of a module.
                        properties:
                          description:
                            description: The output's description, from the module.
                            nullable: true
                            type: string
                          sensitive:
                            description: True if the output is sensitive. Its value is then passed only in Secrets.
                            type: boolean
                        type: object
                      description: The module's outputs, by name.
                      type: object
                    variables:
                      additionalProperties:
                        description: One input variable of a module.
                        properties:
                          default:
                            description: |-
                              The variable's default, as JSON text. It is omitted if it is null, sensitive or not a
                              literal.
                            nullable: true
                            type: string
                          description:
                            description: The variable's description, from the module.
                            nullable: true
                            type: string
                          required:
                            description: True if the variable has no default, so that a stage must set it.
                            type: boolean
                          sensitive:
                            description: >-
                              True if the variable is sensitive or ephemeral. Its value is then passed only
                              in Secrets.
                            type: boolean
                          type:
                            description: The variable's type in HCL syntax. It defaults to `any`.
                            nullable: true
                            type: string
                        type: object
                      description: The module's variables, by name.
                      type: object
                  type: object
                description: |-
                  The modules that a Composition may run, by directory, where `.` is the root. This field is
                  immutable.
                type: object
                x-kubernetes-validations:
                - message: the modules are immutable; make another ModulePackage
                  rule: self == oldSelf
              provider:
                description: Selects the cloud identity that Flux logs in to the registry with.
                enum:
                - generic
                - aws
                - azure
                - gcp
                - null
                nullable: true
                type: string
              providers:
                additionalProperties:
                  items:
                    type: string
                  type: array
                description: |-
                  The providers that are bundled in the artifact, by address, each with its versions. If there
                  are any, stages install providers only from the artifact. This field is immutable.
                type: object
                x-kubernetes-validations:
                - message: the providers are immutable; make another ModulePackage
                  rule: self == oldSelf
              proxySecretRef:
                description: >-
                  Names a Secret in the runner namespace that has the proxy settings for the
                  registry.
                nullable: true
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - name
                type: object
              revoked:
                description: |-
                  Marks the package as revoked. Stages that use it are suspended, and their claims stall until
                  the Composition names another package. Nothing is destroyed.
                nullable: true
                properties:
                  message:
                    description: Says why the package should not be used, and what to use instead.
                    type: string
                required:
                - message
                type: object
              secretRef:
                description: >-
                  Names a Secret in the runner namespace that has a Docker config for the
                  registry.
                nullable: true
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - name
                type: object
              serviceAccountName:
                description: >-
                  Names a service account in the runner namespace, whose image pull Secrets Flux
                  uses.
                nullable: true
                type: string
              url:
                description: |-
                  The repository, as `oci://HOST/PATH` without a tag or digest. You can change it to point to
                  a mirror.
                pattern: ^oci://[^/@\s]+/[^:@\s]+$
                type: string
              varFiles:
                additionalProperties:
                  items:
                    type: string
                  type: array
                description: |-
                  The `.tfvars` files in the artifact, by path from its root, each with the variables that it
                  sets. A stage's `varFiles` must be in this list, but are not checked if the list is empty.
                  This field is immutable.
                type: object
                x-kubernetes-validations:
                - message: varFiles is immutable; make another ModulePackage
                  rule: self == oldSelf
              verify:
                description: >-
                  Tells Flux how to verify the artifact's signature, as in
                  `OCIRepository.spec.verify`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - digest
            - modules
            - url
            type: object
            x-kubernetes-validations:
            - message: varFiles is immutable; make another ModulePackage
              rule: has(self.varFiles) == has(oldSelf.varFiles)
            - message: the providers are immutable; make another ModulePackage
              rule: has(self.providers) == has(oldSelf.providers)
        required:
        - spec
        title: ModulePackage
        type: object
    served: true
    storage: true
---
# Source: claimform/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  name: compositions.claimform.dev
spec:
  group: claimform.dev
  names:
    categories:
    - claimform
    kind: Composition
    plural: compositions
    singular: composition
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.claim.kind
      name: Kind
      type: string
    - jsonPath: .spec.claim.apiVersion
      name: API
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Status
      type: string
    - jsonPath: .status.claims.total
      name: Claims
      type: integer
    - jsonPath: .status.claims.updated
      name: Updated
      type: integer
    - jsonPath: .status.claims.ready
      name: Ready
      type: integer
    - jsonPath: .status.claims.failed
      name: Failed
      type: integer
    - jsonPath: .status.claims.waiting
      name: Waiting
      type: integer
    - jsonPath: .status.conditions[?(@.type=="RolledOut")].reason
      name: Rollout
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A claim API, and how each claim maps to Terraform modules.
        properties:
          spec:
            description: >-
              Defines a kind of claim, and says which Terraform modules run for each claim of
              that kind.
            properties:
              autoApprove:
                description: |-
                  A CEL condition that decides which plans apply without approval. The default is
                  `plan.destroy == 0 && plan.forget == 0`, under which a plan that imports also waits.
                minLength: 1
                x-kubernetes-preserve-unknown-fields: true
              claim:
                description: |-
                  The API version, kind and schema of the claims, which are the objects that application teams
                  create.
                properties:
                  apiVersion:
                    description: The claims' `GROUP/VERSION`. The group is immutable.
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: the group is immutable; make another Composition
                      rule: self.split('/')[0] == oldSelf.split('/')[0]
                  columns:
                    description: Additional columns that `kubectl get` shows for the claims.
                    items:
                      description: A column that `kubectl get` shows for the claims.
                      properties:
                        description:
                          description: A description of the column.
                          nullable: true
                          type: string
                        jsonPath:
                          description: The JSONPath of the field to show, as kubectl writes it, such as `.status.host`.
                          type: string
                        name:
                          description: The column's heading.
                          type: string
                        priority:
                          description: If this is above 0, kubectl shows the column only with `-o wide`.
                          format: int32
                          nullable: true
                          type: integer
                        type:
                          description: "The type of the value: `string`, `integer`, `number`, `boolean` or `date`."
                          type: string
                      required:
                      - jsonPath
                      - name
                      - type
                      type: object
                    type: array
                  conditionType:
                    description: |-
                      For a kind that already exists, this names the one condition that claimform writes in each
                      object's status.
                    nullable: true
                    type: string
                  deprecated:
                    description: >-
                      Marks the kind as deprecated. The API server sends this warning to everyone who
                      uses it.
                    nullable: true
                    type: string
                  description:
                    description: The description of the kind that `kubectl explain` shows.
                    nullable: true
                    type: string
                  kind:
                    description: The claims' kind. It is immutable.
                    type: string
                    x-kubernetes-validations:
                    - message: the kind is immutable; make another Composition
                      rule: self == oldSelf
                  openAPIV3Schema:
                    description: The schema of the claim's `spec` in OpenAPI v3. Use it instead of `schema`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  plural:
                    description: >-
                      The plural name of the resource. It defaults to the plural of the kind, in
                      lower case.
                    nullable: true
                    type: string
                  rules:
                    description: CEL validation rules for the claim's `spec`. The API server enforces them.
                    items:
                      description: A CEL validation rule for a claim's `spec`.
                      properties:
                        fieldPath:
                          description: >-
                            The field that the error is reported for, as a path from `spec` such as
                            `.sizeGB`.
                          nullable: true
                          type: string
                        message:
                          description: The message that the claim's author sees when the rule is false.
                          nullable: true
                          type: string
                        messageExpression:
                          description: A CEL expression that returns the message.
                          nullable: true
                          type: string
                        rule:
                          description: |-
                            A CEL condition that must be true. `self` is the claim's `spec`, and on an update `oldSelf`
                            is its previous value.
                          minLength: 1
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - rule
                      type: object
                    type: array
                  schema:
                    description: |-
                      The schema of the claim's `spec` in SimpleSchema shorthand, where each field is
                      `TYPE | marker=value …`. Without this or `openAPIV3Schema`, the Composition refers to a kind
                      that already exists.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  scope:
                    description: "`Namespaced`, which is the default, or `Cluster`. It is immutable."
                    enum:
                    - Namespaced
                    - Cluster
                    - null
                    nullable: true
                    type: string
                  shortNames:
                    description: Short names that kubectl accepts for the kind.
                    items:
                      type: string
                    type: array
                  types:
                    description: Named types that `schema` can refer to.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - apiVersion
                - kind
                type: object
                x-kubernetes-validations:
                - message: the scope is immutable; make another Composition, with another kind
                  rule: >-
                    (has(self.scope) && self.scope == 'Cluster') == (has(oldSelf.scope) &&
                    oldSelf.scope == 'Cluster')
              connectionSecret:
                description: A Secret to write in the claim's namespace when every stage is Ready.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: The Secret's annotations. Each value is a template.
                    type: object
                  data:
                    description: |-
                      The Secret's data. Each value is a template that may read sensitive values, and its result
                      is stored as text. An absent or null value is omitted.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  labels:
                    additionalProperties:
                      type: string
                    description: The Secret's labels. Each value is a template.
                    type: object
                  name:
                    description: A template for the Secret's name. It defaults to `<claim>-<kind in lower case>`.
                    nullable: true
                    type: string
                  namespace:
                    description: >-
                      A template for the Secret's namespace. A cluster-scoped kind needs it, and no
                      other has it.
                    nullable: true
                    type: string
                  type:
                    description: A template for the Secret's type. It defaults to `Opaque`.
                    nullable: true
                    type: string
                required:
                - data
                type: object
              deletionPolicy:
                description: |-
                  Says what happens to the infrastructure when a claim is deleted or a stage is removed. It is
                  `Destroy`, `Approve`, `Retain`, or a template that returns one of them. Under `Approve`, a
                  person must approve the plan of the destroy.
                type: string
              deny:
                description: >-
                  Rules that refuse a plan outright, so that nobody can approve it. They hold for
                  every stage.
                items:
                  description: A rule that refuses the plans that it matches.
                  properties:
                    message:
                      description: What the claim's author is told.
                      maxLength: 250
                      minLength: 1
                      type: string
                    when:
                      description: |-
                        A CEL condition over the same names as `autoApprove`. The plan is refused if it is true, or
                        cannot be evaluated.
                      minLength: 1
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - message
                  - when
                  type: object
                type: array
              engine:
                description: |-
                  The engine that runs the stages. It defaults to the first of the controller's `--engines`.
                  Changing it stalls each claim until the platform team accepts the move.
                enum:
                - tofu-controller
                - terraform-operator
                - null
                nullable: true
                type: string
              locals:
                description: |-
                  Values that several templates share, and read as `locals.NAME`. They may contain templates
                  at any depth.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              match:
                description: |-
                  A CEL condition over `claim` and its namespace `ns` that selects the claims that this
                  Composition handles. By default it handles those that no other Composition of the kind
                  matches. A claim never changes its Composition.
                minLength: 1
                x-kubernetes-preserve-unknown-fields: true
              package:
                description: The name of the ModulePackage for stages that do not name their own.
                nullable: true
                type: string
              providers:
                description: |-
                  Provider configurations for modules that have no `provider` block. Each key is `NAME` or
                  `NAME.ALIAS`, and each value has that block's arguments and nested blocks, which may contain
                  templates. A stage gets the providers that its module uses.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              reads:
                additionalProperties:
                  description: A Kubernetes object that templates may read.
                  properties:
                    apiVersion:
                      description: The object's API version, which is `v1` for a ConfigMap or Secret.
                      type: string
                    kind:
                      description: |-
                        The object's kind: `ConfigMap`, `Secret` or a claim kind. A ConfigMap or Secret must have
                        the label `claimform.dev/readable: "true"`. A claim can be read once it is Ready.
                      type: string
                    name:
                      description: A template for the object's name.
                      type: string
                    namespace:
                      description: >-
                        The object's namespace. It cannot be a template, and defaults to the claim's
                        namespace.
                      nullable: true
                      type: string
                    optional:
                      description: |-
                        If this is true and the object does not exist, its value is absent and no stage waits for
                        it.
                      type: boolean
                    scope:
                      description: Set this to `Cluster` to read a cluster-scoped claim.
                      enum:
                      - Namespaced
                      - Cluster
                      - null
                      nullable: true
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  type: object
                description: |-
                  Other Kubernetes objects that templates may read, as `reads.NAME`. A claim is rendered again
                  whenever one of them changes.
                type: object
              requiredApprovals:
                description: How many different users must approve a plan that waits. The default is 1.
                format: int32
                maximum: 5.0
                minimum: 1.0
                nullable: true
                type: integer
              rollout:
                description: |-
                  Controls how existing claims move to a new revision. A change to any field other than
                  `claim`, `match` and `rollout` creates a revision.
                nullable: true
                properties:
                  maxFailures:
                    description: |-
                      When this many claims have failed on a revision, no more claims move to it. The default is
                      1.
                    format: int32
                    nullable: true
                    type: integer
                  maxInFlight:
                    description: |-
                      How many claims move to a new revision at the same time. It is a number, or a percentage
                      such as `25%`, and defaults to 10.
                    nullable: true
                    x-kubernetes-int-or-string: true
                  pins:
                    description: |-
                      Rules that keep some claims on a chosen revision. The first pin that matches a claim
                      applies. A claim that matches none moves to the newest revision.
                    items:
                      description: A rule that keeps the claims that it matches on one revision.
                      properties:
                        revision:
                          description: |-
                            The name of the CompositionRevision that those claims use. It must belong to this
                            Composition.
                          type: string
                        when:
                          description: >-
                            A CEL condition over `claim` and its namespace `ns` that selects the claims to
                            pin.
                          minLength: 1
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - revision
                      - when
                      type: object
                    type: array
                type: object
              runnerNamespace:
                description: |-
                  A template for the namespace that holds the Terraform objects, their inputs and their
                  credentials. It defaults to the controller's `--runner-namespace`.
                nullable: true
                type: string
              stages:
                description: |-
                  The modules to run. For each claim, a stage becomes one Terraform object with its own state.
                  A stage waits for the stages whose outputs it reads.
                items:
                  description: >-
                    A stage runs one module. For each claim, it becomes one Terraform object with
                    its own state.
                  properties:
                    autoApprove:
                      description: Replaces the Composition's `autoApprove` for this stage.
                      minLength: 1
                      x-kubernetes-preserve-unknown-fields: true
                    deletionPolicy:
                      description: Replaces the Composition's `deletionPolicy` for this stage.
                      nullable: true
                      type: string
                    dependsOn:
                      description: >-
                        The names of more stages to wait for, besides those whose outputs this stage
                        reads.
                      items:
                        type: string
                      type: array
                    files:
                      additionalProperties:
                        type: string
                      description: |-
                        Text files to write into the module's directory. Each key is a path, and each value is a
                        template for the file's content.
                      type: object
                    forEach:
                      description: |-
                        Runs the module once for each item of a list or map. Each item gets its own Terraform object
                        and state.
                      nullable: true
                      properties:
                        items:
                          description: A list, a map, or a template that returns one of them.
                          x-kubernetes-preserve-unknown-fields: true
                        key:
                          description: |-
                            A template over `item` that returns a unique key, which is part of the state's name. It
                            defaults to the item itself in a list, and to the item's key in a map.
                          nullable: true
                          type: string
                      required:
                      - items
                      type: object
                    module:
                      description: The module's directory in the package. It defaults to `.`, the package's root.
                      nullable: true
                      type: string
                    name:
                      description: |-
                        The stage's name, which is part of the state's name. It has up to 63 letters and digits, and
                        starts with a lower-case letter.
                      type: string
                    observeOnly:
                      description: |-
                        If this is true, the stage plans and reads the outputs of a state that someone else manages.
                        It never applies or destroys.
                      type: boolean
                    package:
                      description: |-
                        The name of the ModulePackage that has the module. It defaults to the Composition's
                        `package`.
                      nullable: true
                      type: string
                    providers:
                      description: |-
                        Provider configurations for this stage's module. They are merged over the Composition's
                        `providers`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    renamedFrom:
                      description: The original name of a renamed stage. Set it so that the stage keeps its state.
                      nullable: true
                      type: string
                    terraform:
                      description: |-
                        Fields to set in the `spec` of this stage's Terraform object. They are merged over the
                        Composition's `terraform`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    varFiles:
                      description: |-
                        The `.tfvars` files to load, as templates for paths from the package's root. A later file
                        overrides an earlier one, and `vars` overrides them all.
                      items:
                        type: string
                      type: array
                    vars:
                      description: Values for the module's variables. They may contain templates at any depth.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    when:
                      description: |-
                        A CEL condition. If it is false, the stage is skipped. A skipped stage that has run before
                        is removed according to its deletion policy.
                      minLength: 1
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                type: array
              status:
                description: |-
                  The fields to publish in the claim's status, which may be nested. A string that starts with
                  `$` is a JSONPath, and any other string is a template.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              terraform:
                description: |-
                  Fields to set in the `spec` of every stage's Terraform object. Values may contain templates
                  at any depth.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - claim
            - deletionPolicy
            - stages
            type: object
          status:
            default:
              observedGeneration: -1
            description: >-
              Says whether the controller handles the Composition's claims, and how far the
              rollout has come.
            nullable: true
            properties:
              claims:
                description: >-
                  The counts of the Composition's claims. Only claims that have a ClaimRecord are
                  counted.
                nullable: true
                properties:
                  failed:
                    description: The number of claims that are failing or stalled, on any revision.
                    format: int32
                    type: integer
                  ready:
                    description: The number of claims that are Ready, on any revision.
                    format: int32
                    type: integer
                  total:
                    description: The number of claims.
                    format: int32
                    type: integer
                  updated:
                    description: |-
                      The number of claims that are on their pinned revision, or on the newest if they have no
                      pin.
                    format: int32
                    type: integer
                  waiting:
                    description: The number of claims that have a plan waiting for approval.
                    format: int32
                    nullable: true
                    type: integer
                required:
                - failed
                - ready
                - total
                - updated
                type: object
              conditions:
                description: |-
                  `Ready` is true while the controller handles the claims. `Stalled` is true when a person
                  must act. `RolledOut` is true once every claim has finished moving to its revision.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              faults:
                description: The errors that stop the controller from acting on the Composition.
                items:
                  description: One error in a Composition.
                  properties:
                    field:
                      description: The path of the field that has the error.
                      type: string
                    message:
                      description: What is wrong, and how to fix it.
                      type: string
                  required:
                  - field
                  - message
                  type: object
                type: array
              observedGeneration:
                default: 0
                description: The generation of the Composition that this status describes.
                format: int64
                type: integer
              revision:
                description: The name of the newest CompositionRevision.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Composition
        type: object
        x-kubernetes-validations:
        - message: a Composition's name has at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: claimform/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  name: compositionrevisions.claimform.dev
spec:
  group: claimform.dev
  names:
    categories:
    - claimform
    kind: CompositionRevision
    plural: compositionrevisions
    singular: compositionrevision
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.composition
      name: Composition
      type: string
    - jsonPath: .spec.content.package
      name: Package
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One version of a Composition, named after its content. Only the controller
          writes it.
        properties:
          spec:
            description: >-
              An immutable copy of one version of a Composition. Claims are rendered from
              revisions.
            properties:
              claim:
                description: |-
                  The Composition's `claim` when the revision was created. It is used only if `content` is not
                  valid with the current `claim`.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              composition:
                description: The name of the Composition that this is a revision of.
                type: string
              content:
                description: |-
                  The Composition's `spec` without `claim`, `match` and `rollout`. The revision's name ends in
                  a hash of this content.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - claim
            - composition
            - content
            type: object
        required:
        - spec
        title: CompositionRevision
        type: object
        x-kubernetes-validations:
        - message: a revision is immutable; edit its Composition
          rule: self.spec == oldSelf.spec
    served: true
    storage: true
---
# Source: claimform/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  name: planapprovals.claimform.dev
spec:
  group: claimform.dev
  names:
    categories:
    - claimform
    kind: PlanApproval
    plural: planapprovals
    singular: planapproval
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.claimRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.claimRef.name
      name: Claim
      type: string
    - jsonPath: .spec.plan
      name: Plan
      type: string
    - jsonPath: .spec.approver
      name: Approver
      type: string
    - jsonPath: .status.used
      name: Used
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lets one plan of one claim in its namespace apply, once.
        properties:
          spec:
            description: |-
              Names the claim and the plan to approve. The plan is applied at most once. These fields are
              immutable.
            properties:
              approver:
                description: |-
                  The Kubernetes user name of whoever creates the approval. An admission policy refuses any
                  other name. An approval without a name counts only where one approver is enough.
                maxLength: 512
                minLength: 1
                nullable: true
                type: string
              claimRef:
                description: >-
                  The claim whose plan is approved. It must be in the same namespace as the
                  approval.
                properties:
                  apiVersion:
                    description: The claim's `GROUP/VERSION`. Only the group has to match.
                    type: string
                  kind:
                    description: The claim's kind.
                    type: string
                  name:
                    description: The claim's name.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              comment:
                description: Why the plan is approved. It is kept in the claim's history.
                maxLength: 500
                nullable: true
                type: string
              expiresAt:
                description: |-
                  The time after which the approval no longer counts, such as `2030-01-31T12:00:00Z`. A time
                  that is more than 30 days after the approval's creation counts as 30 days.
                format: date-time
                nullable: true
                type: string
              plan:
                description: The `id` of the plan, as the claim's status shows it.
                maxLength: 64
                minLength: 1
                type: string
            required:
            - claimRef
            - plan
            type: object
            x-kubernetes-validations:
            - message: an approval is immutable; make another
              rule: self == oldSelf
            - message: an approval of a previewed plan needs expiresAt
              rule: "!self.plan.startsWith('preview-') || has(self.expiresAt)"
          status:
            default:
              used: false
            description: Says whether the approval has been used.
            nullable: true
            properties:
              plan:
                description: |-
                  The id of the one live plan that it covers. An approval of a previewed plan gets this before
                  that plan is applied.
                nullable: true
                type: string
              used:
                default: false
                description: True once the controller has allowed the plan to apply.
                type: boolean
            type: object
        required:
        - spec
        title: PlanApproval
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: claimform/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  name: claimrecords.claimform.dev
spec:
  group: claimform.dev
  names:
    categories:
    - claimform
    kind: ClaimRecord
    plural: claimrecords
    singular: claimrecord
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.claim.kind
      name: Kind
      type: string
    - jsonPath: .spec.claim.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.claim.name
      name: Claim
      type: string
    - jsonPath: .spec.composition
      name: Composition
      type: string
    - jsonPath: .spec.revision
      name: Revision
      type: string
    - jsonPath: .spec.standing
      name: Standing
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What the controller has made for one claim. Only the controller writes it.
        properties:
          spec:
            description: |-
              Records what the controller has created for one claim. The claim's author can neither read nor
              edit it.
            properties:
              claim:
                description: The claim that this record belongs to.
                properties:
                  group:
                    description: The claim's API group.
                    type: string
                  kind:
                    description: The claim's kind.
                    type: string
                  name:
                    description: The claim's name.
                    type: string
                  namespace:
                    description: The claim's namespace, which is empty if the claim is cluster-scoped.
                    type: string
                required:
                - group
                - kind
                - name
                - namespace
                type: object
              claimsRead:
                description: |-
                  The other claims that this claim's resources may depend on, as `KIND.GROUP/NAMESPACE/NAME`.
                  None of them is destroyed while it is listed here.
                items:
                  type: string
                type: array
              clusterName:
                description: >-
                  The controller's `--cluster-name`, from which the names of the claim's objects
                  are derived.
                type: string
              composition:
                description: The name of the claim's Composition. A claim never changes its Composition.
                type: string
              deletedInUse:
                description: True if the claim has been deleted, and has had to wait for claims that read it.
                type: boolean
              formerClaims:
                description: >-
                  The claims that had this record before it was moved, in the same form, the
                  latest first.
                items:
                  type: string
                type: array
              lastClaim:
                description: |-
                  The claim and its namespace's labels as they were when the claim went, as JSON text. A later
                  destroy is rendered from them.
                nullable: true
                type: string
              move:
                description: |-
                  Describes the claim's move to a new revision. It is set when a rollout changes `revision`,
                  and removed when the claim has finished moving.
                nullable: true
                properties:
                  excused:
                    description: |-
                      True if the claim was already failing or awaiting approval, or is moving back. It then
                      counts towards neither `maxInFlight` nor `maxFailures`.
                    type: boolean
                  failed:
                    description: |-
                      True if the claim has failed since it was moved. It then counts towards `maxFailures` until
                      it is Ready.
                    type: boolean
                  from:
                    description: The last revision that the claim finished moving to.
                    type: string
                required:
                - from
                type: object
              movingTo:
                description: The claim that may take this record over, in the same form.
                nullable: true
                type: string
              namedAfter:
                description: |-
                  The key from which the claim's id and the names of its states are derived, as
                  `KIND.GROUP/NAMESPACE/NAME`. It is absent if that is the claim's own.
                nullable: true
                type: string
              optionalReads:
                description: |-
                  The objects of optional `reads` that existed when the claim was last rendered. If one of
                  them disappears after the claim is deleted, the stages are not changed because of it.
                items:
                  type: string
                type: array
              revision:
                description: The name of the CompositionRevision that the claim is rendered from.
                nullable: true
                type: string
              secretStatusFields:
                description: |-
                  The status fields that were found to contain a secret, as JSON pointers. They are omitted
                  from the claim's status while any stage has `exposesSecrets`.
                items:
                  type: string
                type: array
              stages:
                default: []
                description: |-
                  The claim's stages, in the order in which they were created. They are deleted in reverse
                  order.
                items:
                  description: What the controller has created for one stage, or for one of its `forEach` keys.
                  properties:
                    adoptedState:
                      description: The name of the Secret from which the stage has adopted a state.
                      nullable: true
                      type: string
                    adoption:
                      description: |-
                        This is set if the stage adopted a hand-written Terraform object, which keeps its name and
                        the location of its state. It is `Unreviewed` until the first plan is empty or approved, and
                        then `Reviewed`.
                      enum:
                      - Unreviewed
                      - Reviewed
                      - null
                      nullable: true
                      type: string
                    applyInterrupted:
                      description: |-
                        True if an apply may have run without saving its state. Plans then need approval, until one
                        is empty or has been applied.
                      type: boolean
                    deletionPolicy:
                      description: The stage's deletion policy, as it was last rendered.
                      enum:
                      - Destroy
                      - Approve
                      - Retain
                      type: string
                    departure:
                      description: |-
                        This is `Destroying` once the Terraform object is set to destroy its resources on deletion.
                        It is `Retained` once the object is gone and its state has been kept.
                      enum:
                      - Destroying
                      - Retained
                      - null
                      nullable: true
                      type: string
                    engine:
                      description: The engine that runs the stage. If it is absent, that is tofu-controller.
                      enum:
                      - tofu-controller
                      - terraform-operator
                      - null
                      nullable: true
                      type: string
                    exposesSecrets:
                      description: |-
                        True if a secret is passed to the module without being marked as sensitive. Resource
                        addresses and errors may then contain parts of it.
                      type: boolean
                    firstApplyBy:
                      description: |-
                        The UID of the Terraform object that was given the stage's first apply. The stage counts as
                        having resources, unless that very object shows that the apply has not succeeded.
                      nullable: true
                      type: string
                    hasOwnGate:
                      description: |-
                        True if the stage has its own `autoApprove` that can make a plan wait. Removing the stage
                        also removes that rule, so its removal always needs approval.
                      type: boolean
                    hasResources:
                      description: |-
                        True if the state had resources when it was last seen. A plan that then finds none shows
                        that the state was lost.
                      type: boolean
                    mayHaveApplied:
                      description: |-
                        The controller sets this before it allows any apply. If it is false, the stage has never
                        changed its state.
                      type: boolean
                    mayMove:
                      description: |-
                        True if the platform team has confirmed that the state is at the location that the
                        Composition now gives.
                      type: boolean
                    name:
                      description: The stage's original name, followed by `/KEY` if it has `forEach`.
                      type: string
                    namespace:
                      description: The runner namespace, which holds the Terraform object.
                      type: string
                    object:
                      description: The name of the Terraform object.
                      type: string
                    observeOnly:
                      description: True if the stage only reads a state that someone else manages.
                      type: boolean
                    package:
                      description: The name of the ModulePackage that the stage runs.
                      type: string
                    renamedTo:
                      description: The stage's current name in the same form, if it has been renamed.
                      nullable: true
                      type: string
                    replaced:
                      description: |-
                        The ids of the last requests to replace a resource that have been acted on. Several are
                        kept, because a GitOps tool may put an earlier request back on the claim.
                      items:
                        type: string
                      type: array
                    retainedBecause:
                      description: >-
                        Says why the stage was retained, if neither its policy nor a person asked for
                        that.
                      nullable: true
                      type: string
                    reviewedInterruption:
                      description: The id of the last interrupted apply that needs no more attention.
                      nullable: true
                      type: string
                    state:
                      description: |-
                        The fields of the Terraform object's `spec` that say where the state is, and which identity
                        accesses it.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    stateLost:
                      description: |-
                        True if a plan has found the state unexpectedly empty. The stage's resources cannot be
                        destroyed without their state.
                      type: boolean
                    unreviewed:
                      description: |-
                        This is set by a move, an import or the adoption of a state, until a plan of the stage is
                        empty or has been approved and applied. Until then, the claim is retained if it is deleted.
                      enum:
                      - Move
                      - Import
                      - State
                      - null
                      nullable: true
                      type: string
                  required:
                  - deletionPolicy
                  - name
                  - namespace
                  - object
                  - package
                  type: object
                type: array
              standing:
                description: |-
                  This is `Claimed` while the claim exists. It is `Retained` if the claim was deleted and its
                  state was kept, and `Deleting` while the destroy of such a claim waits for approval or runs.
                  It is `Orphaned` if the claim disappeared without its finalizer running, and
                  its Terraform objects still run.
                enum:
                - Claimed
                - Retained
                - Orphaned
                - Deleting
                type: string
            required:
            - claim
            - clusterName
            - composition
            - standing
            type: object
          status:
            description: |-
              The status of a claim that has gone, or whose CRD belongs to another team and so has no fields
              for claimform's status. It is not written for other claims.
            nullable: true
            properties:
              claim:
                description: >-
                  The claim's conditions and stages, in the same form as in the status of any
                  other claim.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
        required:
        - spec
        title: ClaimRecord
        type: object
    selectableFields:
    - jsonPath: .spec.standing
    - jsonPath: .spec.claim.group
    - jsonPath: .spec.claim.kind
    - jsonPath: .spec.claim.namespace
    - jsonPath: .spec.claim.name
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: claimform/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  name: claimimports.claimform.dev
spec:
  group: claimform.dev
  names:
    categories:
    - claimform
    kind: ClaimImport
    plural: claimimports
    singular: claimimport
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.claim.kind
      name: Kind
      type: string
    - jsonPath: .spec.claim.namespace
      name: Namespace
      type: string
    - jsonPath: .spec.claim.name
      name: Claim
      type: string
    - jsonPath: .spec.stage
      name: Stage
      type: string
    - jsonPath: .status.used
      name: Used
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Brings existing resources, or an existing state, under one stage of a claim,
          once.
        properties:
          spec:
            description: |-
              Names existing resources, or a state, for one stage of a claim. The claim need not exist yet.
              These fields are immutable.
            properties:
              claim:
                description: The claim.
                properties:
                  group:
                    description: The claim's API group.
                    type: string
                  kind:
                    description: The claim's kind.
                    type: string
                  name:
                    description: The claim's name.
                    type: string
                  namespace:
                    description: The claim's namespace, which is empty if the claim is cluster-scoped.
                    type: string
                required:
                - group
                - kind
                - name
                - namespace
                type: object
              resources:
                description: The resources to import.
                items:
                  description: One resource that exists already.
                  properties:
                    address:
                      description: Its address in the stage's module, such as `aws_s3_bucket.this[0]`.
                      maxLength: 1000
                      minLength: 1
                      type: string
                    id:
                      description: The id by which its provider imports it.
                      maxLength: 2000
                      minLength: 1
                      type: string
                  required:
                  - address
                  - id
                  type: object
                maxItems: 500
                minItems: 1
                type: array
              stage:
                description: |-
                  The stage's name, followed by `/KEY` if it has `forEach`. It can be left out if the claim has
                  only one.
                maxLength: 400
                minLength: 1
                nullable: true
                type: string
              state:
                description: A state to copy into the stage's own. `claimform adopt` writes it.
                nullable: true
                properties:
                  destroyExisting:
                    description: |-
                      If this is true, the stage may have built resources already, and the next plan destroys
                      them.
                    type: boolean
                  secretName:
                    description: The name of the Secret in the runner namespace that holds it.
                    maxLength: 253
                    pattern: ^[a-z0-9][a-z0-9.-]*$
                    type: string
                required:
                - secretName
                type: object
            required:
            - claim
            type: object
            x-kubernetes-validations:
            - message: an import is immutable; delete it, and make another
              rule: self == oldSelf
            - message: give resources or a state
              rule: has(self.resources) || has(self.state)
          status:
            default:
              used: false
            description: Says whether the import has been carried out.
            nullable: true
            properties:
              used:
                default: false
                description: >-
                  True once its plan has been applied, or has come out empty. It then has no more
                  effect.
                type: boolean
            type: object
        required:
        - spec
        title: ClaimImport
        type: object
    selectableFields:
    - jsonPath: .spec.claim.group
    - jsonPath: .spec.claim.kind
    - jsonPath: .spec.claim.namespace
    - jsonPath: .spec.claim.name
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: claimform/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  name: runlogs.claimform.dev
spec:
  group: claimform.dev
  names:
    kind: RunLog
    plural: runlogs
    singular: runlog
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.claimRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.claimRef.name
      name: Claim
      type: string
    - jsonPath: .spec.stage
      name: Stage
      type: string
    - jsonPath: .spec.operation
      name: Operation
      type: string
    - jsonPath: .spec.succeeded
      name: Succeeded
      type: boolean
    - jsonPath: .spec.finishedAt
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The output of a stage's last plan or apply. Only the controller writes it.
        properties:
          spec:
            description: The output of one stage's last plan or apply, with secrets masked.
            properties:
              claimRef:
                description: The claim, which is in the same namespace.
                properties:
                  apiVersion:
                    description: The claim's `GROUP/VERSION`. Only the group has to match.
                    type: string
                  kind:
                    description: The claim's kind.
                    type: string
                  name:
                    description: The claim's name.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              finishedAt:
                description: When the command ended.
                type: string
              operation:
                description: Whether this is the output of a `plan` or of an `apply`.
                enum:
                - plan
                - apply
                type: string
              stage:
                description: The stage's name, followed by `/KEY` if it has `forEach`.
                type: string
              succeeded:
                description: True if the command succeeded.
                type: boolean
              text:
                description: The end of the command's output.
                type: string
              withheld:
                description: Why `text` has only the counts of changes, if it does.
                nullable: true
                type: string
            required:
            - claimRef
            - finishedAt
            - operation
            - stage
            - succeeded
            - text
            type: object
        required:
        - spec
        title: RunLog
        type: object
    served: true
    storage: true
---
# Source: claimform/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  name: planreports.claimform.dev
spec:
  group: claimform.dev
  names:
    kind: PlanReport
    plural: planreports
    singular: planreport
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.claimRef.kind
      name: Kind
      type: string
    - jsonPath: .spec.claimRef.name
      name: Claim
      type: string
    - jsonPath: .spec.preview
      name: Preview
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A claim's plans, with each attribute before and after. Only the controller
          writes it.
        properties:
          spec:
            description: >-
              The plan that one stage waits on, or the plans of one claim in a preview.
              Secrets are masked.
            properties:
              claimRef:
                description: The claim, which is in the same namespace.
                properties:
                  apiVersion:
                    description: The claim's `GROUP/VERSION`. Only the group has to match.
                    type: string
                  kind:
                    description: The claim's kind.
                    type: string
                  name:
                    description: The claim's name.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              claimsInPreview:
                description: The number of claims that the preview affects, in all namespaces.
                format: uint
                minimum: 0.0
                nullable: true
                type: integer
              notPlanned:
                description: Why a preview could not plan the claim at all.
                nullable: true
                type: string
              preview:
                description: The id of the preview that made the plans. It is absent for a live plan.
                nullable: true
                type: string
              revision:
                description: The revision that the claim was rendered from.
                nullable: true
                type: string
              stages:
                default: []
                description: >-
                  One entry for each stage. A preview leaves out the stages whose inputs stay as
                  they are.
                items:
                  description: The plan of one stage, or of one of its `forEach` keys.
                  properties:
                    message:
                      description: >-
                        Why the plan is denied or was not made, or what an approver must know beyond
                        the plan.
                      nullable: true
                      type: string
                    omittedOutputs:
                      description: How many outputs are left out, to keep the report small.
                      format: uint
                      minimum: 0.0
                      nullable: true
                      type: integer
                    outputs:
                      description: The module's outputs that it changes.
                      items:
                        description: One attribute or output that changes.
                        properties:
                          after:
                            description: Its value afterwards, in the same form.
                            nullable: true
                            type: string
                          before:
                            description: |-
                              Its value before, as JSON text, or a note in brackets such as `(sensitive)`. It is absent if
                              the attribute was not set, or if values are withheld.
                            nullable: true
                            type: string
                          forcesReplacement:
                            description: True if this change makes OpenTofu replace the resource.
                            type: boolean
                          path:
                            description: Its path, such as `tags.Name` or `ingress[0].port`.
                            type: string
                        required:
                        - path
                        type: object
                      type: array
                    package:
                      description: The ModulePackage that it runs.
                      type: string
                    plan:
                      description: |-
                        The plan's id, cause, shape and counts. Its `omitted` counts the resources that are left out
                        of this report.
                      nullable: true
                      properties:
                        add:
                          description: The number of resources that it creates.
                          format: uint
                          minimum: 0.0
                          type: integer
                        approvals:
                          description: How many people have approved it, if it needs more than one.
                          nullable: true
                          properties:
                            given:
                              description: The number of different users who have approved it.
                              format: uint
                              minimum: 0.0
                              type: integer
                            required:
                              description: The number who must.
                              format: uint
                              minimum: 0.0
                              type: integer
                          required:
                          - given
                          - required
                          type: object
                        cause:
                          description: Why there is a plan.
                          enum:
                          - create
                          - update
                          - drift
                          - remove
                          type: string
                        change:
                          description: The number of resources that it updates in place.
                          format: uint
                          minimum: 0.0
                          type: integer
                        destroy:
                          description: The number of resources that it destroys.
                          format: uint
                          minimum: 0.0
                          type: integer
                        forget:
                          description: The number of resources that it removes from the state and leaves running.
                          format: uint
                          minimum: 0.0
                          type: integer
                        id:
                          description: The id that a PlanApproval must name. A plan that cannot be approved has none.
                          nullable: true
                          type: string
                        imports:
                          default: 0
                          description: The number of resources that it imports.
                          format: uint
                          minimum: 0.0
                          type: integer
                        omitted:
                          description: How many resources are left out of `resources`, to keep the status small.
                          format: uint
                          minimum: 0.0
                          nullable: true
                          type: integer
                        resources:
                          description: The resources that it changes, the most harmful change first.
                          items:
                            description: One resource that a plan changes.
                            properties:
                              action:
                                description: What the plan does to it.
                                enum:
                                - delete
                                - replace
                                - forget
                                - update
                                - create
                                - import
                                - move
                                type: string
                              address:
                                description: The resource's address, with secrets masked.
                                type: string
                            required:
                            - action
                            - address
                            type: object
                          nullable: true
                          type: array
                        shape:
                          description: |-
                            A hash of its addresses, actions, changed paths and causes of replacement. Plans of one
                            shape differ only in their values.
                          nullable: true
                          type: string
                        since:
                          description: When it was made.
                          nullable: true
                          type: string
                        triggers:
                          description: What has changed since the stage was last applied.
                          items:
                            description: A change that has led to a plan.
                            enum:
                            - edit
                            - revision
                            - read
                            - replace
                            type: string
                          type: array
                        unreadable:
                          description: Why claimform could not read the plan.
                          nullable: true
                          type: string
                        vanished:
                          default: 0
                          description: >-
                            The number of resources that were deleted outside Terraform, and that it
                            creates again.
                          format: uint
                          minimum: 0.0
                          type: integer
                      required:
                      - cause
                      type: object
                    resources:
                      description: The resources that it changes, the most harmful change first.
                      items:
                        description: What a plan does to one resource.
                        properties:
                          action:
                            description: What the plan does to it.
                            enum:
                            - delete
                            - replace
                            - forget
                            - update
                            - create
                            - import
                            - move
                            type: string
                          address:
                            description: The resource's address, with secrets masked.
                            type: string
                          attributes:
                            description: The attributes that change. Those that force a replacement come first.
                            items:
                              description: One attribute or output that changes.
                              properties:
                                after:
                                  description: Its value afterwards, in the same form.
                                  nullable: true
                                  type: string
                                before:
                                  description: |-
                                    Its value before, as JSON text, or a note in brackets such as `(sensitive)`. It is absent if
                                    the attribute was not set, or if values are withheld.
                                  nullable: true
                                  type: string
                                forcesReplacement:
                                  description: True if this change makes OpenTofu replace the resource.
                                  type: boolean
                                path:
                                  description: Its path, such as `tags.Name` or `ingress[0].port`.
                                  type: string
                              required:
                              - path
                              type: object
                            type: array
                          omitted:
                            description: How many attributes are left out, to keep the report small.
                            format: uint
                            minimum: 0.0
                            nullable: true
                            type: integer
                          reason:
                            description: OpenTofu's reason for the action, such as `replace_because_tainted`.
                            nullable: true
                            type: string
                        required:
                        - action
                        - address
                        type: object
                      type: array
                    result:
                      description: What becomes of the plan.
                      enum:
                      - NotPlanned
                      - Denied
                      - NeedsApproval
                      - Automatic
                      - Observed
                      - Retained
                      - NoChanges
                      type: string
                    stage:
                      description: The stage's name, followed by `/KEY` if it has `forEach`.
                      type: string
                    withheld:
                      description: Why the attributes have no values, if they have none.
                      nullable: true
                      type: string
                  required:
                  - package
                  - result
                  - stage
                  type: object
                type: array
            required:
            - claimRef
            type: object
        required:
        - spec
        title: PlanReport
        type: object
    served: true
    storage: true
---
# Source: claimform/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  name: claimhistories.claimform.dev
spec:
  group: claimform.dev
  names:
    kind: ClaimHistory
    plural: claimhistories
    singular: claimhistory
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.claim.kind
      name: Kind
      type: string
    - jsonPath: .spec.claim.name
      name: Claim
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          What was applied for a claim, and who approved it. Only the controller writes
          it.
        properties:
          spec:
            description: |-
              What was applied for the claims that have had one kind and name. It has no owner, so it stays
              when the claim is deleted.
            properties:
              claim:
                description: The claim. The history is in the claim's namespace, or else in the controller's.
                properties:
                  group:
                    description: The claim's API group.
                    type: string
                  kind:
                    description: The claim's kind.
                    type: string
                  name:
                    description: The claim's name.
                    type: string
                  namespace:
                    description: The claim's namespace, which is empty if the claim is cluster-scoped.
                    type: string
                required:
                - group
                - kind
                - name
                - namespace
                type: object
              dropped:
                default: 0
                description: How many older entries have been dropped, to keep the history small.
                format: uint
                minimum: 0.0
                type: integer
              entries:
                default: []
                description: The entries, the oldest first.
                items:
                  description: One apply, destroy, retention or move of one stage.
                  properties:
                    action:
                      description: What was done.
                      enum:
                      - Apply
                      - Destroy
                      - Retain
                      - Move
                      type: string
                    approvals:
                      description: The approvals that let it apply. There are none if it needed none.
                      items:
                        description: A copy of a `PlanApproval`, which is itself deleted with its claim.
                        properties:
                          approver:
                            description: The approver's user name, if the approval had one.
                            nullable: true
                            type: string
                          at:
                            description: When the approval was created.
                            nullable: true
                            type: string
                          comment:
                            description: The approver's comment.
                            nullable: true
                            type: string
                          inAdvance:
                            description: True if it was given for a preview, before the plan was made.
                            type: boolean
                        type: object
                      type: array
                    at:
                      description: "When it was started. For a stage with `autoApprove: true`, this is when it ended."
                      type: string
                    claimDeleted:
                      description: True if the claim had been deleted.
                      type: boolean
                    generation:
                      description: The claim's generation at the time.
                      format: int64
                      type: integer
                    id:
                      description: >-
                        Tells the entry from all others. For a plan that claimform has read, it is the
                        plan's id.
                      type: string
                    movedFrom:
                      description: The claim that had the stage before a move, as `NAMESPACE/NAME`.
                      nullable: true
                      type: string
                    package:
                      description: The ModulePackage that ran.
                      type: string
                    plan:
                      description: "The plan, without values. A stage with `autoApprove: true` has only its cause here."
                      nullable: true
                      properties:
                        add:
                          description: The number of resources that it creates.
                          format: uint
                          minimum: 0.0
                          type: integer
                        approvals:
                          description: How many people have approved it, if it needs more than one.
                          nullable: true
                          properties:
                            given:
                              description: The number of different users who have approved it.
                              format: uint
                              minimum: 0.0
                              type: integer
                            required:
                              description: The number who must.
                              format: uint
                              minimum: 0.0
                              type: integer
                          required:
                          - given
                          - required
                          type: object
                        cause:
                          description: Why there is a plan.
                          enum:
                          - create
                          - update
                          - drift
                          - remove
                          type: string
                        change:
                          description: The number of resources that it updates in place.
                          format: uint
                          minimum: 0.0
                          type: integer
                        destroy:
                          description: The number of resources that it destroys.
                          format: uint
                          minimum: 0.0
                          type: integer
                        forget:
                          description: The number of resources that it removes from the state and leaves running.
                          format: uint
                          minimum: 0.0
                          type: integer
                        id:
                          description: The id that a PlanApproval must name. A plan that cannot be approved has none.
                          nullable: true
                          type: string
                        imports:
                          default: 0
                          description: The number of resources that it imports.
                          format: uint
                          minimum: 0.0
                          type: integer
                        omitted:
                          description: How many resources are left out of `resources`, to keep the status small.
                          format: uint
                          minimum: 0.0
                          nullable: true
                          type: integer
                        resources:
                          description: The resources that it changes, the most harmful change first.
                          items:
                            description: One resource that a plan changes.
                            properties:
                              action:
                                description: What the plan does to it.
                                enum:
                                - delete
                                - replace
                                - forget
                                - update
                                - create
                                - import
                                - move
                                type: string
                              address:
                                description: The resource's address, with secrets masked.
                                type: string
                            required:
                            - action
                            - address
                            type: object
                          nullable: true
                          type: array
                        shape:
                          description: |-
                            A hash of its addresses, actions, changed paths and causes of replacement. Plans of one
                            shape differ only in their values.
                          nullable: true
                          type: string
                        since:
                          description: When it was made.
                          nullable: true
                          type: string
                        triggers:
                          description: What has changed since the stage was last applied.
                          items:
                            description: A change that has led to a plan.
                            enum:
                            - edit
                            - revision
                            - read
                            - replace
                            type: string
                          type: array
                        unreadable:
                          description: Why claimform could not read the plan.
                          nullable: true
                          type: string
                        vanished:
                          default: 0
                          description: >-
                            The number of resources that were deleted outside Terraform, and that it
                            creates again.
                          format: uint
                          minimum: 0.0
                          type: integer
                      required:
                      - cause
                      type: object
                    revision:
                      description: The revision that the claim was rendered from.
                      nullable: true
                      type: string
                    stage:
                      description: The stage's name, followed by `/KEY` if it has `forEach`.
                      type: string
                    succeeded:
                      description: >-
                        True if it succeeded, and false if it failed. It is absent until a result has
                        been seen.
                      nullable: true
                      type: boolean
                  required:
                  - action
                  - at
                  - generation
                  - id
                  - package
                  - stage
                  type: object
                type: array
            required:
            - claim
            type: object
        required:
        - spec
        title: ClaimHistory
        type: object
    served: true
    storage: true
---
# Source: claimform/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  name: previews.claimform.dev
spec:
  group: claimform.dev
  names:
    kind: Preview
    plural: previews
    singular: preview
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.id
      name: ID
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.claims
      name: Claims
      type: integer
    - jsonPath: .status.finished
      name: Finished
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Plans new values of claims in its namespace, and changes nothing.
        properties:
          spec:
            description: |-
              Asks for plans of new or edited claims of one kind, in the preview's own namespace. These fields
              are immutable.
            properties:
              claims:
                description: The claims' whole manifests.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 2000
                type: array
              group:
                description: The API group of the claims.
                maxLength: 253
                minLength: 1
                type: string
              resource:
                description: |-
                  The plural name of their kind, such as `postgreses`. An admission policy checks that whoever
                  creates the preview may edit that resource.
                maxLength: 63
                minLength: 1
                type: string
              timeoutSeconds:
                description: >-
                  No plan is started later than this after the preview's creation. The default is
                  1800.
                format: int32
                maximum: 21600.0
                minimum: 1.0
                nullable: true
                type: integer
            required:
            - claims
            - group
            - resource
            type: object
            x-kubernetes-validations:
            - message: a preview is immutable; make another
              rule: self == oldSelf
          status:
            description: |-
              How far a preview has come. Its plans are in the reports that have its id as their label
              `claimform.dev/preview`.
            nullable: true
            properties:
              claims:
                default: 0
                description: The number of claims that the change affects.
                format: uint
                minimum: 0.0
                type: integer
              expiresAt:
                description: When the preview and its reports are deleted.
                nullable: true
                type: string
              finished:
                default: 0
                description: >-
                  The number of those that have been dealt with, whether or not they could be
                  planned.
                format: uint
                minimum: 0.0
                type: integer
              id:
                default: ""
                description: The id by which `claimform plan` and `claimform approve` find the plans.
                type: string
              message:
                description: Why it was refused, or why it has left claims out.
                nullable: true
                type: string
              phase:
                default: Planning
                description: What the preview is doing.
                enum:
                - Planning
                - Finished
                - Refused
                type: string
              unreported:
                description: >-
                  The first 100 of the affected claims that have no report, as
                  `KIND.GROUP/NAMESPACE/NAME`.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: Preview
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: claimform/templates/crds.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
  name: clusterpreviews.claimform.dev
spec:
  group: claimform.dev
  names:
    kind: ClusterPreview
    plural: clusterpreviews
    singular: clusterpreview
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.id
      name: ID
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.claims
      name: Claims
      type: integer
    - jsonPath: .status.finished
      name: Finished
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Plans changed Compositions and packages for all their claims, and changes
          nothing.
        properties:
          spec:
            description: |-
              Asks for plans of every claim that these Compositions, packages and claims would change. These
              fields are immutable.
            properties:
              claims:
                description: The whole manifests of new or edited claims, each with its namespace.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 2000
                type: array
              compositions:
                description: The whole manifests of new or changed Compositions.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 2000
                type: array
              namespace:
                description: >-
                  If this is set, the only claims that are planned besides `claims` are in this
                  namespace.
                nullable: true
                type: string
              packages:
                description: The whole manifests of new or changed packages.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 2000
                type: array
              timeoutSeconds:
                description: >-
                  No plan is started later than this after the preview's creation. The default is
                  1800.
                format: int32
                maximum: 21600.0
                minimum: 1.0
                nullable: true
                type: integer
            type: object
            x-kubernetes-validations:
            - message: a preview is immutable; make another
              rule: self == oldSelf
          status:
            description: |-
              How far a preview has come. Its plans are in the reports that have its id as their label
              `claimform.dev/preview`.
            nullable: true
            properties:
              claims:
                default: 0
                description: The number of claims that the change affects.
                format: uint
                minimum: 0.0
                type: integer
              expiresAt:
                description: When the preview and its reports are deleted.
                nullable: true
                type: string
              finished:
                default: 0
                description: >-
                  The number of those that have been dealt with, whether or not they could be
                  planned.
                format: uint
                minimum: 0.0
                type: integer
              id:
                default: ""
                description: The id by which `claimform plan` and `claimform approve` find the plans.
                type: string
              message:
                description: Why it was refused, or why it has left claims out.
                nullable: true
                type: string
              phase:
                default: Planning
                description: What the preview is doing.
                enum:
                - Planning
                - Finished
                - Refused
                type: string
              unreported:
                description: >-
                  The first 100 of the affected claims that have no report, as
                  `KIND.GROUP/NAMESPACE/NAME`.
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        title: ClusterPreview
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
# Source: claimform/templates/controller-roles.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: claimform
  namespace: "claimform-system"
  labels:
    app.kubernetes.io/name: claimform
---
# Source: claimform/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:controller
  labels:
    app.kubernetes.io/name: claimform
rules:
  # It patches these two only for its finalizer.
  - apiGroups: [claimform.dev]
    resources: [compositions]
    verbs: [get, list, watch, patch]
  - apiGroups: [claimform.dev]
    resources: [modulepackages]
    verbs: [list, watch, patch]
  - apiGroups: [claimform.dev]
    resources: [compositionrevisions]
    verbs: [list, watch, create, delete]
  - apiGroups: [claimform.dev]
    resources: [claimrecords]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [claimform.dev]
    resources: [planapprovals]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [claimform.dev]
    resources: [claimimports]
    verbs: [get, list, watch]
  - apiGroups: [claimform.dev]
    resources: [compositions/status, claimrecords/status, claimimports/status, planapprovals/status]
    verbs: [update]
  # Each claim kind's CRD, and its view and edit roles. It deletes neither.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, update]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [list, watch, create, update]
  - apiGroups: [infra.contrib.fluxcd.io]
    resources: [terraforms]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [ocirepositories]
    verbs: [get, list, watch, create, update, patch, delete]
  # A connection Secret may be wanted in any namespace.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [configmaps, namespaces]
    verbs: [get, list, watch]
  # It looks for what a runner needs, and sees why a runner cannot start.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [claimform.dev]
    resources: [runlogs]
    verbs: [create, patch]
  - apiGroups: [claimform.dev]
    resources: [planreports]
    verbs: [list, create, patch, delete]
  - apiGroups: [claimform.dev]
    resources: [claimhistories]
    verbs: [get, list, create, update, delete]
  - apiGroups: [claimform.dev]
    resources: [previews, clusterpreviews]
    verbs: [get, list, watch, delete]
  - apiGroups: [claimform.dev]
    resources: [previews/status, clusterpreviews/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
# Source: claimform/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: claimform:controller
  labels:
    app.kubernetes.io/name: claimform
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: claimform:controller
subjects:
  - kind: ServiceAccount
    name: claimform
    namespace: "claimform-system"
---
# Source: claimform/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: claimform:leader-election
  namespace: "claimform-system"
  labels:
    app.kubernetes.io/name: claimform
rules:
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [claimform]
    verbs: [get, update]
---
# Source: claimform/templates/controller-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: claimform:leader-election
  namespace: "claimform-system"
  labels:
    app.kubernetes.io/name: claimform
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: claimform:leader-election
subjects:
  - kind: ServiceAccount
    name: claimform
    namespace: "claimform-system"
---
# Source: claimform/templates/user-roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:approval-viewer
  labels:
    app.kubernetes.io/name: claimform
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [claimform.dev]
    resources: [planapprovals, claimhistories]
    verbs: [get, list, watch]
---
# Source: claimform/templates/user-roles.yaml
# A log shows what provisioners print, so it is for those who may edit, and not for viewers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:log-viewer
  labels:
    app.kubernetes.io/name: claimform
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [claimform.dev]
    resources: [runlogs]
    verbs: [get, list, watch]
---
# Source: claimform/templates/user-roles.yaml
# A report has a plan's values, so it is not for viewers either. The policy claimform-previews lets
# whoever has this role preview only the claims that they may edit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:previewer
  labels:
    app.kubernetes.io/name: claimform
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [claimform.dev]
    resources: [planreports]
    verbs: [get, list, watch]
  - apiGroups: [claimform.dev]
    resources: [previews]
    verbs: [get, list, watch, create, delete]
---
# Source: claimform/templates/user-roles.yaml
# Whoever has this role can run any code with the credentials of previews, on a copy of any state.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:platform-previewer
  labels:
    app.kubernetes.io/name: claimform
rules:
  - apiGroups: [claimform.dev]
    resources: [planreports]
    verbs: [get, list, watch]
  - apiGroups: [claimform.dev]
    resources: [clusterpreviews]
    verbs: [get, list, watch, create, delete]
---
# Source: claimform/templates/user-roles.yaml
# Part of no other role, so that whoever may edit a claim cannot approve what the edit destroys.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:approver
  labels:
    app.kubernetes.io/name: claimform
rules:
  - apiGroups: [claimform.dev]
    resources: [planapprovals]
    verbs: [get, list, watch, create]
  - apiGroups: [claimform.dev]
    resources: [planreports]
    verbs: [get, list, watch]
---
# Source: claimform/templates/user-roles.yaml
# For `claimform status` and `claimform approve` on another team's kind. It shows every namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: claimform:record-viewer
  labels:
    app.kubernetes.io/name: claimform
rules:
  - apiGroups: [claimform.dev]
    resources: [claimrecords, compositions]
    verbs: [get, list, watch]
---
# Source: claimform/templates/runners.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "claimform-runners"
  labels:
    app.kubernetes.io/name: claimform
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    claimform.dev/preview-namespace: "claimform-runners-previews"
---
# Source: claimform/templates/runners.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "claimform-runners-previews"
  labels:
    app.kubernetes.io/name: claimform
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
---
# Source: claimform/templates/runners.yaml
# A runner takes orders from any certificate of tofu-controller's one CA, whose key every runner
# namespace holds. So only the network keeps one namespace's modules from another's runners.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: claimform-runners
  namespace: "claimform-runners"
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  # A Composition can change the value of a runner's label, but cannot remove the label.
  podSelector:
    matchExpressions:
      - {key: infra.contrib.fluxcd.io/terraform, operator: Exists}
  policyTypes: [Ingress]
  # No port is named, since tofu-controller chooses it.
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: "flux-system"
          podSelector:
            matchLabels:
              app.kubernetes.io/name: tofu-controller
---
# Source: claimform/templates/runners.yaml
# A runner takes orders from any certificate of tofu-controller's one CA, whose key every runner
# namespace holds. So only the network keeps one namespace's modules from another's runners.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: claimform-runners
  namespace: "claimform-runners-previews"
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  # A Composition can change the value of a runner's label, but cannot remove the label.
  podSelector:
    matchExpressions:
      - {key: infra.contrib.fluxcd.io/terraform, operator: Exists}
  policyTypes: [Ingress]
  # No port is named, since tofu-controller chooses it.
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: "flux-system"
          podSelector:
            matchLabels:
              app.kubernetes.io/name: tofu-controller
---
# Source: claimform/templates/runners.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tf-runner
  namespace: "claimform-runners"
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
---
# Source: claimform/templates/runners.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tf-runner
  namespace: "claimform-runners-previews"
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
---
# Source: claimform/templates/runners.yaml
# The controller deletes the lock of a state that a destroy has emptied, or that a preview has made.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: claimform:unused-locks
  namespace: "claimform-runners"
  labels:
    app.kubernetes.io/name: claimform
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, delete]
---
# Source: claimform/templates/runners.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: claimform:runner
  namespace: "claimform-runners"
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
rules:
  # State, plans, inputs, outputs and logs.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, delete]
  # For `varsFrom` and `backendConfigsFrom`.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  # The state's lock.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
# Source: claimform/templates/runners.yaml
# The controller deletes the lock of a state that a destroy has emptied, or that a preview has made.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: claimform:unused-locks
  namespace: "claimform-runners-previews"
  labels:
    app.kubernetes.io/name: claimform
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, delete]
---
# Source: claimform/templates/runners.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: claimform:runner
  namespace: "claimform-runners-previews"
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
rules:
  # State, plans, inputs, outputs and logs.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, create, update, delete]
  # For `varsFrom` and `backendConfigsFrom`.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
  # The state's lock.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
# Source: claimform/templates/runners.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: claimform:unused-locks
  namespace: "claimform-runners"
  labels:
    app.kubernetes.io/name: claimform
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: claimform:unused-locks
subjects:
  - kind: ServiceAccount
    name: claimform
    namespace: "claimform-system"
---
# Source: claimform/templates/runners.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: claimform:runner
  namespace: "claimform-runners"
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: claimform:runner
subjects:
  - kind: ServiceAccount
    name: tf-runner
    namespace: "claimform-runners"
---
# Source: claimform/templates/runners.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: claimform:unused-locks
  namespace: "claimform-runners-previews"
  labels:
    app.kubernetes.io/name: claimform
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: claimform:unused-locks
subjects:
  - kind: ServiceAccount
    name: claimform
    namespace: "claimform-system"
---
# Source: claimform/templates/runners.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: claimform:runner
  namespace: "claimform-runners-previews"
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: claimform:runner
subjects:
  - kind: ServiceAccount
    name: tf-runner
    namespace: "claimform-runners-previews"
---
# Source: claimform/templates/runners.yaml
# With usePodSubdomainResolution, which GKE Autopilot and IPv6 clusters need, tofu-controller finds
# each runner under this name.
apiVersion: v1
kind: Service
metadata:
  name: tf-runner
  namespace: "claimform-runners"
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tf-runner
  ports:
    - name: grpc
      port: 30000
---
# Source: claimform/templates/runners.yaml
# With usePodSubdomainResolution, which GKE Autopilot and IPv6 clusters need, tofu-controller finds
# each runner under this name.
apiVersion: v1
kind: Service
metadata:
  name: tf-runner
  namespace: "claimform-runners-previews"
  labels:
    app.kubernetes.io/name: claimform
  annotations:
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: tf-runner
  ports:
    - name: grpc
      port: 30000
---
# Source: claimform/templates/restore-policy.yaml
# tofu-controller would plan and apply a restored object at once: unjudged, and on whatever state
# has arrived by then. claimform makes such an object again, and looks at its first plan.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: claimform-restores
  labels:
    app.kubernetes.io/name: claimform
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchExpressions:
        - {key: claimform.dev/claim-id, operator: Exists}
    resourceRules:
      - apiGroups: [infra.contrib.fluxcd.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [terraforms]
  matchConditions:
    - name: is-a-copy
      expression: >-
        has(object.metadata.annotations) && 'claimform.dev/written' in object.metadata.annotations
        && !(has(request.options.fieldManager) && request.options.fieldManager == 'claimform')
  validations:
    - expression: "!has(object.spec.approvePlan) || object.spec.approvePlan != 'auto'"
      reason: Forbidden
      message: >-
        this copy would apply a plan that nobody has judged; leave it out of the restore, since
        claimform makes it again, or remove its spec.approvePlan
---
# Source: claimform/templates/restore-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: claimform-restores
  labels:
    app.kubernetes.io/name: claimform
spec:
  policyName: claimform-restores
  validationActions: [Deny]
---
# Source: claimform/templates/protection-policy.yaml
# Refuses to delete a protected claim. The controller retains one that gets past this.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: claimform-protection
  labels:
    app.kubernetes.io/name: claimform
spec:
  failurePolicy: Fail
  matchConstraints:
    # A claim may be of any group, so only Kubernetes' busiest groups can be left out.
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: ["*"]
    excludeResourceRules:
      - apiGroups: ["", apps, batch, coordination.k8s.io, discovery.k8s.io, events.k8s.io]
        apiVersions: ["*"]
        operations: [DELETE]
        resources: ["*"]
  validations:
    - expression: >-
        oldObject == null || has(oldObject.metadata.deletionTimestamp) ||
        [oldObject.metadata.?annotations.orValue({}), oldObject.metadata.?labels.orValue({})].all(marks,
        !('claimform.dev/protected' in marks) || marks['claimform.dev/protected'].lowerAscii() == 'false')
      reason: Forbidden
      message: it is protected; remove claimform.dev/protected from its metadata first
---
# Source: claimform/templates/protection-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: claimform-protection
  labels:
    app.kubernetes.io/name: claimform
spec:
  policyName: claimform-protection
  validationActions: [Deny]
---
# Source: claimform/templates/review-policies.yaml
# The controller counts approvers by name, and the history shows those names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: claimform-approvals
  labels:
    app.kubernetes.io/name: claimform
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [claimform.dev]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [planapprovals]
  validations:
    - expression: >-
        !has(object.spec.approver) || dyn(object.spec.approver) == null ||
        object.spec.approver == request.userInfo.username
      reason: Forbidden
      messageExpression: >-
        'spec.approver must be the name of whoever creates the approval, which is ' + request.userInfo.username
---
# Source: claimform/templates/review-policies.yaml
# A preview plans with a runner's credentials, so it takes the right to edit the same claims, or the
# verb `preview` on them. The controller checks that the claims are of the resource that is named.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: claimform-previews
  labels:
    app.kubernetes.io/name: claimform
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [claimform.dev]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [previews]
  variables:
    # A policy can afford only a few checks. So a right to one name serves a preview of one claim.
    - name: claims
      expression: >-
        authorizer.group(object.spec.group).resource(object.spec.resource).namespace(request.namespace)
        .name(size(object.spec.claims) == 1 ? string(dyn(object.spec.claims[0]).metadata.name) : '')
  validations:
    - expression: variables.claims.check('patch').allowed() || variables.claims.check('preview').allowed()
      reason: Forbidden
      messageExpression: >-
        'you may preview only claims that you may edit, and you cannot patch these ' + object.spec.resource
---
# Source: claimform/templates/review-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: claimform-approvals
  labels:
    app.kubernetes.io/name: claimform
spec:
  policyName: claimform-approvals
  validationActions: [Deny]
---
# Source: claimform/templates/review-policies.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: claimform-previews
  labels:
    app.kubernetes.io/name: claimform
spec:
  policyName: claimform-previews
  validationActions: [Deny]

---
# Source: claimform/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: claimform
  namespace: "claimform-system"
  labels:
    app.kubernetes.io/name: claimform
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: claimform
  template:
    metadata:
      labels:
        app.kubernetes.io/name: claimform
      annotations:
        checksum/config: "11f3f2cfc6ceaca4b2685ac7c0b9e5ddeea8cb4a1cd18ee84437959e3bf64180"
    spec:
      serviceAccountName: claimform
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: "localhost/claimform:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --cluster-name=$(CLUSTER_NAME)
            - --runner-namespace=claimform-runners
            - --terraform-defaults=/etc/claimform/terraform-defaults.yaml
            - --listen=0.0.0.0:8080
            - --lease-seconds=15
            - --log-format=json
            - --max-drift-checks=16
            - --max-preview-plans=2
            - --pod-name=$(POD_NAME)
          env:
            - name: CLUSTER_NAME
              valueFrom:
                configMapKeyRef:
                  name: claimform-cluster
                  key: name
            - name: RUST_LOG
              value: "warn,claimform=info"
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: http
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: terraform-defaults
              mountPath: /etc/claimform
              readOnly: true
      volumes:
        - name: terraform-defaults
          configMap:
            name: claimform-terraform-defaults
---
# Source: claimform/templates/metrics.yaml
apiVersion: v1
kind: Service
metadata:
  name: claimform-metrics
  namespace: "claimform-system"
  labels:
    app.kubernetes.io/name: claimform
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: claimform
  ports:
    - name: http
      port: 8080
      targetPort: http
