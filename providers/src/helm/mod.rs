//! Helm 3 and 4 as a child process, and the records that it keeps. Values go to it on stdin, never as arguments.

mod assign;
mod flags;
mod habits;
mod keys;
mod package;
mod pull;
mod relay;
mod release;
mod render;
mod zone;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use egs_engine::Diagnostic;
use tokio::process::Command;
use tokio::sync::Semaphore;

pub(crate) use crate::object::Release;
pub(crate) use flags::{Flags, Overlay};
pub(crate) use habits::Habits;
pub(crate) use package::Package;
pub(crate) use pull::Remote;
pub(crate) use relay::{Groups, Relay, Rules};
pub(crate) use release::{Head, Record, Status};
pub(crate) use render::{Mode, Rendered, Rendering};

use crate::cluster::Api;
use crate::process::{self, Ended, Pace, Terms};
use crate::tools::{Tool, Tools};

const OLDEST: (u32, u32) = (3, 15);
/// Its source shows that up to here Helm has no use for the schemas of OpenAPI 3.
const NEWEST_KNOWN: (u32, u32) = (4, 2);
/// Helm lives briefly and allocates much. With Go's default, a third of its time goes to collecting garbage.
const GC_PERCENT: &str = "400";
/// For what Helm does besides waiting.
const WORK_TIMEOUT: Duration = Duration::from_secs(300);

pub(crate) struct Helm {
    program: PathBuf,
    pub version: String,
    is_four: bool,
    is_known: bool,
    /// Rendering is bound by the processor.
    renders: Semaphore,
    identity: relay::Identity,
}

/// One run of Helm that changes a release.
#[derive(Clone, Copy)]
pub(crate) struct Order<'a> {
    pub release: &'a Release,
    pub timeout: Duration,
    pub hooks: usize,
    pub pace: Pace,
}

/// One install or upgrade.
#[derive(Clone, Copy)]
pub(crate) struct Deployment<'a> {
    pub package: &'a Package,
    pub values: &'a str,
    pub flags: &'a Flags,
    pub stack: &'a str,
    /// The one that it will make.
    pub revision: u64,
    pub is_upgrade: bool,
    pub is_server_side: bool,
    pub wait: bool,
    pub skips_hooks: bool,
    /// If not, the cluster gets no record, and Helm prints it instead.
    pub is_recorded: bool,
}

impl Helm {
    pub async fn locate(tools: &Tools) -> Result<Helm, Diagnostic> {
        let program = tools.locate(Tool::Helm).await.map_err(|error| Diagnostic::error(error.to_string()))?;
        let cores = std::thread::available_parallelism().map_or(2, usize::from);
        let identity =
            relay::Identity::generate().map_err(|error| Diagnostic::error(format!("cannot make a key: {error}")))?;
        let helm = Helm {
            program,
            version: String::new(),
            is_four: false,
            is_known: false,
            renders: Semaphore::new(cores),
            identity,
        };
        let version = run(helm.command(["version", "--template", "{{.Version}}"]), "", WORK_TIMEOUT).await?;
        match major_and_minor(&version) {
            Some(found) if found >= OLDEST => Ok(Helm {
                version: version.trim().to_owned(),
                is_four: found.0 >= 4,
                is_known: found <= NEWEST_KNOWN,
                ..helm
            }),
            _ => Err(Diagnostic::error(format!(
                "{} is Helm {}, and egs needs {}.{} or later",
                helm.program.display(),
                version.trim(),
                OLDEST.0,
                OLDEST.1
            ))
            .help("upgrade it, or take it off PATH so that egs fetches its own")),
        }
    }

