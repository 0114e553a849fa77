//! Proves that a runner namespace can pull and run our image, by starting a pod there.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, DeleteParams};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::facts::{Fact, Image, Runner};
use super::gather::{create, get};
use super::judge;
use super::report::Verdict;
use crate::base::fault::Problem;
use crate::base::identity::hash;
use crate::cli::claims::Cluster;
use crate::cli::print;
use crate::engine::installation::RUNNER_LABELS;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Starts the pod, waits for its result, and deletes it. A signal ends only the wait.
pub async fn run(cluster: &Cluster, runner: &Runner, image: &Image, patience: Duration) -> Verdict {
    // The name is chosen here, so that the pod can be deleted even if the reply to its creation is
    // lost.
    let unique = hash(&[
        &std::process::id().to_string(),
        &Timestamp::now().to_string(),
    ]);
    let (namespace, name) = (&runner.namespace, format!("claimform-doctor-{unique}"));
    let pods = Api::<Pod>::namespaced(cluster.client.clone(), namespace);
    let at_once = DeleteParams::default().grace_period(0);
    let delete = async || match Cluster::request(pods.delete(&name, &at_once)).await {
        Err(error) if error.code() != Some(404) => {
            Err(error.explain("delete a pod", &cluster.server))
        }
        _ => Ok(()),
    };
    // Someone who may not delete the pod does not create it.
    if let Err(problem) = delete().await {
        return Verdict::NotChecked(problem);
    }
    let pod = manifest(runner, &name, image, patience);
    let verdict = start_and_wait(cluster, (namespace, &name), &pod, image, patience).await;
    if let Err(problem) = delete().await {
        let command = cluster.commands.within("kubectl delete pod", namespace);
        let warning = format!("{}; remove the probe with: {command} {name}", problem.cause);
        print::to_stderr("warning", &warning);
    }
    verdict.unwrap_or_else(Verdict::NotChecked)
}

/// Returns a pod that is admitted and scheduled as a runner is, and prints claimform's version. It
/// has no token, and no label that would make a controller or a Service take it for a runner.
pub fn manifest(runner: &Runner, name: &str, image: &Image, patience: Duration) -> Value {
    let mut pod = runner.pod.clone();
    let like = pod["metadata"].take();
    let mut labels = like["labels"].as_object().cloned().unwrap_or_default();
    labels.retain(|key, _| !RUNNER_LABELS.contains(&key.as_str()));
    labels.insert("app.kubernetes.io/name".into(), "claimform-doctor".into());
    pod["metadata"] = json!({
        "name": name,
        "namespace": runner.namespace,
        "labels": labels,
        "annotations": like["annotations"],
    });
    let spec = &mut pod["spec"];
    spec["initContainers"] = json!([]);
    spec["restartPolicy"] = "Never".into();
    spec["automountServiceAccountToken"] = false.into();
    spec["activeDeadlineSeconds"] = (patience.as_secs() + 60).into();
    let like = spec["containers"][0].take();
    spec["containers"] = json!([{
        "name": judge::PROBE,
        "image": image.reference,
        // A node's copy proves nothing, because the controller's own pull secret may have got it.
        "imagePullPolicy": if image.is_preloaded { "IfNotPresent" } else { "Always" },
        "command": ["/claimform", "--version"],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "resources": like["resources"],
        "securityContext": like["securityContext"],
    }]);
    pod
}

async fn start_and_wait(
    cluster: &Cluster,
    (namespace, name): (&str, &str),
    pod: &Value,
    image: &Image,
    patience: Duration,
) -> Fact<Verdict> {
    let unsafe_to_start =
        |error| Problem::new(format!("cannot catch signals: {error}"), "try again");
    let kinds = [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::hangup(),
    ];
    let signals = kinds.into_iter().map(signal).collect::<Result<Vec<_>, _>>();
    let mut signals = signals.map_err(unsafe_to_start)?;
    let signalled = futures::future::select_all(signals.iter_mut().map(|it| Box::pin(it.recv())));

    let created = create::<Pod>(cluster, pod, false).await;
    let mut seen = created.map_err(|error| error.explain("create a probe pod", &cluster.server))?;
    let seconds = patience.as_secs();
    print::to_stderr(
        "note",
        &format!("waiting up to {seconds} s for the pod {namespace}/{name}"),
    );
    let poll = async {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let found = get::<Pod>(cluster, Some(namespace), name).await?;
            seen = found.ok_or_else(|| Problem::new("the probe pod was deleted", "try again"))?;
            if let Some(verdict) = judge::probe(&seen, image) {
                return Ok(verdict);
            }
        }
    };
    let ended = tokio::select! {
        _ = signalled => return Err(Problem::new("the probe was interrupted", "try again")),
        ended = tokio::time::timeout(patience, poll) => ended,
    };
    ended.unwrap_or_else(|_| Err(judge::unfinished_probe(&seen)))
}
