//! Tests of the engine from config to apply, with a fake provider.

mod affected;
mod cascade;
mod clusters;
mod config;
mod confirmation;
mod fake;
mod guards;
mod lifecycle;
mod limits;
mod lookups;
mod model;
mod ordering;
mod properties;
mod saved;
mod secrets;
mod simulation;
mod stack;
