//! The image of the operator's task pods.

use std::sync::LazyLock;

use regex::Regex;

/// An image's reference, in the parts that the operator needs.
pub struct TaskImage<'i> {
    /// The reference without its digest.
    pub tagged: &'i str,
    pub tag: &'i str,
}

impl<'i> TaskImage<'i> {
    /// Parses a reference. It must have a tag that is also a valid label, because the operator puts a
    /// tag on the image of each task but the first, and labels its pods with that.
    pub fn parse(image: &'i str) -> Result<Self, &'static str> {
        static PATTERN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
            let tag = "[0-9A-Za-z](?:[0-9A-Za-z_.-]{0,61}[0-9A-Za-z])?";
            Regex::new(&format!(r"^([^@\s]+:({tag}))(?:@sha256:[0-9a-f]{{64}})?$"))
        });
        let found = PATTERN.as_ref().ok().and_then(|it| it.captures(image));
        let (_, [tagged, tag]) = found
            .ok_or("write REPOSITORY:TAG or REPOSITORY:TAG@sha256:DIGEST, with a tag of at most 63 characters")?
            .extract();
        Ok(Self { tagged, tag })
    }
}
