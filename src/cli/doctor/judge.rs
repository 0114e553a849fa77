//! Turns facts into verdicts. Nothing here does I/O.

use kube::core::{ApiResource, GroupVersionKind};
use semver::Version;
use serde_json::{Value, json};

use super::facts::{Controller, Facts, Image, Runner};
use super::network::{self, Direction, Peer};
use super::report::Check;
use super::report::Verdict::{self, Failed, NotChecked, Passed, Skipped, Warning};
use crate::api::Engine;
use crate::base::fault::Problem;
use crate::cli::claims::Commands;
use crate::engine::how_to_install;
use crate::engine::installation::{
    self, Deployment, ENGINE, OLDEST_VERSION, RUNNER, SOURCE_CONTROLLER, SOURCE_PORT,
    TESTED_VERSION,
};

/// The name of the probe pod's container.
pub const PROBE: &str = "probe";
const OPERATOR: &str = "terraform-operator";
const OLDEST_KUBERNETES: (u64, u64) = (1, 31);
const ADD_TO_CHART: &str =
    "name the namespace in the chart's runner.namespace or extraRunners, and run helm upgrade";

/// A verdict, or why a fact that it needs is unknown. So `?` makes a check "not checked".
type Judged = Result<Verdict, Problem>;

/// Makes every check but the probe.
pub fn all(facts: &Facts, commands: &Commands) -> Vec<Check> {
    let mut checks = Vec::new();
    let mut add = |name, namespace, judged: Judged| {
        checks.push(Check::new(
            name,
            namespace,
            judged.unwrap_or_else(NotChecked),
        ));
    };
    add("kubernetes", None, kubernetes(facts));
    let [has_flux, has_operator] =
        [Engine::TofuController, Engine::TerraformOperator].map(|it| facts.engines.contains(&it));
    if has_flux {
        add("flux-crds", None, flux_crds(facts));
        for (name, found) in [
            (SOURCE_CONTROLLER, &facts.source_controller),
            (ENGINE, &facts.engine),
        ] {
            add(name, None, controller(name, found, facts, commands));
        }
    }
    if has_flux && !matches!(facts.engine.deployment, Ok(None)) {
        add("engine-version", None, engine_version(facts));
        add("source-network", None, source_network(facts));
        add("package-size", None, package_size(facts));
    }
    if has_operator {
        add("operator-crd", None, operator_crd(facts));
        add(
            OPERATOR,
            None,
            controller(OPERATOR, &facts.operator, facts, commands),
        );
        add("task-volumes", None, task_volumes(facts));
    }
    add("claimform", None, claimform(facts, commands));
    if let Some(problem) = &facts.incomplete {
        add("runner-namespaces", None, Err(problem.clone()));
    }
    for runner in &facts.runners {
        let here = Some(runner.namespace.as_str());
        add("namespace", here, namespace(facts, runner));
        if runner.can_have_pods() {
            add("runner-rights", here, rights(runner));
            if has_flux {
                add("runner-network", here, runner_network(facts, runner));
                add("runner-dns", here, runner_dns(facts, runner));
                add("pod-admission", here, admission(runner));
            }
            if has_operator {
                add("task-admission", here, task_admission(runner));
            }
        }
    }
    checks
}

fn failed(cause: impl Into<String>, remedy: impl Into<String>) -> Verdict {
    Failed(Problem::new(cause, remedy))
}

fn engine(facts: &Facts) -> Result<Deployment, Problem> {
    let missing = || Problem::new(format!("{ENGINE} was not found"), "install it first");
    facts.engine.deployment.clone()?.ok_or_else(missing)
}

fn peer(known: &Result<Peer, Problem>) -> Result<&Peer, Problem> {
    known.as_ref().map_err(Clone::clone)
}

fn kubernetes(facts: &Facts) -> Judged {
    let (text, (major, minor)) = (facts.version.clone()?, OLDEST_KUBERNETES);
    let needed = format!("use Kubernetes {major}.{minor} or later");
    let version = Version::parse(text.trim_start_matches('v'));
    let version = version
        .map_err(|_| Problem::new(format!("the version {text} is not understood"), &needed))?;
    if (version.major, version.minor) < OLDEST_KUBERNETES {
        return Ok(failed(format!("Kubernetes {text} is too old"), needed));
    }
    Ok(Passed(format!("Kubernetes {text}")))
}

