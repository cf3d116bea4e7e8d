//! Shuffles the edits and scenarios of the randomised plan test by a seed, and hands them out in batches.

use super::edits::{EDITS, Edit};
use super::scenarios::{SCENARIOS, Scenario, Source};

const BATCH_SIZE: std::ops::RangeInclusive<usize> = 12..=24;

/// A single edit, or a scenario of several rounds with the type of its resource.
#[derive(Clone, Copy, Debug)]
pub enum QueueItem {
    Edit(Edit),
    Scenario(Scenario, Source),
}

/// A queue that yields every item once before it repeats any.
pub struct EditQueue {
    random: fastrand::Rng,
    /// Only items whose `Debug` output contains this text are queued.
    filter: String,
    /// The parity of this counter decides which scenarios use a chart and which a manifest. The next refill, or the
    /// next seed, swaps them.
    turn: u64,
    /// The remaining items, each with its position in the order in which a batch must be run.
    remaining: Vec<(usize, QueueItem)>,
}

impl EditQueue {
    pub fn new(seed: u64, filter: String) -> EditQueue {
        let mut queue = EditQueue { random: fastrand::Rng::with_seed(seed), filter, turn: seed, remaining: Vec::new() };
        queue.refill();
        queue
    }

    pub fn is_empty(&self) -> bool {
        self.remaining.is_empty()
    }

    pub fn refill(&mut self) {
        self.turn += 1;
        let source = |turn: u64| if turn.is_multiple_of(2) { Source::Manifest } else { Source::Chart };
        let scenarios =
            SCENARIOS.iter().zip(self.turn..).map(|(scenario, turn)| QueueItem::Scenario(*scenario, source(turn)));
        let items = EDITS.iter().copied().map(QueueItem::Edit).chain(scenarios);
        self.remaining = items.filter(|item| format!("{item:?}").contains(&self.filter)).enumerate().collect();
        self.random.shuffle(&mut self.remaining);
    }

    pub fn next_batch(&mut self) -> Vec<QueueItem> {
        let mut batch = self.remaining.split_off(self.remaining.len().saturating_sub(self.random.usize(BATCH_SIZE)));
        batch.sort_by_key(|(position, _)| *position);
        batch.into_iter().map(|(_, item)| item).collect()
    }
}
