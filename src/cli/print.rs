//! Output that survives a closed pipe, where `println!` would panic.

use std::io::{self, ErrorKind, Write};

use serde::Serialize;

use super::Failure;

pub fn yaml<T: Serialize>(documents: &[T]) -> Result<(), Failure> {
    let documents: Result<Vec<_>, _> = documents.iter().map(serde_saphyr::to_string).collect();
    to_stdout(&documents?.join("---\n"))
}

pub fn to_stdout(text: &str) -> Result<(), Failure> {
    match io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn to_stderr(level: &str, message: &str) {
    // There is nowhere left to report a failure to write here.
    let _ = writeln!(io::stderr().lock(), "{level}: {message}");
}
