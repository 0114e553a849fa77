//! Tests renaming a field of a claim's schema, which needs the API server's defaulting, merging and
//! rules.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Object, SANDBOX, TestEnv, assert_mentions, eventually, stdout_of};

const CLAIMS: usize = 20;

/// Gives the Composition these names for its fields. `marker` writes the marker for each old name.
fn spell(env: &mut TestEnv, [size, zone, users, login]: [&str; 4], from: Option<[&str; 4]>) {
    let marker =
        |index: usize| from.map_or_else(String::new, |it| format!("renamedFrom={}", it[index]));
    let claim = &mut env.spec["claim"];
    claim["types"] = json!({
        "User": {login: format!("string | required=true maxLength=9 {}", marker(3))},
    });
    claim["schema"] = json!({
        size: format!("integer | default=20 minimum=10 {}", marker(0)),
        zone: format!("string | default=a maxLength=9 immutable=true {}", marker(1)),
        users: format!("[]User | maxItems=5 default=[] immutable=true {}", marker(2)),
    });
    claim["rules"] = json!([
        {"rule": format!("self.{size} >= oldSelf.{size}"), "message": "a disk cannot shrink"},
        {"rule": format!("self.{users}.all(u, u.{login} != 'root')"), "message": "no root"},
    ]);
    claim["columns"] =
        json!([{"name": "Size", "type": "integer", "jsonPath": format!(".spec.{size}")}]);
    env.spec["stages"] = json!([{"name": "main", "module": "database", "vars": {
        "journal": env.spec["stages"][0]["vars"]["journal"],
        "size": format!("{{{{ claim.spec.{size} }}}}"),
        "note": format!("{{{{ claim.spec.{zone} }}}}{{% for u in claim.spec.{users} %}}-{{{{ u.{login} }}}}{{% endfor %}}"),
    }}]);
}

/// Returns the manifest of claim number `index`. Every fifth leaves its fields to the defaults.
fn manifest(env: &TestEnv, index: usize, [size, zone, users, login]: [&str; 4]) -> Value {
    let spec = match index % 5 {
        0 => json!({}),
        _ => json!({size: 20 + index, zone: "b", users: [{login: "ann"}]}),
    };
    let metadata = json!({"name": format!("c{index:02}"), "namespace": env.name});
    json!({"apiVersion": "renamed.example.com/v1", "kind": "Store", "metadata": metadata, "spec": spec})
}

fn save(env: &TestEnv, objects: &[Value]) -> String {
    let file = SANDBOX.directory.join(format!("{}.json", env.name));
    fs::write(
        &file,
        objects.iter().map(Value::to_string).collect::<String>(),
    )
    .unwrap();
    file.display().to_string()
}

/// Applies the even claims with `kubectl apply` and the odd ones server-side. Returns the warnings.
fn apply(env: &TestEnv, indexes: std::ops::Range<usize>, names: [&str; 4]) -> String {
    let mut warnings = String::new();
    for (parity, flag) in [(0, ""), (1, "--server-side")] {
        let chosen = indexes.clone().filter(|index| index % 2 == parity);
        let file = save(
            env,
            &chosen
                .map(|it| manifest(env, it, names))
                .collect::<Vec<_>>(),
        );
        // A new schema reaches the API server's handlers a moment after the CRD is written.
        warnings += &eventually("the claims applied", || {
            let output = SANDBOX
                .line(&format!("kubectl apply {flag} -f {file}"))
                .output()
                .unwrap();
            let said = String::from_utf8_lossy(&output.stderr).into_owned();
            if output.status.success() {
                Ok(said)
            } else {
                Err(said)
            }
        });
    }
    warnings
}

fn diff(env: &TestEnv) -> Value {
    let file = save(env, &[env.composition_named(&env.name)]);
    let mut command = SANDBOX.claimform();
    command.args(["diff", &file, "--terraform-defaults"]);
    stdout_of(command.arg(SANDBOX.directory.join("terraform-defaults.yaml"))).into()
}

/// Waits until each claim is Ready for its current spec on the revision that it should have, and
/// returns the generation and spec of each `Terraform` object.
fn settled(env: &TestEnv, revision_of: impl Fn(usize) -> Value) -> Vec<Value> {
    let claims = Object::of(&manifest(env, 0, [""; 4]));
    eventually("every claim Ready on its revision", || {
        let claims = claims.list_kind();
        assert_eq!(claims.len(), CLAIMS);
        let behind = claims.into_iter().enumerate().find(|(index, claim)| {
            let ready = crate::support::condition(claim, "Ready");
            ready["status"] != "True"
                || ready["observedGeneration"] != claim["metadata"]["generation"]
                || claim["status"]["claimform"]["revision"] != revision_of(*index)
        });
        behind.map_or(Ok(()), |(_, claim)| Err(claim))
    });
    let state = |it: Value| {
        json!([
            it["metadata"]["uid"],
            it["metadata"]["generation"],
            it["spec"]
        ])
    };
    env.terraforms().into_iter().map(state).collect()
}

