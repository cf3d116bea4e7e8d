//! The lock on a shared state: a lease that expires unless its holder renews it within each *term* (the lease
//! duration).
//!
//! Each machine measures elapsed time itself, so their clocks need not agree.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::{Lease, Store, Version};
use crate::Error;
use crate::backend::now_in_whole_seconds;

const RENEWALS_PER_TERM: u32 = 6;
const POLL: Duration = Duration::from_millis(300);
/// The upper limit on a term, whatever a stored lease says.
const MAX_TERM: Duration = Duration::from_secs(3600);

impl Lease {
    pub(super) fn held_by(&self) -> Option<String> {
        self.holder.as_ref().map(|holder| format!("{holder}, since {}", self.acquired))
    }

    fn term(&self) -> Duration {
        Duration::from_secs(self.seconds).min(MAX_TERM)
    }
}

/// A lease that this run has acquired.
pub(super) struct HeldLease {
    store: Arc<dyn Store>,
    lease: Lease,
    /// The last successful write of the lease. `None` once the lease is lost or released.
    last_write: Mutex<Option<LastWrite>>,
}

struct LastWrite {
    version: Version,
    /// When that write was sent. No other run can have seen it earlier, so the lease lasts at least one term from then.
    renewed: Instant,
}

impl HeldLease {
    /// Acquires the lease. If it is held, waits until it is released or expires, but fails as soon as its holder renews
    /// it.
    pub async fn acquire(store: &Arc<dyn Store>, holder: &str, term: Duration) -> Result<HeldLease, Error> {
        let mut watched: Option<(Version, Instant)> = None;
        loop {
            let found = store.get_lease().await?;
            let may_take = match found.as_ref().and_then(|(lease, version)| Some((lease.held_by()?, lease, version))) {
                None => true,
                Some((holder, lease, version)) => {
                    let (first, since) = watched.get_or_insert_with(|| (version.clone(), Instant::now()));
                    if first != version {
                        return Err(Error::Locked { holder });
                    }
                    since.elapsed() >= lease.term()
                }
            };
            let over = found.as_ref().map(|(_, version)| version);
            if may_take && let Some(held_lease) = HeldLease::take(store, holder, term, over).await? {
                return Ok(held_lease);
            }
            sleep(POLL.mul_f64(0.5 + fastrand::f64())).await;
        }
    }

    /// Tries once to write the lease over the given version. Returns `None` if another run got there first.
    pub async fn take(
        store: &Arc<dyn Store>,
        holder: &str,
        term: Duration,
        over: Option<&Version>,
    ) -> Result<Option<HeldLease>, Error> {
        let lease = Lease {
            holder: Some(holder.to_owned()),
            token: format!("{:016x}", fastrand::u64(..)),
            acquired: now_in_whole_seconds(),
            renewed: Timestamp::now(),
            seconds: term.as_secs().max(1),
        };
        let renewed = Instant::now();
        let version = match store.put_lease(&lease, over).await? {
            Some(version) => Some(version),
            // A request that the client retried conflicts with its own first attempt.
            None => version_if_ours(store.as_ref(), &lease).await?,
        };
        Ok(version.map(|version| HeldLease {
            store: store.clone(),
            lease,
            last_write: Some(LastWrite { version, renewed }).into(),
        }))
    }

    pub fn token(&self) -> &str {
        &self.lease.token
    }

    /// Renews the lease periodically, and returns only if it is lost. A failed renewal is retried at the next interval.
    pub async fn keep_alive(&self) {
        let term = self.lease.term();
        loop {
            sleep(term / RENEWALS_PER_TERM).await;
            if let Ok(Err(Error::LockLost { .. })) = timeout(term, self.renew()).await {
                return;
            }
        }
    }

    pub async fn renew(&self) -> Result<(), Error> {
        self.write(&mut *self.last_write.lock().await, self.lease.holder.clone()).await
    }

    /// Ensures that the lease holds for at least half a term, renewing it if needed.
    pub async fn confirm(&self) -> Result<(), Error> {
        let mut last_write = self.last_write.lock().await;
        match &*last_write {
            Some(fresh) if fresh.renewed.elapsed() < self.lease.term() / 2 => Ok(()),
            _ => self.write(&mut last_write, self.lease.holder.clone()).await,
        }
    }

    pub async fn release(&self) -> Result<(), Error> {
        let mut last_write = self.last_write.lock().await;
        let freed = self.write(&mut last_write, None).await;
        *last_write = None;
        if matches!(freed, Err(Error::LockLost { .. })) { Ok(()) } else { freed }
    }

    async fn write(&self, last_write: &mut Option<LastWrite>, holder: Option<String>) -> Result<(), Error> {
        const ATTEMPTS: usize = 3;
        let mut over = last_write.as_ref().map(|last_write| last_write.version.clone());
        for _ in 0..ATTEMPTS {
            let Some(version) = &over else { break };
            let lease = Lease { holder: holder.clone(), renewed: Timestamp::now(), ..self.lease.clone() };
            let renewed = Instant::now();
            if let Some(version) = self.store.put_lease(&lease, Some(version)).await? {
                *last_write = Some(LastWrite { version, renewed });
                return Ok(());
            }
            // An earlier write may have succeeded although its response was lost.
            over = version_if_ours(self.store.as_ref(), &self.lease).await?;
        }
        *last_write = None;
        Err(Error::LockLost { location: self.store.location() })
    }
}

async fn version_if_ours(store: &dyn Store, ours: &Lease) -> Result<Option<Version>, Error> {
    let found = store.get_lease().await?;
    Ok(found.filter(|(lease, _)| lease.token == ours.token && lease.holder.is_some()).map(|(_, version)| version))
}
