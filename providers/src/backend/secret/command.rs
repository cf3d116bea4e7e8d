//! Runs the program of a secret whose source is `command`. The program's output is never shown, because stdout and
//! stderr may both hold the secret.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use egs_engine::{Diagnostic, SecretCommand};
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use crate::os::{Settings, paths};

const MAX_BYTES: u64 = 16 << 20;
/// Limits the wait for stderr, which an agent process that the program left running may keep open.
const STDERR_TIMEOUT: Duration = Duration::from_secs(2);

/// The only phrases from the program's stderr that an error message may repeat.
const SAFE_TO_REPEAT: [&str; 20] = [
    "not logged in",
    "not signed in",
    "not currently signed in",
    "missing client token",
    "invalid token",
    "permission denied",
    "access denied",
    "unauthorized",
    "forbidden",
    "expired",
    "is sealed",
    "unable to locate credentials",
    "failed to get the data key",
    "connection refused",
    "no such host",
    "timed out",
    "no such file",
    "non-existent file",
    "not found",
    "no value found",
];

/// Runs the program and returns its standard output.
pub(super) async fn run(source: &SecretCommand, settings: &Settings) -> Result<String, Diagnostic> {
    let SecretCommand { program, arguments, timeout } = source;
    let mut command = Command::new(locate(program, &settings.dir));
    command.args(arguments).current_dir(&settings.dir).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // Only the foreground process group may prompt on the terminal. Without a terminal, the program gets its own group,
    // so that its children can be killed with it.
    let terminal = Terminal::open();
    let _suspended = terminal.as_ref().map(|_| settings.notifier.suspend_output());
    if terminal.is_none() {
        command.process_group(0);
    }
    let mut child = command.spawn().map_err(|error| {
        Diagnostic::error(format!("cannot run {program}: {error}")).help(
            "check that it is installed and executable; there is no shell, so each argument is an item of the list",
        )
    })?;
    let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let mut cleanup = Cleanup { group: leader.filter(|_| terminal.is_none()), terminal };
    let stderr = tokio::spawn(read(child.stderr.take()));
    let overdue = |_| {
        Diagnostic::error(format!("{program} did not end within {timeout:?}, and was killed"))
            .help("if it waits for a login, log in first; or raise `timeout` beside `command`")
    };
    let ended = tokio::time::timeout(*timeout, finish(&mut child)).await.map_err(overdue)?;
    let (status, stdout) = ended.map_err(|error| {
        Diagnostic::error(format!("cannot read from {program}: {error}")).help("have it print only the secret")
    })?;
    cleanup.group = None;
    if !status.success() {
        let error_text = tokio::time::timeout(STDERR_TIMEOUT, stderr).await.ok().and_then(|read| read.ok()?.ok());
        return Err(Diagnostic::error(format!(
            "{program} failed ({status}){}",
            safe_excerpt(&error_text.unwrap_or_default())
        ))
        .help("run it yourself in the config's folder; egs hides its output, which may hold the secret"));
    }
    String::from_utf8(stdout).map_err(|_| {
        Diagnostic::error(format!("the output of {program} is not UTF-8")).help("have it print base64 instead")
    })
}

/// Resolves a path against `dir`. A name without a slash is left for the `PATH` lookup.
fn locate(program: &str, dir: &Path) -> PathBuf {
    if program.contains('/') { paths::resolve(dir, program) } else { program.into() }
}

async fn finish(child: &mut Child) -> io::Result<(ExitStatus, Vec<u8>)> {
    let stdout = read(child.stdout.take()).await?;
    Ok((child.wait().await?, stdout))
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream
        && stream.take(MAX_BYTES + 1).read_to_end(&mut bytes).await? as u64 > MAX_BYTES
    {
        return Err(io::Error::other("it printed more than 16 MiB"));
    }
    Ok(bytes)
}

fn safe_excerpt(error_text: &[u8]) -> String {
    let error_text = String::from_utf8_lossy(error_text).to_lowercase();
    let found: Vec<&str> = SAFE_TO_REPEAT.into_iter().filter(|phrase| error_text.contains(phrase)).collect();
    if found.is_empty() { String::new() } else { format!(", saying \"{}\"", found.join("\" and \"")) }
}

/// The controlling terminal and its original modes.
struct Terminal(File, Termios);

impl Terminal {
    /// Returns `None` unless egs is in the terminal's foreground process group.
    fn open() -> Option<Terminal> {
        let file = File::open("/dev/tty").ok()?;
        let modes = termios::tcgetattr(&file).ok()?;
        (termios::tcgetpgrp(&file).ok()? == rustix::process::getpgrp()).then_some(Terminal(file, modes))
    }
}

/// A guard that cleans up after an interrupted program. It kills the program's process group, and restores the
/// terminal, where a password prompt may have turned echo off.
struct Cleanup {
    group: Option<Pid>,
    terminal: Option<Terminal>,
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        // Both calls fail only if the process group or the terminal is gone.
        if let Some(leader) = self.group {
            let _ = kill_process_group(leader, Signal::KILL);
        }
        if let Some(Terminal(file, modes)) = &self.terminal {
            let _ = termios::tcsetattr(file, OptionalActions::Now, modes);
        }
    }
}
