use std::path::PathBuf;

use super::{Failure, print};
use crate::api::ModulePackage;
use crate::package::{self, Reference};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Push a directory of modules to a registry, and print its ModulePackage
    Push {
        /// A module, or a directory with modules under it
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// Where to push it: oci://HOST/REPO:TAG
        #[arg(value_parser = Reference::parse_tagged)]
        reference: Reference,
        #[command(flatten)]
        options: Options,
    },
    /// Pull an artifact, and print the ModulePackage for the modules in it
    Inspect {
        /// oci://HOST/REPO:TAG or oci://HOST/REPO@sha256:DIGEST
        #[arg(value_parser = Reference::parse)]
        reference: Reference,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(clap::Args)]
struct Options {
    /// The ModulePackage's name [default: the repository's last part, `-` and the tag]
    #[arg(long, value_parser = package::object_name)]
    name: Option<String>,
    /// Use plain HTTP, as for a loopback registry
    #[arg(long)]
    insecure: bool,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let (spec, reference, options) = match args.command {
        Command::Push {
            directory,
            reference,
            options,
        } => {
            let push = package::push(&directory, &reference, options.insecure);
            (runtime.block_on(push), reference, options)
        }
        Command::Inspect { reference, options } => {
            let inspect = package::inspect(&reference, options.insecure);
            (runtime.block_on(inspect), reference, options)
        }
    };
    // Dropping the runtime would wait for a name lookup that has already timed out.
    runtime.shutdown_background();
    let spec = spec.map_err(|errors| Failure(errors.iter().map(ToString::to_string).collect()))?;
    let name = options.name.unwrap_or_else(|| reference.default_name());
    print::yaml(&[ModulePackage::new(&name, spec)])
}
