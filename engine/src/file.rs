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
        let text = decode(&bytes).map_err(|reason| fail(&reason).help("save it as UTF-8"))?;
        Ok(Source::new(path.strip_prefix(".").unwrap_or(path).display().to_string(), text))
    }
}

/// Decodes the text, or says why it cannot. No encoding is guessed.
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
