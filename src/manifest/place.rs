//! Finds a field in the text. Loading keeps only where each document lies; the document is
//! parsed again, for positions, when there is a fault to show.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;

use granit_parser::{Event, Marker, Span};

use super::yaml::{self, Events, Key};
use crate::fault::Segment;

/// Counted from 1, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Default for Position {
    fn default() -> Self {
        Self { line: 1, column: 1 }
    }
}

impl Position {
    /// Where `marker` is in the file, if the text that was parsed began at `self`.
    pub fn plus(self, marker: &Marker) -> Self {
        let first_column = if marker.line() <= 1 { self.column } else { 1 };
        Self {
            line: self.line + marker.line().saturating_sub(1),
            column: first_column + marker.col(),
        }
    }

    /// Where `text` ends, if it began at `self`.
    pub fn after(self, text: &str) -> Self {
        text.chars().fold(self, |Self { line, column }, c| match c {
            '\n' => Self {
                line: line + 1,
                column: 1,
            },
            _ => Self {
                line,
                column: column + 1,
            },
        })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// A part of a file that can be parsed on its own.
#[derive(Clone, Debug, Default)]
pub struct Excerpt {
    pub bytes: Range<usize>,
    pub start: Position,
}

impl Excerpt {
    pub fn of<'a>(&self, text: &'a str) -> &'a str {
        text.get(self.bytes.clone()).unwrap_or_default()
    }
}

/// The position of the key or list item at `path` in the excerpt's first document, or of the
/// last one on the way that exists. What an alias or a merge brings in is placed at its anchor.
pub fn find<'a>(
    text: &str,
    excerpt: &Excerpt,
    path: impl Iterator<Item = &'a Segment>,
) -> Position {
    let mut outliner = Outliner {
        events: yaml::events(excerpt.of(text)),
        anchors: HashMap::new(),
    };
    let Some((mut marker, mut outline)) = outliner.root() else {
        return excerpt.start;
    };
    for segment in path {
        match outline.children.get(segment).cloned() {
            Some(child) => (marker, outline) = child,
            None => break,
        }
    }
    excerpt.start.plus(&marker)
}

#[derive(Default)]
struct Outline {
    children: HashMap<Segment, (Marker, Rc<Outline>)>,
}

impl Outline {
    fn merge(&mut self, merged: &Self) {
        let item = |index| merged.children.get(&Segment::Index(index));
        if item(0).is_none() {
            return self.children.extend(merged.children.clone());
        }
        for (_, map) in (0..merged.children.len()).rev().filter_map(item) {
            self.merge(map);
        }
    }
}

/// Sees only documents that loaded, so their depth and their merges are within the limits.
struct Outliner<'a> {
    events: Events<'a>,
    anchors: HashMap<usize, Rc<Outline>>,
}

impl<'a> Outliner<'a> {
    fn root(&mut self) -> Option<(Marker, Rc<Outline>)> {
        let mut events = self.events.by_ref().map_while(Result::ok);
        let (event, span) = events.find(|(event, _)| event.is_node())?;
        Some((span.start, self.node(&event)))
    }

    /// Gives `None` at the end of the current map or list.
    fn child(&mut self) -> Option<(Event<'a>, Span)> {
        let next = self.events.next()?.ok();
        next.filter(|(event, _)| event.is_node())
    }

    fn node(&mut self, event: &Event) -> Rc<Outline> {
        let mut outline = Outline::default();
        match event {
            Event::Alias { anchor_id, .. } => {
                return self.anchors.get(anchor_id).cloned().unwrap_or_default();
            }
            Event::SequenceStart { .. } => {
                while let Some((item, span)) = self.child() {
                    let index = Segment::Index(outline.children.len());
                    let child = (span.start, self.node(&item));
                    outline.children.insert(index, child);
                }
            }
            Event::MappingStart { .. } => {
                while let Some(((key, span), (value, _))) = self.entry() {
                    let value = self.node(&value);
                    match yaml::scalar_key(&key) {
                        Some(Ok(Key::Merge)) => outline.merge(&value),
                        Some(Ok(Key::Name(name))) => {
                            let child = (span.start, value);
                            outline.children.insert(Segment::Key(name), child);
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        let outline = Rc::new(outline);
        if let Some(id) = event.anchor_id() {
            self.anchors.insert(id, Rc::clone(&outline));
        }
        outline
    }

    fn entry(&mut self) -> Option<((Event<'a>, Span), (Event<'a>, Span))> {
        Some((self.child()?, self.child()?))
    }
}
