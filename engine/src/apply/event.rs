//! What an apply tells while it runs, and when it has ended.

use std::collections::BTreeMap;
use std::time::Duration;

use egs_state::Output;

use crate::{Action, Address, Diagnostic};

/// A step that has work to do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Task {
    /// Its position in [`Event::Scheduled`].
    pub id: usize,
    pub address: Address,
    pub cluster: Option<String>,
    pub work: Work,
    /// The ids of the tasks that must end first.
    pub waits_for: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// The part of a change that runs ahead of the rest.
    Prepare,
    Read,
    Change(Action),
}

#[non_exhaustive]
pub enum Event<'a> {
    Scheduled(&'a [Task]),
    Started(&'a Task),
    Doing(&'a Task, &'a str),
    Warned(&'a Task, &'a str),
    /// It goes on, and the lookups that need only its first part may start.
    Midway(&'a Task),
    /// Its change is made and its dependents may start, while it checks that the change lasts.
    Confirming(&'a Task),
    Done(&'a Task, Duration),
    Failed(&'a Task, Duration),
}

pub trait Observer: Send + Sync {
    fn event(&self, event: Event<'_>);
}

#[derive(Default)]
#[non_exhaustive]
pub struct Report {
    pub done: Vec<Task>,
    pub failed: Vec<Task>,
    /// Never started, because of a failure or a stop.
    pub held: Vec<Task>,
    /// One for each cause.
    pub errors: Vec<Diagnostic>,
    pub outputs: BTreeMap<String, Output>,
}

impl Report {
    pub fn succeeded(&self) -> bool {
        self.errors.is_empty() && self.held.is_empty()
    }
}