/// Returns those of the kinds that the cluster does not serve at their version.
fn unserved(facts: &Facts, mut kinds: Vec<ApiResource>) -> Result<Vec<ApiResource>, Problem> {
    let discovery = facts.discovery.as_ref().map_err(Clone::clone)?;
    for group in &discovery.items {
        let name = group.metadata.as_ref().and_then(|it| it.name.as_ref());
        for version in &group.versions {
            kinds.retain(|kind| {
                let is_here =
                    name == Some(&kind.group) && version.version.as_ref() == Some(&kind.version);
                !is_here
                    || version
                        .resources
                        .iter()
                        .all(|it| it.resource.as_ref() != Some(&kind.plural))
            });
        }
    }
    Ok(kinds)
}

fn not_served(kinds: &[ApiResource]) -> String {
    let names = kinds
        .iter()
        .map(|it| format!("{} at {}", it.kind, it.api_version));
    format!(
        "the cluster does not serve {}",
        names.collect::<Vec<_>>().join(", ")
    )
}

fn flux_crds(facts: &Facts) -> Judged {
    let missing = unserved(facts, installation::required_kinds())?;
    let mut remedies: Vec<_> = missing.iter().map(how_to_install).collect();
    remedies.dedup();
    if missing.is_empty() {
        return Ok(Passed(
            "Terraform and Flux's source kinds are served".into(),
        ));
    }
    Ok(failed(not_served(&missing), remedies.join(", and ")))
}

fn operator_crd(facts: &Facts) -> Judged {
    let missing = unserved(facts, vec![Engine::TerraformOperator.resource()])?;
    Ok(match missing.first() {
        Some(kind) => failed(not_served(&missing), how_to_install(kind)),
        None => Passed(format!("the kind of {OPERATOR} is served")),
    })
}

fn task_volumes(facts: &Facts) -> Judged {
    if facts.has_default_storage.clone()? {
        return Ok(Passed(
            "a default StorageClass gives each stage its volume".into(),
        ));
    }
    Ok(Warning(Problem::new(
        "no StorageClass is the default, so a stage's pods wait until someone provides their volume",
        "mark one with the annotation storageclass.kubernetes.io/is-default-class=true",
    )))
}

fn task_admission(runner: &Runner) -> Judged {
    Ok(match runner.task_refusal.clone()? {
        None => Passed("a dry run admits a pod like a task's".into()),
        Some(message) => failed(
            format!("a task's pod would be refused: {message}"),
            format!(
                "{OPERATOR} gives its pods no other security settings and no resources, so use the \
                 Pod Security level baseline, and a LimitRange for what a quota asks"
            ),
        ),
    })
}

fn readiness(deployment: &Deployment, commands: &Commands) -> Verdict {
    let (namespace, name) = (
        deployment.metadata("namespace"),
        deployment.metadata("name"),
    );
    if deployment.is_ready() {
        return Passed(format!("the Deployment {namespace}/{name} is ready"));
    }
    let [events, logs] =
        ["kubectl events", "kubectl logs"].map(|it| commands.within(it, namespace));
    failed(
        format!("the Deployment {namespace}/{name} has no ready replica"),
        format!("find the cause with `{events}` and `{logs} deployment/{name}`"),
    )
}

fn controller(name: &str, found: &Controller, facts: &Facts, commands: &Commands) -> Judged {
    let Some(deployment) = found.deployment.clone()? else {
        return Ok(failed(
            format!("no Deployment runs {name} with rights in the runner namespaces"),
            format!("install {name} so that it watches all namespaces"),
        ));
    };
    for Runner { namespace, .. } in &facts.runners {
        if let Some(flag) = deployment.flag_that_hides(namespace) {
            return Ok(failed(
                format!(
                    "{name} has the flag {flag}, so it ignores claimform's objects in {namespace}"
                ),
                "remove that flag; in a Helm chart, watchAllNamespaces must be true",
            ));
        }
    }
    Ok(readiness(&deployment, commands))
}

