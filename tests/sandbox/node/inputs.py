"""Works out a container's environment, and reads the Secrets and ConfigMaps that a pod names."""

import base64
import re
from collections.abc import Mapping

import kube
from node.waiting import WaitingError

CONFIG_ERROR = "CreateContainerConfigError"
# The fields of `envFrom` and of `valueFrom` that name each kind.
SOURCES = {"secretRef": kube.SECRET, "configMapRef": kube.CONFIG_MAP}
KEY_SOURCES = {"secretKeyRef": kube.SECRET, "configMapKeyRef": kube.CONFIG_MAP}


def environment(client: kube.Client, pod: kube.Json, container: kube.Json) -> dict[str, str]:
    """Returns the variables that a container's `envFrom` and `env` set."""
    env = {}
    for entry in container.get("envFrom", []):
        for field in SOURCES.keys() & entry.keys():
            data = read_data(client, pod, SOURCES[field], entry[field])
            env |= {entry.get("prefix", "") + key: value.decode() for key, value in data.items()}
    for entry in container.get("env", []):
        if "valueFrom" not in entry:
            env[entry["name"]] = expand(entry.get("value", ""), env)
        elif (value := _value_from(client, pod, entry["valueFrom"])) is not None:
            env[entry["name"]] = value
    return env


def expand(text: str, env: Mapping[str, str]) -> str:
    """Replaces each `$(NAME)` that `env` defines, and turns `$$` into `$`."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda found: "$" if found[0] == "$$" else env.get(found[1], found[0]),
        text,
    )


def read_data(
    client: kube.Client, pod: kube.Json, kind: kube.Kind, reference: kube.Json
) -> dict[str, bytes]:
    """Returns the data of a Secret or ConfigMap. One that is optional and missing has none."""
    found = client.find(kind.path(pod["metadata"]["namespace"], reference["name"]))
    if found is None:
        if reference.get("optional"):
            return {}
        raise WaitingError(CONFIG_ERROR, f'{kind.name.lower()} "{reference["name"]}" not found')
    if kind == kube.SECRET:
        return kube.secret_data(found)
    text = {key: value.encode() for key, value in found.get("data", {}).items()}
    return text | {key: base64.b64decode(it) for key, it in found.get("binaryData", {}).items()}


def pod_field(pod: kube.Json, path: str) -> str:
    """Returns the field that a `fieldRef` names, such as `metadata.labels['app']`."""
    fields, _, key = path.removesuffix("']").partition("['")
    value = pod
    for name in filter(None, [*fields.split("."), key]):
        value = value.get(name, {})
    return value if isinstance(value, str) else ""


def _value_from(client: kube.Client, pod: kube.Json, source: kube.Json) -> str | None:
    ((field, reference),) = source.items()
    if field == "fieldRef":
        return pod_field(pod, reference["fieldPath"])
    if field not in KEY_SOURCES:
        raise WaitingError(CONFIG_ERROR, f"the sandbox's node does not support {field}")
    kind, key = KEY_SOURCES[field], reference["key"]
    data = read_data(client, pod, kind, reference)
    if key in data:
        return data[key].decode()
    if reference.get("optional"):
        return None
    owner = f"{kind.name} {pod['metadata']['namespace']}/{reference['name']}"
    raise WaitingError(CONFIG_ERROR, f"couldn't find key {key} in {owner}")
