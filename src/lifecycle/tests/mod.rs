//! Runs the real reconcile loop against an API server and an engine in memory.

mod approved_deletion;
mod client;
mod deletion;
mod edits;
mod engine;
mod engine_driver;
mod for_each;
mod gate;
mod interruptions;
mod logs;
mod moves;
mod order;
mod previews;
mod random;
mod readers;
mod released;
mod restores;
mod review;
mod runners;
mod secrets_and_sources;
mod server;
mod states;
mod steps;
mod world;
mod wrapper;
