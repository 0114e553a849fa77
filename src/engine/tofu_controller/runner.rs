//! What the runner does to a package, which `claimform package push` must check for.

use crate::base::fault::Problem;
pub use crate::engine::stage::inputs::VARS_FILE;

/// The engine's name, for messages.
pub const NAME: &str = "tofu-controller";
/// The file to which the runner writes a stage's backend. Override files apply in the order of
/// their names, and the last one wins.
pub const BACKEND_FILE: &str = "backend_override.tf";
/// The file that OpenTofu would load instead of [`BACKEND_FILE`].
pub const HIDES_BACKEND_FILE: &str = "backend_override.tofu";

const MEBIBYTE: usize = 1 << 20;
const MAX_MESSAGE_BYTES: usize = 4 * MEBIBYTE;
/// An allowance for what is sent along with an archive: names, metadata and framing.
pub(super) const OVERHEAD_BYTES: usize = 1 << 10;

/// Fails if the runner would turn a file of this name into code.
pub fn check_package_file(name: &str) -> Result<(), Problem> {
    if name == "main.tf.tpl" {
        return Err(Problem::new(
            "tofu-controller renders this file over main.tf, which turns a claim's text into code",
            "write main.tf with variables instead",
        ));
    }
    Ok(())
}

/// Returns a warning if an archive of this size is too large to send to a runner.
pub fn archive_warning(bytes: usize) -> Option<Problem> {
    if bytes + OVERHEAD_BYTES <= MAX_MESSAGE_BYTES {
        return None;
    }
    // An archive is at most 512 MiB, so its size fits.
    let mebibytes = f64::from(u32::try_from(bytes).unwrap_or(u32::MAX)) / f64::from(1_u32 << 20);
    Some(Problem::new(
        format!(
            "the artifact is {mebibytes:.1} MiB, and tofu-controller sends a runner at most 4 MiB \
             by default"
        ),
        format!(
            "set its --runner-grpc-max-message-size (the chart's runner.grpc.maxMessageSize) to {} \
             or more",
            (bytes + OVERHEAD_BYTES).div_ceil(MEBIBYTE)
        ),
    ))
}
