//! Tests of how renamed fields are declared, read and served.

use serde_json::{Value, json};

use super::Renames;
use crate::api::{ClaimApi, JsonMap};
use crate::expr::Cel;
use crate::schema::testing::{admit_spec, assert_faults, claim_of, compiled, refused, spec_schema};
use crate::schema::{ClaimSchema, with_earlier_spellings};

const BEFORE: &str = "schema: {size: integer | default=20 minimum=10}";
const RENAMED: &str = "schema: {sizeGB: integer | default=20 minimum=10 renamedFrom=size}";
const BACK: &str = "schema: {size: integer | default=20 minimum=10 renamedFrom=sizeGB}";
const IN_GB: &str = "schema: {sizeGB: integer | default=1}";
const IN_MB: &str = r#"
    schema:
      sizeGB: integer | default=1
      sizeMB: integer | default=1024 maximum=99999 renamedFrom=sizeGB convert="self * 1024" convertBack="self / 1024""#;

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn api(claim: &str) -> ClaimApi {
    let mut fields: JsonMap = serde_saphyr::from_str(claim).unwrap();
    fields.insert("apiVersion".into(), "example.com/v1".into());
    fields.insert("kind".into(), "Thing".into());
    serde_json::from_value(fields.into()).unwrap()
}

/// Returns what templates see of a stored `spec`, or why the claim stalls.
fn seen(schema: &ClaimSchema, spec: &str) -> Result<Value, String> {
    let claim = claim_of(schema, &json!({"spec": yaml(spec)}));
    let faults = schema.unreadable_fields(&serde_json::from_value(claim).unwrap());
    match faults.first() {
        Some(fault) => Err(fault.to_string()),
        None => Ok(schema.current_spec(Some(&yaml(spec)))),
    }
}

/// Returns the schema with which a revision that was made under `earlier` is rendered `today`.
fn for_revision(today: &str, earlier: &str) -> ClaimSchema {
    ClaimSchema::compile(&with_earlier_spellings(&api(today), &api(earlier)).unwrap()).unwrap()
}

#[test]
fn a_default_never_hides_a_value_in_any_spelling() {
    for (schema, name) in [(RENAMED, "sizeGB"), (BACK, "size")] {
        for (spec, value) in [
            ("{}", 20),
            ("{size: 50}", 50),
            ("{sizeGB: 50}", 50),
            ("{size: 20, sizeGB: 50}", 50),
            ("{size: 50, sizeGB: 20}", 50),
            ("{size: 50, sizeGB: null}", 50),
        ] {
            assert_eq!(
                seen(&compiled(schema), spec),
                Ok(json!({name: value})),
                "{spec}"
            );
        }
    }
    let served = spec_schema(&compiled(RENAMED).crd(None));
    assert_eq!(served["default"], json!({}));
    for name in ["size", "sizeGB"] {
        assert_eq!(served["properties"][name].get("default"), None);
    }
}

#[test]
fn both_spellings_are_refused_unless_the_old_one_holds_its_default() {
    let schema = compiled(RENAMED);
    for spec in [
        "{size: 30, sizeGB: 50}",
        "{size: 50, sizeGB: 50}",
        "{size: 50, sizeGB: 20}",
    ] {
        let faults = admit_spec(&schema, &yaml(spec)).unwrap_err();
        assert_faults(
            &faults,
            &["two spellings of one field, and both are set; keep only `sizeGB`"],
        );
    }
    let leftover = yaml("{size: 20, sizeGB: 50}");
    assert_eq!(admit_spec(&schema, &leftover), Ok(leftover));
    assert!(seen(&schema, "{size: 30, sizeGB: 50}").is_err());
}

#[test]
fn the_crd_tolerates_only_the_defaults_that_claims_may_hold() {
    let admits = |history: &[&str], spec: &str| {
        let crd = (history.iter()).fold(None, |crd, it| Some(compiled(it).crd(crd.as_ref())));
        let (crd, last) = (crd.unwrap(), compiled(history.last().unwrap()));
        assert_eq!(last.crd(Some(&crd)).spec, crd.spec, "the CRD never settles");
        crate::schema::admit_object(&crd, &claim_of(&last, &json!({"spec": yaml(spec)}))).is_ok()
    };
    let unmarked = "schema: {sizeGB: integer | default=20 minimum=10}";
    assert!(admits(&[BEFORE, RENAMED], "{size: 20, sizeGB: 50}"));
    assert!(!admits(&[BEFORE, RENAMED], "{size: 50, sizeGB: 20}"));
    assert!(!admits(&[BEFORE, RENAMED], "{size: 30, sizeGB: 50}"));
    assert!(admits(&[BEFORE, RENAMED, BACK], "{size: 20, sizeGB: 50}"));
    assert!(admits(
        &[BEFORE, RENAMED, unmarked],
        "{size: 20, sizeGB: 50}"
    ));
    assert!(!admits(&[BEFORE, RENAMED, unmarked], "{size: 50}"));
    assert!(admits(
        &[BEFORE, RENAMED, unmarked, BACK],
        "{size: 20, sizeGB: 50}"
    ));
}