fn engine_version(facts: &Facts) -> Judged {
    let remedy = format!("install {ENGINE} {TESTED_VERSION}");
    let unknown = format!("{ENGINE}'s image has no tag that names a release");
    let hint =
        format!("write the image as NAME:v{TESTED_VERSION}, or as NAME:v{TESTED_VERSION}@DIGEST");
    let version = engine(facts)?
        .version()
        .ok_or(Problem::new(unknown, hint))?;
    Ok(if version < OLDEST_VERSION {
        failed(
            format!("{ENGINE} {version} is too old, so no claim would become Ready"),
            remedy,
        )
    } else if version == TESTED_VERSION {
        Passed(format!("{ENGINE} {version}"))
    } else {
        let cause =
            format!("{ENGINE} {version} is untested, and approvals rely on the order of its steps");
        Warning(Problem::new(cause, remedy))
    })
}

/// Judges a connection from the engine to `target`. `remedy` is for a policy at the target's end.
fn connection(facts: &Facts, to: &Peer, port: i32, target: &str, remedy: String) -> Judged {
    let Some(obstacle) = network::obstacle(peer(&facts.engine.peer)?, to, port) else {
        return Ok(Passed(format!(
            "no NetworkPolicy keeps {ENGINE} from {target}"
        )));
    };
    let policies = obstacle.policies.join(", ");
    if obstacle.depends_on_addresses {
        let cause = format!("only an ipBlock in {policies} may let {ENGINE} reach {target}");
        return Err(Problem::new(
            cause,
            "allow the connection with selectors, which can be checked",
        ));
    }
    let cause = format!(
        "no rule of the NetworkPolicy {policies} lets {ENGINE} reach {target} on port {port}"
    );
    Ok(match obstacle.direction {
        Direction::Ingress => failed(cause, remedy),
        Direction::Egress => failed(
            cause,
            format!("add an egress rule for that in {ENGINE}'s namespace"),
        ),
    })
}

fn source_network(facts: &Facts) -> Judged {
    let remedy = format!(
        "add a NetworkPolicy beside {SOURCE_CONTROLLER} that admits the namespace {} on that port, \
         or install {ENGINE} in {SOURCE_CONTROLLER}'s namespace",
        engine(facts)?.metadata("namespace")
    );
    connection(
        facts,
        peer(&facts.source_controller.peer)?,
        SOURCE_PORT,
        SOURCE_CONTROLLER,
        remedy,
    )
}

fn package_size(facts: &Facts) -> Judged {
    let (limit, sources) = (engine(facts)?.largest_package(), facts.sources.clone()?);
    let sizes = sources
        .iter()
        .filter_map(|it| Some((installation::package_size(it)?, it)));
    let Some((needed, source)) = sizes.max_by_key(|(size, _)| *size) else {
        return Ok(Skipped(format!(
            "no package has been fetched; the limit is {limit} MiB"
        )));
    };
    if needed <= limit {
        return Ok(Passed(format!(
            "every fetched package fits the limit of {limit} MiB"
        )));
    }
    Ok(failed(
        format!(
            "the OCIRepository {} is over the {limit} MiB that {ENGINE} sends a runner",
            source["metadata"]["name"]
        ),
        format!("set runner.grpc.maxMessageSize in {ENGINE}'s chart to {needed} or more"),
    ))
}

