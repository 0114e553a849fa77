//! Runs the real OpenTofu, and keeps the end of its output.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, fs, thread};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{self, SignalKind};

use super::error::Error;
use crate::engine::wrapper::{PROGRAM, REPLACE_VARIABLE, SETTINGS_VARIABLE};

/// How much of the output is kept.
const MAX_LOG_BYTES: usize = 64 << 10;

/// Returns a command for the program that the runner would have found without the wrapper.
pub fn command() -> Result<Command, Error> {
    let ours = fs::canonicalize(env::current_exe()?)?;
    let path = env::var_os("PATH").unwrap_or_default();
    let is_real = |file: &PathBuf| {
        let is_program = |it: fs::Metadata| it.is_file() && it.permissions().mode() & 0o111 != 0;
        file.metadata().is_ok_and(is_program) && fs::canonicalize(file).is_ok_and(|it| it != ours)
    };
    let program = [PROGRAM, "tofu"]
        .into_iter()
        .flat_map(|name| env::split_paths(&path).map(move |it| it.join(name)))
        .find(is_real);
    let mut command = Command::new(program.ok_or_else(|| {
        let detail = "The runner's PATH has neither `terraform` nor `tofu`. The wrapper's volume \
                      hides what the image has in /usr/local/sbin, so put the program elsewhere.";
        Error::new("claimform's wrapper cannot find OpenTofu", detail)
    })?);
    // A provisioner that runs `terraform` must get no wrapper.
    command
        .env_remove(SETTINGS_VARIABLE)
        .env_remove(REPLACE_VARIABLE);
    Ok(command)
}

/// The last lines of a command's output. Only whole lines are dropped, since the controller could
/// not recognise half of a secret.
#[derive(Default)]
struct Tail {
    lines: VecDeque<String>,
    bytes: usize,
    is_cut: bool,
}

impl Tail {
    fn push(&mut self, line: String) {
        self.bytes += line.len();
        self.lines.push_back(line);
        while self.bytes > MAX_LOG_BYTES {
            self.bytes -= self.lines.pop_front().unwrap_or_default().len();
            self.is_cut = true;
        }
    }
}

/// Runs OpenTofu. While this exists, SIGINT and SIGTERM go to OpenTofu and do not end the wrapper,
/// so that an evicted runner still saves its state.
pub struct Tofu {
    tail: Arc<Mutex<Tail>>,
    interrupt: unix::Signal,
    terminate: unix::Signal,
}

impl Tofu {
    /// Starts to catch the signals.
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            tail: Arc::default(),
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
        })
    }

    /// Runs a command, passes its output on, and returns its exit status. One that a signal has
    /// ended gets the status that a shell would give it.
    pub async fn run(&mut self, arguments: &[impl AsRef<OsStr>]) -> Result<u8, Error> {
        let mut command = command()?;
        command.args(arguments);
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (pid, tail) = (Pid::from_child(&child), Arc::clone(&self.tail));
        let mut ended = tokio::task::spawn_blocking(move || {
            let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
            thread::scope(|scope| {
                scope.spawn(|| copy_lines(stdout, io::stdout(), &tail));
                copy_lines(stderr, io::stderr(), &tail);
            });
            child.wait()
        });
        let status = loop {
            let signal = tokio::select! {
                status = &mut ended => break status.map_err(io::Error::from)??,
                _ = self.interrupt.recv() => Signal::INT,
                _ = self.terminate.recv() => Signal::TERM,
            };
            // It fails only if OpenTofu has just ended.
            let _ = kill_process(pid, signal);
        };
        let code = status.code().or(status.signal().map(|it| 128 + it));
        Ok(code.and_then(|it| u8::try_from(it).ok()).unwrap_or(u8::MAX))
    }

    /// Prints an error of the wrapper's own, and adds it to the output.
    pub fn report(&self, error: &Error) {
        copy_lines(Some(error.to_string().as_bytes()), io::stderr(), &self.tail);
    }

    /// Returns the end of all output so far.
    pub fn output(&self) -> String {
        let tail = self.tail.lock();
        let cut = tail.is_cut.then_some("(Earlier lines are left out.)\n");
        let lines = tail.lines.iter().map(String::as_str);
        cut.into_iter().chain(lines).collect()
    }
}

/// Copies a stream to its end. A reader that has gone must not stop an apply, so a failure to write
/// is ignored.
fn copy_lines(from: Option<impl Read>, mut to: impl Write, tail: &Mutex<Tail>) {
    let lines = from
        .into_iter()
        .flat_map(|it| BufReader::new(it).split(b'\n'));
    for mut line in lines.map_while(Result::ok) {
        line.push(b'\n');
        let _ = to.write_all(&line);
        tail.lock()
            .push(String::from_utf8_lossy(&line).into_owned());
    }
}

/// Runs a command that changes nothing, and returns its standard output, which may hold secrets.
pub fn read(arguments: &[&str], file: Option<&Path>) -> Result<Vec<u8>, Error> {
    let output = command()?.args(arguments).args(file).output()?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let detail = String::from_utf8_lossy(&output.stderr);
    Err(Error::new(
        "claimform's wrapper cannot check the plan",
        detail,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_whole_lines_are_kept() {
        let tail = Mutex::default();
        let text = format!("first\n{}\nsecond\nlast", "x".repeat(MAX_LOG_BYTES));
        let mut copy = Vec::new();
        copy_lines(Some(text.as_bytes()), &mut copy, &tail);
        assert_eq!(copy, format!("{text}\n").as_bytes());
        assert_eq!(tail.lock().lines, ["second\n", "last\n"]);
        assert!(tail.lock().is_cut);
    }
}
