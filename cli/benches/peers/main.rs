//! Benchmarks egs against its peers (Helmfile, OpenTofu and the EGS vendor's scripts) on fresh sandboxes, which are
//! local API servers. `.ci/bench` fetches the programs and starts this binary. `docs/performance.md` describes the
//! method. The vendor is Avesha, and EGS is its GPU platform.

mod bucket;
mod chart;
mod engine;
mod fleet;
mod gpus;
mod helmfile;
mod installs;
mod journal;
mod manifest;
mod meter;
mod relay;
mod report;
mod results;
mod sample;
mod targets;
mod tofu;
mod workspace;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs, io};

use clap::{Parser, ValueEnum};

use crate::results::Results;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
#[command(name = ".ci/bench", bin_name = ".ci/bench", about = "Measures egs against its peers")]
struct Bench {
    /// The parts to run; all by default
    parts: Vec<Part>,
    /// How often each install is repeated
    #[arg(long, default_value = "3")]
    repeats: NonZeroUsize,
    /// A checkout of kubeslice-ent/egs-installation
    #[arg(long, env = "EGS_UPSTREAM", value_name = "DIR")]
    upstream: Option<PathBuf>,
    /// The conda environment that holds the other tools
    #[arg(long, value_name = "DIR")]
    tools: PathBuf,
    /// The folder for the report, its chart and the samples
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The etcd to use
    #[arg(long, env = "EGS_BENCH_ETCD", value_name = "FILE")]
    etcd: PathBuf,
    /// The build to measure, in every part but `engine`
    #[arg(long, value_name = "FILE", default_value = env!("CARGO_BIN_EXE_egs"))]
    egs: PathBuf,
    /// The base of relative paths, since Cargo changes the working directory
    #[arg(long, hide = true, default_value = ".")]
    from: PathBuf,
    /// Ignored; `cargo bench` passes this flag
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Install, plan, upgrade and destroy on one cluster, with egs, Helmfile and OpenTofu
    Sample,
    /// Only the installs and renders of `sample`, with egs and Helmfile
    Install,
    /// Install on one cluster and on three, with egs and the Bash scripts
    Scripts,
    /// Plan a hub with 5 workers and then with 20, beside `helmfile template`
    Fleet,
    /// Apply 5,000 objects in one manifest, with egs and kubectl
    Manifest,
    /// Compile and plan 10,000 resources
    Engine,
    /// Apply 2,000 manifests on each state backend
    Journal,
    /// Plan a driver upgrade on 1,000 GPU nodes with 20,000 pods
    Gpus,
}

impl Bench {
    fn has(&self, part: Part) -> bool {
        self.parts.is_empty() || self.parts.contains(&part)
    }

    fn upstream(&self) -> Result<PathBuf> {
        let checkout = self.upstream.as_ref().filter(|path| path.join(sample::CONFIG).is_file());
        Ok(checkout.ok_or("set EGS_UPSTREAM to a checkout of kubeslice-ent/egs-installation")?.canonicalize()?)
    }

    fn measure(&self, results: &mut Results) -> Result {
        if [Part::Sample, Part::Install, Part::Scripts, Part::Fleet].into_iter().any(|part| self.has(part)) {
            self.upstream()?;
        }
        if self.has(Part::Engine) {
            engine::measure(results)?;
        }
        if self.has(Part::Gpus) {
            gpus::measure(self, results)?;
        }
        // The tools take turns, so that a slow period on the machine affects all of them.
        for _ in 0..self.repeats.get() {
            if self.has(Part::Sample) {
                installs::against_planners(self, results)?;
            } else if self.has(Part::Install) {
                installs::against_helmfile(self, results)?;
            }
            if self.has(Part::Scripts) {
                installs::against_scripts(self, results)?;
            }
            if self.has(Part::Manifest) {
                manifest::measure(self, results)?;
            }
            if self.has(Part::Journal) {
                journal::measure(self, results)?;
            }
        }
        if self.has(Part::Fleet) { fleet::measure(self, results) } else { Ok(()) }
    }

    /// Measures, and writes the report. If a measurement fails, the earlier ones are still reported.
    fn run(&self) -> Result {
        env::set_current_dir(&self.from)?;
        fs::create_dir_all(&self.out)?;
        let mut results = Results::default();
        let outcome = self.measure(&mut results);
        let report = report::markdown(self, &results)?;
        fs::write(self.out.join("report.md"), &report)?;
        fs::write(self.out.join("performance.svg"), chart::svg(&results))?;
        fs::write(self.out.join("samples.json"), results.json()?)?;
        io::stdout().write_all(report.as_bytes())?;
        outcome
    }
}

fn log_progress(text: &str) {
    // A closed stderr cannot be reported anywhere.
    let _ = writeln!(io::stderr(), "{text}");
}

fn main() -> ExitCode {
    let outcome = match env::var_os(engine::FOLDER_VARIABLE) {
        Some(folder) => engine::plan_in(folder.as_ref()),
        None => Bench::parse().run(),
    };
    outcome
        .inspect_err(|error| log_progress(&format!("error: {error}")))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