fn claimform(facts: &Facts, commands: &Commands) -> Judged {
    let ours = crate::api::crds().into_iter().filter_map(|crd| {
        let gvk = GroupVersionKind::gvk(
            &crd.spec.group,
            &crd.spec.versions.first()?.name,
            &crd.spec.names.kind,
        );
        Some(ApiResource::from_gvk_with_plural(
            &gvk,
            &crd.spec.names.plural,
        ))
    });
    let ours: Vec<_> = ours.collect();
    let (count, missing) = (ours.len(), unserved(facts, ours)?);
    let install = concat!(
        "install or upgrade to claimform's chart ",
        env!("CARGO_PKG_VERSION")
    );
    Ok(match facts.claimform.clone()? {
        None if missing.len() == count => {
            let advice = engine(facts).map(|it| format!("; when you install it, {}", admit(&it)));
            Skipped(format!(
                "claimform is not installed{}",
                advice.unwrap_or_default()
            ))
        }
        None => failed(
            "claimform's CRDs exist but its Deployment does not, so no claim is served",
            install,
        ),
        Some(deployment) if missing.is_empty() => match facts.missing_policies.clone()?.first() {
            Some(policy) if deployment.is_ready() => Warning(Problem::new(
                format!(
                    "the admission policy {policy} is not in force, so users can approve or preview \
                     more than their roles should allow"
                ),
                install,
            )),
            _ => readiness(&deployment, commands),
        },
        // This is what a new binary finds before an upgrade.
        Some(deployment) if deployment.is_ready() => {
            Warning(Problem::new(not_served(&missing), install))
        }
        Some(_) => failed(not_served(&missing), install),
    })
}

fn namespace(facts: &Facts, runner: &Runner) -> Judged {
    let account = runner.account();
    let missing = match runner.phase.clone()?.as_deref() {
        None => "the namespace".to_owned(),
        Some("Terminating") => {
            let remedy =
                "back up the state Secrets in it now, and create it again once it has gone";
            return Ok(failed("the namespace is being deleted", remedy));
        }
        Some(_) if runner.has_account.clone()? => {
            return Ok(Passed(format!(
                "it exists, with the service account {account}"
            )));
        }
        Some(_) => format!("the service account {account}"),
    };
    let cause = format!("{missing} does not exist");
    Ok(match facts.claimform.clone()? {
        None => Skipped(format!(
            "{cause}; run doctor again once the chart has made it"
        )),
        Some(_) if account == RUNNER || runner.phase == Ok(None) => failed(cause, ADD_TO_CHART),
        Some(_) => failed(
            cause,
            "create it, or take serviceAccountName out of terraformDefaults",
        ),
    })
}

fn rights(runner: &Runner) -> Judged {
    let (account, missing) = (runner.account(), runner.missing_rights.clone()?);
    Ok(if !missing.is_empty() {
        let remedy =
            format!("{ADD_TO_CHART}; {account} must be bound to the chart's Role claimform:runner");
        failed(format!("{account} may not {}", missing.join(", ")), remedy)
    } else if runner.reads_all_secrets.clone()? {
        Warning(Problem::new(
            format!("{account}, and so any module, can read every Secret in the cluster"),
            format!(
                "take the namespace out of runner.serviceAccount.allowedNamespaces in {ENGINE}'s \
                 chart, or remove the ClusterRoleBinding that allows it"
            ),
        ))
    } else {
        Passed(format!(
            "{account} can keep state and locks here, and has no cluster-wide right to Secrets"
        ))
    })
}

/// Says how to make the chart's NetworkPolicy admit the engine's pods.
fn admit(engine: &Deployment) -> String {
    let labels = &engine.object["spec"]["selector"]["matchLabels"];
    let value = json!({"namespace": engine.metadata("namespace"), "podLabels": labels});
    format!("set tofuController in claimform's chart to {value}")
}

fn runner_network(facts: &Facts, runner: &Runner) -> Judged {
    let (engine, runners) = (engine(facts)?, peer(&runner.peer)?);
    let port = engine.runner_port();
    let verdict = connection(facts, runners, port, "runners", admit(&engine))?;
    let stranger = Peer {
        pod: runner.pod.clone(),
        ..Peer::default()
    };
    if matches!(verdict, Passed(_)) && network::obstacle(&stranger, runners, port).is_none() {
        return Ok(Warning(Problem::new(
            "a module in any other runner namespace can connect to these runners, and command them",
            format!("{ADD_TO_CHART}; remove any NetworkPolicy that admits every namespace"),
        )));
    }
    Ok(verdict)
}

