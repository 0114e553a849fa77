//! The result of a comparison. `diff -o json` prints these types as they are.

use serde::Serialize;
use serde_json::Value;

/// Everything that would change.
#[derive(Default, Serialize)]
pub struct Diff {
    /// The Compositions and packages that would change.
    pub objects: Vec<ChangedObject>,
    /// The claims that would change, or that a pin keeps from changing.
    pub claims: Vec<ChangedObject>,
    /// How many other claims were compared.
    pub unchanged: usize,
    /// The old spellings of renamed fields that claims would still use.
    #[serde(rename = "oldSpellings")]
    pub old_spellings: Vec<OldSpelling>,
}

/// An old spelling of a renamed field, and the claims that keep its marker from being removed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct OldSpelling {
    pub group: String,
    pub kind: String,
    /// Its path in a claim.
    pub field: String,
    /// The field's current name.
    pub renamed_to: String,
    /// The claims that set it, as `NAMESPACE/NAME`.
    pub claims: Vec<String>,
}

impl Diff {
    /// Returns whether applying the proposal would change any object.
    pub fn changes_anything(&self) -> bool {
        !self.objects.is_empty() || !self.claims.iter().all(ChangedObject::is_only_pinned)
    }
}

/// A claim, Composition or package, and its changes.
#[derive(Serialize)]
pub struct ChangedObject {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub changes: Vec<Change>,
}

impl ChangedObject {
    /// Returns whether all that happens to the claim is that a pin chooses its revision.
    pub fn is_only_pinned(&self) -> bool {
        self.changes
            .iter()
            .all(|change| change.action == Action::Pinned)
    }
}

/// The kind of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Add,
    Change,
    Remove,
    /// A stage is removed, and its resources are destroyed.
    Destroy,
    /// The stage's `when` or `forEach` is not known yet, and whatever it removes would be
    /// destroyed.
    #[serde(rename = "mayDestroy")]
    MayDestroy,
    /// A stage is removed, and its resources and state are kept.
    Retain,
    /// The field may change, but what it reads is not known yet.
    Unknown,
    /// The location of the stage's state changes, so the claim would stall.
    Move,
    /// A schema change could break or alter stored claims.
    Breaking,
    /// A stored claim would no longer satisfy the schema.
    Invalid,
    /// The claim would fail to render.
    Fail,
    /// A pin chooses the claim's revision.
    Pinned,
    /// The claim's changes wait until it is resumed.
    Paused,
    /// A halted rollout keeps the claim from its pin or the newest revision.
    Halted,
}

/// One change to an object.
#[derive(Clone, PartialEq, Serialize)]
pub struct Change {
    pub action: Action,
    pub stage: Option<String>,
    pub field: Option<String>,
    /// The old value. It and `after` are `None` for a sensitive field, so that they cannot be
    /// printed by mistake.
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub sensitive: bool,
    /// A description, which the text output shows in place of the values.
    pub detail: Option<String>,
}

impl Change {
    /// Returns a change to the object as a whole.
    pub fn new(action: Action) -> Self {
        Self {
            action,
            stage: None,
            field: None,
            before: None,
            after: None,
            sensitive: false,
            detail: None,
        }
    }

    /// Returns a change with a description.
    pub fn because(action: Action, detail: impl Into<String>) -> Self {
        Self {
            detail: Some(detail.into()),
            ..Self::new(action)
        }
    }

    /// Returns the change between two values of a field, or `None` if they are equal.
    pub fn of_field(
        field: &str,
        before: Option<&Value>,
        after: Option<&Value>,
        sensitive: bool,
    ) -> Option<Self> {
        let action = match (before, after) {
            _ if before == after => return None,
            (None, _) => Action::Add,
            (_, None) => Action::Remove,
            _ => Action::Change,
        };
        let mut change = Self::new(action).at(field);
        change.sensitive = sensitive;
        if !sensitive {
            change.before = before.cloned();
            change.after = after.cloned();
        }
        Some(change)
    }

    /// Sets the field that changes.
    pub fn at(mut self, field: &str) -> Self {
        self.field = Some(field.to_owned());
        self
    }

    /// Sets the stage that changes.
    pub fn in_stage(mut self, stage: &str) -> Self {
        self.stage = Some(stage.to_owned());
        self
    }
}
