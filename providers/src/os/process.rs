//! Runs a child process to completion, with a timeout, and captures its output.

use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use egs_engine::Diagnostic;
use futures::future::BoxFuture;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const LINES_QUOTED: usize = 12;
const CHARACTERS_PER_LINE: usize = 2000;

/// The exit status and the output of a process that has finished.
pub(crate) struct ProcessOutput {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// A process group that is killed when this value is dropped, or when egs exits in any way, even by SIGKILL.
///
/// The group's leader is a shell that waits for EOF on a pipe that only egs holds open, and then kills the group.
struct ProcessGroup {
    leader: Child,
    /// The group to kill. This is `None` once the child has exited by itself, so that daemons that it started keep
    /// running.
    id: Option<Pid>,
}

impl ProcessGroup {
    /// Starts the group's leader, which also removes `temp_file` if egs dies.
    fn new(temp_file: Option<&Path>) -> std::io::Result<ProcessGroup> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"read -r _; [ $# = 0 ] || rm -f -- "$@"; kill -s KILL 0"#, "egs"]).args(temp_file);
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let leader = shell.spawn()?;
        Ok(ProcessGroup { id: leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)), leader })
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // Both calls fail only if the processes have already exited.
        match self.id {
            Some(group) => _ = kill_process_group(group, Signal::KILL),
            None => _ = self.leader.start_kill(),
        }
    }
}

/// Options for running a child process.
#[derive(Clone, Copy)]
pub(crate) struct RunOptions<'a> {
    pub stdin: &'a str,
    pub timeout: Duration,
    /// A temporary file that only the child needs. The file is removed if egs dies while the child runs.
    pub temp_file: Option<&'a Path>,
}

impl RunOptions<'_> {
    pub fn within(timeout: Duration) -> RunOptions<'static> {
        RunOptions { stdin: "", timeout, temp_file: None }
    }
}

/// Runs the command in its own process group, so that the first Ctrl-C does not reach it and it can finish.
pub(crate) fn run(mut command: Command, options: RunOptions<'_>) -> BoxFuture<'_, Result<ProcessOutput, Diagnostic>> {
    Box::pin(async move {
        let RunOptions { stdin, timeout, temp_file } = options;
        let program = command.as_std().get_program().display().to_string();
        let cannot = |error: std::io::Error| {
            Diagnostic::error(format!("cannot run {program}: {error}"))
                .help("check that it is installed and executable")
        };
        let mut group =
            ProcessGroup::new(temp_file).map_err(|error| Diagnostic::error(format!("cannot run /bin/sh: {error}")))?;
        command
            .process_group(Pid::as_raw(group.id))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().map_err(cannot)?;
        let (input, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async move {
            if let Some(mut input) = input {
                // A child may exit without reading its input. Its exit status then explains why.
                let _ = input.write_all(stdin.as_bytes()).await;
            }
            Ok(())
        };
        let all = async { tokio::try_join!(feed, text(stdout), text(stderr), child.wait()) };
        let ((), stdout, stderr, status) = tokio::time::timeout(timeout, all)
            .await
            .map_err(|_| {
                Diagnostic::error(format!("{program} did not end within {timeout:?}, and was killed"))
                    .help("raise `timeout` if it needs longer")
            })?
            .map_err(cannot)?;
        group.id = None;
        Ok(ProcessOutput { status, stdout, stderr })
    })
}

async fn text(stream: Option<impl AsyncRead + Unpin>) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream
        && stream.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await? as u64 == MAX_OUTPUT_BYTES
    {
        return Err(std::io::Error::other("it printed more than 256 MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Returns the last lines of a child's error output. A long line is cut between words, because a secret that was cut in
/// half would no longer be recognised and redacted.
pub(crate) fn tail(text: &str) -> String {
    let cut = |line: &str| match line.char_indices().nth(CHARACTERS_PER_LINE) {
        Some((end, _)) => format!("{} …", line[..end].rsplit_once(' ').map_or("", |(words, _)| words)),
        None => line.to_owned(),
    };
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(LINES_QUOTED)..].iter().map(|line| cut(line)).collect::<Vec<_>>().join("\n")
}