fn runner_dns(facts: &Facts, runner: &Runner) -> Judged {
    if !engine(facts)?.uses_runner_service() {
        let cause = format!("{ENGINE} names runners by their IPv4 address");
        let remedy = format!("set usePodSubdomainResolution in {ENGINE}'s chart to true");
        return Ok(if facts.is_ipv6.clone()? {
            failed(format!("{cause}, and this cluster uses IPv6"), remedy)
        } else {
            Passed(format!("{cause}, which needs no Service"))
        });
    }
    let service = runner.service.clone()?.unwrap_or_default();
    let labels = &service["spec"]["selector"];
    let selects =
        labels.is_object() && network::selects(&json!({"matchLabels": labels}), &runner.pod);
    if selects && service["spec"]["clusterIP"] == "None" {
        return Ok(Passed(format!(
            "the headless Service {RUNNER} selects runners"
        )));
    }
    Ok(failed(
        format!(
            "{ENGINE} finds runners by subdomain, and no headless Service {RUNNER} selects them"
        ),
        format!("delete any other Service of that name; {ADD_TO_CHART}"),
    ))
}

fn admission(runner: &Runner) -> Judged {
    let Some(message) = runner.refusal.clone()? else {
        return Ok(Passed("a dry run admits a pod like a runner's".into()));
    };
    let remedy = if message.contains("exceeded quota") {
        "raise the namespace's ResourceQuota, or try again when fewer runs are under way"
    } else {
        "change that policy, or set what it asks for in terraformDefaults.runnerPodTemplate of claimform's chart"
    };
    Ok(failed(
        format!("a runner's pod would be refused: {message}"),
        remedy,
    ))
}

/// Returns the result of a probe pod, or `None` while it has none. It goes by the probe's own
/// container, because an injected sidecar can keep the pod running.
pub fn probe(pod: &Value, image: &Image) -> Option<Verdict> {
    let mut statuses = pod["status"]["containerStatuses"]
        .as_array()
        .into_iter()
        .flatten();
    let state = statuses
        .find(|it| it["name"] == PROBE)
        .map_or(&Value::Null, |it| &it["state"]);
    let (waiting, ended, reference) = (&state["waiting"], &state["terminated"], &image.reference);
    let reason = waiting["reason"].as_str().unwrap_or_default();
    if ended["exitCode"] == 0 && image.is_preloaded {
        Some(Warning(Problem::new(
            format!(
                "{reference} ran on the node {}, but is not pulled from a registry",
                pod["spec"]["nodeName"]
            ),
            "load it onto every node that can run a runner, or push it and set image.repository",
        )))
    } else if ended["exitCode"] == 0 {
        Some(Passed(format!("a pod pulled and ran {reference}")))
    } else if reason.contains("Image") {
        Some(failed(
            format!("cannot pull {reference}: {}", explanation(waiting)),
            "check the image's name, put a pull Secret for its registry in this namespace, and list \
             that in the chart's imagePullSecrets under runner or extraRunners",
        ))
    } else if pod["status"]["reason"].is_string() {
        // The node has rejected or evicted the pod, which says nothing about the image.
        Some(NotChecked(unfinished_probe(pod)))
    } else if ended.is_object() || reason.ends_with("Error") {
        let why = explanation(if ended.is_object() { ended } else { waiting });
        let remedy = "use an image of claimform that is built for the node's architecture";
        Some(failed(format!("{reference} does not run: {why}"), remedy))
    } else {
        None
    }
}

/// Explains a probe pod that gave no result.
pub fn unfinished_probe(pod: &Value) -> Problem {
    let status = &pod["status"];
    let conditions = status["conditions"].as_array().into_iter().flatten();
    let unmet = conditions.filter(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    let waiting = &status["containerStatuses"][0]["state"]["waiting"];
    let found = [status]
        .into_iter()
        .chain(unmet)
        .chain([waiting])
        .find(|it| it["reason"].is_string());
    let why = found.map_or("no node has started it".into(), explanation);
    Problem::new(
        format!("the probe pod did not finish: {why}"),
        "make sure that a node can take a runner's pod, or raise --probe-seconds",
    )
}

fn explanation(state: &Value) -> String {
    let parts = ["reason", "message"]
        .into_iter()
        .filter_map(|key| state[key].as_str());
    parts.collect::<Vec<_>>().join(": ")
}
