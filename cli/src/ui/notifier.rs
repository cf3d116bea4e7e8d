//! Lets the Kubernetes provider, which never prints, show notes and warnings and hand the terminal to a login plugin.

use egs_engine::Diagnostic;
use egs_providers::Notifier;
use indicatif::{MultiProgress, ProgressDrawTarget};

use super::Ui;

impl Notifier for Ui {
    fn note(&self, text: &str) {
        Ui::note(self, text);
    }

    fn warn(&self, warning: Diagnostic) {
        self.report(&[warning]);
    }

    fn suspend_output(&self) -> Box<dyn Send> {
        // If the progress bars cannot be cleared, they stay visible, which does no harm.
        let _ = self.bars.clear();
        self.bars.set_draw_target(ProgressDrawTarget::hidden());
        Box::new(HiddenBars(self.bars.clone()))
    }
}

/// Keeps the progress bars hidden until it is dropped.
struct HiddenBars(MultiProgress);

impl Drop for HiddenBars {
    fn drop(&mut self) {
        self.0.set_draw_target(ProgressDrawTarget::stderr());
    }
}
