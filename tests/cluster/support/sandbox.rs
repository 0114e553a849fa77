//! Starts a sandbox, and the controller that the tests in it share.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::{Mutex, RwLock};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::pool::{TOFU_CONTROLLER, inherit_sandbox};
use super::{eventually, yaml_documents};
use crate::ON_NODE;

/// A shell script that runs a command, and sends it the signal `$0` when standard input closes.
/// That happens however the test process ends, so no controller is left behind.
const TIED_TO_STDIN: &str = r#""$@" & cat > /dev/null; kill -s "$0" $!; wait $! 2> /dev/null"#;

/// The arguments of `up` that run the binary under test in a pod.
const NODE_ARGUMENTS: &[&str] = &["--node", "--claimform", env!("CARGO_BIN_EXE_claimform")];

/// The image of terraform-operator's tasks, as `tests/sandbox/engines.py` names it.
const TASK_IMAGE: &str = "localhost/claimform-task:sandbox";

/// A running sandbox, with a client that logs in as the cluster admin.
pub struct Sandbox {
    pub directory: PathBuf,
    /// The `ModulePackage` that `package push` printed for `tests/fixtures/modules`.
    pub package: Value,
    pub runtime: Runtime,
    pub client: kube::Client,
    /// Each test holds this lock for reading. A test that stops the controller holds it for
    /// writing, so that no other test uses this sandbox meanwhile.
    pub test_lock: RwLock<()>,
    /// The address at which the shared controller listens.
    address: Mutex<Option<SocketAddr>>,
    /// The value of `--engines`.
    engines: String,
    env: BTreeMap<String, String>,
    controller: Mutex<Option<Child>>,
    /// How many controllers tests are running in place of the shared one.
    substitutes: AtomicUsize,
    _process: Child,
}

impl Sandbox {
    pub(super) fn start(directory: PathBuf, engines: &str, may_use_real_engine: bool) -> Self {
        let engine = ["CLAIMFORM_TOFU_CONTROLLER", "CLAIMFORM_SOURCE_CONTROLLER"];
        let unset = engine.into_iter().filter(|_| !may_use_real_engine);
        let mut process = Command::new("python3")
            .envs(unset.map(|name| (name, "")))
            .env("CLAIMFORM_BINARY", env!("CARGO_BIN_EXE_claimform"))
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args(["tests/sandbox", "up", "--until-stdin-closes", "--dir"])
            .arg(&directory)
            .args(["--engines", engines])
            .args(if ON_NODE { NODE_ARGUMENTS } else { &[] })
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut line = String::new();
        BufReader::new(process.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        assert_eq!(line, "ready\n", "the sandbox did not start");

        if !ON_NODE {
            // This does what the init container does in a runner pod.
            let wrapper = directory.join("state/runner-bin/terraform");
            std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_claimform"), wrapper).unwrap();
        }
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        builder.enable_all().on_thread_start(inherit_sandbox());
        let runtime = builder.build().unwrap();
        let client = connect(&runtime, &directory.join("kubeconfig"), true);
        let mut sandbox = Self {
            env: serde_json::from_slice(&fs::read(directory.join("env.json")).unwrap()).unwrap(),
            directory,
            engines: engines.to_owned(),
            package: Value::Null,
            runtime,
            client,
            address: Mutex::default(),
            test_lock: RwLock::new(()),
            controller: Mutex::new(None),
            substitutes: AtomicUsize::new(0),
            _process: process,
        };
        let url = format!("oci://{}/fixtures:1", sandbox.env["CLAIMFORM_REGISTRY"]);
        let pushed = stdout_of(sandbox.claimform().args([
            "package",
            "push",
            "tests/fixtures/modules",
            &url,
        ]));
        sandbox.package = yaml_documents(&pushed).remove(0);
        File::create(sandbox.log()).unwrap();
        sandbox.start_controller();
        sandbox
    }

    /// Returns a command that has the sandbox's environment and none of the real user's.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .env_clear()
            .envs(&self.env);
        command
    }

    /// Returns a command from a line that holds the program and its arguments, split at spaces.
    pub fn line(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = self.command(words.next().unwrap());
        command.args(words);
        command
    }

    /// Returns a command that runs the binary under test.
    pub fn claimform(&self) -> Command {
        self.command(env!("CARGO_BIN_EXE_claimform"))
    }

