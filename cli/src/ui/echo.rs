//! Keeps the terminal from echoing `^C` under a bar, which would move the cursor and strand the bar's top line.

use std::io;

use rustix::process::getpgrp;
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcgetpgrp, tcsetattr};

/// The echo is back when this is dropped.
pub struct MutedControls(());

impl MutedControls {
    /// `None` where there is no such echo, or it is not ours to change.
    pub fn new() -> Option<MutedControls> {
        set_echo(false)?.then(|| MutedControls(()))
    }
}

impl Drop for MutedControls {
    fn drop(&mut self) {
        set_echo(true);
    }
}

/// Returns what it was before.
fn set_echo(on: bool) -> Option<bool> {
    let terminal = io::stderr();
    // A background job that changes the terminal's settings is suspended.
    tcgetpgrp(&terminal).ok().filter(|foreground| *foreground == getpgrp())?;
    let mut settings = tcgetattr(&terminal).ok()?;
    let was_on = settings.local_modes.contains(LocalModes::ECHOCTL);
    settings.local_modes.set(LocalModes::ECHOCTL, on);
    tcsetattr(&terminal, OptionalActions::Now, &settings).ok().map(|()| was_on)
}
