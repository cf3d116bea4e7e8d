//! Caches a value's size, depth and flags. Values share their parts, so walking one can take far longer than building
//! it did.

use super::Pending;
use super::{Data, Value};
use crate::limits::VALUE_BYTES;

/// The extra size of an operation that is not evaluated yet, which also stores its location in the file.
const PENDING_BYTES: usize = 4 * VALUE_BYTES;

/// The cached properties of a value. The numbers saturate far above the size limits.
#[derive(Clone, Copy)]
pub(super) struct Summary {
    /// The size, counting each shared part every time that it occurs.
    pub bytes: u32,
    pub depth: u8,
    pub has_secret: bool,
    pub has_unknown: bool,
    pub has_invalid: bool,
}

impl Summary {
    pub const LEAF: Summary =
        Summary { bytes: VALUE_BYTES as u32, depth: 0, has_secret: false, has_unknown: false, has_invalid: false };

    pub fn of(data: &Data) -> Summary {
        let around = |items: &[Value]| items.iter().fold(Summary::LEAF, |all, item| all.holding("", item));
        match data {
            Data::Null | Data::Bool(_) | Data::Number(_) => Summary::LEAF,
            Data::Text(text) => Summary::LEAF.plus(text.len()),
            Data::List(items) => around(items),
            Data::Map(entries) => entries.iter().fold(Summary::LEAF, |all, (key, value)| all.holding(key, value)),
            Data::Pending(pending) => {
                let size = if let Pending::Call(_, arguments, _) = &**pending { around(arguments) } else { Self::LEAF };
                let has_invalid = matches!(**pending, Pending::Invalid);
                Summary { has_secret: false, has_unknown: true, has_invalid, ..size.plus(PENDING_BYTES) }
            }
        }
    }

    /// Returns the summary with one more item or entry.
    pub fn holding(self, key: &str, value: &Value) -> Summary {
        let part = value.summary.plus(key.len());
        Summary {
            bytes: self.bytes.saturating_add(part.bytes),
            depth: self.depth.max(part.depth.saturating_add(1)),
            has_secret: self.has_secret || part.has_secret,
            has_unknown: self.has_unknown || part.has_unknown,
            has_invalid: self.has_invalid || part.has_invalid,
        }
    }

    fn plus(self, bytes: usize) -> Summary {
        Summary { bytes: self.bytes.saturating_add(bytes.try_into().unwrap_or(u32::MAX)), ..self }
    }
}
