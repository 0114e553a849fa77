//! Copies the binary to where a runner finds it.

use std::path::Path;
use std::{env, fs, io};

use crate::engine::wrapper::PROGRAM;

/// Copies the running binary into the directory, under the wrapper's name.
pub fn install(directory: &Path) -> io::Result<()> {
    // An init container can run again, and the copy that it made before may be read-only.
    let copy = tempfile::NamedTempFile::new_in(directory)?;
    fs::copy(env::current_exe()?, &copy)?;
    copy.persist(directory.join(PROGRAM))?;
    Ok(())
}
