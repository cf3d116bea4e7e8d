//! The engine compiles a config, builds its dependency graph, plans it and applies the plan, all through one
//! [`Provider`]. It knows nothing of Kubernetes or Helm, never prints, and never reads the environment.

mod action;
mod address;
mod apply;
mod cluster;
mod compare;
mod config;
mod diagnostic;
mod digest;
mod expr;
mod failure;
mod file;
mod fingerprint;
mod graph;
mod key;
mod limits;
mod mask;
mod outcome;
mod plan;
pub mod provider;
mod redact;
mod removal;
mod rollout;
mod schedule;
pub mod schema;
mod secret_source;
mod selection;
mod source;
mod uncompared;
mod value;
pub mod yaml;

pub use action::{Action, Reason};
pub use address::Address;
pub use apply::{ApplyOptions, Event, Observer, Report, Task, Work, apply};
pub use cluster::{Cluster, Context};
pub use compare::{Comparison, OfflineDiff, Revisions, compare};
pub use config::{
    Bucket, Config, Declared, InputInfo, LoadOptions, ModuleInfo, StateLocation, StaticResource, Storage,
    built_in_modules, environments, json_schema,
};
pub use diagnostic::{Diagnostic, nearest, suggestion};
pub use expr::Expression;
pub use file::matching_paths;
pub use fingerprint::Fingerprint;
pub use graph::{Outline, OutlineEdge, OutlineNode, outline};
pub use key::Key;
pub use mask::{Position, Secrecy, is_secret_key, mask_arguments, mask_lines, mask_text, mask_urls};
pub use plan::{Change, Plan, PlanOptions, disown, plan};
pub use provider::{Provider, ResourceView};
pub use redact::{
    DISTINCTIVE_LENGTH, contains_secret, map_by_secrecy, mark_passwords, mark_secrets, mark_secrets_v1, scrub,
    scrub_text,
};
pub use rollout::Batch;
pub use secret_source::{SecretCommand, SecretSource};
pub use selection::Selection;
pub use source::{Source, Span};
pub use uncompared::{Uncompared, UncomparedReason};
pub use value::Value;

#[cfg(test)]
mod tests;
