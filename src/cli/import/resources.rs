//! `claimform import`: names existing resources for a stage to import.

use std::collections::BTreeSet;

use super::crossplane::external_name;
use super::request::{Target, TargetArgs};
use crate::api::{ClaimImportSpec, ImportedResource, is_resource_address};
use crate::base::fault::Problem;
use crate::cli::failure::Failure;
use crate::cli::print;
use crate::cli::runtime::block_on;
use crate::cli::terminal::visible;

/// The arguments of `claimform import`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// A resource of the stage's module, and the id by which its provider imports it
    #[arg(value_name = "ADDRESS=ID", value_parser = pair, required_unless_present = "from_crossplane")]
    resources: Vec<ImportedResource>,
    /// The same, with the external name of one of Crossplane's managed resources as the id
    #[arg(long, value_name = "ADDRESS=KIND.GROUP/NAME", value_parser = pair)]
    from_crossplane: Vec<ImportedResource>,
}

/// Splits at the first `=` that follows a whole address. Both a key and an id may hold that sign.
fn pair(text: &str) -> Result<ImportedResource, &'static str> {
    let mut splits = text.match_indices('=').map(|(at, _)| text.split_at(at));
    let (address, id) = splits
        .find(|(address, id)| is_resource_address(address) && id.len() > 1)
        .ok_or(
            "write the address of one managed resource, `=` and its id, as in \
             'aws_s3_bucket.this[0]=my-bucket', with the quotes",
        )?;
    Ok(ImportedResource {
        address: address.to_owned(),
        id: id.chars().skip(1).collect(),
    })
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Failure> {
    block_on(async {
        let (target, mut resources) = (Target::of(args.target).await?, args.resources);
        for mut resource in args.from_crossplane {
            resource.id = external_name(&target.cluster, &resource.id).await?;
            resources.push(resource);
        }
        let mut seen = BTreeSet::new();
        if let Some(twice) = resources.iter().find(|it| !seen.insert(&it.address)) {
            let cause = format!("{} is given twice", twice.address);
            return Err(Problem::new(cause, "give each address one id").into());
        }
        let line = |it: &ImportedResource| visible(&format!("{} <- {}", it.address, it.id));
        let lines: Vec<_> = resources.iter().map(line).collect();
        let spec = ClaimImportSpec {
            resources,
            ..ClaimImportSpec::default()
        };
        let import = target.create(spec, false).await?;
        let (place, lines) = (target.place(), lines.join("\n  "));
        print::to_stdout(&format!(
            "{place} imports:\n  {lines}\n{}",
            target.next_steps(&import)
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::pair;

    #[test]
    fn an_equals_sign_may_be_in_the_key_and_in_the_id() {
        let found = pair(r#"t.n["a=b"]=c=d"#).unwrap();
        assert_eq!(
            (found.address.as_str(), found.id.as_str()),
            (r#"t.n["a=b"]"#, "c=d")
        );
        for text in ["t.n", "t.n=", "=id", "data.t.n=id", "module.m=id"] {
            assert!(pair(text).is_err(), "{text}");
        }
    }
}
