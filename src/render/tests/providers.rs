//! Tests of `providers`.

use serde_json::{Value, json};

use super::{assert_refused, rendered};
use crate::blueprint::testing::{assert_sole_fault, compile_with_warnings};

/// Returns one of the JSON files in a rendered stage's input Secret.
fn file(stage: &Value, key: &str) -> Value {
    serde_json::from_str(stage["inputs"][key].as_str().unwrap()).unwrap()
}

#[test]
fn a_stage_merges_its_providers_over_the_compositions() {
    let fields = "providers: {
        aws: {region: eu-west-1, profile: ci, ids: [1, 2],
              assume_role: {role_arn: 'role/{{ claim.spec.tier }}', duration: 1h}},
        aws.peer: {region: us-east-1}},
      stages: [{name: a, module: peering, providers: {aws: {
        profile: '{{ none }}', ids: [3], assume_role: {duration: '{{ none }}', session_name: a}}}}]";
    let stage = &rendered(fields, "", "")["a"];
    let role = json!({"role_arn": "role/dev", "session_name": "a"});
    assert_eq!(
        file(stage, "file-0"),
        json!({"provider": {"aws": [
            {"region": "eu-west-1", "ids": [3], "assume_role": role},
            {"alias": "peer", "region": "us-east-1"},
        ]}})
    );
    let mapping = &stage["spec"]["fileMappings"][1];
    assert_eq!(mapping["path"], "claimform_providers.tf.json");
}

#[test]
fn a_stage_gets_only_the_providers_that_its_module_may_use() {
    let fields = "providers: {aws: {}, pg: {}}, stages: [
        {name: unlisted}, {name: peering, module: peering},
        {name: plain, module: strict, vars: {name: a}}]";
    let result = rendered(fields, "", "");
    assert_eq!(
        result["unlisted"]["providers"],
        json!({"aws": {}, "pg": {}})
    );
    assert_eq!(result["peering"]["providers"], json!({"aws": {}}));
    assert_eq!(result["plain"]["providers"], json!({}));
    assert_eq!(result["plain"]["inputs"], Value::Null);
}

#[test]
fn a_provider_that_only_a_called_module_declares_gets_its_source() {
    let fields = "providers: {aws: {}, pg: {}}, stages: [{name: a, module: cloud}]";
    assert_eq!(
        file(&rendered(fields, "", "")["a"], "file-1"),
        json!({"terraform": {"required_providers": {"pg": {"source": "acme/pg"}}}})
    );
}

#[test]
fn a_secret_travels_as_a_sensitive_variable_and_not_in_the_file() {
    let fields = "stages: [{name: a}, {name: b, providers: {pg: {
        host: '{{ stages.a.outputs.host }}', login: {key: 'x{{ stages.a.outputs.password }}'}}}}]";
    assert_eq!(rendered(fields, "", "")["b"], json!({"waits": ["a"]}));
    let stage = &rendered(fields, "", "a: {host: db, password: hunter2}")["b"];
    assert_eq!(
        file(stage, "file-0"),
        json!({
            "provider": {"pg": [{"host": "db", "login": {"key": "${var.claimform_provider_secrets[0]}"}}]},
            "variable": {"claimform_provider_secrets": {"sensitive": true}},
        })
    );
    let secrets = json!({"claimform_provider_secrets": ["xhunter2"]});
    assert_eq!(file(stage, "inputs.json"), secrets);
    assert!(!stage["spec"].to_string().contains("hunter2"));
}

#[test]
fn a_nested_key_cannot_be_a_comment_or_a_dynamic_block() {
    let fields = "providers: {aws: {block: [{//: 1, dynamic: 2, alias: 3}]}}";
    assert_eq!(
        file(&rendered(fields, "", "")["a"], "file-0")["provider"]["aws"][0]["block"],
        json!([{"${\"//\"}": 1, "${\"dynamic\"}": 2, "alias": 3}])
    );
}

#[test]
fn free_text_cannot_reach_a_provider() {
    assert_refused(
        "",
        "providers: {aws: {region: '{{ claim.spec.text }}'}} => providers.aws.region => any text
         providers: {aws: {t: {tags: '{{ claim.metadata.labels }}'}}} => providers.aws.t.tags => any text
         providers: {aws: {t: '{{ {claim.spec.text: 1} }}'}} => providers.aws.t => any text
         providers: {aws: {t: '{% for k in claim.spec.tags %}{{ k }}{% endfor %}'}} => providers.aws.t => any text
         locals: {x: '{{ claim.spec.text }}'}, providers: {aws: {t: '{{ locals.x }}'}} => providers.aws.t => any text
         reads: {r: {apiVersion: v1, kind: Secret, name: s}}, providers: {aws: {t: '{{ reads.r.data.k }}'}} => providers.aws.t => any text
         stages: [{name: a, vars: {v: '{{ claim.spec.text }}'}}, {name: b, providers: {aws: {t: '{{ stages.a.outputs.host }}'}}}] => stages[1].providers.aws.t => any text
         stages: [{name: a, forEach: {items: '{{ claim.spec.tags }}'}, providers: {aws: {t: '{{ key }}'}}}] => stages[0].providers.aws.t => any text
         stages: [{name: a, forEach: {items: '{{ claim.spec.sites }}', key: '{{ item.name }}'}, providers: {aws: {t: '{{ item.name }}'}}}] => stages[0].providers.aws.t => any text",
    );
}

