//! Renders errors and warnings with miette. Only the lines that a diagnostic points at are quoted, because the lines
//! around them may contain passwords.

use std::fmt;

use egs_engine::Diagnostic;
use miette::{
    Diagnostic as _, GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteError, MietteSpanContents, Severity,
    SourceCode, SourceSpan, SpanContents, ThemeStyles,
};

use crate::render::escape;

/// How many bytes of a line are quoted on each side of a label. Minified JSON, for example, has very long lines.
const MAX_BYTES_AROUND_LABEL: usize = 160;

/// Renders each diagnostic. Consecutive diagnostics that point into the same file share one escaped copy of it.
pub fn render_all(diagnostics: &[Diagnostic], colour: bool) -> impl Iterator<Item = String> {
    let source = |diagnostic: &Diagnostic| diagnostic.source_code().map(|it| std::ptr::from_ref(it).addr());
    diagnostics.chunk_by(move |a, b| source(a) == source(b)).flat_map(move |same_file| {
        let file = same_file.first().and_then(QuotedFile::of);
        same_file.iter().map(move |diagnostic| render(diagnostic, file.as_ref(), colour))
    })
}

fn render(diagnostic: &Diagnostic, file: Option<&QuotedFile>, colour: bool) -> String {
    let mut theme = GraphicalTheme::unicode_nocolor();
    (theme.characters.error, theme.characters.warning) = ("error:".into(), "warning:".into());
    if colour {
        theme.styles = ThemeStyles::ansi();
    }
    let handler = GraphicalReportHandler::new_themed(theme).with_context_lines(0).with_wrap_lines(false);
    let mut drawn = String::new();
    match handler.render_report(&mut drawn, &EscapedDiagnostic { diagnostic, file }) {
        Ok(()) => drawn + "\n",
        Err(fmt::Error) => format!("{}\n", escape::lines(&format!("{diagnostic:?}"))),
    }
}

/// A diagnostic whose control characters are escaped, so that its text cannot control the terminal.
#[derive(Debug)]
struct EscapedDiagnostic<'a> {
    diagnostic: &'a Diagnostic,
    file: Option<&'a QuotedFile>,
}

impl fmt::Display for EscapedDiagnostic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&escape::lines(self.diagnostic.message()))
    }
}

impl std::error::Error for EscapedDiagnostic<'_> {}

impl miette::Diagnostic for EscapedDiagnostic<'_> {
    fn severity(&self) -> Option<Severity> {
        self.diagnostic.severity()
    }

    fn help<'a>(&'a self) -> Option<Box<dyn fmt::Display + 'a>> {
        Some(Box::new(escape::lines(self.diagnostic.help_text()?)))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self.file?)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let escaped = |label: LabeledSpan| LabeledSpan::new_with_span(label.label().map(escape::line), *label.inner());
        Some(Box::new(self.diagnostic.labels()?.map(escaped)))
    }
}

/// A source file that gives miette whole lines to quote. With no context lines, miette's own sources would give only
/// the labelled bytes.
#[derive(Debug)]
struct QuotedFile {
    name: String,
    text: String,
}

impl QuotedFile {
    fn of(diagnostic: &Diagnostic) -> Option<QuotedFile> {
        // Read the text through the diagnostic's own source, which masks passwords.
        let whole = diagnostic.source_code()?.read_span(&(0, 0).into(), 0, usize::MAX).ok()?;
        let text = escape::in_place(&String::from_utf8_lossy(whole.data()));
        Some(QuotedFile { name: escape::line(diagnostic.span()?.file()), text })
    }
}

impl SourceCode for QuotedFile {
    fn read_span<'a>(
        &'a self,
        span: &SourceSpan,
        _lines_before: usize,
        _lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let text = &self.text;
        let (start, end) = (span.offset(), span.offset() + span.len());
        let (before, after) = text.get(..start).zip(text.get(end..)).ok_or(MietteError::OutOfBounds)?;
        let line_start = before.rfind(['\r', '\n']).map_or(0, |newline| newline + 1);
        let line_end = after.find(['\r', '\n']).map_or(text.len(), |newline| end + newline);
        let from = line_start.max(text.ceil_char_boundary(start.saturating_sub(MAX_BYTES_AROUND_LABEL)));
        let to = line_end.min(text.floor_char_boundary(end + MAX_BYTES_AROUND_LABEL));
        let (line, column) = (before.matches('\n').count(), before[line_start..].chars().count());
        let quoted = &text.as_bytes()[from..to];
        // A line count of zero keeps miette from also quoting the lines between two labels.
        Ok(Box::new(MietteSpanContents::new_named(self.name.clone(), quoted, (from..to).into(), line, column, 0)))
    }
}

#[cfg(test)]
mod tests {
    use egs_engine::{Source, yaml};

    use super::*;

    #[test]
    fn only_the_labelled_lines_are_quoted_in_full() {
        let source = Source::new("egs.yaml", "above: 1\nfirst: one # why\nbetween: 2\nsecond: two\nbelow: 3\n");
        let root = yaml::single(&source, yaml::Duplicates::Refuse).unwrap();
        let span = |key| &root.get(key).unwrap().span;
        let drawn = String::from_iter(render_all(
            &[Diagnostic::error("clash").at(span("second")).also(span("first"), "here")],
            false,
        ));
        for shown in ["egs.yaml:2:8", "2 │ first: one # why", "egs.yaml:4:9", "4 │ second: two"] {
            assert!(drawn.contains(shown), "{drawn}");
        }
        assert!(["above", "between", "below"].iter().all(|hidden| !drawn.contains(hidden)), "{drawn}");
    }

    #[test]
    fn a_message_is_not_wrapped_and_its_control_characters_are_escaped() {
        let path = "/a-long folder".repeat(30);
        let drawn = render(&Diagnostic::error(format!("cannot read {path}\u{1b}[2J")).help("ring\u{7}"), None, false);
        assert!(drawn.contains(&format!("{path}\\u{{1b}}[2J")) && drawn.contains("ring\\u{7}"), "{drawn}");
    }
}
