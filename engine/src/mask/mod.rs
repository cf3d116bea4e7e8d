//! Recognises secrets that the config does not declare, by the names of their keys, and masks them in text.

mod key;
mod position;
mod source;
mod text;

pub use self::key::is_secret_key;
pub use self::position::{Position, Secrecy};
pub(crate) use self::source::mask_source;
pub(crate) use self::text::replace;
pub use self::text::{mask_arguments, mask_lines, mask_text, mask_urls};

const MASK: &str = "(secret)";
