//! Holds the source code to the layout that `docs/architecture.md` describes.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod imports;
mod words;

use std::collections::BTreeSet;

use imports::{Imports, ModulePath};

/// The top-level modules. Each may import only those before it.
const ORDER: &[&str] = &[
    "hcl",
    "base",
    "api",
    "objects",
    "plan",
    "engine",
    "wrapper",
    "expr",
    "manifest",
    "package",
    "task",
    "schema",
    "scaffold",
    "blueprint",
    "render",
    "catalog",
    "lifecycle",
    "rollout",
    "diff",
    "controller",
    "cli",
];

#[test]
fn a_module_imports_only_those_before_it() {
    let position = |module: &ModulePath| {
        let position = ORDER.iter().position(|name| *name == module[0]);
        position.unwrap_or_else(|| panic!("add {} to ORDER", module[0]))
    };
    let wrong: Vec<_> = (Imports::read().edges())
        .filter(|(from, to)| position(from) < position(to))
        .map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")))
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let edges: BTreeSet<_> = (Imports::read().edges())
        .map(|(from, to)| (from.join("::"), to.join("::")))
        .collect();
    assert!(edges.len() > 500, "only {} imports were found", edges.len());
    assert_no_circle(&edges);
}

/// A folder counts as one item among its siblings, so two folders cannot import each other even
/// through different files.
#[test]
fn no_folders_import_each_other_in_a_circle() {
    let siblings = |(from, to): (&ModulePath, &ModulePath)| {
        let depth = from.iter().zip(to).position(|(a, b)| a != b)?;
        Some((from[..=depth].join("::"), to[..=depth].join("::")))
    };
    assert_no_circle(&Imports::read().edges().filter_map(siblings).collect());
}

/// Fails with every import that is part of a circle.
fn assert_no_circle(edges: &BTreeSet<(String, String)>) {
    let reaches = |start: &str, goal: &str| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(module) = next.pop() {
            if seen.insert(module) {
                let imported = edges.iter().filter(|(from, _)| from == module);
                next.extend(imported.map(|(_, to)| to.as_str()));
            }
        }
        seen.contains(goal)
    };
    let in_circles: Vec<_> = (edges.iter())
        .filter(|(from, to)| reaches(to, from))
        .map(|(from, to)| format!("{from} imports {to}"))
        .collect();
    assert!(in_circles.is_empty(), "{}", in_circles.join("\n"));
}