#[test]
fn a_required_field_may_have_either_spelling_and_each_is_validated() {
    let schema = compiled("schema: {sizeGB: integer | required=true minimum=10 renamedFrom=size}");
    let crd = schema.crd(None);
    for (spec, fault) in [
        ("{size: 10}", None),
        ("{sizeGB: 10}", None),
        ("{}", Some("spec.sizeGB: `sizeGB` is required")),
        ("{size: 9}", Some("spec.size: 9 is too small")),
    ] {
        let faults = admit_spec(&schema, &yaml(spec)).err().unwrap_or_default();
        assert_faults(&faults, fault.as_slice());
        let claim = claim_of(&schema, &json!({"spec": yaml(spec)}));
        assert_eq!(
            crate::schema::admit_object(&crd, &claim).is_ok(),
            fault.is_none()
        );
    }
    assert_eq!(spec_schema(&crd).get("default"), None);
}

#[test]
fn a_marker_works_in_lists_maps_named_types_and_renamed_objects() {
    let today = "
        types:
          User: {login: string | renamedFrom=name, admin: boolean | default=false renamedFrom=root}
        schema: {people: '[]User | renamedFrom=users', teams: 'map[string][]User'}";
    let earlier = "
        types: {User: {name: string, root: boolean | default=false}}
        schema: {users: '[]User', teams: 'map[string][]User'}";
    for list in ["users", "people"] {
        let spec = format!(
            "{{{list}: [{{name: a}}, {{login: b, root: true}}], teams: {{x: [{{name: c}}]}}}}"
        );
        assert_eq!(
            seen(&compiled(today), &spec),
            Ok(yaml(
                "{people: [{login: a, admin: false}, {login: b, admin: true}], teams: {x: [{login: c, admin: false}]}}"
            ))
        );
        assert_eq!(
            seen(&for_revision(today, earlier), &spec),
            Ok(yaml(
                "{users: [{name: a, root: false}, {name: b, root: true}], teams: {x: [{name: c, root: false}]}}"
            ))
        );
    }
}

#[test]
fn openapi_has_the_same_markers_and_a_chain_converts_step_by_step() {
    let schema = compiled(
        r#"
        openAPIV3Schema:
          type: object
          properties:
            text: {type: string, x-claimform-renamed-from: [label, title]}
            disk:
              type: object
              properties: {gb: {type: integer}, fast: {type: boolean, default: false}}
              x-claimform-renamed-from: text
              x-claimform-convert: "{'gb': int(self.replace('Gi', ''))}""#,
    );
    for spec in [
        "{label: 5Gi}",
        "{title: 5Gi}",
        "{text: 5Gi}",
        "{disk: {gb: 5}}",
    ] {
        assert_eq!(seen(&schema, spec), Ok(yaml("disk: {gb: 5, fast: false}")));
    }
    assert_faults(
        &admit_spec(&schema, &yaml("label: big")).unwrap_err(),
        &["spec.label: `text` cannot be converted to `disk`"],
    );
}

#[test]
fn a_converted_value_must_meet_the_new_fields_schema() {
    assert_eq!(
        seen(&compiled(IN_MB), "sizeGB: 2"),
        Ok(yaml("sizeMB: 2048"))
    );
    assert!(
        seen(&compiled(IN_MB), "sizeGB: 500")
            .unwrap_err()
            .contains("512000 is too large")
    );
}

