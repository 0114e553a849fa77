"""Describes the pod of an object's current task, with the real operator's names and labels."""

import hashlib

import kube

# A pod that has a node is deleted gracefully, so it remains until its process has ended.
NODE_NAME = "operator-stand-in"
PREFIX = "terraforms.tf.galleybytes.com"
GENERATION_LABEL, RESOURCE_LABEL = f"{PREFIX}/generation", f"{PREFIX}/resourceName"
CONTAINER = "task"
VOLUME, ROOT_PATH = "tfohome", "/home/tfo-runner"
USER = 2000
LONGEST_LABEL = 63


def resource_label(terraform: kube.Json) -> str:
    name = terraform["metadata"]["name"]
    if len(name) <= LONGEST_LABEL:
        return name
    return hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()


def generate_name(terraform: kube.Json) -> str:
    status = terraform["status"]
    stage = status["stage"]
    return f"{status['podNamePrefix']}-v{stage['generation']}-{stage['podType']}-"


def task_pod(terraform: kube.Json) -> kube.Json:
    metadata, spec, status = terraform["metadata"], terraform["spec"], terraform["status"]
    task, generation = status["stage"]["podType"], str(status["stage"]["generation"])
    version = spec.get("terraformVersion") or "latest"
    options = [it for it in spec.get("taskOptions", []) if {task, "*"} & set(it["for"])]

    def listed(field: str) -> list[kube.Json]:
        return [item for option in options for item in option.get(field, [])]

    def merged(field: str) -> dict[str, str]:
        return {key: it for option in options for key, it in option.get(field, {}).items()}

    labels = {
        GENERATION_LABEL: generation,
        RESOURCE_LABEL: resource_label(terraform),
        f"{PREFIX}/podPrefix": status["podNamePrefix"],
        f"{PREFIX}/terraformVersion": version,
        "app.kubernetes.io/name": "terraform-operator",
        "app.kubernetes.io/component": "terraform-operator-runner",
        "app.kubernetes.io/created-by": "controller",
        "app.kubernetes.io/instance": task,
    }
    variables = {
        "TFO_TASK": task,
        "TFO_RESOURCE": metadata["name"],
        "TFO_RESOURCE_UUID": metadata["uid"],
        "TFO_NAMESPACE": metadata["namespace"],
        "TFO_GENERATION": generation,
        "TFO_TERRAFORM_VERSION": version,
        "TFO_ROOT_PATH": ROOT_PATH,
    }
    container = {
        "name": CONTAINER,
        "image": _image(spec, task, version),
        "securityContext": {"runAsUser": USER, "runAsGroup": USER, "runAsNonRoot": True},
        "envFrom": listed("envFrom"),
        "env": [
            *listed("env"),
            {"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
            *({"name": name, "value": value} for name, value in variables.items()),
        ],
        "volumeMounts": [{"name": VOLUME, "mountPath": ROOT_PATH}, *listed("volumeMounts")],
    }
    owner = {
        "apiVersion": kube.OPERATOR_TERRAFORM.api_version,
        "kind": kube.OPERATOR_TERRAFORM.name,
        "name": metadata["name"],
        "uid": metadata["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }
    volume = {"name": VOLUME, "persistentVolumeClaim": {"claimName": status["podNamePrefix"]}}
    return {
        "metadata": {
            "namespace": metadata["namespace"],
            "generateName": generate_name(terraform),
            "labels": merged("labels") | labels,
            "annotations": merged("annotations"),
            "ownerReferences": [owner],
        },
        "spec": {
            "nodeName": NODE_NAME,
            "serviceAccountName": spec.get("serviceAccount", "default"),
            "restartPolicy": "Never",
            "securityContext": {"fsGroup": USER},
            "containers": [container],
            "volumes": [volume, *listed("volumes")],
        },
    }


def _image(spec: kube.Json, task: str, version: str) -> str:
    """Returns the task's image. After the setup, the version replaces all from its last colon."""
    is_setup = task.startswith("setup")
    chosen = spec.get("images", {}).get("setup" if is_setup else "terraform", {})
    image = chosen.get("image") or "localhost/stock-task"
    return image if is_setup else f"{image.rsplit(':', 1)[0]}:{version}"
