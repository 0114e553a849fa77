//! Tests the catalog entry `hello`.

use super::entry::{Entry, RUNNERS};
use crate::support::{Object, stdout_of};

#[test]
fn the_hello_readme_works_as_written() {
    let entry = Entry::new("hello").install();
    let printed = stdout_of(&mut entry.section("Use"));
    assert!(printed.contains("\nHello, platform!\n"), "{printed}");

    let secret = |name: &str| Object::at("v1", "Secret", Some(RUNNERS), name);
    let secrets = secret("").list_kind();
    let mut names = secrets
        .iter()
        .filter_map(|found| found["metadata"]["name"].as_str());
    assert!(!names.any(|name| name.starts_with("tfstate-default-first-greeting-")));
}
