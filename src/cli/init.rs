//! `claimform init`: writes a first Composition, claim and test, from a module or a Crossplane XRD.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use kube::CustomResourceExt;

use super::diagnostic::{Diagnostic, Report};
use super::failure::Failure;
use super::input::{admit, deserialize, of_kind};
use super::print;
use super::terminal::escaped;
use crate::api::{self, ClaimApi, JsonMap, ModulePackage};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::manifest::Document;
use crate::scaffold::{self, Interface, Naming, PACKAGE_FILE, Project, Xrd};
use crate::schema::ClaimSchema;

/// The arguments of `claimform init`.
#[derive(clap::Args)]
#[allow(clippy::doc_markdown, reason = "clap prints these comments as help")]
#[command(group = clap::ArgGroup::new("from").required(true).multiple(true))]
pub struct Args {
    /// A ModulePackage, as `package push` prints it; `-` is standard input
    #[arg(long, value_name = "FILE", group = "from")]
    from_package: Option<PathBuf>,
    /// A Crossplane CompositeResourceDefinition, whose claim API is kept
    #[arg(long, value_name = "FILE", group = "from")]
    from_xrd: Option<PathBuf>,
    /// The module's directory in the package [default: the root, or the only one]
    #[arg(long, value_name = "DIR", requires = "from_package")]
    module: Option<String>,
    /// The variables that a claim may set, separated by commas [default: all]
    #[arg(
        long,
        value_name = "VARIABLES",
        value_delimiter = ',',
        conflicts_with = "from_xrd"
    )]
    only: Option<Vec<String>>,
    /// The claim's kind [default: the XRD's, or after the module]
    #[arg(long, value_parser = kind)]
    kind: Option<String>,
    /// The claim's API group [default: the XRD's, or platform.example.com]
    #[arg(long, value_parser = group)]
    group: Option<String>,
    /// Where to write the files
    #[arg(long, value_name = "DIR", default_value = ".")]
    dir: PathBuf,
}

fn kind(kind: &str) -> Result<String, Problem> {
    check_names("example.com", kind).map(|()| kind.to_owned())
}

fn group(group: &str) -> Result<String, Problem> {
    check_names(group, "Example").map(|()| group.to_owned())
}

/// Checks a group and a kind by the rules that a Composition's own must meet.
fn check_names(group: &str, kind: &str) -> Result<(), Problem> {
    let api = ClaimApi {
        api_version: format!("{group}/v1alpha1"),
        kind: kind.to_owned(),
        schema: Some(JsonMap::new()),
        ..ClaimApi::default()
    };
    let first = ClaimSchema::compile(&api)
        .err()
        .into_iter()
        .flatten()
        .next();
    first.map_or(Ok(()), |fault| Err(fault.problem))
}

/// Runs the command.
pub fn run(args: &Args) -> Result<(), Failure> {
    let project = draft(args)?;
    let paths = write_new(&args.dir, &project.files)?;
    for note in &project.notes {
        print::to_stderr("note", &escaped(note));
    }
    let line = |path: &PathBuf| format!("wrote {}\n", escaped(&path.to_string_lossy()));
    let directory = args.dir.to_string_lossy();
    let directory = shlex::try_quote(&directory).unwrap_or_default();
    print::to_stdout(&format!(
        "{}next: edit the {} API in composition.yaml, and run `claimform test {}`\n",
        paths.iter().map(line).collect::<String>(),
        project.kind,
        escaped(&directory)
    ))
}

