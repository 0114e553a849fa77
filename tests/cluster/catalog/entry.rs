//! A copy of one entry's folder, and a namespace for its claims.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Object, SANDBOX, Scene, secret_text, stdout_of, yaml_documents};

pub const RUNNERS: &str = "claimform-runners";

/// Holds `bin`, `conda` and `providers`.
pub static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| {
    let bin = stdout_of(SANDBOX.command("sh").args(["-c", "command -v tofu"]));
    Path::new(bin.trim()).ancestors().nth(2).unwrap().to_owned()
});

pub struct Entry {
    name: String,
    folder: TempDir,
    pub scene: Scene,
}

impl Entry {
    pub fn new(name: &str) -> Self {
        let scene = Scene::new(&format!("catalog-{name}"));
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
            scene,
        }
    }

    /// The commands under a heading of the README.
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

    pub fn install(self) -> Self {
        let tracked = self.file("package.yaml");
        stdout_of(&mut self.section("Install"));
        assert_eq!(self.file("package.yaml"), tracked);
        self
    }

    pub fn file(&self, name: &str) -> Value {
        yaml_documents(&fs::read_to_string(self.folder.path().join(name)).unwrap()).remove(0)
    }

    /// For what only the sandbox needs. Call it before there is a claim.
    pub fn adapt(&self, edit: impl FnOnce(&mut Value)) {
        let composition = Object::at("claimform.dev/v1alpha1", "Composition", None, &self.name);
        let mut spec = composition.get()["spec"].take();
        edit(&mut spec);
        composition.patch(json!({"spec": spec}));
        composition.until_reason("Served");
    }

    /// The example claim, in this test's namespace.
    pub fn example(&self) -> Value {
        let mut claim = self.file("claim.yaml");
        claim["metadata"]["namespace"] = self.scene.name.as_str().into();
        claim
    }

    pub fn kubectl(&self, arguments: &str) -> String {
        stdout_of(SANDBOX.command("kubectl").args(arguments.split(' ')))
    }

    /// Approves as a person would.
    pub fn approve(&self, claim: &str, plan: &Value) {
        let mut approve = SANDBOX.claimform();
        approve.args(["approve", "-n", &self.scene.name, claim, "--yes", "--plan"]);
        stdout_of(approve.arg(plan["id"].as_str().unwrap()));
    }
}

/// A value in the connection Secret of a claim that is Ready.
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

/// The state of each of a claim's stages.
pub fn states(claim: &Value) -> Vec<Object> {
    let stages = claim["status"]["claimform"]["stages"].as_array().unwrap();
    let state = |stage: &Value| {
        let terraform = &stage["resourceRef"];
        let name = format!("tfstate-default-{}", terraform["name"].as_str().unwrap());
        Object::at("v1", "Secret", terraform["namespace"].as_str(), &name)
    };
    stages.iter().map(state).collect()
}

/// How many resources a state holds.
pub fn resources_in(state: &Object) -> usize {
    let encoded = state.get()["data"]["tfstate"].take();
    let packed = data_encoding::BASE64.decode(encoded.as_str().unwrap().as_bytes());
    let packed = packed.unwrap();
    let state: Value = serde_json::from_reader(flate2::read::GzDecoder::new(&packed[..])).unwrap();
    state["resources"].as_array().unwrap().len()
}

/// Deletes a claim, and sees each of its states go from full to empty.
#[track_caller]
pub fn destroy(claim: &Object) {
    let states = states(&claim.get());
    assert!(states.iter().all(|state| resources_in(state) > 0));
    claim.delete();
    claim.until_gone();
    assert!(states.iter().all(|state| resources_in(state) == 0));
}

pub fn api_server() -> Value {
    let kubeconfig = fs::read_to_string(SANDBOX.directory.join("kubeconfig")).unwrap();
    yaml_documents(&kubeconfig)[0]["clusters"][0]["cluster"]["server"].take()
}

/// A program that ends with its standard input, and so with this process.
pub struct Companion(pub Child);

impl Companion {
    pub fn start(log: &str, command: &mut Command) -> Self {
        let log = File::create(SANDBOX.directory.join(format!("logs/{log}.log"))).unwrap();
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Self(command.stderr(log).spawn().unwrap())
    }

    /// The controllers of tokens and quotas, which every cluster has and the sandbox leaves out.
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
        Self::start(&entry.scene.name, &mut command)
    }
}

impl Drop for Companion {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        let _ = self.0.wait();
    }
}

pub fn until_token(account: &str) {
    let secret = Object::at("v1", "Secret", Some(RUNNERS), account);
    secret.until("a token", |secret| secret["data"]["token"].is_string());
}
