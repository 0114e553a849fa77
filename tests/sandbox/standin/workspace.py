"""Lays out a fresh directory for one run: the module, its backend and its inputs."""

import base64
import json
import os
import posixpath
import shutil
import tarfile
import zlib
from pathlib import Path

import kube
from standin.tofu import GENERATED_VARIABLES, Tofu
from standin.work_queue import RunError

DEFAULT_MESSAGE_MIB = 4
# On a runner namespace, this stands for tofu-controller's --runner-grpc-max-message-size.
MESSAGE_MIB_ANNOTATION = "sandbox.claimform.dev/max-message-size"
FORBIDDEN_ENV_PREFIXES = ("TF_VAR_", "TF_CLI_ARGS", "TF_LOG", "TF_WORKSPACE")
ARTIFACT_FAILED = "ArtifactFailed"
INIT_FAILED = "TFExecInitFailed"


class Workspace:
    def __init__(self, client: kube.Client, terraform: kube.Json, directory: Path) -> None:
        self._client = client
        self._spec = terraform["spec"]
        self._metadata = terraform["metadata"]
        self._home = directory / "home"
        self._artifact_root = directory / "artifact"
        self._module = _inside(self._artifact_root, self._spec.get("path", ""))

    def prepare(self, archive: Path, temporary: str) -> Tofu:
        self._home.mkdir()
        self._extract(archive)
        self._write_backend()
        env = self._environment() | {"TMPDIR": temporary}
        self._map_files()
        (self._module / GENERATED_VARIABLES).write_text(
            json.dumps(self._variables(), separators=(",", ":"), sort_keys=True)
        )
        program = shutil.which("terraform", path=env["PATH"]) or shutil.which("tofu")
        return Tofu(Path(program or "tofu"), self._module, env)

    def var_files(self) -> list[Path]:
        files = self._spec.get("tfVarsFiles", [])
        return [_inside(self._artifact_root, file) for file in files]

    def _extract(self, archive: Path) -> None:
        try:
            self._check_size(archive.stat().st_size)
            with tarfile.open(archive, "r:gz") as tar:
                for member in tar:
                    target = _inside(self._artifact_root, member.name)
                    if member.isdir():
                        target.mkdir(parents=True, exist_ok=True)
                    elif member.isfile():
                        _write(target, tar.extractfile(member).read(), member.mode & 0o777)
                    else:
                        raise RunError(ARTIFACT_FAILED, f"{member.name} is not a regular file")
        except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
            raise RunError(ARTIFACT_FAILED, f"cannot unpack the artifact: {error}") from error
        if not self._module.is_dir():
            raise RunError(ARTIFACT_FAILED, f"the artifact has no {self._spec.get('path')}")

    def _check_size(self, size: int) -> None:
        namespace = self._client.get(kube.NAMESPACE.path(name=self._metadata["namespace"]))
        annotations = namespace["metadata"].get("annotations", {})
        limit = int(annotations.get(MESSAGE_MIB_ANNOTATION, DEFAULT_MESSAGE_MIB)) * 1024 * 1024
        if size > limit:
            cause = f"the artifact is a message larger than max ({size} vs. {limit})"
            raise RunError(ARTIFACT_FAILED, cause)

    def _write_backend(self) -> None:
        # Giving `backendConfig` at all drops both defaults.
        default = {"secretSuffix": self._metadata["name"], "inClusterConfig": True}
        config = self._spec.get("backendConfig", default)
        if config.get("disable"):
            return
        backend = config.get("customConfiguration") or "\n".join(
            [
                'backend "kubernetes" {',
                f'namespace = "{self._metadata["namespace"]}"',
                f'secret_suffix = "{config.get("secretSuffix", "")}"',
                f'config_path = "{config.get("configPath", "")}"',
                f"in_cluster_config = {json.dumps(config.get('inClusterConfig', False))}",
                f"labels = {json.dumps(config.get('labels', {}))}",
                "}",
            ]
        )
        (self._module / "backend_override.tf").write_text(f"terraform {{\n{backend}\n}}\n")

    def _environment(self) -> dict[str, str]:
        env = os.environ | {"HOME": str(self._home)}
        pod = self._spec.get("runnerPodTemplate", {}).get("spec", {})
        for origin in pod.get("envFrom", []):
            for field, kind in (("secretRef", "Secret"), ("configMapRef", "ConfigMap")):
                if ref := origin.get(field):
                    data = self._read(kind, ref["name"], INIT_FAILED, ref.get("optional", False))
                    for key, value in data.items():
                        env[origin.get("prefix", "") + key] = value.decode(errors="replace")
        for variable in pod.get("env", []):
            name, origin = variable["name"], variable.get("valueFrom", {})
            if name.startswith(FORBIDDEN_ENV_PREFIXES):
                raise RunError(INIT_FAILED, f"the runner's environment may not set {name}")
            env[name] = variable.get("value", "")
            for field, kind in (("secretKeyRef", "Secret"), ("configMapKeyRef", "ConfigMap")):
                if ref := origin.get(field):
                    data = self._read(kind, ref["name"], INIT_FAILED)
                    env[name] = data.get(ref["key"], b"").decode(errors="replace")
        return env

    def _map_files(self) -> None:
        for mapping in self._spec.get("fileMappings", []):
            ref = mapping["secretRef"]
            content = self._read("Secret", ref["name"], INIT_FAILED).get(ref["key"], b"")
            base = self._home if mapping["location"] == "home" else self._module
            _write(_inside(base, mapping["path"]), content, 0o600)

    def _variables(self) -> kube.Json:
        variables = {var["name"]: var.get("value") for var in self._spec.get("vars", [])}
        for origin in self._spec.get("varsFrom", []):
            data = self._read(
                origin["kind"],
                origin["name"],
                "VarsGenerationFailed",
                origin.get("optional", False),
            )
            for selection in origin.get("varsKeys") or data:
                key, _, alias = selection.partition(":")
                # A key that a Secret lacks becomes the empty string.
                if key in data or origin["kind"] == "Secret":
                    variables[alias or key] = data.get(key, b"").decode(errors="replace")
        return variables

    def _read(self, kind: str, name: str, reason: str, optional: bool = False) -> dict[str, bytes]:
        resource = kube.SECRET if kind == "Secret" else kube.CONFIG_MAP
        obj = self._client.find(resource.path(self._metadata["namespace"], name))
        if obj is None and not optional:
            raise RunError(reason, f'{kind} "{name}" not found')
        obj = obj or {}
        if kind == "Secret":
            return kube.secret_data(obj)
        text = {key: value.encode() for key, value in obj.get("data", {}).items()}
        return text | {k: base64.b64decode(v) for k, v in obj.get("binaryData", {}).items()}


def _inside(root: Path, path: str) -> Path:
    """Resolves `path` as if `root` were the top of the file system."""
    return root / posixpath.normpath(f"/{path}").lstrip("/")


def _write(path: Path, content: bytes, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(mode)
