"""Brings a whole sandbox up, in order."""

import dataclasses
import fcntl
import json
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NoReturn

import chart
import engine_crds
import flux
import kube
import opentofu
import terraform_operator
from chart import RUNNER_NAMESPACE
from control_plane import ControlPlane
from engines import DEFAULT_ENGINES, Engines, program_named_by, task_program
from errors import SandboxError
from layout import Layout, write_private
from node.setup import Node, admit_pods_to_postgres, wait_for_deployment
from postgres import Admin, start_postgres
from supervisor import LOOPBACK, Supervisor, answers_ok
from tools import Tools, ensure_tools

# Long enough for the last sandbox's keeper to finish.
LOCK_PATIENCE_SECONDS = 3


@dataclasses.dataclass(frozen=True)
class Sandbox:
    supervisor: Supervisor
    layout: Layout
    client: kube.Client
    env: dict[str, str]
    # The function that restarts each program, by the file that asks for it.
    restarts: dict[Path, Callable[[], None]]

    def stay_up(self) -> NoReturn:
        """Runs until one of the sandbox's programs dies."""
        while True:
            request = self.supervisor.wait_for_file(self.restarts)
            self.restarts[request]()
            request.unlink(missing_ok=True)


@contextmanager
def running_sandbox(
    layout: Layout,
    claimform: Path | None,
    engines: Engines = DEFAULT_ENGINES,
    runs_engines: bool = True,
    with_node: bool = False,
) -> Iterator[Sandbox]:
    """Starts a sandbox. Unless `runs_engines` is set, it has the engines' CRDs and no more."""
    runs_flux = runs_engines and engines.has_tofu_controller
    runs_operator = runs_engines and engines.has_operator
    with ExitStack() as stack:
        lock = stack.enter_context(_exclusive_use(layout))
        layout.reset()
        real_flux = flux.RealControllers.from_environment() if runs_flux else None
        task = task_program(claimform) if runs_operator else None
        node = Node.from_environment(claimform, runs_flux, task) if with_node else None
        real_operator = None
        if node and runs_operator:
            real_operator = program_named_by(terraform_operator.BINARY_VARIABLE)
        if node and runs_flux and not real_flux:
            raise SandboxError(
                f"the node needs the real controllers; set {' and '.join(flux.BINARY_VARIABLES)}"
            )
        if real_flux:
            stack.enter_context(real_flux.runner_port())
        supervisor = stack.enter_context(Supervisor(layout, lock))
        tools = ensure_tools(supervisor.process_group)
        startup = _Startup(
            supervisor=supervisor,
            layout=layout,
            tools=tools,
            tofu_env=opentofu.configure_tofu(layout, tools),
            engines=engines,
            runs_flux=runs_flux,
            real_flux=real_flux,
            task_program=task,
            real_operator=real_operator,
            node=node,
        )
        yield startup.run(claimform)


@contextmanager
def _exclusive_use(layout: Layout) -> Iterator[int]:
    layout.root.mkdir(parents=True, exist_ok=True)
    if not layout.lock.exists() and (layout.logs.exists() or layout.state.exists()):
        raise SandboxError(
            f"{layout.root} has a logs or state directory that no sandbox made, and starting "
            "would delete it; choose another --dir"
        )
    with layout.lock.open("w") as lock:
        deadline = time.monotonic() + LOCK_PATIENCE_SECONDS
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise SandboxError(
                        f"a sandbox is running in {layout.root}; stop it, or choose another --dir"
                    ) from None
                time.sleep(0.1)
        yield lock.fileno()


