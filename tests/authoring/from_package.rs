//! Tests `claimform init --from-package`, which writes a Composition for a module.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::{AWKWARD, CLAIMFORM, User, assert_says, replaced, yaml};
use crate::user::stdout_of;

fn initialised(module: &str) -> User {
    let user = User::with_fixtures();
    assert_eq!(
        user.init(&format!("--from-package awkward.yaml --module {module}")),
        ""
    );
    user
}

fn with_variables(variables: Value) -> User {
    let mut package = yaml(AWKWARD);
    package["spec"]["modules"] = json!({});
    package["spec"]["modules"]["."]["variables"] = variables;
    let user = User::new();
    user.write("module.yaml", serde_saphyr::to_string(&package).unwrap());
    user
}

#[test]
fn variables_become_fields_with_their_types_defaults_and_descriptions() {
    let schema = initialised(".").spec_schema();
    assert_eq!(schema["required"], json!(["name", "range", "users"]));
    for (field, expected) in [
        (
            "size_gb",
            json!({"type": "number", "description": "Disk size (module default: 20)"}),
        ),
        (
            "sizeGb",
            json!({"type": "string", "description": "Module default: 5"}),
        ),
        ("dryRun", json!({"type": "boolean"})),
        (
            "range",
            yaml("{type: array, items: {type: number}, minItems: 2, maxItems: 2}"),
        ),
    ] {
        assert_eq!(schema["properties"][field], expected, "{field}");
    }
    assert_eq!(
        schema["properties"]["name"]["description"],
        "Say \"hi\" | {{ id }}: # not a comment\n\\ second line"
    );
}

#[test]
fn each_value_reaches_the_module_under_its_own_name() {
    let shared = r#"name: a, range: [1, 2], users: [{user_name: b}], größe: 2.5, "on": true,
        size_gb: 30, sizeGb: "6", backup: {keep_days: 1}"#;
    assert_eq!(
        initialised(".").vars(yaml(&format!("{{{shared}, dryRun: true}}"))),
        yaml(&format!("{{{shared}, dry-run: true}}"))
    );
}

