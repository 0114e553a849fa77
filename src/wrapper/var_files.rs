//! Makes a stage's variable files count in every command.
//!
//! The runner names them only to `plan`. An apply then finds another value in the module's own
//! `terraform.tfvars`, and refuses the plan. Older versions of OpenTofu refuse `-var-file` with a
//! saved plan, so the files are made to load by themselves instead.

use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::Path;

/// Links each file into the module, under a name that loads after the module's own files and after
/// those before it in the list. A file that the runner has yet to write is linked by a later command.
pub fn link(files: &[String]) -> io::Result<()> {
    for (position, file) in files.iter().enumerate() {
        let path = Path::new(file);
        let is_json = path.extension().is_some_and(|it| it == "json");
        let ending = if is_json { ".json" } else { "" };
        if path.is_file()
            && let Err(error) = symlink(
                path,
                format!("~claimform-{position:03}.auto.tfvars{ending}"),
            )
            && error.kind() != ErrorKind::AlreadyExists
        {
            return Err(error);
        }
    }
    Ok(())
}
