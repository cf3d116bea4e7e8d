//! The samples of a benchmark run, grouped by operation and tool.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::{Result, log_progress};

/// How often a read-only command is repeated on each sandbox.
pub const QUICK_REPEATS: usize = 5;

/// The measurements of one run of a command.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Sample {
    pub seconds: f64,
    /// The CPU time of the command and its children.
    pub cpu_seconds: f64,
    /// The CPU time of the sandbox's servers while the command ran.
    pub server_cpu_seconds: f64,
    pub memory_bytes: f64,
    pub requests: f64,
    pub disk_bytes: f64,
    /// The bytes sent to a remote state backend.
    pub sent_bytes: f64,
    /// The planning time. This and `critical_path_seconds` come from egs's `--timings`.
    pub planning_seconds: f64,
    pub critical_path_seconds: f64,
}

/// An operation that is measured. The `Display` implementation describes each one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Install,
    InstallThreeClusters,
    Upgrade(Change),
    Destroy,
    DestroyKeeping,
    NoChange,
    NoChangeWithLatency,
    Changed(Change),
    Render,
    LargeManifest,
    GpuToolkit,
    GpuDriver,
    FleetNoChange,
    FleetChanged { workers: usize, parallelism: usize },
    EngineFirst(usize),
    EngineNoChange(usize),
    Manifests(Backend, usize),
}

/// The release in which one value changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Controller,
    Worker,
}

/// A backend for egs's state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backend {
    Local,
    Kubernetes,
    S3,
}

/// The tool, or combination of tools, that performs an operation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    Egs,
    Helmfile,
    HelmfileAndKubectl,
    HelmfileOneRelease,
    HelmfileTemplate,
    HelmDryRun,
    KubectlApply,
    KubectlGet,
    OpenTofu,
    Scripts,
}

impl Sample {
    pub fn followed_by(self, next: Sample) -> Sample {
        Sample {
            seconds: self.seconds + next.seconds,
            cpu_seconds: self.cpu_seconds + next.cpu_seconds,
            server_cpu_seconds: self.server_cpu_seconds + next.server_cpu_seconds,
            memory_bytes: self.memory_bytes.max(next.memory_bytes),
            requests: self.requests + next.requests,
            ..Sample::default()
        }
    }
}

impl Change {
    pub const ALL: [Change; 2] = [Change::Controller, Change::Worker];
}

impl Backend {
    pub const ALL: [Backend; 3] = [Backend::Local, Backend::Kubernetes, Backend::S3];

    pub fn name(self) -> &'static str {
        match self {
            Backend::Local => "local",
            Backend::Kubernetes => "kubernetes",
            Backend::S3 => "s3",
        }
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Work::Install => write!(f, "Fresh install"),
            Work::InstallThreeClusters => write!(f, "Three clusters, fresh"),
            Work::Upgrade(Change::Controller) => write!(f, "Upgrade of one controller value"),
            Work::Upgrade(Change::Worker) => write!(f, "Upgrade of one worker value"),
            Work::Destroy => write!(f, "Destroy"),
            Work::DestroyKeeping => write!(f, "Destroy, with CRDs and namespaces kept"),
            Work::NoChange => write!(f, "No-change plan"),
            Work::NoChangeWithLatency => write!(f, "No-change plan, 100 ms away"),
            Work::Changed(Change::Controller) => write!(f, "Plan, one controller value changed"),
            Work::Changed(Change::Worker) => write!(f, "Plan, one worker value changed"),
            Work::Render => write!(f, "Render"),
            Work::LargeManifest => write!(f, "5,000 objects in one manifest"),
            Work::GpuToolkit => write!(f, "1,000 GPU nodes, plan of a new toolkit"),
            Work::GpuDriver => write!(f, "1,000 GPU nodes, plan of a new driver"),
            Work::FleetNoChange => write!(f, "Hub and 20 workers, no-change plan"),
            Work::FleetChanged { workers, parallelism } => {
                write!(f, "Plan of a new image on {workers} workers, {parallelism} at a time")
            }
            Work::EngineFirst(count) => write!(f, "Engine, first plan of {count}"),
            Work::EngineNoChange(count) => write!(f, "Engine, no-change plan of {count}"),
            Work::Manifests(backend, count) => write!(f, "{count} manifests, `{}`", backend.name()),
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Tool::Egs => "egs",
            Tool::Helmfile => "Helmfile",
            Tool::HelmfileAndKubectl => "Helmfile, then kubectl",
            Tool::HelmfileOneRelease => "Helmfile, one release",
            Tool::HelmfileTemplate => "helmfile template",
            Tool::HelmDryRun => "Helm's server dry run",
            Tool::KubectlApply => "kubectl apply",
            Tool::KubectlGet => "kubectl get pods",
            Tool::OpenTofu => "OpenTofu",
            Tool::Scripts => "Bash scripts",
        })
    }
}

#[derive(Default)]
pub struct Results(pub BTreeMap<(Work, Tool), Vec<Sample>>);

impl Results {
    pub fn add(&mut self, work: Work, tool: Tool, sample: Sample) {
        log_progress(&format!("{work}, {tool}: {:.2} s", sample.seconds));
        self.0.entry((work, tool)).or_default().push(sample);
    }

    pub fn repeat(&mut self, work: Work, tool: Tool, measure: impl Fn() -> Result<Sample>) -> Result {
        (0..QUICK_REPEATS).try_for_each(|_| measure().map(|sample| self.add(work, tool, sample)))
    }

    /// Returns the median of one measurement, or `None` if this run has no such samples.
    pub fn median(&self, work: Work, tool: Tool, of: impl Fn(&Sample) -> f64) -> Option<f64> {
        self.0.get(&(work, tool)).map(|samples| median(samples, of))
    }

    pub fn seconds(&self, work: Work, tool: Tool) -> Option<f64> {
        self.median(work, tool, |sample| sample.seconds)
    }

    pub fn json(&self) -> Result<String> {
        let named = self.0.iter().map(|((work, tool), samples)| (format!("{work}: {tool}"), samples));
        Ok(serde_json::to_string_pretty(&BTreeMap::from_iter(named))?)
    }
}

pub fn median(samples: &[Sample], of: impl Fn(&Sample) -> f64) -> f64 {
    let mut values: Vec<f64> = samples.iter().map(of).collect();
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// Returns the minimum and the maximum.
pub fn range(samples: &[Sample], of: impl Fn(&Sample) -> f64) -> (f64, f64) {
    samples.iter().map(of).fold((f64::MAX, 0.0), |(min, max), value| (min.min(value), max.max(value)))
}

/// Formats a measurement with about three significant digits.
pub fn format_number(value: f64) -> String {
    match value.abs() {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => format!("{value:.0}"),
    }
}
