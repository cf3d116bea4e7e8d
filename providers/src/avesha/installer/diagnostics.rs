//! Collects the errors and warnings from translating one `egs-installer-config.yaml`.

use std::cell::RefCell;

use egs_engine::{Diagnostic, Span};

/// The limit applies separately to errors and to warnings.
const MAX_SHOWN: usize = 100;

#[derive(Default)]
pub(super) struct Diagnostics {
    diagnostics: RefCell<Vec<Diagnostic>>,
    unknown_keys: RefCell<Vec<Diagnostic>>,
    ignored_keys: RefCell<Vec<IgnoredKey>>,
}

/// A key that is valid but has no effect in egs.
struct IgnoredKey {
    key: &'static str,
    reason: &'static str,
    span: Span,
}

impl Diagnostics {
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
        let mut ignored_keys = self.ignored_keys.borrow_mut();
        if !ignored_keys.iter().any(|seen| seen.key == key && seen.reason == reason) {
            ignored_keys.push(IgnoredKey { key, reason, span: span.clone() });
        }
    }

    /// Returns the warnings, or the errors if there are any. Unknown keys are listed with the errors, since a misspelt
    /// key is often their cause.
    pub fn finish(self) -> Result<Vec<Diagnostic>, Vec<Diagnostic>> {
        let (errors, warnings): (Vec<_>, Vec<_>) =
            self.diagnostics.into_inner().into_iter().partition(Diagnostic::is_error);
        let unknown_keys = self.unknown_keys.into_inner();
        if !errors.is_empty() {
            return Err(in_file_order(errors.into_iter().chain(unknown_keys)));
        }
        let mut warnings = in_file_order(warnings.into_iter().chain(unknown_keys));
        warnings.extend(grouped(&self.ignored_keys.into_inner()));
        Ok(warnings)
    }
}

/// Sorts diagnostics by line, and limits their number. Duplicates are dropped, since a global key causes one for each
/// release that inherits it.
fn in_file_order(diagnostics: impl Iterator<Item = Diagnostic>) -> Vec<Diagnostic> {
    let location = |diagnostic: &Diagnostic| (diagnostic.span().map(Span::line), diagnostic.message().to_owned());
    let mut diagnostics: Vec<_> = diagnostics.collect();
    diagnostics.sort_by_cached_key(location);
    diagnostics.dedup_by_key(|diagnostic| location(diagnostic));
    let (all, mut shown) = (diagnostics.len(), [0; 2]);
    diagnostics.retain(|diagnostic| {
        let count = &mut shown[usize::from(diagnostic.is_error())];
        *count += 1;
        *count <= MAX_SHOWN
    });
    let more = all - diagnostics.len();
    diagnostics.extend((more > 0).then(|| Diagnostic::warning(format!("{more} more of these are not shown"))));
    diagnostics
}

/// Returns one warning for all ignored keys, since Avesha's own sample config has many.
fn grouped(ignored_keys: &[IgnoredKey]) -> Option<Diagnostic> {
    let mut ignored_keys: Vec<&IgnoredKey> = ignored_keys.iter().collect();
    ignored_keys.sort_by_cached_key(|key| key.span.line());
    let line = |key: &&IgnoredKey| format!("`{}` (line {}): {}", key.key, key.span.line(), key.reason);
    let lines: Vec<String> = ignored_keys.iter().map(line).collect();
    let message = format!("some keys of {} have no effect:\n{}", ignored_keys.first()?.span.file(), lines.join("\n"));
    Some(Diagnostic::warning(message))
}
