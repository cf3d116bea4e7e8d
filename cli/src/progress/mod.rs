//! Progress reports. They are redrawn in place on a terminal, and printed as plain lines elsewhere.

mod board;
mod downloads;
mod steps;
mod timeline;

pub use downloads::Downloads;
pub use steps::Steps;
pub use timeline::{Span, Timings};
