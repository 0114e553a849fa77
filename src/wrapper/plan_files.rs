//! Carries the files that a plan writes, such as a function's zip, to the apply of that plan.
//!
//! The apply runs in a new pod, and gets only the saved plan. So a list of the files and their
//! hashes is put in front of the plan, where the plan's id covers it. OpenTofu alone cannot read
//! such a plan, so it is never applied without its files.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use data_encoding::HEXLOWER;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use crate::engine::wrapper::{PLAN_FIRST_LINE, PlanHeader};

/// Plans are stored in Secrets, so only this much of the files' content travels with one.
const MAX_CARRIED_BYTES: usize = 512 << 10;

/// The size and the time of each file in a directory, by its path.
pub struct Listing(BTreeMap<PathBuf, (u64, Option<SystemTime>)>);

impl Listing {
    /// Lists the regular files at any depth. It leaves out what it may not read.
    pub fn of(directory: &Path) -> Self {
        let entries = WalkDir::new(directory).into_iter().flatten();
        let files = entries.filter_map(|entry| {
            let metadata = entry.metadata().ok().filter(walkdir::Metadata::is_file)?;
            Some((
                entry.into_path(),
                (metadata.len(), metadata.modified().ok()),
            ))
        });
        Self(files.collect())
    }

    /// Returns the files that are new or have changed since `earlier`.
    pub fn written_since(self, earlier: &Self) -> Vec<PathBuf> {
        let files = self.0.into_iter();
        files
            .filter(|(path, now)| earlier.0.get(path) != Some(now))
            .map(|(path, _)| path)
            .collect()
    }
}

/// The files that one plan wrote.
#[derive(Serialize, Deserialize)]
pub struct PlanFiles {
    #[serde(flatten)]
    pub header: PlanHeader,
    /// The flags with which another plan writes the same files.
    pub flags: Vec<String>,
    files: Vec<PlanFile>,
}

#[derive(Serialize, Deserialize)]
struct PlanFile {
    path: PathBuf,
    mode: u32,
    sha256: String,
    /// It is left out if the file is too large, and must be made again.
    content: Option<ByteString>,
}

fn sha256(bytes: &[u8]) -> String {
    HEXLOWER.encode(&Sha256::digest(bytes))
}

impl PlanFiles {
    /// Reads the files. The smallest are carried, as far as they fit.
    pub fn read(
        header: PlanHeader,
        mut paths: Vec<PathBuf>,
        flags: Vec<String>,
    ) -> io::Result<Self> {
        paths.sort_by_cached_key(|path| path.metadata().map(|it| it.len()).ok());
        let (mut files, mut total) = (Vec::new(), 0);
        for path in paths {
            let content = fs::read(&path)?;
            total += content.len();
            files.push(PlanFile {
                mode: path.metadata()?.permissions().mode(),
                sha256: sha256(&content),
                content: (total <= MAX_CARRIED_BYTES).then_some(ByteString(content)),
                path,
            });
        }
        Ok(Self {
            header,
            flags,
            files,
        })
    }

    /// Puts the list in front of the saved plan.
    pub fn attach_to(&self, plan: &Path) -> io::Result<()> {
        let list = serde_json::to_vec(self)?;
        fs::write(
            plan,
            [PLAN_FIRST_LINE, &list, b"\n", &fs::read(plan)?].concat(),
        )
    }

    /// Returns the list in front of a saved plan, and the path of a copy of the plan that OpenTofu
    /// can read. Returns `None` if the plan has no list.
    pub fn detach_from(plan: &Path) -> io::Result<Option<(Self, PathBuf)>> {
        let bytes = fs::read(plan)?;
        let Some(rest) = bytes.strip_prefix(PLAN_FIRST_LINE) else {
            return Ok(None);
        };
        let mut parts = rest.splitn(2, |byte| *byte == b'\n');
        let list = serde_json::from_slice(parts.next().unwrap_or_default())?;
        let copy = plan.with_extension("plain");
        fs::write(&copy, parts.next().unwrap_or_default())?;
        Ok(Some((list, copy)))
    }

    /// Writes the files that were carried. Returns the first of the others that is absent, or is
    /// not as the plan wrote it.
    pub fn restore(&self) -> io::Result<Option<&Path>> {
        let mut wrong = None;
        for file in &self.files {
            if fs::read(&file.path).is_ok_and(|it| sha256(&it) == file.sha256) {
                continue;
            }
            let Some(ByteString(content)) = &file.content else {
                wrong = wrong.or(Some(file.path.as_path()));
                continue;
            };
            fs::create_dir_all(file.path.parent().unwrap_or(&file.path))?;
            // It may be there and be read-only.
            let _ = fs::remove_file(&file.path);
            fs::write(&file.path, content)?;
            fs::set_permissions(&file.path, Permissions::from_mode(file.mode))?;
        }
        Ok(wrong)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_files_travel_with_the_plan_and_large_ones_are_only_checked() {
        let directory = tempfile::tempdir().unwrap();
        let path = |name: &str| directory.path().join(name);
        fs::write(path("main.tf"), "").unwrap();
        let before = Listing::of(directory.path());
        let large = vec![7; MAX_CARRIED_BYTES];
        fs::create_dir(path("build")).unwrap();
        fs::write(path("build/run.sh"), "small").unwrap();
        fs::set_permissions(path("build/run.sh"), Permissions::from_mode(0o555)).unwrap();
        fs::write(path("a.zip"), &large).unwrap();
        let written = Listing::of(directory.path()).written_since(&before);
        assert_eq!(written, [path("a.zip"), path("build/run.sh")]);

        fs::write(path("plan"), "binary\nplan").unwrap();
        assert!(PlanFiles::detach_from(&path("plan")).unwrap().is_none());
        let files = PlanFiles::read(
            PlanHeader {
                saved_as: vec!["saved".to_owned()],
            },
            written,
            Vec::new(),
        )
        .unwrap();
        files.attach_to(&path("plan")).unwrap();
        let header = PlanHeader::of(fs::File::open(path("plan")).unwrap());
        assert_eq!(header.unwrap().saved_as, ["saved"]);
        assert!(path("plan").metadata().unwrap().len() < 1000);
        let (files, plain) = PlanFiles::detach_from(&path("plan")).unwrap().unwrap();
        assert_eq!(fs::read_to_string(plain).unwrap(), "binary\nplan");

        fs::remove_dir_all(path("build")).unwrap();
        fs::write(path("a.zip"), "other").unwrap();
        assert_eq!(files.restore().unwrap(), Some(path("a.zip").as_path()));
        assert_eq!(fs::read_to_string(path("build/run.sh")).unwrap(), "small");
        let mode = path("build/run.sh")
            .metadata()
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o777, 0o555);
        fs::write(path("a.zip"), &large).unwrap();
        assert_eq!(files.restore().unwrap(), None);
    }
}
