//! A priority queue that limits how many expensive requests, namely CRD writes, a server gets at once. The most urgent
//! request goes first.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use tokio::sync::watch;

/// The number of permits that can be held at once.
const AT_ONCE: usize = 4;
/// The longest time for which one step may hold back less urgent steps. It is limited because urgency is only an
/// estimate.
const LONGEST_HOLD: Duration = Duration::from_secs(5);

/// A place in the queue. Tickets sort by descending urgency, and then by order of arrival.
type Ticket = (Reverse<Duration>, u64);

/// The state of the queue: the tickets that wait for a permit, and those that have one.
#[derive(Default)]
struct State {
    waiting: BTreeSet<Ticket>,
    granted: BTreeSet<Ticket>,
    /// The active holds. A ticket that is less urgent than any of them gets no permit.
    holds: BTreeSet<Ticket>,
    issued: u64,
}

impl State {
    fn advance(&mut self) {
        while self.granted.len() < AT_ONCE
            && let Some(next) = self.waiting.first().copied()
            && self.holds.first().is_none_or(|hold| next.0 <= hold.0)
        {
            self.waiting.remove(&next);
            self.granted.insert(next);
        }
    }
}

/// A semaphore that grants its permits in order of urgency.
#[derive(Default)]
pub(super) struct Queue(watch::Sender<State>);

/// A permit, a hold or a place in the queue, which is released when this value is dropped.
pub(super) struct Permit<'a>(&'a Queue, Ticket);

impl Queue {
    /// Waits for a permit. `urgency` is the estimated duration of the chain of steps that wait for this work.
    pub async fn acquire(&self, urgency: Duration) -> Permit<'_> {
        let permit = self.enter(urgency, |state| &mut state.waiting);
        // `wait_for` fails only if the sender is dropped, and `self` holds the sender.
        let _ = self.0.subscribe().wait_for(|state| state.granted.contains(&permit.1)).await;
        permit
    }

    /// Runs `work` while less urgent requests get no permits, so that they do not slow the server down on what `work`
    /// has sent.
    pub async fn holding_back<T>(&self, urgency: Duration, work: impl Future<Output = T>) -> T {
        let (hold, mut work) = (self.enter(urgency, |state| &mut state.holds), std::pin::pin!(work));
        if let Ok(outcome) = tokio::time::timeout(LONGEST_HOLD, &mut work).await {
            return outcome;
        }
        drop(hold);
        work.await
    }

    fn enter(&self, urgency: Duration, list: fn(&mut State) -> &mut BTreeSet<Ticket>) -> Permit<'_> {
        let mut permit = Permit(self, (Reverse(urgency), 0));
        self.0.send_modify(|state| {
            state.issued += 1;
            permit.1.1 = state.issued;
            list(state).insert(permit.1);
            state.advance();
        });
        permit
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| {
            state.waiting.remove(&self.1);
            state.granted.remove(&self.1);
            state.holds.remove(&self.1);
            state.advance();
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn a_free_permit_goes_to_the_most_urgent_waiter() {
        let queue = Queue::default();
        let mut busy = Vec::from_iter((0..AT_ONCE).map(|_| queue.acquire(Duration::ZERO).now_or_never().unwrap()));
        let [mut idle, mut urgent, mut gone] =
            [1, 2, 3].map(|seconds| Box::pin(queue.acquire(Duration::from_secs(seconds))));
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
        let mut idle = Box::pin(queue.acquire(urgency / 2));
        assert!(poll!(&mut holding).is_pending() && poll!(&mut idle).is_pending());
        assert!(queue.acquire(urgency).now_or_never().is_some());
        tokio::select! { () = holding => panic!("its work never ends"), _ = idle => {} }
    }
}
