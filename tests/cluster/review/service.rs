//! A Composition over `tests/fixtures/review`, and the users who work with its claims.

use std::fs;
use std::ops::Deref;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Object, SANDBOX, TestEnv, chart, eventually, may, stdout_of, yaml_documents};

/// Both of the passwords that a test uses start with this.
pub const SECRET: &str = "made-up-secret";

/// A test's objects, with a namespace for previews.
pub struct Service(pub TestEnv);

impl Deref for Service {
    type Target = TestEnv;

    fn deref(&self) -> &TestEnv {
        &self.0
    }
}

impl Service {
    pub fn new(env: TestEnv) -> Self {
        chart::apply("runners.yaml", &format!("runner.namespace={}", env.runners));
        let mut service = Self(env);
        let package = Object::apply(&service.push(1, &[])).name;
        let spec = &mut service.0.spec;
        spec["package"] = package.into();
        spec["reads"] = json!({"login": {"apiVersion": "v1", "kind": "Secret", "name": "login"}});
        spec["stages"] = json!([{"name": "database", "vars": {
            "size": "{{ claim.spec.size }}",
            "engine": "{{ claim.spec.engine }}",
            "note": "{{ claim.spec.note }}",
            "password": "{{ reads.login.data.password }}",
        }}]);
        spec["status"] = json!({"id": "$.stages.database.outputs.id"});
        spec["connectionSecret"] = json!({"data": {"id": "{{ stages.database.outputs.id }}"}});
        service.set_password("first");
        service
    }

    pub fn set_password(&self, suffix: &str) {
        Object::apply(&json!({
            "apiVersion": "v1", "kind": "Secret", "stringData": {"password": format!("{SECRET}-{suffix}")},
            "metadata": {"namespace": self.name, "name": "login", "labels": {"claimform.dev/readable": "true"}},
        }));
    }

    /// Pushes the module with these replacements in its text, and returns its `ModulePackage`.
    pub fn push(&self, version: u8, edits: &[(&str, &str)]) -> Value {
        let mut text = include_str!("../../fixtures/review/main.tf").to_owned();
        for (old, new) in edits {
            assert!(text.contains(old), "{old}");
            text = text.replace(old, new);
        }
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("main.tf"), text).unwrap();
        let registry = SANDBOX.package["spec"]["url"]
            .as_str()
            .unwrap()
            .rsplit_once('/')
            .unwrap()
            .0;
        let url = format!("{registry}/{}:{version}", self.name);
        let pushed = stdout_of(
            SANDBOX
                .claimform()
                .args(["package", "push"])
                .arg(directory.path())
                .arg(url),
        );
        yaml_documents(&pushed).remove(0)
    }

    /// Returns the manifest of a claim.
    pub fn manifest(&self, name: &str, spec: &Value) -> Value {
        let metadata = json!({"namespace": self.name, "name": name});
        json!({"apiVersion": self.spec["claim"]["apiVersion"], "kind": "Store", "metadata": metadata, "spec": spec})
    }

    /// Writes the manifests to a file, and returns its path.
    pub fn file(&self, name: &str, manifests: &[Value]) -> String {
        let path = SANDBOX.directory.join(format!("{}-{name}.yaml", self.name));
        fs::write(
            &path,
            json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string(),
        )
        .unwrap();
        path.display().to_string()
    }

    /// Lists the objects of one of claimform's kinds in the claims' namespace.
    pub fn all(&self, kind: &str) -> Vec<Value> {
        Object::at("claimform.dev/v1alpha1", kind, Some(&self.name), "").list_kind()
    }

    /// Lists what a stage can have in a namespace, other than the engine's own certificates.
    pub fn objects_in(namespace: &str) -> Vec<Value> {
        let kinds = [
            ("infra.contrib.fluxcd.io/v1alpha2", "Terraform"),
            ("source.toolkit.fluxcd.io/v1", "OCIRepository"),
            ("coordination.k8s.io/v1", "Lease"),
            ("v1", "Secret"),
            ("v1", "Pod"),
        ];
        let all = kinds
            .into_iter()
            .flat_map(|(version, kind)| Object::at(version, kind, Some(namespace), "").list_kind());
        all.filter(|it| {
            !it["metadata"]["name"]
                .as_str()
                .unwrap()
                .starts_with("terraform-runner.tls")
        })
        .collect()
    }

    pub fn previews_namespace(&self) -> String {
        format!("{}-previews", self.runners)
    }

    #[track_caller]
    pub fn until_previews_are_cleared(&self) {
        eventually("nothing left of the previews", || {
            let left = Self::objects_in(&self.previews_namespace());
            left.first()
                .map_or(Ok(()), |object| Err(object["metadata"]["name"].clone()))
        });
    }

    /// Returns a user who has these cluster roles in the claims' namespace. A role whose name ends in
    /// `/cluster` is bound in the whole cluster.
    pub fn user(&self, name: &str, roles: &[&str]) -> User {
        let name = format!("{name}@{}", self.name);
        for role in roles {
            let (role, kind, namespace) = match role.strip_suffix("/cluster") {
                Some(role) => (role, "ClusterRoleBinding", None),
                None => (*role, "RoleBinding", Some(&self.name)),
            };
            let group = "rbac.authorization.k8s.io";
            Object::apply(&json!({
                "apiVersion": format!("{group}/v1"), "kind": kind,
                "metadata": {"namespace": namespace, "name": format!("{name}-{role}")},
                "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": role},
                "subjects": [{"apiGroup": group, "kind": "User", "name": name}],
            }));
            let (verb, resource) = match role {
                "view" => ("get", self.crd().name),
                "edit" => ("patch", self.crd().name),
                _ => ("list", "planreports.claimform.dev".to_owned()),
            };
            eventually("the role in force", || {
                may(&name, verb, &resource, &self.name)
                    .then_some(())
                    .ok_or(role)
            });
        }
        let kubeconfig = SANDBOX.kubeconfig_as(&name, &self.name);
        User {
            name,
            kubeconfig,
            kind: self.crd().name,
        }
    }
}

/// Someone who runs commands with their own rights.
pub struct User {
    pub name: String,
    pub kubeconfig: String,
    kind: String,
}

impl User {
    /// Returns a command from a line that starts with its program. `KIND` stands for the test's kind.
    pub fn command(&self, line: &str) -> Command {
        let line = line.replace("KIND", &self.kind).replacen(
            "claimform ",
            concat!(env!("CARGO_BIN_EXE_claimform"), " "),
            1,
        );
        let mut command = SANDBOX.line(&line);
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// Runs a line, checks its exit status, and returns its output followed by its errors. No output
    /// may ever hold the password or a terminal's escape.
    #[track_caller]
    pub fn run(&self, line: &str, code: i32) -> String {
        let output = self.command(line).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}\n{said}");
        assert!(!said.contains(SECRET) && !said.contains('\u{1b}'), "{said}");
        println!("$ {line}\n{said}");
        said
    }

    /// Does the same, and checks that the output has each of the phrases.
    #[track_caller]
    pub fn expect(&self, line: &str, code: i32, phrases: &[&str]) -> String {
        let said = self.run(line, code);
        crate::support::assert_mentions(&said.as_str().into(), phrases);
        said
    }
}
