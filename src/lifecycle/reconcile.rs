//! The reconcile loop of one claim: step, read what the step asks for, and make its writes.
//!
//! The controller and the tests all run this loop, each with its own [`Client`].

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;

use super::live_read::{claim_keys, note_confirmed};
use super::logs::LogToPublish;
use super::observed::{Entries, LiveRead, Observed};
use super::publication::{Notification, Publication, Published};
use super::retry::{FIRST_RETRY, RetryState};
use super::step::{Decision, Outcome, Tally, step};
use crate::objects::{Event, Key, Kind, Refusal, Verb, Versions, Write, WriteError};
use crate::render::Reference;

/// The live reads and lost races that one reconcile allows before it backs off.
const MAX_ROUNDS: usize = 12;
/// After that many, no change starts another reconcile for this long.
const YIELD: Duration = Duration::from_secs(1);
/// For a claim that a live read did not find. Its deletion event comes sooner, unless the answer
/// was wrong.
const RECHECK_IF_STILL_CACHED: Duration = Duration::from_secs(30);
/// An edit to the claim or its Composition ends this wait at once.
const RETRY_AFTER_LASTING_REFUSAL: Duration = Duration::from_mins(10);

const RETRY_PUBLICATION: Duration = Duration::from_secs(5);
const MAX_UNWRITTEN: usize = 100;

/// The clocks, the reads and the writes that the loop needs for one claim.
pub trait Client {
    /// A failure after which the claim is tried again.
    type Error: Display;

    /// Returns the time of day, which is compared with the times on objects.
    fn now(&self) -> Timestamp;

    /// Returns a time that never goes back, from which retries are measured.
    fn instant(&self) -> Instant;

    /// Returns the claim as the caches have it, or `None` while they are still being filled.
    fn observe(&mut self) -> Result<Option<Observed>, Self::Error>;

    /// Chooses the claim's Composition and revision, and adds the packages and sources that these
    /// name. Returns `None` if what the choice needs has not been loaded yet.
    fn select(&mut self, observed: Observed) -> Option<Observed>;

    /// Adds these objects that the Composition reads. Returns `None` if a kind among them has not
    /// been listed yet.
    async fn load(
        &mut self,
        observed: Observed,
        references: BTreeSet<Reference>,
    ) -> Result<Option<Observed>, Self::Error>;

    /// Returns the entries of an object that a runner needs, or `None` if it does not exist.
    async fn look_up(&mut self, key: &Key) -> Result<Option<Arc<Entries>>, Self::Error>;

    /// Reads these objects from the API server, in the order of their keys, and adds those to
    /// [`LiveRead::keys`]. Returns `None` if it finds that the claim has gone.
    async fn read_live(
        &mut self,
        observed: Observed,
        keys: BTreeSet<Key>,
    ) -> Result<Option<Observed>, Self::Error>;

    /// Makes one write, and returns the object's new `resourceVersion` unless the object has gone.
    async fn write(&mut self, write: &Write) -> Result<Option<String>, WriteError<Self::Error>>;

    /// Publishes an Event about the claim.
    async fn publish(&mut self, observed: &Observed, event: Event);

    /// Writes a `RunLog`, and deletes the Secret that it came from.
    async fn publish_log(&mut self, log: LogToPublish);

    /// Writes a report or the history. It fails only if another try might succeed.
    async fn write_publication(&mut self, publication: &Published) -> Result<(), Self::Error>;

    /// Sends a notification about the claim.
    fn notify(&mut self, observed: &Observed, notification: Notification);

    /// Notes the state that the named stage was in when a step decided for it.
    fn note_state(&mut self, stage: &str, state: &'static str) {
        tracing::debug!(stage, state, "decided");
    }
}

/// How one reconcile ended. Each variant but `Done` has the time after which to try again.
pub enum Reconciled {
    Done {
        requeue_after: Option<Duration>,
        /// When the claim's next drift check is due.
        check_due_at: Option<Timestamp>,
        tally: Option<Tally>,
        /// A change to any of these objects calls for another reconcile.
        references: BTreeSet<Reference>,
    },
    /// Nothing was tried, because the last reconcile lost race upon race.
    Yielded(Duration),
    /// Something that the claim needs has not been loaded yet.
    NotLoaded(Duration),
    /// The claim was not found.
    Gone(Duration),
    Failed(Duration),
}

impl Reconciled {
    /// Returns the time after which to reconcile the claim again, even if nothing changes.
    pub fn requeue_after(&self) -> Option<Duration> {
        match *self {
            Self::Done { requeue_after, .. } => requeue_after,
            Self::Yielded(after)
            | Self::NotLoaded(after)
            | Self::Gone(after)
            | Self::Failed(after) => Some(after),
        }
    }
}

