//! Clusters that are maps of names to values, with a log of what was done to them and ways to make that fail.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::provider::StackRecord;
use crate::{Diagnostic, Value};

#[derive(Clone, Default)]
pub struct Cloud(Arc<Mutex<Contents>>);

#[derive(Clone, Default)]
pub struct Contents {
    /// By context.
    pub clusters: BTreeMap<String, FakeCluster>,
    pub unreachable: BTreeSet<String>,
    pub log: Vec<String>,
    /// Names whose steps fail.
    pub failing: BTreeSet<String>,
    /// Names whose steps last until a line is in the log.
    pub gates: BTreeMap<String, String>,
    /// Whether removals have preludes.
    pub vacates: bool,
    pub fuse: Option<Fuse>,
    pub ticks: usize,
    pub serials: u64,
    /// Shuffles how long steps take.
    pub seed: usize,
}

#[derive(Clone, Default)]
pub struct FakeCluster {
    pub claim: Option<StackRecord>,
    /// A namespace is `name/`, and what lives in it `name/thing`.
    pub objects: BTreeMap<String, Live>,
}

#[derive(Clone)]
pub struct Live {
    pub value: Value,
    /// New with each creation.
    pub serial: u64,
}

/// Counted in writes, to a cluster or to the state.
#[derive(Clone, Copy, Debug)]
pub enum Fuse {
    FailAt(usize),
    /// Nothing has any effect from then on, as after `kill -9`.
    DieAt(usize),
}

impl Cloud {
    pub fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap()
    }

    pub fn tick(&self) -> Result<(), Diagnostic> {
        let mut contents = self.lock();
        contents.ticks += 1;
        match contents.fuse {
            Some(Fuse::FailAt(tick)) if tick == contents.ticks => Err(Diagnostic::error("injected failure")),
            Some(Fuse::DieAt(tick)) if tick <= contents.ticks => Err(Diagnostic::error("injected death")),
            _ => Ok(()),
        }
    }

    pub fn note(&self, line: String) {
        self.lock().log.push(line);
    }

    pub fn get(&self, cluster: &str, name: &str) -> Option<Live> {
        self.lock().clusters.get(cluster)?.objects.get(name).cloned()
    }

    pub fn put(&self, cluster: &str, name: &str, value: Value) -> Live {
        let mut contents = self.lock();
        contents.serials += 1;
        let serial = contents.serials;
        let objects = &mut contents.clusters.entry(cluster.to_owned()).or_default().objects;
        let live = objects.entry(name.to_owned()).or_insert(Live { value: Value::NULL, serial });
        live.value = value;
        live.clone()
    }

    pub fn delete(&self, cluster: &str, name: &str) -> Result<(), Diagnostic> {
        let mut contents = self.lock();
        let objects = &mut contents.clusters.entry(cluster.to_owned()).or_default().objects;
        if name.ends_with('/') && objects.keys().any(|other| other != name && other.starts_with(name)) {
            return Err(Diagnostic::error(format!("{name} is not empty")));
        }
        objects.remove(name);
        Ok(())
    }

    /// Lets other steps run for a while, and then until the name's gate opens.
    pub async fn work_on(&self, name: &str) -> Result<(), Diagnostic> {
        let turns = name.bytes().fold(self.lock().seed, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into())) % 5;
        for turn in 0..1000 {
            tokio::task::yield_now().await;
            let contents = self.lock();
            if turn >= turns && contents.gates.get(name).is_none_or(|line| contents.log.contains(line)) {
                return Ok(());
            }
        }
        Err(Diagnostic::error(format!("the gate of {name} never opened")))
    }
}