    fn command<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new(&self.program);
        clear_cluster_overrides(&mut command);
        // Debug output holds the values and the rendered Secrets.
        command.env_remove("HELM_DEBUG").args(arguments);
        command.envs(std::env::var_os("GOGC").is_none().then_some(("GOGC", GC_PERCENT)));
        command
    }

    pub async fn relay(&self, api: &Arc<Api>, rules: Rules) -> Result<Relay, Diagnostic> {
        Relay::open(&self.identity, api, Rules { abridges_schemas: self.is_known, ..rules }).await
    }

    /// Without a relay it reaches no cluster.
    fn on_release(&self, verb: &str, release: &Release, relay: Option<&Relay>) -> Command {
        let mut command = self.command([verb, &release.name]);
        command.arg(format!("--namespace={}", release.namespace)).env("KUBECONFIG", "/dev/null");
        relay.inspect(|relay| relay.lead(&mut command));
        command
    }

    /// Helm 4's own default also waits for custom resources, and can time out on healthy ones.
    fn wait_flag(&self) -> &'static str {
        if self.is_four { "--wait=legacy" } else { "--wait" }
    }

    /// Helm 4 keeps to the way in which a release was last written.
    pub fn applies_on_the_server(&self, flags: &Flags, last: Option<&Record>) -> bool {
        self.is_four && last.is_none_or(|last| last.is_server_side && !flags.replaces_objects())
    }

    pub async fn deploy(
        &self,
        relay: &Relay,
        order: Order<'_>,
        deployment: Deployment<'_>,
    ) -> Result<String, Diagnostic> {
        let Deployment { flags, is_upgrade, stack, revision, .. } = deployment;
        let mut command = self.on_release(if is_upgrade { "upgrade" } else { "install" }, order.release, Some(relay));
        // egs has created the CRDs. Without `--reset-values`, empty values would mean the last release's.
        command.arg(deployment.package.path()).args([
            "--values=-",
            "--skip-crds",
            if is_upgrade { "--reset-values" } else { "--replace" },
        ]);
        command.arg(format!("--labels={}", release::labels(stack, revision)));
        command.args(deployment.wait.then(|| flags.wait_strategy(self.is_four).unwrap_or(self.wait_flag())));
        command.args(flags.for_deployment(self.is_four, is_upgrade));
        command.args(deployment.skips_hooks.then_some("--no-hooks"));
        command.args((!deployment.is_recorded).then_some("--output=json"));
        // The plan has shown which of others' fields this overwrites.
        command.args(deployment.is_server_side.then_some("--force-conflicts"));
        order.carry_out(command, deployment.values, relay).await
    }

    pub async fn roll_back(
        &self,
        relay: &Relay,
        order: Order<'_>,
        to: &Record,
        hooks: bool,
    ) -> Result<String, Diagnostic> {
        let mut command = self.on_release("rollback", order.release, Some(relay));
        command.arg(to.revision.to_string()).arg(self.wait_flag()).args((!hooks).then_some("--no-hooks"));
        command.args((self.is_four && to.is_server_side).then_some("--force-conflicts"));
        order.carry_out(command, "", relay).await
    }

    /// It asks for each deletion and waits for none, since it would not say what holds one up.
    pub async fn uninstall(&self, relay: &Relay, order: Order<'_>, hooks: bool) -> Result<String, Diagnostic> {
        let mut command = self.on_release("uninstall", order.release, Some(relay));
        command.args((!hooks).then_some("--no-hooks"));
        order.carry_out(command, "", relay).await
    }
}

impl Order<'_> {
    async fn carry_out(self, mut command: Command, stdin: &str, relay: &Relay) -> Result<String, Diagnostic> {
        command.arg(timeout_flag(self.timeout));
        let terms =
            Terms { stdin, timeout: overall(self.timeout, self.hooks), pace: self.pace, litter: Some(relay.litter()) };
        stdout(process::run(command, terms).await?)
    }
}

/// Some builds give no patch number, as in `v3.15+unreleased`.
fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim().trim_start_matches('v').split(['.', '+', '-']).map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

fn timeout_flag(timeout: Duration) -> String {
    format!("--timeout={}ms", timeout.as_millis().max(1))
}

/// Helm allows each hook the whole timeout, and then the wait.
fn overall(timeout: Duration, hooks: usize) -> Duration {
    timeout * (u32::try_from(hooks).unwrap_or(0).min(100) + 1) + WORK_TIMEOUT
}

/// These would send Helm to another cluster than the context's.
pub(crate) fn clear_cluster_overrides(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("HELM_KUBE") || name == "HELM_NAMESPACE") {
            command.env_remove(name);
        }
    }
}

async fn run(command: Command, stdin: &str, timeout: Duration) -> Result<String, Diagnostic> {
    stdout(process::run(command, Terms { stdin, ..Terms::within(timeout) }).await?)
}

fn stdout(ended: Ended) -> Result<String, Diagnostic> {
    if ended.status.success() {
        return Ok(ended.stdout);
    }
    // Warnings come first, and the error last.
    let start = ended.stderr.match_indices("Error: ").find(|(at, _)| *at == 0 || ended.stderr[..*at].ends_with('\n'));
    let complaint = start.map_or(&*ended.stderr, |(at, marker)| &ended.stderr[at + marker.len()..]);
    let complaint = process::tail(
        &crate::cluster::without_quoted_objects(complaint).replace("Use --debug flag to render out invalid YAML", ""),
    );
    Err(Diagnostic::error(if complaint.is_empty() {
        format!("Helm failed ({})", ended.status)
    } else {
        format!("Helm: {complaint}")
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_however_it_was_built() {
        let versions = ["v3.15+unreleased", "v3.19.0\n", "4.2.0-rc.1+g1a2b", "v3", "helm"].map(major_and_minor);
        assert_eq!(versions, [Some((3, 15)), Some((3, 19)), Some((4, 2)), None, None]);
    }
}
