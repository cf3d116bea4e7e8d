//! The performance targets of egs, and a benchmark run's result for each.

use crate::fleet::{self, DEFAULT_PARALLELISM, LOW_PARALLELISM};
use crate::results::Tool::{
    Egs, HelmDryRun, Helmfile, HelmfileAndKubectl, HelmfileTemplate, KubectlApply, OpenTofu, Scripts,
};
use crate::results::{Backend, Change, Results, Sample, Work, range};
use crate::{engine, journal};

/// The factor by which a step may cost more in a stack ten times as large, and still count as constant.
const MAX_GROWTH: f64 = 1.25;

/// A target, which is met if the measured `value` is at most `max`.
pub struct Target {
    pub work: Work,
    pub measure: &'static str,
    pub max: f64,
    pub value: f64,
}

/// Returns the targets that this run has measured. With an `old_etcd`, a server cannot answer a consistent list from
/// its cache.
pub fn of(results: &Results, old_etcd: bool) -> Vec<Target> {
    let seconds = |work, tool| results.seconds(work, tool);
    let share = |work, peer: Option<f64>| Some(seconds(work, Egs)? / peer?);
    let ratio =
        |work, peer, of: fn(&Sample) -> f64| Some(results.median(work, Egs, of)? / results.median(work, peer, of)?);
    let time = |work, peer| ratio(work, peer, |it| it.seconds);
    let megabytes = |work| results.0.get(&(work, Egs)).map(|samples| range(samples, |it| it.memory_bytes).1 / 1e6);
    let mut targets = Vec::new();
    let mut add = |work, measure, max, value: Option<f64>| {
        targets.extend(value.map(|value| Target { work, measure, max, value }));
    };

    add(Work::Install, "of Helmfile's time", 0.6, time(Work::Install, Helmfile));
    add(Work::Install, "of Helmfile's memory", 1.0, ratio(Work::Install, Helmfile, |it| it.memory_bytes));
    add(Work::Install, "of Helmfile's requests", 1.5, ratio(Work::Install, Helmfile, |it| it.requests));
    add(Work::InstallThreeClusters, "of the scripts' time", 0.25, time(Work::InstallThreeClusters, Scripts));
    for work in Change::ALL.map(Work::Upgrade) {
        add(work, "of the time of `helmfile sync`", 0.5, time(work, Helmfile));
    }
    add(Work::NoChange, "of OpenTofu's time", if old_etcd { 0.5 } else { 0.3 }, time(Work::NoChange, OpenTofu));
    add(Work::Destroy, "of the time of Helmfile, then kubectl", 0.7, time(Work::Destroy, HelmfileAndKubectl));
    add(Work::DestroyKeeping, "of Helmfile's time", 1.0, time(Work::DestroyKeeping, Helmfile));
    let work = Work::FleetChanged { workers: fleet::SIZES[1], parallelism: DEFAULT_PARALLELISM };
    add(work, "of the own CPU of `helmfile template`", 1.0, ratio(work, HelmfileTemplate, |it| it.cpu_seconds));
    let [few, many] = fleet::SIZES.map(|workers| Work::FleetChanged { workers, parallelism: LOW_PARALLELISM });
    let further = (fleet::SIZES[1] - fleet::SIZES[0]) as f64;
    let each = megabytes(few).zip(megabytes(many)).map(|(few, many)| (many - few) / further);
    add(many, "MB for each further worker", 4.0, each);
    add(
        many,
        "of the memory with 10 at a time",
        1.0,
        megabytes(many).zip(megabytes(work)).map(|(low, high)| low / high),
    );
    add(
        Work::LargeManifest,
        "of the time of `kubectl apply --server-side`",
        0.5,
        time(Work::LargeManifest, KubectlApply),
    );

    for work in Change::ALL.map(Work::Changed) {
        let peers = seconds(work, HelmfileTemplate).zip(seconds(work, HelmDryRun)).map(|(render, run)| render + run);
        add(work, "of `helmfile template` and a server dry run", 0.5, share(work, peers));
    }
    add(Work::Render, "of `helmfile template`", 1.0, time(Work::Render, HelmfileTemplate));
    let delay = seconds(Work::NoChangeWithLatency, Egs)
        .zip(seconds(Work::NoChange, Egs))
        .map(|(relayed, direct)| relayed - direct);
    add(Work::NoChangeWithLatency, "seconds longer", 1.0, delay);
    let added = megabytes(Work::GpuDriver).zip(megabytes(Work::GpuToolkit)).map(|(with, without)| with - without);
    add(Work::GpuDriver, "MB more than a plan that lists no pods", 100.0, added);
    add(Work::FleetNoChange, "seconds", 3.0, seconds(Work::FleetNoChange, Egs));
    add(Work::FleetNoChange, "MB", 200.0, megabytes(Work::FleetNoChange));

    for [small, large] in [engine::SIZES.map(Work::EngineFirst), engine::SIZES.map(Work::EngineNoChange)] {
        add(large, "seconds", 2.0, seconds(large, Egs));
        add(large, "MB", 300.0, megabytes(large));
        add(large, "times the time of a tenth as many", 12.0, share(large, seconds(small, Egs)));
    }
    for backend in Backend::ALL {
        let growth = |of: fn(&Sample) -> f64| {
            let each = |size| Some(results.median(Work::Manifests(backend, size), Egs, of)? / size as f64);
            Some(each(journal::SIZES[1])? / each(journal::SIZES[0])?)
        };
        let work = Work::Manifests(backend, journal::SIZES[1]);
        let bytes = if backend == Backend::Local { growth(|it| it.disk_bytes) } else { growth(|it| it.sent_bytes) };
        add(work, "of the state's bytes per step with a tenth as many", MAX_GROWTH, bytes);
        add(work, "of the time per step with a tenth as many", MAX_GROWTH, growth(|it| it.seconds));
    }
    targets
}
