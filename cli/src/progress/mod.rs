//! What is going on: redrawn in place on a terminal, and as plain lines elsewhere.

mod board;
mod downloads;
mod steps;

pub use downloads::Downloads;
pub use steps::Steps;
