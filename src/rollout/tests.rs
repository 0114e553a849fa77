use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{Fleet, Urgency};
use crate::api::{ClaimRecord, Composition, CompositionSpec};
use crate::blueprint::testing::compile;
use crate::catalog::ClaimReport;
use crate::catalog::testing::record;
use crate::objects::ClaimPhase;

/// Parses a claim: its place as [`record`] reads it, then its phase, then perhaps `@PIN`.
fn claim(position: usize, text: &str) -> (ClaimRecord, Option<ClaimReport>) {
    let words: Vec<_> = text.split(' ').collect();
    let record = record(&position.to_string(), words[0]);
    let phase = match words[1] {
        "unseen" => return (record, None),
        "ready" | "ready-before-its-move" => ClaimPhase::Ready,
        "working" => ClaimPhase::Progressing,
        "failed" => ClaimPhase::Failing,
        "unusable" => ClaimPhase::Stalled,
        "awaiting" => ClaimPhase::AwaitingApproval,
        "paused" => ClaimPhase::Paused,
        "deleting" => ClaimPhase::Deleting,
        other => panic!("{other}"),
    };
    let report = ClaimReport {
        generation: 1,
        revision: match words[1] {
            "ready-before-its-move" => record.spec.r#move.clone().unwrap().from,
            _ => record.spec.revision.clone().unwrap(),
        },
        phase,
        is_waiting: false,
        is_revision_unusable: words[1] == "unusable",
        pin: match words.get(2) {
            Some(&"@error") => Err("no such label".to_owned()),
            pin => Ok(pin.map(|pin| pin[1..].to_owned())),
        },
    };
    (record, Some(report))
}

/// Builds a fleet in which two claims may be in flight, and whose newest revision is `new`.
fn with_fleet<T>(max_failures: u8, claims: &[&str], look: impl FnOnce(Fleet) -> T) -> T {
    let fields = format!("rollout: {{maxInFlight: 2, maxFailures: {max_failures}}}");
    let limits = compile(&fields, "").unwrap().rollout.limits;
    let claims = claims.iter().enumerate();
    let claims: Vec<_> = claims.map(|(at, text)| claim(at, text)).collect();
    let seen = claims.iter().map(|(record, seen)| (record, seen.as_ref()));
    look(Fleet::new("new", limits, seen))
}

/// Takes each claim with the place that its record should be given. An empty place means no write.
#[track_caller]
fn assert_moves(max_failures: u8, cases: &[(&str, &str)]) {
    let claims: Vec<_> = cases.iter().map(|(claim, _)| *claim).collect();
    let writes = with_fleet(max_failures, &claims, |mut fleet| fleet.advance());
    for (position, (claim, place)) in cases.iter().enumerate() {
        let name = position.to_string();
        let written = writes.iter().find(|write| write.key.name == name);
        let expected = (!place.is_empty()).then(|| json!(record(&name, place).spec));
        let written = written.map(|write| &write.body["spec"]);
        assert_eq!(written, expected.as_ref(), "claim {position}: {claim}");
    }
}

#[test]
fn a_slot_is_held_until_its_claim_is_ready() {
    assert_moves(
        1,
        &[
            ("old ready", "old>new"),
            ("old working", "old>new"),
            ("old ready", ""),
        ],
    );
    assert_moves(
        1,
        &[
            ("old>new ready", "new"),
            ("old>new working", ""),
            ("old ready", "old>new"),
            ("old ready", ""),
        ],
    );
}

#[test]
fn a_stale_or_missing_report_frees_no_slot_and_moves_no_claim() {
    assert_moves(
        1,
        &[
            ("old>new unseen", ""),
            ("old>new ready-before-its-move", ""),
            ("old ready", ""),
        ],
    );
    assert_moves(1, &[("old unseen", ""), ("old ready", "old>new")]);
}

#[test]
fn a_moving_claim_that_waits_for_a_person_frees_its_slot() {
    assert_moves(
        1,
        &[
            ("old>new awaiting", ""),
            ("old>new paused", ""),
            ("old ready", "old>new"),
            ("old ready", "old>new"),
        ],
    );
}

#[test]
fn failures_halt_a_revision_until_they_are_ready() {
    assert_moves(
        1,
        &[
            ("old>new failed", "old>new!"),
            ("old ready", ""),
            ("old failed", ""),
        ],
    );
    assert_moves(1, &[("old>new! working", ""), ("old ready", "")]);
    assert_moves(1, &[("old>new! unseen", ""), ("old ready", "")]);
    assert_moves(1, &[("old>new! ready", "new"), ("old ready", "old>new")]);
    assert_moves(
        2,
        &[("old>new failed", "old>new!"), ("old ready", "old>new")],
    );
}

