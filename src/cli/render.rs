//! `claimform render`: prints what the controller would create, with no cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::diagnostic::Report;
use super::failure::Failure;
use super::input::{self, Claim, Counts, Input};
use super::outputs::GivenOutputs;
use super::site::{LoadedSite, SiteArgs, cluster_name, namespace};
use super::terminal::escaped;
use super::{parallel, print};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::engine::{DesiredStage, source_manifest};
use crate::render::{Outcome, Rendering, shared_state};

/// The number of claims that are rendered together. It limits the memory in use.
const CLAIMS_AT_ONCE: usize = 32;

/// The arguments of `claimform render`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// The format to print; JSON is one List
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

/// What `render` and `check` read.
#[derive(clap::Args)]
pub struct Sources {
    /// Files or directories of packages, Compositions, claims, CRDs, Namespaces and objects to
    /// read; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// YAML that maps a stage's NAME, or NAME/KEY, to its outputs
    #[arg(long, value_name = "FILE")]
    outputs: Option<PathBuf>,
    /// The namespace of claims that name none
    #[arg(short, long, value_name = "NAME", default_value = "default", value_parser = namespace)]
    namespace: String,
    /// The controller's --cluster-name, which goes into every name
    #[arg(long, value_name = "NAME", default_value = "local", value_parser = cluster_name)]
    cluster_name: String,
    #[command(flatten)]
    site: SiteArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

/// Something that the controller would create. Its manifests are built only when it is printed.
pub enum Created {
    Source(Value),
    DesiredStage(Box<DesiredStage>),
    Connection(Box<Secret>),
}

/// What has been rendered so far. It is used to find two claims that would share a state or a
/// Secret.
#[derive(Default)]
pub struct RenderSummary {
    pub counts: Counts,
    /// The sources that are printed already, by namespace and name.
    sources: BTreeSet<(String, String)>,
    /// The claim that uses each state.
    states: BTreeMap<String, String>,
    /// The claim that writes each connection Secret, by namespace and name.
    secrets: BTreeMap<(Option<String>, String), String>,
    /// Each `NAME/KEY` that a claim has.
    keyed_stages: BTreeSet<String>,
    notes: Vec<String>,
}

impl Sources {
    /// Returns the names of the files, for a message about all of them.
    pub fn file_names(&self) -> String {
        let names: Vec<_> = self
            .files
            .iter()
            .map(|file| file.display().to_string())
            .collect();
        names.join(", ")
    }

    /// Renders every claim that can be rendered, passes each claim's objects to `keep`, and reports
    /// every fault.
    pub fn render(self, report: &mut Report, mut keep: impl FnMut(Vec<Created>)) -> RenderSummary {
        self.load(report, |input, loaded, outputs, report| {
            render_all(input, loaded, outputs, report, &mut keep)
        })
    }

