//! Limits how long API requests are retried during an outage. Each step of an apply sets one budget for all its
//! requests.

use std::time::Duration;

use egs_engine::provider::Progress;
use tokio::sync::watch;
use tokio::time::Instant;

/// The minimum time to retry. It applies while planning, and to the requests that a step makes after its timeout.
const MIN_RETRY_TIME: Duration = Duration::from_secs(20);

tokio::task_local! {
    static CURRENT: RetryBudget;
}

/// The deadline for retries in the current task, and a channel that reports the error that is being retried.
#[derive(Clone, Default)]
pub(crate) struct RetryBudget {
    deadline: Option<Instant>,
    faults: Option<watch::Sender<String>>,
    /// The priority of the step's CRD writes: the estimated duration of the chain of steps that wait for it.
    pub(super) urgency: Duration,
}

impl RetryBudget {
    pub fn current() -> RetryBudget {
        CURRENT.try_with(RetryBudget::clone).unwrap_or_default()
    }

    /// Runs a step with a budget of `timeout`, and reports to `progress` the errors that its requests are retrying.
    pub async fn run_step<T>(
        timeout: Duration,
        urgency: Duration,
        progress: &dyn Progress,
        step: impl Future<Output = T>,
    ) -> T {
        let (faults, mut reported) = watch::channel(String::new());
        let reporting = async {
            while reported.changed().await.is_ok() {
                progress.set_status(&format!("waiting: {}", *reported.borrow_and_update()));
            }
            std::future::pending().await
        };
        let budget = RetryBudget { deadline: Some(Instant::now() + timeout), faults: Some(faults), urgency };
        tokio::select! { outcome = budget.scope(step) => outcome, never = reporting => never }
    }

    /// Runs `work` under this budget. A spawned task needs this, because it does not inherit task-local values.
    pub async fn scope<T>(self, work: impl Future<Output = T>) -> T {
        CURRENT.scope(self, work).await
    }

    /// Whether there is still time to retry in an outage that started at `outage_start`.
    pub(super) fn has_time_left(&self, outage_start: Instant) -> bool {
        Instant::now() < self.deadline.unwrap_or(outage_start).max(outage_start + MIN_RETRY_TIME)
    }

    pub fn report(&self, fault: &str) {
        if let Some(faults) = self.faults.as_ref().filter(|faults| *faults.borrow() != fault) {
            faults.send_replace(fault.to_owned());
        }
    }
}
