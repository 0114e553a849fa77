mod cluster;
mod renames;

use kube::ResourceExt;
use serde_json::json;

use self::cluster::{PACKAGE, SPEC, TestCluster, manifest_of, replaced, revision_of, thing};
use crate::blueprint::testing::yaml;

/// Asserts the lines about claims, and ignores those about Compositions and packages.
#[track_caller]
fn assert_claims(text: &str, expected: &[&str]) {
    let lines = text.lines().skip_while(|line| !line.contains("Thing "));
    let lines: Vec<_> = lines
        .filter(|line| !line.is_empty())
        .map(str::trim)
        .collect();
    assert_eq!(lines, expected, "{text}");
}

#[test]
fn what_the_cluster_has_already_changes_nothing() {
    let mut cluster = TestCluster::of(2);
    assert_eq!(cluster.edited(&[]), "0 of 2 claims would change\n");
    cluster.stored.outputs.clear();
    assert_eq!(cluster.edited(&[]), "0 of 2 claims would change\n");
}

#[test]
fn claims_with_the_same_change_are_one_group() {
    assert_claims(
        &TestCluster::of(7).edited(&[("size }}", "size * 2 }}"), ("port: 80", "port: 81")]),
        &[
            "7 Thing claims: shop/c0, shop/c1, shop/c2, shop/c3, shop/c4 and 2 more",
            "~ stage db: vars.v: 20 → 40 (in shop/c0; it varies)",
            r#"~ stage db: vars.w: "h:80" → "h:81""#,
            "? connectionSecret.data.password: depends on the outputs of db, not known yet",
            "7 of 7 claims would change",
        ],
    );
}

#[test]
fn what_reads_a_stage_that_would_run_is_not_known_and_hides_nothing_else() {
    assert_claims(
        &TestCluster::of(1).edited(&[("{v: 1}", "{v: 2}"), ("size }}", "size + 1 }}")]),
        &[
            "Thing shop/c0",
            "~ stage net: vars.v: 1 → 2",
            "? stage db: vars.token: depends on the outputs of net, not known yet",
            "~ stage db: vars.v: 20 → 21",
            "? stage db: vars.w: depends on the outputs of net, not known yet",
            "? connectionSecret.data.password: depends on the outputs of db, not known yet",
            "1 of 1 claims would change",
        ],
    );
}

#[test]
fn with_no_outputs_a_field_is_compared_by_all_that_goes_into_it() {
    let mut cluster = TestCluster::of(1);
    cluster.stored.outputs.clear();
    for edit in [("port: 80", "port: 81"), ("}}:{{", "}}/{{")] {
        let text = cluster.edited(&[edit]);
        assert!(
            text.contains("? stage db: vars.w") && !text.contains("token"),
            "{text}"
        );
    }
}

#[test]
fn with_no_outputs_a_change_under_for_each_is_not_missed() {
    let without_outputs = |edit| {
        let mut cluster = TestCluster::on(replaced(SPEC, &[edit]), 1);
        cluster.stored.outputs.clear();
        assert_eq!(cluster.edited(&[]), "0 of 1 claims would change\n");
        cluster
    };
    let text = without_outputs(("claim.spec.zones", "stages.net.outputs.host"))
        .edited(&[("{{ item }}", "{{ item }}!")]);
    assert!(text.contains("? stage copy: forEach"), "{text}");
    let text = without_outputs(("{v: 1}", "{v: '{{ stages.copy.each | length }}'}"))
        .edited(&[("claim.spec.zones", "['x']")]);
    assert!(text.contains("? stage net: vars.v"), "{text}");
}

#[test]
fn a_sensitive_value_is_only_said_to_change() {
    let cluster = TestCluster::of(1);
    let text = cluster.edited(&[("net.outputs.password }}", "net.outputs.password }}!")]);
    assert!(
        text.contains("~ stage db: vars.token: (sensitive)"),
        "{text}"
    );
    let text = cluster.edited(&[("{{ claim.spec.size }}", "{{ stages.net.outputs.password }}")]);
    assert!(text.contains("~ stage db: vars.v: (sensitive)"), "{text}");
    assert_claims(
        &cluster.edited(&[("{password: ", "{pass: ")]),
        &[
            "Thing shop/c0",
            "+ connectionSecret.data.pass: (sensitive)",
            "- connectionSecret.data.password: (sensitive)",
            "1 of 1 claims would change",
        ],
    );
}

#[test]
fn a_change_to_a_provider_is_shown_without_its_secrets() {
    let providers = "name: db
    providers: {aws: {region: eu, token: '{{ stages.net.outputs.password }}'}}";
    let cluster = TestCluster::on(replaced(SPEC, &[("name: db", providers)]), 1);
    assert_claims(
        &cluster.edited(&[("region: eu, token: '", "region: us, token: '!")]),
        &[
            "Thing shop/c0",
            r#"~ stage db: providers.aws.region: "eu" → "us""#,
            "~ stage db: providers.aws.token: (sensitive)",
            "? connectionSecret.data.password: depends on the outputs of db, not known yet",
            "1 of 1 claims would change",
        ],
    );
}

