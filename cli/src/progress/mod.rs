//! Progress reports. They are redrawn in place on a terminal, and printed as plain lines elsewhere.

mod downloads;
mod log;
mod steps;
mod table;

pub use downloads::Downloads;
pub use steps::ApplyProgress;
