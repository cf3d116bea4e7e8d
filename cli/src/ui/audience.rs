//! How the provider reaches the user.

use egs_engine::Diagnostic;
use egs_providers::Audience;
use indicatif::{MultiProgress, ProgressDrawTarget};

use super::Ui;

impl Audience for Ui {
    fn note(&self, text: &str) {
        Ui::note(self, text);
    }

    fn warn(&self, warning: Diagnostic) {
        self.report(&[warning]);
    }

    fn lend_terminal(&self) -> Box<dyn Send> {
        // A bar that cannot be cleared only stays in sight.
        let _ = self.bars.clear();
        self.bars.set_draw_target(ProgressDrawTarget::hidden());
        Box::new(Hidden(self.bars.clone()))
    }
}

struct Hidden(MultiProgress);

impl Drop for Hidden {
    fn drop(&mut self) {
        self.0.set_draw_target(ProgressDrawTarget::stderr());
    }
}
