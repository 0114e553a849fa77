//! What `status`, `approve` and `unlock` share: finding claims with a claimant's rights, and reading them.

mod cluster;
mod commands;
mod kinds;
mod lock;
mod plan;
pub mod question;
pub mod records;
mod refusal;
#[cfg(test)]
pub mod testing;
mod text;
mod view;

pub use cluster::{Cluster, ClusterArgs};
pub use commands::Commands;
pub use kinds::{ClaimKind, Target};
pub use lock::Lock;
pub use plan::Plan;
pub use refusal::Refusal;
pub use text::{Columns, printable};
pub use view::{Claim, Stage};

use super::Failure;

/// Parses a `KIND/NAME` that must have both parts.
pub fn kind_and_name(text: &str) -> Result<(String, String), &'static str> {
    let Target { kind, name } = text.parse()?;
    Ok((
        kind,
        name.ok_or("name the claim too, as in postgres/orders")?,
    ))
}

pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(work);
    // Dropping the runtime would wait for a name lookup that has already timed out.
    runtime.shutdown_background();
    outcome
}