    /// Writes a kubeconfig that acts as this user in this namespace, and returns its path.
    pub fn kubeconfig_as(&self, user: &str, namespace: &str) -> String {
        let admin = std::fs::read(self.directory.join("kubeconfig")).unwrap();
        let mut config: Value = serde_json::from_slice(&admin).unwrap();
        config["users"][0]["user"]["as"] = user.into();
        config["contexts"][0]["context"]["namespace"] = namespace.into();
        let path = format!("{}/{user}.kubeconfig", self.directory.display());
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// Returns the path of the controller's log.
    pub fn log(&self) -> PathBuf {
        self.directory.join("logs/claimform.log")
    }

    /// Returns the shared controller's metrics.
    pub fn metrics(&self) -> String {
        fetch(self.address.lock().unwrap(), "/metrics").unwrap()
    }

    /// Returns a client that has the controller's rights and never retries a request.
    pub fn controllers_client(&self) -> kube::Client {
        connect(&self.runtime, &self.controllers_kubeconfig(), false)
    }

    fn controllers_kubeconfig(&self) -> PathBuf {
        self.directory.join("controller.kubeconfig")
    }

    /// Returns the usual arguments of a controller that listens at this address.
    pub fn controller_args(&self, address: SocketAddr) -> Vec<String> {
        let defaults = self.directory.join("terraform-defaults.yaml");
        let mut args = vec![
            "controller".to_owned(),
            "--cluster-name=sandbox".to_owned(),
            "--wrapper-image=localhost/claimform:sandbox".to_owned(),
            format!("--listen={address}"),
            format!("--terraform-defaults={}", defaults.display()),
        ];
        if self.engines != TOFU_CONTROLLER {
            args.push(format!("--engines={}", self.engines));
            args.push(format!("--task-image={TASK_IMAGE}"));
        }
        args
    }

    /// Starts a controller, which is sent `signal` when the child's standard input closes.
    pub fn spawn_controller(&self, args: &[String], kubeconfig: &Path, signal: &str) -> Child {
        self.command("sh")
            .args(["-c", TIED_TO_STDIN, signal, env!("CARGO_BIN_EXE_claimform")])
            .args(args)
            .env("KUBECONFIG", kubeconfig)
            .env("RUST_LOG", "warn,claimform=debug")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(File::options().append(true).open(self.log()).unwrap())
            .spawn()
            .unwrap()
    }

    /// Starts the shared controller, unless it is running or disabled, and waits until it is ready.
    pub fn start_controller(&self) {
        let address = free_address();
        self.start_controller_with(&self.controller_args(address), address);
    }

    /// Does the same with other arguments, which must make it listen at `address`.
    pub fn start_controller_with(&self, args: &[String], address: SocketAddr) {
        let mut controller = self.controller.lock();
        if ON_NODE || controller.is_some() || self.substitutes.load(SeqCst) > 0 {
            return;
        }
        *controller = Some(self.spawn_controller(args, &self.controllers_kubeconfig(), "TERM"));
        *self.address.lock() = Some(address);
        eventually("the controller ready", || readiness(address));
    }

    /// Stops the shared controller and keeps it stopped, for a test that runs its own.
    pub fn disable_controller(&self) {
        self.substitutes.fetch_add(1, SeqCst);
        // Hold the lock until it has exited, so that no other test's controller starts beside it.
        let mut controller = self.controller.lock();
        if let Some(child) = controller.take() {
            stop(child);
        }
    }

    /// Allows the shared controller to run again. The next `TestEnv` starts it.
    pub fn enable_controller(&self) {
        self.substitutes.fetch_sub(1, SeqCst);
    }

    /// Stops the shared controller, which must be running and must exit cleanly.
    pub fn stop_controller(&self) {
        stop(self.controller.lock().take().unwrap());
    }

    /// Returns the audit log's entry for each request of the controller that has finished.
    pub fn audit(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.directory.join("audit.log")).unwrap();
        let whole_lines = text
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        whole_lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

fn stop(mut controller: Child) {
    // `wait` first closes the child's standard input, which stops it.
    let status = controller.wait().unwrap();
    assert!(
        status.success(),
        "the controller did not stop cleanly: {status}"
    );
}

fn connect(runtime: &Runtime, kubeconfig: &Path, retries: bool) -> kube::Client {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
    runtime.block_on(async {
        let options = KubeConfigOptions::default();
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
        let mut config = config.unwrap();
        config.default_retry = retries;
        kube::Client::try_from(config).unwrap()
    })
}

/// Returns an error unless the controller at this address is ready.
pub fn readiness(address: SocketAddr) -> std::io::Result<()> {
    fetch(address, "/readyz").map(drop)
}

fn fetch(address: SocketAddr, path: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    if answer.split(' ').nth(1) == Some("200") {
        Ok(answer)
    } else {
        Err(std::io::Error::other(answer))
    }
}

/// Returns a loopback address at which nothing listens.
pub fn free_address() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap()
}

/// Runs a command that must succeed, and returns its standard output.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a command that must fail, and returns its standard error.
#[track_caller]
pub fn stderr_of(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{command:?} succeeded");
    String::from_utf8_lossy(&output.stderr).into()
}
