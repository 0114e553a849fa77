use std::fmt;

/// A name that an expression may read, on any branch, as far as its source spells it out.
///
/// `stages.db.outputs['host']` has three keys. `claim.spec.users[i].name` has an [`Step::Any`]
/// between two. A value that is looped over, aliased or passed on is read whole, so its path
/// stops there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Read {
    pub root: String,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    /// A list index, or a key that is known only at run time.
    Any,
}

impl fmt::Display for Read {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.root)?;
        self.steps.iter().try_for_each(|step| match step {
            Step::Key(key) => write!(f, ".{key}"),
            Step::Any => f.write_str("[…]"),
        })
    }
}
