//! `claimform test`: runs a Composition's own test cases, with no cluster.

mod case;
mod compare;
mod execute;
mod plans;
mod result;

use std::path::PathBuf;

use self::case::{Case, KIND};
use super::diagnostic::Report;
use super::failure::Failure;
use super::input;
use super::print;
use super::site::{SiteArgs, cluster_name};
use super::terminal::escaped;
use crate::api;
use crate::base::fault::Problem;
use crate::manifest::Document;

/// The arguments of `claimform test`.
#[derive(clap::Args)]
#[allow(clippy::doc_markdown, reason = "clap prints these comments as help")]
pub struct Args {
    /// Directories or files of CompositionTests, with their Compositions and packages
    #[arg(value_name = "DIR", required = true)]
    files: Vec<PathBuf>,
    /// Run only the tests whose name holds this text
    #[arg(
        long,
        value_name = "TEXT",
        default_value = "",
        hide_default_value = true
    )]
    run: String,
    /// The controller's --cluster-name, which goes into every name
    #[arg(long, value_name = "NAME", default_value = "local", value_parser = cluster_name)]
    cluster_name: String,
    #[command(flatten)]
    site: SiteArgs,
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Failure> {
    let mut report = Report::default();
    let site = args.site.gather(args.cluster_name, &mut report);
    let documents = report.load(&args.files);

    let mut shared: Vec<_> = documents
        .iter()
        .filter(|document| is_shared(document))
        .cloned()
        .collect();
    input::gather(&shared, &site, execute::NAMESPACE, &mut report);
    let tests = documents.iter().filter(|document| is_test(document));
    let mut cases: Vec<_> = tests
        .filter_map(|test| report.keep(test, Case::read(test)))
        .collect();
    report.finish()?;

    cases.retain(|case| case.name.contains(&args.run));
    if cases.is_empty() {
        return Err(no_test(&args.run).into());
    }
    shared.retain(|document| document.value["kind"] != KIND);
    let mut failed = 0;
    for case in &cases {
        let lines = execute::run(case, &shared, &site);
        let verdict = if lines.is_empty() {
            console::style("ok  ").green()
        } else {
            failed += 1;
            console::style("FAIL").red()
        };
        print::to_stdout(&format!("{verdict}  {}\n", escaped(case.name)))?;
        for line in lines {
            print::to_stdout(&format!("  {}\n", escaped(&line)))?;
        }
    }
    let count = cases.len();
    let plural = if count == 1 { "" } else { "s" };
    let passed = count - failed;
    print::to_stdout(&format!(
        "{count} test{plural}: {passed} passed, {failed} failed\n"
    ))?;
    match failed {
        0 => Ok(()),
        _ => Err(Failure(Vec::new())),
    }
}

/// Returns whether a document is meant as one of claimform's tests. Other tools have a kind of the
/// same name. A misspelt group counts, so that it is refused and not skipped.
fn is_test(document: &Document) -> bool {
    let api_version = document.value["apiVersion"].as_str().unwrap_or_default();
    document.value["kind"] == KIND
        && (api_version.contains("claimform") || !api_version.contains('/'))
}

/// Returns whether every test sees this document. A test lists anything else that it needs in
/// `objects`. All of claimform's group counts, so that a test with a misspelt kind is refused and
/// not skipped.
fn is_shared(document: &Document) -> bool {
    let api_version = document.value["apiVersion"].as_str().unwrap_or_default();
    api_version.split('/').next() == Some(api::GROUP)
        || document.value["kind"] == "CustomResourceDefinition"
}

fn no_test(filter: &str) -> Problem {
    match filter {
        "" => Problem::new(
            format!("there is no {KIND} here"),
            "write one beside the Composition, or name its directory too",
        ),
        _ => Problem::new(format!("no test's name holds `{filter}`"), "correct --run"),
    }
}
