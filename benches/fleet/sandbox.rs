//! Starts an empty cluster for one measurement, which stops when it is dropped.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::cluster::Cluster;

pub struct Sandbox {
    pub directory: PathBuf,
    pub admin: Cluster,
    process: Child,
}

impl Sandbox {
    /// Starts a sandbox, whose files stay in `target/tmp/bench/NAME`.
    pub async fn start(name: &str) -> Self {
        eprintln!("bench: {name}");
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join("bench")
            .join(name);
        let mut process = Command::new("python3")
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .args([
                "tests/sandbox",
                "up",
                "--no-flux",
                "--until-stdin-closes",
                "--dir",
            ])
            .arg(&directory)
            // Measure an API server that collects garbage as often as a real cluster's does.
            .env("GOGC", "100")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let first_line = BufReader::new(process.stdout.as_mut().unwrap())
            .lines()
            .next();
        assert!(first_line.is_some(), "the sandbox did not start");
        Self {
            admin: Cluster::connect(&directory.join("kubeconfig")).await,
            directory,
            process,
        }
    }

    pub fn controller_kubeconfig(&self) -> PathBuf {
        self.directory.join("controller.kubeconfig")
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // `wait` first closes the child's standard input, which stops it.
        self.process.wait().unwrap();
    }
}
