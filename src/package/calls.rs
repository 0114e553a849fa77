//! Module calls, and the modules that they reach.

use std::collections::{BTreeMap, BTreeSet};

use super::outline::{Block, Outline};
use super::tree::Tree;
use super::{Error, configuration};

/// Where a `module` block gets its code.
pub enum Source {
    /// A directory of the package.
    Local(String),
    /// A relative path that leaves the package.
    Outside,
    Remote,
    /// Not a literal string, or missing.
    Unknown,
}

impl Source {
    pub fn of(call: &Block, directory: &str) -> Self {
        let Some(source) = call.attribute("source").and_then(|a| a.text.as_deref()) else {
            return Self::Unknown;
        };
        let source = source.replace('\\', "/");
        if !source.starts_with("./") && !source.starts_with("../") {
            return Self::Remote;
        }
        resolve(directory, &source).map_or(Self::Outside, Self::Local)
    }
}

/// Where a relative path leads from a directory, or nothing if that is out of the package.
pub fn resolve(directory: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in directory.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(if parts.is_empty() {
        ".".to_owned()
    } else {
        parts.join("/")
    })
}

/// Every module that a stage may run, and every module that those call, by directory.
pub struct Graph {
    /// Sorted.
    pub runnable: Vec<String>,
    pub modules: BTreeMap<String, Outline>,
}

impl Graph {
    pub fn read(tree: &Tree, errors: &mut Vec<Error>) -> Self {
        let runnable = configuration::runnable(tree).into_keys();
        let runnable: Vec<_> = runnable.map(str::to_owned).collect();
        let mut modules = BTreeMap::new();
        let mut waiting = runnable.clone();
        while let Some(directory) = waiting.pop() {
            if !modules.contains_key(&directory)
                && let Some(outline) = Outline::read(tree, &directory, errors)
            {
                waiting.extend(local_calls(&outline, &directory).map(|(_, callee)| callee));
                modules.insert(directory, outline);
            }
        }
        Self { runnable, modules }
    }

    pub fn is_runnable(&self, directory: &str) -> bool {
        self.runnable
            .binary_search_by(|it| it.as_str().cmp(directory))
            .is_ok()
    }

    /// The module in `root`, then all that it calls, each once.
    pub fn reached_from(&self, root: &str) -> Vec<&Outline> {
        let (mut reached, mut seen) = (Vec::new(), BTreeSet::new());
        let mut waiting = vec![root.to_owned()];
        while let Some(directory) = waiting.pop() {
            if let Some((directory, outline)) = self.modules.get_key_value(&directory)
                && seen.insert(directory)
            {
                waiting.extend(local_calls(outline, directory).map(|(_, callee)| callee));
                reached.push(outline);
            }
        }
        reached
    }

    /// Each call to the module in `callee`, with the directory of the module that makes it.
    pub fn callers<'a>(&'a self, callee: &str) -> Vec<(&'a str, &'a Block)> {
        let mut callers = Vec::new();
        for (directory, outline) in &self.modules {
            let calls = local_calls(outline, directory).filter(|(_, target)| target == callee);
            callers.extend(calls.map(|(call, _)| (directory.as_str(), call)));
        }
        callers
    }
}

fn local_calls<'a>(
    outline: &'a Outline,
    directory: &str,
) -> impl Iterator<Item = (&'a Block, String)> {
    outline
        .blocks("module")
        .filter_map(|call| match Source::of(call, directory) {
            Source::Local(callee) => Some((call, callee)),
            _ => None,
        })
}
