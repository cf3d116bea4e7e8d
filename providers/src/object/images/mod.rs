//! The container images that objects name, and their names in a mirror.

mod find;
mod mirror;
mod reference;

pub(crate) use self::find::{Mention, mentions};
pub(crate) use self::mirror::Rewriter;
pub use self::reference::Image;