/// Takes steps for one claim until the writes of one have all been made.
pub async fn reconcile(client: &mut impl Client, retry: &mut RetryState) -> Reconciled {
    if let Some(until) = retry.yields_until.filter(|until| *until > client.instant()) {
        return Reconciled::Yielded(until.saturating_duration_since(client.instant()));
    }
    take_steps(client, retry).await.unwrap_or_else(|error| {
        tracing::warn!(%error, "will try again");
        Reconciled::Failed(retry.fail())
    })
}

/// Fails with the text for the log.
async fn take_steps<C: Client>(
    client: &mut C,
    retry: &mut RetryState,
) -> Result<Reconciled, String> {
    let text = |error: C::Error| error.to_string();
    let (mut next, mut rounds) = (client.observe().map_err(text)?, 0);
    let just_written = retry.take_just_written(client.instant());
    if let Some(observed) = &mut next {
        // People edit claims and approvals, and a deleted object may have gone with our write.
        let is_ours = |key: &Key| match key.kind {
            Kind::ClaimRecord => observed.record.is_some(),
            _ => (observed.terraforms.get(key)).is_some_and(|it| !it.is_deleting()),
        };
        observed.live.keys = just_written.into_iter().filter(is_ours).collect();
    }
    while rounds < MAX_ROUNDS {
        // This is chosen anew each time, since a live read may show that a rollout has moved it.
        let Some(mut observed) = next.and_then(|observed| client.select(observed)) else {
            return Ok(Reconciled::NotLoaded(FIRST_RETRY));
        };
        let refusal_left = retry.refusal_left(&observed, client.instant());
        observed
            .last_write_error
            .clone_from(&retry.last_write_error);
        observed.published.clone_from(&retry.published);
        retry.drift_turn = retry.drift_turn.max(observed.drift_turn);
        observed.drift_turn = retry.drift_turn;
        if let Some(message) = observed.unreadable.clone() {
            // The step then changes nothing, but still reports, and stops what must not run.
            let refusal = Refusal {
                message,
                lasting: true,
            };
            observed.last_write_error.get_or_insert_default().refusal = Some(refusal);
        }
        let keys = match step(&observed, client.now()) {
            // This is not counted as a round, since each adds one of the claim's few reads.
            Decision::Load(references) => {
                next = client.load(observed, references).await.map_err(text)?;
                continue;
            }
            Decision::LookUp(keys) => {
                for key in keys {
                    let entries = client.look_up(&key).await.map_err(text)?;
                    observed.prerequisites.insert(key, entries);
                }
                next = Some(observed);
                continue;
            }
            Decision::ReadLive(keys) => keys,
            Decision::Act(mut decided) => {
                match write_all(client, &observed, &mut decided, retry).await {
                    Ok(delayed) => {
                        publish(client, &observed, decided.events, retry).await;
                        if let Some(notification) = decided.notification {
                            client.notify(&observed, notification);
                        }
                        if refusal_left.is_none() {
                            (retry.failures, retry.last_write_error) = (0, None);
                            retry.drift_turn = None;
                        }
                        let requeue_after = refusal_left.or(decided.requeue_after);
                        return Ok(Reconciled::Done {
                            requeue_after: requeue_after.into_iter().chain(delayed).min(),
                            check_due_at: decided.check_due_at,
                            tally: decided.tally,
                            references: decided.references,
                        });
                    }
                    Err(failure) => {
                        let was_refused = refusal_left.is_some();
                        note_failure(retry, &observed, failure, was_refused, client.instant())?;
                        observed.live = LiveRead::default();
                        let written = decided.writes.into_iter().map(|write| write.key);
                        written.chain(claim_keys(&observed)).collect()
                    }
                }
            }
        };
        rounds += 1;
        next = client.read_live(observed, keys).await.map_err(text)?;
        let Some(observed) = &next else {
            *retry = RetryState::default();
            return Ok(Reconciled::Gone(RECHECK_IF_STILL_CACHED));
        };
        note_confirmed(observed);
    }
    retry.yields_until = Some(client.instant() + YIELD);
    Err("the objects keep changing".to_owned())
}

/// The write that ended a step's writes.
struct Failure<E> {
    error: WriteError<E>,
    /// The first `Terraform` objects that the step was to create, and certainly has not.
    first_runs_not_made: Vec<Key>,
}

