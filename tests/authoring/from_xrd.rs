//! Tests `claimform init --from-xrd`, which writes a Composition for a Crossplane XRD.

use serde_json::{Value, json};

use crate::support::{User, XRD, assert_says, replaced, yaml};

const WITH_MODULE: &str = "--from-xrd xrd.yaml --from-package awkward.yaml --module database";

fn edited(edit: impl FnOnce(&mut Value)) -> User {
    let (user, mut xrd) = (User::with_fixtures(), yaml(XRD));
    edit(&mut xrd);
    user.write("xrd.yaml", xrd.to_string());
    user
}

fn parameters() -> Value {
    json!({"storageGB": 50, "region": "eu-west-1", "backup": {"hour": 4}})
}

#[test]
fn the_claim_api_is_kept_and_what_is_not_is_named() {
    let user = User::with_fixtures();
    let notes = user.init("--from-xrd xrd.yaml");
    assert_says(
        &notes,
        &[
            "version v1alpha1 is not",
            "`defaultCompositionRef` is not",
            "column `READY` is not",
            "placeholder",
        ],
    );
    let crd = yaml(&user.succeed("schema api").stdout);
    assert_eq!(crd["metadata"]["name"], "sqlservers.data.example.org");
    assert_eq!(crd["spec"]["names"]["kind"], "SQLServer");
    assert_eq!(crd["spec"]["names"]["shortNames"], json!(["sql"]));
    let version = &crd["spec"]["versions"][0];
    assert_eq!(version["name"], "v1beta1");
    assert_eq!(version["additionalPrinterColumns"][2]["name"], "Size");

    let mut kept = user.composition()["claim"]["openAPIV3Schema"].clone();
    let fields = kept["properties"].as_object_mut().unwrap();
    for added in [
        "compositionRef",
        "compositionSelector",
        "writeConnectionSecretToRef",
    ] {
        fields.remove(added).unwrap();
    }
    let original = &yaml(XRD)["spec"]["versions"][1]["schema"]["openAPIV3Schema"];
    assert_eq!(kept, original["properties"]["spec"]);
    assert_eq!(
        user.vars(json!({"parameters": parameters()})),
        json!({"storage_gb": 50, "region": "eu-west-1", "tier": "small", "backup_hour": 4})
    );
}

#[test]
fn a_crossplane_claim_gets_its_secret_where_it_asked() {
    let user = User::with_fixtures();
    user.init(WITH_MODULE);
    user.write("outputs.yaml", "main: {host: h, password: p}");
    let secret = |spec| {
        user.render(spec, "--outputs outputs.yaml")
            .items()
            .pop()
            .unwrap()
    };
    let named = secret(json!({
        "parameters": parameters(),
        "compositionSelector": {"matchLabels": {"provider": "aws"}},
        "writeConnectionSecretToRef": {"name": "orders-conn"},
    }));
    assert_eq!(named["metadata"]["name"], "orders-conn");
    assert_eq!(named["data"], json!({"host": "aA==", "password": "cA=="}));
    let unnamed = secret(json!({"parameters": parameters()}));
    assert_eq!(unnamed["metadata"]["name"], "mine-sqlserver");
}

#[test]
fn fields_are_matched_to_variables_and_outputs_by_name() {
    let user = User::with_fixtures();
    assert_says(
        &user.init(WITH_MODULE),
        &[
            "the required variable `name` has no field",
            "`spec.parameters.tier` is named like `tier`, but is not of its type",
            "`status.password` is not carried over: its output is sensitive",
            "`status.zone` is not carried over: no output has its name",
            "key `username` is not carried over",
        ],
    );
    let mut vars = user.vars(json!({"parameters": parameters()}));
    assert!(
        vars["name"]
            .take()
            .as_str()
            .unwrap()
            .starts_with("example-")
    );
    assert_eq!(
        vars,
        json!({"name": null, "storage_gb": 50, "region": "eu-west-1", "backup_hour": 4})
    );
    assert_eq!(
        user.composition()["status"],
        json!({"endpoint": {"host": "$.stages.main.outputs.host", "port": "$.stages.main.outputs.port"}})
    );
}

