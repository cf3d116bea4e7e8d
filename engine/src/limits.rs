//! Limits on how large a config may grow during evaluation, since a few lines can expand to more than fits in memory.

use std::cell::{Cell, RefCell};

use crate::{Diagnostic, Span};

/// The size that each value counts as, in addition to its text.
pub(crate) const VALUE_BYTES: usize = 32;
const MAX_VALUE_BYTES: usize = 64 << 20;
/// Bounds every recursion over a value. An operation whose arguments are still unknown counts as a level too.
const MAX_DEPTH: usize = 200;
const MAX_TOTAL_BYTES: usize = 512 << 20;
/// The number of errors at which the search for more stops. Duplicates count, and each instance of a `for_each` adds
/// one.
pub(crate) const MAX_ERRORS: usize = 1000;

pub(crate) fn check_size(bytes: usize) -> Result<(), Diagnostic> {
    if bytes <= MAX_VALUE_BYTES {
        return Ok(());
    }
    let error = Diagnostic::error(format!("this gives a value of more than {} MiB", MAX_VALUE_BYTES >> 20));
    Err(error.help("look for a value that the expressions repeat or double"))
}

pub(crate) fn check_depth(depth: usize) -> Result<(), Diagnostic> {
    if depth <= MAX_DEPTH {
        return Ok(());
    }
    let error = Diagnostic::error(format!("this gives a value that is nested more than {MAX_DEPTH} deep"));
    Err(error.help("build it in fewer steps"))
}

/// Adds up the size of the values that one pass over a config creates, and keeps the error for the first limit that it
/// hit.
#[derive(Default)]
pub(crate) struct Budget {
    spent: Cell<usize>,
    refusal: RefCell<Option<Diagnostic>>,
}

impl Budget {
    pub fn spend(&self, bytes: usize) {
        self.spent.set(self.spent.get().saturating_add(bytes));
    }

    /// Marks the pass as failed, and returns its first error.
    pub fn refuse(&self, error: Diagnostic) -> Diagnostic {
        self.refusal.borrow_mut().get_or_insert(error).clone()
    }

    pub fn is_over(&self) -> bool {
        self.spent.get() > MAX_TOTAL_BYTES || self.refusal.borrow().is_some()
    }

    /// Whether a limit was hit. The error points at the first `span` in the user's files for which this returns true.
    pub fn stops_at(&self, span: &Span) -> bool {
        let Err(refusal) = self.check() else { return false };
        self.refusal.replace(Some(refusal.or_at(span)));
        true
    }

    pub fn check(&self) -> Result<(), Diagnostic> {
        if self.is_over() { Err(self.refuse(too_much())) } else { Ok(()) }
    }
}

fn too_much() -> Diagnostic {
    Diagnostic::error(format!("the config expands to more than {} MiB of values", MAX_TOTAL_BYTES >> 20))
        .help("pass each resource only what it uses, or split the config into stacks")
}