#[test]
fn defaults_are_left_to_the_module_at_every_depth_and_shown_in_descriptions() {
    // `any` brings the OpenAPI form of the schema.
    for extra in ["string", "any"] {
        let window = "optional(object({hour = optional(number, 3)}), {})";
        let user = with_variables(json!({
            "size": {"type": "number", "default": "20", "description": "Disk size"},
            "zone": {"type": "string", "default": "null"},
            "tags": {"type": "map(string)", "default": r#"{"team": null}"#},
            "script": {"type": "string", "default": json!("é".repeat(3000)).to_string()},
            "backup": {"type": format!("object({{window = {window}}})"), "default": "{}"},
            "users": {"type": "list(object({admin = optional(bool, false), role = optional(string, null)}))"},
            "extra": {"type": extra},
        }));
        user.init("--from-package module.yaml");
        for spec in ["{}", "{backup: {}, users: [{}]}", "{backup: {window: {}}}"] {
            assert_eq!(user.vars(yaml(spec)), yaml(spec));
        }
        assert_says(&user.read("api/test.yaml"), &["expectAbsent"]);

        let fields = &user.spec_schema()["properties"];
        let window = &fields["backup"]["properties"]["window"];
        let user_fields = &fields["users"]["items"]["properties"];
        let script = format!("Module default: \"{}…", "é".repeat(199));
        for (field, description) in [
            (&fields["size"], Some("Disk size (module default: 20)")),
            (&fields["zone"], None),
            (&fields["tags"], Some(r#"Module default: {"team":null}"#)),
            (&fields["script"], Some(&script)),
            (window, Some("Module default: {}")),
            (&window["properties"]["hour"], Some("Module default: 3")),
            (&user_fields["admin"], Some("Module default: false")),
            (&user_fields["role"], None),
        ] {
            assert_eq!(field["description"].as_str(), description, "{field}");
        }
    }
}

#[test]
fn outputs_go_to_the_status_and_sensitive_ones_to_a_secret() {
    let composition = initialised(".").composition();
    assert_eq!(
        composition["status"],
        json!({
            "conditionsOutput": "$.stages.main.outputs.conditions",
            "dbHost": "$.stages.main.outputs.db_host",
            "readReplica": "$.stages.main.outputs['read-replica']",
        })
    );
    assert_eq!(
        composition["connectionSecret"],
        json!({"data": {"password": "{{ stages.main.outputs.password }}"}})
    );
}

#[test]
fn an_untyped_variable_takes_any_value() {
    let user = initialised("./untyped/");
    for anything in [json!("a"), json!([1, "b"]), json!({"c": {"d": true}})] {
        let vars = user.vars(json!({"anything": anything, "pair": ["a", 1], "limits": {}}));
        assert_eq!(
            (&vars["anything"], &vars["limits"]),
            (&anything, &json!({}))
        );
    }
}

#[test]
fn a_module_with_no_variables_or_outputs_is_served_too() {
    assert_eq!(initialised("bare").vars(json!({})), json!({}));
}

#[test]
fn any_text_survives_in_a_description() {
    let texts = [
        "yes",
        "~",
        "0755",
        "1e3",
        "1_000",
        "<<",
        "- a",
        "a: b",
        "a #b",
        "'",
        "\"",
        "\\",
        "\\\"",
        "{% if",
        "{#",
        "$.a",
        "[",
        "}",
        "*a",
        "&a",
        "!a",
        "%",
        "@",
        "`",
        "|",
        ">",
        "---",
        "a\tb",
        "a\r\nb",
        "a\u{85}b",
        "a\u{2028}b",
        "a\u{feff}b",
        "a\u{7f}\u{1b}b",
        "数据",
        "a, b",
        "=",
    ];
    for extra in ["string", "any"] {
        let variable = |(index, text): (usize, &&str)| {
            let default = json!({*text: [text]}).to_string();
            [
                (
                    format!("t{index}"),
                    json!({"type": "string", "description": text, "default": json!(text).to_string()}),
                ),
                (
                    format!("m{index}"),
                    json!({"type": "map(list(string))", "default": default}),
                ),
            ]
        };
        let mut variables: Value = texts.iter().enumerate().flat_map(variable).collect();
        variables["extra"] = json!({"type": extra});
        let user = with_variables(variables);
        user.init("--from-package module.yaml");
        let crd: Value =
            serde_json::from_str(&user.succeed("schema api -o jsonschema").stdout).unwrap();
        let fields = &crd["properties"]["spec"]["properties"];
        for (index, text) in texts.into_iter().enumerate() {
            assert_eq!(
                fields[format!("t{index}")]["description"],
                format!("{text} (module default: {})", json!(text))
            );
            assert_eq!(
                fields[format!("m{index}")]["description"],
                format!("Module default: {}", json!({text: [text]}))
            );
        }
    }
}

#[test]
fn what_nests_too_deep_for_a_schema_is_left_unchecked() {
    for (open, close) in [("object({a = ", "})"), ("list(", ")")] {
        let type_ = format!("{}string{}", open.repeat(30), close.repeat(30));
        with_variables(json!({"deep": {"type": type_, "required": true}}))
            .init("--from-package module.yaml");
    }
}

#[test]
fn a_module_too_large_for_the_api_server_is_refused() {
    let variable = json!({"type": "any", "description": "x".repeat(4000)});
    let user = with_variables(
        (0..300)
            .map(|n| (format!("v{n}"), variable.clone()))
            .collect(),
    );
    let refused = user.run("init --from-package module.yaml --dir api");
    refused.assert_refused("module.yaml:", "limit of 1 MiB");
    assert!(!user.path("api").exists());
}

#[test]
fn nothing_is_overwritten_and_nothing_is_left_half_written() {
    let user = User::with_fixtures();
    user.write("api/test.yaml", "mine");
    let refused = user.run("init --from-package awkward.yaml --dir api");
    refused.assert_refused("api/test.yaml: it exists already", "--dir");
    assert_eq!(user.read("api/test.yaml"), "mine");
    assert_eq!(fs::read_dir(user.path("api")).unwrap().count(), 1);
}

#[test]
fn the_package_is_copied_unless_it_is_there_already() {
    let user = User::new();
    let file = user.write("package.yaml", AWKWARD);
    let wrote = user.succeed("init --from-package package.yaml --kind Db --group a.example.org");
    assert_eq!(wrote.stdout.matches("wrote ").count(), 3);
    assert_says(
        &user.read("claim.yaml"),
        &["apiVersion: a.example.org/v1alpha1\nkind: Db\n"],
    );

    let mut piped = user.tool(CLAIMFORM, &["init", "--from-package", "-", "--dir", "api"]);
    stdout_of(piped.stdin(File::open(file).unwrap()));
    assert_eq!(yaml(&user.read("api/package.yaml")), yaml(AWKWARD));
}

#[test]
fn a_wrong_file_module_or_name_is_refused_with_its_remedy() {
    let user = User::with_fixtures();
    user.write("rootless.yaml", replaced(AWKWARD, "    .:", "    root:"));
    user.write("typo.yaml", replaced(AWKWARD, "set(string)", "set(strng)"));
    user.write("two.yaml", format!("{AWKWARD}---\n{AWKWARD}"));
    for (arguments, place, remedy) in [
        (
            "awkward.yaml --module databse",
            "awkward.yaml:8:3",
            "did you mean `database`?",
        ),
        (
            "rootless.yaml",
            "rootless.yaml:8:3",
            "`--module` must name one; use one of bare,",
        ),
        ("typo.yaml", "typo.yaml:19:", "did you mean `string`?"),
        ("two.yaml", "two.yaml:", "a second ModulePackage"),
        (
            "xrd.yaml",
            "xrd.yaml: it holds no ModulePackage",
            "give a file with one",
        ),
    ] {
        user.run(&format!("init --from-package {arguments}"))
            .assert_refused(place, remedy);
    }
    for arguments in [
        "",
        "--from-xrd xrd.yaml --module a",
        "--from-package awkward.yaml --kind not_one",
        "--from-package awkward.yaml --group k8s.io",
    ] {
        assert_eq!(
            user.run(&format!("init {arguments}")).code,
            Some(2),
            "{arguments}"
        );
    }
}

#[test]
fn sensitive_variables_come_from_a_labelled_secret_and_never_from_the_spec() {
    for (module, field) in [
        ("secrets", "inputsSecretName"),
        ("optional-secret", "secretName"),
    ] {
        let user = initialised(module);
        assert!(user.spec_schema()["properties"]["password"].is_null());
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "mine", "labels": {"claimform.dev/readable": "true"}},
            "stringData": {"password": "123", "pin": "123", "tokens": "{}"},
        });
        user.write("secret.json", secret.to_string());
        let items = user.render(json!({field: "mine"}), "secret.json").items();
        let inputs = items.iter().find(|item| item["kind"] == "Secret").unwrap();
        let inputs = inputs["data"]["inputs.json"].as_str().unwrap().as_bytes();
        let inputs: Value =
            serde_json::from_slice(&data_encoding::BASE64.decode(inputs).unwrap()).unwrap();
        assert_eq!(
            (&inputs["password"], &inputs["pin"]),
            (&json!("123"), &json!(123))
        );
    }
}

