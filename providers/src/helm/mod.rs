//! Runs Helm 3 or 4 as a child process to fetch and render charts, and reads and writes Helm's release records.
//!
//! Values are passed to Helm on stdin, never as arguments.

mod assign;
mod dependency;
mod features;
mod files;
mod flags;
mod hook;
mod ignore;
mod kube_version;
mod manifest;
mod order;
mod package;
mod pull;
mod relay;
mod release;
mod render;
mod repositories;
mod values_index;
mod zone;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use egs_engine::Diagnostic;
use tokio::process::Command;
use tokio::sync::Semaphore;

pub(crate) use self::kube_version::is_incompatible;
pub(crate) use crate::object::Release;
pub(crate) use dependency::Dependency;
pub(crate) use features::TemplateFeatures;
pub(crate) use flags::{Flags, Overlay};
pub(crate) use hook::{DeletePolicy, Event, Hook, Verb, in_order, is_hook};
pub(crate) use order::install_position;
pub(crate) use package::Package;
pub(crate) use pull::Remote;
use relay::Relay;
pub(crate) use release::{LatestRevision, PackedRevision, Record, Revision, RevisionStatus, Status};
pub(crate) use render::{Mode, RenderRequest, Rendered};
pub(crate) use values_index::UnknownKey;

use crate::os::process::{self, ProcessOutput, RunOptions};
use crate::os::tools::{Tool, Tools};

const OLDEST: (u32, u32) = (3, 15);
const FIRST_WITH_TAKE_OWNERSHIP: (u32, u32) = (3, 17);
/// The `GOGC` setting for Helm, which runs briefly and allocates a lot. With Go's default, it spends up to a third of
/// its time on garbage collection. A higher setting costs memory, and saves little more.
const GC_PERCENT: &str = "200";
const TIMEOUT: Duration = Duration::from_secs(300);

/// The Helm executable that egs uses, and what its version supports.
pub(crate) struct Helm {
    pub program: PathBuf,
    pub version: String,
    is_four: bool,
    /// Whether Helm has `--take-ownership`. Without it, a dry run fails on an existing object that lacks the release's
    /// labels and annotations.
    pub can_take_ownership: bool,
    /// Limits concurrent renders to the number of cores, because rendering is CPU-bound.
    renders: Semaphore,
    /// The TLS certificate of the relay, the read-only local proxy through which Helm reaches a cluster.
    identity: relay::Identity,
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
            can_take_ownership: false,
            renders: Semaphore::new(cores),
            identity,
        };
        let version = helm.command(["version", "--template", "{{.Version}}"]);
        let version = stdout(run(version, RunOptions::within(TIMEOUT)).await?)?;
        match major_and_minor(&version) {
            Some(found) if found >= OLDEST => Ok(Helm {
                version: version.trim().to_owned(),
                is_four: found.0 >= 4,
                can_take_ownership: found >= FIRST_WITH_TAKE_OWNERSHIP,
                ..helm
            }),
            _ => Err(Diagnostic::error(format!(
                "{} is Helm {}, and egs needs {}.{} or later",
                helm.program.display(),
                version.trim(),
                OLDEST.0,
                OLDEST.1
            ))
            .help("upgrade it, or remove it from PATH so that egs fetches its own")),
        }
    }

    fn command<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new(&self.program);
        clear_cluster_overrides(&mut command);
        // Debug output would include the values and the rendered Secrets.
        command.env_remove("HELM_DEBUG").args(arguments);
        command.envs(std::env::var_os("GOGC").is_none().then_some(("GOGC", GC_PERCENT)));
        command
    }

    /// Builds a Helm command for a release. Helm can reach a cluster only if `relay` is given.
    fn on_release(&self, verb: &str, release: &Release, relay: Option<&Relay>) -> Command {
        let mut command = self.command([verb, &release.name]);
        command.arg(format!("--namespace={}", release.namespace)).env("KUBECONFIG", "/dev/null");
        relay.inspect(|relay| relay.configure(&mut command));
        command
    }
}

/// Parses a version. Some builds have no patch number, as in `v3.15+unreleased`.
fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim().trim_start_matches('v').split(['.', '+', '-']).map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// Removes the environment variables that would point Helm at a different cluster or namespace.
pub(crate) fn clear_cluster_overrides(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("HELM_KUBE") || name == "HELM_NAMESPACE") {
            command.env_remove(name);
        }
    }
}

/// Runs Helm, and logs the call. The log has only the arguments that say what Helm does, and to which release.
async fn run(command: Command, options: RunOptions<'_>) -> Result<ProcessOutput, Diagnostic> {
    let is_logged = |(position, argument): &(usize, String)| {
        *position < 2
            || ["--namespace=", "--dry-run", "--is-upgrade", "--version="].iter().any(|it| argument.starts_with(it))
    };
    let arguments = command.as_std().get_args().map(|argument| argument.to_string_lossy().into_owned()).enumerate();
    let (arguments, began) = (Vec::from_iter(arguments.filter(is_logged).map(|(_, it)| it)).join(" "), Instant::now());
    let output = process::run(command, options).await;
    let code = output.as_ref().ok().and_then(|output| output.status.code());
    tracing::debug!(arguments, code, took = ?began.elapsed(), "helm");
    output
}

/// Returns Helm's standard output, or its error message if it failed.
fn stdout(output: ProcessOutput) -> Result<String, Diagnostic> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    // Helm prints warnings first and the error last.
    let start = output.stderr.match_indices("Error: ").find(|(at, _)| *at == 0 || output.stderr[..*at].ends_with('\n'));
    let error_text = start.map_or(&*output.stderr, |(at, marker)| &output.stderr[at + marker.len()..]);
    let error_text = process::tail(
        &crate::cluster::without_quoted_objects(error_text).replace("Use --debug flag to render out invalid YAML", ""),
    );
    Err(Diagnostic::error(if error_text.is_empty() {
        format!("Helm failed ({})", output.status)
    } else {
        format!("Helm: {error_text}")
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
