//! The API with which an egs command starts, inspects and stops a sandbox (a set of throwaway local clusters).
//!
//! The clusters run in a background process, the *supervisor*, which receives requests and replies through files.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use kube::api::PostParams;
use serde_json::json;
use tokio::process::Child;

use crate::cluster::Cluster;
use crate::folder::{self, Folder, Reply, Request};
use crate::lock::Lock;
use crate::{Error, Programs, Settings, credentials, process, profile};

/// This is longer than all the supervisor's own timeouts together, so that its more specific errors are reported first.
const START_TIMEOUT: Duration = Duration::from_secs(600);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(25);
const SUPERVISOR: &str = "the sandbox's supervisor";
/// The name of the symbolic link to the latest supervisor's folder.
const CURRENT: &str = "current";

/// A handle on the sandbox in one folder, whether or not it is running.
#[derive(Clone, Debug)]
pub struct Sandbox {
    root: PathBuf,
    /// The latest supervisor's folder, reached through the [`CURRENT`] link. Supervisors use their real paths instead.
    folder: Folder,
}

/// What [`Sandbox::up`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Started {
    /// Whether the sandbox was started from scratch, so that any state about its earlier clusters is obsolete.
    pub fresh: bool,
    /// The clusters that were newly started.
    pub added: Vec<String>,
}

impl Sandbox {
    /// Returns the sandbox in `dir`. Nothing else may use the folder: it is emptied on a fresh start, and removed by
    /// [`Sandbox::down`].
    pub fn at(dir: PathBuf) -> Self {
        Self { folder: Folder(dir.join(CURRENT)), root: dir }
    }

    /// Returns the path of the kubeconfig, which has a context named after each cluster.
    pub fn kubeconfig(&self) -> PathBuf {
        self.root.join("kubeconfig")
    }

    /// Returns the names of the running clusters, or `None` if the sandbox is not running.
    pub async fn running(&self) -> Option<Vec<String>> {
        let reply: Reply = folder::read_json(&self.folder.reply()).ok()??;
        self.is_serving().then_some(reply.clusters)
    }

    /// Starts the `clusters` that are not yet running, and returns once they can run pods.
    ///
    /// The `supervisor` command is run only if the sandbox is not running. It must call [`serve`](crate::serve) on the
    /// folder that is added as its last argument.
    pub async fn up(
        &self,
        clusters: &[String],
        programs: &Programs,
        settings: &Settings,
        mut supervisor: Command,
    ) -> Result<Started, Error> {
        let _lock = self.lock_folder().await?;
        let is_serving = self.is_serving();
        if !is_serving {
            self.stop().await?;
            supervisor.arg(self.renew_folder()?);
        }
        // Compare with the clusters that were reported, not with those that run: an interrupted command may have
        // started a cluster without learning that it is new.
        let announced: Option<Vec<String>> = folder::read_json(&self.folder.announced())?;
        let fresh = announced.is_none();
        let mut known = announced.unwrap_or_default();
        let known_before = known.len();
        for name in clusters {
            if !known.contains(name) {
                known.push(name.clone());
            }
        }
        let added = known[known_before..].to_vec();
        if !fresh && added.is_empty() {
            return Ok(Started { fresh, added });
        }

        let ticket = credentials::token()?;
        let request = Request { ticket, clusters: added, programs: programs.clone(), settings: settings.clone() };
        folder::write_json(&self.folder.request(), &request)?;
        let child = if is_serving { None } else { Some(self.spawn(supervisor)?) };
        if let Err(error) = self.await_reply(&request, child).await {
            if fresh {
                // A failure to stop is ignored, since the first error explains more. The logs stay until the next
                // start.
                let _ = self.stop().await;
            }
            return Err(error);
        }
        folder::write_json(&self.folder.announced(), &known)?;
        Ok(Started { fresh, added: request.clusters })
    }

    /// Creates a namespace on a running cluster, unless it exists.
    pub async fn create_namespace(&self, cluster: &str, name: &str) -> Result<(), Error> {
        let kubeconfig = folder::read_json(&self.folder.kubeconfig())?.unwrap_or_default();
        let found = Cluster::find(&kubeconfig, cluster).ok_or_else(|| Error::cluster(cluster, "it is not running"))?;
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        profile::create(&found.client()?, &namespace, &PostParams::default())
            .await
            .map_err(|error| Error::cluster(cluster, error))
    }

    /// Stops every process and removes the folder. Returns whether anything was running.
    pub async fn down(&self) -> Result<bool, Error> {
        if !self.root.exists() {
            return Ok(false);
        }
        let _lock = self.lock_folder().await?;
        let was_running = self.stop().await?;
        folder::remove(&self.root)?;
        Ok(was_running)
    }

    /// Empties the sandbox's folder, and returns a new folder in it for the next supervisor.
    fn renew_folder(&self) -> Result<PathBuf, Error> {
        folder::empty(&self.root)?;
        let name: String = credentials::token()?.chars().take(12).collect();
        let own = self.root.join(&name);
        folder::create_private_folder(&own)?;
        folder::link(&self.folder.0, Path::new(&name))?;
        folder::link(&self.kubeconfig(), &Folder(CURRENT.into()).kubeconfig())?;
        Ok(own)
    }

