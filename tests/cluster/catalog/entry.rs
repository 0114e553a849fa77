//! Installs one entry of `compositions/` by following its README.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Object, SANDBOX, TestEnv, secret_text, stdout_of, yaml_documents};

pub const RUNNERS: &str = "claimform-runners";

/// The sandbox's tool directory, which holds `bin`, `conda` and `providers`.
pub static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    let bin = stdout_of(SANDBOX.command("sh").args(["-c", "command -v tofu"]));
    Path::new(bin.trim()).ancestors().nth(2).unwrap().to_owned()
});

/// A copy of one entry's folder, and a namespace for its claims.
pub struct Entry {
    name: String,
    folder: TempDir,
    pub env: TestEnv,
}

impl Entry {
    pub fn new(name: &str) -> Self {
        Self::with_env(name, &format!("catalog-{name}"))
    }

    /// Installs the entry's package, and its Composition under another name and in an API group of its
    /// own, so that changing that affects no other test.
    pub fn renamed(name: &str, new_name: &str) -> Self {
        let mut entry = Self::with_env(name, new_name);
        let mut push = SANDBOX.command("sh");
        push.current_dir(entry.folder.path());
        let script = format!("\"$0\" package push modules oci://$CLAIMFORM_REGISTRY/{new_name}:1");
        let pushed = stdout_of(push.args(["-c", &script, env!("CARGO_BIN_EXE_claimform")]));
        let mut composition = entry.file("composition.yaml");
        let api_version = format!("{new_name}.example.com/v1");
        composition["metadata"]["name"] = new_name.into();
        composition["spec"]["package"] = Object::apply(&yaml_documents(&pushed)[0]).name.into();
        composition["spec"]["claim"]["apiVersion"] = api_version.as_str().into();
        Object::apply(&composition).until_reason("Served");
        let mut claim = entry.file("claim.yaml");
        claim["apiVersion"] = api_version.into();
        fs::write(entry.folder.path().join("claim.yaml"), claim.to_string()).unwrap();
        new_name.clone_into(&mut entry.name);
        entry
    }

    fn with_env(name: &str, env: &str) -> Self {
        let env = TestEnv::new(env).with_runner_roles();
        let folder = tempfile::tempdir().unwrap();
        let mut copy = SANDBOX.command("cp");
        stdout_of(copy.args([
            "-R",
            &format!("compositions/{name}/."),
            folder.path().to_str().unwrap(),
        ]));
        Self {
            name: name.to_owned(),
            folder,
            env,
        }
    }

    /// Returns a command that runs the shell block under this heading of the README.
    pub fn section(&self, heading: &str) -> Command {
        let readme = fs::read_to_string(self.folder.path().join("README.md")).unwrap();
        let mut sections = readme.split("\n## ");
        let section = sections.find(|text| text.starts_with(heading)).unwrap();
        let (_, block) = section.split_once("```sh\n").unwrap();
        let (commands, _) = block.split_once("```").unwrap();
        let script =
            format!("claimform() {{ \"$0\" \"$@\"; }}; REGISTRY=$CLAIMFORM_REGISTRY\n{commands}");
        let mut bash = SANDBOX.command("bash");
        bash.current_dir(self.folder.path())
            .env("HOME", self.folder.path())
            .args([
                "-euo",
                "pipefail",
                "-c",
                &script,
                env!("CARGO_BIN_EXE_claimform"),
            ]);
        bash
    }

    /// Runs the README's "Install" section, and asserts that it leaves `package.yaml` unchanged.
    pub fn install(self) -> Self {
        let tracked = self.file("package.yaml");
        stdout_of(&mut self.section("Install"));
        assert_eq!(self.file("package.yaml"), tracked);
        if let Some(engine) = self.env.spec.get("engine") {
            self.adapt(|spec| spec["engine"] = engine.clone());
        }
        self
    }

    /// Returns the first YAML document of a file in the entry's folder.
    pub fn file(&self, name: &str) -> Value {
        yaml_documents(&fs::read_to_string(self.folder.path().join(name)).unwrap()).remove(0)
    }

    /// Edits the installed Composition for what only the sandbox needs. Call it before there is a
    /// claim.
    pub fn adapt(&self, edit: impl FnOnce(&mut Value)) {
        let composition = Object::at("claimform.dev/v1alpha1", "Composition", None, &self.name);
        let mut spec = composition.get()["spec"].take();
        edit(&mut spec);
        composition.patch(json!({"spec": spec}));
        composition.until_reason("Served");
    }

    /// Returns the example claim, moved to this test's namespace.
    pub fn example(&self) -> Value {
        let mut claim = self.file("claim.yaml");
        claim["metadata"]["namespace"] = self.env.name.as_str().into();
        claim
    }

