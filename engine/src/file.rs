//! Reads a text file from disk.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

use crate::{Diagnostic, Source};

const MAX_FILE_BYTES: u64 = 64 << 20;

impl Source {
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
        // The decoder follows a byte order mark, and puts U+FFFD in the place of each malformed sequence.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if let Some(at) = text.find(|it| it == '\0' || (is_malformed && it == char::REPLACEMENT_CHARACTER)) {
            let line = text[..at].split('\n').count();
            return Err(fail(&format!("line {line} is not UTF-8 text")).help("save it as UTF-8"));
        }
        Ok(Source::new(path.strip_prefix(".").unwrap_or(path).display().to_string(), text))
    }
}
