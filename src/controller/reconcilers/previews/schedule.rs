//! Decides which previews run, which are refused, and which are deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::controller::stores::indexes::CachedPreview;

/// How long after its creation a preview is deleted, with its reports.
pub const LIFETIME: SignedDuration = SignedDuration::from_hours(24);
/// The previews of one kind that run at a time. Each kind has its own, so that claims' authors cannot
/// keep the platform team waiting.
const MAX_RUNNING: usize = 10;
const MAX_RUNNING_IN_A_NAMESPACE: usize = 2;
/// More unfinished previews than this are refused, in one namespace or among the `ClusterPreview`s.
pub const MAX_UNFINISHED: usize = 10;
/// Older finished previews than this many are deleted early, counted in the same way.
const MAX_KEPT: usize = 50;

/// What to do with one preview.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Task {
    Run,
    Refuse,
    Delete,
}

/// Returns when a preview was created.
pub fn created_at(preview: &CachedPreview) -> Timestamp {
    preview
        .meta
        .creation_timestamp
        .as_ref()
        .map(|time| time.0)
        .unwrap_or_default()
}

/// Returns the task for each of the previews of one kind that has one. The oldest go first.
pub fn tasks(
    mut previews: Vec<Arc<CachedPreview>>,
    now: Timestamp,
) -> Vec<(Arc<CachedPreview>, Task)> {
    previews.retain(|it| it.meta.deletion_timestamp.is_none());
    previews.sort_by_key(|it| (created_at(it), it.meta.uid.clone()));
    let mut finished_left = BTreeMap::<_, usize>::new();
    for preview in previews.iter().filter(|it| it.is_over) {
        *finished_left.entry(&preview.meta.namespace).or_default() += 1;
    }
    let (mut unfinished, mut running, mut tasks) = (BTreeMap::<_, usize>::new(), 0, Vec::new());
    for preview in &previews {
        let namespace = &preview.meta.namespace;
        let mut task = None;
        if preview.is_over {
            let left = finished_left.entry(namespace).or_default();
            task = (*left > MAX_KEPT).then_some(Task::Delete);
            *left -= 1;
        } else {
            let position = unfinished.entry(namespace).or_default();
            *position += 1;
            let has_its_turn = namespace.is_none() || *position <= MAX_RUNNING_IN_A_NAMESPACE;
            if *position > MAX_UNFINISHED {
                task = Some(Task::Refuse);
            } else if has_its_turn && running < MAX_RUNNING {
                (task, running) = (Some(Task::Run), running + 1);
            }
        }
        if now.duration_since(created_at(preview)) >= LIFETIME {
            task = Some(Task::Delete);
        }
        tasks.extend(task.map(|task| (Arc::clone(preview), task)));
    }
    tasks
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Returns the tasks for previews that are given as their namespace, age in minutes, and whether
    /// they are over. Each task comes with its preview's age.
    fn tasks_for(
        previews: impl IntoIterator<Item = (&'static str, i64, bool)>,
    ) -> Vec<(i64, Task)> {
        let now: Timestamp = "2030-01-01T00:00:00Z".parse().unwrap();
        let previews = previews.into_iter().map(|(namespace, age, is_over)| {
            let created = now - SignedDuration::from_mins(age);
            let meta = json!({"namespace": namespace, "creationTimestamp": created});
            Arc::new(CachedPreview {
                meta: serde_json::from_value(meta).unwrap(),
                is_over,
            })
        });
        let tasks = tasks(previews.collect(), now).into_iter();
        tasks
            .map(|(it, task)| (now.duration_since(created_at(&it)).as_mins(), task))
            .collect()
    }

    #[test]
    fn a_flood_in_one_namespace_is_refused_and_keeps_nobody_else_waiting() {
        let flood = (2..=13).map(|age| ("noisy", age, false));
        assert_eq!(
            tasks_for(flood.chain([("quiet", 1, false)])),
            [
                (13, Task::Run),
                (12, Task::Run),
                (3, Task::Refuse),
                (2, Task::Refuse),
                (1, Task::Run)
            ]
        );
    }

    #[test]
    fn a_preview_is_deleted_when_it_is_old_or_has_many_successors() {
        assert_eq!(
            tasks_for([("a", 1440, false), ("a", 1439, true)]),
            [(1440, Task::Delete)]
        );
        assert_eq!(
            tasks_for((1..=51).map(|age| ("a", age, true))),
            [(51, Task::Delete)]
        );
    }
}
