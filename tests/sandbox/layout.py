"""Where things are: in the checkout, and in a sandbox's directory."""

import shutil
from dataclasses import dataclass
from pathlib import Path

SANDBOX_SOURCE = Path(__file__).resolve().parent
CHECKOUT = SANDBOX_SOURCE.parents[1]


@dataclass(frozen=True)
class Layout:
    root: Path

    @property
    def env(self) -> Path:
        return self.root / "env"

    @property
    def env_json(self) -> Path:
        return self.root / "env.json"

    @property
    def kubeconfig(self) -> Path:
        return self.root / "kubeconfig"

    @property
    def controller_kubeconfig(self) -> Path:
        return self.root / "controller.kubeconfig"

    @property
    def terraform_defaults(self) -> Path:
        return self.root / "terraform-defaults.yaml"

    @property
    def engine_values(self) -> Path:
        return self.root / "engine-values.json"

    @property
    def audit_log(self) -> Path:
        return self.root / "audit.log"

    def restart_request(self, program: str) -> Path:
        """Creating this file restarts a program. It is removed once the program is ready."""
        return self.root / f"restart-{program}"

    @property
    def lock(self) -> Path:
        return self.root / "sandbox.lock"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def pod_logs(self) -> Path:
        return self.logs / "pods"

    @property
    def state(self) -> Path:
        """The programs' own data and configuration."""
        return self.root / "state"

    @property
    def home(self) -> Path:
        """Every program's HOME, so that none finds the user's configuration."""
        return self.state / "home"

    @property
    def runner_programs(self) -> Path:
        """The first directory on the PATH of a run that has no pod."""
        return self.state / "runner-bin"

    @property
    def module_files(self) -> Path:
        """Holds the files that tests' modules write. Runners and tasks see it at the same path."""
        return self.state / "module-files"

    @property
    def etcd_url(self) -> Path:
        """Holds etcd's URL, for a test that stores objects with their old UIDs."""
        return self.state / "etcd-url"

    def remove_env(self) -> None:
        self.env.unlink(missing_ok=True)
        self.env_json.unlink(missing_ok=True)

    def reset(self) -> None:
        """Removes the files of an earlier run."""
        self.remove_env()
        self.audit_log.unlink(missing_ok=True)
        for program in ("api-server", "tofu-controller", "terraform-operator"):
            self.restart_request(program).unlink(missing_ok=True)
        for directory in (self.logs, self.state):
            if directory.exists():
                shutil.rmtree(directory)
            directory.mkdir(mode=0o700)
        self.home.mkdir()
        self.module_files.mkdir()
        self.module_files.chmod(0o777)
        self.pod_logs.mkdir()


def write_private(path: Path, text: str) -> None:
    """Writes a file that only its owner can read, and that is never seen half written."""
    partial = path.with_name(f".{path.name}.partial")
    partial.touch(mode=0o600)
    partial.write_text(text)
    partial.replace(path)