/// Makes the writes in order, until one fails. If a write to the claim was delayed or a publication
/// failed, it returns the time after which to try that again.
async fn write_all<C: Client>(
    client: &mut C,
    observed: &Observed,
    decided: &mut Outcome,
    retry: &mut RetryState,
) -> Result<Option<Duration>, Failure<C::Error>> {
    for (stage, state) in &decided.stage_states {
        client.note_state(stage, state);
    }
    // These come first, since the writes may end the record by which they are found.
    for log in std::mem::take(&mut decided.logs) {
        client.publish_log(log).await;
    }
    // A report must be there before the status points at it, and the history before an apply starts.
    let are_published =
        write_publications(client, std::mem::take(&mut decided.publications), retry).await;
    let (mut versions, mut delayed) = (
        Versions::default(),
        (!are_published).then_some(RETRY_PUBLICATION),
    );
    let (started, mut written) = (client.instant(), Vec::new());
    for (position, write) in decided.writes.iter().enumerate() {
        // If the reply is lost, the caches go on showing what the write has replaced.
        if let Some(terraform) = observed.terraforms.get(&write.key) {
            terraform.set_confirmed(false);
        }
        let is_status = write.key.kind == Kind::Claim && write.verb == Verb::ReplaceStatus;
        // Another team's status is written back whole, so one that we have had to cut must not be.
        if is_status && observed.is_foreign && observed.unreadable.is_some() {
            continue;
        }
        match client.write(&versions.rebase(write)).await {
            Ok(version) => {
                written.retain(|key| *key != write.key);
                written.extend(version.is_some().then(|| write.key.clone()));
                versions.note(write, version);
            }
            // What another team's CRD allows in a status must not hold up the stages.
            Err(WriteError::Refused(refusal)) if is_status && observed.is_foreign => {
                decided
                    .events
                    .push(Event::new(true, "StatusRefused", &refusal.message));
            }
            // Nor must another writer that keeps undoing the claim's status or our annotation.
            Err(WriteError::Delayed { wait, .. }) if write.key.kind == Kind::Claim => {
                delayed = delayed.into_iter().chain([wait]).min();
                if is_status {
                    decided.events.clear();
                    decided.notification = None;
                }
            }
            Err(error) => {
                let may_be_made = usize::from(matches!(error, WriteError::Unknown(_)));
                let not_made = decided.writes.iter().skip(position + may_be_made);
                let not_made = not_made.map(|write| write.key.clone());
                let first_runs_not_made = not_made
                    .filter(|it| decided.first_runs.contains(it))
                    .collect();
                return Err(Failure {
                    error,
                    first_runs_not_made,
                });
            }
        }
    }
    retry.published.append(&mut decided.done);
    retry.written = (!written.is_empty()).then_some((started, written));
    Ok(delayed)
}

/// Writes the publications that are new, in order, and returns whether all were written. A write that
/// fails is tried again at once, since what waits in memory is lost in a restart. After a second failure
/// it tries no more, so that an outage delays the step's own writes only briefly.
async fn write_publications(
    client: &mut impl Client,
    publications: Vec<Publication>,
    retry: &mut RetryState,
) -> bool {
    let earlier = std::mem::take(&mut retry.published);
    let unwritten = std::mem::take(&mut retry.unwritten)
        .into_iter()
        .map(|it| (None, Some(it)));
    let mut has_failed = false;
    for (id, content) in
        unwritten.chain(publications.into_iter().map(|it| (Some(it.id), it.content)))
    {
        let is_new = id.as_ref().is_none_or(|id| !earlier.contains(id));
        if let Some(content) = content.filter(|_| is_new) {
            if !has_failed
                && client.write_publication(&content).await.is_err()
                && let Err(error) = client.write_publication(&content).await
            {
                tracing::info!(%error, "cannot write a report or the history yet");
                has_failed = true;
            }
            match content {
                _ if !has_failed => {}
                Published::Report(_) | Published::NoState(_) => continue,
                _ if retry.unwritten.len() < MAX_UNWRITTEN => retry.unwritten.push(content),
                _ => tracing::warn!(
                    "an entry of the history is lost, since too many wait to be written"
                ),
            }
        }
        retry.published.extend(id);
    }
    !has_failed
}

/// Remembers a failed write for the next step. Fails if that step must wait for a retry.
fn note_failure(
    retry: &mut RetryState,
    observed: &Observed,
    failure: Failure<impl Display>,
    was_refused: bool,
    now: Instant,
) -> Result<(), String> {
    let noted = retry.last_write_error.get_or_insert_default();
    if !was_refused {
        noted.first_runs_not_made = failure.first_runs_not_made;
    }
    let (refusal, wait) = match failure.error {
        WriteError::Stale => return Ok(()),
        WriteError::Unknown(error) => return Err(error.to_string()),
        WriteError::Refused(refusal) => {
            let wait = refusal.lasting.then_some(RETRY_AFTER_LASTING_REFUSAL);
            (refusal, wait)
        }
        WriteError::Delayed { wait, message } => (
            Refusal {
                message,
                lasting: false,
            },
            Some(wait),
        ),
    };
    // Even the step that only reports a refusal has been refused.
    if was_refused {
        return Err(refusal.message);
    }
    let backoff = retry.fail();
    retry.refuse(observed, refusal, now + wait.unwrap_or(backoff));
    Ok(())
}

async fn publish(
    client: &mut impl Client,
    observed: &Observed,
    events: Vec<Event>,
    retry: &mut RetryState,
) {
    let earlier = std::mem::take(&mut retry.events);
    if observed.is_foreign {
        retry.events.clone_from(&events);
    }
    for event in events.into_iter().filter(|it| !earlier.contains(it)) {
        client.publish(observed, event).await;
    }
}