    fn is_serving(&self) -> bool {
        Lock::is_held(&self.folder.supervisor_lock()) && self.folder.request().exists()
    }

    /// Locks the sandbox's folder, so that only one command at a time starts or stops the sandbox.
    async fn lock_folder(&self) -> Result<Lock, Error> {
        loop {
            folder::create_private_folder(&self.root)?;
            let lock = Lock::acquire(&self.root, START_TIMEOUT, "another command").await?;
            // The previous lock holder may have removed the folder.
            if lock.is_in_place() {
                return Ok(lock);
            }
        }
    }

    async fn stop(&self) -> Result<bool, Error> {
        let lock = self.folder.supervisor_lock();
        let is_alive = Lock::is_held(&lock);
        folder::remove(&self.folder.request())?;
        if is_alive {
            Lock::acquire(&lock, STOP_TIMEOUT, SUPERVISOR).await?;
        }
        Ok(is_alive)
    }

    fn spawn(&self, supervisor: Command) -> Result<Child, Error> {
        folder::create_private_file(&self.folder.supervisor_lock())?;
        let mut command = tokio::process::Command::from(supervisor);
        // The supervisor gets its own process group, so that Ctrl-C does not kill it. It inherits no streams, so that a
        // reader of this command's output sees end-of-file.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null());
        process::spawn(command.stderr(folder::create_private_file(&self.folder.supervisor_log())?))
    }

    async fn await_reply(&self, request: &Request, mut child: Option<Child>) -> Result<(), Error> {
        let log = || process::log_tail(&self.folder.supervisor_log());
        let deadline = Instant::now() + START_TIMEOUT;
        while Instant::now() < deadline {
            // Check for an exit before reading the reply, since the supervisor may write the reply just before it
            // exits.
            let exit = match &mut child {
                Some(child) => process::exit_status(child),
                None => (!self.is_serving()).then(|| "unexpectedly".to_owned()),
            };
            let reply: Option<Reply> = folder::read_json(&self.folder.reply())?;
            if let Some(reply) = reply.filter(|reply| reply.ticket == request.ticket) {
                return reply.error.map_or(Ok(()), |error| Err(Error::Supervisor(error)));
            }
            if let Some(status) = exit {
                return Err(Error::Exited { process: SUPERVISOR.to_owned(), status, log: log() });
            }
            tokio::time::sleep(POLL).await;
        }
        Err(Error::NotReady { process: SUPERVISOR.to_owned(), waited: START_TIMEOUT, log: log() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_remains_of_a_dead_sandbox_are_not_running_and_are_removed() {
        let root = tempfile::tempdir().unwrap();
        let sandbox = Sandbox::at(root.path().join("sandbox"));
        folder::create_private_folder(&sandbox.root).unwrap();
        sandbox.renew_folder().unwrap();
        folder::write(&sandbox.folder.supervisor_lock(), "").unwrap();
        folder::write(&sandbox.folder.request(), "{}").unwrap();
        let reply = Reply { ticket: "old".into(), clusters: vec!["hub".into()], error: None };
        folder::write_json(&sandbox.folder.reply(), &reply).unwrap();

        assert_eq!(sandbox.running().await, None);
        assert!(!sandbox.down().await.unwrap());
        assert!(!sandbox.root.exists());
    }

    /// Starts the sandbox with a shell script as its supervisor. The script finds its folder in `$0`.
    async fn up(sandbox: &Sandbox, script: &str) -> Result<Started, Error> {
        let programs = Programs { etcd: "".into(), kube_apiserver: "".into(), kube_controller_manager: "".into() };
        let mut supervisor = Command::new("/bin/sh");
        supervisor.args(["-c", script]);
        sandbox.up(&["hub".into()], &programs, &Settings::default(), supervisor).await
    }

    #[tokio::test]
    async fn a_supervisor_that_fails_is_reported_with_its_log() {
        let root = tempfile::tempdir().unwrap();
        let sandbox = Sandbox::at(root.path().join("sandbox"));
        let error = up(&sandbox, "echo out of luck >&2; exit 3").await.unwrap_err();
        assert_eq!(error.to_string(), "the sandbox's supervisor stopped (exit status: 3); its log ends:\nout of luck");
    }

    #[tokio::test]
    async fn a_supervisor_that_outlives_its_folder_cannot_answer_for_the_next() {
        let root = tempfile::tempdir().unwrap();
        let sandbox = Sandbox::at(root.path().join("sandbox"));
        // A copy of the request is a valid reply, since it has all the required fields.
        let answer = r#"cp "$first/request.json" "$first/partial" && mv "$first/partial" "$first/reply.json""#;
        let path_file = root.path().join("first").display().to_string();
        up(&sandbox, &format!(r#"first=$0; echo "$first" > '{path_file}'; {answer}"#)).await.unwrap();

        folder::remove(&sandbox.root).unwrap();
        let outcome = up(&sandbox, &format!("read -r first < '{path_file}'; {answer}")).await;
        assert!(matches!(outcome, Err(Error::Exited { .. })), "{outcome:?}");
    }
}
