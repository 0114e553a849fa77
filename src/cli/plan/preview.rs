//! Creates previews, waits for them, and reads their reports.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, DynamicObject, PostParams};
use serde::Deserialize;
use tokio::signal::unix::{SignalKind, signal};

use super::files::Request;
use crate::api::{PreviewPhase, PreviewStatus};
use crate::base::fault::Problem;
use crate::cli::claims::{Cluster, RequestError};
use crate::cli::failure::Failure;
use crate::cli::review::Review;
use crate::cli::terminal::visible;

const POLL: Duration = Duration::from_millis(500);
/// A plan that starts just before the timeout may take this long to end.
const LAST_PLAN: Duration = Duration::from_mins(25);
/// A preview that nothing has started this long after its timeout never will be.
const LATE_START: Duration = Duration::from_mins(1);

/// One preview that has been created.
struct Created {
    api: Api<DynamicObject>,
    namespace: Option<String>,
    name: String,
    status: Option<PreviewStatus>,
}

/// Runs the previews to their end. If that fails or is interrupted, they are deleted. If the process
/// is killed instead, the controller stops them at their timeout, and deletes them later.
pub async fn run(
    cluster: &Cluster,
    requests: Vec<Request>,
    timeout_seconds: i32,
) -> Result<Review, Failure> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let stopped = || {
        Problem::new(
            "it was interrupted, and the preview is deleted",
            "run it again",
        )
    };
    let mut previews = Vec::new();
    let work = async {
        for request in requests {
            previews.push(create(cluster, request).await?);
        }
        wait(
            cluster,
            &mut previews,
            Duration::from_secs(timeout_seconds.unsigned_abs().into()),
        )
        .await
    };
    let outcome = tokio::select! {
        outcome = work => outcome,
        _ = terminate.recv() => Err(stopped()),
        _ = interrupt.recv() => Err(stopped()),
    };
    if let Err(problem) = outcome {
        for Created { api, name, .. } in &previews {
            // One that cannot be deleted ends at its timeout.
            let _ = Cluster::request(api.delete(name, &DeleteParams::background())).await;
        }
        return Err(problem.into());
    }
    Ok(review(cluster, previews).await?)
}

async fn create(
    cluster: &Cluster,
    Request { resource, object }: Request,
) -> Result<Created, Problem> {
    let (client, namespace) = (cluster.client.clone(), object.namespace());
    let api = match &namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource),
        None => Api::all_with(client, &resource),
    };
    let created = Cluster::request(api.create(&PostParams::default(), &object)).await;
    let created = created.map_err(|error| match (error.code(), &namespace) {
        (Some(403), None) => Problem::new(
            "you may not preview Compositions or packages, whose code would run with a runner's credentials",
            "give only claims, or ask the platform team for the role claimform:platform-previewer",
        ),
        (_, None) => error.explain("create a ClusterPreview", &cluster.server),
        (_, Some(namespace)) => error.explain(&format!("preview claims in {namespace}"), &cluster.server),
    })?;
    Ok(Created {
        api,
        namespace,
        name: created.name_any(),
        status: None,
    })
}

async fn wait(
    cluster: &Cluster,
    previews: &mut [Created],
    timeout: Duration,
) -> Result<(), Problem> {
    let style = ProgressStyle::with_template(
        "{spinner} planning {wide_bar} {pos} of {len} claims, {elapsed}",
    );
    let bar =
        ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let (bar, started) = (bar.with_finish(ProgressFinish::AndClear), Instant::now());
    let is_open = |it: &Created| {
        it.status
            .as_ref()
            .is_none_or(|it| it.phase == PreviewPhase::Planning)
    };
    loop {
        for preview in previews.iter_mut().filter(|it| is_open(it)) {
            match Cluster::request(preview.api.get(&preview.name)).await {
                Ok(found) => {
                    preview.status = PreviewStatus::deserialize(&found.data["status"]).ok();
                }
                // The preview goes on while the API server is away.
                Err(
                    RequestError::Unreachable(_)
                    | RequestError::Answered {
                        code: 429 | 500.., ..
                    },
                ) => {}
                Err(error) => return Err(error.explain("follow the preview", &cluster.server)),
            }
        }
        let statuses = || previews.iter().filter_map(|it| it.status.as_ref());
        bar.set_length(statuses().map(|it| it.claims as u64).sum());
        bar.set_position(statuses().map(|it| it.finished as u64).sum());
        bar.tick();
        let has_started = statuses().count() == previews.len();
        if !previews.iter().any(is_open) || started.elapsed() > timeout + LAST_PLAN && has_started {
            return Ok(());
        }
        if started.elapsed() > timeout + LATE_START && !has_started {
            return Err(Problem::new(
                "the controller has not started the preview in time",
                "give a longer --timeout, or ask the platform team whether the controller runs",
            ));
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn review(cluster: &Cluster, previews: Vec<Created>) -> Result<Review, Problem> {
    let (mut all, mut affected) = (Review::default(), 0);
    let first = previews.first().and_then(|it| it.namespace.clone());
    let only_namespace = first.filter(|first| {
        previews
            .iter()
            .all(|it| it.namespace.as_ref() == Some(first))
    });
    all.approve_command = cluster
        .commands
        .across("claimform approve", only_namespace.as_deref());
    for Created {
        namespace, status, ..
    } in previews
    {
        let status = status.unwrap_or_default();
        let id = visible(&status.id);
        all.claims.extend(
            Review::read(cluster, namespace.as_deref(), std::slice::from_ref(&id))
                .await?
                .claims,
        );
        affected += status.claims;
        all.is_refused |= status.phase == PreviewPhase::Refused;
        all.notes
            .extend(status.message.iter().flat_map(|it| it.lines()).map(visible));
        all.notes.extend(
            status
                .unreported
                .iter()
                .map(|claim| format!("not planned: {}", visible(claim))),
        );
        all.approve_command = format!("{} --preview {id}", all.approve_command);
        all.previews.push(id);
    }
    all.unreported = affected.saturating_sub(all.claims.len());
    Ok(all)
}
