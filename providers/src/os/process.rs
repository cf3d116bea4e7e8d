//! Runs a child to its end, against a deadline.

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

pub(crate) struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// A process group that is killed when this is dropped, or when egs ends in any way, even by SIGKILL.
///
/// Its leader is a shell that waits for the end of a pipe which only egs holds open.
struct Group {
    leader: Child,
    /// `None` once the child has ended by itself: what it left running is then its own affair.
    id: Option<Pid>,
}

impl Group {
    /// `litter` is removed if egs dies.
    fn new(litter: Option<&Path>) -> std::io::Result<Group> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"read -r _; [ $# = 0 ] || rm -f -- "$@"; kill -s KILL 0"#, "egs"]).args(litter);
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let leader = shell.spawn()?;
        Ok(Group { id: leader.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)), leader })
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Either can only fail if the processes are gone.
        match self.id {
            Some(group) => _ = kill_process_group(group, Signal::KILL),
            None => _ = self.leader.start_kill(),
        }
    }
}

/// How a child is run.
#[derive(Clone, Copy)]
pub(crate) struct RunOptions<'a> {
    pub stdin: &'a str,
    pub timeout: Duration,
    /// A temporary file that only the child needs.
    pub litter: Option<&'a Path>,
}

impl RunOptions<'_> {
    pub fn within(timeout: Duration) -> RunOptions<'static> {
        RunOptions { stdin: "", timeout, litter: None }
    }
}

/// The child has a process group of its own, so that a first Ctrl-C lets it finish.
pub(crate) fn run(mut command: Command, terms: RunOptions<'_>) -> BoxFuture<'_, Result<Ended, Diagnostic>> {
    Box::pin(async move {
        let RunOptions { stdin, timeout, litter } = terms;
        let program = command.as_std().get_program().display().to_string();
        let cannot = |error: std::io::Error| {
            Diagnostic::error(format!("cannot run {program}: {error}"))
                .help("check that it is installed and executable")
        };
        let mut group =
            Group::new(litter).map_err(|error| Diagnostic::error(format!("cannot run /bin/sh: {error}")))?;
        command
            .process_group(Pid::as_raw(group.id))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().map_err(cannot)?;
        let (input, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async move {
            if let Some(mut input) = input {
                // A child may end without reading; its status then says why.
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
        Ok(Ended { status, stdout, stderr })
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

/// The last lines of a child's complaint. A long line is cut between words, so that no secret is left half there.
pub(crate) fn tail(text: &str) -> String {
    let cut = |line: &str| match line.char_indices().nth(CHARACTERS_PER_LINE) {
        Some((end, _)) => format!("{} …", line[..end].rsplit_once(' ').map_or("", |(words, _)| words)),
        None => line.to_owned(),
    };
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    lines[lines.len().saturating_sub(LINES_QUOTED)..].iter().map(|line| cut(line)).collect::<Vec<_>>().join("\n")
}
