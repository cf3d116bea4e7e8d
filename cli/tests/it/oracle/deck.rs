//! Deals edits and scenarios in a seeded order.

use super::edits::{EDITS, Edit};
use super::scenarios::{SCENARIOS, Scenario, Source};

const HAND: std::ops::RangeInclusive<usize> = 12..=24;

#[derive(Clone, Copy, Debug)]
pub enum Card {
    Edit(Edit),
    Scenario(Scenario, Source),
}

/// Deals every card once before it deals any again.
pub struct Deck {
    random: fastrand::Rng,
    /// Only cards whose debug form holds this text are dealt.
    filter: String,
    /// Its parity says which scenarios are in a chart. The next refill, or the next seed, has the others there.
    turn: u64,
    /// Each card comes with its place in the order in which a hand must be played.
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
