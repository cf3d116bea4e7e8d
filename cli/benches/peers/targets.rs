//! The performance targets of egs, and a benchmark run's result for each.

use crate::results::Tool::{Egs, HelmDryRun, Helmfile, HelmfileTemplate, OpenTofu, Scripts};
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

/// Returns the targets that this run has measured.
pub fn of(results: &Results) -> Vec<Target> {
    let seconds = |work, tool| results.seconds(work, tool);
    let share = |work, peer: Option<f64>| Some(seconds(work, Egs)? / peer?);
    let megabytes = |work| results.0.get(&(work, Egs)).map(|samples| range(samples, |it| it.memory_bytes).1 / 1e6);
    let mut targets = Vec::new();
    let mut add = |work, measure, max, value: Option<f64>| {
        targets.extend(value.map(|value| Target { work, measure, max, value }));
    };

    add(Work::NoChange, "of OpenTofu's time", 0.5, share(Work::NoChange, seconds(Work::NoChange, OpenTofu)));
    for work in Change::ALL.map(Work::Changed) {
        let peers = seconds(work, HelmfileTemplate).zip(seconds(work, HelmDryRun)).map(|(render, run)| render + run);
        add(work, "of `helmfile template` and a server dry run", 0.5, share(work, peers));
    }
    add(Work::Render, "of `helmfile template`", 1.0, share(Work::Render, seconds(Work::Render, HelmfileTemplate)));
    add(Work::Install, "of Helmfile's time", 0.75, share(Work::Install, seconds(Work::Install, Helmfile)));
    let over_its_path = results.median(Work::Install, Egs, |it| it.seconds / it.critical_path_seconds);
    add(Work::Install, "of its critical path, planning included", 1.1, over_its_path);
    add(
        Work::InstallThreeClusters,
        "of the scripts' time",
        0.35,
        share(Work::InstallThreeClusters, seconds(Work::InstallThreeClusters, Scripts)),
    );
    let faster = seconds(Work::Destroy, Helmfile).zip(seconds(Work::Destroy, OpenTofu)).map(|(a, b)| a.min(b));
    add(Work::Destroy, "of the faster peer's time", 0.8, share(Work::Destroy, faster));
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
