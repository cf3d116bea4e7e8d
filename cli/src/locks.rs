//! Takes state locks, and releases them however the command ends.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, process};

use egs_engine::Diagnostic;
use egs_state::{Backend, Error, Writer};
use tokio::time::{sleep, timeout};

use crate::ui::Ui;

const POLL: Duration = Duration::from_millis(200);
/// How long egs waits for a lock before it tells the user who holds it.
const ANNOUNCE_AFTER: Duration = Duration::from_secs(1);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(20);

/// The backends that this command has tried to lock.
#[derive(Default)]
pub struct Locks(Mutex<Vec<Arc<dyn Backend>>>);

impl Locks {
    /// Takes a backend's lock. `max_wait` limits the wait for a holder that is still running. The lock of a dead holder
    /// is always waited for until it expires.
    pub async fn take(
        &self,
        backend: &Arc<dyn Backend>,
        command: &str,
        max_wait: Duration,
        ui: &Ui,
    ) -> Result<Box<dyn Writer>, Diagnostic> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push(backend.clone());
        let (began, this_process, other_holder) = (Instant::now(), holder(command), Mutex::new(None));
        let taking = async {
            loop {
                match backend.lock(&this_process).await {
                    Err(Error::Locked { holder }) if self.count() > 1 && holder.starts_with(&this_process) => {
                        return Err(Diagnostic::error("those are two names for the same location").help("name another"));
                    }
                    Err(Error::Locked { holder }) if began.elapsed() < max_wait => {
                        *other_holder.lock().unwrap_or_else(PoisonError::into_inner) = Some(holder);
                        sleep(POLL).await;
                    }
                    outcome => return Ok(outcome?),
                }
            }
        };
        let announcing = async {
            sleep(ANNOUNCE_AFTER).await;
            let known = other_holder.lock().unwrap_or_else(PoisonError::into_inner).take();
            let holder = if known.is_some() { known } else { backend.holder().await.ok().flatten() };
            if let Some(holder) = holder.filter(|holder| !holder.starts_with(&this_process)) {
                ui.note(&format!("Waiting for the lock of {}.", crate::render::escape::line(&holder)));
            }
            std::future::pending().await
        };
        tokio::select! {
            taken = taking => taken,
            never = announcing => never,
        }
    }

    fn count(&self) -> usize {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).len()
    }

    pub async fn release(self, ui: &Ui) {
        for backend in self.0.into_inner().unwrap_or_else(PoisonError::into_inner) {
            if !matches!(timeout(RELEASE_TIMEOUT, backend.release()).await, Ok(Ok(()))) {
                ui.report(&[Diagnostic::warning("the lock could not be released").help("it expires by itself")]);
            }
        }
    }
}

/// Describes this process to others who find the state locked: its command, user, host and CI job.
fn holder(command: &str) -> String {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let user = variable("USER").map(|user| format!(" of {user}")).unwrap_or_default();
    let github = || {
        let (server, repository) = (variable("GITHUB_SERVER_URL")?, variable("GITHUB_REPOSITORY")?);
        Some(format!("{server}/{repository}/actions/runs/{}", variable("GITHUB_RUN_ID")?))
    };
    let job = github().or_else(|| variable("CI_JOB_URL")).map(|url| format!(" ({url})")).unwrap_or_default();
    let system = rustix::system::uname();
    format!("`egs {command}`, process {}{user} on {}{job}", process::id(), system.nodename().to_string_lossy())
}
