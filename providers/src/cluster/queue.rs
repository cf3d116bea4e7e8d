//! Turns at heavy work for a server, the most urgent first.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::watch;

const AT_ONCE: usize = 4;
/// Urgency is a guess, so one step's hold may cost the others no more than this.
const LONGEST_HOLD: Duration = Duration::from_secs(5);

type Ticket = (Reverse<Duration>, u64);

#[derive(Default)]
struct Line {
    waiting: BTreeSet<Ticket>,
    served: BTreeSet<Ticket>,
    /// Whoever is less urgent than one of these gets no turn.
    holds: BTreeSet<Ticket>,
    issued: u64,
}

impl Line {
    fn advance(&mut self) {
        while self.served.len() < AT_ONCE
            && let Some(next) = self.waiting.first().copied()
            && self.holds.first().is_none_or(|hold| next.0 <= hold.0)
        {
            self.waiting.remove(&next);
            self.served.insert(next);
        }
    }
}

#[derive(Default)]
pub(super) struct Queue(watch::Sender<Line>);

/// It ends when it is dropped.
pub(super) struct Turn<'a>(&'a Queue, Ticket);

impl Queue {
    /// `urgency` is how long the chain of steps is that waits for the work.
    pub async fn turn(&self, urgency: Duration) -> Turn<'_> {
        let turn = self.enter(urgency, |line| &mut line.waiting);
        // It fails only without a sender, and this is one.
        let _ = self.0.subscribe().wait_for(|line| line.served.contains(&turn.1)).await;
        turn
    }

    /// The less urgent wait while `work` runs, so that what it has handed to the server is not slowed by theirs.
    pub async fn holding_back<T>(&self, urgency: Duration, work: impl Future<Output = T>) -> T {
        let (hold, mut work) = (self.enter(urgency, |line| &mut line.holds), std::pin::pin!(work));
        if let Ok(outcome) = tokio::time::timeout(LONGEST_HOLD, &mut work).await {
            return outcome;
        }
        drop(hold);
        work.await
    }

    fn enter(&self, urgency: Duration, list: fn(&mut Line) -> &mut BTreeSet<Ticket>) -> Turn<'_> {
        let mut turn = Turn(self, (Reverse(urgency), 0));
        self.0.send_modify(|line| {
            line.issued += 1;
            turn.1.1 = line.issued;
            list(line).insert(turn.1);
            line.advance();
        });
        turn
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|line| {
            line.waiting.remove(&self.1);
            line.served.remove(&self.1);
            line.holds.remove(&self.1);
            line.advance();
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn a_free_turn_goes_to_the_most_urgent_that_still_waits() {
        let queue = Queue::default();
        let mut busy = Vec::from_iter((0..AT_ONCE).map(|_| queue.turn(Duration::ZERO).now_or_never().unwrap()));
        let [mut idle, mut urgent, mut gone] =
            [1, 2, 3].map(|seconds| Box::pin(queue.turn(Duration::from_secs(seconds))));
        assert!(poll!(&mut idle).is_pending() && poll!(&mut urgent).is_pending() && poll!(&mut gone).is_pending());
        drop(gone);
        busy.pop();
        assert!(poll!(&mut idle).is_pending());
        drop(urgent.now_or_never().unwrap());
        assert!(poll!(&mut idle).is_ready());
    }

    #[tokio::test]
    async fn a_hold_stops_only_the_less_urgent_and_not_for_ever() {
        let (queue, urgency) = (Queue::default(), Duration::from_secs(2));
        let mut holding = Box::pin(queue.holding_back(urgency, std::future::pending::<()>()));
        let mut idle = Box::pin(queue.turn(urgency / 2));
        assert!(poll!(&mut holding).is_pending() && poll!(&mut idle).is_pending());
        assert!(queue.turn(urgency).now_or_never().is_some());
        tokio::select! { () = holding => panic!("its work never ends"), _ = idle => {} }
    }
}
