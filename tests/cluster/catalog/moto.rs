//! Runs moto, which imitates AWS on loopback.

use std::io::{BufRead, BufReader, Write};
use std::process::ChildStdout;

use serde_json::{Value, json};

use super::entry::{ChildProcess, Entry, TOOLS};
use crate::support::{Object, SANDBOX, stdout_of};

/// A running moto server. It stops when it is dropped.
pub struct Moto {
    url: Value,
    answers: BufReader<ChildStdout>,
    process: ChildProcess,
}

impl Moto {
    /// Starts a server whose log is named after this test.
    pub fn start(test: &str) -> Self {
        let mut python = SANDBOX.command(TOOLS.join("conda/bin/python").to_str().unwrap());
        python.args(["-I", "tests/sandbox/s3_server.py"]).envs([
            ("HOME", SANDBOX.directory.to_str().unwrap()),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]);
        let mut process = ChildProcess::start(&format!("moto-{test}"), &mut python);
        let mut moto = Self {
            url: Value::Null,
            answers: BufReader::new(process.0.stdout.take().unwrap()),
            process,
        };
        moto.url = moto.answer();
        moto
    }

    fn answer(&mut self) -> Value {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("moto ended; see its log")
    }

    /// Calls an operation, such as `s3 list_buckets`, and returns its response or its error.
    pub fn call(&mut self, keys: &Value, operation: &str, arguments: Value) -> Value {
        let (service, operation) = operation.split_once(' ').unwrap();
        let mut request = json!({"service": service, "operation": operation, "keys": keys});
        request["arguments"] = arguments;
        writeln!(self.process.0.stdin.as_mut().unwrap(), "{request}").unwrap();
        self.answer()
    }

    /// Returns credentials for an account. moto tells accounts apart by the keys that it has
    /// issued.
    pub fn keys_of(&mut self, account: &str) -> Value {
        let anyone = json!({"AccessKeyId": "test", "SecretAccessKey": "test"});
        let role = json!({"RoleArn": format!("arn:aws:iam::{account}:role/test"), "RoleSessionName": "test"});
        self.call(&anyone, "sts assume_role", role)["Credentials"].take()
    }

    /// Returns the names of an account's buckets.
    pub fn buckets(&mut self, keys: &Value) -> Vec<Value> {
        let listed = self.call(keys, "s3 list_buckets", json!({}));
        let buckets = listed["Buckets"].as_array().unwrap().iter();
        buckets.map(|bucket| bucket["Name"].clone()).collect()
    }

    /// Returns the entries of a runner's `env` that send its AWS requests here.
    ///
    /// The SDK puts the account before the endpoint's host to read tags. With moto as the proxy too,
    /// neither that name nor any other is looked up.
    pub fn runner_env(&self) -> [Value; 3] {
        ["AWS_ENDPOINT_URL", "HTTP_PROXY", "HTTPS_PROXY"]
            .map(|name| json!({"name": name, "value": self.url}))
    }

    /// Adds an account and a namespace to the entry `s3-bucket`, and claims a bucket there. Returns
    /// the claim and the account's keys.
    pub fn claim_bucket(
        &mut self,
        entry: &Entry,
        [environment, account, region]: [&str; 3],
    ) -> (Object, Value) {
        let keys = self.keys_of(account);
        stdout_of(entry.section("Adding an account").envs([
            ("ACCOUNT", account),
            ("KEY_ID", keys["AccessKeyId"].as_str().unwrap()),
            ("SECRET_KEY", keys["SecretAccessKey"].as_str().unwrap()),
        ]));
        let mut namespace = entry.file("namespace.yaml");
        namespace["metadata"] = json!({"name": format!("catalog-{environment}"), "labels": {
            "platform.example.com/environment": environment,
            "platform.example.com/aws-account": account,
            "platform.example.com/aws-region": region,
        }});
        let mut claim = entry.example();
        claim["metadata"]["namespace"] = Object::apply(&namespace).name.into();
        (Object::apply(&claim), keys)
    }
}