#[test]
fn a_name_that_two_fields_end_in_is_not_guessed() {
    let user = edited(|xrd| {
        let root = &mut xrd["spec"]["versions"][1]["schema"]["openAPIV3Schema"];
        let named = json!({"type": "object", "properties": {"name": {"type": "string"}}});
        for parent in ["network", "owner"] {
            root["properties"]["spec"]["properties"][parent] = named.clone();
        }
    });
    assert_says(
        &user.init(WITH_MODULE),
        &["`name` has no field", "`spec.owner.name` reaches no"],
    );
}

#[test]
fn a_v2_xrd_keeps_its_own_kind_and_scope_and_has_no_connection_field() {
    for scope in [Value::Null, "Cluster".into()] {
        let user = edited(|xrd| {
            xrd["apiVersion"] = "apiextensions.crossplane.io/v2".into();
            xrd["spec"]["scope"] = scope.clone();
            xrd["spec"]["claimNames"].take();
            xrd["spec"]["connectionSecretKeys"].take();
        });
        user.init("--from-xrd xrd.yaml");
        assert_eq!(user.composition()["claim"]["scope"], scope);
        assert_eq!(user.composition()["claim"]["kind"], "XSQLServer");
        let schema = user.spec_schema();
        let fields: Vec<_> = schema["properties"].as_object().unwrap().keys().collect();
        assert_eq!(fields, ["crossplane", "parameters"]);
    }
}

#[test]
fn another_group_and_kind_let_it_run_beside_crossplane() {
    let user = edited(|xrd| drop(xrd["spec"]["versions"][1]["schema"].take()));
    user.init("--from-xrd xrd.yaml --group next.example.org --kind Sql");
    let crd = yaml(&user.succeed("schema api").stdout);
    assert_eq!(crd["metadata"]["name"], "sqls.next.example.org");
}

#[test]
fn a_rule_that_the_sample_breaks_is_pointed_out() {
    let user = edited(|xrd| {
        let root = &mut xrd["spec"]["versions"][1]["schema"]["openAPIV3Schema"];
        root["properties"]["spec"]["x-kubernetes-validations"] =
            json!([{"rule": "self.parameters.storageGB > 99", "message": "too small"}]);
    });
    let notes = user.succeed("init --from-xrd xrd.yaml --dir api").stderr;
    assert_says(&notes, &["the sample claim needs your hand", "too small"]);
}

#[test]
fn a_keyword_that_crossplane_ignores_is_dropped_and_named() {
    let user = User::new();
    user.write("xrd.yaml", replaced(XRD, "minimum: 20", "minimun: 20"));
    assert_says(
        &user.init("--from-xrd xrd.yaml"),
        &["storageGB.minimun` is not carried over"],
    );
}

/// A field as written, what is kept of it, and words of the note. Crossplane can serve each.
const LENIENT: &str = "\
    {type: string, enum: [OFF, INFO]} => {type: string, enum: [INFO]} => false in `spec.properties.f.enum`
    {type: integer, enum: ['1', '2']} => {type: integer} => `spec.properties.f.enum` is not
    {type: array, required: [a], items: {type: string}} => {type: array, items: {type: string}} => f.required` is not
    {type: object, required: [a, b], properties: {a: {type: string}}} => {type: object, required: [a], properties: {a: {type: string}}} => \"b\" in
    {type: integer, minimum: 2, maximum: 1} => {type: integer, maximum: 1} => f.minimum` is not
    {type: integer, multipleOf: 0} => {type: integer} => f.multipleOf` is not
    {type: object, anyOf: [{properties: {type: {minLength: 2, maxLength: 1}}}], properties: {type: {type: string}}} => {type: object, anyOf: [{properties: {type: {maxLength: 1}}}], properties: {type: {type: string}}} => type.minLength` is not
    {type: object, additionalProperties: {type: string, enum: [N, S]}} => {type: object, additionalProperties: {type: string, enum: [S]}} => false in
    {type: object, default: {}, x-kubernetes-validations: [{rule: '!has(self.a) || has(self.b)'}], properties: {a: {type: string, default: a}, b: {type: string}}} => {type: object, x-kubernetes-validations: [{rule: '!has(self.a) || has(self.b)'}], properties: {a: {type: string, default: a}, b: {type: string}}} => f.default` is not
    {Type: object, required: [a], Properties: {a: {type: string}}} => {type: object, required: [a], properties: {a: {type: string}}} => is now spelt `properties`
    {type: string, x-kubernetes-validations: [{rule: self != 'a', mesage: x}]} => {type: string, x-kubernetes-validations: [{rule: self != 'a'}]} => mesage` is not";

