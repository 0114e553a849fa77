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
            description: Vetted Terraform modules in one OCI artifact, pinned by digest.
            properties:
              certSecretRef:
                description: A Secret in the runner namespace with the registry's CA or a client certificate.
                nullable: true
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - name
                type: object
              deprecated:
                description: Shown on the Compositions and claims that use the package.
                nullable: true
                properties:
                  message:
                    description: Why, and what to use instead.
                    type: string
                required:
                - message
                type: object
              digest:
                description: The digest of the artifact's manifest. Immutable.
                pattern: ^sha256:[0-9a-f]{64}$
                type: string
                x-kubernetes-validations:
                - message: the digest is immutable; make another ModulePackage
                  rule: self == oldSelf
              insecure:
                description: Lets Flux reach the registry over plain HTTP.
                type: boolean
              modules:
                additionalProperties:
                  description: A module's interface.
                  properties:
                    outputs:
                      additionalProperties:
                        properties:
                          description:
                            description: Help text.
                            nullable: true
                            type: string
                          sensitive:
                            description: The value travels only in Secrets.
                            type: boolean
                        type: object
                      description: The module's outputs, by name.
                      type: object
                    variables:
                      additionalProperties:
                        properties:
                          default:
                            description: The default, as JSON text. Left out if it is null, sensitive or not a literal.
                            nullable: true
                            type: string
                          description:
                            description: Help text.
                            nullable: true
                            type: string
                          required:
                            description: The variable has no default.
                            type: boolean
                          sensitive:
                            description: The value travels only in Secrets.
                            type: boolean
                          type:
                            description: "The type as HCL spells it. Default: `any`."
                            nullable: true
                            type: string
                        type: object
                      description: The module's variables, by name.
                      type: object
                  type: object
                description: The modules that may run, by directory (`.` is the root). Immutable.
                type: object
                x-kubernetes-validations:
                - message: the modules are immutable; make another ModulePackage
                  rule: self == oldSelf
              provider:
                description: Whose ambient identity Flux logs in with.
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
                  The providers in the artifact, by address, each with its versions. If there are any, stages
                  install providers from the artifact and from nowhere else. Immutable.
                type: object
                x-kubernetes-validations:
                - message: the providers are immutable; make another ModulePackage
                  rule: self == oldSelf
              proxySecretRef:
                description: A Secret in the runner namespace that names a proxy for registry calls.
                nullable: true
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - name
                type: object
              revoked:
                description: Nothing more runs from the package, and nothing is destroyed.
                nullable: true
                properties:
                  message:
                    description: Why, and what to use instead.
                    type: string
                required:
                - message
                type: object
              secretRef:
                description: A Docker config Secret in the runner namespace.
                nullable: true
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - name
                type: object
              serviceAccountName:
                description: A service account in the runner namespace whose pull Secrets Flux uses.
                nullable: true
                type: string
              url:
                description: >-
                  The repository, as `oci://HOST/PATH` with no tag or digest. It may move to a
                  mirror.
                pattern: ^oci://[^/@\s]+/[^:@\s]+$
                type: string
              varFiles:
                additionalProperties:
                  items:
                    type: string
                  type: array
                description: |-
                  The `.tfvars` files in the artifact, by path from its root, each with the variables that it
                  sets. If any are listed, a stage's `varFiles` must be among them; if none is, they are taken
                  on trust. Immutable.
                type: object
                x-kubernetes-validations:
                - message: varFiles is immutable; make another ModulePackage
                  rule: self == oldSelf
              verify:
                description: How Flux verifies the artifact's signature, as in `OCIRepository.spec.verify`.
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
            description: A claim API, and how each claim maps to Terraform modules.
            properties:
              autoApprove:
                description: "CEL: which plans apply with no approval. Default: `plan.destroy == 0 && plan.forget == 0`."
                minLength: 1
                x-kubernetes-preserve-unknown-fields: true
              claim:
                description: The kind that app teams create.
                properties:
                  apiVersion:
                    description: "`GROUP/VERSION`. The group is immutable."
                    maxLength: 317
                    type: string
                    x-kubernetes-validations:
                    - message: the group is immutable; make another Composition
                      rule: self.split('/')[0] == oldSelf.split('/')[0]
                  columns:
                    description: More columns for `kubectl get`.
                    items:
                      properties:
                        description:
                          description: Help text.
                          nullable: true
                          type: string
                        jsonPath:
                          description: The field in kubectl's spelling, such as `.status.host`.
                          type: string
                        name:
                          description: The heading.
                          type: string
                        priority:
                          description: Above 0, the column shows only with `-o wide`.
                          format: int32
                          nullable: true
                          type: integer
                        type:
                          description: "`string`, `integer`, `number`, `boolean` or `date`."
                          type: string
                      required:
                      - jsonPath
                      - name
                      - type
                      type: object
                    type: array
                  conditionType:
                    description: On another team's CRD, the type of the one condition that claimform writes.
                    nullable: true
                    type: string
                  deprecated:
                    description: A warning that the API server gives everyone who uses the kind.
                    nullable: true
                    type: string
                  description:
                    description: Help text for `kubectl explain`.
                    nullable: true
                    type: string
                  kind:
                    description: Immutable.
                    type: string
                    x-kubernetes-validations:
                    - message: the kind is immutable; make another Composition
                      rule: self == oldSelf
                  openAPIV3Schema:
                    description: The claim's `spec` in full, in place of `schema`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  plural:
                    description: "Default: the kind in lower case, made plural."
                    nullable: true
                    type: string
                  rules:
                    description: CEL rules on the claim's `spec`, which the API server enforces.
                    items:
                      properties:
                        fieldPath:
                          description: The field to blame, from `spec`, such as `.sizeGB`.
                          nullable: true
                          type: string
                        message:
                          description: What the claimant is told when the rule is false.
                          nullable: true
                          type: string
                        messageExpression:
                          description: CEL that gives the message.
                          nullable: true
                          type: string
                        rule:
                          description: CEL over `self`, the claim's `spec`, and on an update `oldSelf`.
                          minLength: 1
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - rule
                      type: object
                    type: array
                  schema:
                    description: "The claim's `spec` in SimpleSchema shorthand: `TYPE | marker=value …`."
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  shortNames:
                    description: Other names for kubectl.
                    items:
                      type: string
                    type: array
                  types:
                    description: Named types for `schema`.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - apiVersion
                - kind
                type: object
              connectionSecret:
                description: A Secret, written beside the claim when every stage is Ready.
                nullable: true
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Templates, by annotation.
                    type: object
                  data:
                    description: Templates, by key. Each value is stored as text.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  labels:
                    additionalProperties:
                      type: string
                    description: Templates, by label.
                    type: object
                  name:
                    description: "A template. Default: `<claim>-<kind in lower case>`."
                    nullable: true
                    type: string
                  type:
                    description: "A template. Default: `Opaque`."
                    nullable: true
                    type: string
                required:
                - data
                type: object
              deletionPolicy:
                description: |-
                  A template that gives `Destroy` or `Retain`: what deleting a claim does to its
                  infrastructure.
                type: string
              locals:
                description: Named values; templates at any depth.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              match:
                description: |-
                  CEL over `claim` and `ns`, which chooses among the Compositions of one kind. A claim keeps
                  its Composition for life.
                minLength: 1
                x-kubernetes-preserve-unknown-fields: true
              package:
                description: The ModulePackage of every stage that names none.
                nullable: true
                type: string
              reads:
                additionalProperties:
                  properties:
                    apiVersion:
                      description: "`v1`, or that of a claim kind."
                      type: string
                    kind:
                      description: |-
                        `ConfigMap` or `Secret`, which must be labelled `claimform.dev/readable: "true"`, or a
                        claim kind, which is read once it is Ready.
                      type: string
                    name:
                      description: A template.
                      type: string
                    namespace:
                      description: "Never a template. Default: the claim's own."
                      nullable: true
                      type: string
                    optional:
                      description: If the object does not exist it is absent, and nothing waits for it.
                      type: boolean
                  required:
                  - apiVersion
                  - kind
                  - name
                  type: object
                description: Named outside objects. A claim is rendered again when one changes.
                type: object
              rollout:
                description: >-
                  How claims move to a new revision. Every change but to this, `claim` and
                  `match` makes one.
                nullable: true
                properties:
                  maxFailures:
                    description: "The rollout of a revision halts once this many claims have failed on it. Default: 1."
                    format: int32
                    nullable: true
                    type: integer
                  maxInFlight:
                    description: "How many claims move at once: a number, or a percentage such as `25%`. Default: 10."
                    nullable: true
                    x-kubernetes-int-or-string: true
                  pins:
                    description: >-
                      The first that matches a claim chooses its revision. With no match it takes the
                      newest.
                    items:
                      properties:
                        revision:
                          description: The name of a CompositionRevision of this Composition.
                          type: string
                        when:
                          description: CEL over `claim` and `ns`.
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
                  A template: where the Terraform objects, state and credentials live. Default: the
                  controller's `--runner-namespace`.
                nullable: true
                type: string
              stages:
                description: Each stage is one Terraform object with its own state.
                items:
                  properties:
                    autoApprove:
                      description: Overrides the Composition's `autoApprove`.
                      minLength: 1
                      x-kubernetes-preserve-unknown-fields: true
                    deletionPolicy:
                      description: Overrides the Composition's `deletionPolicy`.
                      nullable: true
                      type: string
                    dependsOn:
                      description: Stages to wait for, beyond those whose outputs this one reads.
                      items:
                        type: string
                      type: array
                    files:
                      additionalProperties:
                        type: string
                      description: Templates of text files, by path beside the module.
                      type: object
                    forEach:
                      description: Makes one Terraform object for each key.
                      nullable: true
                      properties:
                        items:
                          description: A list or a map, or a template that gives one.
                          x-kubernetes-preserve-unknown-fields: true
                        key:
                          description: |-
                            A template over `item`. It is part of the state's name. Default: the item, or its key in
                            the map.
                          nullable: true
                          type: string
                      required:
                      - items
                      type: object
                    module:
                      description: "The module's directory in the package. Default: `.`."
                      nullable: true
                      type: string
                    name:
                      description: Letters and digits, starting in lower case. It is part of the state's name.
                      type: string
                    observeOnly:
                      description: Plans and reads outputs, and never applies or destroys.
                      type: boolean
                    package:
                      description: Overrides the Composition's `package`.
                      nullable: true
                      type: string
                    renamedFrom:
                      description: The stage's first name, which stays the name of its state.
                      nullable: true
                      type: string
                    terraform:
                      description: Merged over the Composition's `terraform`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    varFiles:
                      description: "`.tfvars` files, by path from the package's root; templates. `vars` wins over them."
                      items:
                        type: string
                      type: array
                    vars:
                      description: Module variables; templates at any depth.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    when:
                      description: CEL. False skips the stage.
                      minLength: 1
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  type: object
                type: array
              status:
                description: |-
                  The claim's own status fields, nested freely. A leaf that starts with `$` is a JSONPath,
                  any other a template.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              terraform:
                description: "`Terraform.spec` fields for every stage; templates at any depth."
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
            description: Whether the Composition is served, and how far its rollout has come.
            nullable: true
            properties:
              claims:
                description: The claims that have a ClaimRecord.
                nullable: true
                properties:
                  failed:
                    description: Those that are failing or stalled, on any revision.
                    format: int32
                    type: integer
                  ready:
                    description: Those that are Ready, on any revision.
                    format: int32
                    type: integer
                  total:
                    description: All of them.
                    format: int32
                    type: integer
                  updated:
                    description: Those on their pin, or with none on the newest revision.
                    format: int32
                    type: integer
                required:
                - failed
                - ready
                - total
                - updated
                type: object
              conditions:
                description: |-
                  `Ready` is true while claims are served; `Stalled` when a person must act.
                  `RolledOut` is true once every claim has finished moving to its revision.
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
                description: Every reason why the Composition is not served.
                items:
                  properties:
                    field:
                      description: The field at fault.
                      type: string
                    message:
                      description: The cause and the remedy.
                      type: string
                  required:
                  - field
                  - message
                  type: object
                type: array
              observedGeneration:
                default: 0
                description: The generation that this status describes.
                format: int64
                type: integer
              revision:
                description: The newest CompositionRevision.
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
            description: One version of how a Composition maps claims to modules.
            properties:
              claim:
                description: >-
                  The Composition's `claim` at the time. It is used only if `content` does not
                  fit today's.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              composition:
                description: The Composition that it was taken from.
                type: string
              content:
                description: |-
                  The Composition's `spec` without `claim`, `match` and `rollout`. Its hash ends the
                  revision's name.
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
            description: Lets one plan of one claim apply, once.
            properties:
              claimRef:
                description: The claim, in the approval's own namespace.
                properties:
                  apiVersion:
                    description: "`GROUP/VERSION`; any version of the group will do."
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
              plan:
                description: The plan's `id`, from the claim's status.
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
          status:
            default:
              used: false
            description: Whether the approval has been used.
            nullable: true
            properties:
              used:
                default: false
                description: Its plan has been let through.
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
            description: >-
              What the controller has made for one claim. Claimants can neither read nor edit
              it.
            properties:
              claim:
                description: The claim.
                properties:
                  group:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                  namespace:
                    type: string
                required:
                - group
                - kind
                - name
                - namespace
                type: object
              claimsRead:
                description: |-
                  The other claims that its resources may depend on, as `KIND.GROUP/NAMESPACE/NAME`. None of
                  them is destroyed while it is listed here.
                items:
                  type: string
                type: array
              clusterName:
                description: The `--cluster-name` that the claim's names derive from.
                type: string
              composition:
                description: The Composition that the claim keeps for life.
                type: string
              deletedInUse:
                description: The claim has been deleted, and has had to wait for claims that read it.
                type: boolean
              move:
                description: Set from when a rollout changes `revision` until the claim has settled on it.
                nullable: true
                properties:
                  excused:
                    description: |-
                      It was failing or awaiting approval already, or is going back. It holds no slot, and its
                      failure does not count.
                    type: boolean
                  failed:
                    description: >-
                      It has failed since it was moved, which counts toward `maxFailures` until it is
                      Ready.
                    type: boolean
                  from:
                    description: The revision that the claim last settled on.
                    type: string
                required:
                - from
                type: object
              optionalReads:
                description: |-
                  The optional objects that it was last rendered with. Once the claim is deleted, the absence
                  of one changes nothing.
                items:
                  type: string
                type: array
              revision:
                description: The CompositionRevision that it is rendered from.
                nullable: true
                type: string
              secretStatusFields:
                description: |-
                  The status fields that were found to hold a secret, as JSON pointers. They stay out of the
                  status while any stage has `exposesSecrets`.
                items:
                  type: string
                type: array
              stages:
                default: []
                description: The stages, in the order of their creation. They are deleted in reverse.
                items:
                  properties:
                    adoption:
                      description: |-
                        Set if the object was written by hand: `Unreviewed` until its first plan is empty or
                        approved, and then `Reviewed`. It keeps its name and its state's location.
                      enum:
                      - Unreviewed
                      - Reviewed
                      - null
                      nullable: true
                      type: string
                    applyInterrupted:
                      description: |-
                        An apply may have run without saving its state, so plans wait for a person until one is
                        empty or has applied.
                      type: boolean
                    deletionPolicy:
                      description: What deleting the claim does, as last rendered.
                      enum:
                      - Destroy
                      - Retain
                      type: string
                    departure:
                      description: |-
                        `Destroying` once the object is set to destroy as it goes; `Retained` once it has gone and
                        left its state.
                      enum:
                      - Destroying
                      - Retained
                      - null
                      nullable: true
                      type: string
                    exposesSecrets:
                      description: >-
                        A secret reaches its module unmarked, so its addresses and errors may hold
                        parts of one.
                      type: boolean
                    hasOwnGate:
                      description: |-
                        It has an `autoApprove` of its own that can hold a plan back. That rule goes with the
                        stage, so the stage's removal always needs approval.
                      type: boolean
                    hasResources:
                      description: >-
                        Its state was last seen to hold resources, so a plan that finds none has lost
                        it.
                      type: boolean
                    mayHaveApplied:
                      description: Set before anything can apply, so that false proves an untouched state.
                      type: boolean
                    mayMove:
                      description: The platform team has said that its state is where the Composition now puts it.
                      type: boolean
                    name:
                      description: The stage's first name, then `/KEY` under `forEach`.
                      type: string
                    namespace:
                      description: The runner namespace.
                      type: string
                    object:
                      description: The name of the Terraform object.
                      type: string
                    observeOnly:
                      description: The state is someone else's.
                      type: boolean
                    package:
                      description: The ModulePackage that it runs.
                      type: string
                    renamedTo:
                      description: The same with its name in the Composition, if it has been renamed.
                      nullable: true
                      type: string
                    retainedBecause:
                      description: Why it was retained, if that was against its policy and nobody asked for it.
                      nullable: true
                      type: string
                    reviewedInterruption:
                      description: The id of the last interrupted apply that needs no more attention.
                      nullable: true
                      type: string
                    state:
                      description: The fields of `Terraform.spec` that say where the state is and who reaches it.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    stateLost:
                      description: A plan has found its state empty, so nothing can be destroyed through it.
                      type: boolean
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
                  `Claimed` while the claim exists, `Retained` once it was deleted and left state behind,
                  `Orphaned` if it vanished without its finalizer and its Terraform objects still run.
                enum:
                - Claimed
                - Retained
                - Orphaned
                type: string
            required:
            - claim
            - clusterName
            - composition
            - standing
            type: object
          status:
            description: >-
              Written only for an object of another team's CRD, whose own status has no room
              for ours.
            nullable: true
            properties:
              claim:
                description: The conditions and stages, as the status of any other claim shows them.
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
    resources: [compositions/status, claimrecords/status, planapprovals/status]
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
    resources: [planapprovals]
    verbs: [get, list, watch]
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
  # State, plans, inputs and outputs.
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
          env:
            - name: CLUSTER_NAME
              valueFrom:
                configMapKeyRef:
                  name: claimform-cluster
                  key: name
            - name: RUST_LOG
              value: "warn,claimform=info"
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
