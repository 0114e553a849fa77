"""The stand-in for terraform-operator has those habits of the real one that claimform must know."""

import unittest
from pathlib import Path

import kube
from chart import RUNNER_NAMESPACE
from engines import TASK_IMAGE
from layout import Layout
from node.pod import FAULT
from selftest.harness import eventually, sandbox

PROGRAM = Path(__file__).with_name("task.sh")
TASKS = ("setup", "init", "plan", "apply")
RETRY = {"metadata": {"labels": {"kubernetes.io/change-cause": "again"}}}


def options(**env: str) -> kube.Json:
    variables = [{"name": name, "value": value} for name, value in env.items()]
    return {"taskOptions": [{"for": ["*"], "env": variables}]}


def run_of(generation: int, suffix: str = "") -> list[str]:
    return [f"{generation} {task}{suffix}" for task in TASKS]


class Operator(unittest.TestCase):
    layout: Layout
    client: kube.Client

    @classmethod
    def setUpClass(cls) -> None:
        starting = sandbox("--engines=terraform-operator", CLAIMFORM_BINARY=str(PROGRAM))
        cls.layout = cls.enterClassContext(starting).layout
        cls.client = kube.Client(cls.layout.kubeconfig)

    def create(self, name: str, spec: kube.Json) -> None:
        self.name, self.path = name, kube.OPERATOR_TERRAFORM.path(RUNNER_NAMESPACE, name)
        metadata = {"name": name, "namespace": RUNNER_NAMESPACE, "finalizers": ["example.com/hold"]}
        usual = {
            "ignoreDelete": True,
            "keepLatestPodsOnly": True,
            "serviceAccount": "tf-runner",
            "terraformModule": {"inline": "# Nothing."},
            "backend": "# Nothing.",
            "terraformVersion": TASK_IMAGE.rpartition(":")[2],
            "images": {"setup": {"image": TASK_IMAGE}, "terraform": {"image": TASK_IMAGE}},
        }
        self.client.create(kube.OPERATOR_TERRAFORM, {"metadata": metadata, "spec": usual | spec})

    def until(self, phase: str, **stage: object) -> kube.Json:
        """Waits for this phase and these fields of the stage, and returns the stage."""

        def probe() -> kube.Json | None:
            status = self.client.get(self.path).get("status", {})
            is_there = status.get("phase") == phase and stage.items() <= status["stage"].items()
            return status["stage"] if is_there else None

        return eventually(f"{self.name} to be {phase} with {stage}", probe)

    def until_held(self, task: str) -> str:
        pod = self.until("running", podType=task, state="Running")["podName"]
        eventually("the task to hold", lambda: "holding" in self.log(pod))
        return pod

    def pods(self) -> dict[str, kube.Json]:
        label = {"terraforms.tf.galleybytes.com/resourceName": self.name}
        pods = self.client.select(kube.POD, RUNNER_NAMESPACE, label)
        return {pod["metadata"]["name"]: pod for pod in pods}

    def log(self, pod: str) -> list[str]:
        path = self.layout.pod_logs / f"{RUNNER_NAMESPACE}_{pod}_task.log"
        return path.read_text().splitlines() if path.exists() else []

    def journal(self) -> list[str]:
        """Returns the longest list of tasks that a pod has found on the volume."""
        lists = ([line for line in self.log(pod) if line[0].isdigit()] for pod in self.pods())
        return max(lists, key=len)

    def test_only_the_operators_kind_is_installed(self) -> None:
        groups = {crd["spec"]["group"] for crd in self.client.get(kube.CRD.path())["items"]}
        self.assertEqual(groups, {"claimform.dev", "tf.galleybytes.com"})

    def test_a_held_deletion_runs_the_delete_tasks(self) -> None:
        self.create("life", options())
        stage = self.until("completed", generation=1, podType="", state="complete")
        self.assertNotIn("podName", stage)
        self.assertEqual(stage["startTime"], stage["stopTime"])
        self.client.delete(self.path)
        self.until("deleted", generation=2)
        self.assertEqual(self.journal(), run_of(1) + run_of(2, "-delete"))
        eventually("the old pods to go", lambda: len(self.pods()) == len(TASKS))
        self.client.merge(self.path, {"metadata": {"finalizers": None}})
        eventually("all pods to go", lambda: not self.pods())

    def test_an_edit_overtakes_a_task_and_leaves_it_running(self) -> None:
        self.create("overtaken", options(HOLD="apply"))
        pod = self.until_held("apply")
        self.client.merge(self.path, {"spec": options()})
        self.until("completed", generation=2)
        self.assertEqual(self.journal(), run_of(1) + run_of(2))
        self.assertEqual(self.pods()[pod]["status"]["phase"], "Running")
        self.client.merge(self.path, {"metadata": {"finalizers": None}})
        self.client.delete(self.path)
        eventually("SIGTERM", lambda: "stopped" in self.log(pod))

    def test_a_deleted_pod_is_made_again(self) -> None:
        self.create("remade", options(HOLD="init"))
        pod = self.until_held("init")
        self.client.delete(kube.POD.path(RUNNER_NAMESPACE, pod))
        eventually("another pod", lambda: self.until_held("init") != pod)
        self.assertIn("stopped", self.log(pod))
        self.assertEqual(self.journal(), ["1 setup", "1 init", "1 init"])

    def test_a_killed_apply_fails_and_plans_again_once_its_pod_is_deleted(self) -> None:
        self.create("killed", options(HOLD="apply"))
        pod = self.until_held("apply")
        path = kube.POD.path(RUNNER_NAMESPACE, pod)
        self.client.merge(path, {"metadata": {"annotations": {FAULT: "kill"}}})
        self.until("running", podType="apply", state="failed", podName=pod)
        (container,) = self.pods()[pod]["status"]["containerStatuses"]
        self.assertEqual(container["state"]["terminated"]["exitCode"], 137)
        self.client.delete(path)
        self.until_held("apply")
        self.assertEqual(self.journal(), [*run_of(1), "1 plan", "1 apply"])

    def test_a_task_waits_for_its_secret(self) -> None:
        source = {"for": ["*"], "envFrom": [{"secretRef": {"name": "late"}}]}
        self.create("waiting", {"taskOptions": [source]})
        self.until("running", podType="setup", state="Pending")
        metadata = {"name": "late", "namespace": RUNNER_NAMESPACE}
        self.client.create(kube.SECRET, {"metadata": metadata, "stringData": {"FAIL": "init"}})
        self.until("running", podType="init", state="failed")

    def test_the_retry_label_turns_a_deletion_into_an_apply(self) -> None:
        self.create("retried", options(FAIL="init-delete"))
        self.until("completed")
        self.client.delete(self.path)
        self.until("deleting", podType="init-delete", state="failed")
        self.client.merge(self.path, RETRY)
        self.until("deleted")
        after = ["2 setup-delete", "2 init-delete", "2 init", "2 plan", "2 apply"]
        self.assertEqual(self.journal(), run_of(1) + after)
