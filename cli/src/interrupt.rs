//! Handles Ctrl-C, SIGTERM and SIGHUP.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use egs_engine::Diagnostic;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::render::event::JsonEvent;
use crate::ui::Ui;

/// How long an interrupted command has to be cancelled before the process exits anyway.
const GRACE: Duration = Duration::from_secs(5);

/// The signal handler. A signal ends the command at once, unless the command has called
/// [`Interrupts::enable_graceful_stop`].
#[derive(Default)]
pub struct Interrupts {
    stop: OnceLock<Arc<AtomicBool>>,
}

impl Interrupts {
    /// Makes the first Ctrl-C or SIGTERM only set the returned flag, so that running steps can finish. A second one
    /// ends the command.
    pub fn enable_graceful_stop(&self) -> Arc<AtomicBool> {
        self.stop.get_or_init(Arc::default).clone()
    }

    /// Resolves with an error when the command must be cancelled. If the command is blocked and cannot be cancelled,
    /// for example in reading a file, the process exits.
    pub async fn abort(self: Arc<Self>, ui: Ui) -> Option<Diagnostic> {
        let (sender, mut receiver) = mpsc::channel(1);
        tokio::spawn(async move {
            let reason = self.reason(&ui).await;
            if sender.send(reason.clone()).await.is_ok() && timeout(GRACE, sender.closed()).await.is_err() {
                let exit = ui.report_outcome(Err(reason.into())) as u8;
                ui.emit(&JsonEvent::End { exit_code: exit });
                std::process::exit(exit.into());
            }
        });
        receiver.recv().await
    }

    async fn reason(&self, ui: &Ui) -> Diagnostic {
        if let Err(error) = self.listen(ui).await {
            return Diagnostic::error(format!("cannot listen for signals: {error}"));
        }
        if ui.can_redraw() {
            // Start a new line, because the cursor may be after a prompt or an echoed `^C`.
            ui.eprint("\n");
        }
        match self.stop.get() {
            Some(_) => Diagnostic::error("interrupted while steps were running")
                .help("the state records them, and the next plan shows what is left to do"),
            None => Diagnostic::error("interrupted"),
        }
    }

    async fn listen(&self, ui: &Ui) -> io::Result<()> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        // Handle SIGHUP only on a terminal. A handler would defeat `nohup`, which redirects standard error away from
        // the terminal.
        let mut hangup = io::stderr().is_terminal().then(|| signal(SignalKind::hangup())).transpose()?;
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
                Some(()) = async { hangup.as_mut()?.recv().await } => return Ok(()),
            }
            if self.stop.get().is_none_or(|stop| stop.swap(true, Ordering::Relaxed)) {
                return Ok(());
            }
            ui.note("Stopping once the running steps end. Interrupt again to stop at once.");
        }
    }
}
