use std::fs::{self, File};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const EXAMPLE: &str = include_str!("../../examples/postgres/postgres.yaml");
pub const OUTPUTS: &str = include_str!("../../examples/postgres/outputs.yaml");

pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs in a directory that holds `postgres.yaml`, `outputs.yaml` and the `files`, which may
/// replace them. `postgres.yaml` is standard input as well.
pub fn render(arguments: &str, files: &[(&str, &str)]) -> Finished {
    let directory = TempDir::new().unwrap();
    for (name, text) in [("postgres.yaml", EXAMPLE), ("outputs.yaml", OUTPUTS)]
        .iter()
        .chain(files)
    {
        fs::write(directory.path().join(name), text).unwrap();
    }
    let output = Command::new(env!("CARGO_BIN_EXE_claimform"))
        .arg("render")
        .args(arguments.split_whitespace())
        .current_dir(&directory)
        .stdin(File::open(directory.path().join("postgres.yaml")).unwrap())
        .output()
        .unwrap();
    Finished {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[track_caller]
pub fn edited(from: &str, to: &str) -> String {
    assert_eq!(EXAMPLE.matches(from).count(), 1, "{from}");
    EXAMPLE.replace(from, to)
}

impl Finished {
    /// The items that `-o json` printed.
    #[track_caller]
    pub fn items(&self) -> Vec<Value> {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        let list: Value = serde_json::from_str(&self.stdout).unwrap();
        assert_eq!([&list["apiVersion"], &list["kind"]], ["v1", "List"]);
        list["items"].as_array().unwrap().clone()
    }

    /// It printed nothing but one error, which starts with the `place` and holds the `remedy`.
    #[track_caller]
    pub fn assert_refused(&self, place: &str, remedy: &str) {
        let errors = &self.stderr;
        assert_eq!((self.code, &*self.stdout), (Some(1), ""), "{errors}");
        assert!(
            errors.starts_with(&format!("error: {place}"))
                && errors.contains(remedy)
                && errors.matches("error: ").count() == 1,
            "expected {place}…{remedy}\nfound {errors}"
        );
    }
}
