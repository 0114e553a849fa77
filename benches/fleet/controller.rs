//! Runs the controller, and reads its metrics and its use of memory and CPU.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener};
use std::process::{Child, Command};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::sandbox::Sandbox;
use crate::until;

/// The unit of the times in `/proc`, which Linux fixes.
const TICK: Duration = Duration::from_millis(10);

pub struct Controller {
    process: Child,
    address: SocketAddr,
}

impl Controller {
    /// Starts the controller, and waits until it is the leader and has loaded every Composition.
    pub async fn start(sandbox: &Sandbox) -> Self {
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let log = sandbox.directory.join("logs/claimform.log");
        // `make bench` names the image's static binary here.
        let binary = std::env::var_os("CLAIMFORM_BINARY");
        let process = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_claimform").into()))
            .args([
                "controller",
                "--cluster-name=sandbox",
                "--wrapper-image=registry.example.com/platform/claimform:0.1.0",
                &format!("--listen={address}"),
            ])
            .arg("--terraform-defaults")
            .arg(sandbox.directory.join("terraform-defaults.yaml"))
            .env_clear()
            .env("KUBECONFIG", sandbox.controller_kubeconfig())
            .stderr(File::options().create(true).append(true).open(log).unwrap())
            .spawn()
            .unwrap();
        let controller = Self { process, address };
        until("the controller ready", async || {
            let is_ready = controller.get("/readyz").await?.contains(" 200 ");
            (is_ready && controller.metric("claimform_leader").await == 1).then_some(())
        })
        .await;
        controller
    }

    async fn get(&self, path: &str) -> Option<String> {
        let mut stream = TcpStream::connect(self.address).await.ok()?;
        let request = format!("GET {path} HTTP/1.0\r\n\r\n");
        stream.write_all(request.as_bytes()).await.ok()?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.ok()?;
        Some(answer)
    }

    /// Returns the sum of a metric over all its labels.
    pub async fn metric(&self, name: &str) -> usize {
        self.metric_with(name, "").await
    }

    /// Does the same over the series that have this text among their labels.
    pub async fn metric_with(&self, name: &str, label: &str) -> usize {
        let text = self.get("/metrics").await.unwrap();
        let series = text
            .lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(name) && line.contains(label));
        series
            .map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap())
            .sum()
    }

    /// Returns the peak resident memory, in MiB.
    pub fn peak_memory(&self) -> f64 {
        let status = self.proc_file("status");
        let line = status
            .lines()
            .find(|line| line.starts_with("VmHWM:"))
            .unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    }

    /// Returns the user and system time of all threads.
    pub fn cpu_time(&self) -> Duration {
        let stat = self.proc_file("stat");
        let ticks = stat.split_whitespace().skip(13).take(2);
        TICK * ticks
            .map(|field| field.parse::<u32>().unwrap())
            .sum::<u32>()
    }

    fn proc_file(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.process.id())).unwrap()
    }
}

/// Stops the controller with SIGTERM, so that it releases the Lease for the next one.
impl Drop for Controller {
    fn drop(&mut self) {
        let kill = format!("kill {}", self.process.id());
        Command::new("sh").args(["-c", &kill]).status().unwrap();
        self.process.wait().unwrap();
    }
}
