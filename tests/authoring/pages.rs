//! Follows each page as its reader would.
//!
//! A block with `title="PATH"` is a file to save. A `console` block is commands to run, each with
//! what it prints, in which `…` stands for any text.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use regex::Regex;

use crate::support::{CLAIMFORM, User};
use crate::user::{Crane, stdout_of};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Gives the number of commands that it ran.
fn follow(page: &str, user: &User) -> usize {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap();
    let registry = Crane::start();
    let programs = User::new();
    symlink(CLAIMFORM, programs.path("claimform")).unwrap();
    symlink(user.tool("helm", &[]).get_program(), programs.path("helm")).unwrap();
    let mut commands = 0;
    for block in text.split("\n```").skip(1).step_by(2) {
        let (kind, body) = block.split_once('\n').unwrap();
        if let Some(path) = kind.split('"').nth(1) {
            user.write(path, format!("{body}\n"));
        } else if kind == "console" {
            for exchange in format!("\n{body}").split("\n$ ").skip(1) {
                let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
                let script = format!("exec 2>&1; set -o pipefail; {command}");
                let output = (user.tool("/bin/bash", &["-c", &script]))
                    .env(
                        "PATH",
                        format!("{}:/usr/bin:/bin", programs.path("").display()),
                    )
                    .env("REGISTRY", &registry.host)
                    .output()
                    .unwrap();
                let printed = String::from_utf8(output.stdout).unwrap();
                assert!(
                    is_shown(printed.trim_end(), shown),
                    "$ {command}\n{printed}"
                );
                let should_fail = shown.contains("error: ") || shown.contains("FAIL");
                assert_eq!(
                    output.status.code(),
                    Some(should_fail.into()),
                    "$ {command}"
                );
                commands += 1;
            }
        }
    }
    commands
}

fn is_shown(printed: &str, shown: &str) -> bool {
    let parts: Vec<_> = shown.split('…').map(regex::escape).collect();
    let pattern = format!("(?s)^{}$", parts.join(".*"));
    Regex::new(&pattern).unwrap().is_match(printed)
}

fn in_a_checkout() -> User {
    let user = User::new();
    for directory in ["examples", "compositions"] {
        stdout_of(&mut user.tool("/bin/cp", &["-R", &format!("{ROOT}/{directory}"), "."]));
    }
    user
}

#[test]
fn the_tutorial() {
    assert_eq!(follow("docs/tutorial.md", &User::new()), 9);
}

#[test]
fn testing() {
    assert_eq!(follow("docs/testing.md", &in_a_checkout()), 1);
}

#[test]
fn helm() {
    assert_eq!(follow("docs/helm.md", &in_a_checkout()), 5);
}

#[test]
fn migrating() {
    assert_eq!(follow("docs/migrating.md", &in_a_checkout()), 4);
}

#[test]
fn providers() {
    assert_eq!(follow("docs/providers.md", &User::new()), 3);
}
