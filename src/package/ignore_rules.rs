//! Which files `.gitignore` and `.terraformignore` keep out of a package.
//!
//! The user's global ignore file is never read, so that a checkout gives everyone the same digest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::directory::unreadable;
use super::{Error, configuration};
use crate::fault::Problem;

/// Why a file or a directory is left out.
#[derive(Clone)]
pub struct Ignored {
    /// The ignore file whose pattern matches.
    pub by: PathBuf,
    pub is_by_git: bool,
}

/// The rules of one directory, and of each above it.
pub struct Rules {
    /// Outermost first.
    levels: Vec<Level>,
    /// The files in each repository's index, read when first needed.
    tracked: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    pub warnings: Vec<Error>,
}

struct Level {
    directory: PathBuf,
    is_repository: bool,
    git: Vec<Gitignore>,
    terraform: Gitignore,
    /// Set if the directory itself is ignored, and with it all that it holds.
    ignored: Option<Ignored>,
}

impl Rules {
    /// Reads from the top of the Git repository that `root` is in, if any, down to `root`, which
    /// must be canonical. The user has named `root`, so it is not itself ignored.
    pub fn at(root: &Path) -> Result<Self, Error> {
        let above = root.ancestors().position(is_repository).unwrap_or(0);
        let directories: Vec<_> = root.ancestors().take(above + 1).collect();
        let levels = (directories.into_iter().rev()).map(|directory| Level::read(directory, None));
        Ok(Self {
            levels: levels.collect::<Result<_, _>>()?,
            tracked: BTreeMap::new(),
            warnings: Vec::new(),
        })
    }

    /// Adds a directory's rules. Call it after `judge` on the directory, and before its files.
    pub fn enter(&mut self, directory: &Path, ignored: Option<Ignored>) -> Result<(), Error> {
        self.levels.push(Level::read(directory, ignored)?);
        Ok(())
    }

    /// Takes the paths of a depth-first walk. Either kind of file can leave a path out, and a `!`
    /// in one does not undo the other.
    pub fn judge(&mut self, path: &Path, is_directory: bool) -> Option<Ignored> {
        (self.levels).retain(|level| path.starts_with(&level.directory));
        let inherited = self.levels.last().and_then(|level| level.ignored.clone());
        let inwards = || self.levels.iter().rev();
        let by_terraform = decide(inwards().map(|level| &level.terraform), path, is_directory);
        let by_git = decide(inwards().flat_map(|level| &level.git), path, is_directory);
        let ignored = |by, is_by_git| Ignored { by, is_by_git };
        (by_terraform.map(|by| ignored(by, false)))
            .or(inherited)
            .or(by_git.map(|by| ignored(by, true)))
    }

    /// Whether the path's own directory is ignored.
    pub fn is_in_ignored_directory(&self) -> bool {
        (self.levels.last()).is_some_and(|level| level.ignored.is_some())
    }

    /// Whether Git tracks the path last judged, or a file under it. Git does not ignore those,
    /// whatever its patterns say.
    pub fn is_tracked(&mut self, path: &Path) -> bool {
        let Some(top) = self.levels.iter().rfind(|level| level.is_repository) else {
            return false;
        };
        let tracked = self
            .tracked
            .entry(top.directory.clone())
            .or_insert_with(|| {
                tracked_in(&top.directory).unwrap_or_else(|cause| {
                    let problem = Problem::new(
                        format!(
                            "`git ls-files` failed ({cause}), so a file that matches .gitignore is \
                         left out even if Git tracks it"
                        ),
                        "make `git` work here, or name such a file with --include",
                    );
                    (self.warnings).push(Error::new(top.directory.display(), problem));
                    BTreeSet::new()
                })
            });
        let first = tracked.range(path.to_owned()..).next();
        first.is_some_and(|first| first.starts_with(path))
    }
}

impl Level {
    fn read(directory: &Path, ignored: Option<Ignored>) -> Result<Self, Error> {
        let is_repository = is_repository(directory);
        let mut git = vec![patterns(directory, &directory.join(".gitignore"))?];
        if is_repository {
            git.push(patterns(directory, &exclude_file(directory))?);
        }
        Ok(Self {
            directory: directory.to_owned(),
            is_repository,
            git,
            terraform: patterns(directory, &directory.join(".terraformignore"))?,
            ignored,
        })
    }
}

/// The first file that says anything of the path decides. Gives that file if it ignores the path.
fn decide<'a>(
    files: impl Iterator<Item = &'a Gitignore>,
    path: &Path,
    is_directory: bool,
) -> Option<PathBuf> {
    let mut matches = files.map(|file| file.matched(path, is_directory));
    let first = (matches.find(|found| !found.is_none())).filter(|found| found.is_ignore())?;
    first.inner()?.from().map(Path::to_owned)
}

fn is_repository(directory: &Path) -> bool {
    directory.join(".git").exists()
}

/// In a submodule or a linked worktree, `.git` is a file that names the real directory.
fn exclude_file(repository: &Path) -> PathBuf {
    let mut git = repository.join(".git");
    if let Ok(text) = fs::read_to_string(&git) {
        git = repository.join(text.trim_start_matches("gitdir:").trim());
    }
    if let Ok(common) = fs::read_to_string(git.join("commondir")) {
        git.push(common.trim());
    }
    git.join("info/exclude")
}

/// A file that cannot be read is an error, as going on would push what it ignores.
fn patterns(directory: &Path, file: &Path) -> Result<Gitignore, Error> {
    if !file.is_file() {
        return Ok(Gitignore::empty());
    }
    let content = fs::read(file).map_err(|cause| unreadable(file, &cause))?;
    let text = String::from_utf8_lossy(configuration::text(&content));
    let invalid = |cause: ignore::Error| {
        let problem = Problem::new(format!("a pattern is not valid ({cause})"), "mend it");
        Error::new(file.display(), problem)
    };
    let mut builder = GitignoreBuilder::new(directory);
    for line in text.lines() {
        let added = builder.add_line(Some(file.to_owned()), &with_plain_braces(line));
        added.map_err(invalid)?;
    }
    builder.build().map_err(invalid)
}

/// To Git a brace is an ordinary character, while the library takes `{a,b}` for a choice.
fn with_plain_braces(line: &str) -> String {
    let unescaped = line.replace("\\{", "{").replace("\\}", "}");
    unescaped.replace('{', "\\{").replace('}', "\\}")
}

fn tracked_in(repository: &Path) -> io::Result<BTreeSet<PathBuf>> {
    let output = Command::new("git")
        // A repository's configuration can name a monitor, which is a program to run.
        .args(["-c", "core.fsmonitor=", "ls-files", "-z"])
        .current_dir(repository)
        // In a Git hook, these would point at another repository than this one.
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE")
        .env_remove("GIT_WORK_TREE")
        .output()?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(said.lines().next().unwrap_or_default()));
    }
    let names = String::from_utf8_lossy(&output.stdout);
    let names = names.split_terminator('\0');
    Ok(names.map(|name| repository.join(name)).collect())
}
