//! Generates histories. A history is a list of moves, such as edits and faults. Every move is valid
//! at any moment, so shrinking may remove any of them.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::{collection, option};

use super::composition::Stage;
use crate::lifecycle::tests::world::TERRAFORM;
use crate::objects::Kind;

/// One event in a history: an edit, an approval, a fault, or a period of work.
#[derive(Clone, Debug)]
pub enum Move {
    Claim(ClaimEdit),
    Composition(CompositionEdit),
    /// Reverts the last edit to the claim's spec or the Composition.
    Undo,
    /// Changes the password in the Secret that the claim reads.
    NewPassword,
    /// Approves every plan that the claim shows.
    Approve,
    /// Approves a plan that the claim no longer shows. The number says how far back to go.
    ApproveOld(usize),
    /// Makes this kind's watch the only one that lags. It delivers that many changes in each round.
    Lag(Kind, usize),
    /// Ends the lag.
    CatchUp,
    /// Injects a fault after that many more writes.
    WriteFault(usize, WriteFault),
    Restart,
    /// That many of the next plans fail.
    FailPlans(u8),
    /// That many of the next applies fail.
    FailApplies(u8),
    /// Lets the controller and the engine take turns, with `pace` engine steps in each turn. This
    /// ends when both are idle, or just after `until` milestones, so that the next moves come at
    /// the worst time. A milestone is a write to an object's spec, or the start or end of an apply.
    Work {
        until: usize,
        pace: u8,
        approving: bool,
    },
    /// Advances the clock by this many minutes.
    Wait(i64),
    /// The faults stop, and the end state is checked.
    Settle,
}

/// An edit to the claim. If the claim no longer exists, the edit creates it again.
#[derive(Clone, Debug)]
pub enum ClaimEdit {
    Size(u8),
    Note(u8),
    Zones(Vec<&'static str>),
    ToggleExtras,
    Pause(bool),
    Retain(bool),
    RunNow,
    Reapply,
    Delete,
}

/// An edit to the Composition. A number selects a stage by its position, modulo the number of
/// stages.
#[derive(Clone, Debug)]
pub enum CompositionEdit {
    /// Adds the stage, or replaces the one that has its name.
    Put(Stage),
    Drop(usize),
    MoveToFront(usize),
    Rename(usize),
    Need(usize, Option<char>),
    /// Reverses the stage's dependency, so that the stage that it needed now needs it.
    ReverseDependency(usize),
    GateStage(usize, Option<bool>),
    RetainStage(usize, Option<bool>),
    ToggleGate,
    Retain(bool),
    Break(bool),
}

/// A failure of one of the controller's writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteFault {
    /// The write is made, and then the controller restarts.
    Crash,
    /// The API server refuses the write.
    Refusal { lasting: bool },
    /// The write is made, and the controller is not told.
    LostReply,
    /// The write is not made, and the controller is not told.
    LostRequest,
    /// The engine takes that many steps for every object just before the write.
    Overtaken(u8),
}

/// Generates a stage's name.
fn name() -> impl Strategy<Value = char> {
    select(&['a', 'b', 'c', 'd'][..])
}

/// Generates `true` with this probability.
fn with_chance(chance: f64) -> impl Strategy<Value = bool> {
    proptest::bool::weighted(chance)
}

/// Generates a stage with one of these names.
fn stage(name: impl Strategy<Value = char>) -> impl Strategy<Value = Stage> {
    let shape = (
        with_chance(0.6),
        with_chance(0.3),
        with_chance(0.35),
        with_chance(0.7),
        with_chance(0.25),
    );
    let rules = (
        option::weighted(0.15, any::<bool>()),
        option::weighted(0.08, any::<bool>()),
    );
    (name, option::weighted(0.9, self::name()), shape, rules).prop_map(
        |(name, needs, (reads, keyed, extra, sized, logs_in), (gated, retained))| Stage {
            name,
            renames: 0,
            needs,
            reads,
            keyed,
            extra,
            sized,
            logs_in,
            gated,
            retained,
        },
    )
}

/// Generates an edit to the claim.
fn claim_edit() -> impl Strategy<Value = ClaimEdit> {
    prop_oneof![
        6 => (1..5u8).prop_map(ClaimEdit::Size),
        2 => (0..3u8).prop_map(ClaimEdit::Note),
        3 => proptest::sample::subsequence(vec!["x", "y"], 0..=2).prop_map(ClaimEdit::Zones),
        4 => Just(ClaimEdit::ToggleExtras),
        2 => with_chance(0.4).prop_map(ClaimEdit::Pause),
        1 => any::<bool>().prop_map(ClaimEdit::Retain),
        1 => Just(ClaimEdit::RunNow),
        4 => Just(ClaimEdit::Delete),
    ]
}

