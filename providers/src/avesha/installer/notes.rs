//! Collects the errors and warnings from translating one `egs-installer-config.yaml`.

use std::cell::RefCell;

use egs_engine::{Diagnostic, Span};

/// The limit applies separately to errors and to warnings.
const MOST_SHOWN: usize = 100;

#[derive(Default)]
pub(super) struct Notes {
    diagnostics: RefCell<Vec<Diagnostic>>,
    unknown_keys: RefCell<Vec<Diagnostic>>,
    inert: RefCell<Vec<Inert>>,
}

/// A key that is valid but has no effect in egs.
struct Inert {
    key: &'static str,
    reason: &'static str,
    span: Span,
}

impl Notes {
    pub fn add(&self, diagnostic: Diagnostic) {
        self.diagnostics.borrow_mut().push(diagnostic);
    }

    pub fn error(&self, span: &Span, message: impl Into<String>, help: impl Into<String>) {
        self.add(Diagnostic::error(message).at(span).help(help));
    }

    pub fn warn(&self, span: &Span, message: impl Into<String>, help: impl Into<String>) {
        self.add(Diagnostic::warning(message).at(span).help(help));
    }

    /// Records an unknown key. It is only a warning, since the Bash installer ignores such keys, and real configs have
    /// them.
    pub fn unknown_key(&self, span: &Span, key: &str, known: &[&str]) {
        let warning = Diagnostic::warning(format!("unknown key `{key}` has no effect")).at(span);
        self.unknown_keys.borrow_mut().push(warning.help(egs_engine::suggestion(key, known.iter().copied())));
    }

    pub fn no_effect(&self, span: &Span, key: &'static str, reason: &'static str) {
        let mut inert = self.inert.borrow_mut();
        if !inert.iter().any(|seen| seen.key == key && seen.reason == reason) {
            inert.push(Inert { key, reason, span: span.clone() });
        }
    }

    /// Returns the warnings, or the errors if there are any. Unknown keys are listed with the errors, since a misspelt
    /// key is often their cause.
    pub fn conclude(self) -> Result<Vec<Diagnostic>, Vec<Diagnostic>> {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            self.diagnostics.into_inner().into_iter().partition(Diagnostic::is_error);
        let unknown_keys = self.unknown_keys.into_inner();
        if !errors.is_empty() {
            return Err(in_file_order(errors.into_iter().chain(unknown_keys)));
        }
        let mut warnings = in_file_order(warnings.into_iter().chain(unknown_keys));
        warnings.extend(grouped(&self.inert.into_inner()));
        Ok(warnings)
    }
}

/// Sorts diagnostics by line, and limits their number. Duplicates are dropped, since a global key causes one for each
/// release that inherits it.
fn in_file_order(diagnostics: impl Iterator<Item = Diagnostic>) -> Vec<Diagnostic> {
    let place = |diagnostic: &Diagnostic| (diagnostic.span().map(Span::line), diagnostic.message().to_owned());
    let mut diagnostics: Vec<_> = diagnostics.collect();
    diagnostics.sort_by_cached_key(place);
    diagnostics.dedup_by_key(|diagnostic| place(diagnostic));
    let (all, mut shown) = (diagnostics.len(), [0; 2]);
    diagnostics.retain(|diagnostic| {
        let count = &mut shown[usize::from(diagnostic.is_error())];
        *count += 1;
        *count <= MOST_SHOWN
    });
    let more = all - diagnostics.len();
    diagnostics.extend((more > 0).then(|| Diagnostic::warning(format!("{more} more of these are not shown"))));
    diagnostics
}

/// Returns one warning for all ignored keys, since Avesha's own sample config has many.
fn grouped(inert: &[Inert]) -> Option<Diagnostic> {
    let mut inert: Vec<&Inert> = inert.iter().collect();
    inert.sort_by_cached_key(|key| key.span.line());
    let line = |key: &&Inert| format!("`{}` (line {}): {}", key.key, key.span.line(), key.reason);
    let lines: Vec<String> = inert.iter().map(line).collect();
    let message = format!("some keys of {} have no effect:\n{}", inert.first()?.span.file(), lines.join("\n"));
    Some(Diagnostic::warning(message))
}
