//! Prints the figures as a Markdown table, with a column for each fleet.

use std::time::Duration;

use crate::{bare, fleet, idle};

pub struct Run {
    pub fleet: fleet::Figures,
    pub bare: bare::Figures,
}

pub fn print(runs: &[Run]) {
    let row = |name: &str, cell: &dyn Fn(&Run) -> String| {
        let cells: Vec<_> = runs.iter().map(cell).collect();
        println!("| {name} | {} |", cells.join(" | "));
    };
    let each = |run: &Run, total: f64| total / float(run.fleet.size);
    let rate = |run: &Run, time: Duration| format!("{:.0}", 1.0 / each(run, time.as_secs_f64()));
    let time_each = |run: &Run| each(run, run.fleet.time.as_secs_f64());
    let cpu_each =
        |run: &Run, time: Duration| format!("{:.1} ms", each(run, time.as_secs_f64() * 1e3));
    let worst = |(time, edits): (Duration, usize)| format!("{} of {edits}", millis(time));

    row("Claims", &|run| run.fleet.size.to_string());
    println!("|---{}|", "|---".repeat(runs.len()));
    row("New claims a second, from a backlog", &|run| {
        rate(run, run.fleet.time)
    });
    row("The bare client's", &|run| rate(run, run.bare.time));
    row("Against the bare client", &|run| {
        ratio(run.bare.time, run.fleet.time)
    });
    row("Time a claim, against the first column", &|run| {
        format!("{:.2}×", time_each(run) / time_each(&runs[0]))
    });
    row("The controller's CPU time a claim", &|run| {
        cpu_each(run, run.fleet.cpu_time)
    });
    row("The API server's", &|run| {
        cpu_each(run, run.fleet.server_cpu_time)
    });
    row("The API server's, under the bare client", &|run| {
        cpu_each(run, run.bare.server_cpu_time)
    });
    row("Writes a new claim", &|run| {
        format!("{:.3}", each(run, float(run.fleet.writes)))
    });
    row("Events and Composition counts, in all", &|run| {
        run.fleet.other_writes.to_string()
    });
    row("Uncached reads, in all", &|run| run.fleet.reads.to_string());
    row("Writes at rest", &|run| {
        run.fleet.writes_at_rest.to_string()
    });
    row("Writes on a restart", &|run| {
        run.fleet.writes_on_restart.to_string()
    });
    row("A restart, until every claim is seen", &|run| {
        millis(run.fleet.restart_time)
    });
    row("Peak memory", &|run| {
        format!("{:.1} MiB", run.fleet.peak_memory)
    });
    row("The same, after the flood", &|run| {
        format!("{:.1} MiB", run.fleet.peak_memory_in_flood)
    });
    row("An edit to its Terraform write, p99", &|run| {
        millis(run.fleet.edit_p99)
    });
    row("One bare write, p99", &|run| millis(run.bare.write_p99));
    row("The edit against the bare write", &|run| {
        ratio(run.fleet.edit_p99, run.bare.write_p99)
    });
    row("The slowest edit in a rollout", &|run| {
        worst(run.fleet.edits_in_rollout)
    });
    row("The slowest edit in a flood", &|run| {
        worst(run.fleet.edits_in_flood)
    });
}

pub fn print_idle(idle: &idle::Figures) {
    println!("\nPeak memory, idle: {:.1} MiB", idle.alone);
    println!(
        "Added by unrelated Secrets and CRDs: {:.1} MiB",
        idle.among_others - idle.alone
    );
    println!(
        "The same, with a Composition bound to one of them: {:.1} MiB",
        idle.bound - idle.alone
    );
}

/// Returns the median of some figures, followed by their range unless that rounds to nothing.
pub fn spread(figures: impl Iterator<Item = f64>, decimals: usize) -> String {
    let mut figures: Vec<_> = figures.collect();
    figures.sort_by(f64::total_cmp);
    let [least, median, most] =
        [0, figures.len() / 2, figures.len() - 1].map(|it| format!("{:.decimals$}", figures[it]));
    if least == most {
        median
    } else {
        format!("{median} ({least}–{most})")
    }
}

pub fn float(count: usize) -> f64 {
    u32::try_from(count).unwrap().into()
}

fn millis(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}

fn ratio(time: Duration, to: Duration) -> String {
    format!("{:.2}×", time.div_duration_f64(to))
}
