//! Files as they were read, and places in them.

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::{fmt, fs};

use miette::NamedSource;

use crate::{Diagnostic, redact};

const MAX_FILE_BYTES: u64 = 64 << 20;
pub(crate) const MAX_LABEL_BYTES: usize = 160;

/// The text of one file.
pub struct Source {
    name: String,
    text: String,
    built_in: bool,
    newlines: OnceLock<Vec<usize>>,
    quotable: OnceLock<NamedSource<String>>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Source> {
        Source::of(name.into(), text.into(), false)
    }

    pub(crate) fn built_in(name: &str, text: &str) -> Arc<Source> {
        Source::of(format!("built-in module {name}"), text.into(), true)
    }

    fn of(name: String, text: String, built_in: bool) -> Arc<Source> {
        Arc::new(Source { name, text, built_in, newlines: OnceLock::new(), quotable: OnceLock::new() })
    }

    /// Reads UTF-8, or UTF-16 with a byte order mark.
    pub fn read(path: &Path) -> Result<Arc<Source>, Diagnostic> {
        let fail = |reason: &dyn fmt::Display| Diagnostic::error(format!("cannot read {}: {reason}", path.display()));
        let mut bytes = Vec::new();
        fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| fail(&error).help("check the path; a relative one starts at the file that names it"))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(fail(&"it is larger than 64 MiB").help("split it"));
        }
        let text = decode(&bytes).map_err(|reason| fail(&reason).help("save it as UTF-8"))?;
        Ok(Source::new(path.strip_prefix(".").unwrap_or(path).display().to_string(), text))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// With its passwords masked.
    pub(crate) fn quotable(&self) -> &NamedSource<String> {
        self.quotable.get_or_init(|| NamedSource::new(&self.name, redact::mask_source(&self.text)))
    }
}

/// The text, or why there is none. No encoding is guessed.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>();
        text.ok().filter(|_| odd.is_empty()).ok_or_else(|| "it begins as UTF-16, and does not go on so".to_owned())
    };
    match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => Err("it is UTF-32".into()),
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [1..=0x7F, 0, _, 0, ..] | [0, 1..=0x7F, 0, _, ..] => {
            Err("it looks like UTF-16, and has no byte order mark".into())
        }
        _ => {
            let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
                let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
                format!("line {line} is not UTF-8 text")
            })
        }
    }
}

/// A stretch of a source, in bytes.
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

    /// A part of this span, counted from its start.
    pub(crate) fn part(&self, range: Range<usize>) -> Span {
        Span::new(&self.source, self.range.start + range.start..self.range.start + range.end)
    }

    /// This span cut to the start of its first line: a longer label says little, and would quote all that it covers.
    pub(crate) fn first_line(&self) -> Span {
        let start = self.part(0..self.range.len().min(MAX_LABEL_BYTES));
        start.part(0..start.text().find(['\r', '\n']).unwrap_or(start.range.len()))
    }

    pub(crate) fn is_built_in(&self) -> bool {
        self.source.built_in
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// Counted from 1.
    pub fn line(&self) -> usize {
        let find = || self.source.text.match_indices('\n').map(|(at, _)| at).collect();
        self.source.newlines.get_or_init(find).partition_point(|at| *at < self.range.start) + 1
    }

    /// In characters, counted from 1.
    pub fn column(&self) -> usize {
        self.source.text[..self.range.start].chars().rev().take_while(|character| *character != '\n').count() + 1
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file(), self.line())
    }
}
