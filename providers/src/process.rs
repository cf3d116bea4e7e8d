//! Runs a child to its end, against a deadline.

use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use egs_engine::Diagnostic;
use rustix::process::{Pid, Signal, kill_process_group, setpriority_pgrp};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const YIELDING_NICENESS: i32 = 15;
const LINES_QUOTED: usize = 12;
const CHARACTERS_PER_LINE: usize = 2000;

/// Whether a child leaves the processor to others that want it.
#[derive(Clone, Copy)]
pub(crate) enum Pace {
    Normal,
    Yielding,
}

pub(crate) struct Ended {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Kills a child and all that it started, unless it ended by itself.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            // It can only fail if the group is gone.
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// The child has a process group of its own, so that a first Ctrl-C lets it finish.
pub(crate) async fn run(mut command: Command, stdin: &str, timeout: Duration, pace: Pace) -> Result<Ended, Diagnostic> {
    let program = command.as_std().get_program().display().to_string();
    let cannot = |error: std::io::Error| {
        Diagnostic::error(format!("cannot run {program}: {error}")).help("check that it is installed and executable")
    };
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(cannot)?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    if let (Pace::Yielding, Some(leader)) = (pace, group.0) {
        // Only a matter of speed, so a refusal is passed over.
        let _ = setpriority_pgrp(Some(leader), YIELDING_NICENESS);
    }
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
    group.0 = None;
    Ok(Ended { status, stdout, stderr })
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
