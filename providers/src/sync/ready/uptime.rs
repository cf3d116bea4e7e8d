//! Tracks the containers that have no readiness probe, until each has stayed up for a minimum time.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

use crate::object::UnprobedContainer;

/// The kubelet reports an exit within this time.
const EXIT_LAG: Duration = Duration::from_secs(1);
/// A container may restart once because a service that it connects to is still starting.
const MAX_RESTARTS: u64 = 1;

/// The history of one workload's containers, by pod name and container name.
#[derive(Default)]
pub(super) struct Uptimes(HashMap<(String, String), ContainerHistory>);

struct ContainerHistory {
    /// The restart count when the container was first seen.
    first_restarts: u64,
    /// When the current run started, and when egs first saw that run. The second time is used in case the node's clock
    /// is ahead.
    run: Option<(Timestamp, Instant)>,
}

/// The state of a workload's containers, ordered from best to worst.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Uptime {
    /// Every container has stayed up for long enough.
    Enough,
    /// A container is running, but not yet for long enough.
    Short,
    /// A container is not running, for the given reason.
    Down(String),
    /// A container has restarted too often during this wait.
    Crashing(String),
}

impl Uptimes {
    /// Returns the worst state among `containers`, which must each stay up for `span`. `now` is the time on the
    /// cluster's clock.
    pub fn evaluate(&mut self, containers: &[UnprobedContainer], span: Duration, now: Timestamp) -> Uptime {
        containers.iter().map(|container| self.evaluate_one(container, span, now)).max().unwrap_or(Uptime::Enough)
    }

    fn evaluate_one(&mut self, container: &UnprobedContainer, span: Duration, now: Timestamp) -> Uptime {
        let key = (container.pod.clone(), container.name.clone());
        let seen = self.0.entry(key).or_insert(ContainerHistory { first_restarts: container.restarts, run: None });
        let same_run = seen.run.filter(|(started, _)| container.started == Some(*started));
        seen.run = same_run.or_else(|| Some((container.started?, Instant::now())));
        match seen.run {
            None if container.restarts > seen.first_restarts + MAX_RESTARTS => Uptime::Crashing(container.problem()),
            None => Uptime::Down(container.problem()),
            Some((_, since)) if container.has_stayed_up(span, now) || since.elapsed() >= span + EXIT_LAG => {
                Uptime::Enough
            }
            Some(_) => Uptime::Short,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPAN: Duration = Duration::from_secs(5);

    fn evaluate(uptimes: &mut Uptimes, restarts: u64, started: Option<i64>, now: i64) -> Uptime {
        let time = |second| Timestamp::from_second(second).unwrap();
        let container =
            UnprobedContainer { pod: "web-0".into(), name: "main".into(), restarts, started: started.map(time) };
        uptimes.evaluate(&[container], SPAN, time(now))
    }

    #[test]
    fn a_restart_resets_the_uptime() {
        let uptimes = &mut Uptimes::default();
        assert_eq!(evaluate(uptimes, 0, Some(100), 104), Uptime::Short);
        assert!(matches!(evaluate(uptimes, 0, None, 105), Uptime::Down(_)));
        assert_eq!(evaluate(uptimes, 1, Some(106), 110), Uptime::Short);
        assert_eq!(evaluate(uptimes, 1, Some(106), 113), Uptime::Enough);
    }

    #[test]
    fn only_the_restarts_during_the_wait_make_a_crash_loop() {
        let uptimes = &mut Uptimes::default();
        assert!(matches!(evaluate(uptimes, 7, None, 100), Uptime::Down(_)));
        assert!(matches!(evaluate(uptimes, 8, None, 110), Uptime::Down(_)));
        assert!(matches!(evaluate(uptimes, 9, None, 120), Uptime::Crashing(_)));
    }
}
