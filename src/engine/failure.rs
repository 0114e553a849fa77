//! What went wrong in a run, in terms that fit any engine.

/// One error of a run. Its text has yet to be masked.
#[derive(Debug, Default, PartialEq)]
pub struct Diagnostic {
    /// The summary and the explanation, on one line.
    pub text: String,
    /// The address of the resource that it is about.
    pub resource: Option<String>,
    /// The file, as a path from the module, and the line.
    pub place: Option<(String, u32)>,
    /// The variables of the stage's own module that it mentions.
    pub variables: Vec<String>,
}
