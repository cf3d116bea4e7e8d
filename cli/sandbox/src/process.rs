//! Runs the control plane's child processes so that they cannot outlive the supervisor, which is the sandbox's
//! background process.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::process::{Child, Command};

use crate::{Error, folder};

const READY_TIMEOUT: Duration = Duration::from_secs(180);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(100);
const TAIL_LINES: usize = 12;
const TAIL_WIDTH: usize = 400;

/// A process group that is killed when this value is dropped or this process ends, even by SIGKILL.
///
/// The group's leader is a shell that waits for end-of-file on a pipe which only this process holds open. The shell
/// replaces `PR_SET_PDEATHSIG`, which needs `unsafe` and Linux.
pub(crate) struct Group {
    _leader: Child,
    id: i32,
    working_folder: PathBuf,
}

impl Group {
    pub fn new(working_folder: &Path) -> Result<Self, Error> {
        const SHELL: &str = "/bin/sh";
        let mut command = Command::new(SHELL);
        command.args(["-c", "read -r _; kill -s KILL 0"]).process_group(0).stdin(Stdio::piped());
        let leader = spawn(&mut command)?;
        let id = leader.id().and_then(|id| i32::try_from(id).ok());
        let id = id.ok_or_else(|| Error::Spawn { program: SHELL.into(), reason: io::Error::other("it has no id") })?;
        Ok(Self { _leader: leader, id, working_folder: working_folder.to_owned() })
    }

    pub fn start(&self, title: String, mut command: Command, log: PathBuf) -> Result<Process, Error> {
        for (name, _) in std::env::vars_os() {
            // Drop etcd's variables, since it reads flags from them, and the proxy settings, since all traffic stays on
            // loopback.
            let upper = name.to_string_lossy().to_uppercase();
            if upper.ends_with("_PROXY") || (upper.starts_with("ETCD_") && upper != "ETCD_UNSUPPORTED_ARCH") {
                command.env_remove(name);
            }
        }
        command.current_dir(&self.working_folder).process_group(self.id).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(folder::create_private_file(&log)?);
        Ok(Process { title, child: spawn(&mut command)?, log })
    }
}

pub(crate) struct Process {
    title: String,
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Fails if the process has exited.
    pub fn check(&mut self) -> Result<(), Error> {
        match exit_status(&mut self.child) {
            Some(status) => Err(self.exited(status)),
            None => Ok(()),
        }
    }

    /// Waits for the process to exit, and returns that as an error, since a control plane should keep running.
    pub async fn ended(&mut self) -> Error {
        let status = self.child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        self.exited(status)
    }

    fn exited(&self, status: String) -> Error {
        Error::Exited { process: self.title.clone(), status, log: log_tail(&self.log) }
    }

    pub async fn wait_until(&mut self, is_ready: impl AsyncFn() -> bool) -> Result<(), Error> {
        let deadline = Instant::now() + READY_TIMEOUT;
        while Instant::now() < deadline {
            if tokio::time::timeout(PROBE_TIMEOUT, is_ready()).await == Ok(true) {
                return Ok(());
            }
            self.check()?;
            tokio::time::sleep(POLL).await;
        }
        Err(Error::NotReady { process: self.title.clone(), waited: READY_TIMEOUT, log: log_tail(&self.log) })
    }

    /// Kills the process. No data needs saving, and a graceful shutdown of an API server takes up to a minute.
    pub async fn kill(&mut self) {
        if let Err(error) = self.child.kill().await {
            log(&format!("cannot kill {}: {error}", self.title));
        }
    }
}

pub(crate) fn spawn(command: &mut Command) -> Result<Child, Error> {
    command.spawn().map_err(|reason| Error::Spawn { program: command.as_std().get_program().into(), reason })
}

/// Returns the child's exit status, or `None` if it is still running.
pub(crate) fn exit_status(child: &mut Child) -> Option<String> {
    match child.try_wait() {
        Ok(status) => status.map(|status| status.to_string()),
        Err(error) => Some(error.to_string()),
    }
}

/// Writes a line to the supervisor's log, which is its standard error.
pub(crate) fn log(line: &str) {
    // A failure to write the log cannot be reported anywhere.
    let _ = writeln!(io::stderr(), "{line}");
}

pub(crate) fn log_tail(path: &Path) -> String {
    let bytes = std::fs::read(path).unwrap_or_else(|error| format!("({}: {error})", path.display()).into_bytes());
    let text = String::from_utf8_lossy(&bytes);
    let mut lines: Vec<String> =
        text.lines().rev().take(TAIL_LINES).map(|line| line.chars().take(TAIL_WIDTH).collect()).collect();
    lines.reverse();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(group: &Group, script: &str) -> Process {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]);
        group.start("the script".into(), command, group.working_folder.join("log")).unwrap()
    }

    #[tokio::test]
    async fn a_process_ends_with_its_group() {
        let folder = tempfile::tempdir().unwrap();
        let group = Group::new(folder.path()).unwrap();
        let mut process = start(&group, "exec sleep 60");
        process.check().unwrap();
        drop(group);
        let error = process.wait_until(async || false).await.unwrap_err();
        assert!(error.to_string().contains("SIGKILL"), "{error}");
    }

    #[tokio::test]
    async fn a_failed_start_shows_the_end_of_the_log() {
        let folder = tempfile::tempdir().unwrap();
        let group = Group::new(folder.path()).unwrap();
        let mut process = start(&group, "echo first >&2; seq 20 >&2; exit 1");
        let error = process.wait_until(async || false).await.unwrap_err().to_string();
        assert!(error.ends_with("19\n20") && !error.contains("first"), "{error}");
    }
}