    /// Reads and checks the files, and calls `then` with what they hold.
    pub fn load<T>(
        self,
        report: &mut Report,
        then: impl FnOnce(&Input, &LoadedSite, &GivenOutputs, &mut Report) -> T,
    ) -> T {
        self.site
            .refuse_shared_stdin(&self.files, self.outputs.as_ref());
        let loaded = self.site.gather(self.cluster_name, report);
        let documents = report.load(&self.files);
        let input = input::gather(&documents, &loaded, &self.namespace, report);
        let outputs = self
            .outputs
            .as_deref()
            .map(|path| GivenOutputs::load(path, &input.claims, report))
            .unwrap_or_default();

        then(&input, &loaded, &outputs, report)
    }
}

fn render_all(
    input: &Input,
    loaded: &LoadedSite,
    outputs: &GivenOutputs,
    report: &mut Report,
    mut keep: impl FnMut(Vec<Created>),
) -> RenderSummary {
    let mut summary = RenderSummary {
        counts: input.counts,
        ..RenderSummary::default()
    };
    for claims in input.claims.chunks(CLAIMS_AT_ONCE) {
        let renderings = parallel::map(claims, |claim| {
            input.render(claim, &loaded.site, &outputs.by_stage)
        });
        for (claim, rendering) in claims.iter().zip(renderings) {
            keep(summary.add(claim, rendering, loaded, report));
        }
    }
    outputs.warn_of_unused_keys(&summary.keyed_stages, report);
    summary
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Failure> {
    let mut report = Report::default();
    let mut created = Vec::new();
    let mut summary = args
        .sources
        .render(&mut report, |more| created.extend(more));
    report.finish()?;
    if summary.counts.claims == 0 {
        summary.notes.push(
            "there is nothing to render; give a claim along with its Composition and packages"
                .into(),
        );
    }
    for note in &summary.notes {
        print::to_stderr("note", &escaped(note));
    }
    match args.output {
        Format::Yaml => print::yaml_of(&created, Created::manifests),
        Format::Json => {
            let mut list = json!({"apiVersion": "v1", "kind": "List"});
            list["items"] = created.into_iter().flat_map(|it| it.manifests()).collect();
            print::json(&list)
        }
    }
}

impl RenderSummary {
    /// Records a claim's rendering, reports its faults and warnings, and returns its objects.
    fn add(
        &mut self,
        claim: &Claim,
        rendering: Rendering,
        site: &LoadedSite,
        report: &mut Report,
    ) -> Vec<Created> {
        let name = format!("{} {}", claim.key.kind, claim.key.path());
        let (mut created, mut faults, mut dropped) = (Vec::new(), rendering.faults, Vec::new());
        for rendered in rendering.stages {
            if rendered.key().is_some() {
                self.keyed_stages.insert(rendered.name.clone());
            }
            dropped.extend(rendered.dropped_attributes);
            match rendered.outcome {
                Outcome::Rendered(desired) => {
                    if desired.engine.uses_sources()
                        && self
                            .sources
                            .insert((desired.namespace.clone(), desired.source.clone()))
                    {
                        let source = source_manifest(&rendered.code.package, &desired.namespace);
                        created.push(Created::Source(source));
                    }

                    if let Some(key) = desired.state_key()
                        && let Some(other) = self
                            .states
                            .insert(key, name.clone())
                            .filter(|other| *other != name)
                    {
                        faults.push(shared_state(&other).at(&rendered.stage.path));
                    }
                    created.push(Created::DesiredStage(desired));
                }
                Outcome::Waiting(stages) => {
                    self.notes.push(left_out(
                        &name,
                        &format!("the stage {}", rendered.name),
                        &stages,
                    ));
                }
                Outcome::Skipped | Outcome::Faulty => {}
            }
        }
        match rendering.connection {
            Some(Ok(secret)) => {
                let key = (secret.namespace(), secret.name_any());
                if let Some(other) = self.secrets.insert(key, name.clone()) {
                    let problem = Problem::new(
                        format!("{other} also writes the Secret `{}`", secret.name_any()),
                        "put `{{ claim.metadata.name }}` in the name",
                    );
                    faults.push(problem.at(&FieldPath::dotted("spec.connectionSecret.name")));
                }
                created.push(Created::Connection(Box::new(secret)));
            }
            Some(Err(stages)) => self
                .notes
                .push(left_out(&name, "the connection Secret", &stages)),
            None => {}
        }
        let diagnose = |fault: &Fault| site.diagnose(claim.served_by.document, fault);
        let dropped = dropped
            .into_iter()
            .filter(|fault| !report.has_warned_of(&fault.problem));
        let warnings = rendering
            .missing
            .iter()
            .map(|missing| missing.fault.clone())
            .chain(dropped);
        let found: Vec<_> = faults
            .iter()
            .map(diagnose)
            .chain(warnings.map(|warning| diagnose(&warning).into_warning()))
            .collect();
        for diagnostic in found {
            report.add(diagnostic.while_rendering(input::describe(&claim.key, claim.document)));
        }
        created
    }
}

impl Created {
    fn manifests(&self) -> Vec<Value> {
        match self {
            Self::Source(source) => vec![source.clone()],
            Self::DesiredStage(stage) => stage.initial_manifests(),
            Self::Connection(secret) => vec![json!(secret)],
        }
    }
}

/// Returns the note for an object that cannot be rendered without more input.
fn left_out(claim: &str, what: &str, awaited: &BTreeSet<String>) -> String {
    let (reads, stages): (Vec<_>, Vec<_>) = awaited
        .iter()
        .map(String::as_str)
        .partition(|name| name.starts_with("reads."));
    let needs = [
        (stages, "the outputs of ", "give them with --outputs"),
        (reads, "", "give what it reads among the files"),
    ];
    let needs = needs.iter().filter(|(names, ..)| !names.is_empty());
    let needs: Vec<_> = needs
        .map(|(names, what, remedy)| format!("it needs {what}{}; {remedy}", names.join(", ")))
        .collect();
    format!("{claim}: {what} is left out, as {}", needs.join("; and "))
}
