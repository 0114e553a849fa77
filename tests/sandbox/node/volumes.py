"""Writes a pod's volumes as directories. They are written once, and never updated."""

from pathlib import Path

import kube
from node.claims import Claims
from node.inputs import pod_field, read_data
from node.waiting import WaitingError

# The node renews no token, so each must outlast the sandbox.
TOKEN_SECONDS = 30 * 24 * 3600


def write_volumes(client: kube.Client, claims: Claims, pod: kube.Json, directory: Path) -> None:
    """Writes each volume to the subdirectory of `directory` that has its name."""
    directory.mkdir(parents=True, exist_ok=True)
    for volume in pod["spec"].get("volumes", []):
        ((kind, source),) = (item for item in volume.items() if item[0] != "name")
        root = directory / volume["name"]
        if kind == "persistentVolumeClaim":
            root.unlink(missing_ok=True)
            root.symlink_to(claims.provide(pod, source["claimName"]))
            continue
        root.mkdir(exist_ok=True)
        if kind == "emptyDir":
            root.chmod(0o777)
            continue
        for name, content in _files(client, pod, kind, source).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
            (root / name).chmod(source.get("defaultMode", 0o644))


def is_writable(volume: kube.Json) -> bool:
    claim = volume.get("persistentVolumeClaim")
    return not claim.get("readOnly") if claim else "emptyDir" in volume


def _files(client: kube.Client, pod: kube.Json, kind: str, source: kube.Json) -> dict[str, bytes]:
    match kind:
        case "projected":
            parts = [part for entry in source["sources"] for part in entry.items()]
            return {k: v for part in parts for k, v in _files(client, pod, *part).items()}
        case "secret":
            reference = {"name": source.get("secretName")} | source
            return _select(read_data(client, pod, kube.SECRET, reference), source)
        case "configMap":
            return _select(read_data(client, pod, kube.CONFIG_MAP, source), source)
        case "downwardAPI":
            return {
                item["path"]: pod_field(pod, item["fieldRef"]["fieldPath"]).encode()
                for item in source["items"]
            }
        case "serviceAccountToken":
            return {source["path"]: _token(client, pod, source.get("audience")).encode()}
    raise WaitingError("FailedMount", f"the sandbox's node does not support {kind} volumes")


def _select(data: dict[str, bytes], source: kube.Json) -> dict[str, bytes]:
    if "items" not in source:
        return data
    missing = [item["key"] for item in source["items"] if item["key"] not in data]
    if missing and not source.get("optional"):
        raise WaitingError("FailedMount", f"references non-existent key: {missing[0]}")
    return {item["path"]: data[item["key"]] for item in source["items"] if item["key"] in data}


def _token(client: kube.Client, pod: kube.Json, audience: str | None) -> str:
    """Returns a token of the pod's service account, which is valid only while the pod exists."""
    metadata = pod["metadata"]
    account = kube.SERVICE_ACCOUNT.path(metadata["namespace"], pod["spec"]["serviceAccountName"])
    owner = {"apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"]}
    spec = {
        "expirationSeconds": TOKEN_SECONDS,
        "boundObjectRef": owner,
        "audiences": [audience] if audience else [],
    }
    return client.post(f"{account}/token", {"spec": spec})["status"]["token"]
