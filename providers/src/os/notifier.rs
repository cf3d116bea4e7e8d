//! The trait through which providers show messages to the user.

use egs_engine::Diagnostic;

/// Shows the user messages that concern the whole run rather than one resource.
pub trait Notifier: Send + Sync {
    fn note(&self, text: &str);

    fn warn(&self, warning: Diagnostic);

    /// Stops drawing on the terminal until the returned guard is dropped, so that a child process can prompt there.
    fn suspend_output(&self) -> Box<dyn Send>;
}
