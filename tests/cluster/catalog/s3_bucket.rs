//! Tests the catalog entry `s3-bucket` against moto, which imitates AWS on loopback.

use serde_json::{Value, json};

use super::entry::{Entry, connection, destroy, resources_in, states};
use super::moto::Moto;
use crate::support::{Object, SANDBOX, TestEnv, assert_mentions, stdout_of};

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

#[test]
fn a_hand_made_bucket_is_imported_with_the_module_unchanged() {
    let (entry, mut env) = (
        Entry::new("s3-bucket"),
        TestEnv::without_lock("bucket-import"),
    );
    let mut moto = Moto::start(&env.name);
    let keys = moto.keys_of("333333333333");
    let bucket = || json!({"Bucket": "made-by-hand"});
    moto.call(&keys, "s3 create_bucket", bucket());
    let upload = json!({"Bucket": "made-by-hand", "Key": "kept", "Body": "content"});
    moto.call(&keys, "s3 put_object", upload);

    // The other test gives the installed entry its own moto, so this one serves a copy.
    let push = "claimform() { \"$0\" \"$@\"; }; claimform package push compositions/s3-bucket/modules \
                oci://$CLAIMFORM_REGISTRY/s3-bucket:0.1.0 | kubectl apply -f -";
    stdout_of(SANDBOX.command("bash").args([
        "-o",
        "pipefail",
        "-c",
        push,
        env!("CARGO_BIN_EXE_claimform"),
    ]));
    let mut spec = entry.file("composition.yaml")["spec"].take();
    for field in ["apiVersion", "kind"] {
        spec["claim"][field] = env.spec["claim"][field].take();
    }
    spec["runnerNamespace"] = env.runners.as_str().into();
    let variables = &mut spec["terraform"]["runnerPodTemplate"]["spec"]["env"];
    variables.as_array_mut().unwrap().extend(moto.runner_env());
    env.spec = spec;
    env.serve();
    Object::apply(&json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"name": "aws-333333333333", "namespace": env.runners},
        "stringData": {"access-key-id": keys["AccessKeyId"], "secret-access-key": keys["SecretAccessKey"]},
    }));
    Object::at("v1", "Namespace", None, &env.name).patch(json!({"metadata": {"labels": {
        "platform.example.com/aws-account": "333333333333",
        "platform.example.com/aws-region": "us-east-1",
    }}}));

    stdout_of(
        env.command("import", "orders")
            .arg("aws_s3_bucket.this=made-by-hand"),
    );
    let claim = env.claim("orders", json!({"bucketName": "made-by-hand"}));
    let plan = claim.until_plan();
    let resources = plan["resources"].as_array().unwrap().iter();
    let actions: Vec<_> = resources
        .filter(|it| it["address"] == "aws_s3_bucket.this")
        .map(|it| &it["action"])
        .collect();
    assert_eq!(
        json!([actions, plan["destroy"]]),
        json!([["update", "import"], 0])
    );
    env.approve(&plan);
    assert_eq!(claim.until_ready()["status"]["bucket"], "made-by-hand");
    assert_eq!(moto.buckets(&keys), ["made-by-hand"]);
    assert_eq!(
        moto.call(&keys, "s3 get_bucket_versioning", bucket())["Status"],
        "Enabled"
    );
    // The module's policy refuses a request without TLS, which moto lacks.
    moto.call(&keys, "s3 delete_bucket_policy", bucket());
    assert_eq!(
        moto.call(&keys, "s3 list_objects_v2", bucket())["Contents"][0]["Key"],
        "kept"
    );
}