/// Generates an edit to the Composition.
fn composition_edit() -> impl Strategy<Value = CompositionEdit> {
    let own_rule = || (0..4usize, any::<Option<bool>>());
    prop_oneof![
        4 => stage(name()).prop_map(CompositionEdit::Put),
        5 => (0..4usize).prop_map(CompositionEdit::Drop),
        2 => (0..4usize).prop_map(CompositionEdit::MoveToFront),
        2 => (0..4usize).prop_map(CompositionEdit::Rename), 3 => (0..4usize).prop_map(CompositionEdit::ReverseDependency),
        2 => (0..4usize, option::of(name())).prop_map(|(it, needs)| CompositionEdit::Need(it, needs)),
        1 => own_rule().prop_map(|(it, gated)| CompositionEdit::GateStage(it, gated)),
        1 => own_rule().prop_map(|(it, retained)| CompositionEdit::RetainStage(it, retained)),
        2 => Just(CompositionEdit::ToggleGate),
        1 => any::<bool>().prop_map(CompositionEdit::Retain),
        1 => with_chance(0.4).prop_map(CompositionEdit::Break),
    ]
}

/// Generates a move that injects a fault, ends a lag or advances the clock.
fn fault() -> impl Strategy<Value = Move> {
    let fault = prop_oneof![
        5 => Just(WriteFault::Crash),
        2 => with_chance(0.2).prop_map(|lasting| WriteFault::Refusal { lasting }),
        2 => Just(WriteFault::LostReply),
        1 => Just(WriteFault::LostRequest),
        4 => (1..6u8).prop_map(WriteFault::Overtaken),
    ];
    let watches = vec![
        Kind::Claim,
        Kind::Claim,
        Kind::ClaimRecord,
        TERRAFORM,
        TERRAFORM,
        Kind::Secret,
        Kind::PlanApproval,
        Kind::Source,
        Kind::Composition,
    ];
    prop_oneof![
        10 => (0..6usize, fault).prop_map(|(writes, fault)| Move::WriteFault(writes, fault)),
        6 => (select(watches), 0..3usize).prop_map(|(kind, pace)| Move::Lag(kind, pace)),
        2 => Just(Move::CatchUp),
        2 => Just(Move::Restart),
        2 => (1..3u8).prop_map(Move::FailPlans),
        3 => (1..3u8).prop_map(Move::FailApplies),
        1 => select(vec![1, 11, 61, 25 * 60]).prop_map(Move::Wait),
    ]
}

/// Generates something that a person does: an edit or an approval.
fn edit() -> impl Strategy<Value = Move> {
    prop_oneof![
        10 => claim_edit().prop_map(Move::Claim),
        8 => composition_edit().prop_map(Move::Composition),
        4 => Just(Move::Undo),
        1 => Just(Move::NewPassword),
        1 => Just(Move::Approve),
        3 => (0..2usize).prop_map(Move::ApproveOld),
    ]
}

/// Generates some faults and edits, followed by some of the work that they cause.
fn episode() -> impl Strategy<Value = Vec<Move>> {
    let work = |until| {
        (until, 1..6u8, with_chance(0.75)).prop_map(|(until, pace, approving)| Move::Work {
            until,
            pace,
            approving,
        })
    };
    let end = prop_oneof![6 => work(1..6usize), 3 => work(6..30), 1 => Just(Move::Settle)];
    let faults = collection::vec(fault(), 0..4);
    (faults, collection::vec(edit(), 0..3), end)
        .prop_map(|(faults, edits, end)| [faults, edits, vec![end]].concat())
}

/// Generates a history. It starts from one plain stage, `a`, that needs no approvals. Most
/// histories first add a few more stages.
pub fn history() -> impl Strategy<Value = Vec<Move>> {
    let put = |stage| Move::Composition(CompositionEdit::Put(stage));
    let start = (
        option::weighted(0.6, Just(Move::Composition(CompositionEdit::ToggleGate))),
        option::weighted(0.9, stage(Just('a')).prop_map(put)),
        option::weighted(0.9, stage(Just('b')).prop_map(put)),
        option::weighted(0.4, stage(Just('c')).prop_map(put)),
        option::weighted(0.6, Just(Move::Settle)),
    );
    (start, collection::vec(episode(), 0..20)).prop_map(|(start, episodes)| {
        let start: [_; 5] = start.into();
        start
            .into_iter()
            .flatten()
            .chain(episodes.concat())
            .collect()
    })
}
