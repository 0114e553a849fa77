use std::sync::Arc;

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::api::{ClaimRecord, Composition, CompositionSpec, Standing, labels};
use crate::base::identity::{ClaimKey, Identity};
use crate::blueprint::testing::{compile, yaml};
use crate::catalog::select::Selected;
use crate::catalog::testing::record;
use crate::catalog::{
    CompiledRevisions, Destination, KindCompositions, NotLoaded, SelectedRevision, Selection,
    SelectionInput, select,
};
use crate::render::{Matcher, Subject};

fn identity() -> Identity {
    Identity::new("test", ClaimKey::parse("Thing.example.com/shop/a").unwrap())
}

/// Selects for a claim with this metadata and record, while other claims are at these places.
fn selected(
    metadata: &Value,
    own: Option<&ClaimRecord>,
    others: &[&str],
    stage_objects: &[&ObjectMeta],
) -> Result<Selected, NotLoaded> {
    let claim = json!({"metadata": metadata});
    selected_among(&claim, own, others, stage_objects, &[])
}

/// Does the same for a whole claim, in a cluster that has the `stored` Compositions.
fn selected_among(
    claim: &Value,
    own: Option<&ClaimRecord>,
    others: &[&str],
    stage_objects: &[&ObjectMeta],
    stored: &[Arc<Composition>],
) -> Result<Selected, NotLoaded> {
    let pins = r#"rollout: {pins: [{revision: pinned, when: "'tier' in claim.metadata.labels && int(claim.metadata.labels.tier) == 1"}]}"#;
    let blueprint = Arc::new(compile(pins, "").unwrap());
    let older = ["old", "pinned"].map(|name| (name.to_owned(), Ok(Arc::clone(&blueprint))));
    let lost = ("lost".to_owned(), Err("does not exist".to_owned()));
    let composition = Composition::new("things", CompositionSpec::default());
    let compiled = CompiledRevisions {
        newest: SelectedRevision {
            composition: "things".to_owned(),
            blueprint: Some(blueprint),
            is_deleting: false,
            revision: Some("new".to_owned()),
            withheld: None,
            condition_type: None,
        },
        older: older.into_iter().chain([lost]).collect(),
        generation: 1,
        matcher: Some(Arc::new(Matcher::of(&composition))),
    };
    let kind = KindCompositions {
        compositions: vec![Arc::new(compiled)],
        is_foreign: false,
    };
    let others: Vec<_> = others.iter().map(|it| record("b", it).spec).collect();
    let input = SelectionInput {
        subject: &Subject {
            identity: &identity(),
            claim: &serde_json::from_value(claim.clone()).unwrap(),
            namespace: Some(&ObjectMeta::default()),
            adoptions: Vec::new(),
        },
        record: own.map(|record| &record.spec),
        failed_moves: &others.iter().collect::<Vec<_>>(),
        stage_objects,
        stored,
    };
    select(&kind, &input)
}

/// Returns the name of the selected revision, or the reason why there is none.
fn chosen(metadata: &Value, own: Option<&ClaimRecord>, others: &[&str]) -> String {
    match selected(metadata, own, others, &[]).map(|it| it.revision.unwrap()) {
        Err(missing) => format!("{missing:?} not loaded"),
        Ok(SelectedRevision {
            withheld: Some(why),
            blueprint: None,
            ..
        }) => why.reason.to_string(),
        Ok(selected) => selected.revision.unwrap(),
    }
}

#[test]
fn a_claim_takes_its_record_or_its_pin_or_the_newest_good_revision() {
    let plain = json!({});
    let pinned = json!({"labels": {"tier": "1"}});
    let unclear = json!({"labels": {"tier": "x"}});
    let deleting = json!({"deletionTimestamp": "2020-01-01T00:00:00Z"});
    let halted = &["old>new!"][..];
    for (metadata, own, others, expected) in [
        (&plain, None, &[][..], "new"),
        (&plain, None, &["old>new", "old>bad!"], "new"),
        (&plain, None, halted, "old"),
        (&pinned, None, halted, "pinned"),
        (&unclear, None, &[], "PinFailed"),
        (&pinned, Some("old"), &[], "old"),
        (&unclear, Some("old"), &[], "old"),
        (&plain, Some("lost"), &[], "RevisionUnavailable"),
        (&plain, Some("other"), &[], "Revision not loaded"),
        (&deleting, Some("old"), &[], "new"),
        (&deleting, Some("pinned"), halted, "pinned"),
    ] {
        let found = chosen(
            metadata,
            own.map(|place| record("a", place)).as_ref(),
            others,
        );
        assert_eq!(found, expected, "{metadata} {own:?} {others:?}");
    }
}

#[test]
fn a_claim_with_a_new_spelling_waits_until_the_rename_is_served() {
    let mut edited = Composition::new("things", CompositionSpec::default());
    edited.metadata.generation = Some(2);
    edited.spec.claim.schema = yaml("{gb: integer | default=20 renamedFrom=size}");
    let (own, stored) = (record("a", "new"), [Arc::new(edited)]);
    for (field, expected) in [("size", None), ("gb", Some(NotLoaded::Composition))] {
        let claim = json!({"metadata": {}, "spec": {field: 50}});
        let found = selected_among(&claim, Some(&own), &[], &[], &stored);
        assert_eq!(found.err(), expected);
    }
}

#[test]
fn retained_state_is_taken_up_like_a_new_claim() {
    let mut retained = record("a", "old");
    retained.spec.standing = Standing::Retained;
    assert_eq!(chosen(&json!({}), Some(&retained), &[]), "new");
}

#[test]
fn the_destination_follows_pins_and_halts() {
    let own = record("a", "old");
    for (tier, others, revision, is_pinned, halted) in [
        ("2", &[][..], "new", false, None),
        ("1", &[], "pinned", true, None),
        ("2", &["old>new!"], "old", false, Some("new")),
    ] {
        let found = selected(&json!({"labels": {"tier": tier}}), Some(&own), others, &[]);
        let expected = Destination {
            revision: revision.to_owned(),
            is_pinned,
            halted: halted.map(str::to_owned),
        };
        assert_eq!(found.unwrap().destination, Some(Ok(expected)));
    }
}

#[test]
fn a_claim_that_has_lost_its_record_falls_to_no_other_composition() {
    let selection = |made_by: &str| {
        let labels = json!({labels::CLAIM_ID: identity().id(), labels::COMPOSITION: made_by});
        let object = serde_json::from_value(json!({"labels": labels})).unwrap();
        selected(&json!({}), None, &[], &[&object])
            .unwrap()
            .selection
    };
    assert!(matches!(selection("things"), Selection::Settled));
    assert!(matches!(selection("other"), Selection::Refused(_)));
}
