//! `claimform schema`: prints a claim API as a CRD, a JSON Schema or a reference page.

mod api;
mod json_schema;
mod markdown;

use std::collections::BTreeSet;
use std::path::PathBuf;

use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;

use self::api::Api;
use super::diagnostic::Report;
use super::failure::Failure;
use super::input::{admit, of_kind};
use super::print;
use crate::api::{Composition, GROUP, labels};
use crate::base::fault::{FieldPath, Problem};
use crate::manifest::Document;
use crate::schema::ClaimSchema;

/// The arguments of `claimform schema`.
#[derive(clap::Args)]
pub struct Args {
    /// Files or directories of Compositions; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The format to print
    #[arg(short, long, value_name = "FORMAT", default_value = "crd")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
#[allow(clippy::doc_markdown, reason = "clap prints these comments as help")]
enum Format {
    /// The CustomResourceDefinition that the controller creates
    Crd,
    /// A JSON Schema of whole claims, for editors
    Jsonschema,
    /// A reference page
    Markdown,
}

/// Runs the command.
pub fn run(args: &Args) -> Result<(), Failure> {
    let mut report = Report::default();
    let documents = report.load(&args.files);
    let apis = gather(&documents, &mut report);
    report.finish()?;
    if apis.is_empty() {
        let remedy = "give one that has `claim.schema` or `claim.openAPIV3Schema`";
        return Err(Problem::new("no Composition here has a schema", remedy).into());
    }
    match args.output {
        Format::Crd => print::yaml(&apis.iter().map(|api| &api.crd).collect::<Vec<_>>()),
        Format::Jsonschema => print::to_stdout(&format!("{:#}\n", json_schema::of_all(&apis))),
        Format::Markdown => print::to_stdout(
            &apis
                .iter()
                .map(markdown::page)
                .collect::<Vec<_>>()
                .join("\n"),
        ),
    }
}

/// Returns the API of each Composition that has a schema. It compiles only `spec.claim`, so it
/// needs no package.
fn gather(documents: &[Document], report: &mut Report) -> Vec<Api> {
    let our_crd = Composition::crd();
    let mut kinds = BTreeSet::new();
    let api = |document: &Document| {
        let composition: Composition = report.keep(document, admit(&our_crd, document))?;
        let claim = &composition.spec.claim;
        if claim.schema.is_none() && claim.open_api_v3_schema.is_none() {
            return None;
        }
        let schema = report.keep(document, ClaimSchema::compile(claim))?;
        for warning in schema.warnings() {
            report.warn(document, warning);
        }
        if !kinds.insert((claim.group().to_owned(), claim.kind.clone())) {
            let cause = "another Composition has a schema for this kind";
            let problem = Problem::new(cause, "keep the schema in only one");
            report.refuse(document, &[problem.at(&FieldPath::dotted("spec.claim"))]);
        }
        let mut crd = schema.crd(None);
        crd.labels_mut()
            .insert(labels::COMPOSITION.to_owned(), composition.name_any());
        Some(Api {
            crd: json!(crd),
            spec: schema.documented_spec(),
            composition: composition.spec,
        })
    };
    of_kind(documents, GROUP, "Composition")
        .filter_map(api)
        .collect()
}
