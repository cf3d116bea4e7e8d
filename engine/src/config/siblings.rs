//! Tracks the entries under `resources` (the items) of one file while they are expanded, and chooses their order.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::body::{Body, Item};
use crate::{Diagnostic, Span, Value};

/// The items of one file. They are sorted by the references in that file, but a values file can add references that are
/// found only while its item is expanded. Such an item is postponed, and expanded again after the items that it reads.
pub(super) struct Siblings<'a> {
    pub body: &'a Body,
    /// The value of `resources.KEY` for each finished item.
    pub values: HashMap<String, Value>,
    /// Each item's range in the list of resources.
    pub ranges: HashMap<String, Range<usize>>,
    /// The indices of the items to expand, with the next one last.
    stack: Vec<usize>,
    /// The items that wait for those above them on the stack.
    waiting: HashSet<usize>,
    /// The unfinished items that the current item has turned out to read.
    required: RefCell<Vec<usize>>,
}

impl<'a> Siblings<'a> {
    pub fn of(body: &'a Body) -> Siblings<'a> {
        Siblings {
            body,
            values: HashMap::new(),
            ranges: HashMap::new(),
            stack: (0..body.items.len()).rev().collect(),
            waiting: HashSet::new(),
            required: RefCell::default(),
        }
    }

    /// Returns the next item to expand. All items that it refers to in its own file are finished.
    pub fn next_item(&mut self, errors: &mut Vec<Diagnostic>) -> Option<&'a Item> {
        loop {
            let position = *self.stack.last()?;
            if self.is_done(position) {
                self.stack.pop();
                continue;
            }
            let item = &self.body.items[position];
            self.waiting.insert(position);
            let named = item.after.iter().filter(|(first, _)| !self.is_done(*first));
            let (cyclic, pending): (Vec<_>, Vec<_>) = named.partition(|(first, _)| self.waiting.contains(first));
            if pending.is_empty() {
                errors.extend(cyclic.into_iter().map(|(first, span)| self.cycle(*first, span)));
                return Some(item);
            }
            self.stack.extend(pending.into_iter().map(|(first, _)| first));
        }
    }

    /// Records that a values file of the current item reads the item `key`.
    pub fn require(&self, key: &str, span: &Span) -> Result<(), Diagnostic> {
        let keys = || self.body.items.iter().map(|item| item.entry.key.as_str());
        match self.body.position(key) {
            None => return Err(Diagnostic::unknown("resource", key, keys()).at(span)),
            Some(position) if self.is_done(position) => {}
            Some(position) if self.waiting.contains(&position) => return Err(self.cycle(position, span)),
            Some(position) => self.required.borrow_mut().push(position),
        }
        Ok(())
    }

    /// Postpones the current item if it reads unfinished items, and returns whether it did.
    pub fn postpone(&mut self) -> bool {
        let required = self.required.take();
        self.stack.extend(&required);
        !required.is_empty()
    }

    pub fn finish(&mut self, item: &Item, value: Value, range: Range<usize>) {
        self.values.insert(item.entry.key.clone(), value);
        self.ranges.insert(item.entry.key.clone(), range);
    }

    fn is_done(&self, position: usize) -> bool {
        self.values.contains_key(&self.body.items[position].entry.key)
    }

    fn cycle(&self, position: usize, span: &Span) -> Diagnostic {
        let key = &self.body.items[position].entry.key;
        Diagnostic::error(format!("this creates a cycle: `{key}` would wait for itself through a values file"))
            .at(span)
            .help("remove one of the `needs` or references in the cycle")
    }
}
