//! Finds the container images that objects refer to, and rewrites their names to point at a mirror registry.

mod find;
mod mirror;
mod reference;

pub(crate) use self::find::{Mention, mentions};
pub(crate) use self::mirror::Rewriter;
pub use self::reference::Image;