#[test]
fn a_claim_may_choose_among_closed_values() {
    let fields = "stages: [{name: a, forEach: {items: '{{ claim.spec.sites }}', key: '{{ item.name }}'},
        providers: {aws: {region: '{{ item.region }}', retries: '{{ claim.spec.size }}',
          fips: '{{ claim.spec.flag }}', role: '{{ ns.labels.team }}-{{ claim.metadata.namespace }}',
          profile: '{{ ns.labels.profile | default(none) }}'}}}]";
    assert_eq!(
        rendered(fields, "flag: true, sites: [{name: x, region: us}]", "")["a/x"]["providers"],
        json!({"aws": {"region": "us", "retries": 20, "fips": true, "role": "red-shop"}})
    );
}

#[test]
fn a_configuration_that_is_not_values_or_does_not_fit_its_module_is_refused() {
    assert_refused(
        "",
        r#"providers: {aws: {alias: peer}} => providers.aws.alias => `aws.replica`
         providers: {aws: {version: '6.0'}} => providers.aws.version => lock file
         providers: {aws: {for_each: [a]}} => providers.aws.for_each => `forEach`
         providers: {aws: {dynamic: {}}} => providers.aws.dynamic => as a list
         providers: {aws: {_: {}}} => providers.aws._ => only values
         providers: {aws: {//: a}} => providers.aws["//"] => not the name of an argument
         providers: {hashicorp/aws: {}} => providers["hashicorp/aws"] => `required_providers`
         providers: {aws.a.b: {}} => providers["aws.a.b"] => `required_providers`
         providers: {aws: '{{ {"alias": 1} }}'} => providers.aws => not a map
         providers: {aws: [{region: a}]} => providers.aws => its own key
         providers: {aws: null} => providers.aws => `{}`
         providers: {aws: {role: {arn: null}}} => providers.aws.role.arn => it is empty
         providers: {aws: {role: [{arn: '{{ ns.labels.role }}'}]}} => providers.aws.role[0].arn => absent
         providers: {asw: {}}, stages: [{name: a, module: cloud}] => providers.asw => did you mean `aws`?
         stages: [{name: a, module: peering, providers: {pg: {}}}] => stages[0].providers.pg => does not use
         stages: [{name: a, module: own, providers: {aws: {}}}] => stages[0].providers.aws => its own `provider` block
         providers: {aws: {}}, stages: [{name: a, module: own}] => providers.aws => the stage `a`"#,
    );
}

#[test]
fn an_absent_or_empty_value_is_refused_at_any_depth() {
    assert_refused(
        "",
        r#"providers: {aws: {role: '{{ [{"arn": ns.labels.role}] }}'}} => providers.aws.role => absent
         locals: {r: {arn: '{{ ns.labels.role }}', n: x}}, providers: {aws: {role: '{{ locals.r }}'}} => locals.r.arn => absent
         locals: {ids: ['{{ ns.labels.id }}', b]}, providers: {aws: {id: '{{ locals.ids[0] }}'}} => locals.ids[0] => absent
         locals: {a: '{{ {"arn": ns.labels.role} }}', b: '{{ locals.a }}'}, providers: {aws: {role: '{{ locals.b }}'}} => locals.a => absent
         locals: {a: {dev: {arn: '{{ ns.labels.role }}'}}}, providers: {aws: {role: '{{ locals.a[claim.spec.tier] }}'}} => locals.a.dev.arn => absent
         stages: [{name: a, forEach: {items: {x: {role: {arn: '{{ ns.labels.role }}'}}}}, providers: {aws: {role: '{{ item.role }}'}}}] => stages[0].forEach.items.x.role.arn => absent
         locals: {a: {dev: {arn: '{{ ns.labels.role | default(none) }}'}}}, providers: {aws: {role: '{{ locals.a[claim.spec.tier] }}'}} => providers.aws.role => a null
         providers: {aws: {role: '{{ {"arn": ns.labels.role | default("")} }}'}} => providers.aws.role => empty string"#,
    );
}

#[test]
fn an_absent_value_that_is_not_used_or_has_a_default_is_allowed() {
    let fields = r#"locals: {profile: '{{ ns.labels.profile }}',
        sites: {dev: {region: eu}, prod: {region: '{{ ns.labels.region | default(none) }}'}}},
      providers: {aws: {region: '{{ locals.sites[claim.spec.tier].region }}', zone: '{{ ns.labels.zone }}', text: '',
        profile: '{{ locals.profile | default("ci") }}', role: '{{ "" | default(none, true) }}'}},
      stages: [{name: a, providers: {aws: {zone: b}}}]"#;
    assert_eq!(
        rendered(fields, "", "")["a"]["providers"],
        json!({"aws": {"region": "eu", "zone": "b", "text": "", "profile": "ci"}})
    );
}

#[test]
fn a_modules_empty_block_is_filled_from_an_override_file() {
    let fields =
        "providers: {aws: {region: a}, aws.peer: {region: b}}, stages: [{name: a, module: stub}]";
    let stage = &rendered(fields, "", "")["a"];
    let blocks = ["file-0", "file-1"].map(|key| file(stage, key)["provider"]["aws"].take());
    assert_eq!(
        blocks,
        [
            json!([{"region": "a"}]),
            json!([{"alias": "peer", "region": "b"}])
        ]
    );
}

#[test]
fn an_alias_that_nothing_defines_gets_a_warning() {
    let warnings_with = |providers: &str| {
        let fields = format!("providers: {providers}, stages: [{{name: a, module: peering}}]");
        let mut warnings = Vec::new();
        compile_with_warnings(&fields, "", &mut warnings).unwrap();
        warnings.iter().map(ToString::to_string).collect::<Vec<_>>()
    };
    let misspelt = warnings_with("{aws.pear: {}}");
    assert_sole_fault("", &misspelt, "spec.stages[0].providers", "add `aws.peer`");
    assert_eq!(warnings_with("{aws.peer: {}}"), [""; 0]);
}
