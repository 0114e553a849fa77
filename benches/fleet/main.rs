//! Measures the controller with thousands of claims, against a real API server with nothing running
//! OpenTofu for them. The arguments are numbers of claims, and the names of the parts to run.

#![allow(clippy::unwrap_used, clippy::panic)]

mod audit;
mod bare;
mod cluster;
mod controller;
mod edits;
mod engine;
mod fleet;
mod idle;
mod keys;
mod life;
mod peers;
mod plans;
mod process;
mod replay;
mod report;
mod review;
mod sandbox;
mod states;

use std::time::{Duration, Instant};

/// The parts that run by default. `peers` needs other programs, and runs only if it is named.
const PARTS: [&str; 6] = ["review", "keys", "states", "idle", "backlog", "life"];
const SIZES: [usize; 2] = [1_000, 10_000];
/// How many requests the bare client keeps in flight. The controller reconciles as many claims at
/// once.
const CONCURRENCY: usize = 16;
const DEADLINE: Duration = Duration::from_mins(30);

#[tokio::main]
async fn main() {
    let given = std::env::args().skip(1).filter(|word| word != "--bench");
    let (sizes, parts): (Vec<_>, Vec<_>) = given.partition(|it| it.parse::<usize>().is_ok());
    let mut sizes: Vec<usize> = sizes.iter().map(|word| word.parse().unwrap()).collect();
    if sizes.is_empty() {
        sizes = SIZES.into();
    }
    let all = PARTS.map(str::to_owned);
    for part in if parts.is_empty() { &all[..] } else { &parts } {
        match part.as_str() {
            "review" => review::measure().await,
            "keys" => keys::measure().await,
            "states" => states::measure().await,
            "life" => Box::pin(life::measure(&sizes)).await,
            "idle" => report::print_idle(&idle::measure().await),
            "peers" => peers::measure(sizes[0]).await,
            "backlog" => measure_backlogs(&sizes).await,
            other => {
                panic!("{other} is neither a number of claims nor peers, nor one of {PARTS:?}")
            }
        }
    }
}

async fn measure_backlogs(sizes: &[usize]) {
    let mut runs = Vec::new();
    for &size in sizes {
        runs.push(report::Run {
            fleet: fleet::measure(size).await,
            bare: bare::measure(size).await,
        });
    }
    report::print(&runs);
}

/// Returns how often a measurement is repeated for its median and range.
fn repeats() -> usize {
    std::env::var("BENCH_REPEATS").map_or(3, |it| it.parse().unwrap())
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
