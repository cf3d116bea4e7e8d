//! Writes a time zone file for Helm's `TZ`. Rendering a chart in a second time zone reveals the fields that depend on
//! the clock.
//!
//! Go reads time zones only from files, and this machine may have none.

use std::io::{self, Write};
use std::time::SystemTime;

use tempfile::NamedTempFile;

const DAY: u64 = 86_400;
/// The offset from UTC in seconds. No real time zone has these minutes and seconds.
const SHIFT: i32 = 13 * 3600 + 37 * 60 + 29;

/// Writes a time zone in which the date now differs from the date in UTC, in the TZif format of RFC 8536.
pub(super) fn with_other_date() -> io::Result<NamedTempFile> {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let offset = if now.as_secs() % DAY < DAY / 2 { -SHIFT } else { SHIFT };
    // The header's counts: no transitions, one local time type, and four bytes for its name.
    let counts = [0u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    let mut file = NamedTempFile::new()?;
    file.write_all(&[&b"TZif"[..], &[0; 16], &counts, &offset.to_be_bytes(), &[0, 0], b"FAR\0"].concat())?;
    Ok(file)
}
