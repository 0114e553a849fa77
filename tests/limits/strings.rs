//! Tests that any string in a claim reaches the module's variable unchanged.

use std::fs;

use data_encoding::BASE64;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::render_support::render;
use crate::support::{claim, platform, read_by_kubectl, stdout_of, tool, values_of_v};

/// Matches text that has a special meaning in YAML, JSON, Jinja, HCL or a Go template.
const SYNTAX: &str = concat!(
    r"\{\{ id \}\}|\{%|\{#|\$\{var\.v\}|%\{|\$\$\{|\{\{ \.values \}\}|---|\.\.\.|<<|: | #|\\u0041|",
    r"null|yes|No|on|y|~|0o7|0x1F|0b1|1e3|1_0|\.inf|1:30|2024-01-02|\r\n|",
    r"[ -/:-@\[-`{-~]|[0-9]|[ \t\n]|[\x00-\x1f\x7f-\xa0\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}é😀]"
);

fn strings(fragment: &str) -> impl Strategy<Value = Vec<String>> + use<> {
    let text = format!("(?:{fragment}){{0,3}}|(?:{fragment}){{0,60}}");
    prop::collection::vec(proptest::string::string_regex(&text).unwrap(), 1..1000)
}

/// Renders a claim that passes the strings as values, as keys and inside text, and returns the
/// output.
fn printed(strings: &[String], format: &str) -> String {
    let passed = json!({
        "whole": "{{ claim.spec.o.list }}",
        "keys": "{{ claim.spec.o.keys }}",
        "text": "{% for s in claim.spec.o.list %}<{{ s }}>{% endfor %}",
    });
    let stages = json!({"stages": [{"name": "s", "vars": {"v": passed, "secret": passed}}]});
    let o = json!({"list": strings, "keys": expected(strings)["keys"]});
    let text = format!("{}{}", platform(stages), claim("a", json!({"o": o})));
    let finished = render(&format!("in.json -o {format}"), &[("in.json", &text)]);
    assert_eq!(finished.code, Some(0), "{}", finished.stderr);
    finished.stdout
}

fn expected(strings: &[String]) -> Value {
    let keys: Value = strings.iter().map(|text| (text.clone(), 1)).collect();
    let text = format!("<{}>", strings.join("><"));
    json!({"whole": strings, "keys": keys, "text": text})
}

/// Returns the file of sensitive variables that the runner is given.
fn inputs_file(objects: &[Value]) -> Vec<u8> {
    stored_file(objects, "inputs.json")
}

/// Returns one key of the stage's input Secret.
fn stored_file(objects: &[Value], key: &str) -> Vec<u8> {
    let secret = objects.iter().find(|object| object["kind"] == "Secret");
    let encoded = secret.unwrap()["data"][key].as_str().unwrap();
    BASE64.decode(encoded.as_bytes()).unwrap()
}

#[track_caller]
fn assert_arrived(found: &Value, strings: &[String]) {
    for (index, text) in strings.iter().enumerate() {
        assert_eq!(found["whole"][index], *text);
        assert_eq!(found["keys"][text], 1, "the key {text:?}");
    }
    assert_eq!(*found, expected(strings));
}

/// A case is a batch of strings, since each starts several processes. A failure names its string.
fn batches(cases: u32) -> Config {
    Config {
        cases,
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(batches(3))]

    #[test]
    fn any_string_is_printed_as_kubectl_reads_it(strings in strings(&format!("{SYNTAX}|(?s:.)"))) {
        for format in ["yaml", "json"] {
            let objects = read_by_kubectl(&printed(&strings, format));
            assert_arrived(&values_of_v(&objects)[0], &strings);
            let inputs: Value = serde_json::from_slice(&inputs_file(&objects)).unwrap();
            assert_arrived(&inputs["secret"], &strings);
        }
    }
}

proptest! {
    #![proptest_config(batches(1))]

    /// These have no combining marks, which OpenTofu composes in every string.
    #[test]
    fn opentofu_reads_the_same_strings(strings in strings(SYNTAX)) {
        let home = TempDir::new().unwrap();
        let objects = read_by_kubectl(&printed(&strings, "yaml"));
        let module = "variable \"v\" {}\nvariable \"secret\" { sensitive = true }\n\
                      output \"both\" {\n value = [var.v, var.secret]\n sensitive = true\n}\n";
        let plain = json!({"v": values_of_v(&objects)[0]}).to_string();
        fs::write(home.path().join("main.tf"), module).unwrap();
        fs::write(home.path().join("plain.auto.tfvars.json"), plain).unwrap();
        fs::write(home.path().join("secret.auto.tfvars.json"), inputs_file(&objects)).unwrap();
        stdout_of(tool("tofu", home.path()).args(["apply", "-auto-approve"]));
        let both = stdout_of(tool("tofu", home.path()).args(["output", "-json", "both"]));
        for found in serde_json::from_str::<[Value; 2]>(&both).unwrap() {
            assert_arrived(&found, &strings);
        }
    }

    /// A provider does not show what it was given, so its arguments are evaluated as an output.
    #[test]
    fn opentofu_reads_the_same_strings_in_providers(mut strings in strings(SYNTAX)) {
        let code = ["//", "dynamic", "alias", "for_each", "version", "\r${1}", "\u{feff}a", "$$${"];
        strings.extend(code.map(str::to_owned));
        // A template that gives a provider an empty string is refused.
        strings.retain(|it| !it.is_empty());
        let text = expected(&strings).to_string();
        let object = |kind: &str, field: &str| json!({
            "apiVersion": "v1", "kind": kind, field: {"all": text},
            "metadata": {"name": "a", "namespace": "p", "labels": {"claimform.dev/readable": "true"}},
        });
        let read = |kind: &str| json!({"apiVersion": "v1", "kind": kind, "namespace": "p", "name": "a"});
        let fields = json!({
            "reads": {"plain": read("ConfigMap"), "secret": read("Secret")},
            "providers": {"cloud": {
                "plain": "{{ reads.plain.data.all | fromjson }}",
                "secret": "{{ reads.secret.data.all | fromjson }}",
            }},
            "stages": [{"name": "s"}],
        });
        let input = format!("{}{}", platform(fields), claim("a", json!({})));
        let (plain, secret) = (object("ConfigMap", "data"), object("Secret", "stringData"));
        let (plain, secret) = (plain.to_string(), secret.to_string());
        let files = [("in.json", &*input), ("plain.json", &*plain), ("secret.json", &*secret)];
        let objects = render("in.json plain.json secret.json -o json", &files).items();

        let mut module: Value = serde_json::from_slice(&stored_file(&objects, "file-0")).unwrap();
        let providers = module.as_object_mut().unwrap().remove("provider").unwrap();
        module["output"]["block"] = json!({"value": providers["cloud"][0], "sensitive": true});
        let home = TempDir::new().unwrap();
        fs::write(home.path().join("main.tf.json"), module.to_string()).unwrap();
        fs::write(home.path().join("secret.auto.tfvars.json"), inputs_file(&objects)).unwrap();
        stdout_of(tool("tofu", home.path()).args(["apply", "-auto-approve"]));
        let block = stdout_of(tool("tofu", home.path()).args(["output", "-json", "block"]));
        let block: Value = serde_json::from_str(&block).unwrap();
        assert_arrived(&block["plain"], &strings);
        assert_arrived(&block["secret"], &strings);
    }
}