#[test]
fn a_removed_stage_is_destroyed_only_if_no_policy_retains_it() {
    let mut cluster = TestCluster::of(2);
    let second = cluster.stored.claims.values_mut().nth(1).unwrap();
    second
        .annotations_mut()
        .insert("claimform.dev/deletion-policy".into(), "Retain".into());
    let fewer = ("claim.spec.zones", "['x', 'z']");
    assert_claims(
        &cluster.edited(&[fewer]),
        &[
            "Thing shop/c0",
            "+ stage copy/z: runs the module . of modules",
            "- stage copy/y: is removed, and its resources are DESTROYED",
            "Thing shop/c1",
            "+ stage copy/z: runs the module . of modules",
            "- stage copy/y: is removed, and its resources are retained",
            "2 of 2 claims would change; 1 would destroy a stage",
        ],
    );
    assert!(
        !cluster
            .edited(&[fewer, ("Destroy", "Retain")])
            .contains("DESTROYED")
    );
    let text = cluster.edited(&[("name: copy,", "name: replica, renamedFrom: copy,")]);
    assert!(
        text.contains(r#"~ stage replica/x: name: "copy" → "replica""#)
            && !text.contains("removed")
    );
    let text = cluster.edited(&[
        ("{v: 1}", "{v: 2}"),
        ("claim.spec.zones", "[stages.net.outputs.host]"),
    ]);
    assert!(
        text.contains("? stage copy: forEach: depends")
            && text.contains("1 may destroy one")
            && !text.contains("is removed"),
        "{text}"
    );
}

#[test]
fn a_removed_key_follows_the_policy_of_the_same_edit() {
    let fewer = ("claim.spec.zones", "['x']");
    let retained = TestCluster::on(replaced(SPEC, &[("Destroy", "Retain")]), 1);
    let text = retained.edited(&[fewer, ("Retain", "Destroy")]);
    assert!(text.contains("DESTROYED"), "{text}");
    let text = TestCluster::of(1).edited(&[fewer, ("Destroy", "\"{{ 'Retain' if stage.name }}\"")]);
    assert!(text.contains("are retained"), "{text}");
}

#[test]
fn a_wrong_first_name_stalls_and_destroys_nothing() {
    let text = TestCluster::of(1).edited(&[("name: copy,", "name: copy, renamedFrom: other,")]);
    assert!(
        text.contains("`renamedFrom` to `copy`") && !text.contains("DESTROYED"),
        "{text}"
    );
}

#[test]
fn a_state_that_would_move_is_named() {
    let cluster = TestCluster::of(1);
    for (added, field) in [
        ("terraform: {workspace: blue}", "workspace"),
        ("runnerNamespace: other", "runnerNamespace"),
    ] {
        let text = cluster.edited(&[("locals:", &format!("{added}\nlocals:"))]);
        assert!(
            text.contains(&format!("! stage net: its `{field}` would part it")),
            "{text}"
        );
    }
    let text = cluster.edited(&[("locals:", "terraform: {workspace: default}\nlocals:")]);
    assert!(!text.contains("stall"), "{text}");
}

#[test]
fn a_pin_keeps_a_claim_where_it_is() {
    let pin = format!(
        "rollout: {{pins: [{{when: claim.spec.size == 21, revision: {}}}]}}\nlocals:",
        revision_of(SPEC)
    );
    assert_claims(
        &TestCluster::of(2).edited(&[("locals:", &pin), ("{v: \"{{ item }}\"}", "{}")]),
        &[
            "Thing shop/c0",
            r#"- stage copy/x: vars.v: "x""#,
            r#"- stage copy/y: vars.v: "y""#,
            "Thing shop/c1",
            &format!("= a pin keeps it on {}", revision_of(SPEC)),
            "1 of 2 claims would change; 1 kept by a pin",
        ],
    );
}

#[test]
fn stored_claims_that_would_break_are_named() {
    let cluster = TestCluster::of(2);
    let text = cluster.edited(&[("default=20", "default=20 maximum=20")]);
    assert!(
        text.contains("! spec.claim.schema.size: the controller would refuse it"),
        "{text}"
    );
    assert_claims(
        &text,
        &[
            "Thing shop/c1",
            "! would no longer validate: spec.size: 21 is too large",
            "1 of 2 claims would change; 1 would be invalid",
        ],
    );
    let text = cluster.edited(&[("size }}", "size // (claim.spec.size - 20) }}")]);
    assert!(
        text.contains("shop/c0\n  ! would not render: spec.stages[1].vars.v"),
        "{text}"
    );
}

#[test]
fn claims_and_packages_in_files_count_too() {
    let cluster = TestCluster::of(1);
    assert_claims(
        &cluster.given(&[
            thing("c0", &json!({"zones": ["x"]})),
            thing("new", &json!({"zones": []})),
        ]),
        &[
            "Thing shop/c0",
            "- stage copy/y: is removed, and its resources are DESTROYED",
            "Thing shop/new",
            "+ is new",
            "+ stage net: runs the module . of modules",
            "+ stage db: runs the module . of modules",
            "+ connectionSecret.data.password: depends on the outputs of db, not known yet",
            "2 of 2 claims would change; 1 would destroy a stage",
        ],
    );
    let package =
        |text: &str| cluster.given(&[manifest_of("ModulePackage", "modules", &yaml(text))]);
    let text = package(&format!("{PACKAGE}revoked: {{message: bad}}"));
    assert!(
        text.contains(r#"+ stage net: package.revoked: "bad""#),
        "{text}"
    );
    // Otherwise a file could declare a secret to be plain, and have it printed.
    assert!(package(&PACKAGE.replace("true", "false")).starts_with("spec.modules: the cluster's"));
}

#[test]
fn during_a_halt_a_claim_is_compared_with_the_revision_that_it_would_get() {
    let bad = ("{v: 1}", "{v: 2}");
    let cluster = TestCluster::of(2).halted_after(&[bad]);
    assert_eq!(cluster.edited(&[]), "0 of 2 claims would change\n");
    let text = cluster.edited(&[("locals:", "rollout: {maxFailures: 2}\nlocals:")]);
    assert!(
        text.contains("Thing shop/c1\n  ~ stage net: vars.v: 1 → 2"),
        "{text}"
    );
    let text = cluster.edited(&[("{v: 2}", "{v: 1}")]);
    assert!(
        text.contains("Thing shop/c0\n  ~ stage net: vars.v: 2 → 1") && !text.contains("c1"),
        "{text}"
    );

    let more = ("stages:", "stages:\n  - {name: extra}");
    let (good, halted) = (revision_of(SPEC), revision_of(&replaced(SPEC, &[more])));
    assert_claims(
        &TestCluster::of(1)
            .halted_after(&[more])
            .given(&[thing("new", &json!({"zones": []}))]),
        &[
            "Thing shop/new",
            "+ is new",
            "+ stage net: runs the module . of modules",
            "+ stage db: runs the module . of modules",
            "+ connectionSecret.data.password: depends on the outputs of db, not known yet",
            &format!("= the rollout of {halted} has halted, so it is rendered from {good}"),
            "1 of 2 claims would change",
        ],
    );
}

#[test]
fn during_a_halt_lifting_a_pin_moves_nothing() {
    let pin = format!(
        "rollout: {{pins: [{{when: claim.spec.size == 21, revision: {}}}]}}\nlocals:",
        revision_of(SPEC)
    );
    let cluster = TestCluster::of(2).halted_after(&[("{v: 1}", "{v: 2}"), ("locals:", &pin)]);
    let text = cluster.edited(&[(&pin, "locals:")]);
    assert!(text.ends_with("0 of 2 claims would change\n"), "{text}");
}

#[test]
fn a_renamed_field_is_a_breaking_change_that_names_the_claims() {
    let text = TestCluster::of(2).edited(&[("{size:", "{sizeGB:"), ("spec.size", "spec.sizeGB")]);
    let refusal = "! spec.claim.schema.size: the controller would refuse it: `claim.spec.size` is \
                   dropped, which changes the inputs of the claims shop/c0, shop/c1;";
    assert!(text.contains(refusal), "{text}");
    assert!(!text.contains("would be invalid"), "{text}");
}

#[test]
fn a_pinned_revision_that_reads_a_dropped_field_keeps_the_fields_added_since() {
    let first = replaced(
        SPEC,
        &[
            ("{size:", "{old: string, backup: {hour: integer}, size:"),
            (
                "{v: 1}",
                "{v: '{{ claim.spec.old }}', w: '{{ claim.spec.backup }}'}",
            ),
        ],
    );
    let pin = format!(
        "rollout: {{pins: [{{when: true, revision: {}}}]}}\nlocals:",
        revision_of(&first)
    );
    let mut cluster = TestCluster::on(first, 1).after(&[
        ("hour: integer", "hour: integer, days: integer"),
        ("v: '{{ claim.spec.old }}', ", ""),
        ("locals:", &pin),
    ]);
    cluster.stored.claims.values_mut().next().unwrap().data["spec"]["backup"] = json!({"days": 7});
    let text = cluster.edited(&[("old: string, ", "")]);
    assert!(text.ends_with("0 of 1 claims would change\n"), "{text}");
}
