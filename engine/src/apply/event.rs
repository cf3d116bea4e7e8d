//! The events that an apply emits while it runs, and its final report.

use std::collections::BTreeMap;
use std::time::Duration;

use egs_state::Output;

use crate::{Action, Address, Diagnostic};

/// A step that has work to do.
#[derive(Clone, Debug)]
pub struct Task {
    /// The task's index in [`Event::Scheduled`].
    pub id: usize,
    pub address: Address,
    pub cluster: Option<String>,
    pub work: Work,
    /// The ids of the tasks that must finish first.
    pub waits_for: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// The early phase of a change, which runs ahead of the rest.
    Prepare,
    Read,
    /// The check that a rollout's earlier batches stay healthy, before its next one.
    Soak,
    Change(Action),
}

pub enum Event<'a> {
    Scheduled(&'a [Task]),
    Started(&'a Task),
    Status(&'a Task, &'a str),
    Warned(&'a Task, &'a str),
    /// The task continues, but the lookups or removals that need only its writes may start.
    Written(&'a Task),
    /// The task has made its change and is checking that it stays healthy. Its dependents may start.
    Confirming(&'a Task),
    Done(&'a Task, Duration),
    Failed(&'a Task, Duration),
}

pub trait Observer: Send + Sync {
    fn event(&self, event: Event<'_>);
}

#[derive(Default)]
pub struct Report {
    pub done: Vec<Task>,
    pub failed: Vec<Task>,
    /// The tasks that never started, because of a failure or an interrupt.
    pub not_started: Vec<Task>,
    /// The errors, without duplicates.
    pub errors: Vec<Diagnostic>,
    pub outputs: BTreeMap<String, Output>,
}

impl Report {
    pub fn succeeded(&self) -> bool {
        self.errors.is_empty() && self.not_started.is_empty()
    }
}