fn draft(args: &Args) -> Result<Project, Failure> {
    let naming = Naming {
        kind: args.kind.clone(),
        group: args.group.clone(),
    };
    let from_xrd = |path: &Path, interface| {
        let document = only_document(path, Xrd::GROUP, Xrd::KIND)?;
        let project = deserialize(document.value.clone(), "")
            .and_then(Xrd::at_referenceable_version)
            .and_then(|xrd| scaffold::from_xrd(&xrd, interface, &naming));
        or_fail(&document, project)
    };
    let Some(path) = &args.from_package else {
        return from_xrd(&args.from_xrd.clone().unwrap_or_default(), None);
    };
    let document = only_document(path, api::GROUP, "ModulePackage")?;
    let package = or_fail(&document, admit(&ModulePackage::crd(), &document))?;
    let mut interface = or_fail(&document, Interface::of(&package, args.module.as_deref()))?;
    if let Some(names) = &args.only {
        let names = names.iter().map(|name| name.trim().to_owned());
        let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
        let message = |problem: &Problem| escaped(&format!("--only: {problem}"));
        let opened = interface.open_only(&names);
        opened.map_err(|problems| Failure(problems.iter().map(message).collect()))?;
    }
    let mut project = match &args.from_xrd {
        Some(path) => from_xrd(path, Some(&interface))?,
        None => or_fail(&document, scaffold::from_module(&interface, &naming))?,
    };
    // `check` and `test` look for the package beside the Composition.
    if !is_manifest_in(path, &args.dir) {
        project
            .files
            .push((PACKAGE_FILE, serde_saphyr::to_string(&document.value)?));
    }
    Ok(project)
}

/// Returns the result's value, or fails with its faults as errors in the document.
fn or_fail<T>(document: &Document, result: Result<T, Vec<Fault>>) -> Result<T, Failure> {
    let message = |fault: &Fault| Diagnostic::error(document, fault).for_stderr();
    result.map_err(|faults| Failure(faults.iter().map(message).collect()))
}

/// Returns the one document of this kind that the file must hold.
fn only_document(path: &Path, group: &str, kind: &str) -> Result<Document, Failure> {
    let mut report = Report::default();
    let documents = report.load(&[path.to_owned()]);
    report.finish()?;
    let mut found = of_kind(&documents, group, kind);
    match (found.next(), found.next()) {
        (Some(only), None) => Ok(only.clone()),
        (_, Some(second)) => {
            let problem = Problem::new(format!("this is a second {kind}"), "give a file with one");
            or_fail(second, Err(vec![problem.at(&FieldPath::default())]))
        }
        (None, None) => {
            let cause = format!("{}: it holds no {kind} of {group}", path.display());
            Err(Problem::new(cause, "give a file with one").into())
        }
    }
}

/// Returns whether a search of `directory` for manifests would find `file`.
fn is_manifest_in(file: &Path, directory: &Path) -> bool {
    let same = |other: &PathBuf| fs::canonicalize(other).ok() == fs::canonicalize(file).ok();
    let beside = file.file_name().map(|name| directory.join(name));
    let is_found = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with('.')
            && [".yaml", ".yml", ".json"]
                .iter()
                .any(|end| name.ends_with(end))
    };
    beside.is_some_and(|beside| beside.is_file() && is_found(&beside) && same(&beside))
}

/// Writes every file or none, and returns their paths. It never overwrites a file.
fn write_new(directory: &Path, files: &[(&str, String)]) -> Result<Vec<PathBuf>, Failure> {
    let problem = |path: &Path, error: io::Error| {
        let cause = match error.kind() {
            io::ErrorKind::AlreadyExists => "it exists already, so nothing is written".to_owned(),
            _ => format!("cannot write it ({error})"),
        };
        let cause = format!("{}: {cause}", path.display());
        Problem::new(cause, "choose another directory with --dir")
    };
    fs::create_dir_all(directory).map_err(|error| problem(directory, error))?;
    let mut created = Vec::new();
    for (name, text) in files {
        let path = directory.join(name);
        let written = File::create_new(&path).and_then(|mut file| {
            created.push(path.strip_prefix(".").unwrap_or(&path).to_owned());
            file.write_all(text.as_bytes())
        });
        if let Err(error) = written {
            for path in &created {
                // A failure to clean up is ignored, since the first failure is the one to report.
                let _ = fs::remove_file(path);
            }
            return Err(problem(&path, error).into());
        }
    }
    Ok(created)
}