    /// Approves a plan with `claimform approve`, as a person would.
    pub fn approve(&self, claim: &str, plan: &Value) {
        let mut approve = SANDBOX.claimform();
        approve.args(["approve", "-n", &self.env.name, claim, "--yes", "--plan"]);
        stdout_of(approve.arg(plan["id"].as_str().unwrap()));
    }
}

/// Runs kubectl as the cluster admin, and returns its standard output.
pub fn kubectl(arguments: &str) -> String {
    stdout_of(SANDBOX.command("kubectl").args(arguments.split(' ')))
}

/// Returns a value from the connection Secret of a claim that is Ready.
#[track_caller]
pub fn connection(claim: &Object, key: &str) -> String {
    let claim = claim.get();
    let name = format!(
        "{}-{}",
        claim["metadata"]["name"].as_str().unwrap(),
        claim["kind"].as_str().unwrap().to_lowercase()
    );
    let secret = Object::at(
        "v1",
        "Secret",
        claim["metadata"]["namespace"].as_str(),
        &name,
    );
    secret_text(&secret.get(), key)
}

/// Returns the address of each stage's state Secret.
pub fn states(claim: &Value) -> Vec<Object> {
    let stages = claim["status"]["claimform"]["stages"].as_array().unwrap();
    let state = |stage: &Value| {
        let terraform = &stage["resourceRef"];
        let name = format!("tfstate-default-{}", terraform["name"].as_str().unwrap());
        Object::at("v1", "Secret", terraform["namespace"].as_str(), &name)
    };
    stages.iter().map(state).collect()
}

/// Returns how many resources a state holds.
pub fn resources_in(state: &Object) -> usize {
    let encoded = state.get()["data"]["tfstate"].take();
    let packed = data_encoding::BASE64.decode(encoded.as_str().unwrap().as_bytes());
    let packed = packed.unwrap();
    let state: Value = serde_json::from_reader(flate2::read::GzDecoder::new(&packed[..])).unwrap();
    state["resources"].as_array().unwrap().len()
}

/// Deletes a claim, and asserts that each of its states held resources before and holds none after.
#[track_caller]
pub fn destroy(claim: &Object) {
    let states = states(&claim.get());
    assert!(states.iter().all(|state| resources_in(state) > 0));
    claim.delete();
    claim.until_gone();
    assert!(states.iter().all(|state| state.find().is_none()));
}

/// Returns the URL of the sandbox's API server.
pub fn api_server() -> Value {
    let kubeconfig = fs::read_to_string(SANDBOX.directory.join("kubeconfig")).unwrap();
    yaml_documents(&kubeconfig)[0]["clusters"][0]["cluster"]["server"].take()
}

/// A program that exits when its standard input closes, and so does not outlive the tests.
pub struct ChildProcess(pub Child);

impl ChildProcess {
    pub fn start(log: &str, command: &mut Command) -> Self {
        let log = File::create(SANDBOX.directory.join(format!("logs/{log}.log"))).unwrap();
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Self(command.stderr(log).spawn().unwrap())
    }

    /// Starts the controllers of tokens and quotas, which every cluster has and the sandbox leaves
    /// out.
    pub fn cluster_controllers(entry: &Entry) -> Self {
        let mut command = SANDBOX.command("sh");
        command
            .current_dir(SANDBOX.directory.join("state/kubernetes"))
            .args(["-c", r#""$@" & cat > /dev/null; kill $!; wait"#, "sh"])
            .args([
                "kube-controller-manager",
                "--controllers=serviceaccount-token-controller,resourcequota-controller",
                "--service-account-private-key-file=service-accounts.key",
                "--root-ca-file=apiserver.crt",
                "--leader-elect=false",
                "--secure-port=0",
                "--kubeconfig",
            ])
            .arg(SANDBOX.directory.join("kubeconfig"));
        Self::start(&entry.env.name, &mut command)
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        // `wait` first closes the child's standard input, which stops it.
        let _ = self.0.wait();
    }
}

/// Waits until the Secret of this service account holds a token.
pub fn until_token(account: &str) {
    let secret = Object::at("v1", "Secret", Some(RUNNERS), account);
    secret.until("a token", |secret| secret["data"]["token"].is_string());
}

/// The group, kind and plural of the Flux objects that the entry `flux-sync` makes.
pub const FLUX_KINDS: [(&str, &str, &str); 2] = [
    (
        "source.toolkit.fluxcd.io",
        "GitRepository",
        "gitrepositories",
    ),
    (
        "kustomize.toolkit.fluxcd.io",
        "Kustomization",
        "kustomizations",
    ),
];

/// Installs CRDs for those kinds that accept any spec.
pub fn install_flux_kinds() {
    for (group, kind, plural) in FLUX_KINDS {
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": anything, "status": anything}}},
                }],
            },
        });
        // With the real source-controller, the first CRD is installed already.
        if Object::of(&crd).find().is_none() {
            Object::apply(&crd);
        }
        kubectl(&format!(
            "wait --for=condition=Established crd/{plural}.{group}"
        ));
    }
}