fn with_spec(spec: &str) -> User {
    let user = User::new();
    let version = format!(
        "{{name: v1, referenceable: true, schema: {{openAPIV3Schema: {{properties: {{spec: {spec}}}}}}}}}"
    );
    let xrd = format!(
        "apiVersion: apiextensions.crossplane.io/v2\nkind: CompositeResourceDefinition\n\
         spec: {{group: example.org, names: {{kind: A, plural: as}}, versions: [{version}]}}"
    );
    user.write("xrd.yaml", xrd);
    user
}

#[test]
fn what_only_the_api_server_accepts_is_dropped_and_named() {
    for row in LENIENT.lines() {
        let [written, kept, note] = row.trim().split(" => ").collect::<Vec<_>>()[..] else {
            panic!("{row} lacks a column");
        };
        let user = with_spec(&format!("{{properties: {{f: {written}}}}}"));
        let notes = user.succeed("init --from-xrd xrd.yaml --dir api").stderr;
        assert_says(&notes, &[note]);
        user.succeed("check api/composition.yaml api/package.yaml");
        let schema = &user.composition()["claim"]["openAPIV3Schema"];
        assert_eq!(schema["properties"]["f"], yaml(kept), "{written}");
    }
}

#[test]
fn properties_of_a_type_other_than_object_are_not_fields() {
    let list = "{type: array, items: {type: string}, properties: {a: {type: string}}}";
    let user = with_spec(&format!("{{properties: {{f: {list}}}}}"));
    user.init("--from-xrd xrd.yaml");
    let vars = &user.composition()["stages"][0]["vars"];
    assert_eq!(*vars, json!({"f": "{{ claim.spec.f }}"}));
}

#[test]
fn a_field_that_is_named_like_a_keyword_is_not_taken_for_one() {
    let user = with_spec("{required: [requird], properties: {Required: {type: string}}}");
    assert_says(
        &user.init("--from-xrd xrd.yaml"),
        &["`spec.required` is not"],
    );
}

#[test]
fn what_crossplane_ignores_on_spec_itself_is_dropped_and_named() {
    let user = with_spec("{nullable: true, additionalProperties: false, minProperties: 3}");
    assert_says(
        &user.init("--from-xrd xrd.yaml"),
        &[
            "`spec.nullable` is not",
            "`spec.additionalProperties` is not",
            "`spec.minProperties` is not",
        ],
    );
}

#[test]
fn a_schema_that_is_too_deep_ends_in_a_free_form_value() {
    let nest = |inner| format!("{{type: array, items: {inner}}}");
    let deep = (0..30).fold("{type: string}".to_owned(), |inner, _| nest(inner));
    let user = with_spec(&format!("{{properties: {{f: {deep}}}}}"));
    assert_says(&user.init("--from-xrd xrd.yaml"), &["takes any value"]);
}

#[test]
fn a_kind_keeps_any_spelling_that_the_api_server_accepts() {
    for kind in ["sqlServer", "Sql-Server"] {
        let user = edited(|xrd| xrd["spec"]["claimNames"]["kind"] = kind.into());
        user.init("--from-xrd xrd.yaml");
        assert_eq!(user.composition()["claim"]["kind"], kind);
    }
}

#[test]
fn a_fault_is_placed_in_the_xrd() {
    let user = User::new();
    for (from, to, place, remedy) in [
        (
            "referenceable: true",
            "referenceable: false",
            "10:3",
            "on exactly one",
        ),
        (
            "type: string, enum: [small",
            "type: strng, enum: [small",
            "33:",
            "did you mean `string`?",
        ),
        ("shortNames: [sql]", "shortNames: [SQL]", "7:", "lower-case"),
        (
            "  group: data.example.org\n",
            "",
            "4:1",
            "missing field `group`",
        ),
    ] {
        user.write("xrd.yaml", replaced(XRD, from, to));
        user.run("init --from-xrd xrd.yaml")
            .assert_refused(&format!("xrd.yaml:{place}"), remedy);
    }
}
