//! Keeps the terminal from echoing `^C` under a progress bar. The echo would move the cursor, and leave the bar's top
//! line behind on the screen.

use std::io;

use rustix::process::getpgrp;
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcgetpgrp, tcsetattr};

/// Turns off the echo of control characters until it is dropped.
pub struct EchoGuard(());

impl EchoGuard {
    /// Returns `None` if the echo is off already, or if egs is not the foreground job of a terminal.
    pub fn new() -> Option<EchoGuard> {
        set_echo(false)?.then(|| EchoGuard(()))
    }
}

impl Drop for EchoGuard {
    fn drop(&mut self) {
        set_echo(true);
    }
}

/// Turns the echo of control characters on or off, and returns its previous setting.
fn set_echo(on: bool) -> Option<bool> {
    let terminal = io::stderr();
    // Only the foreground job may change the terminal's settings. A background job that tried would be suspended.
    tcgetpgrp(&terminal).ok().filter(|foreground| *foreground == getpgrp())?;
    let mut settings = tcgetattr(&terminal).ok()?;
    let was_on = settings.local_modes.contains(LocalModes::ECHOCTL);
    settings.local_modes.set(LocalModes::ECHOCTL, on);
    tcsetattr(&terminal, OptionalActions::Now, &settings).ok().map(|()| was_on)
}
