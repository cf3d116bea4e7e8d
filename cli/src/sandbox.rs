//! Starts and stops a config's sandbox: throwaway local clusters, with a state that is deleted along with them.

use std::path::{self, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fmt, fs, io};

use egs_engine::{Config, Diagnostic};
use egs_providers::tools::{Tool, Tools};
use egs_sandbox::{Programs, Settings};

use crate::args::{SandboxArgs, parse_gpu_nodes, parse_pod_delay, parse_profile};
use crate::layout::{Layout, io_error};
use crate::render::words::duration;
use crate::ui::Ui;

const POD_DELAY_VARIABLE: &str = "EGS_SANDBOX_POD_DELAY";
const PROFILE_VARIABLE: &str = "EGS_SANDBOX_PROFILE";
const GPU_NODES_VARIABLE: &str = "EGS_SANDBOX_GPU_NODES";
const ADMISSION_VARIABLE: &str = "EGS_SANDBOX_ADMISSION";
const AUDIT_VARIABLE: &str = "EGS_SANDBOX_AUDIT_DIR";

pub struct Sandbox<'a> {
    layout: &'a Layout,
    clusters: egs_sandbox::Sandbox,
}

impl<'a> Sandbox<'a> {
    pub fn of(layout: &'a Layout) -> Sandbox<'a> {
        Sandbox { layout, clusters: egs_sandbox::Sandbox::at(layout.sandbox()) }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.clusters.kubeconfig()
    }

    /// Returns the names of the running clusters, or `None` if the sandbox is not running.
    pub async fn running(&self) -> Option<Vec<String>> {
        self.clusters.running().await
    }

    /// Starts each of the config's clusters that is not running yet. A cluster that only the state still names is
    /// already running, because clusters stop only with the sandbox, and that deletes the state too.
    pub async fn up(&self, config: &Config, args: SandboxArgs, tools: &Tools, ui: &Ui) -> Result<(), Diagnostic> {
        let admission_webhooks = env::var_os(ADMISSION_VARIABLE).is_some_and(|value| value == "1");
        let profile = or_variable(args.profile, PROFILE_VARIABLE, parse_profile)?;
        let gpu_nodes = or_variable(args.gpu_nodes, GPU_NODES_VARIABLE, parse_gpu_nodes)?.unwrap_or_default();
        let mut settings = Settings { admission_webhooks, profile, gpu_nodes, ..Settings::default() };
        if let Some(delay) = or_variable(args.pod_delay, POD_DELAY_VARIABLE, parse_pod_delay)? {
            settings.pod_delay = delay;
        }
        if let Some(folder) = env::var_os(AUDIT_VARIABLE).filter(|folder| !folder.is_empty()) {
            settings.audit_folder = Some(path::absolute(&folder).map_err(io_error(folder.as_ref()))?);
        }
        // Helm is only prefetched here. A failure is reported later, by whatever needs Helm.
        let (started, _) = tokio::join!(self.start(config, &settings, tools, ui), tools.locate(Tool::Helm));
        started
    }

    async fn start(&self, config: &Config, settings: &Settings, tools: &Tools, ui: &Ui) -> Result<(), Diagnostic> {
        let (etcd, kube_apiserver, kube_controller_manager) = tokio::try_join!(
            tools.locate(Tool::Etcd),
            tools.locate(Tool::KubeApiserver),
            tools.locate(Tool::KubeControllerManager),
        )
        .map_err(failed)?;
        let programs = Programs { etcd, kube_apiserver, kube_controller_manager };
        let names: Vec<String> = config.clusters().map(|cluster| cluster.name.clone()).collect();
        let mut supervisor = Command::new(env::current_exe().map_err(failed)?);
        // The supervisor outlives this process, so it should not keep the user's folder in use.
        supervisor.args(["sandbox", "serve"]).current_dir("/");

        let (began, spinner) = (Instant::now(), ui.spinner("Starting the sandbox"));
        let started = self.clusters.up(&names, &programs, settings, supervisor).await.map_err(failed)?;
        // On a real cluster, its administrator has created the home namespace.
        for cluster in config.clusters() {
            if let Some(home) = &cluster.home_namespace {
                self.clusters.create_namespace(&cluster.name, home).await.map_err(failed)?;
            }
        }
        drop(spinner);
        if started.fresh {
            self.discard_state()?;
        }
        if !started.added.is_empty() {
            ui.note(&format!("Started {} in the sandbox in {}.", started.added.join(", "), duration(began.elapsed())));
        }
        Ok(())
    }

    /// Stops the sandbox and deletes its state. Returns whether the sandbox was running.
    pub async fn down(&self) -> Result<bool, Diagnostic> {
        let was_running = self.clusters.down().await.map_err(failed)?;
        self.discard_state()?;
        Ok(was_running)
    }

    pub fn reminder(&self, ui: &'a Ui) -> Reminder<'a> {
        Reminder { layout: self.layout, ui }
    }

    fn discard_state(&self) -> Result<(), Diagnostic> {
        let states = self.layout.sandbox_states();
        match fs::remove_dir_all(&states) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(io_error(&states)(error)),
            _ => Ok(()),
        }
    }
}

/// Tells the user that the sandbox keeps running. It prints when dropped, so that an interrupted command prints it too.
pub struct Reminder<'a> {
    layout: &'a Layout,
    ui: &'a Ui,
}

impl Drop for Reminder<'_> {
    fn drop(&mut self) {
        let Reminder { layout, ui } = self;
        ui.note("\nThe sandbox keeps running.");
        ui.note(&format!("  To look inside:  eval \"$({})\"", layout.command("sandbox env")));
        ui.note(&format!("  To stop it:      {}", layout.command("sandbox down")));
    }
}

pub fn failed(error: impl fmt::Display) -> Diagnostic {
    Diagnostic::error(error.to_string()).within("sandbox")
}

/// Returns the value of a flag, or else that of the environment variable that stands in for it.
fn or_variable<T, E: Into<String>>(
    flag: Option<T>,
    name: &str,
    parse: fn(&str) -> Result<T, E>,
) -> Result<Option<T>, Diagnostic> {
    let variable = || env::var_os(name).filter(|text| !text.is_empty()).map(|text| parse(&text.to_string_lossy()));
    flag.map(Ok).or_else(variable).transpose().map_err(|error| Diagnostic::error(error).within(name))
}
