//! Tests of choosing a claim's Composition.

use serde_json::json;

use super::identity;
use crate::api::{Composition, CompositionSpec};
use crate::blueprint::testing::yaml;
use crate::render::{Matcher, Mismatch, Subject, matching_composition};

/// Returns the Composition that is chosen among these names and `match` rules. One whose name
/// starts with `deleting` is being deleted.
fn chosen(compositions: &[(&str, Option<&str>)]) -> Result<String, Mismatch> {
    let matcher = |(name, rule): &(&str, Option<&str>)| {
        let mut composition = Composition::new(name, CompositionSpec::default());
        composition.spec.r#match = rule.map(Into::into);
        composition.metadata.deletion_timestamp = name
            .starts_with("deleting")
            .then(|| yaml("2030-01-01T00:00:00Z"));
        Matcher::of(&composition)
    };
    let matchers: Vec<_> = compositions.iter().map(matcher).collect();
    let subject = Subject {
        identity: &identity(),
        claim: &serde_json::from_value(json!({"metadata": {}, "spec": {"size": 5}})).unwrap(),
        namespace: None,
        adoptions: Vec::new(),
    };
    matching_composition(&matchers, &subject).map(str::to_owned)
}

#[test]
fn a_true_match_wins_over_no_match_and_a_tie_is_an_error() {
    let (yes, no) = (Some("claim.spec.size == 5"), Some("ns.name == 'other'"));
    assert_eq!(chosen(&[("a", None), ("b", yes), ("c", no)]).unwrap(), "b");
    assert_eq!(chosen(&[("a", None), ("c", no)]).unwrap(), "a");
    assert_eq!(chosen(&[("deleting", yes), ("b", yes)]).unwrap(), "b");
    assert_eq!(
        chosen(&[("deleting", yes), ("b", None)]).unwrap(),
        "deleting"
    );
    assert_eq!(chosen(&[("c", no)]), Err(Mismatch::NoneMatches));
    for rule in [yes, None] {
        let tie = Mismatch::Tie(vec!["a".into(), "b".into()]);
        assert_eq!(chosen(&[("a", rule), ("b", rule)]), Err(tie));
    }
}

#[test]
fn a_match_that_fails_never_counts_as_false() {
    for rule in ["claim.spec.absent == 1", "claim.spec.size ==", "5"] {
        let result = chosen(&[("a", None), ("b", Some(rule))]);
        assert!(matches!(result, Err(Mismatch::Failed { .. })), "{rule}");
    }
}

#[test]
fn a_match_sees_a_field_that_the_kinds_owner_has_renamed_by_either_name() {
    let subject = Subject {
        identity: &identity(),
        claim: &serde_json::from_value(json!({"metadata": {}, "spec": {"size": 5}})).unwrap(),
        namespace: None,
        adoptions: Vec::new(),
    };
    let [mut owner, mut other] =
        ["owner", "other"].map(|name| Composition::new(name, CompositionSpec::default()));
    owner.spec.claim.schema = yaml("{gb: integer | renamedFrom=size}");
    other.spec.r#match = Some("claim.spec.gb == 5 && claim.spec.size == 5".into());
    let matchers = [&owner, &other].map(Matcher::of);
    assert_eq!(matching_composition(&matchers, &subject), Ok("other"));
}
