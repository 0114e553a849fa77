//! Tests each entry of `compositions/` in the sandbox.

mod app_token;
pub mod entry;
mod flux_sync;
mod hello;
pub mod moto;
mod postgres_database;
mod s3_bucket;
mod tenant;
