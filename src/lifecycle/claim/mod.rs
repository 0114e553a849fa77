//! Decides for a claim as a whole: which stages are decided for, in which order, and what its
//! record, its connection Secret and its status say.

mod adoption;
mod blockers;
mod connection;
mod decide;
mod decision;
mod deleted;
mod departure;
mod existing;
mod foreign;
mod imports;
mod moves;
mod news;
mod recovery;
mod safeguards;
mod stages;
mod status;
mod upkeep;

pub use adoption::adoptions;
pub use blockers::{blueprint, claim_blocked_by, missing_read, secret_key};
pub use decide::decide;
pub use decision::ClaimDecision;
pub use moves::{builds_nothing, moved_from};
pub use status::write_status;
