//! Tests a module that writes a file while it is planned, and needs it in the pod that applies.

use serde_json::json;

use crate::entry::destroy;
use crate::moto::Moto;
use crate::support::TestEnv;

#[test]
fn a_lambda_built_with_archive_file_is_ready_under_the_default_gate() {
    let env = TestEnv::new("lambda");
    let mut moto = Moto::start(&env.name);
    let keys = moto.keys_of("333333333333");
    let trust = json!({"Version": "2012-10-17", "Statement": [{
        "Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "lambda.amazonaws.com"},
    }]});
    let role = json!({"RoleName": "function", "AssumeRolePolicyDocument": trust.to_string()});
    let role = moto.call(&keys, "iam create_role", role)["Role"]["Arn"].take();

    let vars = json!({"role": role, "answer": "{{ claim.spec.size }}"});
    let mut env = env.with_module("lambda", &vars);
    let mut variables = moto.runner_env().to_vec();
    variables.extend([
        json!({"name": "AWS_ACCESS_KEY_ID", "value": keys["AccessKeyId"]}),
        json!({"name": "AWS_SECRET_ACCESS_KEY", "value": keys["SecretAccessKey"]}),
    ]);
    env.spec["terraform"] = json!({"runnerPodTemplate": {"spec": {"env": variables}}});
    env.spec["providers"] = json!({"aws": {"region": "us-east-1"}});
    env.spec["status"] = json!({"hash": "$.stages.lambda.outputs.code_hash"});
    let mut uploaded = || {
        let name = json!({"FunctionName": "answer"});
        moto.call(&keys, "lambda get_function", name)["Configuration"]["CodeSha256"].take()
    };

    let claim = env.ready_claim(json!({"size": 1}));
    let first = uploaded();
    assert!(first.is_string());
    assert_eq!(claim.get()["status"]["hash"], first);

    claim.patch(json!({"spec": {"size": 2}}));
    let second = claim.until_ready()["status"]["hash"].take();
    assert_ne!(second, first);
    assert_eq!(uploaded(), second);

    destroy(&claim);
    assert!(uploaded().is_null());
}
