"""The demo: a Helm release claims a database, logs in to it, and takes it away again."""

import contextlib
import shlex
import shutil
import subprocess
import tempfile
import textwrap
import time
from collections.abc import Callable
from pathlib import Path

import kube
from errors import SandboxError
from layout import CHECKOUT, Layout
from up import Sandbox, running_sandbox

COMPOSITION = "compositions/postgres-database"
COMPOSITION_PATH = "/apis/claimform.dev/v1alpha1/compositions/postgres-database"
CLAIM = kube.Kind("platform.example.com/v1alpha1", "PostgresDatabase", "postgresdatabases")
CLAIM_CRD = "postgresdatabases.platform.example.com"
NAMESPACE = "shop"
RELEASE = "orders"
SECRET = f"{RELEASE}-postgresdatabase"
TIMEOUT = "3m"


def run_demo(claimform: Path) -> None:
    started = time.monotonic()
    layout = Layout(Path(tempfile.mkdtemp(prefix="claimform-demo-")))
    keep_logs = False
    try:
        with running_sandbox(layout, claimform) as sandbox:
            Demo(sandbox, claimform).run()
    except SandboxError as error:
        keep_logs = True
        raise SandboxError(f"{error}\nThe logs are kept in {layout.logs}") from None
    finally:
        if not keep_logs:
            shutil.rmtree(layout.root)
    print(f"\nDone in {time.monotonic() - started:.0f} s.")


class Demo:
    def __init__(self, sandbox: Sandbox, claimform: Path) -> None:
        self._sandbox = sandbox
        self._claimform = claimform
        self._env = sandbox.env | {"HOME": str(sandbox.layout.home)}
        self._shown: dict[str, str] = {}

    def run(self) -> None:
        self._publish_composition()
        self._install_app()
        database, role = self._log_in()
        self._uninstall_app(database, role)

    def _publish_composition(self) -> None:
        _say("The platform team publishes a module, and a Composition that serves a new kind.")
        self._shell(
            f"claimform package push {COMPOSITION}/modules "
            "oci://$CLAIMFORM_REGISTRY/postgres-database:0.1.0 | kubectl apply -f -"
        )
        self._shell(f"kubectl apply -f {COMPOSITION}/composition.yaml")
        self._shell(
            f"kubectl wait --for=create --timeout={TIMEOUT} crd/{CLAIM_CRD}",
            meanwhile=self._show_refusal,
        )
        self._sandbox.supervisor.wait_until_ready(
            "claimform", lambda: self._sandbox.client.find(CLAIM.path())
        )

    def _install_app(self) -> None:
        _say("An app team installs a chart that holds a claim. Helm waits for the database.")
        self._shell(
            f"helm install {RELEASE} examples/app-chart -n {NAMESPACE} --create-namespace "
            f"--wait --timeout {TIMEOUT}",
            meanwhile=self._show_progress,
        )
        claim = self._sandbox.client.get(CLAIM.path(NAMESPACE, RELEASE))
        if kube.condition(claim, "Ready").get("status") != "True":
            raise SandboxError("Helm finished before the claim was Ready")
        self._shell(f"kubectl get {CLAIM.plural} -n {NAMESPACE}")

    def _log_in(self) -> tuple[str, str]:
        _say("The connection Secret is all that the app needs to log in.")
        secret = kube.secret_data(self._sandbox.client.get(kube.SECRET.path(NAMESPACE, SECRET)))
        database, role = secret["database"].decode(), secret["username"].decode()
        answer = self._shell(
            f"psql \"$(kubectl get secret {SECRET} -n {NAMESPACE} -o jsonpath='{{.data.url}}' "
            "| base64 -d)\" -Atc 'select current_database(), current_user'",
            # With the admin's settings at hand, psql could fill gaps in the URL from them.
            env={name: value for name, value in self._env.items() if not name.startswith("PG")},
        )
        if answer != f"{database}|{role}":
            raise SandboxError(f"expected to be {role} in {database}, but psql says {answer!r}")
        return database, role

    def _uninstall_app(self, database: str, role: str) -> None:
        _say("Uninstalling deletes the claim, and this Composition's policy is to destroy.")
        self._shell(
            f"helm uninstall {RELEASE} -n {NAMESPACE} --wait --timeout {TIMEOUT}",
            meanwhile=self._show_progress,
        )
        _say("The server's admin finds neither the database nor its role.")
        for catalog, column, name in (
            ("pg_database", "datname", database),
            ("pg_roles", "rolname", role),
        ):
            query = f"select count(*) from {catalog} where {column} = '{name}'"
            if self._shell(f'psql -Atc "{query}"') != "0":
                raise SandboxError(f"{name} is still in {catalog}")

    def _show_refusal(self) -> None:
        ready = kube.condition(self._sandbox.client.get(COMPOSITION_PATH), "Ready")
        if ready.get("status") == "False":
            self._show("composition", ready["message"])

    def _show_progress(self) -> None:
        if claim := self._sandbox.client.find(CLAIM.path(NAMESPACE, RELEASE)):
            self._show("claim", _describe(claim))
        elif "claim" in self._shown:
            self._show("claim", "gone")

    def _show(self, subject: str, news: str) -> None:
        if self._shown.get(subject) != news:
            print(f"  [{subject}] {news}", flush=True)
            self._shown[subject] = news

    def _shell(
        self,
        command: str,
        env: dict[str, str] | None = None,
        meanwhile: Callable[[], None] = lambda: None,
    ) -> str:
        """Shows a command, runs exactly that, and shows and returns what it printed."""
        print(f"$ {command}", flush=True)
        # The binary under test may have any name.
        preamble = f'claimform() {{ {shlex.quote(str(self._claimform))} "$@"; }}'
        process = subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", f"{preamble}; {command}"],
            cwd=CHECKOUT,
            env=env or self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=self._sandbox.supervisor.process_group,
        )
        output = None
        while output is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                output = process.communicate(timeout=0.1)[0].strip()
            self._sandbox.supervisor.check_children()
            meanwhile()
        print(textwrap.indent(output, "  "), flush=True)
        if process.returncode != 0:
            raise SandboxError(f"`{command}` exited with status {process.returncode}")
        return output


def _describe(claim: kube.Json) -> str:
    ready = kube.condition(claim, "Ready")
    if not ready:
        return "created"
    stages = claim["status"].get("claimform", {}).get("stages", [])
    parts = [f"Ready={ready['status']} ({ready['reason']})"]
    parts += [f"stage {stage['name']}: {stage['phase']}" for stage in stages]
    if any(stage["phase"] == "Failed" for stage in stages) or kube.condition(claim, "Stalled"):
        parts.append(ready.get("message", ""))
    return ", ".join(parts)


def _say(text: str) -> None:
    print(f"\n# {text}", flush=True)