@dataclasses.dataclass(frozen=True)
class _Startup:
    supervisor: Supervisor
    layout: Layout
    tools: Tools
    tofu_env: dict[str, str]
    engines: Engines
    runs_flux: bool
    real_flux: flux.RealControllers | None
    # This is set if the operator runs, or its stand-in does.
    task_program: Path | None
    real_operator: Path | None
    node: Node | None

    def run(self, claimform: Path | None) -> Sandbox:
        print(f"sandbox: starting, with logs in {self.layout.logs}", file=sys.stderr)
        control_plane = ControlPlane(self.supervisor, self.layout, self.tools, bool(self.node))
        control_plane.start_api_server()
        # These two start while the API server, which takes longest, is still on its way.
        registry = self._start_registry()
        admin = start_postgres(self.supervisor, self.tools)
        values = self.node.push_image(self.supervisor, self.tools, registry) if self.node else {}
        client = control_plane.connect()
        request = self.layout.restart_request
        restarts = {request("api-server"): lambda: control_plane.restart_api_server(client)}

        self._install_engine_crds()
        engine_values = self.engines.chart_values()
        self.layout.engine_values.write_text(json.dumps(engine_values, indent=2) + "\n")
        chart.install(self.supervisor, self.layout, self.tools, values | engine_values)
        self._wait_for_crds(client)
        control_plane.start_controller_manager()
        control_plane.log_controller_in(client)
        self._set_up_platform(client, admin)
        restarts |= self._start_engines(control_plane, client)
        if self.node:
            admit_pods_to_postgres(self.supervisor, self.tools, admin)
            self.node.start(self.supervisor, self.layout, self.tools, self.tofu_env, registry)
            wait_for_deployment(self.supervisor, client)
        elif claimform:
            self._start_claimform(claimform)
        control_plane.wait_for_controller_manager(client)

        env = self._environment(registry, admin, claimform)
        write_private(self.layout.env_json, json.dumps(env, indent=2) + "\n")
        exports = (f"export {name}={shlex.quote(value)}\n" for name, value in env.items())
        write_private(self.layout.env, "".join(exports))
        return Sandbox(self.supervisor, self.layout, client, env, restarts)

    def _start_registry(self) -> str:
        port = self.supervisor.reserve_port()
        address = f"{LOOPBACK}:{port}"
        self.supervisor.start(
            "registry", [self.tools.bin / "crane", "registry", "serve", "--address", address]
        )
        self.supervisor.wait_until_ready("registry", lambda: answers_ok(port, "/v2/"))
        return address

    def _start_engines(
        self, control_plane: ControlPlane, client: kube.Client
    ) -> dict[Path, Callable[[], None]]:
        """Returns the function that restarts each real engine, by the file that asks for it."""
        supervisor, layout, restarts = self.supervisor, self.layout, {}
        runner_env = self.tofu_env | opentofu.runner_environment(layout, self.tools)
        if self.real_flux:
            print("sandbox: using the real tofu-controller and source-controller", file=sys.stderr)
            restarts[layout.restart_request("tofu-controller")] = self.real_flux.start(
                supervisor, layout, runner_env, client, bool(self.node)
            )
        elif self.runs_flux:
            flux.start_stand_in(supervisor, layout, runner_env)
        if self.real_operator:
            print("sandbox: using the real terraform-operator", file=sys.stderr)
            restarts[layout.restart_request("terraform-operator")] = terraform_operator.start_real(
                self.real_operator, supervisor, layout, control_plane, client
            )
        elif self.task_program:
            terraform_operator.start_stand_in(supervisor, layout, runner_env, self.task_program)
        return restarts

    def _install_engine_crds(self) -> None:
        manifests = engine_crds.manifests(self.engines, bool(self.real_flux))
        kubectl = [self.tools.bin / "kubectl", f"--kubeconfig={self.layout.kubeconfig}"]
        self.supervisor.run(
            [*kubectl, "apply", "--server-side", "-f", "-"],
            stdin="".join(f"---\n{manifest}\n" for manifest in manifests),
        )

    def _wait_for_crds(self, client: kube.Client) -> None:
        def all_established() -> bool:
            crds = client.get(kube.CRD.path())["items"]
            return all(kube.condition(crd, "Established").get("status") == "True" for crd in crds)

        self.supervisor.wait_until_ready("kube-apiserver", all_established)

    def _set_up_platform(self, client: kube.Client, admin: Admin) -> None:
        """Creates what a platform team would provide."""
        client.create(
            kube.SECRET,
            {
                "metadata": {"name": "postgres-admin", "namespace": RUNNER_NAMESPACE},
                "stringData": dataclasses.asdict(admin),
            },
        )
        self.layout.terraform_defaults.write_text(
            "# With no pod there are no in-cluster credentials, so the state backend needs a\n"
            "# kubeconfig. The state still goes to the Terraform object's own namespace.\n"
            "backendConfig:\n"
            '  secretSuffix: "{{ stage.id }}"\n'
            f"  configPath: {json.dumps(str(self.layout.kubeconfig))}\n"
            "retryInterval: 2s\n"
        )

    def _start_claimform(self, claimform: Path) -> None:
        port = self.supervisor.reserve_port()
        if self.runs_flux:
            (self.layout.runner_programs / "terraform").symlink_to(claimform)
        diagnostics = {k: v for k, v in os.environ.items() if k in ("RUST_LOG", "RUST_BACKTRACE")}
        self.supervisor.start(
            "claimform",
            [
                claimform,
                "controller",
                *("--cluster-name", chart.CLUSTER_NAME),
                *("--terraform-defaults", self.layout.terraform_defaults),
                *("--wrapper-image", "localhost/claimform:sandbox"),
                *("--listen", f"{LOOPBACK}:{port}"),
                *self.engines.controller_flags(),
            ],
            env=diagnostics | {"KUBECONFIG": str(self.layout.controller_kubeconfig)},
        )
        self.supervisor.wait_until_ready("claimform", lambda: answers_ok(port, "/readyz"))

    def _environment(self, registry: str, admin: Admin, claimform: Path | None) -> dict[str, str]:
        home = self.layout.home
        directories = [self.tools.bin, claimform.parent] if claimform else [self.tools.bin]
        return {
            "KUBECONFIG": str(self.layout.kubeconfig),
            "PATH": os.pathsep.join([*map(str, directories), os.environ.get("PATH", os.defpath)]),
            "CLAIMFORM_REGISTRY": registry,
            "PGHOST": admin.host,
            "PGPORT": admin.port,
            "PGUSER": admin.username,
            "PGPASSWORD": admin.password,
            "DOCKER_CONFIG": str(home / "docker"),
            "HELM_CACHE_HOME": str(home / "helm/cache"),
            "HELM_CONFIG_HOME": str(home / "helm/config"),
            "HELM_DATA_HOME": str(home / "helm/data"),
            "KUBECACHEDIR": str(home / "kube-cache"),
            "KUBERC": "off",
        } | self.tofu_env
