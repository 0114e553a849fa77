//! The flags that the controller and the offline commands share.

use std::path::PathBuf;

use serde_json::Value;

use super::diagnostic::{Diagnostic, Report};
use super::failure::Failure;
use crate::api::{Engine, JsonMap};
use crate::base::fault::{Fault, FieldPath, Problem, Segment};
use crate::blueprint::{DEFAULTS_ROOT, Site};
use crate::engine::SETTINGS_HINT;
use crate::manifest::{self, Document};
use crate::schema::is_dns_label;

/// The runner namespace of a controller that is given no other.
pub const DEFAULT_RUNNER_NAMESPACE: &str = "claimform-runners";

/// The flags that describe an installation.
#[derive(clap::Args)]
pub struct SiteArgs {
    /// Where Terraform objects, state and credentials live, unless a Composition says otherwise
    #[arg(long, value_name = "NAME", default_value = DEFAULT_RUNNER_NAMESPACE, value_parser = namespace)]
    runner_namespace: String,
    /// The engines that are turned on; the first is for Compositions that name none [default: tofu-controller, and offline also terraform-operator]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = engine)]
    pub engines: Vec<Engine>,
    /// YAML of Terraform.spec fields that lie under every Composition's; strings are templates
    #[arg(long, value_name = "FILE")]
    terraform_defaults: Option<PathBuf>,
}

/// The settings of an installation, with the file that its Terraform defaults came from.
pub struct LoadedSite {
    pub site: Site,
    defaults: Option<Document>,
}

impl LoadedSite {
    /// Returns an error for a Composition's fault. It points into the file that holds the field,
    /// which may be the file of defaults.
    pub fn diagnose(&self, composition: &Document, fault: &Fault) -> Diagnostic {
        match (&self.defaults, fault.path.segments()) {
            (Some(defaults), [Segment::Key(root), rest @ ..]) if root == DEFAULTS_ROOT => {
                let under = composition.place_of(&FieldPath::default());
                Diagnostic::error(defaults, &fault.problem.clone().at(&rest.into()))
                    .with_note(format!("under the Composition at {under}"))
            }
            _ => Diagnostic::error(composition, fault),
        }
    }
}

impl SiteArgs {
    /// Exits with a usage error if more than one argument is `-`. The second reader would otherwise
    /// find standard input empty, and not say so.
    pub fn refuse_shared_stdin(&self, files: &[PathBuf], outputs: Option<&PathBuf>) {
        let is_stdin = |path: &&PathBuf| path.as_os_str() == "-";
        let manifests = files.iter().find(is_stdin);
        let readers = [manifests, outputs, self.terraform_defaults.as_ref()];
        if readers.into_iter().flatten().filter(is_stdin).count() > 1 {
            let message = "only one of FILE, --outputs and --terraform-defaults can be `-`; \
                           name a file for the others\n";
            clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit();
        }
    }

    /// Reads the settings, and fails if the defaults have a fault.
    pub fn load(self, cluster_name: String) -> Result<Site, Failure> {
        let mut report = Report::default();
        let loaded = self.gather(cluster_name, &mut report);
        report.finish()?;
        Ok(loaded.site)
    }

    /// Reads the settings. Defaults with a fault are reported and left out, so that the other files
    /// can still be checked.
    pub fn gather(self, cluster_name: String, report: &mut Report) -> LoadedSite {
        let mut site = Site {
            cluster_name,
            engines: if self.engines.is_empty() {
                Engine::ALL.into()
            } else {
                self.engines
            },
            runner_namespace: self.runner_namespace,
            terraform_defaults: JsonMap::new(),
        };
        let defaults = self.terraform_defaults.as_deref().and_then(|path| {
            let document = manifest::load_one(path).map_err(|error| report.add(error.into()));
            let document = document.ok()?;
            site.terraform_defaults = report.keep(&document, as_map(&document, SETTINGS_HINT))?;
            let faults = site.faults();
            if !faults.is_empty() {
                report.refuse(&document, &faults);
                site.terraform_defaults.clear();
            }
            Some(document)
        });
        LoadedSite { site, defaults }
    }
}

/// Returns the map that a file holds. An empty file counts as an empty map.
pub fn as_map(document: &Document, remedy: &str) -> Result<JsonMap, Vec<Fault>> {
    match &document.value {
        Value::Object(map) => Ok(map.clone()),
        Value::Null => Ok(JsonMap::new()),
        _ => Err(vec![
            Problem::new("the file does not hold a map", remedy).at(&FieldPath::default()),
        ]),
    }
}

/// Parses the name of an engine.
pub fn engine(name: &str) -> Result<Engine, String> {
    let names: Vec<_> = Engine::ALL.iter().map(Engine::to_string).collect();
    name.parse()
        .map_err(|_| format!("use {}", names.join(" or ")))
}

/// Parses a flag that names a namespace.
pub fn namespace(name: &str) -> Result<String, &'static str> {
    if is_dns_label(name) {
        Ok(name.to_owned())
    } else {
        Err("use up to 63 lower-case letters, digits and `-`")
    }
}

/// Parses `--cluster-name`. It refuses spaces and line ends, because a stray one would be hashed
/// into the name of every state, and could never be removed.
pub fn cluster_name(name: &str) -> Result<String, &'static str> {
    if (1..=253).contains(&name.len()) && name.chars().all(|c| c.is_ascii_graphic()) {
        Ok(name.to_owned())
    } else {
        Err("use 1 to 253 printable ASCII characters, with no spaces")
    }
}
