"""The engines that a sandbox runs, and what claimform must be told about them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import kube
from errors import SandboxError

TOFU_CONTROLLER, TERRAFORM_OPERATOR = "tofu-controller", "terraform-operator"
# This image is in no registry. The node assembles it, and the stand-in needs none.
TASK_IMAGE = "localhost/claimform-task:sandbox"
TASK_PROGRAM_VARIABLE = "CLAIMFORM_BINARY"
TASK_ARGUMENTS = ("wrapper", "task")


@dataclass(frozen=True)
class Engines:
    """The first of the names is the default for Compositions."""

    names: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        names = tuple(text.split(","))
        if len({TOFU_CONTROLLER, TERRAFORM_OPERATOR}.intersection(names)) < len(names):
            raise SandboxError(
                f"{text!r} is not a list of engines; give {TOFU_CONTROLLER}, "
                f"{TERRAFORM_OPERATOR}, or both with a comma between them"
            )
        return cls(names)

    @property
    def has_tofu_controller(self) -> bool:
        return TOFU_CONTROLLER in self.names

    @property
    def has_operator(self) -> bool:
        return TERRAFORM_OPERATOR in self.names

    def chart_values(self) -> kube.Json:
        """Returns the values that differ from the chart's defaults."""
        if not self.has_operator:
            return {}
        # The operator's pods set no seccomp profile and drop no capability.
        labels = {"pod-security.kubernetes.io/enforce": "baseline"}
        return {
            "engines": list(self.names),
            "taskImage": TASK_IMAGE,
            "runner": {"namespaceLabels": labels},
        }

    def controller_flags(self) -> list[str]:
        """Returns the flags that differ from the controller's defaults."""
        if not self.has_operator:
            return []
        return [f"--engines={','.join(self.names)}", f"--task-image={TASK_IMAGE}"]


DEFAULT_ENGINES = Engines((TOFU_CONTROLLER,))


def task_program(claimform: Path | None) -> Path:
    """Returns the program that each of the operator's tasks runs."""
    if os.environ.get(TASK_PROGRAM_VARIABLE):
        return program_named_by(TASK_PROGRAM_VARIABLE)
    if not claimform:
        raise SandboxError(
            f"{TERRAFORM_OPERATOR}'s tasks run claimform; "
            f"add --claimform, or set {TASK_PROGRAM_VARIABLE}"
        )
    return claimform


def program_named_by(variable: str) -> Path:
    path = Path(os.environ.get(variable, ""))
    if not (path.is_file() and os.access(path, os.X_OK)):
        raise SandboxError(f"this sandbox needs {variable} to name an executable file")
    return path.resolve()
