//! Runs egs, Helm or another program, and asserts on its exit code and output.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::process::{Child, Command, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use tempfile::TempDir;

use super::{machine, poll_until};

/// A command that has not started yet. Standard input is empty by default.
#[must_use]
pub struct Invocation {
    command: Command,
    streams: TempDir,
    /// The master side of the command's pseudo-terminal, which must stay open while the command runs.
    pty_master: Option<File>,
}

impl Invocation {
    pub(super) fn new(mut command: Command) -> Invocation {
        let streams = machine::scratch();
        let file = |name| File::create(streams.path().join(name)).unwrap();
        command.stdin(Stdio::null()).stdout(file("stdout")).stderr(file("stderr"));
        Invocation { command, streams, pty_master: None }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Invocation {
        self.command.env(name, value);
        self
    }

    /// Supplies `text` on standard input from a file, so that the input is not a terminal.
    pub fn stdin(mut self, text: &str) -> Invocation {
        let path = self.streams.path().join("stdin");
        fs::write(&path, text).unwrap();
        self.command.stdin(File::open(path).unwrap());
        self
    }

    /// Connects standard input to a terminal, and types `keys` into it.
    pub fn typing(mut self, keys: &str) -> Invocation {
        let pty_master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        pty::grantpt(&pty_master).and_then(|()| pty::unlockpt(&pty_master)).unwrap();
        let name = pty::ptsname(&pty_master, Vec::new()).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        self.command.stdin(rustix::fs::open(name, flags, Mode::empty()).unwrap());
        self.pty_master.insert(pty_master.into()).write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Redirects standard output to `stream`, instead of capturing it in the [`Outcome`].
    pub fn stdout(mut self, stream: impl Into<Stdio>) -> Invocation {
        self.command.stdout(stream);
        self
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().finish()
    }

    pub fn spawn(mut self) -> Running {
        // A program that a test has just written stays busy until each child that another thread forked meanwhile has
        // called exec.
        loop {
            match self.command.spawn() {
                Err(error) if error.kind() == std::io::ErrorKind::ExecutableFileBusy => {
                    std::thread::sleep(std::time::Duration::from_millis(20))
                }
                child => return Running { child: child.unwrap(), invocation: self },
            }
        }
    }
}

/// A running command. Dropping it kills the process.
pub struct Running {
    child: Child,
    invocation: Invocation,
}

impl Running {
    #[track_caller]
    pub fn await_stderr(&mut self, text: &str) {
        poll_until(|| self.has_ended() || self.current_outcome().stderr.contains(text));
        self.current_outcome().assert_stderr(text);
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let ended = poll_until(|| self.has_ended());
        self.current_outcome().check(ended, "it to end")
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    fn current_outcome(&mut self) -> Outcome {
        let Invocation { command, streams, .. } = &self.invocation;
        let read = |name| String::from_utf8_lossy(&fs::read(streams.path().join(name)).unwrap()).into_owned();
        Outcome {
            arguments: format!("{:?}", command.get_args().collect::<Vec<_>>()),
            code: self.child.try_wait().unwrap().and_then(|status| status.code()),
            stdout: read("stdout"),
            stderr: read("stderr"),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // The process may have exited already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The exit code and output of a command. The assertions can be chained, and print both streams when they fail.
pub struct Outcome {
    arguments: String,
    /// The exit code, or `None` if a signal killed the process.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn assert_success(self) -> Outcome {
        self.assert_code(0)
    }

    #[track_caller]
    pub fn assert_failure(self) -> Outcome {
        self.assert_code(1)
    }

    #[track_caller]
    pub fn assert_code(self, code: i32) -> Outcome {
        let is_met = self.code == Some(code);
        self.check(is_met, &format!("exit code {code}"))
    }

    /// Asserts that standard output contains `text`.
    #[track_caller]
    pub fn assert_stdout(self, text: &str) -> Outcome {
        let is_met = self.stdout.contains(text);
        self.check(is_met, &format!("{text:?} on stdout"))
    }

    /// Asserts that standard error contains `text`.
    #[track_caller]
    pub fn assert_stderr(self, text: &str) -> Outcome {
        let is_met = self.stderr.contains(text);
        self.check(is_met, &format!("{text:?} on stderr"))
    }

    /// Asserts that neither stream contains `text`.
    #[track_caller]
    pub fn assert_never_shows(self, text: &str) -> Outcome {
        let is_met = !self.stdout.contains(text) && !self.stderr.contains(text);
        self.check(is_met, &format!("no {text:?} on either stream"))
    }

    /// Parses standard output, which must hold only JSON.
    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        let parsed = serde_json::from_str(&self.stdout);
        self.check(parsed.is_ok(), "JSON on stdout");
        parsed.unwrap()
    }

    #[track_caller]
    fn check(self, is_met: bool, expected: &str) -> Outcome {
        let Outcome { arguments, code, stdout, stderr } = &self;
        assert!(
            is_met,
            "expected {expected}\n{arguments} ended with {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}"
        );
        self
    }
}
