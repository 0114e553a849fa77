//! Runs a program that is being measured, and reads its use of memory and CPU.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::time::Duration;

use crate::sandbox::Sandbox;

/// The unit of the times in `/proc`, which Linux fixes.
const TICK: Duration = Duration::from_millis(10);

pub struct Process(Child);

impl Process {
    /// Starts a command with the controller's audited account, and a log of this name.
    pub fn start(sandbox: &Sandbox, name: &str, command: &mut Command) -> Self {
        let log = sandbox.directory.join(format!("logs/{name}.log"));
        let log = File::options().create(true).append(true).open(log).unwrap();
        command.env("KUBECONFIG", sandbox.controller_kubeconfig());
        Self(
            command
                .stdout(log.try_clone().unwrap())
                .stderr(log)
                .spawn()
                .unwrap(),
        )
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
        fs::read_to_string(format!("/proc/{}/{name}", self.0.id())).unwrap()
    }
}

/// Stops it with SIGTERM, so that a controller releases its Lease for the next one.
impl Drop for Process {
    fn drop(&mut self) {
        let kill = format!("kill {}", self.0.id());
        Command::new("sh").args(["-c", &kill]).status().unwrap();
        self.0.wait().unwrap();
    }
}
