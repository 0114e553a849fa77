"""The postgres-database module, run from hand-written Flux objects with no claimform involved."""

import subprocess
import tarfile
import unittest

import kube
from layout import CHECKOUT
from selftest.harness import eventually, sandbox
from up import RUNNER_NAMESPACE

MODULES = CHECKOUT / "compositions/postgres-database/modules"


class PostgresModule(unittest.TestCase):
    def setUp(self) -> None:
        self.up = self.enterContext(sandbox())
        self.client = kube.Client(self.up.layout.kubeconfig)
        self.publish_modules()

    def test_each_database_is_private_and_is_dropped(self) -> None:
        # As on a managed server, the admin is no superuser.
        self.psql("create role manager login createdb createrole password 'manager'")
        self.client.merge(
            kube.SECRET.path(RUNNER_NAMESPACE, "postgres-admin"),
            {"stringData": {"username": "manager", "password": "manager"}},
        )
        self.create("one")
        self.create("two")
        one, two = self.login("one"), self.login("two")

        self.assertEqual(self.psql("create table t (); select current_user", one), "one")
        with self.assertRaisesRegex(AssertionError, "permission denied for database"):
            self.psql("select 1", two | {"PGDATABASE": "one"})
        with self.assertRaisesRegex(AssertionError, "password authentication failed"):
            self.psql("select 1", one | {"PGPASSWORD": two["PGPASSWORD"]})

        path = kube.TERRAFORM.path(RUNNER_NAMESPACE, "one")
        self.client.delete(path)
        eventually("the destroy", lambda: self.find_unless_failed(path) is None)
        names = "select datname from pg_database union all select rolname from pg_roles"
        self.assertEqual([n for n in self.psql(names).split() if n in ("one", "two")], ["two"] * 2)

    def publish_modules(self) -> None:
        archive = self.up.layout.root / "modules.tar.gz"
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(MODULES / "database", "database")
        repository = f"{self.up.env['CLAIMFORM_REGISTRY']}/modules"
        pushed = self.run_tool(["crane", "append", "-f", str(archive), "-t", repository], {})
        spec = {
            "url": f"oci://{repository}",
            "ref": {"digest": pushed.partition("@")[2]},
            "layerSelector": {"operation": "copy"},
            "insecure": True,
            "interval": "1h",
        }
        metadata = {"name": "modules", "namespace": RUNNER_NAMESPACE}
        source = self.client.create(kube.OCI_REPOSITORY, {"metadata": metadata, "spec": spec})
        path = kube.OCI_REPOSITORY.path_of(source)
        eventually("the artifact", lambda: self.find_unless_failed(path)["status"].get("artifact"))

    def create(self, name: str) -> None:
        keys = ["host", "port", "username:admin_username", "password:admin_password"]
        spec = {
            "sourceRef": {"kind": "OCIRepository", "name": "modules"},
            "path": "database",
            "vars": [{"name": "name", "value": name}],
            "varsFrom": [{"kind": "Secret", "name": "postgres-admin", "varsKeys": keys}],
            "backendConfig": {"secretSuffix": name, "configPath": str(self.up.layout.kubeconfig)},
            "writeOutputsToSecret": {"name": name},
            "approvePlan": "auto",
            "destroyResourcesOnDeletion": True,
            "interval": "1h",
        }
        metadata = {"name": name, "namespace": RUNNER_NAMESPACE}
        self.client.create(kube.TERRAFORM, {"metadata": metadata, "spec": spec})

    def login(self, name: str) -> dict[str, str]:
        path = kube.TERRAFORM.path(RUNNER_NAMESPACE, name)
        eventually(
            f"{name}'s outputs", lambda: kube.condition(self.find_unless_failed(path), "Output")
        )
        outputs = kube.secret_data(self.client.get(kube.SECRET.path(RUNNER_NAMESPACE, name)))
        variables = {
            "PGHOST": "host",
            "PGPORT": "port",
            "PGDATABASE": "database",
            "PGUSER": "username",
            "PGPASSWORD": "password",
        }
        return {variable: outputs[key].decode() for variable, key in variables.items()}

    def find_unless_failed(self, path: str) -> kube.Json | None:
        """A failed object ends the test at once, with the cause."""
        obj = self.client.find(path)
        ready = kube.condition(obj or {}, "Ready")
        self.assertNotEqual(ready.get("status"), "False", ready.get("message"))
        return obj

    def psql(self, sql: str, login: dict[str, str] | None = None) -> str:
        return self.run_tool(["psql", "-qAtc", sql], login or {})

    def run_tool(self, command: list[str], env: dict[str, str]) -> str:
        env = self.up.env | {"HOME": str(self.up.layout.home)} | env
        result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout.strip()
