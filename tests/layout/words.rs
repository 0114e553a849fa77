//! Checks what the files of `src/` say, apart from their tests.

use std::fs;

use regex::Regex;
use syn::visit::{self, Visit};
use syn::{Attribute, Ident, Item, Visibility};

use crate::imports::{Imports, is_for_tests};

/// Returns each line that matches the pattern, in the modules that are not `allowed` to have it.
fn find(pattern: &str, allowed: impl Fn(&str) -> bool) -> Vec<String> {
    let (pattern, mut found) = (Regex::new(pattern).unwrap(), Vec::new());
    for (module, file) in Imports::read().files() {
        if module.first().is_some_and(|name| !allowed(name)) {
            let text = fs::read_to_string(file).unwrap();
            let (code, _) = text
                .split_once("#[cfg(test)]\nmod tests {")
                .unwrap_or((&text, ""));
            let lines = code.lines().filter(|line| pattern.is_match(line));
            found.extend(lines.map(|line| format!("{}: {}", file.display(), line.trim())));
        }
    }
    found
}

#[test]
fn only_the_engine_reads_or_writes_the_fields_of_tofu_controller() {
    let fields = "approvePlan|backendConfig|backendConfigsFrom|destroyResourcesOnDeletion|\
        disableDriftDetection|fileMappings|lastPlannedGeneration|planOnly|remediation|\
        runnerPodTemplate|sourceRef|storeReadablePlan|suspend|tfVarsFiles|tfstate|varsFrom|\
        writeOutputsToSecret";
    let pattern = format!(
        r#""({fields})"|contrib\.fluxcd\.io|source\.toolkit|"tfplan-|"[^"]*tofu-controller"#
    );
    assert!(find(&pattern, |module| module != "engine").len() > 20);
    assert_eq!(find(&pattern, |module| module == "engine"), [""; 0]);
}

#[test]
fn the_lifecycle_does_not_know_which_engine_it_has() {
    let pattern = "(?i)tofu.?controller|terraform.?operator|galleybytes|flux|OCIRepository";
    assert_eq!(find(pattern, |module| module != "lifecycle"), [""; 0]);
}

#[test]
fn only_the_edges_do_input_and_output_or_read_the_clock() {
    let pattern =
        r"\b(tokio|reqwest|fs)::|kube::(Api|Client)\b|(Timestamp|Instant)::now|\be?println!";
    let is_edge = |module: &str| {
        [
            "cli",
            "controller",
            "manifest",
            "package",
            "task",
            "wrapper",
        ]
        .contains(&module)
    };
    assert_eq!(find(pattern, is_edge), [""; 0]);
}

#[test]
fn every_public_function_and_type_has_a_doc_comment() {
    let mut missing = Vec::new();
    for (_, file) in Imports::read().files() {
        let mut undocumented = Undocumented::default();
        undocumented.visit_file(&syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap());
        missing.extend(
            undocumented
                .0
                .iter()
                .map(|name| format!("{}: {name}", file.display())),
        );
    }
    assert!(missing.is_empty(), "{}", missing.join("\n"));
}

#[derive(Default)]
struct Undocumented(Vec<String>);

impl Undocumented {
    fn check(&mut self, visibility: &Visibility, attributes: &[Attribute], name: &Ident) {
        let has_comment = attributes.iter().any(|it| it.path().is_ident("doc"));
        if !has_comment && !matches!(visibility, Visibility::Inherited) {
            self.0.push(name.to_string());
        }
    }
}

impl Visit<'_> for Undocumented {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(it) if is_for_tests(&it.attrs) => return,
            Item::Fn(it) => self.check(&it.vis, &it.attrs, &it.sig.ident),
            Item::Struct(it) => self.check(&it.vis, &it.attrs, &it.ident),
            Item::Enum(it) => self.check(&it.vis, &it.attrs, &it.ident),
            Item::Trait(it) => self.check(&it.vis, &it.attrs, &it.ident),
            Item::Type(it) => self.check(&it.vis, &it.attrs, &it.ident),
            _ => {}
        }
        visit::visit_item(self, item);
    }

    fn visit_impl_item_fn(&mut self, it: &syn::ImplItemFn) {
        self.check(&it.vis, &it.attrs, &it.sig.ident);
    }
}