#[test]
fn only_opens_the_named_variables_and_marks_the_required_ones_that_are_left() {
    let user = with_variables(json!({
        "name": {"type": "string", "required": true},
        "token": {"type": "string", "required": true, "sensitive": true},
        "size_gb": {"type": "number"},
        "tags": {"type": "map(string)"},
        "zone": {"type": "string"},
    }));
    let misspelt = user.run("init --from-package module.yaml --dir api --only sizeGb,tags");
    misspelt.assert_refused("--only: ", "did you mean `size_gb`?");
    assert!(!user.path("api").exists());

    let notes = user.init("--from-package module.yaml --only size_gb,tags");
    assert_says(&notes, &["`name` has no field", "as it is sensitive"]);
    assert_says(&user.read("api/composition.yaml"), &["# Replace this"]);
    let schema = user.spec_schema();
    let fields: Vec<_> = schema["properties"].as_object().unwrap().keys().collect();
    assert_eq!(fields, ["sizeGb", "tags"]);
    let vars = user.vars(json!({"sizeGb": 5}));
    let names: Vec<_> = vars.as_object().unwrap().keys().collect();
    assert_eq!(names, ["name", "size_gb"]);
}

#[test]
fn providers_are_named_with_their_credentials_and_get_a_starting_configuration() {
    let user = with_variables(json!({}));
    let mut package = yaml(&user.read("module.yaml"));
    package["spec"]["moduleProviders"]["."] = json!({
        "aws": {"source": "hashicorp/aws"},
        "aws.replica": {"source": "hashicorp/aws"},
        "cloud": {"source": "acme/cloud"},
        "pg": {"source": "cyrilgdn/postgresql", "configured": true},
        "random": {"source": "hashicorp/random"},
    });
    user.write("module.yaml", package.to_string());
    assert_says(
        &user.init("--from-package module.yaml"),
        &[
            "`aws` (hashicorp/aws) needs your settings",
            "AWS_ACCESS_KEY_ID",
            "`pg` (cyrilgdn/postgresql) has its own block",
            "no settings or credentials: `random`",
        ],
    );
    let aws = json!({"region": "us-east-1"});
    assert_eq!(
        user.composition()["providers"],
        json!({"aws": aws, "aws.replica": aws, "cloud": {}})
    );

    let test = replaced(
        &user.read("api/test.yaml"),
        "  expect:\n",
        "  expect:\n    $.stages.main.providers.aws.region: us-east-1\n    $.stages.main.files: {}\n",
    );
    user.write("api/test.yaml", test);
    user.succeed("test api");
}
