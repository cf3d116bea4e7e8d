//! The summary at the end of an apply or destroy: which resources were done, failed or held back.

use std::collections::BTreeSet;
use std::time::Duration;

use console::style;
use egs_engine::{Action, Address, Change, Report, Task, Work};

use super::escape;
use super::words::{action_style, count_each, duration};

pub struct Summary<'a> {
    pub changes: &'a [Change],
    pub report: &'a Report,
    pub destroy: bool,
    /// Whether the user interrupted the apply, so that no new step started.
    pub stopped: bool,
    pub took: Duration,
}

impl Summary<'_> {
    /// Renders the summary. Like the plan, it counts resources rather than steps.
    pub fn render(&self) -> String {
        let Summary { changes, report, .. } = self;
        let (command, took) = (if self.destroy { "Destroy" } else { "Apply" }, duration(self.took));
        if report.succeeded() {
            let actions = count_each(changes.iter().map(|change| change.action));
            let parts: Vec<_> =
                actions.iter().map(|(action, number)| format!("{number} {}", action_style(*action).done)).collect();
            return format!(
                "{}\n",
                style(format!("{command} complete in {took}: {}.", parts.join(", "))).green().bold()
            );
        }

        let [done, failed, held] = self.resources_by_result();
        let ending = if self.stopped && report.errors.is_empty() { "stopped" } else { "failed" };
        let counts = format!("{} done, {} failed, {} held back", done.len(), failed.len(), held.len());
        let mut text = format!("{}\n", style(format!("{command} {ending} after {took}: {counts}.")).red().bold());
        for (label, group) in [("done", done), ("failed", failed), ("held back", held)] {
            for (position, address) in group.into_iter().enumerate() {
                let label = if position == 0 { label } else { "" };
                text += &format!("  {label:9}  {}\n", escape::line(address.as_str()));
            }
        }
        text
    }

    /// Returns the resources that were done, that failed, and that were held back, in that order.
    pub fn resources_by_result(&self) -> [BTreeSet<&Address>; 3] {
        let Summary { changes, report, .. } = self;
        if report.succeeded() {
            return [changes.iter().map(|change| &change.address).collect(), BTreeSet::new(), BTreeSet::new()];
        }
        let failed = addresses(&report.failed);
        let unstarted = addresses(&report.not_started);
        let changed = addresses(report.done.iter().filter(|task| matches!(task.work, Work::Change(_))));
        let (mut done, mut held) = (BTreeSet::new(), BTreeSet::new());
        for Change { address, action, .. } in changes.iter().filter(|change| !failed.contains(&change.address)) {
            // A move has no step of its own. It is written to the state before the first step starts.
            let moved = *action == Action::Move && !(report.done.is_empty() && failed.is_empty());
            let is_done = moved || changed.contains(address) && !unstarted.contains(address);
            if is_done { &mut done } else { &mut held }.insert(address);
        }
        [done, failed, held]
    }
}

fn addresses<'a>(tasks: impl IntoIterator<Item = &'a Task>) -> BTreeSet<&'a Address> {
    tasks.into_iter().map(|task| &task.address).collect()
}
