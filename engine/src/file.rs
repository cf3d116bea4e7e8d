//! Finds and reads text files on disk.

use std::io::Read;
use std::path::{Path, PathBuf};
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
        let name = path.strip_prefix(".").unwrap_or(path).display().to_string();
        Ok(Source::of(name, text.into_owned(), path.parent().map(Path::to_owned), false))
    }
}

/// Returns the paths that `pattern` matches, in order of their names. A relative pattern starts at `dir`. As in a shell,
/// a wildcard does not match a leading dot. Matching nothing is an error.
pub fn matching_paths(dir: &Path, pattern: &str) -> Result<Vec<PathBuf>, Diagnostic> {
    let pattern = pattern.strip_prefix("./").unwrap_or(pattern);
    // A file whose own name has brackets or a star is found as it is written.
    if dir.join(pattern).exists() {
        return Ok(vec![dir.join(pattern)]);
    }
    let failed = |why: &dyn fmt::Display| Diagnostic::error(format!("cannot search for `{pattern}`: {why}"));
    let whole = Path::new(&glob::Pattern::escape(&dir.to_string_lossy())).join(pattern).to_string_lossy().into_owned();
    let options =
        glob::MatchOptions { require_literal_leading_dot: true, require_literal_separator: true, case_sensitive: true };
    // The `glob` crate would follow a loop of symbolic links for ever, so it gets only the part before a `**`.
    let (start, below) = whole.find("/**/").map_or((&*whole, None), |at| (&whole[..at], Some(&whole[at + 1..])));
    let found = glob::glob_with(start, options).map_err(|error| failed(&error.msg))?;
    let mut found: Vec<PathBuf> = found.collect::<Result<_, _>>().map_err(|error| failed(&error))?;
    if let Some(below) = below {
        let below = glob::Pattern::new(below).map_err(|error| failed(&error.msg))?;
        for folder in std::mem::take(&mut found) {
            let walk = walkdir::WalkDir::new(&folder).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
            for entry in walk.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
                let path = match entry {
                    // What a loop leads to has been found already, and a broken link leads nowhere.
                    Err(error) if error.loop_ancestor().is_some() || error.path().is_some_and(|it| !it.exists()) => {
                        continue;
                    }
                    entry => entry.map_err(|error| failed(&error))?.into_path(),
                };
                let is_match = path.strip_prefix(&folder).is_ok_and(|rest| below.matches_path_with(rest, options));
                found.extend(is_match.then_some(path));
            }
        }
    }
    if found.is_empty() {
        let error = Diagnostic::error(format!("`{pattern}` matches no file"));
        return Err(error.help("check the path; a relative one starts at the file that names it"));
    }
    Ok(found)
}
