//! Fake clusters, each a map of names to values, with a log of all operations and ways to make them fail.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::provider::StackRecord;
use crate::{Diagnostic, Value};

/// A shared handle to all fake clusters.
#[derive(Clone, Default)]
pub struct Cloud(Arc<Mutex<Contents>>);

#[derive(Clone, Default)]
pub struct Contents {
    /// The clusters, by context.
    pub clusters: BTreeMap<String, FakeCluster>,
    pub unreachable: BTreeSet<String>,
    pub log: Vec<String>,
    /// The names of the objects whose steps fail.
    pub failing: BTreeSet<String>,
    /// The objects that report a problem, each for this many more checks.
    pub unhealthy: BTreeMap<String, usize>,
    /// For an object's name, the line that must be in the log before its step can finish.
    pub gates: BTreeMap<String, String>,
    /// Whether some removals have an early phase, which runs before their dependents are removed.
    pub has_pre_removals: bool,
    pub fault: Option<Fault>,
    /// The number of writes so far.
    pub ticks: usize,
    pub serials: u64,
    /// The seed that varies how long steps take.
    pub seed: usize,
}

#[derive(Clone, Default)]
pub struct FakeCluster {
    pub stack_record: Option<StackRecord>,
    /// The objects by name. A namespace is named `name/`, and an object in it `name/thing`.
    pub objects: BTreeMap<String, Live>,
}

#[derive(Clone)]
pub struct Live {
    pub value: Value,
    /// A number that changes each time the object is created, like a UID.
    pub serial: u64,
}

/// A failure to inject at the nth write, to a cluster or to the state.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    FailAt(usize),
    /// This write and all later ones fail, as after `kill -9`.
    DieAt(usize),
}

impl Cloud {
    pub fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap()
    }

    /// Counts a write, and fails if a fault is due.
    pub fn tick(&self) -> Result<(), Diagnostic> {
        let mut contents = self.lock();
        contents.ticks += 1;
        match contents.fault {
            Some(Fault::FailAt(tick)) if tick == contents.ticks => Err(Diagnostic::error("injected failure")),
            Some(Fault::DieAt(tick)) if tick <= contents.ticks => Err(Diagnostic::error("injected death")),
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

    /// Lets other steps run for a while, and then until the log has the line that `gates` lists for `name`.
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
