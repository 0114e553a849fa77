"""etcd, kube-apiserver and kube-controller-manager, and the identities that talk to them."""

import base64
import json
import secrets
from pathlib import Path

import chart
import kube
from layout import Layout, write_private
from supervisor import LOOPBACK, Supervisor, answers_ok
from tools import Tools

ADMIN = "admin"
CONTROLLER_USER = f"system:serviceaccount:{chart.NAMESPACE}:{chart.CONTROLLER_ACCOUNT}"
TOKEN_SECONDS = 365 * 24 * 3600
CONTROLLERS = (
    "clusterrole-aggregation-controller",
    "garbage-collector-controller",
    "namespace-controller",
    "serviceaccount-controller",
)
# With a node, these run too. They make a Deployment's pods, and what pods need.
NODE_CONTROLLERS = (
    "deployment-controller",
    "persistentvolumeclaim-protection-controller",
    "replicaset-controller",
    "resourcequota-controller",
    "root-ca-certificate-publisher-controller",
    "serviceaccount-token-controller",
)
# Pods expect the API server on this port. A sandbox with a node has a network of its own.
IN_CLUSTER_PORT = 443
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived", "ResponseStarted", "Panic"],
    "rules": [{"level": "Metadata", "users": [CONTROLLER_USER]}],
}


class ControlPlane:
    def __init__(
        self, supervisor: Supervisor, layout: Layout, tools: Tools, with_node: bool
    ) -> None:
        self._supervisor = supervisor
        self._layout = layout
        self._tools = tools
        self._directory = layout.state / "kubernetes"
        self._port = IN_CLUSTER_PORT if with_node else supervisor.reserve_port()
        self._controllers = CONTROLLERS + NODE_CONTROLLERS if with_node else CONTROLLERS
        self._admin_token = secrets.token_hex(24)

    def start_api_server(self) -> None:
        self._directory.mkdir()
        etcd = self._start_etcd()
        signing_key = self._directory / "service-accounts.key"
        self._supervisor.run([self._tools.openssl, "genrsa", "-out", signing_key, "2048"])
        tokens = self._directory / "tokens.csv"
        tokens.write_text(f"{self._admin_token},{ADMIN},{ADMIN},system:masters\n")
        audit_policy = self._directory / "audit-policy.json"
        audit_policy.write_text(json.dumps(AUDIT_POLICY))
        self._supervisor.start(
            "kube-apiserver",
            [
                self._tools.bin / "kube-apiserver",
                f"--etcd-servers={etcd}",
                f"--bind-address={LOOPBACK}",
                f"--advertise-address={LOOPBACK}",
                f"--secure-port={self._port}",
                # The default reconciler refuses to publish a loopback address.
                "--endpoint-reconciler-type=none",
                f"--cert-dir={self._directory}",
                f"--token-auth-file={tokens}",
                "--authorization-mode=RBAC",
                # Some distributions have this on, and it asks more rights of whoever sets an owner.
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
                "--service-cluster-ip-range=10.96.0.0/16",
                "--service-account-issuer=https://kubernetes.default.svc",
                f"--service-account-key-file={signing_key}",
                f"--service-account-signing-key-file={signing_key}",
                f"--audit-policy-file={audit_policy}",
                f"--audit-log-path={self._layout.audit_log}",
                "--audit-log-mode=blocking",
                # In megabytes. A rotation would hide requests from whoever is reading the log.
                "--audit-log-maxsize=100000",
            ],
        )

    def connect(self) -> kube.Client:
        """Waits for the API server, writes the admin's kubeconfig, and returns its client."""
        # The server makes its own certificate, and writes the key after it.
        self._supervisor.wait_until_ready(
            "kube-apiserver", (self._directory / "apiserver.key").exists
        )
        self._write_kubeconfig(self._layout.kubeconfig, ADMIN, self._admin_token, "default")
        client = kube.Client(self._layout.kubeconfig)
        self._supervisor.wait_until_ready("kube-apiserver", client.is_ready)
        return client

    def restart_api_server(self, client: kube.Client) -> None:
        """Restarts the API server as after a crash, with the same etcd, port and credentials."""
        self._supervisor.restart("kube-apiserver")
        self._supervisor.wait_until_ready("kube-apiserver", client.is_ready)

    def log_controller_in(self, client: kube.Client) -> None:
        """Writes a kubeconfig that has what the chart's pod would be given."""
        kubeconfig = self._layout.controller_kubeconfig
        self.log_in(client, chart.NAMESPACE, chart.CONTROLLER_ACCOUNT, kubeconfig)

    def log_in(self, client: kube.Client, namespace: str, account: str, kubeconfig: Path) -> None:
        """Writes a kubeconfig that logs in as this service account."""
        token = client.token(namespace, account, TOKEN_SECONDS)
        self._write_kubeconfig(kubeconfig, account, token, namespace)

    def start_controller_manager(self) -> None:
        """Starts the controller manager. Its garbage collector finds later kinds within 30 s."""
        self._supervisor.start(
            "kube-controller-manager",
            [
                self._tools.bin / "kube-controller-manager",
                f"--kubeconfig={self._layout.kubeconfig}",
                f"--controllers={','.join(self._controllers)}",
                f"--service-account-private-key-file={self._directory / 'service-accounts.key'}",
                f"--root-ca-file={self._directory / 'apiserver.crt'}",
                "--leader-elect=false",
                "--secure-port=0",
            ],
        )

    def wait_for_controller_manager(self, client: kube.Client) -> None:
        its_first_work = kube.SERVICE_ACCOUNT.path("default", "default")
        self._supervisor.wait_until_ready(
            "kube-controller-manager", lambda: client.find(its_first_work)
        )

    def _start_etcd(self) -> str:
        port = self._supervisor.reserve_port()
        clients = f"http://{LOOPBACK}:{port}"
        peers = f"http://{LOOPBACK}:{self._supervisor.reserve_port()}"
        self._supervisor.start(
            "etcd",
            [
                self._tools.bin / "etcd",
                f"--data-dir={self._directory / 'etcd'}",
                f"--listen-client-urls={clients}",
                f"--advertise-client-urls={clients}",
                f"--listen-peer-urls={peers}",
                f"--initial-advertise-peer-urls={peers}",
                f"--initial-cluster=default={peers}",
                "--unsafe-no-fsync",
                "--logger=zap",
            ],
        )
        self._supervisor.wait_until_ready("etcd", lambda: answers_ok(port, "/health"))
        self._layout.etcd_url.write_text(clients)
        return clients

    def _write_kubeconfig(self, path: Path, user: str, token: str, namespace: str) -> None:
        authority = (self._directory / "apiserver.crt").read_bytes()
        cluster = {
            "server": f"https://{LOOPBACK}:{self._port}",
            "certificate-authority-data": base64.b64encode(authority).decode(),
        }
        context = {"cluster": "sandbox", "user": user, "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": context}],
            "current-context": "sandbox",
        }
        write_private(path, json.dumps(config, indent=2) + "\n")
