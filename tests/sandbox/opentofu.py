"""Sets OpenTofu up for the sandbox, so that it runs offline, and without a pod if it must."""

import json
import os

from layout import Layout
from tools import Tools


def configure_tofu(layout: Layout, tools: Tools) -> dict[str, str]:
    """Returns an environment in which OpenTofu finds the pinned providers offline."""
    config = layout.state / "mirror.tfrc"
    config.write_text(
        "disable_checkpoint = true\n"
        "provider_installation {\n"
        f"  filesystem_mirror {{ path = {json.dumps(str(tools.provider_mirror))} }}\n"
        "}\n"
    )
    return {
        "TF_CLI_CONFIG_FILE": str(config),
        "CHECKPOINT_DISABLE": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        # Providers spend much of their short lives collecting garbage.
        "GOGC": "400",
    }


def runner_environment(layout: Layout, tools: Tools) -> dict[str, str]:
    """Returns what a runner pod would give a run: OpenTofu on its PATH, and a way to the cluster.

    The runner prefers a `terraform` to `tofu`, so linking claimform there installs the wrapper.
    """
    layout.runner_programs.mkdir()
    (layout.runner_programs / "tofu").symlink_to(tools.bin / "tofu")
    return {
        "PATH": f"{layout.runner_programs}{os.pathsep}{os.defpath}",
        "KUBECONFIG": str(layout.kubeconfig),
    }
