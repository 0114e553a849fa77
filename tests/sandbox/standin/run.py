"""One run of OpenTofu for a `Terraform` object: drift check, plan, apply and outputs."""

import json
from pathlib import Path

import kube
from standin import clock
from standin.outputs import OutputsSecret, raw_members
from standin.plans import PlanStore, plan_id
from standin.terraform_object import Terraform
from standin.tofu import Tofu
from standin.work_queue import RunError

PLAN_FILE = "tfplan"
DRIFT_FILE = "tfdrift"


class Run:
    """Each step raises a `RunError` for its caller to record."""

    def __init__(
        self,
        client: kube.Client,
        terraform: Terraform,
        revision: str,
        tofu: Tofu,
        var_files: list[Path],
    ) -> None:
        self._terraform = terraform
        self._revision = revision
        self._tofu = tofu
        self._plans = PlanStore(client, terraform)
        spec = self._spec = terraform.spec
        self._outputs = OutputsSecret(client, terraform) if "writeOutputsToSecret" in spec else None
        self._saves_plans = not spec.get("backendConfig", {}).get("disable")
        self._targets = [f"-target={target}" for target in spec.get("targets", [])]
        locks = spec.get("plan", {}).get("lock", True)
        self._var_files = var_files
        self._plan_flags = [*self._targets, f"-lock={json.dumps(locks)}"]

    def converge(self) -> None:
        terraform = self._terraform
        if self._starts_with_drift_check() and not self._check_drift():
            if self._outputs and not self._outputs.has_expected_keys():
                self._collect_outputs()
            return
        if terraform.approval == "disable":
            return

        # A pending plan is applied as it was saved, even if the spec has changed since.
        if terraform.forced or not terraform.pending:
            self._plan(destroy=self._spec.get("destroy", False))
        if terraform.approved and terraform.unattended:
            self._apply()
        elif terraform.approved:
            # Approval by id applies a fresh plan that nobody has seen.
            self._plan(destroy=self._spec.get("destroy", False))
            if terraform.pending != terraform.approval:
                return
            self._apply()
        # This happens with a plan pending too, and then makes Ready true over the old state.
        self._collect_outputs()

        ready = terraform.condition("Ready")
        if ready["reason"] == "TerraformAppliedSucceed":
            ready["status"] = "True"
            terraform.unmark("Reconciling")

    def destroy(self) -> None:
        """Plans and applies a destroy, regardless of approval, `planOnly` and the retry limit."""
        if self._plan(destroy=True):
            self._apply()

    def _starts_with_drift_check(self) -> bool:
        """A failed plan also observes its generation, so its retry comes this way."""
        terraform = self._terraform
        if self._spec.get("disableDriftDetection") or self._spec.get("destroy"):
            return False
        revisions = {terraform.status.get(f"last{s}Revision") for s in ("Attempted", "Planned")}
        settled = terraform.generation_observed and revisions == {self._revision}
        return terraform.approval == "disable" or (settled and not terraform.pending)

    def _check_drift(self) -> bool:
        """Returns whether there is drift to repair. Drift that may not be repaired is an error."""
        terraform = self._terraform
        drifted = self._run_plan("DriftDetectionFailed", [f"-out={DRIFT_FILE}"])
        terraform.record_lock_is_free()
        if not drifted:
            terraform.record_result(self._revision, "True", "NoDrift", "Nothing has drifted")
            return False
        terraform.status["lastDriftDetectedAt"] = clock.now()
        drift = RunError("DriftDetected", self._tofu.show(DRIFT_FILE))
        if not terraform.unattended:
            raise drift
        terraform.record_failure(self._revision, drift)
        terraform.publish()
        return True

    def _plan(self, destroy: bool) -> bool:
        """Makes and stores a plan. Returns False if it stores none, having nothing to destroy."""
        self._terraform.report_progress("Terraform Planning")
        flags = [f"-out={PLAN_FILE}", f"-destroy={json.dumps(destroy)}"]
        if timeout := self._spec.get("tfstate", {}).get("lockTimeout"):
            flags.append(f"-lock-timeout={timeout}")
        has_changes = self._run_plan("TFExecPlanFailed", flags)
        kept = has_changes or not destroy or "prior_state" in json.loads(self._json_plan())
        identifier = plan_id(self._revision)
        if kept and self._saves_plans:
            self._plans.save_binary(identifier, (self._tofu.directory / PLAN_FILE).read_bytes())
            if self._spec.get("storeReadablePlan") == "json":
                self._plans.save_json(identifier, self._json_plan())
            elif self._spec.get("storeReadablePlan") == "human":
                self._plans.save_text(identifier, self._tofu.show(PLAN_FILE))
        self._terraform.record_plan(self._revision, identifier if has_changes else "")
        self._terraform.publish()
        return kept

    def _run_plan(self, reason: str, flags: list[str]) -> bool:
        for path in self._var_files:
            if not path.is_file():
                framing = "error running Plan: rpc error: code = Unknown desc ="
                raise RunError(reason, f"{framing} there is no tfvars file at {path}")
        var_files = [f"-var-file={path}" for path in self._var_files]
        return self._tofu.plan(reason, [*var_files, *self._plan_flags, *flags])

    def _json_plan(self) -> str:
        return self._tofu.show(PLAN_FILE, "-json")

    def _apply(self) -> None:
        terraform = self._terraform
        terraform.report_progress("Applying")
        arguments = self._saved_plan() if self._saves_plans else self._fresh_plan()
        if parallelism := self._spec.get("parallelism"):
            arguments.insert(0, f"-parallelism={parallelism}")
        terraform.mark("Apply", "Unknown", "Progressing", "Applying")
        terraform.publish()
        try:
            self._tofu.apply(arguments)
        except RunError as error:
            terraform.mark("Apply", "False", "TerraformAppliedFail", str(error))
            terraform.drop_pending_plan()
            raise
        terraform.record_apply(self._revision)
        terraform.publish()

    def _saved_plan(self) -> list[str]:
        terraform = self._terraform
        try:
            plan = self._plans.load_binary(None if terraform.forced else terraform.pending)
        except RunError:
            terraform.drop_pending_plan()
            terraform.status.pop("lastPlannedRevision", None)
            raise
        (self._tofu.directory / PLAN_FILE).write_bytes(plan)
        return [PLAN_FILE]

    def _fresh_plan(self) -> list[str]:
        return [*self._targets, f"-destroy={json.dumps(self._spec.get('destroy', False))}"]

    def _collect_outputs(self) -> None:
        """Writes the outputs. If there are none, what an earlier run wrote stays."""
        terraform = self._terraform
        outputs = raw_members(self._tofu.output())
        if not outputs:
            return
        terraform.status["availableOutputs"] = sorted(outputs)
        terraform.mark("Output", "True", "TerraformOutputsAvailable", "The state has outputs")
        if not self._outputs:
            return
        data = self._outputs.encode(outputs)
        if not self._spec.get("destroy"):
            self._outputs.write(data)
        reason, message = "TerraformOutputsWritten", "The Secret holds the state's outputs"
        terraform.mark("Output", "True", reason, message)
        terraform.record_result(self._revision, "True", reason, message)
        terraform.publish()
