use egs_engine::Diagnostic;

/// Whoever runs egs, for what belongs to the run and to no resource.
pub trait Audience: Send + Sync {
    fn note(&self, text: &str);

    fn warn(&self, warning: Diagnostic);

    /// Nothing is drawn on the terminal until the result is dropped, so that a child can prompt there.
    fn lend_terminal(&self) -> Box<dyn Send>;
}
