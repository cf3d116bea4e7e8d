//! The two streams: results on standard output; progress, prompts and diagnostics on standard error.

mod audience;
mod diagnostic;
mod echo;

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use egs_engine::Diagnostic;
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::oneshot;

pub use echo::MutedControls;

use crate::exit::{Exit, Outcome};
use crate::render::escape;

pub const FRAME: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Ui {
    bars: MultiProgress,
}

impl Ui {
    pub fn new() -> Ui {
        Ui { bars: MultiProgress::new() }
    }

    /// Whether standard error is a terminal that can be redrawn.
    pub fn is_live(&self) -> bool {
        !self.bars.is_hidden()
    }

    /// Writes a rendered result. A reader that has had enough, as `head` does, is no failure.
    pub fn print(&self, rendered: &str) -> Result<(), Diagnostic> {
        let mut stdout = io::stdout();
        match self.bars.suspend(|| stdout.write_all(rendered.as_bytes()).and_then(|()| stdout.flush())) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Diagnostic::error(format!("cannot write to standard output: {error}")))
            }
            _ => Ok(()),
        }
    }

    /// Writes rendered text to standard error, above any bars.
    pub fn tell(&self, rendered: &str) {
        // There is nowhere left to report a failure to.
        let _ = self.bars.suspend(|| io::stderr().write_all(rendered.as_bytes()));
    }

    /// Writes a line of plain text to standard error.
    pub fn note(&self, text: &str) {
        self.tell(&format!("{}\n", escape::lines(text)));
    }

    pub fn report(&self, diagnostics: &[Diagnostic]) {
        for diagnostic in diagnostics {
            self.tell(&diagnostic::render(diagnostic, console::colors_enabled_stderr()));
        }
    }

    /// Shows the errors, if the command ended in any.
    pub fn conclude(&self, outcome: Outcome) -> Exit {
        outcome.unwrap_or_else(|errors| {
            self.report(&errors);
            Exit::Failure
        })
    }

    /// A bar that is drawn only on a terminal, and goes when it is dropped.
    pub fn bar(&self, length: Option<u64>, template: &str) -> ProgressBar {
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(length, indicatif::ProgressDrawTarget::hidden());
        self.bars.add(bar.with_style(style.progress_chars("━╸─")).with_finish(ProgressFinish::AndClear))
    }

    pub fn spinner(&self, doing: &'static str) -> ProgressBar {
        let spinner = self.bar(None, "{spinner:.cyan} {msg} {elapsed:.dim}").with_message(doing);
        spinner.enable_steady_tick(FRAME);
        spinner
    }

    /// Asks for a yes. `flag` is how to give one where nobody can be asked.
    pub async fn confirm(&self, question: &str, flag: &str) -> Result<bool, Diagnostic> {
        if !io::stdin().is_terminal() {
            let error = Diagnostic::error("this needs approval, and there is no terminal to ask on");
            return Err(error.help(format!("pass {flag}")));
        }
        self.tell(&format!("{} [yes/no] ", console::style(question).for_stderr().bold()));
        let (sender, answer) = oneshot::channel();
        // Not the runtime's thread: a read cannot be cancelled, and Ctrl-C should not wait for it.
        std::thread::spawn(move || sender.send(io::stdin().lines().next()));
        let answer = answer.await.ok().flatten().and_then(Result::ok);
        self.tell("\n");
        Ok(answer.is_some_and(|answer| matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
    }
}