#[test]
fn a_claim_that_was_already_stuck_takes_no_slot_and_never_counts() {
    assert_moves(
        1,
        &[
            ("old failed", "old>new?"),
            ("old awaiting", "old>new?"),
            ("old>new? working", ""),
            ("old>new? failed", "new"),
            ("old ready", "old>new"),
            ("old ready", "old>new"),
        ],
    );
}

#[test]
fn a_lost_revision_does_not_move_its_claims_all_at_once() {
    assert_moves(
        1,
        &[
            ("old unusable", "old>new"),
            ("old unusable", "old>new"),
            ("old unusable", ""),
        ],
    );
}

#[test]
fn a_revert_takes_every_moving_claim_back_at_once() {
    assert_moves(
        1,
        &[
            ("new>bad! failed", "new>new?"),
            ("new>bad awaiting", "new>new?"),
            ("new>bad working", "new>new?"),
            ("bad ready", "bad>new"),
        ],
    );
}

#[test]
fn a_correction_is_tried_first_on_the_claims_that_need_it() {
    assert_moves(
        1,
        &[
            ("old ready", ""),
            ("old>bad! failed", "old>new"),
            ("old>bad awaiting", "old>new"),
            ("old>bad awaiting", ""),
        ],
    );
}

#[test]
fn pins_pauses_and_deletions_hold_claims_in_place() {
    assert_moves(
        1,
        &[
            ("old ready @old", ""),
            ("old ready @error", ""),
            ("old paused", ""),
            ("old deleting", ""),
            ("new ready @old", "new>old"),
        ],
    );
}

#[test]
fn a_slot_is_freed_before_it_is_taken() {
    let claims = ["old>bad! failed", "old>new working", "old>new ready"];
    let writes = with_fleet(1, &claims, |mut fleet| fleet.advance());
    let order: Vec<_> = writes.iter().map(|write| write.key.name.as_str()).collect();
    assert_eq!(order, ["2", "0"]);
}

#[test]
fn a_rollout_is_complete_only_when_no_claim_has_further_to_go() {
    for (claims, reason, words) in [
        (
            &["new ready", "old ready @old", "old deleting"][..],
            "Complete",
            "on new",
        ),
        (&["new failed"], "Complete", ""),
        (&["new ready", "old ready"], "Progressing", "1 of 2"),
        (&["old>new ready-before-its-move"], "Progressing", ""),
        (&["old>new? working"], "Progressing", ""),
        (&["new working"], "Progressing", ""),
        (&["old paused"], "Blocked", "shop/0 (paused)"),
        (&["old>new awaiting"], "Blocked", "approval"),
        (&["new ready @error"], "Blocked", "no such label"),
        (&["old>new! failed"], "Blocked", "failed"),
        (&["old>new! failed"; 7], "Halted", "shop/4 and 2 more"),
        (&["new>bad! failed"; 2], "Progressing", ""),
    ] {
        let (found, message) = with_fleet(2, claims, |fleet| fleet.summary(false));
        assert_eq!(found, reason, "{claims:?}");
        assert!(message.contains(words), "{message}");
    }
    let (reason, _) = with_fleet(1, &["new working"], |fleet| fleet.summary(true));
    assert_eq!(reason, "Complete");
}

#[test]
fn the_status_waits_for_every_claim_and_is_written_once() {
    let next = |status: &Value, claims: &[&str]| {
        let mut composition = Composition::new("things", CompositionSpec::default());
        composition.metadata.generation = Some(1);
        composition.status = serde_json::from_value(status.clone()).unwrap();
        with_fleet(1, claims, |fleet| {
            fleet.status_write(&composition, Timestamp::UNIX_EPOCH)
        })
        .map(|(write, urgency)| (write.body["status"].clone(), urgency))
    };
    let opened = json!({"conditions": [{
        "type": "RolledOut", "status": "False", "reason": "Progressing", "message": "",
        "observedGeneration": 1, "lastTransitionTime": "2020-01-01T00:00:00Z",
    }]});
    assert_eq!(next(&opened, &["new ready", "new unseen"]), None);
    let claims = ["new ready", "new failed", "old ready @old"];
    let (complete, urgency) = next(&opened, &claims).unwrap();
    assert_eq!(urgency, Urgency::Now);
    assert_eq!(
        complete["claims"],
        json!({"total": 3, "updated": 3, "ready": 2, "failed": 1, "waiting": 0})
    );
    assert_eq!(next(&complete, &claims), None);
    assert_eq!(next(&complete, &claims[1..]).unwrap().1, Urgency::Routine);
}

#[test]
fn a_round_that_is_cut_short_takes_no_slot_and_counts_only_what_it_writes() {
    let claims = [vec!["old>new ready"; 501], vec!["old ready"]].concat();
    with_fleet(1, &claims, |mut fleet| {
        let writes = fleet.advance();
        assert_eq!(writes.len(), 500);
        assert!(
            writes
                .iter()
                .all(|write| write.body["spec"]["move"].is_null())
        );
        assert_eq!(fleet.counts().updated, 501);
    });
}
