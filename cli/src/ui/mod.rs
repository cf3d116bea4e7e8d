//! All terminal input and output. Results go to standard output. Progress, prompts and diagnostics go to standard
//! error.

mod annotation;
mod diagnostic;
mod echo;
mod heartbeat;
mod notifier;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use egs_engine::Diagnostic;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::oneshot;

pub use echo::EchoGuard;

use self::heartbeat::Heartbeat;
use crate::exit::{Exit, Outcome};
use crate::render::escape;
use crate::render::event::JsonEvent;

/// The time between two redraws of a spinner or progress bar.
pub const FRAME_INTERVAL: Duration = Duration::from_millis(100);

/// How often long work is reported when standard error is not a terminal.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);

/// Shows that work is in progress, until it is dropped.
pub struct Spinner {
    _bar: ProgressBar,
    _heartbeat: Option<Heartbeat>,
}

/// A handle for printing and prompting that keeps text from colliding with the progress bars.
#[derive(Clone)]
pub struct Ui {
    bars: MultiProgress,
    /// Whether standard output carries only JSON events, as with `apply --format json`.
    streams_events: bool,
}

impl Ui {
    pub fn new(streams_events: bool) -> Ui {
        Ui { bars: MultiProgress::new(), streams_events }
    }

    /// Whether standard error is a terminal that can be redrawn.
    pub fn can_redraw(&self) -> bool {
        !self.bars.is_hidden()
    }

    /// Writes a rendered result to standard output. A reader that closes the pipe early, as `head` does, is not an
    /// error.
    pub fn print(&self, rendered: &str) -> Result<(), Diagnostic> {
        let mut stdout = io::stdout();
        match self.bars.suspend(|| stdout.write_all(rendered.as_bytes()).and_then(|()| stdout.flush())) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Diagnostic::error(format!("cannot write to standard output: {error}")))
            }
            _ => Ok(()),
        }
    }

    /// Prints text that is meant for a person. If standard output carries JSON events, the text goes to standard error,
    /// because whoever approves the plan must still see it.
    pub fn print_human_readable(&self, rendered: &str) -> Result<(), Diagnostic> {
        if !self.streams_events {
            return self.print(rendered);
        }
        self.eprint(rendered);
        Ok(())
    }

    /// Writes one JSON event to standard output, if the command streams events.
    pub fn emit(&self, line: &JsonEvent<'_>) {
        if let Some(Ok(json)) = self.streams_events.then(|| serde_json::to_string(line)) {
            // A failure to write must not stop an apply halfway.
            let _ = self.print(&(escape::json(&json) + "\n"));
        }
    }

    /// Writes already escaped text to standard error, above any progress bars.
    pub fn eprint(&self, rendered: &str) {
        // There is nowhere left to report a failure to.
        let _ = self.bars.suspend(|| io::stderr().write_all(rendered.as_bytes()));
    }

    /// Escapes a line of plain text and writes it to standard error.
    pub fn note(&self, text: &str) {
        self.eprint(&format!("{}\n", escape::lines(text)));
    }

    /// Shows warnings and errors: on standard error, as JSON events, and as GitHub Actions annotations.
    pub fn report(&self, diagnostics: &[Diagnostic]) {
        let diagnostics = &Vec::from_iter(diagnostics.iter().cloned().map(Diagnostic::shortened));
        for (diagnostic, drawn) in
            diagnostics.iter().zip(diagnostic::render_all(diagnostics, console::colors_enabled_stderr()))
        {
            self.eprint(&drawn);
            match miette::Diagnostic::severity(diagnostic) {
                Some(miette::Severity::Warning) => tracing::warn!(text = diagnostic.message()),
                _ => tracing::error!(text = diagnostic.message()),
            }
            self.emit(&JsonEvent::diagnostic(diagnostic));
            annotation::of(diagnostic).inspect(|command| self.annotate(command));
        }
    }

    fn annotate(&self, command: &str) {
        let file = std::env::var_os(annotation::FILE_VARIABLE).filter(|file| !file.is_empty());
        let append =
            |file| std::fs::File::options().create(true).append(true).open(file)?.write_all(command.as_bytes());
        if file.map(append).is_none_or(|appended| appended.is_err()) {
            self.eprint(command);
        }
    }

    /// Shows the command's errors, if there are any, and returns its exit code.
    pub fn report_outcome(&self, outcome: Outcome) -> Exit {
        outcome.unwrap_or_else(|errors| {
            self.report(&errors);
            Exit::Failure
        })
    }

    /// Returns a progress bar that is drawn only on a terminal, and is cleared when it is dropped.
    pub fn bar(&self, length: Option<u64>, template: &str) -> ProgressBar {
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(length, indicatif::ProgressDrawTarget::hidden());
        self.bars.add(bar.with_style(style.progress_chars("━╸─")).with_finish(ProgressFinish::AndClear))
    }

    /// Draws a spinner on a terminal. Elsewhere, as in a CI log, it writes a line at intervals instead.
    pub fn spinner(&self, activity: &'static str) -> Spinner {
        let bar = self.bar(None, "{spinner:.cyan} {msg} {elapsed:.dim}").with_message(activity);
        bar.enable_steady_tick(FRAME_INTERVAL);
        let ui = self.clone();
        let heartbeat = || Heartbeat::start(activity, HEARTBEAT_INTERVAL, move |line| ui.note(line));
        Spinner { _bar: bar, _heartbeat: (!self.can_redraw()).then(heartbeat) }
    }

    /// Asks a yes-or-no question. Without a terminal, it fails with a hint to pass `flag` instead.
    pub async fn confirm(&self, question: &str, flag: &str) -> Result<bool, Diagnostic> {
        if !self.can_ask() {
            let error = Diagnostic::error("this needs approval, and there is no terminal to ask on");
            return Err(error.help(format!("pass {flag}")));
        }
        let answer = self.ask(question, "yes/no").await;
        self.eprint("\n");
        Ok(answer.is_some_and(|answer| matches!(answer.to_lowercase().as_str(), "y" | "yes")))
    }

    pub fn can_ask(&self) -> bool {
        io::stdin().is_terminal()
    }

    /// Asks a question and returns the trimmed answer, or `None` at the end of the input.
    pub async fn ask(&self, question: &str, hint: &str) -> Option<String> {
        let hint = if hint.is_empty() { String::new() } else { format!(" [{}]", escape::line(hint)) };
        self.eprint(&format!("{}{hint} ", console::style(question).for_stderr().bold()));
        let (sender, answer) = oneshot::channel();
        // Read on a separate thread, because a read cannot be cancelled and Ctrl-C should not wait for it.
        std::thread::spawn(move || sender.send(io::stdin().lines().next()));
        Some(answer.await.ok()??.ok()?.trim().to_owned())
    }
}
