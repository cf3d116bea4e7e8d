//! Source files, and spans within them for diagnostics.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use miette::NamedSource;

use crate::mask::mask_source;

pub(crate) const MAX_LABEL_BYTES: usize = 160;

/// The text of one file.
pub struct Source {
    name: String,
    text: String,
    /// The folder of the file that the text was read from.
    folder: Option<PathBuf>,
    built_in: bool,
    newlines: OnceLock<Vec<usize>>,
    quotable: OnceLock<NamedSource<String>>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Source> {
        Source::of(name.into(), text.into(), None, false)
    }

    pub(crate) fn built_in(name: &str, text: &str) -> Arc<Source> {
        Source::of(format!("built-in module {name}"), text.into(), None, true)
    }

    pub(crate) fn of(name: String, text: String, folder: Option<PathBuf>, built_in: bool) -> Arc<Source> {
        Arc::new(Source { name, text, folder, built_in, newlines: OnceLock::new(), quotable: OnceLock::new() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the text with its passwords masked, for quoting in a diagnostic.
    pub(crate) fn quotable(&self) -> &NamedSource<String> {
        self.quotable.get_or_init(|| NamedSource::new(&self.name, mask_source(&self.text)))
    }
}

/// A byte range in a source file.
#[derive(Clone)]
pub struct Span {
    pub(crate) source: Arc<Source>,
    pub(crate) range: Range<usize>,
}

impl Span {
    pub(crate) fn new(source: &Arc<Source>, range: Range<usize>) -> Span {
        let start = source.text.floor_char_boundary(range.start);
        let end = source.text.floor_char_boundary(range.end).max(start);
        Span { source: source.clone(), range: start..end }
    }

    pub(crate) fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    /// Returns a part of this span. `range` is relative to its start.
    pub(crate) fn part(&self, range: Range<usize>) -> Span {
        Span::new(&self.source, self.range.start + range.start..self.range.start + range.end)
    }

    /// Returns the start of this span's first line. A longer label adds little, and would quote all that it covers.
    pub(crate) fn first_line(&self) -> Span {
        let start = self.part(0..self.range.len().min(MAX_LABEL_BYTES));
        start.part(0..start.text().find(['\r', '\n']).unwrap_or(start.range.len()))
    }

    pub(crate) fn is_built_in(&self) -> bool {
        self.source.built_in
    }

    /// Returns the folder at which a relative path in this span starts, if the span is in a file on disk.
    pub(crate) fn folder(&self) -> Option<&Path> {
        self.source.folder.as_deref()
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// Returns the line number, starting at 1.
    pub fn line(&self) -> usize {
        let find = || self.source.text.match_indices('\n').map(|(at, _)| at).collect();
        self.source.newlines.get_or_init(find).partition_point(|at| *at < self.range.start) + 1
    }

    /// Returns the column in characters, starting at 1.
    pub fn column(&self) -> usize {
        self.source.text[..self.range.start].chars().rev().take_while(|character| *character != '\n').count() + 1
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file(), self.line())
    }
}
