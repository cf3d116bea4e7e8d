//! What is going on: redrawn in place on a terminal, and as plain lines elsewhere.

mod board;
mod downloads;
mod steps;
mod timeline;

pub use downloads::Downloads;
pub use steps::Steps;
pub use timeline::{Span, Timings};
