"""A small Kubernetes client, for kubeconfigs that the sandbox wrote."""

import base64
import http.client
import json
import queue
import select
import ssl
import weakref
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

Json = dict[str, Any]

REQUEST_SECONDS = 120
WATCH_SECONDS = 600


class Kind(NamedTuple):
    api_version: str
    name: str
    plural: str

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "apis" if "/" in self.api_version else "api"
        scope = namespace and f"namespaces/{namespace}"
        return "/" + "/".join(filter(None, (root, self.api_version, scope, self.plural, name)))

    def path_of(self, obj: Json) -> str:
        return self.path(obj["metadata"].get("namespace", ""), obj["metadata"]["name"])


CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
NAMESPACE = Kind("v1", "Namespace", "namespaces")
NODE = Kind("v1", "Node", "nodes")
PERSISTENT_VOLUME_CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
POD = Kind("v1", "Pod", "pods")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
CLUSTER_ROLE = Kind("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles")
CLUSTER_ROLE_BINDING = Kind(CLUSTER_ROLE.api_version, "ClusterRoleBinding", "clusterrolebindings")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
OCI_REPOSITORY = Kind("source.toolkit.fluxcd.io/v1", "OCIRepository", "ocirepositories")
TERRAFORM = Kind("infra.contrib.fluxcd.io/v1alpha2", "Terraform", "terraforms")
OPERATOR_TERRAFORM = Kind("tf.galleybytes.com/v1beta1", "Terraform", "terraforms")


class ApiError(http.client.HTTPException):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """A client that threads can share, because a connection serves one request at a time.

    It keeps connections open, since a TLS handshake costs more than most requests do.
    """

    def __init__(self, kubeconfig: Path, field_manager: str = "sandbox") -> None:
        config = json.loads(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self._tls = ssl.create_default_context(cadata=authority)
        self._server = urlsplit(cluster["server"]).netloc
        self._idle: queue.SimpleQueue[http.client.HTTPSConnection] = queue.SimpleQueue()
        weakref.finalize(self, _close_all, self._idle)
        self._headers = {
            "Authorization": f"Bearer {config['users'][0]['user']['token']}",
            # The API server names a write's field manager after this.
            "User-Agent": field_manager,
        }

    def is_ready(self) -> bool:
        self._request("GET", "/readyz")
        return True

    def get(self, path: str) -> Json:
        return self._json("GET", path)

    def find(self, path: str) -> Json | None:
        return self._json_unless_absent("GET", path)

    def select(self, kind: Kind, namespace: str, labels: Mapping[str, str]) -> list[Json]:
        selector = ",".join(f"{key}={value}" for key, value in labels.items())
        return self.get(f"{kind.path(namespace)}?{urlencode({'labelSelector': selector})}")["items"]

    def create(self, kind: Kind, obj: Json) -> Json:
        body = {"apiVersion": kind.api_version, "kind": kind.name} | obj
        return self._json("POST", kind.path(obj["metadata"].get("namespace", "")), body)

    def post(self, path: str, body: Json) -> Json:
        return self._json("POST", path, body)

    def token(self, namespace: str, account: str, seconds: int) -> str:
        path = f"{SERVICE_ACCOUNT.path(namespace, account)}/token"
        return self._json("POST", path, {"spec": {"expirationSeconds": seconds}})["status"]["token"]

    def replace(self, kind: Kind, obj: Json) -> Json:
        return self._json("PUT", kind.path_of(obj), obj)

    def merge(self, path: str, patch: Json) -> Json:
        return self._json("PATCH", path, patch)

    def delete(self, path: str, options: Json | None = None) -> None:
        self._json_unless_absent("DELETE", path, options)

    def watch(self, path: str, since: str) -> Iterator[tuple[str, Json]]:
        """Yields each event's type and object, until the server ends the watch."""
        query = urlencode({"watch": 1, "resourceVersion": since, "timeoutSeconds": WATCH_SECONDS})
        with closing(self._connect(2 * WATCH_SECONDS)) as connection:
            for line in self._send(connection, "GET", f"{path}?{query}"):
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event["type"], event["object"]

    def _json_unless_absent(self, method: str, path: str, body: Json | None = None) -> Json | None:
        try:
            return self._json(method, path, body)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    def _json(self, method: str, path: str, body: Json | None = None) -> Json:
        return json.loads(self._request(method, path, body))

    def _request(self, method: str, path: str, body: Json | None = None) -> bytes:
        connection = self._idle_connection() or self._connect(REQUEST_SECONDS)
        try:
            answer = self._send(connection, method, path, body).read()
        except ApiError:
            self._idle.put(connection)
            raise
        except BaseException:
            connection.close()
            raise
        self._idle.put(connection)
        return answer

    def _idle_connection(self) -> http.client.HTTPSConnection | None:
        """Returns a connection from an earlier request that the server has not closed since."""
        with suppress(queue.Empty):
            while True:
                connection = self._idle.get_nowait()
                # Between requests, a socket is readable only once the server has closed it.
                if connection.sock and not select.select([connection.sock], [], [], 0)[0]:
                    return connection
                connection.close()
        return None

    def _connect(self, timeout: int) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._server, context=self._tls, timeout=timeout)

    def _send(
        self,
        connection: http.client.HTTPSConnection,
        method: str,
        path: str,
        body: Json | None = None,
    ) -> http.client.HTTPResponse:
        """Sends a request. If the server refuses it, reads the whole answer and raises it."""
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        payload = None if body is None else json.dumps(body)
        connection.request(method, path, payload, self._headers | {"Content-Type": media_type})
        response = connection.getresponse()
        if response.status >= HTTPStatus.BAD_REQUEST:
            text = response.read().decode(errors="replace")
            is_status = response.getheader("Content-Type") == "application/json"
            raise ApiError(response.status, json.loads(text)["message"] if is_status else text)
        return response


def _close_all(connections: queue.SimpleQueue[http.client.HTTPSConnection]) -> None:
    while not connections.empty():
        connections.get().close()


def condition(obj: Json, condition_type: str) -> Json:
    """Returns the object's condition of that type, or an empty one if it has none."""
    conditions = obj.get("status", {}).get("conditions") or []
    return next((c for c in conditions if c["type"] == condition_type), {})


def secret_data(secret: Json) -> dict[str, bytes]:
    return {key: base64.b64decode(value) for key, value in secret.get("data", {}).items()}


def encode_data(data: Mapping[str, bytes]) -> dict[str, str]:
    return {key: base64.b64encode(value).decode() for key, value in data.items()}
