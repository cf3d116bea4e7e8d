//! A fresh folder and sandbox (local API servers) for one tool. Commands run here see no other cluster, cache or
//! setting.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use crate::results::Sample;
use crate::{Bench, Result, log_progress, meter};

pub const KUBECONFIG: &str = "kubeconfig";
/// The share of a core below which a sandbox counts as idle. Each cluster adds [`IDLE_CPU_PER_CLUSTER`] to it.
const IDLE_CPU: f64 = 0.11;
const IDLE_CPU_PER_CLUSTER: f64 = 0.04;
const IDLE_CHECK_INTERVAL: Duration = Duration::from_millis(500);
const MAX_IDLE_CHECKS: usize = 60;

pub struct Workspace<'a> {
    pub bench: &'a Bench,
    folder: TempDir,
    clusters: usize,
    /// How long a pod takes to become ready.
    pub pod_delay: &'static str,
}

impl<'a> Workspace<'a> {
    pub fn new(bench: &'a Bench) -> Result<Workspace<'a>> {
        let workspace = Workspace { bench, folder: TempDir::with_prefix("egs-bench-")?, clusters: 0, pod_delay: "2s" };
        ["home", "bin"].into_iter().try_for_each(|name| fs::create_dir(workspace.path(name)))?;
        for (name, program) in [("bin/etcd", bench.etcd.clone()), ("bin/egs", bench.egs.clone())] {
            let found =
                program.canonicalize().map_err(|error| format!("cannot find {}: {error}", program.display()))?;
            std::os::unix::fs::symlink(found, workspace.path(name))?;
        }
        Ok(workspace)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes `content` as JSON, which is also valid YAML.
    pub fn write(&self, name: &str, content: &Value) -> Result {
        Ok(fs::write(self.path(name), serde_json::to_string_pretty(content)?)?)
    }

    pub fn read(&self, name: &str) -> Result<Value> {
        Ok(serde_yaml::from_str(&fs::read_to_string(self.path(name))?)?)
    }

    pub fn copy_from_upstream(&self, names: &[&str]) -> Result {
        let upstream = self.bench.upstream()?;
        meter::run(self.command("cp", "-R").args(names.iter().map(|name| upstream.join(name))).arg(".")).map(drop)
    }

    /// Starts the clusters of the folder's config.
    pub fn start(&mut self) -> Result {
        meter::run(
            self.egs("sandbox up --pod-delay").arg(self.pod_delay).env("EGS_SANDBOX_AUDIT_DIR", self.path("audit")),
        )?;
        let (_, export) = meter::run(&mut self.egs("sandbox env"))?;
        let words = shell_words::split(&export)?;
        let file = words.iter().find_map(|word| word.strip_prefix("KUBECONFIG="));
        fs::copy(file.ok_or("the sandbox names no kubeconfig")?, self.path(KUBECONFIG))?;
        self.clusters = self.read(KUBECONFIG)?["clusters"].as_array().map_or(0, Vec::len);
        Ok(())
    }

    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let inherited = env::var_os("PATH").unwrap_or_default();
        let first = [self.path("bin"), self.bench.tools.join("bin")];
        let path = env::join_paths(first.into_iter().chain(env::split_paths(&inherited))).unwrap_or(inherited);
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(self.folder.path()).env_clear().env("PATH", path);
        command.env("HOME", self.path("home")).env("KUBECONFIG", self.path(KUBECONFIG));
        command.env("EGS_CACHE_DIR", self.path("cache"));
        command
    }

    pub fn egs(&self, arguments: &str) -> Command {
        self.command(self.path("bin/egs"), arguments)
    }

    /// Waits until the servers are idle, and then runs and measures the command.
    pub fn measure(&self, command: &mut Command) -> Result<(Sample, String)> {
        let server_cpu = || meter::cpu_within(&self.path("cache"));
        let is_idle = |_| {
            let before = server_cpu();
            thread::sleep(IDLE_CHECK_INTERVAL);
            (server_cpu() - before) / IDLE_CHECK_INTERVAL.as_secs_f64()
                < IDLE_CPU + IDLE_CPU_PER_CLUSTER * self.clusters as f64
        };
        if !(0..MAX_IDLE_CHECKS).any(is_idle) {
            log_progress("warning: the servers are still busy, which slows the next command");
        }
        let (requests, cpu) = (self.requests()?, server_cpu());
        let (sample, stdout) = meter::run(command)?;
        Ok((Sample { server_cpu_seconds: server_cpu() - cpu, requests: self.requests()? - requests, ..sample }, stdout))
    }

    pub fn time(&self, command: &mut Command) -> Result<Sample> {
        self.measure(command).map(|(sample, _)| sample)
    }

    fn requests(&self) -> Result<f64> {
        let mut count = 0;
        for log in fs::read_dir(self.path("audit"))? {
            count += fs::read_to_string(log?.path())?.matches(r#""stage":"RequestReceived""#).count();
        }
        Ok(count as f64)
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        // If this fails, the sandbox still stops when its folder is removed.
        let _ = meter::run(&mut self.egs("sandbox down"));
    }
}
