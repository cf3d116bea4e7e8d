//! Shuffles the edits and scenarios of the randomised plan test by a seed, and hands them out in batches.

use super::edits::{EDITS, Edit};
use super::scenarios::{SCENARIOS, Scenario, Source};

const HAND: std::ops::RangeInclusive<usize> = 12..=24;

/// A single edit, or a scenario of several rounds with the type of its resource.
#[derive(Clone, Copy, Debug)]
pub enum Card {
    Edit(Edit),
    Scenario(Scenario, Source),
}

/// A queue that yields every item once before it repeats any.
pub struct Deck {
    random: fastrand::Rng,
    /// Only items whose `Debug` output contains this text are queued.
    filter: String,
    /// The parity of this counter decides which scenarios use a chart and which a manifest. The next refill, or the
    /// next seed, swaps them.
    turn: u64,
    /// The remaining items, each with its position in the order in which a batch must be run.
    left: Vec<(usize, Card)>,
}

impl Deck {
    pub fn new(seed: u64, filter: String) -> Deck {
        let mut deck = Deck { random: fastrand::Rng::with_seed(seed), filter, turn: seed, left: Vec::new() };
        deck.refill();
        deck
    }

    pub fn is_empty(&self) -> bool {
        self.left.is_empty()
    }

    pub fn refill(&mut self) {
        self.turn += 1;
        let source = |turn: u64| if turn.is_multiple_of(2) { Source::Manifest } else { Source::Chart };
        let scenarios =
            SCENARIOS.iter().zip(self.turn..).map(|(scenario, turn)| Card::Scenario(*scenario, source(turn)));
        let cards = EDITS.iter().copied().map(Card::Edit).chain(scenarios);
        self.left = cards.filter(|card| format!("{card:?}").contains(&self.filter)).enumerate().collect();
        self.random.shuffle(&mut self.left);
    }

    pub fn deal(&mut self) -> Vec<Card> {
        let mut hand = self.left.split_off(self.left.len().saturating_sub(self.random.usize(HAND)));
        hand.sort_by_key(|(position, _)| *position);
        hand.into_iter().map(|(_, card)| card).collect()
    }
}
