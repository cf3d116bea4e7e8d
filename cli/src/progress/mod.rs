//! Progress reports. They are redrawn in place on a terminal, and printed as plain lines elsewhere.

mod downloads;
mod steps;
mod table;
mod timeline;

pub use downloads::Downloads;
pub use steps::ApplyProgress;
pub use timeline::{StepTiming, Timings};
