//! Checks the paths in a stage's `files`, which the runner writes beside the module.

use crate::base::fault::Problem;

const MAX_PATH_BYTES: usize = 255;

/// The endings of files that Terraform loads as code, variables, state or configuration.
/// `templatefile` evaluates a `.tftpl` file, and tofu-controller evaluates a `.tf.tpl` file.
#[rustfmt::skip]
const LOADED_SUFFIXES: &[&str] = &[
    ".tf", ".tofu", ".tfvars", ".tftpl", ".tf.tpl", ".tfrc", ".tofurc", ".terraformrc",
    ".tfbackend", ".tfstate", ".tfstate.backup", ".tftest.hcl", ".tofutest.hcl", ".tfmock.hcl",
    ".tftest", ".tofutest",
];
/// The beginnings of names that Terraform, tofu-controller or claimform reserves.
const RESERVED_PREFIXES: &[&str] = &[
    ".terraform",
    "terraform.",
    "tfplan",
    "tfdrift",
    ".claimform",
];

/// Fails if tofu-controller cannot write a file at `path`, or if Terraform would load that file. A
/// loaded file could run code that is not part of the checked package.
pub fn check_file_path(path: &str) -> Result<(), Problem> {
    if !is_mappable(path) {
        return Err(Problem::new(
            "it is not a path that tofu-controller can write beside the module",
            "use letters, digits and `_`, parted by single `-`, `.` or `/`, such as \
             `conf/app.yaml`",
        ));
    }
    // Some file systems ignore case.
    let path = path.to_ascii_lowercase();
    let is_loaded = path.split('/').any(|part| {
        let native = part.strip_suffix(".json").unwrap_or(part);
        LOADED_SUFFIXES.iter().any(|end| native.ends_with(end))
            || RESERVED_PREFIXES
                .iter()
                .any(|start| part.starts_with(start))
    });
    if is_loaded {
        return Err(Problem::new(
            "Terraform would load this file as code, variables, state or configuration, and it \
             has not been vetted",
            "put code in the package and values in `vars`, or choose another name",
        ));
    }
    Ok(())
}

/// Returns whether `fileMappings` accepts the path. The pattern in the `Terraform` CRD requires a
/// letter, digit, `_` or `/` after every other character.
fn is_mappable(path: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    path.len() <= MAX_PATH_BYTES
        && path.split('/').all(|part| {
            let visible = part.strip_prefix('.').unwrap_or(part);
            visible.split(['.', '-']).all(is_word)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(path: &str) -> String {
        check_file_path(path)
            .err()
            .map(|it| it.cause)
            .unwrap_or_default()
    }

    #[test]
    fn data_files_may_be_written() {
        for path in ["values.yaml", "conf/my-app.json", ".env", "a/.b/c_d", "tf"] {
            assert_eq!(cause(path), "", "{path}");
        }
    }

    #[test]
    fn a_path_cannot_leave_the_module_directory() {
        for path in [
            "", "/a", "../a", "a/../b", "./a", "a/", "a//b", "a b", "a--b", "a\\b", "é",
        ] {
            assert!(cause(path).contains("not a path"), "{path}");
        }
    }

    #[test]
    fn a_file_that_terraform_loads_is_refused() {
        for path in [
            "x.tf",
            "X.TF",
            "child/x.tf.json",
            "x.tofu",
            "x.tofu.json",
            "a.auto.tfvars",
            "zz.auto.tfvars.json",
            "main.tf.tpl",
            "user_data.tftpl",
            "cli.tfrc",
            crate::api::BUNDLED_CLI_CONFIG,
            ".claimform/providers/a/b/c/1.0.0/linux_amd64/program",
            "child/.Claimform/modules/a/script.sh",
            "a.tftest.json",
            "tests/a.tofutest.json",
            ".terraform.lock.hcl",
            ".terraform/modules/modules.json",
            "terraform.d/plugins/x",
            "terraform.tfstate",
            "tfplan",
        ] {
            assert!(cause(path).contains("would load"), "{path}");
        }
    }
}