#[test]
fn an_old_revision_gets_the_old_field_or_stalls() {
    let revision = for_revision(IN_MB, IN_GB);
    for (spec, size) in [
        ("{}", 1),
        ("sizeGB: 3", 3),
        ("{sizeGB: 1, sizeMB: 2048}", 2),
    ] {
        assert_eq!(seen(&revision, spec), Ok(json!({"sizeGB": size})));
    }
    assert!(
        seen(&revision, "sizeMB: 1500")
            .unwrap_err()
            .contains("give another value")
    );

    let one_way = for_revision(&IN_MB.replace(r#" convertBack="self / 1024""#, ""), IN_GB);
    assert_eq!(seen(&one_way, "sizeGB: 3"), Ok(yaml("sizeGB: 3")));
    assert_eq!(
        seen(&one_way, "sizeMB: 2048").unwrap_err(),
        "spec.sizeMB: the claim's revision needs `sizeGB`, and `sizeMB` cannot be converted back: \
         the field has no `convertBack`; set `sizeGB` instead, until the claim has moved to a \
         newer revision"
    );
}

#[test]
fn a_revision_keeps_its_spelling_when_the_rename_is_reverted_or_replaced() {
    let other = "schema: {gb: integer | default=20 renamedFrom=size}";
    for (today, spec) in [(BEFORE, "size: 50"), (BACK, "size: 50"), (other, "gb: 50")] {
        assert_eq!(
            seen(&for_revision(today, RENAMED), spec),
            Ok(yaml("sizeGB: 50"))
        );
    }
    assert_eq!(with_earlier_spellings(&api(RENAMED), &api(RENAMED)), None);
}

#[test]
fn the_crd_alone_is_enough_to_give_readers_every_spelling() {
    let renames = Renames::in_crd(&compiled(IN_MB).crd(None)).unwrap();
    for (spec, every) in [
        ("{}", "{sizeGB: 1, sizeMB: 1024}"),
        ("sizeGB: 2", "{sizeGB: 2, sizeMB: 2048}"),
        ("{sizeGB: 1, sizeMB: 2048}", "{sizeGB: 2, sizeMB: 2048}"),
    ] {
        let mut spec = yaml(spec);
        renames.add_every_spelling(&mut spec);
        assert_eq!(spec, yaml(every));
    }
}

#[test]
fn a_composition_without_a_schema_reads_the_spelling_that_it_names() {
    let crd = compiled(RENAMED).crd(None);
    for name in ["size", "sizeGB"] {
        let spec = json!({
            "claim": api("{}"), "deletionPolicy": "Retain",
            "stages": [{"name": "a", "vars": {"v": format!("{{{{ claim.spec.{name} }}}}")}}],
        });
        let schema = ClaimSchema::of_existing(&api("{}"), Some(&crd)).unwrap();
        let schema = schema.with_spellings_of(&serde_json::from_value(spec).unwrap());
        for (spec, value) in [("{}", 20), ("size: 50", 50), ("sizeGB: 50", 50)] {
            assert_eq!(seen(&schema, spec), Ok(json!({name: value})));
        }
    }
}

#[test]
fn a_rule_holds_for_every_spelling_and_for_the_default() {
    let schema = |rule: &str| {
        compiled(&format!(
            r#"
            types:
              User: {{login: string | required=true maxLength=9 renamedFrom=name}}
              Backup: {{hour: integer | default=3 renamedFrom=at}}
            schema:
              limit: integer
              gb: integer
              mb: integer | default=1024 renamedFrom=gb convert="self * 1024"
              people: '[]User | maxItems=9 renamedFrom=users'
              backup: Backup | renamedFrom=backups
            rules: [{{rule: "!has(self.limit) || {rule}"}}]"#
        ))
    };
    for (rule, good, bad) in [
        (
            "self.mb <= self.limit",
            "gb: 1, limit: 1024",
            "gb: 2, limit: 1024",
        ),
        ("self.mb <= self.limit", "mb: 5, limit: 5", "limit: 5"),
        (
            "self.?mb.orValue(0) <= self.limit",
            "gb: 1, limit: 1024",
            "limit: 5",
        ),
        ("self.backup.hour <= self.limit", "limit: 3", "limit: 2"),
        (
            "self.backup.hour <= self.limit",
            "backup: {at: 1}, limit: 2",
            "backups: {at: 9}, limit: 5",
        ),
        (
            "self.backup.hour <= self.limit",
            "backups: {hour: 1}, limit: 2",
            "backups: {}, limit: 2",
        ),
        ("has(self.people)", "users: [], limit: 1", "limit: 1"),
        (
            "self.people.all(u, u.login != 'x')",
            "users: [{name: a}], limit: 1",
            "people: [{name: x}], limit: 1",
        ),
        (
            "self.people.filter(u, true)[0].login == 'a'",
            "users: [{name: a}], limit: 1",
            "users: [{login: b}], limit: 1",
        ),
    ] {
        let admit = |spec| admit_spec(&schema(rule), &yaml(&format!("{{{spec}}}")));
        assert!(admit(good).is_ok(), "{rule}: {:?}", admit(good));
        assert_faults(&admit(bad).unwrap_err(), &[&format!("|| {rule}")]);
    }
}

#[test]
fn a_transition_rule_holds_across_a_change_of_spelling() {
    let allows = |markers: &str, old: &str, new: &str| {
        let schema = compiled(&format!(
            "schema: {{b: 'integer | renamedFrom=a {markers}'}}"
        ));
        let served = spec_schema(&schema.crd(None));
        assert_eq!(
            served["properties"]["a"].get("x-kubernetes-validations"),
            None
        );
        let names = JsonMap::from_iter([("oldSelf".into(), yaml(old)), ("self".into(), yaml(new))]);
        let mut rules = served["x-kubernetes-validations"]
            .as_array()
            .unwrap()
            .iter();
        rules.all(|it| {
            Cel::from_field(&it["rule"])
                .unwrap()
                .decide(&names)
                .unwrap()
        })
    };
    let (immutable, growing) = (
        "immutable=true default=1",
        r#"default=5 validation="self > oldSelf""#,
    );
    for (markers, old, new, is_allowed) in [
        (immutable, "a: 2", "b: 2", true),
        (immutable, "a: 2", "b: 3", false),
        (immutable, "a: 2", "a: 3", false),
        (immutable, "{}", "b: 2", false),
        (immutable, "a: 1", "{a: 1, b: 2}", false),
        (immutable, "{a: 1, b: 2}", "b: 2", true),
        ("immutable=true", "a: 2", "b: 2", true),
        ("immutable=true", "a: 2", "{}", false),
        (growing, "a: 7", "b: 7", true),
        (growing, "a: 7", "b: 8", true),
        (growing, "a: 7", "b: 6", false),
        (growing, "a: 7", "{}", false),
    ] {
        assert_eq!(
            allows(markers, old, new),
            is_allowed,
            "{markers}: {old} to {new}"
        );
    }
}

#[test]
fn an_immutable_object_is_compared_by_meaning() {
    let schema = compiled(
        "
        types: {Disk: {gb: integer | default=1 renamedFrom=size, zone: string}}
        schema: {disk: Disk | immutable=true}",
    );
    let served = spec_schema(&schema.crd(None));
    let rule = &served["properties"]["disk"]["x-kubernetes-validations"][0]["rule"];
    for (old, new, is_allowed) in [
        ("size: 1", "{}", true),
        ("{size: 2, zone: a}", "{gb: 2, zone: a}", true),
        ("size: 2", "gb: 3", false),
        ("size: 2", "{}", false),
        ("size: 2", "{gb: 2, zone: a}", false),
        ("{size: 2, zone: a}", "{gb: 2, zone: b}", false),
    ] {
        let names = JsonMap::from_iter([("oldSelf".into(), yaml(old)), ("self".into(), yaml(new))]);
        let decision = Cel::from_field(rule).unwrap().decide(&names);
        assert_eq!(decision, Ok(is_allowed), "{old} to {new}");
    }
}

#[test]
fn a_marked_rename_breaks_nothing_unless_it_also_tightens_or_loses_a_default() {
    let claim = |field: &str, name: &str| {
        format!("{{schema: {{{field}}}, rules: [{{rule: self.{name} != 13}}]}}")
    };
    let before = claim("size: integer | required=true", "size");
    let renamed = claim("gb: integer | required=true renamedFrom=size", "gb");
    let faults = |old: &str, new: &str| compiled(new).breaking_changes(&compiled(old).crd(None));
    for later in [
        &before,
        &renamed,
        &claim("gb: integer | required=true", "gb"),
        &claim("size: integer | required=true renamedFrom=gb", "size"),
        &claim(
            "n: integer | required=true renamedFrom=gb renamedFrom=size",
            "n",
        )
        .replace("{n:", "{'n':"),
    ] {
        assert_eq!(faults(&renamed, later), [], "{later}");
    }
    assert_eq!(faults(&before, &renamed), []);
    assert_faults(
        &faults(&before, &renamed.replace("13", "14")),
        &["the rule is new or changed"],
    );
    assert_faults(
        &faults(BEFORE, &RENAMED.replace("=10", "=15")),
        &["`minimum` is new or stricter"],
    );
    assert_faults(
        &faults(BEFORE, &RENAMED.replace("=20", "=30")),
        &[
            "sizeGB: the old spelling `size` loses the default 20, which stored claims hold; declare",
        ],
    );
}

#[test]
fn a_column_shows_any_spelling_and_the_page_names_the_old_ones() {
    let schema = compiled(&format!(
        "{RENAMED}\ncolumns: [{{name: Size, type: integer, jsonPath: .spec.sizeGB}}]"
    ));
    assert_eq!(schema.columns[2].json_path, ".spec['sizeGB','size']");
    let fields = &schema.documented_spec()["properties"];
    assert_eq!(
        fields["sizeGB"]["x-claimform-renamed-from"],
        json!(["size"])
    );
    assert_eq!(
        (&fields["sizeGB"]["default"], fields.get("size")),
        (&json!(20), None)
    );
}

#[test]
fn an_earlier_version_is_served_with_a_warning() {
    let first = compiled(BEFORE).crd(None);
    let crd = compiled(&format!("{RENAMED}\napiVersion: example.com/v2")).crd(Some(&first));
    let warnings = crd.spec.versions.iter();
    let warnings = warnings.map(|it| json!([it.deprecated, it.deprecation_warning]));
    assert_eq!(
        warnings.collect::<Value>(),
        json!([
            [
                true,
                "example.com/v1 Thing is deprecated; use example.com/v2"
            ],
            [null, null]
        ])
    );
}

#[test]
fn each_bad_marker_is_named_in_place() {
    for (claim, fault) in [
        (
            "schema: {a: string | renamedFrom=a}",
            "schema.a: `a` cannot be renamed from `a`",
        ),
        (
            "schema: {a: string | renamedFrom=x.y}",
            "schema.a: `renamedFrom` takes the name of one",
        ),
        (
            "schema: {a: string | renamedFrom=c, b: string | renamedFrom=c}",
            "schema.b: `c` is already renamed to `a`",
        ),
        (
            "schema: {a: string | renamedFrom=b, b: integer}",
            "`b` is declared with another type",
        ),
        (
            "schema: {a: string | renamedFrom=b, b: string | required=true}",
            "require `a` instead",
        ),
        (
            "schema: {a: string | renamedFrom=b convert=self}",
            "`convert` needs the type of `b`",
        ),
        (
            "schema: {a: string | convert=self}",
            "`convert` means nothing without `renamedFrom`",
        ),
        (
            "schema: {a: string | renamedFrom=b convertBack=self}",
            "nothing without `convert`",
        ),
        (
            "schema: {a: string | renamedFrom=b convert=b, b: string}",
            "`convert` cannot read `b`",
        ),
        (
            "schema: {a: string | renamedFrom=b convert=1+, b: string}",
            "`convert` is invalid",
        ),
        (
            "{types: {T: string | renamedFrom=b}, schema: {a: '[]T'}}",
            "only a field can be renamed",
        ),
        (
            "{types: {T: {k: string | required=true renamedFrom=j}}, schema: {a: '[]T | listType=map listMapKey=k'}}",
            "schema.a: the key `k` cannot be renamed",
        ),
        (
            "{schema: {a: string | renamedFrom=b, b: string}, rules: [{rule: has(self.b)}]}",
            "rules[0].rule: the rule reads `b`",
        ),
        (
            "{schema: {a: string | renamedFrom=b}, rules: [{rule: 'has([self][0].a)'}]}",
            "rules[0].rule: the rule reads the renamed field `a` from a computed",
        ),
        (
            "openAPIV3Schema: {type: object, not: {required: [a]}, properties: {a: {type: string, x-claimform-renamed-from: b}}}",
            "names the renamed field `a`",
        ),
        (
            "openAPIV3Schema: {type: object, properties: {a: {type: string, x-claimform-renamed-from: 1}}}",
            "properties.a.x-claimform-renamed-from: invalid type",
        ),
    ] {
        assert_faults(&refused(claim), &[fault]);
    }
    assert_faults(
        &refused("schema: {a: string | renamedFrom=b, b: string | renamedFrom=a}"),
        &[
            "schema.a: the fields are renamed from each other",
            "schema.b: ",
        ],
    );
}

#[test]
fn old_spellings_that_multiply_are_refused() {
    let types = (0..20).map(|n| format!("T{n}: {{a: T{} | renamedFrom=b}}", n + 1));
    let types = types.collect::<Vec<_>>().join(", ");
    let faults = refused(&format!(
        "{{types: {{{types}, T20: string}}, schema: {{a: T0}}}}"
    ));
    assert_faults(
        &faults,
        &["the old spellings come to over the limit of 1 MiB"],
    );
}

#[test]
fn an_old_spelling_that_is_declared_keeps_the_limits_that_it_does_not_set_itself() {
    let schema = compiled(
        "schema: {size: integer | default=20 minimum=1, \
         sizeGB: integer | default=30 minimum=10 maximum=100 renamedFrom=size}",
    );
    let is_admitted = |size: u32| {
        schema
            .admit(&claim_of(&schema, &json!({"spec": {"size": size}})))
            .is_ok()
    };
    assert_eq!([5, 100, 101].map(is_admitted), [true, true, false]);
}
