//! Tests the catalog entry `s3-bucket` against moto, which imitates AWS on loopback.

use serde_json::{Value, json};

use super::entry::{Entry, connection, destroy, resources_in, states};
use super::moto::Moto;
use crate::support::assert_mentions;

#[test]
fn a_namespace_chooses_where_a_private_bucket_goes_and_whether_it_stays() {
    let entry = Entry::new("s3-bucket").install();
    let mut moto = Moto::start(&entry.env.name);
    entry.adapt(|spec| {
        let env = spec["terraform"]["runnerPodTemplate"]["spec"]["env"]
            .as_array_mut()
            .unwrap();
        assert!(env.contains(&json!({"name": "AWS_EC2_METADATA_DISABLED", "value": "true"})));
        env.extend(moto.runner_env());
        // Each start of this provider takes seconds, and the gate would treble the runs.
        spec["autoApprove"] = true.into();
    });
    let places = [
        ["production", "111111111111", "eu-west-1"],
        ["development", "222222222222", "us-east-2"],
    ];

    let claims = places.map(|place @ [_, _, region]| {
        let (claim, keys) = moto.claim_bucket(&entry, place);
        let bucket = claim.until_ready()["status"]["bucket"].take();
        assert_eq!(connection(&claim, "bucket"), bucket);
        assert_eq!(connection(&claim, "region"), region);
        assert_eq!(moto.buckets(&keys), std::slice::from_ref(&bucket));
        let mut get =
            |what: &str| moto.call(&keys, &format!("s3 get_{what}"), json!({"Bucket": bucket}));
        assert_eq!(get("bucket_location")["LocationConstraint"], region);
        assert_eq!(
            get("public_access_block")["PublicAccessBlockConfiguration"],
            json!({"BlockPublicAcls": true, "IgnorePublicAcls": true, "BlockPublicPolicy": true, "RestrictPublicBuckets": true})
        );
        assert_mentions(&get("bucket_encryption"), &["AES256"]);
        assert_mentions(&get("bucket_ownership_controls"), &["BucketOwnerEnforced"]);
        assert_mentions(
            &get("bucket_policy")["Policy"],
            &["Deny", "aws:SecureTransport"],
        );
        assert_eq!(get("bucket_versioning")["Status"], "Enabled");
        // The policy refuses an upload without TLS, which moto lacks.
        moto.call(&keys, "s3 delete_bucket_policy", json!({"Bucket": bucket}));
        let object = json!({"Bucket": bucket, "Key": "upload", "Body": "content"});
        assert_mentions(&moto.call(&keys, "s3 put_object", object), &["ETag"]);
        (claim, keys)
    });

    let [
        (production, production_keys),
        (development, development_keys),
    ] = claims;
    let retained = production.get();
    production.delete();
    destroy(&development);
    production.until_gone();
    assert_eq!(moto.buckets(&development_keys), [Value::Null; 0]);
    assert_eq!(
        moto.buckets(&production_keys),
        [retained["status"]["bucket"].clone()]
    );
    assert!(resources_in(&states(&retained)[0]) > 0);
}
