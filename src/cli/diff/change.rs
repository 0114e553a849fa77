//! What a comparison finds. `-o json` prints it as it is.

use serde::Serialize;
use serde_json::Value;

#[derive(Default, Serialize)]
pub struct Diff {
    /// The Compositions and packages that would change.
    pub objects: Vec<Touched>,
    pub claims: Vec<Touched>,
    /// How many other claims were compared.
    pub unchanged: usize,
}

impl Diff {
    pub fn changes_anything(&self) -> bool {
        !self.objects.is_empty() || !self.claims.iter().all(Touched::is_only_pinned)
    }
}

#[derive(Serialize)]
pub struct Touched {
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub changes: Vec<Change>,
}

impl Touched {
    pub fn is_only_pinned(&self) -> bool {
        (self.changes.iter()).all(|change| change.action == Action::Pinned)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Add,
    Change,
    Remove,
    /// A stage goes, with its resources.
    Destroy,
    /// It would, if what decides whether it stays turns out so.
    #[serde(rename = "mayDestroy")]
    MayDestroy,
    /// A stage goes, and leaves its resources and state.
    Retain,
    /// The field may change, but what it reads is not known yet.
    Unknown,
    /// The stage's state would be sought elsewhere.
    Move,
    Breaking,
    Invalid,
    Fail,
    Pinned,
    Paused,
    /// A halted rollout keeps the claim from its pin or the newest revision.
    Halted,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Change {
    pub action: Action,
    pub stage: Option<String>,
    pub field: Option<String>,
    /// Both are null for a sensitive field, which therefore cannot be printed by mistake.
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub sensitive: bool,
    pub detail: Option<String>,
}

impl Change {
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

    pub fn because(action: Action, detail: impl ToString) -> Self {
        Self {
            detail: Some(detail.to_string()),
            ..Self::new(action)
        }
    }

    /// Nothing if the two are equal.
    pub fn of_field(field: &str, values: [Option<&Value>; 2], sensitive: bool) -> Option<Self> {
        let action = match values {
            [before, after] if before == after => return None,
            [None, _] => Action::Add,
            [_, None] => Action::Remove,
            _ => Action::Change,
        };
        let [before, after] = values.map(|value| value.filter(|_| !sensitive).cloned());
        Some(Self {
            before,
            after,
            sensitive,
            ..Self::new(action).at(field)
        })
    }

    pub fn at(mut self, field: &str) -> Self {
        self.field = Some(field.to_owned());
        self
    }

    pub fn in_stage(mut self, stage: &str) -> Self {
        self.stage = Some(stage.to_owned());
        self
    }
}
