//! Runs OpenTofu behind the wrapper, and follows a request to stop the pod.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, io};

use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use crate::engine::wrapper::PROGRAM;
use crate::wrapper::Error;

/// Whether the pod has been told to stop.
pub struct Stop(watch::Receiver<bool>);

impl Stop {
    /// Starts to catch SIGTERM, which would otherwise end the task ahead of OpenTofu.
    pub fn listen() -> io::Result<Self> {
        let (mut terminate, (sender, receiver)) =
            (signal(SignalKind::terminate())?, watch::channel(false));
        tokio::spawn(async move {
            terminate.recv().await;
            sender.send_replace(true);
        });
        Ok(Self(receiver))
    }

    /// Fails if it has.
    pub fn check(&self) -> Result<(), Error> {
        if *self.0.borrow() {
            Err(stopped())
        } else {
            Ok(())
        }
    }

    /// Waits for `work`, and fails if the pod is told to stop first.
    pub async fn or<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let mut stop = self.0.clone();
        tokio::select! {
            biased;
            _ = stop.wait_for(|it| *it) => Err(stopped()),
            done = work => Ok(done),
        }
    }
}

fn stopped() -> Error {
    Error::new(
        "The task was stopped",
        "Its pod has been deleted or evicted.",
    )
}

/// How a command has ended. Its output may hold secrets, so none of it goes into the pod's log.
pub struct Ended {
    /// It is `None` if a signal has ended it.
    pub status: Option<i32>,
    pub output: Vec<u8>,
    /// The error output, or else words that say how it ended.
    pub error: String,
}

/// OpenTofu in one module's directory.
pub struct Tofu {
    pub directory: PathBuf,
    pub env: Vec<(&'static str, OsString)>,
}

impl Tofu {
    /// Runs a command. If the pod is told to stop, OpenTofu is too, and gets time to save its state.
    pub async fn run(&self, arguments: &[String], stop: &Stop) -> Result<Ended, Error> {
        let mut command = Command::new(env::current_exe()?);
        command
            .arg0(PROGRAM)
            .args(arguments)
            .current_dir(&self.directory);
        command
            .env("TF_IN_AUTOMATION", "1")
            .envs(self.env.iter().cloned());
        let child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let pid = Pid::from_child(&child);
        let mut ended = tokio::task::spawn_blocking(move || child.wait_with_output());
        let output = if let Ok(output) = stop.or(&mut ended).await {
            output
        } else {
            // It fails only if OpenTofu has just ended.
            let _ = kill_process(pid, Signal::TERM);
            ended.await
        };
        let output = output.map_err(io::Error::from)??;
        let error = String::from_utf8_lossy(&output.stderr);
        Ok(Ended {
            status: output.status.code(),
            error: match error.trim() {
                "" => format!("OpenTofu has ended with {}", output.status),
                text => format!("\n{text}\n"),
            },
            output: output.stdout,
        })
    }
}
