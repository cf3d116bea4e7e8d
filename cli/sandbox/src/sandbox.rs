//! The side of a command: start a sandbox, ask what runs, stop it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tokio::process::Child;

use crate::folder::{self, Folder, Reply, Request};
use crate::lock::Lock;
use crate::{Error, Programs, Settings, credentials, process};

/// Longer than the supervisor's own deadlines together, whose errors say more.
const START_TIMEOUT: Duration = Duration::from_secs(600);
const STOP_TIMEOUT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(25);
const SUPERVISOR: &str = "the sandbox's supervisor";
/// A link to the folder of the latest supervisor.
const CURRENT: &str = "current";

/// A handle on the sandbox in one folder, running or not.
#[derive(Clone, Debug)]
pub struct Sandbox {
    root: PathBuf,
    /// By way of [`CURRENT`], which no supervisor follows.
    folder: Folder,
}

/// What [`Sandbox::up`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Started {
    /// Nothing was running, so whatever is remembered about earlier clusters is void.
    pub fresh: bool,
    /// The clusters that are new.
    pub added: Vec<String>,
}

impl Sandbox {
    /// The folder is the sandbox's alone: it is emptied on a fresh start, and removed by [`Sandbox::down`].
    pub fn at(dir: PathBuf) -> Self {
        Self { folder: Folder(dir.join(CURRENT)), root: dir }
    }

    /// Has a context for each cluster, named as the cluster is.
    pub fn kubeconfig(&self) -> PathBuf {
        self.root.join("kubeconfig")
    }

    /// The names of the clusters that are up, or `None` if the sandbox is not running.
    pub async fn running(&self) -> Option<Vec<String>> {
        let reply: Reply = folder::read_json(&self.folder.reply()).ok()??;
        self.is_serving().then_some(reply.clusters)
    }

    /// Starts those of `clusters` that are not up, and returns once they can run pods.
    ///
    /// `supervisor` must call [`serve`](crate::serve) on the folder that is added as its last argument. It is run
    /// only if the sandbox is not running.
    pub async fn up(
        &self,
        clusters: &[String],
        programs: &Programs,
        settings: &Settings,
        mut supervisor: Command,
    ) -> Result<Started, Error> {
        let _turn = self.take_turn().await?;
        let is_serving = self.is_serving();
        if !is_serving {
            self.stop().await?;
            supervisor.arg(self.renew_folder()?);
        }
        // Not the clusters that run: a command that was interrupted here never learnt that they are new.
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
                // The first error is the one that explains; the logs stay until the next start.
                let _ = self.stop().await;
            }
            return Err(error);
        }
        folder::write_json(&self.folder.announced(), &known)?;
        Ok(Started { fresh, added: request.clusters })
    }

    /// Stops every process and removes the folder. Returns whether anything was running.
    pub async fn down(&self) -> Result<bool, Error> {
        if !self.root.exists() {
            return Ok(false);
        }
        let _turn = self.take_turn().await?;
        let was_running = self.stop().await?;
        folder::remove(&self.root)?;
        Ok(was_running)
    }

    /// Clears away all that is there, and returns a folder for the next supervisor.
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

    /// Commands that start or stop the same sandbox go one at a time.
    async fn take_turn(&self) -> Result<Lock, Error> {
        loop {
            folder::create_private_folder(&self.root)?;
            let turn = Lock::acquire(&self.root, START_TIMEOUT, "another command").await?;
            // The command before us may have removed the folder.
            if turn.is_in_place() {
                return Ok(turn);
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
        // Its own group, so that Ctrl-C spares it; none of our streams, so that whoever reads them sees their end.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null());
        process::spawn(command.stderr(folder::create_private_file(&self.folder.supervisor_log())?))
    }

    async fn await_reply(&self, request: &Request, mut child: Option<Child>) -> Result<(), Error> {
        let log = || process::log_tail(&self.folder.supervisor_log());
        let deadline = Instant::now() + START_TIMEOUT;
        while Instant::now() < deadline {
            // Looked at before the reply, which may be the supervisor's last act.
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

    /// Starts the sandbox with a script for a supervisor, which finds its folder in `$0`.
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
        // A request has all that a reply needs.
        let answer = r#"cp "$first/request.json" "$first/partial" && mv "$first/partial" "$first/reply.json""#;
        let memory = root.path().join("first").display().to_string();
        up(&sandbox, &format!(r#"first=$0; echo "$first" > '{memory}'; {answer}"#)).await.unwrap();

        folder::remove(&sandbox.root).unwrap();
        let outcome = up(&sandbox, &format!("read -r first < '{memory}'; {answer}")).await;
        assert!(matches!(outcome, Err(Error::Exited { .. })), "{outcome:?}");
    }
}
