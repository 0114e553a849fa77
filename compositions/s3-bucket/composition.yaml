apiVersion: claimform.dev/v1alpha1
kind: Composition
metadata:
  name: s3-bucket
spec:
  claim:
    apiVersion: platform.example.com/v1alpha1
    kind: S3Bucket
    description: A private, encrypted S3 bucket, in the AWS account and region of its namespace.
    schema:
      versioning: boolean | default=true description="Whether overwritten and deleted objects are kept"
      bucketName: string | immutable=true pattern="^[a-z0-9][a-z0-9-]{1,61}[a-z0-9]$" description="The bucket's whole name, for one that is imported"
    columns:
      - {name: Bucket, type: string, jsonPath: .status.bucket}
      - {name: Region, type: string, jsonPath: .status.region}
  package: s3-bucket-0.1.0
  locals:
    # Joined to text, a missing label is an error that names it.
    account: "{{ ns.labels['platform.example.com/aws-account'] ~ '' }}"
    region: "{{ ns.labels['platform.example.com/aws-region'] ~ '' }}"
    # A missing or misspelt label counts as production.
    disposable: "{{ ns.labels['platform.example.com/environment'] | default('production') in ['development', 'staging'] }}"
  deletionPolicy: "{{ 'Destroy' if locals.disposable else 'Retain' }}"
  terraform:
    runnerPodTemplate:
      spec:
        env:
          - name: AWS_ACCESS_KEY_ID
            valueFrom: {secretKeyRef: {name: "aws-{{ locals.account }}", key: access-key-id}}
          - name: AWS_SECRET_ACCESS_KEY
            valueFrom: {secretKeyRef: {name: "aws-{{ locals.account }}", key: secret-access-key}}
          # Never fall back on the node's own role.
          - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
  stages:
    - name: bucket
      module: bucket
      vars:
        name: "{{ claim.spec.bucketName | default(original.name[:46] | replace('.', '-') ~ '-' ~ id) }}"
        account_id: "{{ locals.account }}"
        region: "{{ locals.region }}"
        versioning: "{{ claim.spec.versioning }}"
        force_destroy: "{{ locals.disposable }}"
        tags:
          namespace: "{{ ns.name }}"
          claim: "{{ claim.metadata.name }}"
  status:
    bucket: $.stages.bucket.outputs.bucket
    arn: $.stages.bucket.outputs.arn
    region: $.stages.bucket.outputs.region
  connectionSecret:
    data:
      bucket: "{{ stages.bucket.outputs.bucket }}"
      region: "{{ stages.bucket.outputs.region }}"
