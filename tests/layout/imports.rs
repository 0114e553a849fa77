//! Finds which file of `src/` imports which, following re-exports to where an item is defined.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree};

/// A module's path from the crate's root, such as `["lifecycle", "step"]`.
pub type ModulePath = Vec<String>;

/// Every module that has a file, other than test modules.
pub struct Imports {
    modules: BTreeMap<ModulePath, Module>,
}

#[derive(Default)]
struct Module {
    /// The path that each `use` gives a name to.
    uses: BTreeMap<String, Vec<String>>,
    /// Each path that the file imports or writes out. A re-export alone is no import.
    paths: BTreeSet<Vec<String>>,
    file: PathBuf,
}

impl Imports {
    /// Reads `src/` of the current directory, which is the package's root under `cargo test`. It
    /// does so once for all tests, because parsing takes seconds.
    pub fn read() -> &'static Self {
        static IMPORTS: LazyLock<Imports> = LazyLock::new(|| {
            let mut imports = Imports {
                modules: BTreeMap::new(),
            };
            imports.read_module(Vec::new(), Path::new("src/lib.rs"));
            imports
        });
        &IMPORTS
    }

    fn read_module(&mut self, path: ModulePath, file: &Path) {
        let syntax = syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap();
        for item in &syntax.items {
            if let Item::Mod(child) = item
                && child.content.is_none()
                && !is_for_tests(&child.attrs)
            {
                let child = [path.clone(), vec![child.ident.to_string()]].concat();
                let base = Path::new("src").join(child.join("/"));
                let files = [base.with_extension("rs"), base.join("mod.rs")];
                self.read_module(child, files.iter().find(|file| file.exists()).unwrap());
            }
        }
        let mut module = Module {
            file: file.to_owned(),
            ..Module::default()
        };
        module.visit_file(&syntax);
        self.modules.insert(path, module);
    }

    /// Returns each module with its file.
    pub fn files(&self) -> impl Iterator<Item = (&ModulePath, &Path)> {
        self.modules
            .iter()
            .map(|(path, module)| (path, &*module.file))
    }

    /// Returns each file with each other file whose items it uses.
    pub fn edges(&self) -> impl Iterator<Item = (&ModulePath, &ModulePath)> {
        let mut edges = BTreeSet::new();
        for (from, module) in &self.modules {
            let targets = module.paths.iter();
            edges.extend(targets.filter_map(|path| Some((from, self.home_of(from, path)?))));
        }
        (edges.into_iter()).filter(|(from, to)| from != to && !from.is_empty() && !to.is_empty())
    }

    /// Returns the module that defines the item at `path`, as seen from the module `from`.
    /// Returns `None` if the path names a module and not an item in it.
    fn home_of(&self, from: &[String], path: &[String]) -> Option<&ModulePath> {
        let (first, rest) = path.split_first()?;
        let (here, module) = self.modules.get_key_value(from)?;
        let child = [from, std::slice::from_ref(first)].concat();
        let used = module
            .uses
            .get(first)
            .filter(|used| used[0] != *first || rest.is_empty());
        match first.as_str() {
            "crate" => self.home_of(&[], rest),
            "self" => self.home_of(from, rest),
            "super" => self.home_of(from.split_last()?.1, rest),
            _ if self.modules.contains_key(&child) && (used.is_none() || !rest.is_empty()) => {
                self.home_of(&child, rest)
            }
            _ => match used.filter(|used| used.len() > 1) {
                Some(used) => self.home_of(from, &[used, rest].concat()),
                None => Some(here),
            },
        }
    }
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree, is_reexport: bool) {
        let join = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let (name, path) = match tree {
            UseTree::Path(path) => {
                return self.add_use(&join(&path.ident), &path.tree, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(prefix, tree, is_reexport);
                }
                return;
            }
            UseTree::Name(name) if name.ident == "self" => {
                (prefix.last().unwrap().clone(), prefix.to_vec())
            }
            UseTree::Name(name) => (name.ident.to_string(), join(&name.ident)),
            UseTree::Rename(rename) => (rename.rename.to_string(), join(&rename.ident)),
            UseTree::Glob(_) => ("*".into(), [prefix, &["*".into()]].concat()),
        };
        if !is_reexport {
            self.paths.insert(path.clone());
        }
        self.uses.insert(name, path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if !is_for_tests(&item.attrs) {
            visit::visit_item_mod(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_for_tests(&item.attrs) {
            let is_reexport = !matches!(item.vis, syn::Visibility::Inherited);
            self.add_use(&[], &item.tree, is_reexport);
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        let segments = path.segments.iter();
        (self.paths).insert(segments.map(|part| part.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

/// Returns whether an item has `#[cfg(test)]`.
pub fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        let list = attribute.meta.require_list();
        list.is_ok_and(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
    })
}