fn serve(env: &TestEnv) -> Value {
    env.apply_composition().until_reason("Served")["status"]["revision"].clone()
}

#[test]
fn twenty_claims_go_through_a_rename_and_back_with_no_change_of_inputs() {
    let old = ["size", "zone", "users", "name"];
    let new = ["sizeGB", "region", "people", "login"];
    let mut env = TestEnv::new("renamed").with_one_stage();
    env.spec["autoApprove"] = true.into();
    env.spec["rollout"] = json!({"maxInFlight": CLAIMS});
    let fields = env.spec.as_object_mut().unwrap();
    fields.retain(|name, _| !["status", "connectionSecret"].contains(&name.as_str()));
    spell(&mut env, old, None);
    let first = serve(&env);
    apply(&env, 0..CLAIMS, old);
    let inputs = settled(&env, |_| first.clone());
    assert_eq!(inputs.len(), CLAIMS);

    // Four claims stay on the first revision, and change their spelling there.
    spell(&mut env, new, Some(old));
    env.spec["rollout"]["pins"] =
        json!([{"when": "claim.metadata.name < 'c04'", "revision": first}]);
    let listed = [
        "16 Store claims still set spec.size, which is now sizeGB",
        "renamed/c19",
    ];
    assert_mentions(
        &diff(&env),
        &[listed[0], listed[1], "0 of 20 claims would change"],
    );
    let second = serve(&env);
    assert_ne!(first, second);
    apply(&env, 0..10, new);
    let revision_of = |index| if index < 4 { &first } else { &second }.clone();
    assert_eq!(settled(&env, revision_of), inputs);

    let table =
        stdout_of(&mut SANDBOX.line("kubectl get stores.renamed.example.com -n renamed c09 c19"));
    assert_mentions(&table.into(), &[" 29 ", " 39 "]);
    let unchanged = Object::of(&manifest(&env, 19, old));
    for (spec, error) in [
        (json!({"sizeGB": 39}), "two spellings of one field"),
        (json!({"size": null, "sizeGB": 30}), "a disk cannot shrink"),
        (json!({"zone": null, "region": "c"}), "field is immutable"),
        (
            json!({"users": null, "people": [{"name": "bob"}]}),
            "field is immutable",
        ),
        (json!({"users": [{"login": "root"}]}), "no root"),
        (json!({"users": [{}]}), "login: Required value"),
        (json!({"size": 5}), "greater than or equal to 10"),
    ] {
        let refusal = unchanged.try_patch(json!({"spec": spec})).unwrap_err();
        assert_mentions(&refusal.into(), &[error]);
    }
    // This claim holds the default of `size`, which its manifest never had.
    let mut grown = manifest(&env, 15, new);
    grown["spec"]["sizeGB"] = 50.into();
    let file = save(&env, &[grown]);
    let line = format!("kubectl apply --server-side --dry-run=server -o json -f {file}");
    let grown: Value = serde_json::from_str(&stdout_of(&mut SANDBOX.line(&line))).unwrap();
    assert_eq!([&grown["spec"]["size"], &grown["spec"]["sizeGB"]], [20, 50]);

    env.spec["rollout"]["pins"] = json!([]);
    spell(&mut env, new, None);
    let refused = env.apply_composition().until_reason("Invalid");
    assert_mentions(
        &refused["status"],
        &["`claim.spec.size` is a spelling", "renamed/c11"],
    );

    spell(&mut env, old, Some(new));
    assert_eq!(serve(&env), first);
    assert_eq!(settled(&env, |_| first.clone()), inputs);
    apply(&env, 0..10, old);
    spell(&mut env, old, None);
    assert_eq!(serve(&env), first);
    assert_eq!(settled(&env, |_| first.clone()), inputs);

    env.spec["claim"]["apiVersion"] = "renamed.example.com/v2".into();
    serve(&env);
    eventually("the API server's warning", || {
        let warnings = apply(&env, 0..2, old);
        let expected = "renamed.example.com/v1 Store is deprecated; use renamed.example.com/v2";
        warnings.contains(expected).then_some(()).ok_or(warnings)
    });

    // A status that is written in the new version leaves the applier its fields.
    spell(&mut env, new, Some(old));
    env.serve();
    apply(&env, 0..2, new);
}
