//! How long calls go on trying through a fault, and how urgent they are. A step sets it for all the calls that it makes.

use std::time::Duration;

use egs_engine::provider::Progress;
use tokio::sync::watch;
use tokio::time::Instant;

/// While planning, and for whatever a step still has to do when its time is up.
const LEAST: Duration = Duration::from_secs(20);

tokio::task_local! {
    static CURRENT: RetryBudget;
}

#[derive(Clone, Default)]
pub(crate) struct RetryBudget {
    deadline: Option<Instant>,
    faults: Option<watch::Sender<String>>,
    pub(super) urgency: Duration,
}

impl RetryBudget {
    pub fn current() -> RetryBudget {
        CURRENT.try_with(RetryBudget::clone).unwrap_or_default()
    }

    /// Runs a step, and says which fault its calls are waiting out.
    pub async fn grant<T>(
        timeout: Duration,
        urgency: Duration,
        progress: &dyn Progress,
        step: impl Future<Output = T>,
    ) -> T {
        let (faults, mut told) = watch::channel(String::new());
        let telling = async {
            while told.changed().await.is_ok() {
                progress.doing(&format!("waiting: {}", *told.borrow_and_update()));
            }
            std::future::pending().await
        };
        let allowance = RetryBudget { deadline: Some(Instant::now() + timeout), faults: Some(faults), urgency };
        tokio::select! { outcome = allowance.cover(step) => outcome, never = telling => never }
    }

    /// For work in another task.
    pub async fn cover<T>(self, work: impl Future<Output = T>) -> T {
        CURRENT.scope(self, work).await
    }

    pub(super) fn outlasts(&self, fault_began: Instant) -> bool {
        Instant::now() < self.deadline.unwrap_or(fault_began).max(fault_began + LEAST)
    }

    pub fn tell(&self, fault: &str) {
        if let Some(faults) = self.faults.as_ref().filter(|faults| *faults.borrow() != fault) {
            faults.send_replace(fault.to_owned());
        }
    }
}
