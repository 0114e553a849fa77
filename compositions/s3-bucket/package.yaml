# No artifact is published at this URL. This file serves `claimform check` and `claimform test`.
apiVersion: claimform.dev/v1alpha1
kind: ModulePackage
metadata:
  name: s3-bucket-0.1.0
spec:
  url: oci://registry.example.com/s3-bucket
  digest: sha256:9a0a44f0315dea8f5b43a534bfb9f5b1a37f82a25fd563c82d21764408e777d0
  modules:
    bucket:
      variables:
        account_id:
          type: string
          required: true
          description: The AWS account. Credentials of any other are refused.
        force_destroy:
          type: bool
          default: "false"
          description: >-
            Whether destroying the bucket first deletes its objects. Otherwise it fails
            unless there are none.
        name:
          type: string
          required: true
          description: Name of the bucket.
        region:
          type: string
          required: true
          description: The AWS region.
        tags:
          type: map(string)
          default: "{}"
          description: Tags for the bucket.
        versioning:
          type: bool
          default: "true"
          description: Whether overwritten and deleted objects are kept.
      outputs:
        arn:
          description: Its ARN, for IAM policies.
        bucket:
          description: Name of the bucket.
        region:
          description: Its region.
  moduleProviders:
    bucket:
      aws:
        source: hashicorp/aws
        configured: true
