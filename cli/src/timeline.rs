//! Records when each step of an apply ran, and finds the critical path: the chain of steps that set the total time.

use std::time::Duration;

use egs_engine::{Event, Task};

/// When one step ran. Times are measured from the start of the apply.
pub struct StepTiming {
    pub task: Task,
    pub start: Duration,
    pub end: Duration,
    pub has_failed: bool,
    pub is_critical: bool,
}

/// The measurements that `apply --timings` shows.
pub struct Timings {
    pub planning: Duration,
    /// How long the apply would have taken with unlimited parallelism, if each step took as long as it did.
    pub critical_path: Duration,
    /// The steps that ran, in the order in which they started.
    pub spans: Vec<StepTiming>,
}

/// The times recorded so far for one step, and the ids of the steps that it waits for.
#[derive(Clone, Default)]
struct StepTimes {
    waits_for: Vec<usize>,
    start: Duration,
    /// When the step finished its first part, which lets the steps that need only that part start.
    written: Option<Duration>,
    /// When the step let its dependents start, while it went on to confirm its change.
    confirming: Option<Duration>,
    end: Option<Duration>,
}

/// Collects the engine's events during an apply. Steps are indexed by task id, and a task's id is higher than the ids
/// of the tasks that it waits for.
#[derive(Default)]
pub struct Timeline {
    tasks: Vec<Task>,
    runs: Vec<StepTimes>,
    failed: Vec<usize>,
}

impl Timeline {
    pub fn note(&mut self, event: &Event<'_>, now: Duration) {
        match *event {
            Event::Scheduled(tasks) => {
                self.runs = tasks
                    .iter()
                    .map(|task| StepTimes { waits_for: task.waits_for.clone(), ..StepTimes::default() })
                    .collect();
                self.tasks = tasks.to_vec();
            }
            Event::Started(task) => self.runs[task.id].start = now,
            Event::Written(task) => self.runs[task.id].written = Some(now),
            Event::Confirming(task) => self.runs[task.id].confirming = Some(now),
            Event::Done(task, _) => self.runs[task.id].end = Some(now),
            Event::Failed(task, _) => {
                self.runs[task.id].end = Some(now);
                self.failed.push(task.id);
            }
            _ => {}
        }
    }

    pub fn timings(self, planning: Duration) -> Timings {
        let (critical_path, chain) = longest_chain(&self.runs);
        let span = |(task, run): (Task, StepTimes)| {
            let (has_failed, is_critical) = (self.failed.contains(&task.id), chain.binary_search(&task.id).is_ok());
            Some(StepTiming { task, start: run.start, end: run.end?, has_failed, is_critical })
        };
        let mut spans: Vec<StepTiming> = self.tasks.into_iter().zip(self.runs).filter_map(span).collect();
        spans.sort_by_key(|span| span.start);
        Timings { planning, critical_path, spans }
    }
}

/// Returns the duration of the critical path, and the ids of its steps in order.
fn longest_chain(runs: &[StepTimes]) -> (Duration, Vec<usize>) {
    // For each step, this holds its earliest possible start, and the step that it would have waited for last.
    let mut earliest: Vec<(Duration, Option<usize>)> = Vec::new();
    for run in runs {
        let release = |id: &usize| {
            let first = &runs[*id];
            let released = [first.end, first.confirming].into_iter().flatten().find(|time| *time <= run.start);
            let released = released.or(first.written)?;
            Some((earliest[*id].0 + released.saturating_sub(first.start), Some(*id)))
        };
        earliest.push(run.waits_for.iter().filter_map(release).max().unwrap_or_default());
    }
    let end = |(id, run): (usize, &StepTimes)| Some((earliest[id].0 + run.end?.saturating_sub(run.start), Some(id)));
    let (length, last) = runs.iter().enumerate().filter_map(end).max().unwrap_or_default();
    let mut chain = Vec::from_iter(std::iter::successors(last, |id| earliest[*id].1));
    chain.reverse();
    (length, chain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(waits_for: &[usize], start: u64, end: u64) -> StepTimes {
        let (start, end) = (Duration::from_secs(start), Some(Duration::from_secs(end)));
        StepTimes { waits_for: waits_for.to_vec(), start, end, ..StepTimes::default() }
    }

    #[test]
    fn waiting_for_a_free_slot_is_not_on_the_critical_path() {
        let runs = [run(&[], 0, 4), run(&[], 4, 7), run(&[1], 7, 9), run(&[], 9, 10)];
        assert_eq!(longest_chain(&runs), (Duration::from_secs(5), vec![1, 2]));
    }

    #[test]
    fn a_lookup_that_started_written_counts_only_that_part() {
        let chart = StepTimes { written: Some(Duration::from_secs(3)), ..run(&[], 0, 10) };
        let runs = [chart, run(&[0], 3, 4), run(&[1], 4, 12)];
        assert_eq!(longest_chain(&runs), (Duration::from_secs(12), vec![0, 1, 2]));
    }

    #[test]
    fn a_step_that_was_held_back_is_left_out() {
        let runs = [run(&[], 0, 2), StepTimes { waits_for: vec![0], ..StepTimes::default() }];
        assert_eq!(longest_chain(&runs), (Duration::from_secs(2), vec![0]));
        assert_eq!(longest_chain(&[]), (Duration::ZERO, vec![]));
    }
}
