//! Errors and warnings for the user: what is wrong, where it is, and how to fix it.

use std::fmt;

use miette::{LabeledSpan, Severity};

use crate::Span;
use crate::source::MAX_LABEL_BYTES;

#[derive(Clone)]
pub struct Diagnostic(Box<Parts>);

#[derive(Clone)]
struct Parts {
    severity: Severity,
    message: String,
    help: Option<String>,
    /// The locations to point at. The first one is the primary location.
    labels: Vec<(Span, Option<String>)>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(Severity::Error, message.into())
    }

    pub fn warning(message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(Severity::Warning, message.into())
    }

    fn new(severity: Severity, message: String) -> Diagnostic {
        Diagnostic(Box::new(Parts { severity, message, help: None, labels: Vec::new() }))
    }

    /// Returns an error for a name that is not in `known`, with the closest spelling as its help.
    pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Diagnostic {
        Diagnostic::error(format!("unknown {what} `{name}`")).help(suggestion(name, known))
    }

    /// Sets the location, replacing any earlier ones.
    pub fn at(mut self, span: &Span) -> Diagnostic {
        self.0.labels = vec![(span.first_line(), None)];
        self
    }

    /// Adds a labelled location. It is drawn only if it is in the same file as the primary one.
    pub fn also(mut self, span: &Span, label: impl Into<String>) -> Diagnostic {
        self.0.labels.push((span.first_line(), Some(label.into())));
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Diagnostic {
        self.0.help = Some(help.into());
        self
    }

    pub fn is_error(&self) -> bool {
        self.0.severity == Severity::Error
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn help_text(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    pub fn span(&self) -> Option<&Span> {
        self.0.labels.first().map(|(span, _)| span)
    }

    /// Cuts the middle out of each line that is too long to read, such as one that quotes a huge name. Secrets must be
    /// hidden first, since half a secret would no longer be recognised.
    pub fn shortened(self) -> Diagnostic {
        const KEPT_AT_EACH_END: usize = 2000;
        let shorten = |line: &str| {
            let start = line.floor_char_boundary(KEPT_AT_EACH_END);
            let end = line.ceil_char_boundary(line.len().saturating_sub(KEPT_AT_EACH_END));
            if start >= end { line.to_owned() } else { format!("{}…{}", &line[..start], &line[end..]) }
        };
        self.map_text(|text| Vec::from_iter(text.split('\n').map(shorten)).join("\n"))
    }

    /// Puts `context: ` before the message.
    pub fn within(mut self, context: impl fmt::Display) -> Diagnostic {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Adds a line to the message.
    pub fn followed_by(mut self, line: &str) -> Diagnostic {
        self.0.message = format!("{}\n{line}", self.0.message);
        self
    }

    /// Sets the location to `span` if the diagnostic has none, or has one inside a built-in module.
    pub(crate) fn or_at(self, span: &Span) -> Diagnostic {
        if self.span().is_none_or(Span::is_built_in) { self.at(span) } else { self }
    }

    pub(crate) fn map_text(mut self, change: impl Fn(&str) -> String) -> Diagnostic {
        self.0.message = change(&self.0.message);
        self.0.help = self.0.help.as_deref().map(change);
        self
    }

    /// Sorts by location and drops duplicates, which each instance of a `for_each` would otherwise add.
    pub(crate) fn tidy(diagnostics: &mut Vec<Diagnostic>) {
        let key =
            |d: &Diagnostic| (d.span().map(|span| (span.file().to_owned(), span.range.start)), d.0.message.clone());
        diagnostics.sort_by_cached_key(key);
        diagnostics.dedup_by_key(|diagnostic| key(diagnostic));
    }
}

/// Returns "did you mean" with the closest known name, or else a list of the choices.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    /// Every list of keys, flags or functions is shorter. Only the names in a large stack or cluster are cut off.
    const MOST_LISTED: usize = 120;
    let known: Vec<&str> = known.into_iter().collect();
    match (nearest(name, known.iter().copied()), known.len()) {
        (Some(nearest), _) => format!("did you mean `{nearest}`?"),
        (None, 0) => "there are none to choose from".into(),
        (None, ..=MOST_LISTED) => format!("expected one of: {}", known.join(", ")),
        (None, count) => {
            format!("expected one of: {}, and {} more", known[..MOST_LISTED].join(", "), count - MOST_LISTED)
        }
    }
}

/// Returns the known name of which `name` is most likely a misspelling.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    /// The time and memory of a comparison grow with the product of the two lengths.
    const LONGEST_COMPARED: usize = 256;
    let distance = |other: &str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    let comparable = known.into_iter().filter(|other| name.len().max(other.len()) <= LONGEST_COMPARED);
    let (distance, nearest) = comparable.map(|other| (distance(other), other)).min()?;
    (distance <= name.len().div_ceil(3)).then_some(nearest)
}

impl From<egs_state::Error> for Diagnostic {
    fn from(error: egs_state::Error) -> Diagnostic {
        Diagnostic::error(error.to_string()).help(error.help())
    }
}

impl From<Diagnostic> for Vec<Diagnostic> {
    fn from(diagnostic: Diagnostic) -> Vec<Diagnostic> {
        vec![diagnostic]
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(span) = self.span() {
            write!(f, "{span:?}: ")?;
        }
        f.write_str(&self.0.message)?;
        self.help_text().map_or(Ok(()), |help| write!(f, " ({help})"))
    }
}

impl std::error::Error for Diagnostic {}

impl miette::Diagnostic for Diagnostic {
    fn severity(&self) -> Option<Severity> {
        Some(self.0.severity)
    }

    fn help<'a>(&'a self) -> Option<Box<dyn fmt::Display + 'a>> {
        self.help_text().map(|help| Box::new(help) as _)
    }

    fn source_code(&self) -> Option<&dyn miette::SourceCode> {
        Some(self.span()?.source.quotable())
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let first = self.span()?;
        // Two labels on one line are drawn with all that lies between them, which in minified JSON can be the file.
        let is_far_along = move |span: &Span| {
            span.line() == first.line() && span.range.start.abs_diff(first.range.start) > 2 * MAX_LABEL_BYTES
        };
        let labels = self.0.labels.iter().filter(move |(span, _)| span.file() == first.file() && !is_far_along(span));
        Some(Box::new(labels.map(|(span, label)| LabeledSpan::new_with_span(label.clone(), span.range.clone()))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggestion_lists_all_keys_and_counts_what_it_leaves_out_of_a_huge_list() {
        let names = Vec::from_iter((0..1000).map(|number| format!("key{number}")));
        let among = |count: usize| suggestion("unheard-of", names[..count].iter().map(String::as_str));
        assert_eq!(among(100), format!("expected one of: {}", names[..100].join(", ")));
        assert!(among(1000).ends_with("key119, and 880 more"));
    }
}
