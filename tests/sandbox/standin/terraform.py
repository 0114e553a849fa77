"""Serves `Terraform` objects: decides whether a run starts, and when the next one is due."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import kube
from standin import clock
from standin.outputs import OutputsSecret
from standin.plans import PlanStore
from standin.pod import runner_pod
from standin.run import Run
from standin.terraform_object import Terraform
from standin.work_queue import Key, RunError
from standin.workspace import ARTIFACT_FAILED, Workspace

FINALIZER = "finalizers.tf.contrib.fluxcd.io"
# Each would change the outcome under the real controller, so ignoring it would mislead a test.
UNSUPPORTED_FIELDS = (
    "backendConfigsFrom",
    "breakTheGlass",
    "cliConfigSecretRef",
    "cloud",
    "dependsOn",
    "enableInventory",
    "healthChecks",
    "readInputsFromSecrets",
    "values",
    "webhooks",
)


def source_of(terraform: kube.Json) -> Key:
    ref = terraform.get("spec", {}).get("sourceRef", {})
    return Key(ref.get("namespace") or terraform["metadata"]["namespace"], ref.get("name", ""))


class TerraformReconciler:
    def __init__(self, client: kube.Client, storage: Path, runs: Path) -> None:
        self._client = client
        self._storage = storage
        self._runs = runs

    def reconcile(self, key: Key) -> float | None:
        obj = self._client.find(kube.TERRAFORM.path(*key))
        if obj is None:
            return None
        terraform = Terraform(self._client, obj)
        if not terraform.has_finalizer(FINALIZER):
            if terraform.deleting:
                return None
            terraform.set_finalizer(FINALIZER, present=True)
            return 0
        try:
            # Suspension holds up deletion too.
            return None if terraform.spec.get("suspend") else self._reconcile_unsuspended(terraform)
        finally:
            terraform.acknowledge_request()
            # Even if the run did nothing, or was suspended.
            if terraform.ready == "True":
                terraform.status["observedGeneration"] = terraform.generation
            terraform.publish()

    def _reconcile_unsuspended(self, terraform: Terraform) -> float | None:
        terraform.mark_reconciling("Progressing", "Starting a run")
        terraform.publish()
        # Deletion needs the source too, even when nothing is to be destroyed.
        artifact = self._find_artifact(terraform)
        if artifact is None:
            return terraform.retry_interval
        revision = artifact["revision"]
        if (wait := _time_until_due(terraform, revision)) > 0:
            terraform.unmark("Reconciling")
            return wait

        if terraform.ready != "Unknown":
            terraform.report_progress("Starting a run")
        new_revision = terraform.status.get("lastAttemptedRevision") != revision
        if new_revision or not terraform.generation_observed:
            terraform.forget_failures()
            terraform.publish()
        if terraform.deleting:
            with runner_pod(self._client, terraform.obj):
                self._finalize(terraform, artifact)
            return None

        if terraform.pending and not terraform.approved:
            new_spec = terraform.status.get("lastPlannedGeneration") != terraform.generation
            if new_revision or new_spec:
                terraform.drop_pending_plan()
                terraform.publish()
            elif not terraform.unattended:
                return None
        if terraform.out_of_retries:
            terraform.mark_stalled("RetryLimitReached", "No retries are left")
            return None
        with runner_pod(self._client, terraform.obj):
            delay = self._converge(terraform, artifact)
            terraform.publish()
        return delay

    def _find_artifact(self, terraform: Terraform) -> kube.Json | None:
        """Returns whatever artifact the source holds, regardless of the source's conditions."""
        key = source_of(terraform.obj)
        kind = terraform.spec.get("sourceRef", {}).get("kind")
        stalled = True
        if key.namespace != terraform.key.namespace:
            reason, message = "AccessDenied", f"{key} is in another namespace"
        elif kind != kube.OCI_REPOSITORY.name:
            reason, message = ARTIFACT_FAILED, f"the stand-in serves no {kind}"
        elif (source := self._client.find(kube.OCI_REPOSITORY.path(*key))) is None:
            reason, message = ARTIFACT_FAILED, f"OCIRepository {key} not found"
        elif artifact := source.get("status", {}).get("artifact"):
            if terraform.condition("Ready").get("reason") in ("AccessDenied", ARTIFACT_FAILED):
                terraform.mark("Ready", "Unknown", "Progressing", "The source is there")
            return artifact
        else:
            reason, message, stalled = ARTIFACT_FAILED, f"{key} has no artifact yet", False
        terraform.mark("Ready", "False", reason, message)
        terraform.unmark("Reconciling")
        if stalled:
            terraform.mark_stalled(reason, message)
        return None

    def _converge(self, terraform: Terraform, artifact: kube.Json) -> float | None:
        try:
            self._run(terraform, artifact, Run.converge)
        except RunError:
            terraform.status["reconciliationFailures"] = terraform.failures + 1
            return terraform.retry_interval
        terraform.forget_failures()
        terraform.status["lastSuccessfulReconcileAt"] = clock.now()
        # A plan that awaits approval is never refreshed.
        return None if terraform.pending and not terraform.unattended else terraform.interval

    def _finalize(self, terraform: Terraform, artifact: kube.Json) -> None:
        """Destroys if the spec asks, and removes the finalizer. The state and its lock stay."""
        if terraform.spec.get("destroyResourcesOnDeletion"):
            self._run(terraform, artifact, Run.destroy)
        had_plan = PlanStore(self._client, terraform).delete_binary()
        if had_plan and "writeOutputsToSecret" in terraform.spec:
            OutputsSecret(self._client, terraform).delete()
        terraform.set_finalizer(FINALIZER, present=False)

    def _run(self, terraform: Terraform, artifact: kube.Json, job: Callable[[Run], None]) -> None:
        terraform.report_progress("Initializing")
        revision = artifact["revision"]
        try:
            _refuse_unsupported(terraform.spec)
            # Providers put sockets in TMPDIR, so its path must be short.
            with (
                tempfile.TemporaryDirectory(dir=self._runs) as directory,
                tempfile.TemporaryDirectory() as temporary,
            ):
                workspace = Workspace(self._client, terraform.obj, Path(directory))
                tofu = workspace.prepare(self._storage / artifact["path"], temporary)
                tofu.init(upgrade=terraform.spec.get("upgradeOnInit", True))
                if (name := terraform.spec.get("workspace") or "default") != "default":
                    tofu.select_workspace(name)
                if lock_id := terraform.lock_to_release:
                    tofu.force_unlock(lock_id)
                    terraform.record_forced_unlock()
                job(Run(self._client, terraform, revision, tofu, workspace.var_files()))
        except RunError as error:
            terraform.record_failure(revision, error)
            raise


def _time_until_due(terraform: Terraform, revision: str) -> float:
    """Returns the seconds until the next run. If nothing has changed, the interval applies."""
    status = terraform.status
    news = (
        terraform.forced
        or terraform.deleting
        or terraform.newly_requested
        or terraform.pending
        or not terraform.generation_observed
        or status.get("lastAttemptedRevision") != revision
    )
    if news or "lastPlanAt" not in status:
        return 0
    if terraform.failures and terraform.ready != "True":
        return terraform.retry_interval - clock.seconds_since(status["lastPlanAt"])
    if succeeded := status.get("lastSuccessfulReconcileAt"):
        return terraform.interval - clock.seconds_since(succeeded)
    return 0


def _refuse_unsupported(spec: kube.Json) -> None:
    used = [field for field in UNSUPPORTED_FIELDS if spec.get(field)]
    if spec.get("tfstate", {}).get("forceUnlock") == "auto":
        used.append("tfstate.forceUnlock: auto")
    if used:
        raise RunError(
            "UnsupportedByStandIn",
            f"the stand-in does not implement {', '.join(used)}; use the real tofu-controller",
        )
