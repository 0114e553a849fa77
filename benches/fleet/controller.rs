//! Runs the controller, and reads its metrics.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::process::Process;
use crate::sandbox::Sandbox;
use crate::until;

pub struct Controller {
    pub process: Process,
    address: SocketAddr,
}

impl Controller {
    /// Starts the controller, and waits until it is the leader and has loaded every Composition.
    pub async fn start(sandbox: &Sandbox) -> Self {
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        // `make bench` names the image's static binary here.
        let binary = std::env::var_os("CLAIMFORM_BINARY");
        let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_claimform").into()));
        command
            .args([
                "controller",
                "--cluster-name=sandbox",
                "--wrapper-image=registry.example.com/platform/claimform:0.1.0",
                &format!("--listen={address}"),
            ])
            .arg("--terraform-defaults")
            .arg(sandbox.directory.join("terraform-defaults.yaml"))
            .env_clear();
        let process = Process::start(sandbox, "claimform", &mut command);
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
        self.metric_with(name, &[]).await
    }

    /// Does the same over the series that have all of these texts among their labels.
    pub async fn metric_with(&self, name: &str, labels: &[&str]) -> usize {
        let text = self.get("/metrics").await.unwrap();
        let series = text.lines().filter(|line| {
            line.split(['{', ' ']).next() == Some(name) && labels.iter().all(|it| line.contains(it))
        });
        series
            .map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap())
            .sum()
    }
}
