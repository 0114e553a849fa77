//! Measures the controller with thousands of claims, against a real API server with nothing running
//! Terraform. The arguments are the numbers of claims, or `review` to measure only plans and previews.

#![allow(clippy::unwrap_used, clippy::panic)]

mod audit;
mod bare;
mod cluster;
mod controller;
mod edits;
mod fleet;
mod idle;
mod plans;
mod report;
mod review;
mod sandbox;

use std::time::{Duration, Instant};

const SIZES: [usize; 2] = [1_000, 10_000];
/// How many requests the bare client keeps in flight. The controller reconciles as many claims at
/// once.
const CONCURRENCY: usize = 16;
const DEADLINE: Duration = Duration::from_mins(30);

#[tokio::main]
async fn main() {
    let given = std::env::args().skip(1).filter(|word| word != "--bench");
    let given: Vec<_> = given.collect();
    review::measure().await;
    if given == ["review"] {
        return;
    }
    let mut sizes: Vec<usize> = given.iter().map(|word| word.parse().unwrap()).collect();
    if sizes.is_empty() {
        sizes = SIZES.into();
    }
    let mut runs = Vec::new();
    for size in sizes {
        runs.push(report::Run {
            fleet: fleet::measure(size).await,
            bare: bare::measure(size).await,
        });
    }
    report::print(&runs, &idle::measure().await);
}

async fn until<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt().await {
            return found;
        }
        assert!(start.elapsed() < DEADLINE, "never saw {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
